import numpy as np
import pytest

import sgspark
from tests.corpora import save_model


@pytest.fixture
def make(tmp_path):
    return lambda vectors, **options: sgspark.load(save_model(tmp_path / "model", vectors, **options))


def test_ranking_edge_cases(make):
    model = make({"a": (1, 0), "b": (1, 0), "c": (0, 1), "z": (0, 0)})
    assert model.most_similar("a", topn=100) == [("b", 1), ("c", 0), ("z", 0)]
    assert model.most_similar("b", topn=1) == [("a", 1)]
    assert model.most_similar(np.array([10, 0]), topn=3) == [("a", 1), ("b", 1), ("c", 0)]
    assert model.most_similar("z") == [("a", 0), ("b", 0), ("c", 0)]


def test_analogies_and_similarity(make):
    model = make({"man": (1, 0, 0), "woman": (0, 2, 0), "king": (1, 0, 1), "queen": (0, 1, 1), "cat": (1, 1, 0)})
    assert model.most_similar(["king", "woman"], ["man"], topn=1)[0][0] == "queen"
    assert model.similarity("woman", "queen") == pytest.approx(0.5**0.5)


def test_queries_use_the_tokenizer(make):
    model = make({"café": (1, 0), "don't": (0, 1)})
    assert model["CAFE\u0301!"].tolist() == [1, 0]
    assert "Don’t" in model
    with pytest.raises(sgspark.UnknownWordError, match="is 2 words"):
        model["café\u00a0café"]


def test_an_unknown_word_suggests_near_spellings(make):
    with pytest.raises(KeyError, match=r"^'angle' is not in .*did you mean angel\?"):
        make({"angel": (1, 0), "snow": (0, 1)}).most_similar("angle")


def test_ready_tokens_are_not_normalized_and_an_id_is_never_a_row(make):
    model = make({"500": (1, 0), "600": (0, 1), "New York": (1, 1)}, tokenized=False)
    assert [word in model for word in (500, np.int64(600), 1, "New York", "new york")] == [1, 1, 0, 1, 0]


@pytest.mark.parametrize("query", [np.ones(3), np.array([np.nan, 1]), []])
def test_a_bad_query_is_refused(make, query):
    with pytest.raises(sgspark.InputError):
        make({"a": (1, 0), "b": (0, 1)}).most_similar(query)
