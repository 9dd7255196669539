"""The Spark Connect engine. A row of its DataFrames is one pickled item, such as a whole Arrow table."""

import itertools
import pickle
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from pyspark import TaskContext, cloudpickle
from pyspark.sql.types import BinaryType, LongType, StructType
from pyspark.storagelevel import StorageLevel

from sgspark.config import RunConfig
from sgspark.engines.connect.cluster import Cluster
from sgspark.engines.connect.jobs import Jobs, clean_up
from sgspark.engines.local import LocalValue
from sgspark.engines.protocol import Keys, Placement, Shared, Step, T, Task, WorkerTask
from sgspark.engines.spark.catalog import open_table
from sgspark.engines.spark.engine import _assigned_gpus, _exempt_imports_from_collection, _worker_task
from sgspark.engines.spark.sharing import MappedValue
from sgspark.hashing import split_by_key
from sgspark.io.arrow_bytes import pack, unpack
from sgspark.io.location import Location
from sgspark.progress import Progress

ROWS = StructType().add("label", LongType()).add("item", BinaryType())  # a shuffle sends an item by its label
LABELS_PER_PARTITION = 40  # among this many numbers for each partition, some number hashes to every one


def _unpickled(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
    return (pickle.loads(item.as_buffer()) for batch in batches for item in batch["item"] if item.is_valid)


@dataclass(frozen=True, eq=False)
class ConnectDataset:
    """Consecutive steps are joined into one function, since Spark would give each a Python process of its own."""

    frame: Any
    compute: Step = _unpickled  # from the record batches of a partition of `frame` to its items
    profile: Any = None  # the resources of its tasks, if not the usual ones


class ConnectEngine:
    is_local = False  # even a server with a local master may be on another machine
    driver_is_temporary = False

    def __init__(self, session: Any, progress: Progress, work: Location, timeout: float) -> None:
        """`work` is a folder that the client and the executors share."""
        self._session, self._jobs, self._work = session, Jobs(progress), work
        self._cluster = Cluster(session, progress.say, timeout)
        self._held: list[ConnectDataset | MappedValue] = []
        self._labels: dict[int, list[int]] = {}  # by the number of partitions

    @property
    def slots(self) -> int:
        return self._cluster.slots

    def distribute(self, items: Sequence[Any], parts: int) -> ConnectDataset:
        cuts = itertools.pairwise(len(items) * part // parts for part in range(parts + 1))
        pickled = [cloudpickle.dumps(items[start:stop]) for start, stop in cuts]  # a task unpickles only its own

        def own_items(batches: Iterable[pa.RecordBatch]) -> Iterator[Any]:
            for number in [number for batch in batches for number in batch["id"].to_pylist()]:
                yield from pickle.loads(pickled[number])

        return ConnectDataset(self._session.range(parts, numPartitions=parts), own_items)

    def open_table(self, name: str) -> Any:
        return open_table(self._session, name)

    def read_frame(self, frame: Any, step: Step) -> ConnectDataset:
        """Connect tells a frame's partitions only by running it, so the items are kept, and it runs once."""
        items = self.persist(ConnectDataset(frame, step))
        filled = self._jobs.collect(items.frame.selectExpr("spark_partition_id()").distinct())
        leaves_slots_idle = 2 * len(filled) <= self.slots
        return self.spread(items, self.slots) if leaves_slots_idle else items

    def map(self, dataset: ConnectDataset, step: Step) -> ConnectDataset:
        compute = dataset.compute
        return ConnectDataset(dataset.frame, lambda batches: step(iter(compute(batches))), dataset.profile)

    def map_tasks(
        self, dataset: ConnectDataset, step: Callable[[Task, Iterable[Any]], Iterable[Any]], on_gpus: bool = False
    ) -> ConnectDataset:
        one_machine = self._cluster.is_one_machine

        def run(items: Iterable[Any]) -> Iterable[Any]:
            context: Any = TaskContext.get()
            return step(Task(context.partitionId(), None if one_machine else _assigned_gpus()), items)

        profile = self._cluster.profile(cores=1, gpus=1) if on_gpus and not one_machine else dataset.profile
        return ConnectDataset(dataset.frame, self.map(dataset, run).compute, profile)

    def shuffle(self, tables: ConnectDataset, keys_of: Keys, parts: int) -> ConnectDataset:
        def split(tables: Iterable[pa.Table]) -> Iterator[tuple[int, bytes]]:
            for table in tables:
                yield from ((part, pack(rows)) for part, rows in split_by_key(table, keys_of(table), parts))

        return self.map(self._regroup(self.map(tables, split), parts), lambda packed: map(unpack, packed))

    def spread(self, dataset: ConnectDataset, parts: int) -> ConnectDataset:
        return self._regroup(self.map_tasks(dataset, lambda task, items: enumerate(items, task.number)), parts)

    def persist(self, dataset: ConnectDataset) -> ConnectDataset:
        if dataset not in self._held:
            self._held.append(dataset := ConnectDataset(self._rows(dataset).persist(StorageLevel.DISK_ONLY)))
        return dataset

    def share(self, value: T) -> Shared[T]:
        """Connect has no broadcasts. A small value travels with each step that uses it."""
        if mapped := MappedValue.of(value, self._work):
            self._held.append(mapped)
        return mapped or LocalValue(value)

    def release(self, held: Any = None) -> None:
        for item in [item for item in self._held if held is None or item is held]:
            self._held.remove(item)
            if isinstance(item, MappedValue):
                item.file.remove()
            else:
                clean_up(item.frame.unpersist)

    def gather(self, dataset: ConnectDataset, watch: Callable[[], None] | None = None) -> list[Any]:
        return self._collect(self._rows(dataset), watch)

    def gpus_per_executor(self, device: str) -> int:
        return self._cluster.gpus_per_executor(device)

    def place_workers(self, config: RunConfig) -> Placement:
        return self._cluster.place_workers(config)

    def run_workers(
        self, placement: Placement, work: Callable[[WorkerTask], T], watch: Callable[[], None] | None = None
    ) -> list[T]:
        workers, one_machine = placement.workers, self._cluster.is_one_machine

        def run(ranks: Iterable[int]) -> list[T]:
            return [work(_worker_task(rank, workers, one_machine)) for rank in ranks]

        ranks = self.map(self.distribute(range(workers), workers), run)
        stage = ConnectDataset(ranks.frame, ranks.compute, placement.resources)
        return self._collect(self._rows(stage, barrier=workers > 1), watch)

    def _collect(self, rows: Any, watch: Callable[[], None] | None) -> list[Any]:
        return [pickle.loads(row.item) for row in self._jobs.collect(rows, watch)]

    def _rows(self, dataset: ConnectDataset, labels: Sequence[int] = (), barrier: bool = False) -> Any:
        """The DataFrame of the items. With `labels`, each item comes in a pair, after its partition's number."""
        compute = dataset.compute

        def run(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            _exempt_imports_from_collection()
            for result in compute(batches):
                label, item = (labels[result[0] % len(labels)], result[1]) if labels else (0, result)
                yield pa.record_batch({"label": [label], "item": [cloudpickle.dumps(item)]})

        return dataset.frame.mapInArrow(self._jobs.reporting(run), ROWS, barrier=barrier, profile=dataset.profile)

    def _regroup(self, numbered_items: ConnectDataset, parts: int) -> ConnectDataset:
        rows = self._rows(numbered_items, self._labels_of_partitions(parts))
        # Spark would drop a shuffle that turns out empty, and the steps after it would not run.
        no_item = rows.sparkSession.range(1, numPartitions=1).selectExpr("id", "cast(null as binary)")
        return ConnectDataset(rows.union(no_item).repartition(parts, "label"))

    def _labels_of_partitions(self, parts: int) -> list[int]:
        """A DataFrame is partitioned by a column's hash, so find a number that hashes to each partition."""
        if parts not in self._labels:
            numbers = self._session.range(LABELS_PER_PARTITION * parts, numPartitions=1)
            by_part = dict(self._jobs.collect(numbers.selectExpr(f"pmod(hash(id), {parts})", "id")))
            self._labels[parts] = [by_part[part] for part in range(parts)]
        return self._labels[parts]
