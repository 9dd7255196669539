"""From lines of text to triples: encoding, identity, order and the draws."""

import collections
import itertools

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sgspark.config import SamplingConfig, TokenizerConfig
from sgspark.data import sentences
from sgspark.data.drawing import Drawer
from sgspark.data.sampling import SamplingTables
from sgspark.data.word_index import WordIndex
from sgspark.text.tokenizer import tokenize


def draw(blocks, words, counts=None, epoch=0, group=10**6, **settings):
    """(center, contexts, negatives) as words, from blocks of lines that are each encoded as a task of their own."""
    config = SamplingConfig(**{"sample": 0} | settings)
    vocabulary = WordIndex.of(pa.array(list(words), pa.large_string()))
    encoded = [
        sentences.encode([tokenize(pa.array(b, pa.string()), TokenizerConfig())], vocabulary, config) for b in blocks
    ]
    if not (numbered := list(sentences.number_copies(encoded))):
        return []
    drawer = Drawer(SamplingTables.of(np.array(counts or [1] * len(words)), config), config)
    return [
        (words[center], [words[i] for i in batch.contexts[start:stop]], [words[i] for i in negatives])
        for batch in (drawer.draw(part, epoch) for part in sentences.in_order(numbered).in_groups(group))
        for center, (start, stop), negatives in zip(
            batch.centers, itertools.pairwise(batch.offsets), batch.negatives, strict=True
        )
    ]


def pairs(triples):
    return collections.Counter(center + context for center, contexts, _ in triples for context in contexts)


def test_windows_stay_inside_a_sentence():
    assert pairs(draw([["a b", "c d", "a"]], "abcd")) == {"ab": 1, "ba": 1, "cd": 1, "dc": 1}


def test_unknown_and_subsampled_words_go_before_windows():
    assert pairs(draw([["a unknown b"]], "ab", window=1)) == {"ab": 1, "ba": 1}
    assert pairs(draw([["a z z b"]], "abz", [1, 1, 10**12], window=1, sample=1e-11)) == {"ab": 1, "ba": 1}


def test_the_tail_of_a_long_line_is_trained():
    triples = draw([["f " * 30_000 + "p q " * 200 + "f"]], "fpq")
    assert collections.Counter(center for center, _, _ in triples) == {"f": 30_001, "p": 200, "q": 200}


def test_half_widths_are_uniform():
    found = pairs(draw([["a b c d e f"] * 8000], "abcdef", window=4))
    assert [found["a" + word] / 8000 for word in "bcdef"] == pytest.approx([1, 0.75, 0.5, 0.25, 0], abs=0.02)


def test_kept_tokens_and_negatives_follow_their_tables():
    triples = draw([["a b c"] * 20_000], "abc", [81, 16, 1], sample=0.2)
    ratio = 0.2 * 98 / 81
    assert sum(center == "a" for center, _, _ in triples) / 20_000 == pytest.approx(ratio**0.5 + ratio, abs=0.01)
    drawn = collections.Counter(word for _, _, negatives in triples for word in negatives)
    assert [drawn[word] / drawn.total() for word in "abc"] == pytest.approx([27 / 36, 8 / 36, 1 / 36], abs=0.003)


def test_identical_sentences_get_their_own_draws_and_places():
    triples = draw([["a b"] * 500 + ["c d"] * 500], "abcdefghij", negatives=12)
    assert len({tuple(negatives) for _, _, negatives in triples}) == 2000
    assert 400 < sum(center in "ab" for center, _, _ in triples[:1000]) < 600


def test_draws_are_fresh_for_each_epoch_and_seed():
    runs = [draw([["a b c d"] * 5], "abcd", **options) for options in ({}, {}, {"epoch": 1}, {"seed": 2})]
    assert runs[0] == runs[1] != runs[2] != runs[3] != runs[0]


def test_batch_sizes_change_nothing(monkeypatch):
    lines = ["a b c"] * 300 + ["c a"] * 7
    expected = draw([lines], "abc")
    monkeypatch.setattr(sentences, "BATCH_TOKENS", 50)
    assert draw([lines], "abc", group=8) == expected


@given(st.lists(st.text("abx", max_size=6).map(" ".join), min_size=1), st.randoms(), st.integers(1, 4))
def test_triples_owe_nothing_to_the_order_or_partitions_of_the_input(lines, random, parts):
    triples = draw([lines], "ab")
    known = [len(line.replace("x", "").split()) for line in lines]
    assert len(triples) == sum(length for length in known if length > 1)
    random.shuffle(lines)
    assert draw([lines[i::parts] for i in range(parts)], "ab") == triples


@given(st.lists(st.integers(0, 40), min_size=1, max_size=5), st.integers(1, 30), st.integers(1, 4))
def test_every_token_is_a_center_whose_contexts_are_a_window_around_it(lengths, window, k):
    lines = [[f"s{s}w{w}" for w in range(length)] for s, length in enumerate(lengths)]
    words = ["a", "b", *itertools.chain(*lines)]
    triples = draw([[" ".join(line) for line in lines]], words, window=window, negatives=k)
    places = {word: (line, i) for line in lines for i, word in enumerate(line) if len(line) > 1}
    assert sorted(center for center, _, _ in triples) == sorted(places)
    for center, contexts, negatives in triples:
        line, i = places[center]
        assert contexts in [line[max(0, i - r) : i] + line[i + 1 : i + 1 + r] for r in range(1, window + 1)]
        assert len(negatives) == k


def test_every_item_of_a_basket_is_a_context_of_every_other():
    words = [f"w{i}" for i in range(1200)]
    triples = draw([[" ".join(words), "w0 w1"]], words, baskets=True, window=1)
    expected = [(word, [other for other in words if other != word]) for word in words] + [
        ("w0", ["w1"]),
        ("w1", ["w0"]),
    ]
    assert sorted((center, contexts) for center, contexts, _ in triples) == sorted(expected)


def test_an_item_of_a_large_basket_draws_a_few_of_the_others_evenly():
    words = list("abcdefghijklm")
    triples = draw([[" ".join(words)] * 3000 + ["a b c"]], words, baskets=True, basket_contexts=5)
    assert collections.Counter(len(set(contexts) - {center}) for center, contexts, _ in triples) == {5: 39000, 2: 3}
    assert list(pairs(triples).values()) == pytest.approx([3000 * 5 / 12] * (13 * 12), rel=0.1)
