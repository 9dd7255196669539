"""The whole worker on a stand-in GPU, which catches a tensor that is on the wrong device."""

import dataclasses
import functools

import numpy as np
import pytest
import torch

from benchmarks.simulation import ThreadGroup, simulate
from sgspark.data.corpus import VOCABULARY
from sgspark.io.checksums import read_table
from sgspark.io.location import Location
from sgspark.training.group import Group
from sgspark.training.worker import Worker
from tests.corpora import purity
from tests.jobs import prepare_job, train_locally
from tests.training.stand_in import GPU

OWNERS = {"averaging.hot_rows": 21}


@pytest.fixture(scope="module")
def job(topics_file, tmp_path_factory, few_loans):
    settings = {"epochs": 5, "dim": 16, "averaging.tiers": 2, "averaging.full_merges": 1, "training.in_flight": 2048}
    return prepare_job(topics_file, tmp_path_factory.mktemp("stand-in") / "prepared", shards="tokens", **settings)


@pytest.fixture(scope="module")
def purity_of(job):
    return functools.partial(purity, read_table(job.folder / VOCABULARY, job.prepared.vocabulary)["word"].to_pylist())


@pytest.fixture(autouse=True)
def like_nccl(monkeypatch):
    transfer = ThreadGroup._transfer

    def checked(self, sent, received, *more):
        assert all(tensor.is_cuda and tensor.is_contiguous() for tensor in (sent, received))
        return transfer(self, sent, received, *more)

    monkeypatch.setattr(ThreadGroup, "_transfer", checked)


def changed(job, settings, **fields):
    return dataclasses.replace(job, config=job.config.updated(settings), **fields)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda here, there: here + there,
        lambda here, there: here[there],
        lambda here, there: there.index_select(0, here),
        lambda here, there: torch.cat([there[1:], here]),
        lambda here, there: (there * 2).numpy(),
        lambda here, there: np.asarray(there.new_zeros(2)),
    ],
)
def test_the_stand_in_catches_a_misplaced_tensor(gpu, mistake):
    here, there = torch.arange(2), torch.arange(2, device=GPU)
    mistake(here, there.cpu())
    with pytest.raises((RuntimeError, TypeError), match="on the GPU"):
        mistake(here, there)


@pytest.mark.parametrize(
    ("workers", "settings", "kernel"),
    [
        (2, {}, "triton"),
        (3, OWNERS, "triton"),
        (2, OWNERS | {"architecture": "cbow"}, "triton"),
        (2, OWNERS | {"training.kernel": "reference"}, "reference"),
        (1, {"objective": "softmax", "training.in_flight": 512}, "softmax"),
    ],
)
def test_workers_learn_planted_topics(gpu, job, purity_of, workers, settings, kernel):
    vectors, training = simulate(changed(job, settings), workers, "cuda:0")
    assert (training.device, training.kernel) == ("stand-in", kernel)
    assert training.hot_rows == settings.get("averaging.hot_rows", 200)
    assert purity_of(vectors) > 0.98


def test_owners_resume_from_their_checkpoints(gpu, job, tmp_path):
    job = changed(job, OWNERS, checkpoints=Location.of(tmp_path / "checkpoints"))
    whole, _ = simulate(job, 2, "cuda:0")
    launches = len(gpu.grids)
    assert np.array_equal(simulate(job, 2, "cuda:0")[0], whole)
    assert len(gpu.grids) < 1.5 * launches


def test_auto_trains_on_the_gpu_from_text_to_model(gpu, topics_file, tmp_path):
    model = train_locally(topics_file, tmp_path / "model", device="auto", dim=16, **{"training.in_flight": 2048})
    assert model.card.training.device == "stand-in"
    assert purity(model.words, model.vectors) > 0.98


def test_the_grid_and_the_guard_follow_the_gpus_occupancy(gpu, job):
    worker = Worker(job, GPU, Group())
    worker.run()
    assert max(gpu.grids) == worker.kernel.guard.in_flight == 792


@pytest.mark.parametrize(("workers", "settings", "most"), [(1, {}, 1), (2, {}, 2), (2, OWNERS, 2)])
def test_the_host_waits_for_the_gpu_at_most_twice_a_round(gpu, job, workers, settings, most):
    def waits_and_rounds(tiers):
        gpu.waits.clear()
        _, training = simulate(changed(job, settings | {"averaging.tiers": tiers, "epochs": 3}), workers, "cuda:0")
        return np.array([gpu.waits.total() / workers, training.rounds])

    waits, rounds = waits_and_rounds(3) - waits_and_rounds(2)
    assert 0 < waits <= most * rounds
