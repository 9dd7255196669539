"""Running Spark jobs with progress, and with a task's error delivered to the user as it was raised."""

import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from py4j.protocol import Py4JError
from pyspark import RDD, AccumulatorParam, InheritableThread, SparkContext

from sgspark.engines.protocol import GRACE_SECONDS, POLL_SECONDS, naming_full_disk
from sgspark.engines.spark.failures import root_cause
from sgspark.errors import PeerLostError, SgsparkError
from sgspark.progress import Progress


class _Errors(AccumulatorParam[list[SgsparkError]]):
    def zero(self, value: list[SgsparkError]) -> list[SgsparkError]:
        return []

    def addInPlace(self, value1: list[SgsparkError], value2: list[SgsparkError]) -> list[SgsparkError]:
        return value1 + value2


class Jobs:
    def __init__(self, context: SparkContext, progress: Progress) -> None:
        self.context, self._progress = context, progress
        self._errors = context.accumulator([], _Errors())

    def reporting(self, step: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
        """`step`, but its own errors go to the driver. Spark would retry them, and log each with a stack trace."""
        errors = self._errors

        def reported(*arguments: Any) -> Iterator[Any]:
            try:
                yield from naming_full_disk(step)(*arguments)
            except SgsparkError as error:
                errors.add([error])

        return reported

    def collect(self, rdd: RDD[Any], watch: Callable[[], None] | None = None) -> list[Any]:
        """`rdd.collect()`, calling `watch` as it runs, or else showing the share of its tasks that are done."""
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
                if watch:
                    watch()
                else:
                    self._progress.update(self._share_done(group))
                if self._errors.value:  # the job often ends by itself, which Spark takes more quietly than a cancel
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
        finally:
            if not result.done():
                self.context.cancelJobGroup(group)
        if self._errors.value:  # prefer the cause to the errors of workers that only lost a peer
            raise min(self._errors.value, key=lambda error: isinstance(error, PeerLostError))
        try:
            return result.result()
        except Py4JError as error:
            raise SgsparkError(f"a Spark job failed: {root_cause(error)}") from error

    def _share_done(self, group: str) -> float:
        tracker = self.context.statusTracker()
        jobs = filter(None, map(tracker.getJobInfo, tracker.getJobIdsForGroup(group)))
        stages = list(filter(None, (tracker.getStageInfo(stage) for job in jobs for stage in job.stageIds)))
        return sum(stage.numCompletedTasks / max(1, stage.numTasks) for stage in stages) / max(1, len(stages))
