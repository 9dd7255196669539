"""The Spark engine. A dataset is an RDD of whole Arrow tables and arrays, so Spark never handles a single row."""

import contextlib
import functools
import gc
import pickle
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa
from py4j.protocol import Py4JError
from pyspark import RDD, BarrierTaskContext, Broadcast, SparkContext, StorageLevel, TaskContext
from pyspark.resource import ResourceProfileBuilder, TaskResourceRequests

from sgspark.config import RunConfig
from sgspark.engines.local import LocalEngine
from sgspark.engines.protocol import LOOPBACK, Keys, Placement, Shared, Step, T, Task, WorkerTask
from sgspark.engines.spark import placement as placing
from sgspark.engines.spark.catalog import open_table
from sgspark.engines.spark.jobs import Jobs
from sgspark.engines.spark.session import is_local
from sgspark.engines.spark.sharing import MappedValue
from sgspark.hashing import split_by_key
from sgspark.io.arrow_bytes import pack, unpack
from sgspark.io.location import Location
from sgspark.progress import Progress


class SparkEngine:
    def __init__(self, context: SparkContext, progress: Progress, work: Location) -> None:
        """`work` is a folder that the executors can read."""
        self._context, self._jobs, self._work = context, Jobs(context, progress), work
        self._progress = progress
        self._held: list[RDD[Any] | Broadcast[Any] | MappedValue] = []
        self.is_local = is_local(context.master)
        self.driver_is_temporary = placing.is_in_cluster_mode(context)

    @property
    def slots(self) -> int:
        return self._context.defaultParallelism  # it grows as executors join

    def distribute(self, items: Sequence[Any], parts: int) -> RDD[Any]:
        return self._context.parallelize(items, parts)

    def open_table(self, name: str) -> Any:
        from pyspark.sql import SparkSession

        return open_table(SparkSession.builder.getOrCreate(), name)

    def read_frame(self, frame: Any, step: Step) -> RDD[Any]:
        def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            for item in step(batches):
                yield pa.record_batch({"item": [pickle.dumps(item)]})  # as the RDD itself would send it

        items = frame.mapInArrow(self._jobs.reporting(read), "item binary").rdd.map(lambda row: pickle.loads(row.item))
        leaves_slots_idle = 2 * items.getNumPartitions() <= self.slots
        return self.spread(items, self.slots) if leaves_slots_idle else items

    def map(self, dataset: RDD[Any], step: Step) -> RDD[Any]:
        return dataset.mapPartitions(self._jobs.reporting(step))

    def map_tasks(
        self, dataset: RDD[Any], step: Callable[[Task, Iterable[Any]], Iterable[Any]], on_gpus: bool = False
    ) -> RDD[Any]:
        local = self.is_local

        def run(number: int, items: Iterable[Any]) -> Iterable[Any]:
            return step(Task(number, None if local else _assigned_gpus()), items)

        mapped = dataset.mapPartitionsWithIndex(self._jobs.reporting(run))
        if not on_gpus or local or placing.gpus_per_task(self._context):
            return mapped
        one_gpu = ResourceProfileBuilder().require(TaskResourceRequests().cpus(1).resource("gpu", 1)).build
        if placing.accepts_profile(self._context, one_gpu):
            return mapped.withResources(one_gpu)
        self._progress.say(
            "Spark refuses task resource profiles here, and so assigns no GPUs: set spark.task.resource.gpu.amount=1"
        )
        return mapped

    def shuffle(self, tables: RDD[pa.Table], keys_of: Keys, parts: int) -> RDD[pa.Table]:
        def send(table: pa.Table) -> Iterator[tuple[int, bytes]]:
            _exempt_imports_from_collection()
            return ((part, pack(rows)) for part, rows in split_by_key(table, keys_of(table), parts))

        return tables.flatMap(send).partitionBy(parts, int).map(lambda item: unpack(item[1]))

    def spread(self, dataset: RDD[Any], parts: int) -> RDD[Any]:
        """Repartition in the JVM, since PySpark's own shuffles move items in batches of ten to a thousand."""
        return RDD(dataset._jrdd.repartition(parts), dataset.context, dataset._jrdd_deserializer)

    def persist(self, dataset: RDD[Any]) -> RDD[Any]:
        self._held.append(dataset.persist(StorageLevel.DISK_ONLY))
        return dataset

    def share(self, value: T) -> Shared[T]:
        self._held.append(shared := MappedValue.of(value, self._work) or self._context.broadcast(value))
        return shared

    def release(self, held: Any = None) -> None:
        for item in [item for item in self._held if held is None or item is held]:
            self._held.remove(item)
            with contextlib.suppress(Py4JError, ConnectionError):  # a JVM that has died holds nothing
                if isinstance(item, MappedValue):
                    item.file.remove()
                elif isinstance(item, Broadcast):
                    item.destroy()
                else:
                    item.unpersist()

    def gather(self, dataset: RDD[Any], watch: Callable[[], None] | None = None) -> list[Any]:
        return self._jobs.collect(dataset, watch)

    def gpus_per_executor(self, device: str) -> int:
        return 0 if self.is_local else placing.gpus_per_executor(self._context, device)

    def place_workers(self, config: RunConfig) -> Placement:
        placement = placing.place_workers(self._context, config)
        if placement.resources and not placing.accepts_profile(self._context, placement.resources):
            placement, note = placing.place_without_profile(self._context, config)
            self._progress.say(note)
        return placement

    def run_workers(
        self, placement: Placement, work: Callable[[WorkerTask], T], watch: Callable[[], None] | None = None
    ) -> list[T]:
        workers, local = placement.workers, self.is_local

        def run(ranks: Iterable[int]) -> list[T]:
            return [work(_worker_task(rank, workers, local)) for rank in ranks]

        ranks: Any = self.distribute(range(workers), workers)
        stage = (ranks.barrier() if workers > 1 else ranks).mapPartitions(self._jobs.reporting(run))
        return self.gather(stage.withResources(placement.resources) if placement.resources else stage, watch)


