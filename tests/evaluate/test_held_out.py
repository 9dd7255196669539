import dataclasses
import functools
import itertools
import json
import math

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import sgspark
from sgspark import evaluate
from sgspark.cli.main import main
from sgspark.config import Config, TrainingConfig
from sgspark.config.retraining import GatesConfig
from sgspark.evaluate import held_out, items, loss
from sgspark.kernels.weights import Weights
from sgspark.store import scoring
from tests.corpora import save_model, topic_lines
from tests.kernels.test_kernels import Subject, random_triples

recall_by_cosine = functools.partial(evaluate.next_item_recall, score="cosine")


@pytest.fixture
def shop(tmp_path):
    """Items in order of popularity, whose nearest neighbours are 10 and 20, and 30 and 40, to each other."""
    vectors = {"10": (1, 0), "20": (1, 0.1), "30": (0, 1), "40": (0.1, 1)}
    return sgspark.load(save_model(tmp_path / "model", vectors, tokenized=False))


def trained_with(model, **settings):
    card = dataclasses.replace(model.card, settings=model.card.settings.updated(settings))
    return sgspark.Embeddings(model.vocabulary, model.vectors, model.output_vectors, card)


def write_rows(file, rows):
    file.write_text("\n".join(rows.split()))
    return str(file)


def test_recall_and_its_baseline_by_hand(shop, tmp_path, monkeypatch):
    monkeypatch.setattr(items, "BLOCK_OFFERS", 1)
    sessions = [[10, 20, 20, 30], [30, 40, None, 30, 99], [40], [], [30, 10], [30, 40]]
    (tmp_path / "sessions.txt").write_text("\n".join(" ".join(map(str, filter(None, row))) for row in sessions))
    for data in (sessions, iter(sessions), tmp_path / "sessions.txt", [str(tmp_path / "*.txt")]):
        score = recall_by_cosine(shop, data, k=1)
        # Neighbours find 10-20, 30-40 twice and 40-30. The most popular other item finds 10-20 and 30-10.
        assert (score.value, score.beside, score.covered, score.total) == (
            pytest.approx(4 / 7),
            {"popularity": pytest.approx(2 / 7)},
            6,
            7,
        )
    assert recall_by_cosine(shop, sessions, k=50).value == pytest.approx(6 / 7)


def test_sessions_come_from_arrays_or_events_as_in_training(shop, tmp_path):
    pq.write_table(pa.table({"id": [1, 2], "items": [[10, 20, 30], [30, 40]]}), tmp_path / "arrays.parquet")
    events = [("a", "10:02", 30), ("a", "10:00", 10), ("a", "12:01", 40), ("a", "10:01", 20), ("a", "12:00", 30)]
    (tmp_path / "events.csv").write_text("who,at,sku\n" + "".join(f"{u},2026-05-01 {t},{i}\n" for u, t, i in events))
    for name, reading in {"arrays.parquet": {}, "events.csv": {"user": "who", "time": "at", "item": "sku"}}.items():
        score = recall_by_cosine(shop, tmp_path / name, k=1, **reading)
        assert (score.value, score.total) == (2 / 3, 3)


COLUMNS = {"user": "who", "time": "at", "item": "sku"}
DAYS = "who,at,sku a,20240131,10 a,20240201,20 a,20240205,30 a,20240206,40"


def test_days_written_as_numbers_are_refused_as_in_training(shop, tmp_path):
    with pytest.raises(sgspark.InputError, match="could be seconds or dates"):
        recall_by_cosine(shop, write_rows(tmp_path / "a.csv", DAYS), **COLUMNS)


