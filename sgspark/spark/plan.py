"""What a run will need, once its vocabulary is known: checked before any shard is written, shown by `--dry-run`."""

import math
from dataclasses import dataclass

from pyspark import SparkContext

from sgspark.config import Config
from sgspark.data.shards import disk_remedy
from sgspark.errors import InputError
from sgspark.folders import check_room
from sgspark.spark.layout import Layout
from sgspark.storage import Location, size_text
from sgspark.training.memory import GPU_HOST_BYTES, worker_bytes
from sgspark.training.schedule import Schedule

MODEL_COPIES = 3  # in the work folder at once: two checkpoints, and the next one or the result
MOST_SOFTMAX_WORDS = 20_000
MIB = 1 << 20


@dataclass(frozen=True)
class Plan:
    config: Config
    layout: Layout
    words: int
    triples: int  # in an epoch
    shard_bytes: int  # still to be written

    @property
    def model_bytes(self) -> int:
        return 8 * self.words * self.config.training.dim

    @property
    def worker_bytes(self) -> int:
        return worker_bytes(self.words, self.config.training.dim, self.layout.workers)

    def check_objective(self) -> None:
        if self.config.training.objective == "softmax" and self.words > MOST_SOFTMAX_WORDS:
            raise InputError(
                f"the exact softmax scores all words for each pair, so it takes at most {MOST_SOFTMAX_WORDS:,} words, "
                f"not {self.words:,}: leave out --objective to use negative sampling, or lower --max-vocab"
            )

    def check_memory(self, context: SparkContext, host: int) -> None:
        """`host` is the least memory of an executor's machine."""
        sharing = self.layout.per_executor
        needed = sharing * (GPU_HOST_BYTES if self.layout.gpus else self.worker_bytes)  # a worker checks its own GPU
        need = (
            f"{self.words:,} words of dimension {self.config.training.dim} need {needed:,} bytes ({size_text(needed)}) "
            f"for {sharing} worker{'s' * (sharing > 1)}"
        )
        if needed > (allowed := outside_heap(context)):
            raise InputError(
                f"{need} outside an executor's heap, which has {size_text(allowed)}: "
                f"set spark.executor.memoryOverhead={math.ceil(1.2 * needed / MIB)}m or more"
            )
        if needed > host:
            where = "this machine" if self.layout.local else "an executor's machine"
            raise InputError(f"{need}, but {where} has {size_text(host)}: lower --dim, --max-vocab or --workers")

    def check_disk(self, work: Location, output: Location, reclaimable: int) -> None:
        remedy = f"{disk_remedy(self.config.sampling)}put --work-dir on a larger disk"
        check_room(work, self.shard_bytes + MODEL_COPIES * self.model_bytes, remedy, reclaimable)
        check_room(output, self.model_bytes, "use a larger disk, or lower --dim or --max-vocab")

    def describe(self) -> str:
        layout, epochs = self.layout, self.config.sampling.epochs
        threads = 1 if layout.gpus or self.config.training.torch_kernel else layout.threads
        schedule = Schedule.plan(self.words, self.triples, layout.workers * threads, self.config)
        periods = epochs * schedule.periods
        traffic = periods * schedule.traffic * (layout.workers > 1)
        rows = {
            "words": f"{self.words:,}",
            "triples": f"about {self.triples * epochs:,} in {epochs} epochs",
            "shards to write": f"about {size_text(self.shard_bytes)}",
            "model": size_text(self.model_bytes),
            "workers": f"{layout.workers}, each on {'a GPU' if layout.gpus else f'{layout.threads} of the cores'}",
            "memory per worker": f"about {size_text(self.worker_bytes)}",
            "merges": f"{periods * schedule.rounds:,}, of which {periods:,} are of the whole model",
            "traffic per worker": f"{size_text(traffic * self.model_bytes)} ({traffic:.0f} model sizes)",
        }
        return "\n".join(f"{name:20}{value}" for name, value in rows.items())


def outside_heap(context: SparkContext) -> float:
    """The bytes that YARN or Kubernetes leaves to an executor's Python processes. Other masters set no limit."""
    if not str(context.master).startswith(("yarn", "k8s")):
        return math.inf
    conf = context.getConf()

    def size(key: str, default: str) -> int:
        """Spark has checked the text already. A bare number is in mebibytes."""
        text = conf.get(key, default).strip().lower()
        unit = text.lstrip("0123456789")
        return int(text.removesuffix(unit)) << 10 * "bkmgtp".index(unit[:1] or "m")

    factor = float(conf.get("spark.executor.memoryOverheadFactor", "0.1" if context.master == "yarn" else "0.4"))
    default = max(size("spark.executor.minMemoryOverhead", "384m"), factor * size("spark.executor.memory", "1g"))
    return (size("spark.executor.memoryOverhead", "0") or default) + size("spark.executor.pyspark.memory", "0")
