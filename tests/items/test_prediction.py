"""What comes next: training forward, predicted scores, plain counts, and their blend."""

import collections
import copy
import dataclasses
import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.cli.main import main
from sgspark.data.companions import STEP_WEIGHT, count_companions
from sgspark.errors import InputError
from sgspark.model.ranking import Ranker
from tests.corpora import read_pairs, read_shards
from tests.items.conftest import COLUMNS, QUICK, orders


def test_the_predicted_score_is_the_models_own(model):
    expected = model.output_vectors @ model["a1-3"] + 0.5 * np.log(np.where(model.counts, model.counts, 6000 / 54))
    np.testing.assert_allclose(model.most_similar("a1-3", topn=None, score="predict"), expected, rtol=1e-4, atol=1e-4)
    (best, score), *_ = found = model.most_similar("a1-3", score="predict")
    assert (best, score) == ("a1-4", pytest.approx(expected[model.get_index("a1-4")], rel=1e-4))
    assert [item for item, _ in model.most_similar_batch(["a1-3"], score="predict")[0]] == [item for item, _ in found]
    with pytest.raises(InputError, match="cosine or predict, not 'dot'"):
        model.most_similar("a1-3", score="dot")


@pytest.mark.parametrize("shards", ["triples", "tokens"])
def test_forward_pairs_follow_the_lines_in_both_kinds_of_shard(shop, tmp_path, shards):
    settings = {"direction": "forward", "window": 1, "epochs": 1, "sample": 0, "shards": shards}
    sgspark.prepare(shop / "orders.csv", tmp_path, **COLUMNS, **settings, quiet=True)
    assert sum(shard["triples"] for shard in json.loads((tmp_path / "prepared.json").read_text())["shards"]) == 4500
    if shards == "triples":
        assert all(int(center[3]) == (int(context[3]) + 1) % 9 for center, context in read_pairs(tmp_path))
        assert len(read_shards(tmp_path)) == 4500


def test_the_accounts_count_ties_and_forward_refuses_to_guess_an_order(shop, model, tmp_path):
    assert (model.card.corpus.tied_events, model.card.corpus.unordered_events) == (6000, None)
    columns = COLUMNS | {"order_by": None}
    with pytest.raises(InputError, match=r"6,000 of the 6,000 events are tied.*--order-by"):
        sgspark.train(shop / "orders.csv", direction="forward", **columns, **QUICK)
    with pytest.raises(InputError, match="--order-by needs whole numbers"):
        sgspark.train(shop / "orders.csv", **COLUMNS | {"order_by": "sku"}, **QUICK)
    with pytest.raises(InputError, match="baskets have no order"):
        sgspark.train(shop / "orders.csv", direction="forward", baskets=True, **COLUMNS, **QUICK)


@pytest.mark.parametrize("are_baskets", [False, True])
def test_companions_are_the_heaviest_plain_counts(are_baskets):
    random, expected = np.random.default_rng(0), collections.Counter()
    sentences = [random.integers(12, size=size) for size in random.integers(1, 9, 200)]
    for sentence in sentences:
        for i, a in enumerate(sentence):
            for j, b in enumerate(sentence):
                if a != b and are_baskets:
                    expected[a, b] += 1 / (len(sentence) - 1)
                elif a != b and abs(i - j) <= 5:
                    expected[a, b] += STEP_WEIGHT * (1 if j > i else 0.3) / (i - j) ** 2
    offsets = np.cumsum([0, *map(len, sentences)])
    table = count_companions(np.concatenate(sentences).astype(np.int32), offsets, 12, 3, are_baskets).to_pandas()
    for row, found in table.groupby("row"):
        assert found.weight.tolist() == pytest.approx(sorted((expected[row, b] for b in range(12)), reverse=True)[:3])
        assert found.weight.tolist() == pytest.approx([expected[row, b] for b in found.companion])
    assert table.row.nunique() == 12