def test_the_models_own_columns_gap_and_time_format_apply_where_they_fit(shop, tmp_path):
    model = trained_with(shop, **COLUMNS, gap="1d", time_format="%Y%m%d")
    renamed = {"user": "u", "time": "t", "item": "i"}
    for name, rows, reading in [
        ("a.csv", DAYS, {}),
        ("b.csv", DAYS.replace("who,at,sku", "u,t,i"), renamed),
        ("c.csv", DAYS.replace("who,", "u,"), {"user": "u"}),
        ("d.csv", DAYS.replace("202401", "2024-01-").replace("202402", "2024-02-"), {}),
    ]:
        score = recall_by_cosine(model, write_rows(tmp_path / name, rows), k=1, **reading)
        assert (score.value, score.total) == (1, 2)
    assert recall_by_cosine(model, tmp_path / "a.csv", gap="0").total == 3
    (tmp_path / "lines.txt").write_text("10 20\n30 40\n")
    assert recall_by_cosine(model, tmp_path / "lines.txt").total == 2
    with pytest.raises(sgspark.InputError, match="no column 'at'"):
        recall_by_cosine(model, write_rows(tmp_path / "e.csv", DAYS.replace(",at,", ",day,")))


@pytest.mark.parametrize(
    ("settings", "tokens"),
    [({}, 4), ({"collapse_repeats": True}, 3), ({"max_per_user": 2}, 2), ({"stop_words": [10]}, 2)],
)
def test_what_training_drops_is_dropped(shop, tmp_path, settings, tokens):
    file = write_rows(tmp_path / "a.csv", "who,at,sku a,1,10 a,2,10 a,3,20 a,4,30")
    assert evaluate.held_out_loss(trained_with(shop, **COLUMNS, **settings), file).total == tokens


@pytest.mark.parametrize("k", [1, 4, 50])
def test_basket_recall_is_the_mean_over_each_baskets_pairs(tmp_path, monkeypatch, k):
    monkeypatch.setattr(items, "BLOCK_OFFERS", 40)
    monkeypatch.setattr(held_out, "BLOCK_SENTENCES", 7)
    random = np.random.default_rng(0)
    words = [str(number) for number in range(20)]
    model = sgspark.load(save_model(tmp_path / "m", dict(zip(words, random.normal(size=(20, 4)), strict=True)), False))
    baskets = [random.integers(24, size=size).astype(str).tolist() for size in random.integers(8, size=60)]
    known = [each for basket in baskets if len(each := set(basket) & set(words)) > 1]
    whole = [set(basket) for basket in baskets if len(set(basket)) > 1]

    def recall(offers):
        return np.mean(
            [np.mean([b in offers.get(a, ()) for a, b in itertools.permutations(each, 2)]) for each in whole]
        )

    score = recall_by_cosine(model, baskets, k, baskets=True)
    assert score.value == pytest.approx(recall({a: dict(model.most_similar(a, topn=k)) for a in words}))
    popular = recall({a: [b for b in words if b != a][:k] for a in map(str, range(24))})
    assert score.beside == {"popularity": pytest.approx(popular)}
    assert score.covered == sum(map(len, known))
    assert score.total == sum(len(set(basket)) for basket in baskets if len(set(basket)) > 1)
    assert recall_by_cosine(model, [["1", "99"], []], k, baskets=True).value is None


ORDERS = "who,sku a,10 a,20 b,10 b,20 b,30 c,40"  # at k=1, all the pairs of a are found, and 2 of the 6 of b


@pytest.mark.parametrize("flags", [[], ["--baskets"]])
def test_orders_with_no_time_get_a_basket_score(shop, tmp_path, capsys, flags):
    file = write_rows(tmp_path / "a.csv", ORDERS)
    reading = ["--user", "who", "--item", "sku", "--score", "cosine", *flags]
    main(["evaluate", str(tmp_path / "model"), "--sessions", file, "-k", "1", "--json", *reading])
    (score,) = json.loads(capsys.readouterr().out)
    assert (score["measure"], score["value"], score["total"]) == ("basket recall@1", pytest.approx(2 / 3), 5)
    for time in (None, "at"):
        model = trained_with(shop, **COLUMNS | {"time": time}, baskets=True)
        assert recall_by_cosine(model, file, k=1).value == pytest.approx(2 / 3)


