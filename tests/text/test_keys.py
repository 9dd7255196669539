"""What may stand for a word in a query, and that no query is answered from a small part of it."""

import dataclasses
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sgspark
from sgspark.model.word_lists import read_words
from sgspark.text.phrases import SCHEMA, Phrases
from tests.corpora import save_model

MISSING = [None, np.nan, np.float32("nan"), pd.NA, pd.NaT, np.datetime64("NaT"), np.ma.masked, Decimal("nan")]
MISSING += [pa.scalar(None, pa.string()), np.array(np.nan)]
SPELLED_MISSING = ["none", "None", "nan", "NaN", "na", "<NA>", "nat", "NaT", "--"]
LUGGAGE = {"lost": (1, 0), "my": (0, 1), "bag": (2, 2), "thanks": (4, 0)}


@pytest.fixture
def make(tmp_path):
    return lambda vectors, **options: sgspark.load(save_model(tmp_path / "model", vectors, **options))


@pytest.mark.parametrize("tokenized", [True, False])
def test_a_missing_value_is_no_word(make, tokenized):
    model = make({"cat": (1, 0), "dog": (1, 1)} | dict.fromkeys(SPELLED_MISSING, (0, 5)), tokenized=tokenized)
    asks = [model.__getitem__, model.get_vector, model.get_index, model.embed, model.similar_by_word]
    asks += [lambda key: model.similarity("cat", key), lambda key: model.most_similar(["cat", key])]
    asks += [lambda key: model.most_similar_batch([key]), lambda key: model.analogy(key, "cat", "dog")]
    for missing in MISSING:
        assert missing not in model
        assert model.tokenize(missing) == []
        assert model.embed(["cat", missing]).tolist() == model.get_mean_vector([missing, "cat"]).tolist() == [1, 0]
        assert [word for word, _ in model.most_similar("cat", candidates=["dog", missing])] == ["dog"]
        for ask in asks:
            with pytest.raises(sgspark.UnknownWordError, match=r"missing value|knows no word"):
                ask(missing)
    assert model.most_similar("cat", negative=None) == model.most_similar("cat")
    assert model["nan"].tolist() == [0, 5]
    for limit in ({"min_count": np.nan}, {"restrict_vocab": pd.NA}):
        with pytest.raises(sgspark.InputError, match="must be a number"):
            model.most_similar("cat", **limit)


@pytest.mark.parametrize("tokenized", [True, False])
def test_an_id_is_found_in_any_type(make, tokenized):
    model = make({"500": (1, 0, 0), "600": (0, 1, 0), "7.0": (0, 0, 1), "b": (1, 1, 1)}, tokenized=tokenized)
    for key in (500, 500.0, np.float32(500), np.array(500), pa.scalar(500), b"500", np.bytes_(b"500")):
        assert model[key].tolist() == model.embed(key).tolist() == [1, 0, 0]
        assert model.most_similar(key) == model.most_similar_batch([key])[0] == model.most_similar("500")
    for column in (pd.Series([500, None, 600]), pd.array([500, None, 600]), pa.array([500, None, 600])):
        assert model.embed(column).tolist() == [0.5, 0.5, 0]
        assert model.candidate_rows(column).tolist() == [0, 1]
    assert [key in model for key in (7.0, -500, 500.5, b"\xff\xfe")] == [True, False, False, False]
    with pytest.raises(sgspark.InputError, match="too large to hold every digit"):
        model.embed([500, float(2**53 + 1)])
    with pytest.raises(sgspark.InputError, match="one word or id"):
        model.most_similar("b", candidates=[("500",)])


def test_float_ids_in_parquet_keep_their_digits_and_nan_is_no_word(tmp_path):
    table = pa.table({"word": [1e12, np.nan], "vector": [[1.0], [2.0]]})
    pq.write_table(table, file := tmp_path / "ids.parquet")
    assert read_words(file) == ["1000000000000"]
    with pytest.raises(sgspark.InputError, match="a word is null"):
        sgspark.import_vectors(file, tmp_path / "imported")
    pq.write_table(table[:1], file)
    assert sgspark.import_vectors(file, tmp_path / "imported").words == ["1000000000000"]


@pytest.mark.parametrize("text", ["Lost my BAG!", "lost my bag, thanks", "Lost", "my suitcase went astray"])
def test_raw_text_is_refused_where_no_tokenizer_is_stored(make, text):
    model = make(LUGGAGE)
    by_function = dataclasses.replace(model.card.tokenizer, function="mine:split")
    for tokenizer in (None, by_function):
        model.card = dataclasses.replace(model.card, tokenizer=tokenizer)
        with pytest.raises(sgspark.UnknownWordError, match="pass the list of tokens"):
            model.embed(text)
        assert model.embed("lost my suitcase").tolist() == [0.5, 0.5]


@pytest.mark.parametrize("tokenized", [True, False])
def test_a_sentence_in_a_list_of_words_is_refused(make, tokenized):
    model = make(LUGGAGE, tokenized=tokenized)
    for ask in (model.embed, model.get_mean_vector):
        with pytest.raises(sgspark.UnknownWordError, match="one word in each item"):
            ask(["thanks", "my luggage is lost"])
    with pytest.raises(sgspark.InputError):
        model.get_mean_vector([["thanks"], ["my", "bag"]])
    assert model.embed(["thanks", "", "?", "quite unknown"]).tolist() == [4, 0]


def test_spark_ml_spells_the_items_of_a_row_as_embed_does(make):
    from sgspark.ml.means import mean_vectors

    model, row = make(LUGGAGE), ["Lost", None, "my", "BAG!", "again"]
    assert mean_vectors(model, pa.array([row]))[0].tolist() == model.embed(row).tolist() == [1, 1]


def test_an_unknown_item_of_several_words_is_passed_over_where_items_have_spaces(make):
    model = make({"milk": (1, 0), "rye bread": (0, 1)}, tokenized=False)
    assert model.embed(["rye bread", "oat milk"]).tolist() == [0, 1]


def test_the_words_of_a_list_are_spelled_before_phrases_are_joined(make):
    model = make({"new_york": (1, 0), "new": (0, 1)})
    model.phrases = Phrases(pa.table([[0], ["new"], ["york"], [9], [1.0]], schema=SCHEMA))
    for query in ("New York", ["New", None, "York"], ["New York"]):
        assert model.embed(query).tolist() == [1, 0]
