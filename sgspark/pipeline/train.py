"""`train`: count, plan, shard, fit and publish. Any subwords or attributes are fitted before the last."""

from sgspark.config import Config
from sgspark.errors import InputError
from sgspark.io import contents
from sgspark.io.folders import check_not_reserved, work_folder, working_in
from sgspark.io.location import Location
from sgspark.io.manifest import read_manifest
from sgspark.io.publishing import Output
from sgspark.model.card import CARD, ModelCard
from sgspark.model.files import load
from sgspark.pipeline.counting import Counted
from sgspark.pipeline.fitting import fit, model_fingerprint, remove_stale_checkpoints, write_card
from sgspark.pipeline.parts import PartsSource
from sgspark.pipeline.planning import make_plan
from sgspark.pipeline.preflight import check_can_train
from sgspark.pipeline.reuse import find_prepared_folder, open_prepared_folder, reuse_or_count
from sgspark.pipeline.run import Request, finish_publishing, start_run
from sgspark.pipeline.sharding import Shards, shard_into_work_folder
from sgspark.pipeline.sources import Source, open_source


def train(request: Request) -> None:
    source, output, work = _open(request)
    progress = request.progress
    parts = PartsSource.open(source.config, request.attributes)
    fingerprint = model_fingerprint(source.fingerprint, source.config, parts.checksum)
    if not output.overwrite and output.is_finished and load(output.folder).card.fingerprint == fingerprint:
        finish_publishing(output, work)
        progress.say(f"{output.folder} was already trained on this input with these settings")
        return
    output.check_free()

    with working_in(work, output.folder):
        output.recover(work)  # before the disk check, since a killed run's draft takes up space
        with start_run(source.config.run, work, progress, source.text_bytes, trains=True) as run:
            machines = check_can_train(run, source, output.folder)
            corpus = reuse_or_count(run, source, request.settings)
            _check_parts(parts, corpus)
            plan = make_plan(run, corpus, machines, output.folder)
            remove_stale_checkpoints(run, fingerprint)
            shards = corpus if isinstance(corpus, Shards) else shard_into_work_folder(run, corpus)
            fitted = fit(run, shards, plan.placement, fingerprint)
        write_card(fitted)
        folder = fitted.folder
        if parts:
            (folder := work / "fitted").remove()
            parts.fit(load(fitted.folder), folder, progress)
        card = read_manifest(folder / CARD, ModelCard)
        publish(folder, output, work)
    progress.say(f"Saved {card.words:,} vectors of dimension {card.dim} in {output.folder}")


def dry_run(request: Request) -> str:
    """Count the corpus, make every check, and return the plan."""
    source, output, work = _open(request)
    parts = PartsSource.open(source.config, request.attributes)
    output.check_free()
    with (
        working_in(work, output.folder, finishes=False),
        start_run(source.config.run, work, request.progress, source.text_bytes) as run,
    ):
        machines = check_can_train(run, source, output.folder)
        corpus = reuse_or_count(run, source, request.settings)
        _check_parts(parts, corpus)
        return make_plan(run, corpus, machines, output.folder).describe()


def publish(folder: Location, output: Output, work: Location) -> None:
    try:
        output.publish(folder, work)
    except InputError as error:  # something took the output meanwhile, and the user must learn where the model is
        raise InputError(f"{error}; the new model is in {folder}") from None


def _check_parts(parts: PartsSource, corpus: Counted | Shards) -> None:
    if parts.attributes:
        totals = corpus.manifest.corpus if isinstance(corpus, Shards) else corpus.totals
        parts.check_against(corpus.vocabulary["word"], totals.tokenized and corpus.config.tokenizer.lowercase)


def _open(request: Request) -> tuple[Source | Shards, Output, Location]:
    """The input, the output and the work folder, after every check that needs no engine."""
    config = Config.of(request.settings)
    check_not_reserved(request.output)
    work = work_folder(request.output, config.run.work_dir)
    output = Output(request.output, contents.MODEL, request.overwrite)
    if folder := find_prepared_folder(request.inputs):
        return open_prepared_folder(folder, request.settings), output, work
    return open_source(request.inputs, config, request.output), output, work
