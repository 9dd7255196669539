"""From shards to batches that a kernel can take as they are.

A CPU thread decodes its own, between steps. A GPU outruns any one thread, and an object store makes its reader wait,
so there other threads work ahead: they read, decode or draw, and for a GPU they also copy to the device. The order of
the batches is fixed by the plan either way.
"""

import collections
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import torch

from sgspark.data.shards import Piece, Shard, ShardReader
from sgspark.data.triples import Triples

GPU_THREADS = 8  # more would only queue for Python's lock
GPU_GROUPS = 4  # so that launching a batch takes far less time than training it
REMOTE_THREADS = 2


class Batch(NamedTuple):
    size: int
    pairs: int
    staged: Any  # the triples, in the kernel's own form


class Feeder(NamedTuple):
    reader: ShardReader
    stage: Callable[[Triples], Any]
    threads: int  # that work ahead
    groups: int  # row groups in a batch

    @classmethod
    def of(cls, reader: ShardReader, stage: Callable[[Triples], Any], device: torch.device, cores: int) -> "Feeder":
        least = 0 if reader.folder.is_local else REMOTE_THREADS
        if device.type == "cuda":
            return cls(reader, stage, max(least, min(cores, GPU_THREADS)), GPU_GROUPS)
        return cls(reader, stage, least, 1)

    def batches(self, spans: Iterable[tuple[Sequence[Shard], Sequence[int]]]) -> Generator[Batch, None, None]:
        """A span is an epoch's shards and some rising cuts. It runs from first to last; no batch crosses one."""
        work = (
            (piece, cuts)
            for shards, cuts in spans
            for piece in self.reader.pieces(shards, cuts[0], cuts[-1], self.groups)
        )
        for batches in self._ahead(work) if self.threads else itertools.starmap(self._load, work):
            yield from batches

    def _load(self, piece: Piece, cuts: Sequence[int]) -> list[Batch]:
        triples = piece.read()
        inner = sorted({cut - piece.start for cut in cuts if piece.start < cut < piece.stop})
        parts = itertools.starmap(triples.slice, itertools.pairwise([0, *inner, triples.size]))
        return [Batch(part.size, part.pairs, self.stage(part)) for part in parts]

    def _ahead(self, work: Iterable[tuple[Piece, Sequence[int]]]) -> Iterator[list[Batch]]:
        pending: collections.deque[Future[list[Batch]]] = collections.deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for item in work:
                pending.append(pool.submit(self._load, *item))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            yield from (future.result() for future in pending)
