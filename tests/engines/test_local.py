"""The watchdog of a run that trains in the driver's own process."""

import contextlib
import threading
import time

import pytest

from sgspark.engines import local as threads
from sgspark.errors import FrozenError, SgsparkError


def collect(task, started):
    def watch():
        if started.is_set():
            raise SgsparkError("no progress")

    jobs = threads.ThreadJobs(1)
    return jobs.collect(jobs.context.parallelize([0], 1).map(task), lambda done, detail: None, watch)


def test_a_stalled_worker_is_stopped_and_may_be_launched_again(monkeypatch):
    monkeypatch.setattr(threads, "GRACE_SECONDS", 60)
    started, cleaned_up = threading.Event(), threading.Event()

    def stall(_):
        with contextlib.ExitStack() as stack:
            stack.callback(cleaned_up.set)
            started.set()
            while True:
                time.sleep(0.01)

    with pytest.raises(SgsparkError, match="no progress") as raised:
        collect(stall, started)
    assert raised.value.retryable
    assert cleaned_up.is_set()


def test_a_frozen_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(threads, "GRACE_SECONDS", 0)
    started, thaw = threading.Event(), threading.Lock()

    def freeze(_):
        started.set()
        thaw.acquire()

    with thaw, pytest.raises(FrozenError, match="no progress: run again"):
        collect(freeze, started)
