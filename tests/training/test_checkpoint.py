import dataclasses
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from sgspark.io.location import Location
from sgspark.training import checkpoint
from sgspark.training.group import Group
from sgspark.training.worker import Worker
from tests.jobs import prepare_job

CPU = torch.device("cpu")


def make_job(corpus, folder, **settings):
    job = prepare_job(corpus, Path(folder, "prepared"), epochs=3, **{"averaging.full_merges": 2}, **settings)
    return dataclasses.replace(job, checkpoints=Location.of(folder) / "checkpoints")


@pytest.fixture
def finished(topics_file, tmp_path):
    """A job that has run, and so has left the checkpoints of its first two epochs."""
    worker = Worker(job := make_job(topics_file, tmp_path), CPU, Group())
    return job, worker.run(), worker.held.table.matrices


def assert_resumes(finished, from_round):
    job, expected, matrices = finished
    worker = Worker(job, CPU, Group())
    training = worker.run()
    assert worker.resumed_from_round == from_round
    assert worker.held.table.matrices.equal(matrices)
    assert (training.triples, training.loss_curve) == (expected.triples, expected.loss_curve)


def test_a_resumed_run_gives_the_same_bits_and_history(finished):
    assert_resumes(finished, 64)


def test_a_resumed_run_under_the_guard_gives_the_same_bits(topics_file, tmp_path):
    worker = Worker(job := make_job(topics_file, tmp_path, objective="softmax", dim=16), CPU, Group())
    assert_resumes((job, worker.run(), worker.held.table.matrices), 64)


@pytest.mark.parametrize("name", ["weights.safetensors", "state.json"])
@pytest.mark.parametrize("damage", [lambda b: b[: len(b) // 2], lambda b: b[:600] + b[600:].replace(b"1", b"2")])
@pytest.mark.parametrize(("damaged", "from_round"), [([64], 32), ([32, 64], 0)])
def test_damaged_checkpoints_are_passed_over(finished, tmp_path, name, damage, damaged, from_round):
    for number in damaged:
        file = tmp_path / f"checkpoints/round-{number:010}" / name
        content = file.read_bytes()
        file.write_bytes(damage(content) if name.startswith("w") else damage(content[:1500]) + content[1500:])
    assert_resumes(finished, from_round)


def test_long_epochs_get_checkpoints_inside_them_and_only_two_are_kept(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    assert_resumes(finished, 64)
    assert sorted(os.listdir(tmp_path / "checkpoints")) == ["round-0000000064", "round-0000000080"]
    assert_resumes(finished, 80)


def test_a_kill_while_a_checkpoint_is_written(finished, topics_file, tmp_path):
    finished[0].checkpoints.remove()
    script = """
import os, signal, sys
from sgspark.training.held_rows import HeldRows
from tests.training.test_checkpoint import *

whole, calls = HeldRows.hot_blocks, []
def dying(self):
    calls.append(1)
    for block in whole(self):
        yield block
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
HeldRows.hot_blocks = dying
Worker(make_job(*sys.argv[1:]), CPU, Group()).run()
"""
    result = subprocess.run([sys.executable, "-c", script, topics_file, tmp_path], cwd=Path(__file__).parents[2])
    assert result.returncode == -signal.SIGKILL
    assert any((tmp_path / "checkpoints/round-0000000064").iterdir())
    assert_resumes(finished, 32)


def test_a_large_model_is_saved_by_the_clock_and_not_after_each_short_epoch(topics_file, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "CHEAP_BYTES", 1000)
    Worker(job := make_job(topics_file, tmp_path), CPU, Group()).run()
    assert not job.checkpoints.exists()
    monkeypatch.setattr(checkpoint, "LEAST_SECONDS", 0)
    Worker(job, CPU, Group()).run()
    assert job.checkpoints.entries()
