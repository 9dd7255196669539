"""The engine for one machine with no Spark. Steps run on threads, and datasets are kept in memory."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, Generic, NoReturn

import pyarrow as pa

from sgspark.config import RunConfig
from sgspark.engines.local_workers import run_in_processes, run_watched, run_worker_here
from sgspark.engines.protocol import Keys, Placement, Step, T, Task, WorkerTask, naming_full_disk
from sgspark.errors import InputError, SgsparkError
from sgspark.machine import usable_cores
from sgspark.option_names import option

Partition = Callable[[], Iterable[Any]]  # computes its items


@dataclass(eq=False)
class LocalDataset:
    partitions: Callable[[], Sequence[Partition]]  # runs any shuffle that they wait for


@dataclass(eq=False)
class LocalValue(Generic[T]):
    value: T


class LocalEngine:
    is_local = True
    driver_is_temporary = False

    def __init__(self, threads: int | None = None) -> None:
        self.slots = threads or usable_cores()
        self._persisted: list[LocalDataset] = []

    def distribute(self, items: Sequence[Any], parts: int) -> LocalDataset:
        cuts = list(itertools.pairwise(len(items) * part // parts for part in range(parts + 1)))
        return _computed_once(lambda: [items[start:stop] for start, stop in cuts])

    def open_table(self, name: str) -> NoReturn:
        raise InputError(f"only Spark can read {name}: install pyspark, and leave out {option('run.engine')}")

    def read_frame(self, frame: Any, step: Step) -> NoReturn:
        self.open_table("a DataFrame")

    def map(self, dataset: LocalDataset, step: Step) -> LocalDataset:
        return self.map_tasks(dataset, lambda task, items: step(items))

    def map_tasks(
        self, dataset: LocalDataset, step: Callable[[Task, Iterable[Any]], Iterable[Any]], on_gpus: bool = False
    ) -> LocalDataset:
        def compute(number: int, partition: Partition) -> Iterable[Any]:
            return naming_full_disk(step)(Task(number), iter(partition()))

        return LocalDataset(lambda: [functools.partial(compute, *item) for item in enumerate(dataset.partitions())])

    def shuffle(self, tables: LocalDataset, keys_of: Keys, parts: int) -> LocalDataset:
        from sgspark.hashing import split_by_key  # it loads Numba, which scoring text does not need

        def split(partition: Iterable[Any]) -> Iterator[tuple[int, Any]]:
            for table in partition:
                yield from split_by_key(table, keys_of(table), parts)

        return self._regroup(self.map(tables, split), parts)

    def spread(self, dataset: LocalDataset, parts: int) -> LocalDataset:
        return self._regroup(self.map(dataset, enumerate), parts)

    def persist(self, dataset: LocalDataset) -> LocalDataset:
        self._persisted.append(persisted := _computed_once(lambda: self._compute(dataset)))
        return persisted

    def share(self, value: T) -> LocalValue[T]:
        return LocalValue(value)

    def release(self, held: Any = None) -> None:
        for dataset in [dataset for dataset in self._persisted if held in (None, dataset)]:
            dataset.partitions = list  # it now has no partitions, so the cached items are freed
            self._persisted.remove(dataset)
        if held is None:  # training comes next, and does not allocate through Arrow
            pa.default_memory_pool().release_unused()

    def gather(self, dataset: LocalDataset, watch: Callable[[], None] | None = None) -> list[Any]:
        partitions = run_watched(lambda: self._compute(dataset), watch)
        return list(itertools.chain.from_iterable(partitions))

    def stream(self, dataset: LocalDataset) -> Iterator[Any]:
        """`gather`, one item at a time and on the caller's thread."""
        for partition in dataset.partitions():
            yield from partition()

    def gpus_per_executor(self, device: str) -> int:
        return 0

    def place_workers(self, config: RunConfig) -> Placement:
        placement = place_on_one_machine(config, self.slots)
        return replace(placement, is_in_driver=placement.workers == 1)

    def run_workers(
        self, placement: Placement, work: Callable[[WorkerTask], T], watch: Callable[[], None] | None = None
    ) -> list[T]:
        if placement.workers > 1:
            return run_in_processes(work, placement.workers, watch)
        try:
            return [run_watched(lambda: run_worker_here(work), watch)]
        except (MemoryError, RuntimeError) as error:  # PyTorch reports a full or faulty device by the latter
            raise SgsparkError(f"training failed: {error!r:.300}") from error

    def _regroup(self, numbered_items: LocalDataset, parts: int) -> LocalDataset:
        def group() -> list[list[Any]]:
            received = collections.defaultdict(list)
            for number, item in self.gather(numbered_items):
                received[number % parts].append(item)
            return [received[part] for part in range(parts)]

        return _computed_once(group)

    def _compute(self, dataset: LocalDataset) -> list[list[Any]]:
        partitions = dataset.partitions()
        try:
            with ThreadPoolExecutor(self.slots) as pool:
                each = pool.map if len(partitions) > 1 and self.slots > 1 else map
                return list(each(lambda partition: list(partition()), partitions))
        except MemoryError as error:
            raise SgsparkError("this machine ran out of memory: free some, or run on Spark") from error


def place_on_one_machine(config: RunConfig, cores: int) -> Placement:
    workers = config.workers or 1
    return Placement(
        workers=workers,
        threads=config.threads or max(1, min(cores, usable_cores()) // workers),
        workers_per_executor=workers,
        has_gpus=config.device == "cuda",
    )


def _computed_once(compute: Callable[[], Iterable[Sequence[Any]]]) -> LocalDataset:
    return LocalDataset(functools.cache(lambda: [items.__iter__ for items in compute()]))
