"""Sentences as vocabulary ids, each with a key that gives it its place in the shuffle and seeds its draws.

A key hashes the seed, the sentence's content and its number among identical sentences. So it owes nothing to files,
partitions or tasks, and yet identical sentences get different keys. Numbering them takes two shuffles:

    encode ─ by content hash ─► number_copies ─ by key ─► in_order

Copies travel as one row with a count until they are numbered, so a sentence repeated a billion times is no hot spot.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import SamplingConfig
from sgspark.data.word_index import WordIndex
from sgspark.hashing import hash_lists, mix_each
from sgspark.ragged import cut_lists, locate_items
from sgspark.text.tokenizer import Tokens

BATCH_TOKENS = 1 << 24


class Sentences(NamedTuple):
    keys: np.ndarray  # uint64 [n], rising
    ids: np.ndarray  # int32
    offsets: np.ndarray  # int64 [n + 1]

    def in_groups(self, tokens: int, weights: np.ndarray | None = None) -> list["Sentences"]:
        """Consecutive whole sentences, of about so many `tokens` each. One of sentence s counts `weights[s]` times."""
        keys, ids, offsets = self
        ends = offsets if weights is None else np.append(0, np.cumsum(np.diff(offsets) * weights))
        cuts = np.unique(np.append(np.searchsorted(ends, np.arange(0, ends[-1], tokens)), len(keys)))
        return [
            Sentences(keys[a:b], ids[offsets[a] : offsets[b]], offsets[a : b + 1] - offsets[a])
            for a, b in itertools.pairwise(cuts)
        ]


def known_sentences(blocks: Sequence[Tokens], vocabulary: WordIndex) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each block, the ids of its tokens that are in `vocabulary`, and its sentences' offsets among them."""
    for block in blocks:
        ids = vocabulary.find(block.words)[block.ids]
        unknown = np.flatnonzero(ids < 0)
        yield np.delete(ids, unknown), block.offsets - np.searchsorted(unknown, block.offsets)


def encode(blocks: Sequence[Tokens], vocabulary: WordIndex, config: SamplingConfig) -> pa.Table:
    """Distinct sentences of two or more known words, as columns `key` (the content hash), `ids` and `copies`."""
    tables = []
    for ids, sentence_offsets in known_sentences(blocks, vocabulary):
        _, offsets = cut_lists(sentence_offsets, longest_piece(config))
        sentences = pa.LargeListArray.from_arrays(offsets, ids)
        columns = {
            "key": hash_lists(ids, offsets, config.seed),
            "ids": sentences,
            "copies": np.ones(len(sentences), int),
        }
        tables.append(pa.table(columns).filter(np.diff(offsets) > 1))
    return _fold_copies(pa.concat_tables(tables))


def longest_piece(config: SamplingConfig) -> int:
    """A longer sentence is cut into equal pieces. At this length, under 0.5% of its pairs would have crossed a cut."""
    return max(1000, 200 * config.reach)


def _fold_copies(table: pa.Table) -> pa.Table:
    keys, first, inverse = np.unique(table["key"].to_numpy(), return_index=True, return_inverse=True)
    copies = np.zeros(len(keys), np.int64)
    np.add.at(copies, inverse, table["copies"].to_numpy())
    return pa.table({"key": keys, "ids": table["ids"].take(first), "copies": copies})


def number_copies(tables: Sequence[pa.Table]) -> Iterator[pa.Table]:
    """Given every row of some content hashes, tables of `key` and `ids` with a row for each copy."""
    distinct = _fold_copies(pa.concat_tables(tables))
    copies = distinct["copies"].to_numpy()
    row_ends = np.append(0, np.cumsum(copies))
    token_ends = np.append(0, np.cumsum(copies * pc.list_value_length(distinct["ids"]).to_numpy()))
    cuts = np.interp(np.arange(0, token_ends[-1], BATCH_TOKENS), token_ends, row_ends).astype(np.int64)
    for start, stop in itertools.pairwise([*cuts, row_ends[-1]]):
        row, number = locate_items(copies, start, stop)
        yield pa.table({"key": mix_each(distinct["key"].to_numpy()[row], number), "ids": distinct["ids"].take(row)})


def in_order(tables: Sequence[pa.Table]) -> Sentences:
    table = pa.concat_tables(tables).sort_by("key")
    ids = table["ids"].combine_chunks()
    return Sentences(table["key"].to_numpy(), ids.flatten().to_numpy(), ids.offsets.to_numpy())
