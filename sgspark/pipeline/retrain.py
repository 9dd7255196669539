"""`retrain`: count, plan, shard and fit a night's input from the current version, then judge and publish the result."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from sgspark.data.shards import MOST_TRIPLE_BYTES
from sgspark.errors import BusyError, EmptyInputError, GateError, InputError
from sgspark.io.checksums import FileDigest
from sgspark.io.folders import check_not_reserved, check_room, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.manifest import fingerprint
from sgspark.model.catalog import Catalog, Version
from sgspark.model.files import load, save
from sgspark.option_names import option
from sgspark.pipeline.fitting import fit, model_fingerprint, remove_stale_checkpoints, write_card
from sgspark.pipeline.night_stages import count_night, leftover_night, shard_night
from sgspark.pipeline.parts import PartsSource
from sgspark.pipeline.planning import Plan, make_plan
from sgspark.pipeline.preflight import check_can_train
from sgspark.pipeline.reuse import find_prepared_folder
from sgspark.pipeline.run import Request, Run, start_run
from sgspark.pipeline.sharding import Shards, choose_layout
from sgspark.pipeline.sources import Source, open_source
from sgspark.progress import Progress
from sgspark.readers.reader import CorpusKind
from sgspark.store import run_ids
from sgspark.store.candidate import Candidate, Trained, finish_version, judge, write_candidate
from sgspark.store.model_gates import check_finite
from sgspark.store.night import Night, RetrainOptions
from sgspark.store.record import Input
from sgspark.store.versions import Store
from sgspark.store.warm import write_start


def retrain(request: Request, options: RetrainOptions) -> None:
    """The request's output is the store."""
    run_id, store, say = options.run_id, Store(request.output), request.progress.say
    run_ids.check_id(run_id)
    catalog = store.catalog()
    version = catalog.find(run_id)
    if version and (version.accepted or not request.overwrite):
        say(f"{run_id!r} finished at {version.created} and is {catalog.statuses()[run_id]}: nothing was changed")
    else:
        try:
            version = _make_version(request, options, store, catalog)
        except EmptyInputError as error:
            _check_may_be_empty(error, options, store, catalog)
            say(f"The input of {run_id!r} is empty: nothing was changed, and {catalog.current!r} stays current")
            return
        if version.accepted:
            say(f"{run_id!r} is now the current version of {store.folder}, with {version.words:,} words")
    if not version.accepted:
        raise _refusal(version, catalog)


def _make_version(request: Request, options: RetrainOptions, store: Store, catalog: Catalog) -> Version:
    if folder := find_prepared_folder(request.inputs):
        raise InputError(f"{folder} is a prepared folder, which lacks the rare words' counts: give its corpus")
    night = Night.begin(store, catalog, options, request.settings)
    check_not_reserved(store.folder)
    source = open_source(request.inputs, night.config, store.folder)
    if source.reader:
        night.check_input_kind(is_text=source.reader.kind is CorpusKind.TEXT)
    parts = PartsSource.open(source.config, request.attributes)
    source = replace(source, fingerprint=fingerprint(source.fingerprint, night.dependencies))
    # The stages put the work folder and their write tests beside the output. This stand-in for an output is never
    # made: it keeps them inside the store, whose parent folder may not be writable.
    inside = store.folder / "run"
    work_dir = night.config.run.work_dir
    work = work_folder(store.folder if work_dir else inside, work_dir)

    with store.running():
        if store.catalog() != catalog:
            raise BusyError(f"another command changed {store.folder} as this run began: run again")
        with working_in(work, inside):
            with start_run(source.config.run, work, request.progress, source.text_bytes, trains=True) as run:
                trained = _train(run, source, night, request.settings, inside)
            candidate = _write_candidate(store.new_folder(night.id), night, trained, parts, run)
            return _judge_and_publish(store, night, trained, candidate, options.remove, request.progress)


