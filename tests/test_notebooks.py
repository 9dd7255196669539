"""What a gensim user has in hand, and asks."""

import os

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sgspark
from sgspark.errors import InputError, UnknownWordError
from tests.corpora import topic_lines

LINES = topic_lines(topics=4, lines=1000)
TOKENS = [line.split() for line in LINES]
QUICK = {"dim": 8, "epochs": 5, "quiet": True, "config": {"run.threads": 1}}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (file := tmp_path_factory.mktemp("notebook") / "text.txt").write_text("\n".join(LINES))
    return sgspark.train(file, **QUICK)


@pytest.mark.parametrize(
    "make",
    [
        lambda: LINES,
        lambda: TOKENS,
        lambda: (iter(tokens) for tokens in TOKENS),
        lambda: np.array(TOKENS),
        lambda: pd.Series([*LINES, None]),
        lambda: pd.Series(TOKENS),
        lambda: pd.DataFrame({"Text": LINES, "mixed": [1, "a"] * 500}),
        lambda: pl.DataFrame({"tokens": TOKENS, "number": range(1000)}),
        lambda: pl.Series(LINES),
        lambda: pa.table({"line": LINES}),
    ],
)
def test_data_in_memory_gives_the_model_of_the_same_data_in_a_file(model, make, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    found = sgspark.train(make(), "model", **QUICK)
    assert (found.words, found.vectors.tobytes()) == (model.words, model.vectors.tobytes())
    assert os.listdir() == ["model"]


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        (["my data/missing.txt", "other.txt"], "missing.txt"),
        (["a b", ["a", "b"]], "mixes texts and lists"),
        ([1, 2], "holds 1"),
        (pd.DataFrame({"text": []}), "has no rows"),
        (7, "int is none of them"),
    ],
)
def test_what_is_no_corpus_is_refused(corpus, message):
    with pytest.raises(InputError, match=message):
        sgspark.train(corpus)


def test_a_keyword_of_gensims_gets_an_error_that_names_ours():
    with pytest.raises(InputError, match="vector_size is gensim's keyword: here, give dim"):
        sgspark.train(TOKENS, vector_size=8)


def test_a_model_with_no_folder_is_saved_later(model, tmp_path):
    model.save(tmp_path / "model")
    assert np.array_equal(sgspark.load(tmp_path / "model").output_vectors, model.output_vectors)
    with pytest.raises(InputError, match="already exists"):
        model.save(tmp_path / "model")


def test_gensims_query_forms_give_gensims_answers(model):
    theirs, words = model.to_gensim(), ["t0w1", "t1w2", "t0w3", "unknown"]
    assert model.doesnt_match(words) == theirs.doesnt_match(words) == "t1w2"
    assert (dict(model.key_to_index), model.index_to_key) == (theirs.key_to_index, theirs.index_to_key)
    assert model.vector_size == 8


def test_a_batch_is_embedded_as_its_rows_are(model):
    expected = [model.embed(line) for line in LINES[:3]]
    for found in (model.embed(TOKENS[:3]), model.embed_batch(pd.Series(LINES[:3])), model.embed_batch(TOKENS[:3])):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    with pytest.raises(UnknownWordError, match="no word of row 1"):
        model.embed_batch([LINES[0], "nothing known"])
    assert not model.embed_batch([LINES[0], None], allow_unknown=True)[1].any()


def test_arrays_and_series_of_numbers_are_ids():
    model = sgspark.train([[int(word[1] + word[3:]) for word in tokens] for tokens in TOKENS], **QUICK)
    for ids in (np.array([11, 12]), pd.Series([11, 12]), pl.Series([11, 12])):
        assert model.most_similar(ids) == model.most_similar(["11", "12"])
        assert np.array_equal(model[ids], model[["11", "12"]])
        assert np.array_equal(model.embed(ids), model.embed(["11", "12"]))
        assert model.recommend(ids) == model.recommend(["11", "12"])
