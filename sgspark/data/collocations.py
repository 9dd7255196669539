"""Finding phrases: exact counts of words and of adjacent pairs, and the scores of the pairs.

A table of terms has columns `word`, `count` and `cut`. A pair is spelled as its phrase would be, and its `cut` is the
length of its first word; a word's is 0. Terms of one spelling are counted as one, since they would become one token.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import PhrasesConfig
from sgspark.text.phrases import JOINER, SCHEMA, adjacent_pairs, spell_phrases
from sgspark.text.tokenizer import Tokens


class Terms(NamedTuple):
    """Of one range of spellings."""

    distinct: int
    words: pa.Table  # those that reach the minimum count
    pairs: pa.Table  # likewise, with a row for each way in which a spelling was cut


def count_terms(block: Tokens) -> pa.Table:
    pairs, counts = np.unique(adjacent_pairs(block)[1], return_counts=True)
    lengths = pc.utf8_length(block.words).to_numpy().astype(np.int32)
    words = pa.table({"word": block.words, "count": block.counts(), "cut": np.zeros_like(lengths)})
    joined = pa.table({"word": spell_phrases(block.words, pairs), "count": counts, "cut": lengths[pairs >> 32]})
    return pa.concat_tables([words, joined])


def total_terms(tables: Sequence[pa.Table], min_count: int) -> Terms:
    """`tables` must hold every row of their spellings."""
    table = pa.concat_tables(tables)
    words = table["word"].combine_chunks().dictionary_encode()
    term, counts = words.indices.to_numpy(), np.zeros(len(words.dictionary), np.int64)
    np.add.at(counts, term, table["count"].to_numpy())
    frequent = counts[term] >= min_count
    term, cut = np.divmod(np.unique(term[frequent].astype(np.int64) << 32 | table["cut"].to_numpy()[frequent]), 1 << 32)
    kept = pa.table({"word": words.dictionary.take(term), "count": counts[term], "cut": cut})
    return Terms(len(counts), kept.filter(cut == 0), kept.filter(cut > 0))


def choose_phrases(
    pairs: pa.Table, words: pa.Table, distinct: int, tokens: int, number: int, config: PhrasesConfig
) -> pa.Table:
    """Those `pairs` that score above the threshold, given all frequent `words` and the number of `distinct` terms."""
    cuts = list(zip(pairs["word"].to_pylist(), pairs["cut"].to_pylist(), strict=True))
    halves = [word[:cut] for word, cut in cuts] + [word[cut + len(JOINER) :] for word, cut in cuts]
    both = pa.array(halves, pa.large_string())
    counts = words["count"].take(pc.index_in(both, words["word"].combine_chunks())).cast(pa.float64(), safe=False)
    (first, second), count = counts.to_numpy().reshape(2, -1), pairs["count"].to_numpy()
    with np.errstate(divide="ignore", invalid="ignore"):
        if config.score == "npmi":  # Bouma, 2009
            score = np.log(count / tokens / (first / tokens * (second / tokens))) / -np.log(count / tokens)
        else:  # Mikolov et al., 2013, scaled as gensim scales it
            score = (count - config.min_count) / (first * second) * distinct
    columns = [np.full(len(cuts), number, np.int32), both[: len(cuts)], both[len(cuts) :], count, score]
    return pa.table(columns, schema=SCHEMA).filter(score > config.effective_threshold)
