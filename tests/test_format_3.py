"""These files were written by a release, and must never be regenerated."""

import shutil
from pathlib import Path

import pytest

import sgspark
from sgspark.nn import TripleDataset
from tests.corpora import write_topics

FILES = Path(__file__).parent / "formats/3"


def test_attributes_still_give_the_parts_that_a_model_was_fitted_to():
    model = sgspark.load(FILES / "items")
    assert (len(model), model.title("a0-9")) == (20, "Garden thing no9")
    new = {"sku": "new", "title": "Garden thing", "aisle": "garden", "price": 3.0, "added": "2026-03-09"}
    assert model.add_items([new])["new"] == pytest.approx([0.05224, -1.759, -0.05006], abs=1e-3)


@pytest.mark.parametrize(("name", "expected"), [("forward", (641, 5002, 93568)), ("baskets", (545, 9380, 177245))])
def test_shards_of_tokens_give_the_triples_that_they_always_gave(name, expected):
    dataset = TripleDataset(FILES / name, batch_size=1000)
    dataset.set_epoch(1)
    (batch,) = dataset
    assert (len(batch.contexts), int(batch.contexts.sum()), int(batch.targets.sum())) == expected


def test_a_store_with_subwords_opens_and_takes_another_night(tmp_path):
    store = shutil.copytree(FILES / "store", tmp_path / "store")
    assert sgspark.load(store)["t0w33"] == pytest.approx([0.5428, -0.1286, -0.577], abs=1e-3)
    night = write_topics(tmp_path / "night.txt", topics=2, size=4, lines=520, seed=9)
    sgspark.retrain(night, store, "2027-01-03", quiet=True)
    assert [version["parent"] for version in sgspark.Store(store).versions()] == [None, "2027-01-01", "2027-01-02"]
    assert sgspark.load(store)["t0w33"].any()
