"""The few RDD operations that sgspark uses, on this process's threads.

Starting Spark and its Python workers takes several times longer than all the work on a small corpus. So when nobody
has asked for Spark, a small run takes the same steps here, and gives the same result.
"""

import collections
import ctypes
import functools
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from types import SimpleNamespace
from typing import Any

from sgspark.errors import FrozenError, SgsparkError
from sgspark.progress import Update
from sgspark.spark.jobs import GRACE_SECONDS, POLL_SECONDS, Jobs, Task, full_disk_named

Partition = Callable[[], Iterable[Any]]


class Dataset:
    """Stands for an RDD. Its partitions are computed when it is collected, persisted or shuffled."""

    def __init__(self, partitions: Callable[[], Sequence[Partition]], threads: int) -> None:
        self._partitions, self._threads = partitions, threads

    def mapPartitionsWithIndex(self, task: Callable[[int, Iterable[Any]], Iterable[Any]]) -> "Dataset":
        def run(number: int, partition: Partition) -> Iterable[Any]:
            return task(number, iter(partition()))

        return Dataset(lambda: [functools.partial(run, *item) for item in enumerate(self._partitions())], self._threads)

    def mapPartitions(self, task: Task) -> "Dataset":
        return self.mapPartitionsWithIndex(lambda _, items: task(items))

    def map(self, function: Callable[[Any], Any]) -> "Dataset":
        return self.mapPartitions(functools.partial(map, function))

    def flatMap(self, function: Callable[[Any], Iterable[Any]]) -> "Dataset":
        return self.map(function).mapPartitions(itertools.chain.from_iterable)

    def partitionBy(self, parts: int, part_of: Callable[[Any], int]) -> "Dataset":
        def shuffle() -> list[list[Any]]:
            received = collections.defaultdict(list)
            for item in self.collect():
                received[part_of(item[0]) % parts].append(item)
            return [received[part] for part in range(parts)]

        return _held(shuffle, self._threads)

    def persist(self, level: object) -> "Dataset":
        return _held(self._computed, self._threads)

    def unpersist(self) -> None:
        self._partitions = list

    def collect(self) -> list[Any]:
        return list(itertools.chain.from_iterable(self._computed()))

    def _computed(self) -> list[list[Any]]:
        partitions = self._partitions()
        with ThreadPoolExecutor(self._threads) as pool:
            each = pool.map if len(partitions) > 1 else map  # training stays on the thread that can be stopped
            return list(each(lambda partition: list(partition()), partitions))


def _held(compute: Callable[[], Iterable[Sequence[Any]]], threads: int) -> Dataset:
    return Dataset(functools.cache(lambda: [items.__iter__ for items in compute()]), threads)


class ThreadContext:
    """Stands for a SparkContext."""

    def __init__(self, threads: int) -> None:
        self.master, self.defaultParallelism = f"local[{threads}]", threads

    def getConf(self) -> dict[str, str]:
        return {}

    def parallelize(self, items: Sequence[Any], parts: int) -> Dataset:
        cuts = itertools.pairwise(len(items) * part // parts for part in range(parts + 1))
        return _held(lambda: [items[start:stop] for start, stop in cuts], self.defaultParallelism)

    def broadcast(self, value: Any) -> Any:
        return SimpleNamespace(value=value, destroy=lambda: None)


class ThreadJobs(Jobs):
    def __init__(self, threads: int) -> None:
        self.context: Any = ThreadContext(threads)

    def reporting(self, task: Task) -> Callable[[Iterable[Any]], Iterator[Any]]:
        return full_disk_named(task)

    def collect(self, rdd: Any, update: Update, watch: Callable[[], None] | None = None) -> list[Any]:
        try:
            return _watched(rdd.collect, watch) if watch else rdd.collect()
        except (MemoryError, RuntimeError) as error:  # PyTorch reports a full or faulty device by the latter
            raise SgsparkError(f"a job failed: {error!r:.300}") from error


def _watched(work: Callable[[], list[Any]], watch: Callable[[], None]) -> list[Any]:
    """The result of `work`, which runs on another thread so that an error from `watch`, or Ctrl-C, can stop it."""
    result: Future[list[Any]] = Future()

    def run() -> None:
        try:
            done = work()
        except BaseException as error:
            result.set_exception(error)
        else:
            result.set_result(done)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        while wait([result], POLL_SECONDS).not_done:
            watch()
    except BaseException as error:
        # The thread exits at its next line of Python, and cleans up as it would after Ctrl-C.
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit))
        is_stalled = isinstance(error, SgsparkError)
        thread.join(GRACE_SECONDS if is_stalled else None)
        if thread.is_alive():
            raise FrozenError(f"{error}: run again, to go on from the last checkpoint") from None
        raise
    return result.result()
