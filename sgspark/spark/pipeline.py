"""The two runs, `prepare` and `train`, from their first checks to their finished folders."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from sgspark import contents
from sgspark.config import Config
from sgspark.data import prepared as prepared_files
from sgspark.data.carried import Carried
from sgspark.data.phrases import read_phrases, write_phrases
from sgspark.data.prepared import Prepared
from sgspark.data.shards import disk_remedy
from sgspark.errors import DamagedShardError, InputError, SgsparkError
from sgspark.folders import check_not_reserved, check_room, probe_place, work_folder, working_in
from sgspark.manifest import fingerprint, read_manifest, write_manifest
from sgspark.model import card as model_files
from sgspark.model.card import ModelCard
from sgspark.model.files import load
from sgspark.progress import Progress
from sgspark.publishing import Output
from sgspark.records import VOCABULARY, read_checked
from sgspark.spark.counting import Counted, counted
from sgspark.spark.jobs import Jobs
from sgspark.spark.launch import launch
from sgspark.spark.layout import plan_layout
from sgspark.spark.plan import Plan
from sgspark.spark.preflight import check_executors
from sgspark.spark.reuse import finished_shards, prepared_input, settings_for, shards_fingerprint
from sgspark.spark.runner import needs_no_cluster, runner
from sgspark.spark.sharding import write_prepared
from sgspark.spark.sources import Inputs, open_source
from sgspark.spark.task import Result
from sgspark.spark.threads import ThreadJobs
from sgspark.storage import Location
from sgspark.training.job import Job


@dataclass(frozen=True)
class Request:
    inputs: Inputs
    output: Location
    settings: Mapping[str, Any]  # only those that the user gave
    overwrite: bool
    progress: Progress

    @property
    def paths(self) -> Sequence[Location]:
        return [Location.of(path) for path in self.inputs] if isinstance(self.inputs, Sequence) else []


def prepare(request: Request) -> None:
    config, folder, progress = Config().updated(request.settings), request.output, request.progress
    if place := prepared_input(request.paths):
        raise InputError(f"{place} is prepared already: give it to `sgspark train`")
    source = open_source(request.inputs, config, folder)
    config = source.config
    output, identity = Output(folder, contents.PREPARED, request.overwrite), shards_fingerprint(source, config)
    earlier = None if request.overwrite else finished_shards(folder, identity)
    work = work_folder(folder, config.run.work_dir)
    if earlier and replace(earlier.settings, sampling=earlier.settings.sampling.as_given()) == config.portable():
        _finish_publishing(output, work)
        return progress.say(f"{folder} was already prepared from this input with these settings")
    output.check_free()
    with working_in(work, folder), runner(config.run, progress, source.size) as jobs:
        check_executors(jobs, config, [work, probe_place(folder)], output=folder)
        output.recover(work)  # a killed run's draft takes room
        with counted(jobs, source, config, work, progress) as corpus:
            check_room(folder, corpus.shard_bytes, f"{disk_remedy(config.sampling)}use a larger disk")
            with output.filling(work) as draft:
                write_prepared(jobs, corpus, draft, identity, progress)
    progress.say(f"Prepared {folder}")


def _finish_publishing(output: Output, work: Location) -> None:
    """For a run that finds its result there already: the run that made it may have been killed in its last steps."""
    if output.needs_recovery:
        with working_in(work, output.folder):
            output.recover(work)


class TrainRun:
    """Making one checks all that can be known before Spark starts."""

    def __init__(
        self, request: Request, base: Config | None = None, work: Location | None = None, history: Any = None
    ) -> None:
        """A run in a store gives the settings to start from, its `work` folder, and the `history` that it builds on."""
        self.progress, self.config = request.progress, (base or Config()).updated(request.settings)
        check_not_reserved(request.output)
        self.output = Output(request.output, contents.MODEL, request.overwrite)
        self.work = work or work_folder(request.output, self.config.run.work_dir)
        self.prepared: Prepared | None = None
        self.shards = prepared_input(request.paths) or self.work / "prepared"
        if self.shards.is_within(self.work):
            self.source = open_source(request.inputs, self.config, request.output)
            self.config = self.source.config
            identity = shards_fingerprint(self.source, self.config)
            self.shards_identity = fingerprint(identity, history) if history else identity
        else:
            self.prepared = read_manifest(self.shards / prepared_files.MANIFEST, Prepared)
            self.config, self.shards_identity = settings_for(self.prepared, request.settings), self.prepared.fingerprint
            self.prepared.check_files(self.shards, self.config.sampling.epochs)
        self.identity = fingerprint(self.shards_identity, self.config.portable())
        # Named by the input and the settings, so that a change to either can never resume from them.
        self.checkpoints = self.work / "checkpoints" / self.identity

    def dry_run(self) -> str:
        """Count the corpus, make every check, and return the plan."""
        self.output.check_free()
        with working_in(self.work, self.output.folder, finishes=False), self._planned(write=False) as (_, plan):
            return plan.describe()

    def train(self) -> None:
        folder, output = self.output.folder, self.output
        if not output.overwrite and output.is_finished and load(folder).card.fingerprint == self.identity:
            _finish_publishing(output, self.work)
            return self.progress.say(f"{folder} was already trained on this input with these settings")
        output.check_free()
        words = self.run().words
        self.progress.say(f"Saved {words:,} vectors of dimension {self.config.training.dim} in {folder}")

    def run(self) -> Prepared:
        with working_in(self.work, self.output.folder):
            self.output.recover(self.work)  # a killed run's draft takes room
            with contextlib.ExitStack() as spark, ThreadPoolExecutor(1) as meanwhile:
                alone = needs_no_cluster(self.config.run)
                jobs, plan = spark.enter_context(self._planned(write=True))
                if alone:  # Spark has done its part, and its memory is better spent on the model
                    meanwhile.submit(spark.close)
                    jobs = ThreadJobs(plan.layout.threads)
                assert self.prepared
                job = self._job(self.prepared, plan)
                result = self._launch(jobs, job, plan)
            self._publish(job, result)
        return job.prepared

    def _carried(self, tokenized: bool) -> Carried | None:
        return None

    def _job(self, prepared: Prepared, plan: Plan) -> Job:
        return Job(self.config, self.shards, prepared, plan.layout.threads, self.checkpoints)

    @contextlib.contextmanager
    def _planned(self, write: bool) -> Iterator[tuple[Jobs, Plan]]:
        """Spark running and every check passed. If `write`, the shards are ready too."""
        config = self.config
        with runner(config.run, self.progress, 0 if self.prepared else self.source.size, trains=write) as jobs:
            layout = plan_layout(jobs.context, config.run)
            given = self.shards if self.prepared else None
            host_bytes = check_executors(jobs, config, [self.work], given, layout.gpus, self.output.folder)
            self.prepared = self.prepared or finished_shards(self.shards, self.shards_identity)

            def checked_plan(words: int, triples: int, shard_bytes: int) -> Plan:
                plan = Plan(self.config, layout, words, triples, shard_bytes)
                plan.check_objective()
                plan.check_memory(jobs.context, host_bytes)
                kept = self.shards.size() if self.prepared and self.shards.is_within(self.work) else 0
                plan.check_disk(self.work, self.output.folder, reclaimable=self.work.size() - kept)
                if write:  # only now, so that a mistyped flag cannot cost an earlier run's work
                    self._remove_stale()
                return plan

            if self.prepared:
                self.progress.say(f"Using the shards in {self.shards}")
                if self.shards.is_within(self.work):  # with the settings that were chosen for them
                    self.config = replace(config, sampling=self.prepared.settings.sampling)
                plan = checked_plan(self.prepared.words, sum(shard.triples for shard in self.prepared.epoch(0)), 0)
            else:
                with counted(jobs, self.source, config, self.work, self.progress, self._carried) as corpus:
                    self.config = corpus.config
                    plan = checked_plan(len(corpus.vocabulary), corpus.triples, corpus.shard_bytes)
                    if write:
                        self.prepared = self._write_scratch_shards(jobs, corpus)
            yield jobs, plan

    def _write_scratch_shards(self, jobs: Jobs, corpus: Counted) -> Prepared:
        self.shards.make_folder()
        try:
            return write_prepared(jobs, corpus, self.shards, self.shards_identity, self.progress)
        except BaseException:
            with contextlib.suppress(OSError):  # no run can use unfinished shards
                self.shards.remove()
            raise

    def _launch(self, jobs: Jobs, job: Job, plan: Plan) -> Result:
        try:
            return launch(jobs, job, plan.layout, self.work / "model", self.progress)
        except SgsparkError as error:
            (self.work / "model").remove()
            is_scratch = self.shards.is_within(self.work)
            if isinstance(error, DamagedShardError):
                if not is_scratch:
                    raise InputError(f"{error}: prepare the corpus again, with --overwrite") from None
                self.shards.remove()
                raise SgsparkError(f"{error}: run again, to write the shards anew and go on") from None
            if is_scratch:
                self.progress.say(f"The shards stay in {self.work}, for the next run")
            raise

    def _remove_stale(self) -> None:
        """What an interrupted run on other input or settings left would only fill the disk."""
        if not self.prepared:
            self.shards.remove()
        if not self.checkpoints.exists():
            self.checkpoints.parent.remove()

    def _card(self, job: Job, result: Result) -> ModelCard:
        prepared, config = job.prepared, self.config
        return ModelCard(
            created=datetime.now(UTC).isoformat(timespec="seconds"),
            fingerprint=self.identity,
            words=prepared.words,
            dim=config.training.dim,
            tokenizer=config.tokenizer if prepared.corpus.tokenized else None,
            settings=config.portable(),
            corpus=prepared.corpus,
            training=result.training,
            resumed_from_round=result.resumed_from_round,
            stage_seconds=self.progress.seconds,
            vocabulary=prepared.vocabulary,
            weights=result.weights,
        )

    def _publish(self, job: Job, result: Result) -> None:
        staged = self.work / "model"
        (staged / VOCABULARY).write(read_checked(self.shards / VOCABULARY, job.prepared.vocabulary))
        phrases = write_phrases(staged, read_phrases(self.shards, job.prepared.phrases))
        write_manifest(staged / model_files.CARD, replace(self._card(job, result), phrases=phrases))
        try:
            self.output.publish(staged, self.work)
        except InputError as error:  # something took the output meanwhile; the user must learn where the model is
            raise InputError(f"{error}; the new model is in {staged}") from None
