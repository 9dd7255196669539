"""From shards to batches that a kernel can take as they are.

A CPU thread decodes its own, between steps. A GPU outruns any one thread, and remote storage makes its reader wait, so
there other threads work ahead: they open shards, read, decode or draw, and for a GPU they also copy to the device. The
order of the batches is fixed by the plan either way.
"""

import collections
import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from sgspark.data.shards import Piece, Shard, ShardReader
from sgspark.data.triples import Triples
from sgspark.training.mounts import is_remote

GPU_THREADS = 8  # more would only queue for Python's lock
GPU_GROUPS = 4  # so that launching a batch takes far less time than training it
REMOTE_THREADS = 8  # for each training thread: a row group takes a third as long to train as an object store to answer
REMOTE_GPU_THREADS = 24  # these mostly wait
UPLOAD_THREADS = 16  # of Arrow's pool, which the parts of a checkpoint may hold meanwhile
SLACK = 2  # results that may wait beyond one for each thread
T = TypeVar("T")
Span = tuple[Sequence[Shard], Sequence[int]]  # an epoch's shards, and some rising cuts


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
    def of(cls, reader: ShardReader, stage: Callable[[Triples], Any], on_gpu: bool, cores: int) -> "Feeder":
        threads, groups = (min(cores, GPU_THREADS), GPU_GROUPS) if on_gpu else (0, 1)
        if is_remote(reader.folder):
            threads = REMOTE_GPU_THREADS if on_gpu else REMOTE_THREADS
            # Arrow fetches on a pool of its own, which has 8 threads for the whole process unless it is told otherwise.
            pa.set_io_thread_count(max(pa.io_thread_count(), max(threads, REMOTE_THREADS * cores) + UPLOAD_THREADS))
        return cls(reader, stage, threads, groups)

    def batches(self, spans: Iterable[Span]) -> Generator[Batch, None, None]:
        """A span runs from its first cut to its last, and no batch crosses a cut."""
        with contextlib.closing(self._in_order(self._open, _shards_of(spans))) as opened:
            for batches in self._in_order(self._load, itertools.chain.from_iterable(opened)):
                yield from batches

    def _open(self, shard: Shard, cuts: Sequence[int]) -> list[tuple[Piece, Sequence[int]]]:
        return [(piece, cuts) for piece in self.reader.pieces([shard], cuts[0], cuts[-1], self.groups)]

    def _load(self, piece: Piece, cuts: Sequence[int]) -> list[Batch]:
        triples = piece.read()
        inner = sorted({cut - piece.start for cut in cuts if piece.start < cut < piece.stop})
        parts = itertools.starmap(triples.slice, itertools.pairwise([0, *inner, triples.size]))
        return [Batch(part.size, part.pairs, self.stage(part)) for part in parts]

    def _in_order(self, work: Callable[..., T], arguments: Iterable[tuple[Any, ...]]) -> Generator[T, None, None]:
        if not self.threads:
            yield from itertools.starmap(work, arguments)
            return
        pending: collections.deque[Future[T]] = collections.deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for item in arguments:
                pending.append(pool.submit(work, *item))
                if len(pending) > self.threads + SLACK:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def _shards_of(spans: Iterable[Span]) -> Iterator[tuple[Shard, list[int]]]:
    """Each shard that a span reaches, with the span's cuts counted from that shard's first triple."""
    for shards, cuts in spans:
        end = 0
        for shard in shards:
            begin, end = end, end + shard.triples
            if max(cuts[0], begin) < min(cuts[-1], end):
                yield shard, [cut - begin for cut in cuts]
