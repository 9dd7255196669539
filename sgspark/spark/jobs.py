"""Running Spark jobs with progress, and with a task's error delivered to the user as it was raised."""

import errno
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from py4j.protocol import Py4JError
from pyspark import RDD, AccumulatorParam, InheritableThread, SparkContext

from sgspark.errors import DiskFullError, PeerLostError, SgsparkError
from sgspark.progress import Update
from sgspark.spark.failures import root_cause

POLL_SECONDS = 0.25
GRACE_SECONDS = 2  # a job that has met an error often ends by itself, which Spark takes more quietly than a cancel
Task = Callable[[Iterable[Any]], Iterable[Any]]


class _Errors(AccumulatorParam[list[SgsparkError]]):
    def zero(self, value: list[SgsparkError]) -> list[SgsparkError]:
        return []

    def addInPlace(self, value1: list[SgsparkError], value2: list[SgsparkError]) -> list[SgsparkError]:
        return value1 + value2


def full_disk_named(task: Task) -> Callable[[Iterable[Any]], Iterator[Any]]:
    def wrapped(items: Iterable[Any]) -> Iterator[Any]:
        try:
            yield from task(items)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):
                raise
            raise DiskFullError("the disk of the work folder is full: free some space and run again") from None

    return wrapped


class Jobs:
    def __init__(self, context: SparkContext) -> None:
        self.context = context
        self._errors = context.accumulator([], _Errors())

    def reporting(self, task: Task) -> Callable[[Iterable[Any]], Iterator[Any]]:
        """`task`, but its own errors go to the driver. Spark would retry them, and log each with a stack trace."""
        errors = self._errors

        def wrapped(items: Iterable[Any]) -> Iterator[Any]:
            try:
                yield from full_disk_named(task)(items)
            except SgsparkError as error:
                errors.add([error])

        return wrapped

    def collect(self, rdd: RDD[Any], update: Update, watch: Callable[[], None] | None = None) -> list[Any]:
        """`rdd.collect()`, calling `watch` as it runs, or else `update` with the share of its tasks done."""
        group = f"sgspark-{uuid.uuid4().hex}"
        result: Future[list[Any]] = Future()

        def run() -> None:  # a job group belongs to a thread, so the caller's own is untouched
            try:
                self.context.setJobGroup(group, "sgspark", interruptOnCancel=True)
                result.set_result(rdd.collect())
            except BaseException as error:
                result.set_exception(error)

        self._errors.value = []
        InheritableThread(run, daemon=True).start()
        deadline = float("inf")
        try:
            while wait([result], POLL_SECONDS).not_done and time.monotonic() < deadline:
                watch() if watch else update(self._part_done(group), "")
                if self._errors.value:
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        finally:
            if not result.done():
                self.context.cancelJobGroup(group)
        causes = sorted(self._errors.value, key=lambda error: isinstance(error, PeerLostError))
        if causes:
            raise causes[0]
        try:
            return result.result()
        except Py4JError as error:
            raise SgsparkError(f"a Spark job failed: {root_cause(error)}") from error

    def _part_done(self, group: str) -> float:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        stages = list(filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)))
        return sum(stage.numCompletedTasks / max(1, stage.numTasks) for stage in stages) / max(1, len(stages))
