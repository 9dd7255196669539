import itertools
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import TokenizerConfig
from sgspark.data.tokenizer import ready_tokens, split_words, tokenize

DEFAULT = TokenizerConfig()
TRICKY = st.text(
    st.sampled_from("aAΣσİ1 \t\n\r'’_-.\u0301\u00a0\u3000\u200d\u00ad\x1cकि") | st.characters(codec="utf-8")
)


def sentences(block):
    words = block.words.take(block.ids).to_pylist()
    return [words[start:stop] for start, stop in itertools.pairwise(block.offsets)]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("The cat, the HAT!", "the cat the hat"),
        ("a\u00a0b\u3000c\u2009d\te\u200bf", "a b c d e f"),
        ("cafe\u0301 CAFÉ", "café café"),
        ("B52s in 1984", "b52s in 1984"),
        ("हिन्दी भाषा", "हिन्दी भाषा"),
        ("مُحَمَّد می\u200cخواهم", "مُحَمَّد می\u200cخواهم"),
        ("ΟΔΟΣ İstanbul Straße", "οδος istanbul straße"),
        ("don’t 'quote' new_york _stress_ well-known", "don't quote new_york stress well known"),
        ("\ufeffhy\u00adphen ❤\ufe0f", "hyphen"),
    ],
)
def test_words(text, words):
    expected = unicodedata.normalize("NFC", words).split(" ")
    assert split_words(text, DEFAULT) == expected
    assert sentences(tokenize(pa.array([text]), DEFAULT)) == [expected]


def test_white_space_splitting_can_keep_case_and_punctuation():
    assert split_words("SKU-1/a\u00a0C++", TokenizerConfig("whitespace", lowercase=False)) == ["SKU-1/a", "C++"]


@given(st.lists(st.none() | TRICKY), st.sampled_from(["words", "whitespace"]), st.booleans())
def test_batches_and_queries_agree(lines, split, lowercase):
    config = TokenizerConfig(split, lowercase)
    block = tokenize(pa.array(["sliced away", *lines], pa.string())[1:], config)
    assert sentences(block) == [split_words(line or "", config) for line in lines]


@given(TRICKY)
def test_composed_and_decomposed_text_agree_and_a_word_stays_itself(text):
    words = split_words(text, DEFAULT)
    assert split_words(unicodedata.normalize("NFD", text), DEFAULT) == words
    assert split_words(" ".join(words), DEFAULT) == words


def test_ready_tokens_are_exact():
    ids = pa.array([[1], [9007199254740992, None, 9007199254740993], None, []])[1:]
    assert sentences(ready_tokens(ids)) == [["9007199254740992", "9007199254740993"], [], []]
    assert sentences(ready_tokens(pa.array([["New York", "a\nb"]]))) == [["New York", "a\nb"]]
