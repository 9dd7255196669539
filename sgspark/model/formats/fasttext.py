"""fastText's own binary models. Damage raises ValueError.

A file holds the settings, the words, and a matrix with a row for each word and then for each bucket of hashed n-grams.
A word's vector is the mean of its own row, if it has one, and of its n-grams' rows.
"""

import struct
from collections.abc import Sequence
from typing import BinaryIO, NamedTuple

import numpy as np

from sgspark.ragged import offsets_of, weighted_sums
from sgspark.text.features import Features

MAGIC = struct.pack("<i", 793712314)
END_OF_LINE = "</s>"  # a word with no n-grams
FNV_START, FNV_FACTOR = np.uint32(2166136261), np.uint32(16777619)
BLOCK_WORDS = 1 << 14
SUPERVISED = 3


class FastText(NamedTuple):
    words: list[bytes]
    counts: np.ndarray
    rows: np.ndarray  # of the words, and then of the buckets
    lengths: tuple[int, int]
    buckets: int  # 0 if it has no n-grams


def read(stream: BinaryIO) -> FastText:
    def take(layout: str) -> tuple[int, ...]:
        if len(data := stream.read(size := struct.calcsize(layout))) < size:
            raise ValueError("it is cut short")
        return struct.unpack(layout, data)

    if stream.read(4) != MAGIC:
        raise ValueError("it does not start as fastText's models do")
    version, dim, *_, kind, buckets, shortest, longest, _, _ = take("<13id")
    entries, words, _, _, pruned = take("<3i2q")
    spellings, counts = [], []
    for _ in range(entries):
        word = bytearray()
        while (byte := stream.read(1)) not in (b"\0", b""):
            word += byte
        spellings.append(bytes(word))
        counts.append(take("<qb")[0])
    if pruned >= 0 or take("<?")[0]:
        raise ValueError("it is quantized, so export its .vec from fastText and import that")
    if take("<2q") != (words + buckets, dim):
        raise ValueError("its matrix does not match its words")
    rows = np.empty((words + buckets, dim), "<f4")
    for block in np.array_split(rows, 1 + len(rows) // BLOCK_WORDS):
        if stream.readinto(block.data.cast("B")) < block.nbytes:  # type: ignore[attr-defined]
            raise ValueError("it is cut short")
    has_ngrams = longest > 0 and not (version == 11 and kind == SUPERVISED)
    return FastText(
        spellings[:words], np.array(counts[:words]), rows, (max(1, shortest), longest), buckets * has_ngrams
    )


def word_vectors(model: FastText, words: Sequence[str], rows: np.ndarray) -> np.ndarray:
    """Of `words`, which have these `rows`."""
    vectors = model.rows[rows]
    for start in range(0, len(words) if model.buckets else 0, BLOCK_WORDS):
        block = slice(start, start + BLOCK_WORDS)
        features = bucket_features(words[block], *model.lengths, model.buckets)
        means = weighted_sums(model.rows[len(model.words) :], features.offsets, features.keys, features.weights)
        vectors[block] = means + (vectors[block] - means) / (1 + np.diff(features.offsets))[:, None]
    return vectors


def bucket_features(words: Sequence[str], shortest: int, longest: int, buckets: int) -> Features:
    """The buckets of each word's n-grams, by FNV-1a over their UTF-8 bytes taken as signed."""
    marked = [b"" if word == END_OF_LINE else f"<{word}>".encode(errors="surrogatepass") for word in words]
    text = np.frombuffer(b"".join(marked), np.int8)
    starts = np.append(np.flatnonzero(text & -0x40 != -0x80), len(text))  # of characters
    word_ends = np.searchsorted(starts, np.cumsum([len(word) for word in marked]))
    first = np.arange(len(starts) - 1)
    word, state = np.searchsorted(word_ends, first, side="right"), np.full(len(first), FNV_START)
    rows, keys = [], []
    for size in range(1, longest + 1):
        fits = first + size <= word_ends[word]
        first, word, state = first[fits], word[fits], state[fits]
        for byte in range(4):
            at = starts[first + size - 1] + byte
            has_byte = at < starts[first + size]
            state[has_byte] = (state[has_byte] ^ text[at[has_byte]].astype(np.uint32)) * FNV_FACTOR
        is_mark = (size == 1) & (np.isin(first, np.append(0, word_ends)) | (first + 1 == word_ends[word]))
        if size >= shortest:
            rows.append(word[~is_mark])
            keys.append(state[~is_mark] % np.uint32(buckets))
    order = np.argsort(all_rows := np.concatenate(rows), kind="stable")
    weights = (1 / np.bincount(all_rows)[all_rows[order]]).astype(np.float32)
    return Features(offsets_of(all_rows, len(words)), np.concatenate(keys)[order].astype(np.uint64), weights)
