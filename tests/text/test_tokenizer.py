import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import TokenizerConfig
from sgspark.errors import InputError
from sgspark.text import tokenizer
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import call_tokenizer, ready_tokens, split_words, tokenize
from tests.corpora import sentences_of

DEFAULT = TokenizerConfig()
TRICKY = st.text(
    st.sampled_from("aAΣσİ1 \t\n\r'’_-.\u0301\u00a0\u3000\u200d\u00ad\x1cकि") | st.characters(codec="utf-8")
)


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
    assert sentences_of(tokenize(pa.array([text]), DEFAULT)) == [expected]


def test_white_space_splitting_can_keep_case_and_punctuation():
    assert split_words("SKU-1/a\u00a0C++", TokenizerConfig("whitespace", lowercase=False)) == ["SKU-1/a", "C++"]


@pytest.mark.parametrize(
    ("config", "text", "words"),
    [
        (TokenizerConfig(pattern=r"[#@]?\w+"), "#Tag, @हिन्दी!", ["#tag", "@हिन्दी"]),
        (TokenizerConfig(pattern=r"[A-Z]+-(\d+)"), "see SKU-12", ["sku-12"]),
        (TokenizerConfig(pattern=r"[^|]*", lowercase=False), "New York||Rome", ["New York", "Rome"]),
        (TokenizerConfig(stop_words=("THE", "Don’t", "well-known")), "The well, don't", ["well"]),
    ],
)
def test_patterns_and_stop_words(config, text, words):
    assert split_words(text, config) == words
    assert sentences_of(tokenize(pa.array([text]), config)) == [words]


def test_stop_words_are_counted():
    tokenize(pa.array(["the cat", "The the"]), TokenizerConfig(stop_words=("the",)), accounts := Accounts())
    assert accounts.dropped_tokens == {"stop_word": 3}


def test_input_that_would_take_for_ever_is_refused(monkeypatch):
    monkeypatch.setattr(tokenizer, "PATTERN_SECONDS", 0.01)
    with pytest.raises(InputError, match="simplify"):
        tokenize(pa.array(["a" * 80]), TokenizerConfig(pattern="(a|aa)+[^a]"))
    with pytest.raises(InputError, match="combining marks"):
        tokenize(pa.array(["a" + "\u0301\u0316" * 100_000]), DEFAULT)


def test_a_users_function_gives_exact_tokens_and_its_faults_are_named():
    assert call_tokenizer(pa.array(["A b", None]), list).to_pylist() == [["A", "b"], []]
    for function, cause in ((str.lower, "one string"), (lambda text: [1], "TypeError"), (float, "ValueError")):
        with pytest.raises(InputError, match=f"failed on 'A b'.*{cause}"):
            call_tokenizer(pa.array(["A b"]), function)


def test_the_name_of_a_function_is_never_run():
    assert split_words("A, b", TokenizerConfig(function="os:abort")) == ["A,", "b"]


CONFIGS = st.builds(
    TokenizerConfig,
    split=st.sampled_from(["words", "whitespace"]),
    lowercase=st.booleans(),
    pattern=st.sampled_from([None, None, r"\w+ ?"]),
    stop_words=st.sampled_from([None, ("a", "Σ")]),
)


@given(st.lists(st.none() | TRICKY), CONFIGS)
def test_batches_and_queries_agree(lines, config):
    block = tokenize(pa.array(["sliced away", *lines], pa.string())[1:], config)
    assert sentences_of(block) == [split_words(line or "", config) for line in lines]


@given(TRICKY)
def test_composed_and_decomposed_text_agree_and_a_word_stays_itself(text):
    words = split_words(text, DEFAULT)
    assert split_words(unicodedata.normalize("NFD", text), DEFAULT) == words
    assert split_words(" ".join(words), DEFAULT) == words


def test_ready_tokens_are_exact():
    ids = pa.array([[1], [9007199254740992, None, 9007199254740993], None, []])[1:]
    assert sentences_of(ready_tokens(ids)) == [["9007199254740992", "9007199254740993"], [], []]
    assert sentences_of(ready_tokens(pa.array([["New York", "a\nb"]]))) == [["New York", "a\nb"]]
