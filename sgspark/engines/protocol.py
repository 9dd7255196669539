"""What the pipeline asks of an engine.

Datasets and shared values are opaque, and a task talks to the driver only by what it yields or raises. So an engine
needs no RDD, accumulator or broadcast, and Spark Connect has none.
"""

import errno
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from sgspark.config import RunConfig
from sgspark.errors import DiskFullError

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)
POLL_SECONDS = 0.25  # between two looks at a running job
GRACE_SECONDS = 2  # for a job to end by itself, once it has failed or has been told to stop
LOOPBACK = "127.0.0.1"

Dataset: TypeAlias = Any  # items in partitions, in the engine's own form. It is computed each time that it is used.
Step: TypeAlias = Callable[[Iterable[Any]], Iterable[Any]]  # from one partition's items to others
Keys: TypeAlias = Callable[[pa.Table], np.ndarray]  # a 64-bit key for each row


@dataclass(frozen=True)
class Task:
    number: int  # of its partition
    gpus: Sequence[int] | None = None  # those assigned to it; None if all tasks share one machine's GPUs


@dataclass(frozen=True, kw_only=True)
class WorkerTask(Task):
    """One of several tasks that run at the same time. Its `number` is its rank."""

    workers: int
    place: str  # its executor, for the log
    address: str = LOOPBACK  # where the others can reach it
    all_gather: Callable[[str], list[str]] = lambda message: [message]  # trades a message with each worker, by rank


@dataclass(frozen=True, kw_only=True)
class Placement:
    """How many workers train, and with what."""

    workers: int
    threads: int  # of each worker
    workers_per_executor: int
    has_gpus: bool  # whether the workers are known to train on GPUs
    memory_limit: float = math.inf  # the bytes that a cluster manager allows an executor's workers
    resources: Any = None  # what a worker's task asks of the engine, if more than other tasks do
    is_in_driver: bool = False  # whether the only worker is a thread of the driver's process


class Shared(Protocol[T_co]):
    @property
    def value(self) -> T_co: ...


class Engine(Protocol):
    is_local: bool  # whether every task runs on the driver's machine
    driver_is_temporary: bool  # whether the driver's own disks vanish with the run

    @property
    def slots(self) -> int:
        """How many tasks can run at once."""

    def distribute(self, items: Sequence[Any], parts: int) -> Dataset:
        """`items`, in order, in `parts` partitions of equal size."""

    def open_table(self, name: str) -> Any:
        """The DataFrame of a catalog's table."""

    def read_frame(self, frame: Any, step: Step) -> Dataset:
        """What `step` makes of the Arrow record batches in each partition of a DataFrame."""

    def map(self, dataset: Dataset, step: Step) -> Dataset:
        """What `step` makes of each partition."""

    def map_tasks(
        self, dataset: Dataset, step: Callable[[Task, Iterable[Any]], Iterable[Any]], on_gpus: bool = False
    ) -> Dataset:
        """`map`, for a step that needs its partition's number or a GPU."""

    def shuffle(self, tables: Dataset, keys_of: Keys, parts: int) -> Dataset:
        """The same rows, with partition i holding those in the i-th of `parts` equal ranges of keys."""

    def spread(self, dataset: Dataset, parts: int) -> Dataset:
        """The same items, dealt out evenly."""

    def persist(self, dataset: Dataset) -> Dataset:
        """The same items, computed once and kept until they are released."""

    def share(self, value: T) -> Shared[T]:
        """A large value for steps, kept until it is released. An executor's tasks share its arrays, read-only."""

    def release(self, held: Any = None) -> None:
        """Free one persisted dataset or shared value, or all of them."""

    def gather(self, dataset: Dataset, watch: Callable[[], None] | None = None) -> list[Any]:
        """All the items, in order. It raises a step's `SgsparkError` as it is. An error from `watch` stops the job."""

    def gpus_per_executor(self, device: str) -> int:
        """How many GPUs the engine assigns. It refuses the device `cuda` on a cluster that has none."""

    def place_workers(self, config: RunConfig) -> Placement:
        """Refuses workers that could not all run at once."""

    def run_workers(
        self, placement: Placement, work: Callable[[WorkerTask], T], watch: Callable[[], None] | None = None
    ) -> list[T]:
        """Run `work` on all the workers at once, and return their results by rank. If one fails, all are stopped."""


def naming_full_disk(step: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
    def checked(*arguments: Any) -> Iterator[Any]:
        try:
            yield from step(*arguments)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError("the disk of the work folder is full: free some space and run again") from None

    return checked