class SparkThenLocalEngine(SparkEngine):
    """A Spark on this machine prepares the corpus. It then stops, to leave its memory to one worker in this process."""

    def __init__(
        self, context: SparkContext, progress: Progress, work: Location, stop_spark: Callable[[], object]
    ) -> None:
        super().__init__(context, progress, work)
        self._stop_spark, self._local = stop_spark, LocalEngine(placing.executor_cores(context)[0])

    def place_workers(self, config: RunConfig) -> Placement:
        return self._local.place_workers(config)

    def run_workers(
        self, placement: Placement, work: Callable[[WorkerTask], T], watch: Callable[[], None] | None = None
    ) -> list[T]:
        self._stop_spark()
        return self._local.run_workers(placement, work, watch)


def _worker_task(rank: int, workers: int, local: bool) -> WorkerTask:
    gpus = None if local else _assigned_gpus()
    if workers == 1:
        return WorkerTask(rank, gpus, workers=1, place=socket.gethostname())
    barrier = BarrierTaskContext.get()
    executors = [info.address for info in barrier.getTaskInfos()]
    hosts = [executor.rpartition(":")[0].strip("[]") for executor in executors]
    address = LOOPBACK
    if len(set(hosts)) > 1:
        found = socket.getaddrinfo(hosts[rank], None, type=socket.SOCK_STREAM)
        socket_address = min(found)[4]  # IPv4 sorts before IPv6
        address = str(socket_address[0])
    return WorkerTask(rank, gpus, workers=workers, place=executors[rank], address=address, all_gather=barrier.allGather)


def _assigned_gpus() -> list[int]:
    task: Any = TaskContext.get()
    return [int(address) for address in task.resources()["gpu"].addresses] if "gpu" in task.resources() else []


@functools.cache
def _exempt_imports_from_collection() -> None:
    """Spark collects garbage after every task, and walking the objects of Numba and pandas takes it 0.1 s."""
    gc.freeze()
