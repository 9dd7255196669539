"""The plan stage: what training will need. It is checked before any shard is written, and a dry run prints it."""

import math
from dataclasses import dataclass, replace

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.shards import disk_remedy
from sgspark.engines.protocol import Placement
from sgspark.errors import InputError
from sgspark.io.folders import check_file_size, check_room
from sgspark.io.location import Location, size_text
from sgspark.option_names import option
from sgspark.pipeline.counting import Counted
from sgspark.pipeline.preflight import Machines
from sgspark.pipeline.run import Run
from sgspark.pipeline.sharding import MODEL_COPIES, Shards
from sgspark.training.memory import GPU_HOST_BYTES
from sgspark.training.schedule import Schedule
from sgspark.training.short_run import is_short
from sgspark.training.workload import Workload

MOST_SOFTMAX_WORDS = 20_000
MEMORY_MARGIN = 1.2  # on the memory that a refusal tells the user to ask for
MIB = 1 << 20


@dataclass(frozen=True, kw_only=True)
class Plan:
    work: Workload
    placement: Placement
    shard_bytes: int  # still to be written

    @property
    def config(self) -> Config:
        return self.work.config

    @property
    def words(self) -> int:
        return self.work.classes.words

    @property
    def model_bytes(self) -> int:
        return self.work.model_bytes

    @property
    def worker_bytes(self) -> int:
        return Schedule.plan(self.work).worker_bytes(self.work)

    def check_objective(self) -> None:
        if self.config.training.objective == "softmax" and self.words > MOST_SOFTMAX_WORDS:
            raise InputError(
                f"the exact softmax scores all words for each pair, so it takes at most {MOST_SOFTMAX_WORDS:,} words, "
                f"not {self.words:,}: leave out {option('objective')} to use negative sampling, "
                f"or lower {option('max_vocab')}"
            )

    def check_memory(self, host_bytes: int) -> None:
        """`host_bytes` is the least memory of an executor's machine. A worker on a GPU checks that by itself."""
        placement, workers = self.placement, self.placement.workers_per_executor
        needed = workers * (GPU_HOST_BYTES if placement.has_gpus else self.worker_bytes)
        need = (
            f"{self.words:,} words of dimension {self.config.training.dim} need {needed:,} bytes ({size_text(needed)}) "
            f"for {'1 worker' if workers == 1 else f'{workers} workers'}"
        )
        if needed > placement.memory_limit:
            raise InputError(
                f"{need} outside an executor's heap, which has {size_text(placement.memory_limit)}: "
                f"set spark.executor.memoryOverhead={math.ceil(MEMORY_MARGIN * needed / MIB)}m or more, "
                "or use more executors"
            )
        if needed > host_bytes:
            raise InputError(
                f"{need} on a machine that has {size_text(host_bytes)}: "
                f"spread the workers over more machines, or lower {option('dim')} or {option('max_vocab')}"
            )

    def check_disk(self, work: Location, output: Location, reclaimable: int) -> None:
        remedy = f"{disk_remedy(self.config.sampling)}put {option('work_dir')} on a larger disk"
        check_room(work, self.shard_bytes + MODEL_COPIES * self.model_bytes, remedy, reclaimable)
        smaller = f"lower {option('dim')} or {option('max_vocab')}"
        check_room(output, self.model_bytes, f"use a larger disk, or {smaller}")
        for folder in (work, output):
            check_file_size(folder, self.model_bytes, f"use other storage, or {smaller}")

    def describe(self) -> str:
        placement, epochs, schedule = self.placement, self.config.sampling.epochs, Schedule.plan(self.work)
        periods, sent_bytes = schedule.periods_in_run(epochs), schedule.sent_bytes(self.work)
        owned = f"{self.words - schedule.hot_rows:,} with one owner each, lent {periods * schedule.loans:,.0f} times"
        hardware = "a GPU" if placement.has_gpus else f"{placement.threads} of the cores"
        rows = {
            "words": f"{self.words:,}",
            "triples": f"about {self.work.triples * epochs:,} in {epochs} epochs",
            "shards to write": f"about {size_text(self.shard_bytes)}",
            "model": size_text(self.model_bytes),
            "workers": f"{placement.workers}, each on {hardware}",
            "memory per worker": f"about {size_text(self.worker_bytes)}",
            "rows": f"{schedule.hot_rows:,} on every worker, and {owned}" if schedule.loans else "all on every worker",
            "merges": f"{periods * schedule.rounds:,.0f}",
            "traffic per worker": f"{size_text(sent_bytes)} ({sent_bytes / self.model_bytes:.1f} model sizes)",
        }
        return "\n".join(f"{name:20}{value}" for name, value in rows.items())


def make_plan(run: Run, corpus: Counted | Shards, machines: Machines, output: Location) -> Plan:
    """Refuses a run that would not fit the memory or the disks."""
    placement = machines.placement
    is_alone = run.engine.is_local and placement.workers == 1 and not placement.has_gpus
    if is_alone and not corpus.config.run.threads and is_short(corpus.config, corpus.triples):
        placement = replace(placement, threads=1)  # merging the rows of several would take longer than training them
    work = Workload(
        config=corpus.config,
        classes=CountClasses.of(corpus.counts),
        triples=corpus.triples,
        workers=placement.workers,
        threads=placement.threads,
        on_gpu=placement.has_gpus,
    )
    plan = Plan(work=work, placement=placement, shard_bytes=corpus.shard_bytes)
    plan.check_objective()
    plan.check_memory(machines.host_bytes)
    kept_bytes = corpus.folder.size() if isinstance(corpus, Shards) and corpus.is_scratch else 0
    plan.check_disk(run.work, output, reclaimable=run.work.size() - kept_bytes)
    return plan
