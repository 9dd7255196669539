"""Kills and damage, done to real runs on the local engine. tests/spark/test_failures.py does the like on Spark."""
# ruff: noqa: F811 (an imported fixture is named again as an argument)

import contextlib
import os
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

import sgspark
from tests.pipeline.long_runs import WORK, assert_resumed_to, checkpoints, corpus, needs_proc, train, undisturbed  # noqa: F401
from tests.processes import wait_for


@needs_proc
def test_a_killed_worker_and_then_a_killed_driver_cost_no_bit(start, run, corpus, undisturbed):
    command = train(corpus, "--set=run.engine=local")
    first = start(command)
    wait_for(checkpoints)
    first.trainers()[-1].kill()
    wait_for(lambda: "Going on" in first.log)
    reached = checkpoints()[-1]
    wait_for(lambda: max(checkpoints(), default=reached) > reached)
    assert len(first.family()) == 3
    first.process.kill()
    assert first.finish() == -signal.SIGKILL
    assert "Using the shards" in run(command)
    assert_resumed_to(undisturbed)


def test_a_shard_cut_short_is_named_and_then_written_anew(start, run, corpus):
    first = start(train(corpus, workers=1))
    wait_for(checkpoints)
    os.truncate(WORK / "prepared/triples/epoch=11/shard-00000.parquet", 1000)
    assert first.finish() == 1
    assert "epoch=11/shard-00000.parquet is damaged" in first.log
    assert "Resumed from round" in run(train(corpus, workers=1))


def test_a_full_disk_is_a_clear_error_and_changed_settings_start_afresh(start, run, corpus, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=300m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        first = start(train(corpus, "--work-dir=disk", workers=1))
        wait_for(lambda: any(map(checkpoints, disk.iterdir())))
        with contextlib.suppress(OSError):
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).total))
        assert first.finish() == 1
        assert "disk of the work folder is full" in first.log
        assert not Path("model").exists()
        (disk / "filler").unlink()
        assert "Using the shards" in run(train(corpus, "--work-dir=disk", "--learning-rate=0.04", workers=1))
        assert sgspark.load("model").card.resumed_from_round == 0
        assert not os.listdir(disk)
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
