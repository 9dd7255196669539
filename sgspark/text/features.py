"""The parts of a word or an item: its character n-grams, or its attributes. A part is known by a 64-bit key.

Models store those keys, so what this module computes is part of the file format.
"""

import math
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex
import xxhash

from sgspark.ragged import list_numbers, offsets_of, take_lists

WORD_START, WORD_END = 0x110000, 0x110001  # no character has these codes
HASH_FACTOR = np.uint64(0x9E3779B97F4A7C15)
_WORD_WITH_A_LETTER = regex.compile(r"\b\d*+\p{L}\w*")
_NUMBER = regex.compile(r"(?:\p{Sc} ?)?([-+]?\d{1,15}(?:[.,]\d+)?(?:e[-+]\d\d?)?)(?: ?\p{Sc})?")
_THOUSANDS_MARK = regex.compile(r"(?<=\d)([., ])(?=\d{3}(?:\1\d{3})*(?!\1)[.,]\d)")  # where decimals follow
_DATE = regex.compile(r"(\d{4}-\d\d)-\d\d(?:[ t].*)?")


class Features(NamedTuple):
    """Row r has the parts keys[offsets[r] : offsets[r + 1]]. The squares of its weights add up to 1 at most."""

    offsets: np.ndarray
    keys: np.ndarray  # uint64
    weights: np.ndarray  # float32


def ngram_features(words: Sequence[str], shortest: int, longest: int) -> Features:
    """The n-grams of characters of each word, between a mark for its start and one for its end."""
    lengths = np.fromiter(map(len, words), np.int64, len(words)) + 2
    ends = np.cumsum(lengths)
    text = "".join(f"<{word}>" for word in words) + " " * longest
    codes = np.frombuffer(text.encode("utf-32-le", "surrogatepass"), np.uint32).astype(np.uint64)
    codes[ends - lengths], codes[ends - 1] = WORD_START, WORD_END
    starts, sizes = len(text) - longest, np.arange(shortest, longest + 1)
    hashes, state = np.empty((starts, len(sizes)), np.uint64), np.ones(starts, np.uint64)
    for size in range(1, longest + 1):
        state = (state ^ (state >> np.uint64(29)) ^ codes[size - 1 :][:starts]) * HASH_FACTOR
        if size >= shortest:
            hashes[:, size - shortest] = state
    room = np.repeat(ends, lengths) - np.arange(starts)
    counts = (lengths[:, None] - sizes + 1).clip(min=0).sum(axis=1)
    weights = np.repeat((1 + counts.astype(np.float32)) ** -0.5, counts)  # the word itself is one more part
    return Features(np.append(0, np.cumsum(counts)), hashes[room[:, None] >= sizes], weights)


def attribute_features(table: pa.Table) -> Features:
    """Of a table whose cells are lists of strings. Each column weighs the same, however many parts it gives."""
    rows, keys, weights = [], [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        cells = column.combine_chunks()
        values = cells.flatten().dictionary_encode()
        parts = [[_key(name, part) for part in _parts_of(value)] for value in values.dictionary.to_pylist()]
        distinct = pa.array(parts, pa.large_list(pa.uint64()))
        offsets, found = take_lists(distinct.offsets.to_numpy(), distinct.values.to_numpy(), values.indices.to_numpy())
        rows.append(pc.list_parent_indices(cells).to_numpy()[list_numbers(offsets)])
        keys.append(found)
        weights.append((np.bincount(rows[-1]) * table.num_columns)[rows[-1]] ** -0.5)
    order = np.argsort(all_rows := np.concatenate(rows), kind="stable")
    return Features(
        offsets_of(all_rows, len(table)), np.concatenate(keys)[order], np.concatenate(weights, dtype=np.float32)[order]
    )


def _parts_of(value: str) -> list[str]:
    """A value as a category, and its words. A number is also its rough size, and a date is its month."""
    text = " ".join(unicodedata.normalize("NFKC", value).casefold().split())
    if found := _NUMBER.fullmatch(_THOUSANDS_MARK.sub("", text)):
        number = float(found[1].replace(",", "."))
        return [f"={number!r}", f"~{round(2 * math.asinh(2 * number))}"]
    if date := _DATE.fullmatch(text):
        return [f"={date[1]}"]
    words = list(dict.fromkeys(_WORD_WITH_A_LETTER.findall(text)))
    return words if not text or words == [text] else [f"={text}", *words]


def _key(column: str, part: str) -> int:
    return xxhash.xxh3_64_intdigest(f"{column}\0{part}".encode())