def test_a_blend_ranks_as_the_sum_of_both_probabilities_does(model):
    table, row, allowed = model.companions.table.to_pandas(), model.get_index("a2-2"), np.arange(1, len(model), 2)
    shares = np.zeros(len(model))
    shares[table[table.row == row].companion] = table[table.row == row].weight / model.counts[row]
    scale = (np.where(model.counts, model.counts, 6000 / 54) ** 0.5).sum() / model.card.settings.sampling.negatives
    expected = np.log(0.6 * np.exp(model.most_similar("a2-2", topn=None, score="predict")) + 0.4 * scale * shares)
    best = [other for other in np.argsort(-expected) if other != row and other in allowed][:8]
    found = Ranker(model, "predict", allowed, blend=0.4).of_rows(np.array([row]), 8)
    assert found.rows[0].tolist() == best
    np.testing.assert_allclose(found.scores[0], expected[best], atol=1e-4)


def test_the_table_and_the_commands_show_titles(shop, tmp_path, capsys):
    config = {"run.engine": "local"}
    sgspark.neighbors(shop / "model", tmp_path / "table", 2, score="predict", config=config, quiet=True)
    table = pq.read_table(tmp_path / "table").to_pandas().set_index(["word", "rank"])
    assert len(table) == 2 * 60
    assert table.loc["a0-1", 1].tolist()[::2] == ["a0-2", "Garden thing no1"]
    main(["similar", str(shop / "model"), "a0-1", "--score", "predict", "-k", "1"])
    assert capsys.readouterr().out.split()[:4] == ["a0-1", "Garden", "thing", "no1"]
    main(["report", str(shop / "model"), "-o", str(tmp_path / "report.html")])
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("60 items", "1,500 sessions", "a0-1 Garden thing no1", "events.order_by"))
    assert not any(text in page for text in ("phrases.score", "tokenizer.split", "sentences", "averaging.rule"))


def test_recall_counts_unknown_items_as_misses_and_shows_plain_counting(model):
    score = sgspark.evaluate.next_item_recall(model, [["a0-1", "a0-2", "new", "a0-4"], ["a1-1", "a1-2"]], k=1)
    assert (score.value, score.beside["counting"], score.covered, score.total) == (0.5, 0.5, 2, 4)


def test_a_held_out_period_is_scored_by_a_model_that_never_saw_it(model):
    events = orders()
    is_late = events.time > events.time.max() - np.timedelta64(5, "D")
    assert sgspark.backtest(model, events, "5d", k=1, quiet=True).value == 1
    events.loc[is_late, "line"] *= -1  # so that the last days run backward
    score = sgspark.backtest(model, events, "5d", k=1, quiet=True)
    assert (score.name, score.value, score.total) == ("the last 5d", 0, is_late.sum() * 3 // 4)
    untimed = copy.copy(model)
    settings = model.card.settings.updated({"time": None})
    untimed.card = dataclasses.replace(model.card, settings=settings)
    with pytest.raises(InputError, match="needs a column of times"):
        sgspark.backtest(untimed, events, "5d")


def test_tune_writes_a_file_that_train_takes_and_keeps_what_was_given(shop, tmp_path):
    file, given = tmp_path / "best.toml", {"dim": 8, "epochs": 5, "negatives": 5}
    tuned = sgspark.tune(shop / "orders.csv", file, k=1, trials=3, holdout="20%", quiet=True, **COLUMNS, **given)
    assert tuned.trials == 3
    assert tuned.score.value >= tuned.default_recall
    assert set(tuned.score.beside) == {"popularity", "counting"}
    settings = sgspark.train(shop / "orders.csv", config=file, quiet=True).card.settings
    assert (settings.training.dim, settings.sampling.window) == (8, tuned.settings["sampling.window"])
    with pytest.raises(InputError, match="--budget must be a time"):
        sgspark.tune(shop / "orders.csv", tmp_path / "other.toml", budget="soon", **COLUMNS)


def test_for_an_unseen_item_a_blend_favours_its_own_kind(model):
    rows = model.rows_of(["a2-9", "a2-2"])
    plain, blended = (Ranker(model, "predict", blend=blend).of_rows(rows, 59) for blend in (0, 0.3))
    kin = [model.get_index(f"a2-{number}") for number in range(9)]
    lead = [found.scores[0][np.isin(found.rows[0], kin)].mean() - found.scores[0].mean() for found in (plain, blended)]
    assert lead[1] > lead[0] > 0