def test_gates_read_as_the_run_does_whatever_the_model_was_trained_with(shop, tmp_path):
    (tmp_path / "lines.txt").write_text("SKU-A-1 SKU-B-2\n")
    gates = GatesConfig(sessions=(write_rows(tmp_path / "a.csv", ORDERS), str(tmp_path / "lines.txt")))
    config = Config().updated({"user": "who", "item": "sku", "baskets": True})
    scoring.check_files(gates, config)
    found = scoring.scores(trained_with(shop, **COLUMNS, max_per_user=2), gates, config)
    assert [(score.measure, score.total) for score in found] == [("basket recall@10", 5), ("basket recall@10", 2)]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (DAYS, "seconds or dates"),
        (ORDERS, "no column 'at'"),
        ("u,t,i 1,1,a 1,2,b", "no column 'who'"),
        ("who,at,sku a,1,1 a,9000,2", "--gap"),
        ("", "nothing to"),
    ],
)
def test_a_gates_file_is_refused_before_training(tmp_path, rows, message):
    gates = GatesConfig(sessions=(write_rows(tmp_path / "a.csv", rows),))
    with pytest.raises(sgspark.InputError, match=message):
        scoring.check_files(gates, Config().updated(COLUMNS))


@pytest.mark.parametrize("score", [evaluate.next_item_recall, evaluate.held_out_loss])
@pytest.mark.parametrize("settings", [{}, {"baskets": True}, COLUMNS])
def test_events_whose_columns_are_not_named_are_refused(shop, tmp_path, score, settings):
    model = trained_with(shop, **settings)
    pq.write_table(pa.table({"u": [1, 1], "t": [5, 6], "i": ["10", "20"]}), tmp_path / "a.parquet")
    with pytest.raises(sgspark.InputError, match=r"column i in a\.parquet .*--user, --item and .*--time"):
        score(model, tmp_path / "a.parquet")
    assert score(model, tmp_path / "a.parquet", user="u", time="t", item="i").total > 0


def test_a_gate_refuses_events_that_would_be_read_as_text(tmp_path):
    gates = GatesConfig(sessions=(write_rows(tmp_path / "a.csv", "u,t,i 1,5,milk 1,6,tea"),))
    with pytest.raises(sgspark.InputError, match="--user, --item and"):
        scoring.check_files(gates, Config())


def test_a_tokenizer_function_must_be_the_models_own(shop, tmp_path):
    (file := tmp_path / "lines.txt").write_text("10 20\n")
    text_model = sgspark.load(save_model(tmp_path / "text", {"10": (1, 0), "20": (0, 1)}))
    with_function = trained_with(text_model, tokenizer=str.split)
    with_function.card = dataclasses.replace(with_function.card, tokenizer=with_function.card.settings.tokenizer)
    for model, cause in ((with_function, r"function str\.split, not str\.rsplit"), (text_model, "built-in")):
        with pytest.raises(sgspark.InputError, match=f"{cause}.*--tokenizer"):
            recall_by_cosine(model, file, tokenizer=str.rsplit)
    assert recall_by_cosine(with_function, file, tokenizer=str.split).covered == 1
    assert recall_by_cosine(shop, file, tokenizer=str.rsplit).covered == 1  # trained on ready tokens
    # A rebuild may change the function, and its gates still score the parent.
    rebuild = Config().updated({"tokenizer": str.rsplit})
    assert scoring.scores(with_function, GatesConfig(sessions=(str(file),)), rebuild)[0].covered == 1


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


def test_a_store_of_orders_is_gated_on_a_basket_score(tmp_path):
    for name, seed in (("night.csv", 0), ("held.csv", 1)):
        baskets = enumerate(topic_lines(lines=1500, length=4, seed=seed))
        write_rows(tmp_path / name, "who,sku " + " ".join(f"{n},{i}" for n, line in baskets for i in line.split()))
    settings = {"user": "who", "item": "sku", "baskets": True, "dim": 16, "quiet": True}
    model = sgspark.retrain(tmp_path / "night.csv", tmp_path / "store", "1", sessions=tmp_path / "held.csv", **settings)
    (record,) = tmp_path.glob("store/versions/*/version.json")
    score = evaluate.next_item_recall(model, tmp_path / "held.csv")
    assert score.value > 2 * score.beside["popularity"]
    assert [gate["value"] for gate in json.loads(record.read_text())["scores"]] == [score.value]
