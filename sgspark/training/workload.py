"""The sizes that a run's schedule follows from. The driver asks too, so nothing here loads PyTorch."""

from dataclasses import dataclass

import numpy as np

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import per_pair_rates
from sgspark.training import memory

GPU_AS_THREADS = 16


@dataclass(frozen=True, kw_only=True)
class Workload:
    config: Config
    classes: CountClasses
    triples: int  # in an epoch
    workers: int
    threads: int  # of a worker on a CPU
    on_gpu: bool

    @property
    def replica_threads(self) -> int:
        """A worker's threads that train. A kernel in PyTorch or Triton is parallel by itself."""
        return 1 if self.on_gpu or self.config.training.torch_kernel else self.threads

    @property
    def pace(self) -> int:
        """How fast a worker is, in threads. Past that of a GPU, it makes no difference to the schedule."""
        return GPU_AS_THREADS if self.on_gpu else min(self.threads, GPU_AS_THREADS)

    @property
    def model_bytes(self) -> int:
        return memory.model_bytes(self.classes.words, self.config.training.dim)

    def words_used_over(self, times: int) -> int:
        """How many words are the center of more than so many of an epoch's triples."""
        return int(self.classes.sizes[self._center_shares() * self.triples > times].sum())

    def loan_rows(self, hot_rows: int, loans: int) -> int:
        """How many rows a worker is expected to borrow in one of an epoch's `loans`."""
        chances = self._center_shares() * self.triples / (self.classes.counts * self.workers * loans)  # of each token
        is_met = -np.expm1(self.classes.counts * np.log1p(-np.minimum(chances, 0.5)))
        return round(float(self.classes.sizes_from(hot_rows) @ is_met) * (1 - 1 / self.workers))

    def loan_bytes(self, hot_rows: int, loans: int) -> int:
        return memory.loan_bytes(self.loan_rows(hot_rows, loans), self.triples // (self.workers * loans), self.config)

    def worker_bytes(self, hot_rows: int, loans: int) -> int:
        words, dim = self.classes.words, self.config.training.dim
        total = memory.OVERHEAD + memory.hot_bytes(hot_rows, dim, self.workers)
        if self.config.sampling.shards == "tokens":
            total += memory.DRAWING_BYTES * words
        if loans:
            owned = memory.owned_bytes((words - hot_rows) // self.workers, dim)
            total += owned + memory.INDEX_BYTES * words + self.loan_bytes(hot_rows, loans)
        return total

    def _center_shares(self) -> np.ndarray:
        return per_pair_rates(self.classes, self.config.sampling)[0]
