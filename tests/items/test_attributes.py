import numpy as np
import pandas as pd
import pytest

import sgspark
from sgspark.config import PartsConfig
from sgspark.errors import InputError
from sgspark.readers.attributes import read_attributes
from sgspark.search.exact import unit
from sgspark.text.features import attribute_features
from tests.items.conftest import COLUMNS, QUICK, catalogue, orders


def aisles(found):
    return {item[:2] for item, _ in found}


def test_an_item_that_never_sold_has_a_row_and_belongs_to_its_aisle(model):
    assert (len(model), len(model.as_trained), model.counts[model.get_index("a2-9")]) == (60, 54, 0)
    assert aisles(model.recommend("a2-9", 3)) == {"a2"}
    assert (unit(model.vectors[:54]) * unit(model.as_trained.vectors)).sum(axis=1).min() > 0.99


def test_an_item_is_added_from_its_attributes_alone(shop, model, tmp_path):
    twin = {"sku": "new", "title": "Toys thing no9", "aisle": "TOYS"}
    larger = model.add_items([twin, {"sku": "a0-0", "aisle": "pets"}])
    np.testing.assert_allclose(larger["new"], model["a2-9"], atol=1e-5)
    assert (larger.title("new"), len(larger)) == ("Toys thing no9", 61)
    assert np.array_equal(larger.vectors[:60], model.vectors)
    saved = sgspark.extend(shop / "model", tmp_path / "larger", attributes=pd.DataFrame([twin]))
    assert np.array_equal(saved.output_vectors, larger.output_vectors)
    with pytest.raises(InputError, match="knows no attribute of 1 of the new items, such as 'odd'"):
        model.add_items([{"sku": "odd", "aisle": "boats"}])


TABLE = {"Item ID": [7, 10], "Name": ["Red  Mug", "blue mug"], "price": [2.5, None], "tags": [["a", "b"], []]}
CSV = (
    'Item ID;Name;price;tags\n7;Red  Mug;2,50;"[""a"", ""b""]"\n\n10;blue mug;NA;[]\n7;Red  Mug;2,50;"[""a"", ""b""]"\n'
)


@pytest.mark.parametrize("name", ["items.parquet", "items.jsonl", "items.csv", "titled.csv"])
def test_a_table_gives_the_same_parts_however_it_was_saved(tmp_path, name):
    frame, file = pd.DataFrame(TABLE), tmp_path / name
    if name.endswith(".csv"):
        file.write_text("Stock list\n\n" * (name == "titled.csv") + CSV)
    else:
        frame.to_parquet(file) if name.endswith("parquet") else frame.to_json(file, orient="records", lines=True)
    found, expected = (read_attributes(source, PartsConfig(), "item_id") for source in (file, frame))
    assert (found.items.to_pylist(), found.titles.to_pylist()) == (["10", "7"], ["blue mug", "Red  Mug"])
    assert all(map(np.array_equal, attribute_features(found.values), attribute_features(expected.values)))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ([1234.5, 2.5], ["$1,234.50", "$2.50"]),
        ([1234.5, 2.5], ["1.234,50 €", "2,5 €"]),
        ([1234.5, None], ["1.2345E+03", None]),
        (["2026-03-02", "2026-04-13", None], ["02/03/2026", "13/04/2026", None]),
        (["2026-03-02", "2026-04-13"], ["3/2/2026", "4/13/2026"]),
        (["2026-03-02", "soon"], ["2.3.2026", "soon"]),
        (["2026-03-02"], ["2026-03-02T10:00:00Z"]),
    ],
)
def test_numbers_and_dates_give_the_same_parts_however_they_were_typed(clean, typed):
    tables = (pd.DataFrame({"id": range(len(values)), "value": values}) for values in (clean, typed))
    expected, found = (attribute_features(read_attributes(table, PartsConfig(), "id").values) for table in tables)
    assert all(map(np.array_equal, found, expected))


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (catalogue().assign(added="02/03/2026"), "column added could have their day or month first"),
        (catalogue().rename(columns={"sku": "id"}), r"no column 'sku'.*parts.key"),
        (catalogue()[["sku"]], "no column but sku"),
        (catalogue().assign(sku=lambda table: table.sku.str.upper()), "only 0 of the attribute table's 60 ids"),
        (pd.concat([catalogue(), catalogue()[:1].assign(aisle="x")]), "differ in aisle for the item 'a0-0'"),
    ],
)
def test_a_faulty_table_is_refused_before_training(shop, tmp_path, table, message):
    with pytest.raises(InputError, match=message):
        sgspark.train(shop / "orders.csv", tmp_path / "model", attributes=table, **COLUMNS, **QUICK)
    assert not list(tmp_path.rglob("*.safetensors"))


def test_a_changed_table_is_not_taken_for_the_same_run(shop, tmp_path):
    def train(rows):
        catalogue()[:rows].to_csv(tmp_path / "items.csv", index=False)
        sgspark.train(shop / "orders.csv", tmp_path / "model", attributes=tmp_path / "items.csv", **COLUMNS, **QUICK)

    train(60)
    train(60)
    with pytest.raises(InputError, match="already exists"):
        train(50)


def test_each_night_fits_the_latest_table_and_trains_on_from_the_plain_vectors(tmp_path):
    store, table = tmp_path / "store", tmp_path / "items.csv"
    catalogue().to_csv(table, index=False)
    first = sgspark.retrain(orders(), store, "1", attributes=table, blend=0.5, **COLUMNS, **QUICK)
    pd.concat([catalogue(), pd.DataFrame([{"sku": "new", "aisle": "bath"}])]).to_csv(table, index=False)
    orders(200, seed=2).to_parquet(tmp_path / "held.parquet")
    gate = {"sessions": tmp_path / "held.parquet", "score": "predict"}
    second = sgspark.retrain(orders(seed=1, first_day="2026-03-01"), store, "2", remove=["a0-9"], quiet=True, **gate)
    assert ("new" in second, "a0-9" in second, len(second.as_trained)) == (True, False, 54)
    assert aisles(second.recommend("new", 3)) == {"a3"}
    assert second.similarity(first["a2-9"], "a2-9") > 0.9
    totals = [sum(model.companions.table["weight"].to_pylist()) for model in (first, second)]
    assert totals[1] == pytest.approx(2 * totals[0])
