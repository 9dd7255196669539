"""gensim's `Phrases` is the reference for what is found and how it is joined."""

import numpy as np
import pyarrow as pa
import pytest
from gensim.models.phrases import Phrases as GensimPhrases
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import PhrasesConfig
from sgspark.data import collocations
from sgspark.text.phrases import SCHEMA, Phrases
from sgspark.text.tokenizer import ready_tokens
from tests.corpora import sentences_of


def block_of(sentences):
    return ready_tokens(pa.array(sentences, pa.list_(pa.string())))


def table_of(*pairs):
    return pa.Table.from_pylist([dict(zip(SCHEMA.names, (*pair, 9, 9.0), strict=True)) for pair in pairs], SCHEMA)


def find(sentences, config):
    counted = [collocations.count_terms(block_of(part)) for part in (sentences[::2], sentences[1::2])]
    terms = collocations.total_terms(counted, config.min_count)
    return collocations.choose_phrases(terms.pairs, terms.words, terms.distinct, sum(map(len, sentences)), 1, config)


@pytest.mark.parametrize(("score", "threshold"), [("word2vec", 0.3), ("npmi", 0.1)])
@given(st.lists(st.lists(st.sampled_from(["a", "b", "é", "a_b", "b_é"]), max_size=9), min_size=2, max_size=9))
def test_the_same_tokens_come_out_as_from_gensim(score, threshold, sentences):
    peer = GensimPhrases(sentences, 1, threshold, scoring=score.replace("word2vec", "default"))
    joined = Phrases(find(sentences, PhrasesConfig(1, score, threshold, 1))).join(block_of(sentences))
    assert sentences_of(joined) == [peer[sentence] for sentence in sentences]
    assert len(set(joined.words.to_pylist())) == len(joined.words) == np.count_nonzero(joined.counts())


def test_scores_are_gensims_and_rare_pairs_are_no_phrases():
    sentences = [["new", "york", f"w{i}", "is", f"w{i % 7}"] for i in range(60)] + [["los", "angeles"]] * 4
    for score, peers in (("word2vec", "default"), ("npmi", "npmi")):
        found = find(sentences, PhrasesConfig(1, score, 0.4)).to_pylist()
        expected = GensimPhrases(sentences, 5, 0.4, scoring=peers).export_phrases()
        assert {f"{row['first']}_{row['second']}": row["score"] for row in found} == pytest.approx(expected)
        assert "new_york" in expected
        assert "los_angeles" not in expected


def test_passes_apply_in_order_from_the_left_and_inside_sentences():
    phrases = Phrases(table_of((2, "a_b", "c"), (1, "a", "b"), (1, "b", "c"), (1, "x", "x")))
    sentences = [["a", "b", "c"], ["a"], [], ["b", "c", "x", "x", "x"], ["x"]]
    assert sentences_of(phrases.join(block_of(sentences))) == [["a_b_c"], ["a"], [], ["b_c", "x_x", "x"], ["x"]]
    assert phrases.join_words(["q", "a", "b"]) == ["q", "a_b"]
