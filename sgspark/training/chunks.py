"""Work on many rows, in chunks that fit a core's cache, on all of a worker's threads."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from typing import NamedTuple, TypeVar

import torch

CHUNK_FLOATS = {"cpu": 1 << 18, "cuda": 1 << 25}  # of each matrix
Item = TypeVar("Item")
Result = TypeVar("Result")


class Chunker(NamedTuple):
    rows: int  # in a chunk
    pool: Executor | None  # None to work on the caller's thread

    @classmethod
    def of(cls, dim: int, device: torch.device, pool: Executor | None = None) -> "Chunker":
        return cls(max(1, CHUNK_FLOATS[device.type] // dim), pool)

    def map(self, work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        return list((self.pool.map if self.pool and len(items) > 1 else map)(work, items))

    def each(self, work: Callable[[slice], object], start: int, stop: int) -> None:
        self.map(work, [slice(first, min(stop, first + self.rows)) for first in range(start, stop, self.rows)])
