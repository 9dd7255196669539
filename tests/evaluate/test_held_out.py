import dataclasses
import math

import numpy as np
import pytest
import torch

import sgspark
from sgspark import evaluate
from sgspark.data.triples import Triples
from sgspark.evaluate import items, loss
from tests.corpora import save_model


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


@pytest.mark.parametrize("score", [evaluate.next_item_recall, evaluate.held_out_loss])
@pytest.mark.parametrize("data", [[], [[1, 2]], [[10], [20]]])
def test_with_no_known_pair_there_is_no_score(shop, score, data):
    assert score(shop, data).value is None


def test_the_loss_is_the_cross_entropy_of_the_unmasked_targets(monkeypatch):
    monkeypatch.setattr(loss, "STEP_VALUES", 100)
    random = np.random.default_rng(0)
    inputs, outputs = random.normal(0, 3, (2, 6, 4)).astype(np.float32)
    offsets = np.append(0, random.integers(1, 4, 40).cumsum())
    triples = Triples(
        random.integers(6, size=40), offsets, random.integers(6, size=offsets[-1]), random.integers(6, size=(40, 3))
    )
    terms = [
        (inputs[context] @ outputs[target], label)
        for t, center in enumerate(triples.centers)
        for context in triples.contexts[offsets[t] : offsets[t + 1]]
        for target, label in [(center, 1), *((other, 0) for other in triples.negatives[t] if other != center)]
    ]
    expected = torch.nn.functional.binary_cross_entropy_with_logits(*torch.tensor(terms).T, reduction="sum")
    assert loss._summed_loss(inputs, outputs, triples) == pytest.approx((float(expected), len(terms)), rel=1e-5)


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
