"""What is the local engine's own. tests/spark/test_engines.py checks the protocol on it."""

import contextlib
import os
import subprocess
import sys
import threading
import time

import pytest

from sgspark.config import RunConfig
from sgspark.engines import local_workers
from sgspark.engines.local import LocalEngine
from sgspark.errors import FrozenError, SgsparkError
from tests.engines import work
from tests.processes import ROOT, wait_for


def run_workers(workers, task, watch=None):
    engine = LocalEngine()
    return engine.run_workers(engine.place_workers(RunConfig(workers=workers)), task, watch)


def run_until_started(task, started):
    def watch():
        if started.is_set():
            raise SgsparkError("no progress")

    return run_workers(1, task, watch)


def test_a_stalled_worker_is_stopped_and_may_be_launched_again(monkeypatch):
    monkeypatch.setattr(local_workers, "GRACE_SECONDS", 60)
    started, cleaned_up = threading.Event(), threading.Event()

    def stall(_):
        with contextlib.ExitStack() as stack:
            stack.callback(cleaned_up.set)
            started.set()
            while True:
                time.sleep(0.01)

    with pytest.raises(SgsparkError, match="no progress") as raised:
        run_until_started(stall, started)
    assert raised.value.retryable
    assert cleaned_up.is_set()


def test_a_frozen_worker_ends_the_run(monkeypatch):
    monkeypatch.setattr(local_workers, "GRACE_SECONDS", 0)
    started, thaw = threading.Event(), threading.Lock()

    def freeze(_):
        started.set()
        thaw.acquire()

    with thaw, pytest.raises(FrozenError, match="no progress: run again"):
        run_until_started(freeze, started)


def test_any_error_in_a_workers_process_is_named():
    with pytest.raises(SgsparkError, match="worker 0 failed: ZeroDivisionError"):
        run_workers(2, work.has_a_bug)


def test_a_file_in_the_current_folder_does_not_hide_a_module_from_the_workers(tmp_path, monkeypatch):
    (tmp_path / "numpy.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(filter(os.path.isabs, sys.path)))
    assert len(run_workers(2, work.trade_twice)) == 2


STALLED_DRIVER = """
import functools, pathlib, sys
from sgspark.engines.local_workers import run_in_processes
from tests.engines.work import stall

run_in_processes(functools.partial(stall, pathlib.Path(sys.argv[1])), workers=2, watch=None)
"""


def test_workers_die_with_their_driver(tmp_path):
    with subprocess.Popen([sys.executable, "-c", STALLED_DRIVER, tmp_path], cwd=ROOT) as driver:
        try:
            wait_for(lambda: len(os.listdir(tmp_path)) == 2)
        finally:
            driver.kill()
    work.wait_for_their_end(tmp_path)
