"""`retrain`: an ordinary run on the new input, between a start from the current version and that version's gates."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date

import numpy as np
import pyarrow as pa

from sgspark.data import carried as carried_counts
from sgspark.data.carried import CARRIED, Carried, whole
from sgspark.data.phrases import read_phrases, write_phrases
from sgspark.data.prepared import Prepared
from sgspark.data.sample import SAMPLE
from sgspark.errors import BusyError, EmptyInputError, GateError, InputError
from sgspark.folders import check_room, work_folder
from sgspark.manifest import write_manifest
from sgspark.model.card import CARD
from sgspark.model.catalog import Catalog, Kind, Version, folder_of
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load
from sgspark.model.weights import WEIGHTS, parse_weights
from sgspark.records import VOCABULARY, read_checked, read_table, write_table, write_vocabulary
from sgspark.spark.pipeline import Request, TrainRun
from sgspark.spark.plan import Plan
from sgspark.spark.reuse import prepared_input
from sgspark.spark.task import Result
from sgspark.storage import Location
from sgspark.store import gates, inheritance, pairs, run_ids, scoring
from sgspark.store.limits import Limits
from sgspark.store.record import HELD_OUT, RECORD, Check, Input, Opened, Record
from sgspark.store.versions import Store
from sgspark.store.warm import Blend, write_start
from sgspark.training.job import Job


@dataclass(frozen=True)
class Order:
    """What a run is asked for beyond its `Request`, whose output is the store."""

    id: str
    from_scratch: bool = False
    as_of: str | date | None = None
    remove: Sequence[str] = ()
    allow_empty: bool = False


def retrain(request: Request, order: Order) -> None:
    run_ids.check_id(order.id)
    store, say = Store(request.output), request.progress.say
    catalog = store.catalog()
    version = catalog.find(order.id)
    if version and (version.accepted or not request.overwrite):
        say(f"{order.id!r} finished at {version.created} and is {catalog.statuses()[order.id]}: nothing was changed")
    else:
        try:
            version = _train_version(request, order, store, catalog)
        except EmptyInputError as error:
            _check_may_be_empty(error, order, store, catalog)
            return say(
                f"The input of {order.id!r} is empty: nothing was changed, and {catalog.current!r} stays current"
            )
        if version.accepted:
            say(f"{order.id!r} is now the current version of {store.folder}, with {version.words:,} words")
    if not version.accepted:
        stays = f"{catalog.current!r} stays current" if catalog.current else "The store has no current version"
        ways = "" if version.pruned else f"inspect it as STORE@{version.id}, take it with `sgspark promote`, or "
        raise GateError(f"{version.id!r} was refused by {version.refusal}. {stays}: {ways}run again with --overwrite")


def _train_version(request: Request, order: Order, store: Store, catalog: Catalog) -> Version:
    run = StoreRun(request, order, store, catalog)
    with store.running():
        if store.catalog() != catalog:
            raise BusyError(f"another command changed {store.folder} as this run began: run again")
        run.run()
    return run.version


def _check_may_be_empty(error: EmptyInputError, order: Order, store: Store, catalog: Catalog) -> None:
    """An empty night may do nothing, unless the run was to do something that cannot wait for data."""
    if not catalog.current or order.from_scratch:
        raise EmptyInputError(f"{error}; a first version or a rebuild needs data") from None
    if not order.allow_empty:
        raise EmptyInputError(f"{error}, or give --allow-empty if a night may have no data") from None
    if set(order.remove) - set(store.removed()):
        raise EmptyInputError(f"{error}; --remove lists new words, and only a night with data can drop them") from None


class StoreRun(TrainRun):
    version: Version  # once it has run

    def __init__(self, request: Request, order: Order, store: Store, catalog: Catalog) -> None:
        if place := prepared_input(request.paths):
            raise InputError(f"{place} is a prepared folder, which lacks the rare words' counts: give its corpus")
        self.order, self.store, self.line = order, store, list(catalog.line())
        # A refused run that is being tried again is no part of its own history.
        self.history = Catalog(catalog.current, tuple(v for v in catalog.versions if v.id != order.id))
        self.as_of = run_ids.as_of(order.id, order.as_of)
        self.parent = Opened.at(folder_of(store.folder, self.line[0])) if self.line else None
        self.base = None if order.from_scratch else self.parent  # what a warm start builds on
        config, self.policy = inheritance.inherited(self.parent, request.settings, is_warm=bool(self.base))
        self.limits = Limits(self.history, self.policy.gates, given=tuple(request.settings))
        if self.base:
            inheritance.check_warm(self.base, config)
        scoring.check_files(self.policy.gates, config)
        self.listed = sorted({*store.removed(), *order.remove})
        inside = store.folder / "run"  # never made, but the work folder and any probe go beside it
        work = work_folder(store.folder if config.run.work_dir else inside, config.run.work_dir)
        history = self.base and self.line[0].folder, self.policy.memory, self.listed
        super().__init__(dataclasses.replace(request, settings={}), config, work, history)
        self.output = dataclasses.replace(self.output, folder=inside)
        if self.base and self.source.files:  # a table's columns are not known yet
            inheritance.check_tokens(self.base, self.source.tokenized)
        self.scores_before = scoring.scores(self.parent.model, self.policy.gates, config) if self.parent else []

    def _removed(self, tokenized: bool) -> pa.Array:
        return inheritance.spellings(self.listed, self.config.tokenizer if tokenized else None)

    def _carried(self, tokenized: bool) -> Carried:
        removed, memory = self._removed(tokenized), self.policy.memory
        if not self.base:
            return Carried(carried_counts.SCHEMA.empty_table(), 0, None, removed, memory)
        inheritance.check_tokens(self.base, tokenized)
        return Carried(self.base.counts, len(self.base.model), self.base.model.phrases, removed, memory)

    def _job(self, prepared: Prepared, plan: Plan) -> Job:
        job = super()._job(prepared, plan)
        if not self.base:
            return job
        check_room(self.store.folder, self.base.model.card.weights.bytes + plan.model_bytes, "run `sgspark prune`")
        trained = read_table(self.shards / VOCABULARY, prepared.vocabulary)
        digest = write_start(self.work / "start", self.base.model, trained, self.config.sampling.seed)
        return dataclasses.replace(job, start=(self.work / "start", digest))

    def _publish(self, job: Job, result: Result) -> None:
        prepared, order, parent = job.prepared, self.order, self.parent
        assert prepared.counts
        assert prepared.sample
        trained = read_table(self.shards / VOCABULARY, prepared.vocabulary)
        counts, sample = (
            read_table(self.shards / CARRIED, prepared.counts),
            read_table(self.shards / SAMPLE, prepared.sample),
        )
        folder = self.store.new_folder(order.id)
        with self.progress.stage("Judging"):
            model, aligned = self._write_model(folder, job, result, trained, counts.filter(counts["known"]))
            held_out = self._held_out(model, pairs.draw_pairs(sample.filter(sample["held"]), trained, self.config))
            measures = gates.measures_for_later(sample)
            checks, scores = [gates.check_finite(model)], []
            if checks[0].passed:
                scores = scoring.scores(model, self.policy.gates, self.config)
                checks += self._checks(model, trained, sample, measures)
                for score, before in itertools.zip_longest(scores, self.scores_before):
                    checks.append(gates.check_score(score, before, self.policy.gates))
        for check in checks:
            self.progress.say(f"Gate {check.gate}: {'passed' if check.passed else 'FAILED'}: {check.finding}")
        parent_id = parent.record.id if parent else None
        record = Record(
            id=order.id,
            parent=parent_id,
            inputs=[Input(*item) for item in self.source.listing],
            policy=self.policy,
            aligned=aligned,
            checks=checks,
            scores=[score.as_document() for score in scores],
            counts=write_table(folder / CARRIED, counts.drop_columns("known")),
            held_out=write_table(folder / HELD_OUT, held_out),
        )
        write_manifest(folder / RECORD, record)
        refusal = " and by ".join(f"the gate {c.gate} ({c.finding})" for c in checks if not c.passed) or None
        kind: Kind = "warm" if self.base else "rebuild" if parent else "first"
        described = kind, model.card.created, self.as_of, len(model), prepared.corpus.tokens
        self.version = Version(order.id, folder.name, parent_id, *described, measures, refusal, accepted=not refusal)
        self.store.add(self.version, self.listed)

    def _write_model(
        self, folder: Location, job: Job, result: Result, trained: pa.Table, known: pa.Table
    ) -> tuple[Embeddings, bool]:
        """The candidate as read back from `folder`, and whether it is in its parent's space."""
        counts = known["count"].to_numpy()
        vocabulary = pa.table({"word": known["word"], "count": whole(counts)})
        matrices = parse_weights(read_checked(self.work / "model" / WEIGHTS, result.weights))
        blend = Blend(vocabulary, trained["word"], matrices)
        if self.base:
            blend.build_on(self.base.model, counts, trained["count"].to_numpy(), result.training.pairs, self.config)
        aligned = bool(self.parent and blend.align_to(self.parent.model))
        if self.parent and not aligned:
            self.progress.say("This version starts a new vector space: fit again whatever was fitted on the old one")
        card = dataclasses.replace(
            self._card(job, result),
            words=len(vocabulary),
            vocabulary=write_vocabulary(folder, vocabulary),
            weights=blend.write(folder),
            phrases=write_phrases(folder, read_phrases(self.shards, job.prepared.phrases)),
        )
        write_manifest(folder / CARD, card)
        return load(folder), aligned

    def _held_out(self, model: Embeddings, new: pa.Table) -> pa.Table:
        """A rebuild may have trained on the old pairs, so it starts again."""
        old = pairs.SCHEMA.empty_table()
        if self.base and pairs.same_task(self.base.model.card.settings, self.config):
            old = self.base.held_out
        return pairs.pooled(old, new, self.policy.memory.decay, model.vocabulary["word"])

    def _checks(
        self, model: Embeddings, trained: pa.Table, sample: pa.Table, measures: dict[str, float]
    ) -> Iterator[Check]:
        yield gates.check_order(self.order.id, self.as_of, self.history)
        if not (parent := self.parent):
            return
        retired = np.zeros(len(parent.model), bool)
        if self.base:
            yield from gates.InputGates(self.limits, parent, measures).checks(model, trained, sample)
            yield gates.check_forgetting(self.policy, parent, model, self.line, measures)
            retired = carried_counts.is_stale(
                parent.counts[: len(retired)], self.policy.memory, parent.model.card.settings.vocabulary
            )
        removed = self._removed(model.card.corpus.tokenized)
        if parent.model.phrases:
            _, removed = parent.model.phrases.without(removed)
        yield from gates.ModelGates(self.policy.gates, parent, model).checks(removed, retired)
