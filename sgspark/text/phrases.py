"""A table of phrases, and the joining of their words in tokens. Counting, training and queries all go through it."""

import functools
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.io.checksums import FileDigest, read_table, write_table
from sgspark.io.location import Location
from sgspark.text.tokenizer import Tokens, ready_tokens

PHRASES = "phrases.parquet"
JOINER = "_"
_TEXT = pa.large_string()
SCHEMA = pa.schema([("pass", pa.int32()), ("first", _TEXT), ("second", _TEXT), ("count", pa.int64()), ("score", "f8")])


def adjacent_pairs(block: Tokens) -> tuple[np.ndarray, np.ndarray]:
    """The place of every token that has a next one in its sentence, and the two ids packed in an int64."""
    has_next = np.ones(len(block.ids) + 1, bool)
    has_next[block.offsets] = False
    places = np.flatnonzero(has_next[1:])
    return places, _pack(block.ids[places], block.ids[places + 1])


def _pack(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return first.astype(np.int64) << 32 | second


def spell_phrases(words: pa.Array, pairs: np.ndarray) -> pa.Array:
    """The phrase, such as `new_york`, for each packed pair of ids."""
    return pc.binary_join_element_wise(
        words.take(pairs >> 32), words.take(pairs & 0xFFFFFFFF), pa.scalar(JOINER, _TEXT)
    )


class Phrases:
    def __init__(self, table: pa.Table) -> None:
        self.table = table  # as in SCHEMA. A later pass joins what earlier ones have made.

    def join(self, block: Tokens) -> Tokens:
        for ids, pairs in self._passes:
            block = _join(block, ids, pairs)
        return block

    def join_words(self, words: Sequence[str]) -> list[str]:
        if len(words) < 2:
            return list(words)
        block = self.join(ready_tokens(pa.array([words], pa.list_(_TEXT))))
        return block.words.take(block.ids).to_pylist()

    def without(self, words: pa.Array) -> tuple["Phrases", pa.Array]:
        """Remove the phrases that are or contain any of `words`. Also returns `words` plus the removed phrases."""
        table = self.table
        while True:  # a removed phrase may itself be part of a longer one
            first, second = (table[name].cast(_TEXT) for name in ("first", "second"))
            joined = pc.binary_join_element_wise(first, second, pa.scalar(JOINER, _TEXT))
            is_removed = functools.reduce(pc.or_, (pc.is_in(part, words) for part in (first, second, joined)))
            if not pc.any(is_removed).as_py():
                return Phrases(table), words
            table, words = (
                table.filter(pc.invert(is_removed)),
                pa.concat_arrays([words, *joined.filter(is_removed).chunks]),
            )

    @functools.cached_property
    def _passes(self) -> list[tuple[dict[str, int], np.ndarray]]:
        """For each pass, a number for each of its words, and its phrases as sorted pairs of those."""
        passes = []
        for number in sorted(pc.unique(self.table["pass"]).to_pylist()):
            rows = self.table.filter(pc.equal(self.table["pass"], number))
            words = pa.concat_arrays([*rows["first"].chunks, *rows["second"].chunks]).dictionary_encode()
            first, second = words.indices.to_numpy().reshape(2, -1)
            numbers = {word: index for index, word in enumerate(words.dictionary.to_pylist())}
            passes.append((numbers, np.sort(_pack(first, second))))
        return passes


def read_phrases(folder: Location, digest: FileDigest | None) -> Phrases | None:
    return Phrases(read_table(folder / PHRASES, digest)) if digest else None


def write_phrases(folder: Location, phrases: Phrases | None) -> FileDigest | None:
    return write_table(folder / PHRASES, phrases.table) if phrases else None


def _join(block: Tokens, numbers: dict[str, int], phrases: np.ndarray) -> Tokens:
    """From left to right: a word that has ended a phrase does not begin the next."""
    renumbered = np.array([numbers.get(word, -1) for word in block.words.to_pylist()], np.int32)[block.ids]
    places, pairs = adjacent_pairs(block._replace(ids=renumbered))
    places, pairs = places[pairs >= 0], pairs[pairs >= 0]
    places = places[pc.is_in(pairs, pa.array(phrases)).to_numpy(zero_copy_only=False)]
    # Where matches overlap, as in `a a a`, every second one is joined.
    overlap_start = np.maximum.accumulate(np.where(np.diff(places, prepend=-2) > 1, places, 0))
    places = places[(places - overlap_start) % 2 == 0]

    joined, phrase_numbers = np.unique(_pack(block.ids[places], block.ids[places + 1]), return_inverse=True)
    ids = block.ids.copy()
    ids[places] = len(block.words) + phrase_numbers
    ids = np.delete(ids, places + 1)
    words = pa.concat_arrays([block.words, spell_phrases(block.words, joined)])
    # A word may now stand only inside phrases, and the text may have had a phrase's spelling already.
    used = np.bincount(ids, minlength=len(words)) > 0
    distinct = words.filter(used).dictionary_encode()
    if len(ids):
        new_ids = distinct.indices.to_numpy()[np.cumsum(used) - 1]
        ids = new_ids[ids]
    return Tokens(distinct.dictionary, ids, block.offsets - np.searchsorted(places, block.offsets), block.accounts)
