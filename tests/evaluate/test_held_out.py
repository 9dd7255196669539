import dataclasses
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import sgspark
from sgspark import evaluate
from sgspark.config import TrainingConfig
from sgspark.evaluate import items, loss
from sgspark.kernels.weights import Weights
from tests.corpora import save_model
from tests.kernels.test_kernels import Subject, random_triples


@pytest.fixture
def shop(tmp_path):
    """Items in order of popularity, whose nearest neighbours are 10 and 20, and 30 and 40, to each other."""
    vectors = {"10": (1, 0), "20": (1, 0.1), "30": (0, 1), "40": (0.1, 1)}
    return sgspark.load(save_model(tmp_path / "model", vectors, tokenized=False))


def test_recall_and_its_baseline_by_hand(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(items, "BLOCK_NEIGHBORS", 1)
    sessions = [[10, 20, 20, 30], [30, 40, None, 30, 99], [40], [], [30, 10], [30, 40]]
    (tmp_path / "sessions.txt").write_text("\n".join(" ".join(map(str, filter(None, row))) for row in sessions))
    for data in (sessions, iter(sessions), tmp_path / "sessions.txt", [str(tmp_path / "*.txt")]):
        score = evaluate.next_item_recall(shop, data, k=1)
        # Neighbours find 10-20, 30-40 twice and 40-30. The most popular other item finds 10-20 and 30-10.
        assert (score.value, score.beside, score.covered, score.total) == (4 / 6, {"popularity": 2 / 6}, 6, 7)
    assert evaluate.next_item_recall(shop, sessions, k=50).value == 1


def test_sessions_come_from_arrays_or_events_as_in_training(shop, tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "items": [[10, 20, 30], [30, 40]]}), tmp_path / "arrays.parquet")
    events = [("a", "10:02", 30), ("a", "10:00", 10), ("a", "12:01", 40), ("a", "10:01", 20), ("a", "12:00", 30)]
    (tmp_path / "events.csv").write_text("who,at,sku\n" + "".join(f"{u},2026-05-01 {t},{i}\n" for u, t, i in events))
    for name, reading in {"arrays.parquet": {}, "events.csv": {"user": "who", "time": "at", "item": "sku"}}.items():
        score = evaluate.next_item_recall(shop, tmp_path / name, k=1, **reading)
        assert (score.value, score.total) == (2 / 3, 3)


@pytest.mark.parametrize("score", [evaluate.next_item_recall, evaluate.held_out_loss])
@pytest.mark.parametrize("data", [[], [[1, 2]], [[10], [20]]])
def test_with_no_known_pair_there_is_no_score(shop, score, data):
    assert score(shop, data).value is None


@pytest.mark.parametrize("architecture", ["skipgram", "cbow"])
@pytest.mark.parametrize("objective", ["negatives", "softmax"])
def test_the_loss_is_the_one_that_training_reports(monkeypatch, architecture, objective):
    monkeypatch.setattr(loss, "STEP_VALUES", 1000)
    config = TrainingConfig(architecture=architecture, objective=objective, kernel="reference")
    triples, matrices = (
        random_triples(40, words=6, window=2, k=3),
        torch.randn(2, 6, 16, generator=torch.manual_seed(0)),
    )
    losses = loss.summed_loss(*matrices.numpy(), triples, config)
    for expected in losses:  # the second is with outputs of zero
        kernel = Subject(config.torch_kernel)
        reported = kernel.train(Weights(matrices, 16), triples, 0.0, cbow=10 * (architecture == "cbow"))[1]
        assert reported == pytest.approx(expected, rel=1e-5)
        matrices[1] = 0


def test_zero_outputs_lose_ln_2_for_each_target_at_any_size(tmp_path):
    trained = sgspark.load(save_model(tmp_path / "model", {f"w{i}": (1, i) for i in range(1000)}))
    settings = trained.card.settings.updated({"sample": 0})
    card = dataclasses.replace(trained.card, settings=settings)
    model = sgspark.Embeddings(trained.vocabulary, trained.vectors, np.zeros_like(trained.vectors), card)
    for lines in (50, 2000):
        (tmp_path / "text").write_text("W1, w500 unknown w999.\n" * lines)
        score = evaluate.held_out_loss(model, tmp_path / "text")
        assert score.value == pytest.approx(score.beside["untrained"]) == pytest.approx(6 * math.log(2), rel=0.01)
        assert (score.covered, score.total) == (3 * lines, 4 * lines)
