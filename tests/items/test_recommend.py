import json

import pandas as pd
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.cli.main import main
from sgspark.errors import InputError


def items(found):
    return [item for item, _ in found]


def test_the_latest_item_weighs_most_and_what_the_user_has_is_left_out(model):
    assert items(model.recommend(["a0-1", "a3-5"], 1, decay=0.1)) == ["a3-6"]
    assert items(model.recommend(["a3-5", "a0-1"], 1, decay=0.1)) == ["a0-2"]
    assert model.recommend(["a3-5", "a0-1"], decay=1) == model.recommend(["a0-1", "a3-5"], decay=1)
    history = ["a0-2", *["a0-1"] * 30]
    assert "a0-2" not in items(model.recommend(history, 100))
    assert items(model.recommend(history, 1, repeats=True)) == ["a0-2"]


def test_the_stock_filter_comes_before_the_cut(model):
    stock = ["a5-0", "a4-0", "a0-1", "gone"]
    assert sorted(items(model.recommend("a0-1", 3, candidates=stock))) == ["a4-0", "a5-0"]


def test_unknown_ids_are_counted_and_a_history_of_none_known_gets_popular_items(model):
    known, mixed, unknown, empty = model.recommend_batch([["a0-1"], ["a0-1", "x", None], ["x"], []], 3)
    assert mixed == known
    assert [(row.unknown, row.fallback) for row in (known, mixed, unknown, empty)] == [(0, 0), (2, 0), (1, 1), (0, 1)]
    assert items(unknown) == items(empty) == model.words[:3]
    assert items(model.recommend(["x"], 5, candidates=model.words[7:9])) == model.words[7:9]
    assert model.recommend_batch([]) == []


def test_the_command_prints_one_historys_items(shop, capsys):
    main(["recommend", str(shop / "model"), "a0-1", "nothing", "-k", "1", "--json"])
    found = json.loads(capsys.readouterr().out)
    assert (found["unknown"], found["fallback"]) == (1, False)
    assert [(item["item"], item["title"]) for item in found["items"]] == [("a0-2", "Garden thing no2")]


def test_the_job_gives_every_user_what_python_gives(shop, model, tmp_path):
    histories = {"ann": ["a3-5", "a0-1"], "bo": ["x"], "cy": ["a1-1", "x", "a1-2"]}
    rows = [(user, item, f"2026-03-0{day + 1}") for user, row in histories.items() for day, item in enumerate(row)]
    events = pd.DataFrame(rows[::-1], columns=["customer", "sku", "day"])
    events.to_csv(tmp_path / "events.csv", index=False)
    flags = ["--user", "customer", "--time", "day", "-k", "3", "-o", str(tmp_path / "table")]
    main(["recommend", str(shop / "model"), str(tmp_path / "events.csv"), *flags])
    table = pq.read_table(tmp_path / "table").to_pandas()
    for user, expected in zip(histories, model.recommend_batch(histories.values(), 3), strict=True):
        found = table[table.user == user].sort_values("rank")
        assert (found["item"].tolist(), set(found.fallback)) == (items(expected), {expected.fallback})
        assert found.title.tolist() == list(map(model.title, items(expected)))
    totals = json.loads((tmp_path / "table/_recommendations.json").read_text())
    assert (totals["users"], totals["unknown_events"], totals["fallback_users"]) == (3, 2, 1)

    with pytest.raises(InputError, match="knows none of the histories' items"):
        sgspark.recommend(shop / "model", events, tmp_path / "other", user="sku", item="customer", time="day")
    assert not (tmp_path / "other").exists()
