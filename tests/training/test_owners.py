"""Cold rows with owners. Most workers here are threads, which start at once; test_worker.py has real processes."""

import dataclasses
import functools
import shutil

import numpy as np
import pytest
import torch

from benchmarks.simulation import simulate
from sgspark.data.corpus import VOCABULARY
from sgspark.data.triples import Triples
from sgspark.io.checksums import read_table
from sgspark.io.location import Location
from sgspark.kernels.staging import stage
from sgspark.model.weights_file import write_weights
from sgspark.training.renumbering import NEVER, redraw_cold_negatives
from sgspark.training.schedule import Schedule
from tests.corpora import purity
from tests.jobs import prepare_job

NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def changed(job, **settings):
    return dataclasses.replace(job, config=job.config.updated(settings))


def with_hot_rows(job, rows):
    return changed(job, **{"averaging.hot_rows": rows})


@pytest.fixture(scope="module")
def job(topics_file, tmp_path_factory):
    job = prepare_job(topics_file, tmp_path_factory.mktemp("owners") / "prepared", epochs=5, shards="tokens", dim=24)
    return with_hot_rows(job, 21)


@pytest.fixture(scope="module")
def purity_of(job):
    return functools.partial(purity, read_table(job.folder / VOCABULARY, job.prepared.vocabulary)["word"].to_pylist())


@pytest.mark.parametrize(
    ("workers", "settings", "device"),
    [
        (5, {}, "cpu"),
        (3, {"architecture": "cbow"}, "cpu"),
        (2, {"training.kernel": "reference", "training.in_flight": 64}, "cpu"),
        pytest.param(3, {}, "cuda", marks=NEEDS_GPU),
    ],
)
def test_planted_topics_are_learnt_with_a_tenth_of_the_rows_hot(job, purity_of, workers, settings, device):
    vectors, training = simulate(changed(job, **settings), workers, device)
    assert purity_of(vectors) > 0.98
    assert training.hot_rows == 21
    assert training.triples == sum(shard.triples for shard in job.prepared.shards)


def test_a_loan_larger_than_expected_gets_room_and_the_same_result(job, monkeypatch):
    expected, _ = simulate(job, 2)
    monkeypatch.setattr(Schedule, "loan_room", lambda *_: 0)
    assert np.array_equal(simulate(job, 2)[0], expected)


@pytest.mark.parametrize(("workers", "hot_rows"), [(3, 21), (4, 198), (2, 200)])
def test_a_warm_starts_rows_reach_their_owners_and_come_back_in_order(job, tmp_path, workers, hot_rows):
    first = np.random.default_rng(0).uniform(-0.1, 0.1, (2, 200, 24)).astype(np.float32)
    start = Location.of(tmp_path), write_weights(Location.of(tmp_path), 200, 24, first)
    still = dataclasses.replace(changed(with_hot_rows(job, hot_rows), learning_rate=1e-9, epochs=1), start=start)
    np.testing.assert_allclose(simulate(still, workers)[0], first[0], atol=1e-6)


@pytest.fixture(scope="module")
def finished(job, tmp_path_factory):
    """Three workers' result, and the checkpoints that they left after the third and the fourth epoch."""
    folder = tmp_path_factory.mktemp("checkpoints")
    return folder, *simulate(dataclasses.replace(job, checkpoints=Location.of(folder)), 3)


def resume(job, folder, workers):
    return simulate(dataclasses.replace(job, checkpoints=Location.of(folder)), workers)


@pytest.mark.parametrize("damage", [None, "missing", "changed"])
def test_owners_resume_to_the_same_bits_and_pass_over_a_damaged_part(job, finished, tmp_path, damage):
    folder, vectors, training = finished
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    part = max(tmp_path.glob("round-*/owner-00002/weights.safetensors"))
    if damage == "missing":
        part.unlink()
    elif damage:
        part.write_bytes(part.read_bytes()[:-4] + bytes(4))
    again, resumed = resume(job, tmp_path, 3)
    assert np.array_equal(again, vectors)
    assert (resumed.loss_curve, resumed.traffic) == (training.loss_curve, training.traffic)
    assert part.read_bytes() == (folder / part.relative_to(tmp_path)).read_bytes()


@pytest.mark.parametrize(("workers", "hot_rows"), [(1, 21), (2, 21), (3, 50), (5, 200)])
def test_any_other_workers_go_on_from_the_owners_parts(job, finished, tmp_path, workers, hot_rows):
    folder, vectors, training = finished
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    # With another seed for the first weights, only a run that has resumed can end near the first one.
    other_start = dataclasses.replace(job.config, sampling=dataclasses.replace(job.config.sampling, seed=99))
    again, resumed = resume(with_hot_rows(dataclasses.replace(job, config=other_start), hot_rows), tmp_path, workers)
    assert resumed.triples == training.triples
    assert (np.linalg.norm(again - vectors, axis=1) < 0.2 * np.linalg.norm(vectors, axis=1)).all()


@pytest.mark.parametrize("triples", [1, 50_000])
def test_redrawn_negatives_keep_their_distribution_and_need_no_more_rows(triples):
    random = np.random.default_rng(0)
    as_center, as_negative = np.array([0.3, 0.3, 0.25, 0.1, 0.05]), np.array([0.2, 0.2, 0.2, 0.2, 0.2])
    centers, negatives = random.choice(5, triples, p=as_center), random.choice(5, (triples, 5), p=as_negative)
    batch = stage(Triples(centers, np.arange(triples + 1), centers, negatives), torch.device("cpu"))
    weights = torch.tensor(np.where(np.arange(5) < 2, NEVER, as_negative / as_center))
    redraw_cold_negatives(batch, weights, hot_rows=2, nearby=64)
    redrawn, is_hot = batch.negatives.numpy(), negatives < 2
    assert np.array_equal(redrawn[is_hot], negatives[is_hot])
    assert np.isin(redrawn[~is_hot], centers).all()
    if triples > 1:
        np.testing.assert_allclose(np.bincount(redrawn.ravel()) / redrawn.size, as_negative, atol=0.01)