def _train(run: Run, source: Source, night: Night, settings: Mapping[str, Any], output: Location) -> Trained:
    machines = check_can_train(run, source, output)
    identity = model_fingerprint(source.fingerprint, source.config)
    if prepared := leftover_night(run, source):
        plan = make_plan(run, prepared.shards, machines, output)
        remove_stale_checkpoints(run, identity)
    else:
        corpus, chosen = count_night(run, source, night)
        corpus = choose_layout(run, corpus, settings, run.work, MOST_TRIPLE_BYTES)
        plan = make_plan(run, corpus, machines, output)
        remove_stale_checkpoints(run, identity)
        prepared = shard_night(run, corpus, chosen)
    shards = prepared.shards
    start = _write_first_weights(run, night, shards, plan, output)
    fitted = fit(run, shards, plan.placement, identity, start)
    write_card(fitted)
    inputs = [Input(str(file.location), file.size, file.modified_ns) for file in source.files]
    return Trained(
        model=load(fitted.folder),
        config=shards.config,
        counts=prepared.counts,
        sample=prepared.sample,
        inputs=inputs or [Input(source.frame_name)],
    )


def _write_first_weights(
    run: Run, night: Night, shards: Shards, plan: Plan, output: Location
) -> tuple[Location, FileDigest] | None:
    """Write the weights that a warm start begins from, taken from its parent. None for a run from scratch."""
    if not night.base:
        return None
    parent, folder = night.base.model, run.work / "start"
    check_room(output.parent, parent.card.weights.bytes + plan.model_bytes, "run `sgspark prune`")
    return folder, write_start(folder, parent, shards.vocabulary, shards.config.sampling.seed)


def _write_candidate(folder: Location, night: Night, trained: Trained, parts: PartsSource, run: Run) -> Candidate:
    """Any fit to parts comes after the alignment. It is linear, so the fitted vectors stay in one space too."""
    if not parts:
        return write_candidate(folder, night, trained)
    (plain := run.work / "candidate").remove()
    plain.make_folder()
    candidate = write_candidate(plain, night, trained)
    if not check_finite(candidate.model).passed:  # the gates will refuse it
        save(candidate.model, folder)
    else:
        card = candidate.model.card
        parts.check_against(candidate.model.vocabulary["word"], card.lowercases)
        removed = night.removed_spellings(trained.config, is_text=card.corpus.tokenized)
        parts.without(removed).fit(candidate.model, folder, run.progress)
    return replace(candidate, folder=folder, model=load(folder))


def _judge_and_publish(
    store: Store, night: Night, trained: Trained, candidate: Candidate, remove: Sequence[str], progress: Progress
) -> Version:
    with progress.stage("Judging"):
        verdict = judge(candidate, night, trained)
    if night.parent and not candidate.is_aligned:
        progress.say("This version starts a new vector space: fit again whatever was fitted on the old one")
    for check in verdict.checks:
        progress.say(f"Gate {check.gate}: {'passed' if check.passed else 'FAILED'}: {check.finding}")
    version = finish_version(candidate, night, trained, verdict)
    store.add(version, remove)
    return version


def _check_may_be_empty(error: EmptyInputError, options: RetrainOptions, store: Store, catalog: Catalog) -> None:
    """An empty night may do nothing, unless the run was to do something that cannot wait for data."""
    if not catalog.current or options.from_scratch:
        raise EmptyInputError(f"{error}; a first version or a rebuild needs data") from None
    if not options.allow_empty:
        raise EmptyInputError(f"{error}, or give {option('allow_empty', True)} if a night may have no data") from None
    if set(options.remove) - set(store.removed()):
        raise EmptyInputError(
            f"{error}; {option('remove')} lists new words, and only a night with data can drop them"
        ) from None


def _refusal(version: Version, catalog: Catalog) -> GateError:
    outcome = f"{catalog.current!r} stays current" if catalog.current else "The store has no current version"
    remedy = f"run again with {option('overwrite', True)}"
    if not version.pruned:
        remedy = f"inspect it as STORE@{version.id}, take it with `sgspark promote`, or {remedy}"
    return GateError(f"{version.id!r} was refused by {version.refusal}. {outcome}: {remedy}")
