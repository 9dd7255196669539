import json

import numpy as np
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.errors import InputError
from sgspark.search import approximate
from tests.corpora import save_model


def table_of(model, folder, **options):
    sgspark.neighbors(model, folder, 5, config={"run.engine": "local"}, quiet=True, **options)
    return pq.read_table(folder).to_pandas().set_index(["word", "neighbor"])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    random = np.random.default_rng(0)
    vectors = random.normal(size=(40, 15))[random.integers(40, size=3000)] + random.normal(0, 0.7, (3000, 15))
    return save_model(tmp_path_factory.mktemp("approximate") / "model", {f"w{n}": v for n, v in enumerate(vectors)})


@pytest.mark.parametrize(
    ("score", "recall", "every"), [("cosine", None, 1), ("cosine", 0.6, 1), ("predict", 0.9, 3), ("cosine", 1, 700)]
)
def test_the_stored_recall_is_reached_among_the_candidates(model, tmp_path, monkeypatch, score, recall, every):
    monkeypatch.setattr(approximate, "SHARD_VALUES", 12_000)
    options = {"score": score, "candidates": [f"w{n}" for n in range(0, 3000, every)]}
    exact = table_of(model, tmp_path / "exact", **options)
    found = table_of(model, tmp_path / "found", approximate=True, recall=recall, **options)
    shared = found.index.intersection(exact.index)
    stored = json.loads((tmp_path / "found/_neighbors.json").read_text())["recall"] or 1
    assert len(found) == len(exact)
    assert (recall or 0.95) <= len(shared) / len(exact) == pytest.approx(stored, abs=0.03)
    assert set(found.index.levels[1]) <= set(options["candidates"])
    np.testing.assert_allclose(found.similarity[shared], exact.similarity[shared], atol=1e-4)


def test_a_recall_needs_an_approximate_search_and_a_share(model, tmp_path):
    with pytest.raises(InputError, match="an exact search misses nothing"):
        table_of(model, tmp_path, recall=0.9)
    with pytest.raises(InputError, match="above 0 and at most 1"):
        table_of(model, tmp_path, approximate=True, recall=95)
