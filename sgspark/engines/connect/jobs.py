"""Running queries with progress, and with a task's error delivered to the user as it was raised.

Connect has no accumulators, so the error travels inside the message of the exception that fails its task.
"""

import contextlib
import pickle
import re
import threading
import time
import uuid
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from typing import Any

from pyspark.errors import PySparkException

from sgspark.engines.protocol import GRACE_SECONDS, POLL_SECONDS, T, naming_full_disk
from sgspark.engines.spark.failures import root_cause
from sgspark.errors import PeerLostError, SgsparkError
from sgspark.progress import Progress


class JobFailedError(SgsparkError):
    """Spark refused or failed a job, and not because a step raised an error of ours."""

    def __init__(self, cause: str) -> None:
        super().__init__(f"a Spark job failed: {cause}")
        self.cause = cause


class Jobs:
    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._mark = uuid.uuid4().hex  # Spark's messages may quote the input, which cannot hold this

    def reporting(self, step: Callable[..., Iterable[Any]]) -> Callable[..., Iterator[Any]]:
        mark = self._mark

        def reported(*arguments: Any) -> Iterator[Any]:
            try:
                yield from naming_full_disk(step)(*arguments)
            except SgsparkError as error:
                if isinstance(error, PeerLostError):  # the first failure ends the job, and should be the cause
                    time.sleep(GRACE_SECONDS)
                raise RuntimeError(f"{error} [{mark}:{pickle.dumps(error).hex()}]") from None

        return reported

    def collect(self, frame: Any, watch: Callable[[], None] | None = None) -> list[Any]:
        """`frame.collect()`, calling `watch` as it runs, or else showing the share of its tasks that are done."""
        session, tag, share_done = frame.sparkSession, f"sgspark-{uuid.uuid4().hex}", 0.0

        def run() -> list[Any]:  # a tag belongs to a thread, so the caller's own are untouched
            def note(stages: Any, **details: Any) -> None:
                nonlocal share_done
                if stages and tag in session.getTags():  # the session reports every thread's queries
                    shares = [stage.num_completed_tasks / max(1, stage.num_tasks) for stage in stages]
                    share_done = max(share_done, sum(shares) / len(shares))  # stages are added as it runs

            session.addTag(tag)
            session.registerProgressHandler(note)
            try:
                return frame.collect()
            finally:
                session.removeProgressHandler(note)

        def interrupt() -> None:
            while not result.done():  # the first request may reach the server before the query does
                session.interruptTag(tag)
                wait([result], POLL_SECONDS)

        result = _in_background(run)
        try:
            while wait([result], POLL_SECONDS).not_done:
                if watch:
                    watch()
                else:
                    self._progress.update(share_done)
        finally:
            if not result.done():
                clean_up(interrupt)
        try:
            return result.result()
        except PySparkException as error:
            if found := re.search(rf"\[{self._mark}:([0-9a-f]+)\]", str(error)):
                raise pickle.loads(bytes.fromhex(found[1])) from None
            raise JobFailedError(root_cause(error)) from error


def clean_up(request: Callable[[], object]) -> None:
    """Wait only briefly, and ignore a failure: PySpark would ask a server that has died again for ten minutes."""
    with contextlib.suppress(TimeoutError, PySparkException):
        _in_background(request).result(GRACE_SECONDS)


def _in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread that, unlike a pool's, does not keep the process from exiting."""
    result: Future[T] = Future()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result
