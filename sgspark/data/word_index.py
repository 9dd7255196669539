"""A hash table from words to their ids, in three flat arrays that many processes can share as one memory map.

Arrow's own look-up would build a table several times as large, in every task and for every batch.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.data.triples import read_only
from sgspark.hashing import hash_words, text_and_bounds, u64, wide_product
from sgspark.jit import jit

ABSENT = -1
SLOTS_PER_WORD = 2


class WordIndex(NamedTuple):
    text: np.ndarray  # uint8: the words end to end
    bounds: np.ndarray  # int64 [words + 1]
    slots: np.ndarray  # int32: each word's id, in the first free slot from the one that its hash names

    @classmethod
    def of(cls, words: pa.Array | pa.ChunkedArray) -> "WordIndex":
        words = _one_array(words)
        slots = np.full(SLOTS_PER_WORD * len(words) + 1, ABSENT, np.int32)
        _insert(hash_words(words), slots)
        return cls(*text_and_bounds(words), slots)

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def find(self, words: pa.Array | pa.ChunkedArray) -> np.ndarray:
        """The id of each of `words`, or -1."""
        words = _one_array(words)
        return _find(*map(read_only, (*self, *text_and_bounds(words), hash_words(words))))


def _one_array(words: pa.Array | pa.ChunkedArray) -> pa.Array:
    words = words.cast(pa.large_string())
    if not isinstance(words, pa.ChunkedArray):
        return words
    return words.chunk(0) if words.num_chunks == 1 else words.combine_chunks()


@jit
def _insert(hashes: np.ndarray, slots: np.ndarray) -> None:
    for word in range(len(hashes)):
        slot = np.int64(wide_product(hashes[word], u64(len(slots)))[0])
        while slots[slot] != ABSENT:
            slot = (slot + 1) % len(slots)
        slots[slot] = word


@jit
def _find(text, bounds, slots, asked_text, asked_bounds, hashes):  # type: ignore[no-untyped-def]
    ids = np.empty(len(hashes), np.int32)
    for i in range(len(hashes)):
        slot = np.int64(wide_product(hashes[i], u64(len(slots)))[0])
        start, size = asked_bounds[i], asked_bounds[i + 1] - asked_bounds[i]
        while slots[slot] != ABSENT:
            word = slots[slot]
            if bounds[word + 1] - bounds[word] == size:
                same = 0
                while same < size and text[bounds[word] + same] == asked_text[start + same]:
                    same += 1
                if same == size:
                    break
            slot = (slot + 1) % len(slots)
        ids[i] = slots[slot]
    return ids
