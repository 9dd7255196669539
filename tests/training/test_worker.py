"""Real worker processes on real shards, on the local engine."""

import math
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from sgspark.config import Config
from sgspark.errors import DivergenceError, InputError
from sgspark.training.device import choose_device
from sgspark.training.group import Group
from sgspark.training.held_rows import HeldRows
from sgspark.training.history import History
from tests.corpora import purity, write_topics
from tests.jobs import prepare_job, train_locally

GPUS = torch.cuda.device_count()
OWNERS = {"averaging.hot_rows": 20}
SOFTMAX = {"objective": "softmax", "dim": 16, "training.in_flight": 64}


@pytest.fixture
def run(topics_file, tmp_path):
    def run(workers=1, threads=1, corpus=topics_file, **settings):
        job = prepare_job(corpus, tmp_path / "prepared", **settings)
        model = train_locally(tmp_path / "prepared", tmp_path / "model", workers, threads, **settings)
        prepared, training = job.prepared, model.card.training
        stored = [piece.read() for piece in prepared.reader(job.folder).pieces(prepared.shards, 0, 10**9)]
        assert (training.triples, training.pairs) == (sum(t.size for t in stored), sum(t.pairs for t in stored))
        return model.words, np.array(model.vectors), training

    return run


@pytest.mark.parametrize(
    ("workers", "threads", "settings", "kernel"),
    [
        (1, 1, {}, "numba"),
        (1, 4, {}, "numba"),
        (2, 2, {}, "numba"),
        (2, 2, OWNERS, "numba"),
        (2, 1, {"training.kernel": "reference", "training.in_flight": 64}, "reference"),
        (1, 4, {"architecture": "cbow"}, "numba"),
        (1, 1, SOFTMAX | {"architecture": "cbow"}, "softmax"),
        (1, 1, SOFTMAX, "softmax"),
        (3, 1, SOFTMAX | OWNERS, "softmax"),
        pytest.param(1, 1, {"device": "cuda"}, "triton", marks=pytest.mark.skipif(GPUS < 1, reason="needs a GPU")),
        pytest.param(
            2, 1, OWNERS | {"device": "cuda"}, "triton", marks=pytest.mark.skipif(GPUS < 2, reason="needs two GPUs")
        ),
    ],
)
def test_planted_topics_are_learnt(run, workers, threads, settings, kernel):
    words, vectors, training = run(workers, threads, **settings)
    assert purity(words, vectors) > 0.98
    assert (training.workers, training.threads, training.kernel) == (workers, threads, kernel)
    assert training.epoch_loss[-1] < training.epoch_loss[0] < math.log(200 if kernel == "softmax" else 2**6)
    assert training.loss_curve[-1][0] == 5


def test_threads_that_share_the_rare_rows(run, monkeypatch):
    monkeypatch.setattr("sgspark.training.memory.PRIVATE_ROWS", 30)
    words, vectors, _ = run(1, 2)
    assert purity(words, vectors) > 0.98


def test_the_curvature_rule_beats_plain_averaging(run):
    losses = [run(1, 16, epochs=2, **{"averaging.rule": rule})[2].epoch_loss[-1] for rule in ("curvature", "mean")]
    alone = run(epochs=2)[2].epoch_loss[-1]
    assert losses[0] - alone < (losses[1] - alone) / 5


def test_the_same_seed_gives_the_same_bits(run):
    first, again, other = (run(epochs=1, seed=seed)[1] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_both_layouts_give_the_same_bits(run, monkeypatch):
    monkeypatch.setattr("sgspark.data.shards.GROUP_IDS", 5000)
    assert np.array_equal(*(run(threads=2, epochs=2, shards=layout)[1] for layout in ("triples", "tokens")))


def test_more_workers_than_triples(run, tmp_path):
    (tmp_path / "tiny.txt").write_text("a b\n")
    settings = {"corpus": tmp_path / "tiny.txt", "min_count": 1, "sample": 0}
    (_, alone, _), (_, together, _) = run(**settings), run(3, **settings)
    np.testing.assert_allclose(together, alone, rtol=0.05, atol=1e-3)


@pytest.mark.parametrize("settings", [{}, {"window": 15, "negatives": 20}, {"window": 100}])
def test_a_tiny_vocabulary_does_not_blow_up(run, tmp_path, settings):
    corpus = write_topics(tmp_path / "few.txt", topics=2, size=2, lines=200, length=200)
    words, vectors, _ = run(corpus=corpus, sample=0, **settings)
    assert purity(words, vectors, k=1) == 1
    _, _, cbow = run(corpus=corpus, sample=0, architecture="cbow", **settings)
    assert cbow.epoch_loss[-1] < cbow.epoch_loss[0] < (1 + settings.get("negatives", 5)) * math.log(2) / 2


@pytest.mark.parametrize(("workers", "threads", "rate"), [(1, 1, 50), (2, 2, 50), (1, 1, 1)])
def test_divergence_stops_the_run(run, workers, threads, rate):
    with pytest.raises(DivergenceError, match=r"in round \d+.*lower --learning-rate"):
        run(workers, threads, learning_rate=rate)


@pytest.mark.parametrize("value", [math.nan, math.inf, -1e6])
def test_one_bad_weight_is_divergence(value):
    held = HeldRows(1000, 500, 0, 8, torch.device("cpu"), Group())
    held.table.matrices[1, 777, 3] = value
    with pytest.raises(DivergenceError):
        History(Config().updated({"epochs": 1}), 1, 1000).check_weights(held.largest())


def test_cuda_without_a_gpu_is_an_error():
    assert choose_device("auto", []).type == "cpu"
    with pytest.raises(InputError, match="needs a GPU"):
        choose_device("cuda", [])


def test_a_window_too_wide_for_cbow_on_a_gpu_is_refused_before_the_corpus_is_read(topics_file, tmp_path):
    with pytest.raises(InputError, match="at most 128 contexts, and a triple could have 130: lower --window"):
        train_locally(topics_file, tmp_path / "model", device="cuda", architecture="cbow", window=65)


def test_the_trainer_runs_without_spark_or_the_drivers_packages(topics_file, tmp_path):
    script = (
        "import pickle, sys; sys.modules.update(dict.fromkeys(['pyspark', 'py4j', 'msgspec', 'rich']));"
        "import torch; from sgspark.training.group import Group; from sgspark.training.worker import Worker;"
        "print(Worker(pickle.load(sys.stdin.buffer), torch.device('cpu'), Group()).run().triples)"
    )
    job = prepare_job(topics_file, tmp_path / "prepared", sample=0)
    output = subprocess.check_output(
        [sys.executable, "-c", script], input=pickle.dumps(job), cwd=Path(__file__).parents[2]
    )
    assert int(output) == 5 * 40_000
