"""Training on a network mount, for which a local folder stands in. benchmarks/slow_storage.py has the timings."""

import dataclasses
import json
import os
import threading
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

from benchmarks.simulation import simulate
from sgspark.io.location import Location
from sgspark.model.training_summary import Status
from sgspark.pipeline.status_file import STATUS, reporting_status
from sgspark.training import checkpoint, mounts, spooling
from sgspark.training.device import CPU
from sgspark.training.group import Group
from sgspark.training.replica import Replica
from sgspark.training.worker import Worker
from tests.jobs import prepare_job
from tests.processes import wait_for

CALLS = ("open", "writing", "info", "entries", "make_folder", "remove")


@pytest.fixture(scope="module")
def local_job(topics_file, tmp_path_factory, few_loans):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sgspark.data.shards.GROUP_IDS", 20_000)
        folder = tmp_path_factory.mktemp("remote") / "prepared"
        return prepare_job(topics_file, folder, epochs=4, dim=16, **{"averaging.hot_rows": 21, "averaging.tiers": 2})


@pytest.fixture(scope="module")
def expected(local_job):
    return {workers: simulate(local_job, workers)[0] for workers in (1, 2)}


@pytest.fixture
def job(local_job, expected, tmp_path, monkeypatch):
    (tmp_path / "disk").mkdir()
    types = {"/": "ext4", local_job.folder.path: "nfs4", str(tmp_path / "remote"): "fuse.gcsfuse"}
    listed = [SimpleNamespace(mountpoint=place, fstype=kind) for place, kind in types.items()]
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: listed)
    monkeypatch.setenv("SPARK_LOCAL_DIRS", str(tmp_path / "disk"))
    return dataclasses.replace(local_job, checkpoints=Location.of(tmp_path / "remote"))


def before_calls(monkeypatch, names, hook):
    """`hook(location)` runs before each such call on remote storage."""
    for name in names:

        def call(self, *arguments, real=getattr(Location, name), **options):  # noqa: B008
            if mounts.is_remote(self):
                hook(self)
            return real(self, *arguments, **options)

        monkeypatch.setattr(Location, name, call)


def wait_for_uploads(monkeypatch):
    """So that no checkpoint of these tiny epochs is put off."""
    is_busy = spooling.Uploader.is_busy
    monkeypatch.setattr(spooling.Uploader, "is_busy", lambda self: not wait_for(lambda: not is_busy(self)))


def test_no_thread_that_trains_calls_the_storage(job, expected, monkeypatch, tmp_path):
    worker, trainers, callers, train = Worker(job, CPU, Group()), {threading.current_thread()}, set(), Replica.train
    monkeypatch.setattr(Replica, "train", lambda *given: trainers.add(threading.current_thread()) or train(*given))
    before_calls(monkeypatch, CALLS, lambda file: callers.add((threading.current_thread(), file.name)))
    worker.run()
    assert {"shard-00000.parquet", "weights.safetensors", "state.json"} <= {name for _, name in callers}
    assert not trainers & {thread for thread, _ in callers}
    assert np.array_equal(worker.held.table.vectors[0], expected[1])
    assert not os.listdir(tmp_path / "disk")


@pytest.mark.parametrize("workers", [1, 2])
def test_an_upload_that_outlasts_training_holds_the_rows_as_they_were(job, expected, monkeypatch, tmp_path, workers):
    with monkeypatch.context() as patch:
        trained, close = threading.Event(), spooling.Uploader.close
        patch.setattr(spooling.Uploader, "close", lambda self: (trained.set(), close(self)))
        before_calls(patch, ["writing"], lambda file: trained.wait(60))
        simulate(job, workers)
    (saved,) = tmp_path.glob("remote/*/state.json")  # the later ones were put off
    assert json.loads(saved.read_text())["saved"]["state"]["triples"] == job.prepared.epoch(0)[0].triples
    monkeypatch.setattr("sgspark.training.held_rows.HeldRows.initialize", None)
    assert np.array_equal(simulate(job, workers)[0], expected[workers])


def test_a_run_that_dies_before_an_owner_has_uploaded_resumes_from_the_one_before(job, expected, monkeypatch, tmp_path):
    def fail_in_the_second(file):
        if "owner-00001" in file.path and len(os.listdir(tmp_path / "remote")) == 2:
            raise OSError("the storage is gone")

    wait_for_uploads(monkeypatch)
    with monkeypatch.context() as patch:
        before_calls(patch, ["writing"], fail_in_the_second)
        with pytest.raises(OSError, match="is gone"):
            simulate(job, 2)
    assert [len(list(tmp_path.glob(f"remote/*/{name}"))) for name in ("state.json", "owner-00001/w*")] == [2, 1]
    monkeypatch.setattr("sgspark.training.held_rows.HeldRows.initialize", None)
    assert np.array_equal(simulate(job, 2)[0], expected[2])


@pytest.mark.parametrize("lack", ["disk", "room"])
def test_with_nowhere_to_spool_checkpoints_go_straight_to_the_storage(job, expected, monkeypatch, lack):
    if lack == "disk":
        monkeypatch.setattr(mounts, "MEMORY_TYPES", ("ext4",))
    else:
        monkeypatch.setattr(spooling, "SPARE_ROOM", 1 << 60)
    monkeypatch.setattr(spooling.Uploader, "_upload", None)
    wait_for_uploads(monkeypatch)
    simulate(job, 2)
    assert len(job.checkpoints.entries()) == 2
    monkeypatch.setattr("sgspark.training.held_rows.HeldRows.initialize", None)
    assert np.array_equal(simulate(job, 2)[0], expected[2])


def test_a_large_upload_is_given_up_when_training_ends(job, monkeypatch):
    monkeypatch.setattr(spooling, "BLOCK_BYTES", 100)
    uploader = spooling.Uploader(job.checkpoints)
    before_calls(monkeypatch, ["writing"], lambda file: uploader._closing.wait(60))
    uploader.write_weights(job.checkpoints, 10, 10, lambda: iter(np.ones((2, 10, 10))))
    uploader.run(lambda: (job.checkpoints / checkpoint.STATE).write(b""))
    uploader.close()
    assert not job.checkpoints.entries()


def test_a_status_never_waits_for_the_storage_and_the_latest_is_written(job, monkeypatch):
    job.checkpoints.make_folder()
    entered, answers, file = threading.Event(), threading.Event(), job.checkpoints / STATUS
    before_calls(monkeypatch, ["writing"], lambda file: (entered.set(), answers.wait(60)))
    with reporting_status(job.checkpoints) as report:
        for seconds in range(100):
            report(Status("cpu", "numba", 1, 1, done=0.5, seconds=seconds, loss=1))
            entered.wait(60)
        assert not file.exists()
        answers.set()
        wait_for(lambda: file.exists() and json.loads(file.read().to_pybytes())["seconds"] == 99)
