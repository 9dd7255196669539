"""The one definition of a word, for counting, encoding and queries alike."""

import unicodedata
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from sgspark.config import TokenizerConfig

# A word starts with a letter or digit and takes its marks along. An apostrophe, an underscore or a zero-width joiner
# or non-joiner belongs to it only between two such runs.
_RUN = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*+"
_WORD = {"words": rf"{_RUN}(?:['_]{_RUN}|[\u200c\u200d]++[\p{{L}}\p{{N}}\p{{M}}]++)*+", "whitespace": r"\S++"}
_WORD_OR_BREAK = {split: regex.compile(rf"{word}|\n") for split, word in _WORD.items()}
# Soft hyphens, word joiners, byte-order marks and direction marks: invisible, and no part of a spelling.
_INVISIBLE = regex.compile(r"[\u00ad\u2060\ufeff\p{Bidi_Control}]")


class Tokens(NamedTuple):
    """A block of sentences, encoded against its own small dictionary."""

    words: pa.Array  # large_string, distinct
    ids: np.ndarray  # int32 positions in `words`
    offsets: np.ndarray  # int64: sentence s is ids[offsets[s] : offsets[s + 1]]

    @property
    def sentences(self) -> int:
        return int(np.count_nonzero(np.diff(self.offsets)))

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.ids.nbytes + self.offsets.nbytes

    def counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=len(self.words))


def split_words(text: str, config: TokenizerConfig) -> list[str]:
    return [word for word in _words_and_breaks(text, config) if word != "\n"]


def _words_and_breaks(text: str, config: TokenizerConfig) -> list[str]:
    text = _INVISIBLE.sub("", text)
    if config.lowercase:
        text = text.lower().replace("i\u0307", "i")  # Python lower-cases İ to an i with a second dot
    if config.split == "words":
        text = text.replace("\u2019", "'")
    return _WORD_OR_BREAK[config.split].findall(unicodedata.normalize("NFC", text))


def tokenize(sentences: pa.Array, config: TokenizerConfig) -> Tokens:
    """`split_words` for a whole array of strings.

    Arrow cuts them at ASCII white space, which no rule looks across, and finds the distinct pieces. Those are a few
    percent of the text. They alone take the slow Unicode steps, all in one string, and Arrow puts their words back.
    """
    pieces = ready_tokens(pc.ascii_split_whitespace(sentences))
    joined = pc.binary_join(_lists([0, len(pieces.words)], pieces.words), pa.scalar("\n", pa.large_string()))
    found = pa.array(_words_and_breaks(joined[0].as_py() + "\n", config), pa.large_string())
    is_word = pc.not_equal(found, "\n")
    breaks = np.flatnonzero(~is_word.to_numpy(zero_copy_only=False))
    words = found.filter(is_word).dictionary_encode()
    words_of_piece = _lists(np.append(0, breaks - np.arange(len(breaks))), words.indices)
    expanded = words_of_piece.take(pieces.ids)
    return Tokens(words.dictionary, expanded.flatten().to_numpy(), expanded.offsets.to_numpy()[pieces.offsets])


def ready_tokens(sentences: pa.Array) -> Tokens:
    """An array of token lists, taken as they are. Integers become their decimal text, and nulls are left out."""
    tokens = sentences.flatten()
    offsets = np.append(0, np.cumsum(pc.list_value_length(sentences).fill_null(0).to_numpy(), dtype=np.int64))
    if tokens.null_count:
        offsets = np.append(0, np.cumsum(tokens.is_valid().to_numpy(zero_copy_only=False)))[offsets]
        tokens = tokens.drop_null()
    encoded = tokens.dictionary_encode()
    return Tokens(encoded.dictionary.cast(pa.large_string()), encoded.indices.to_numpy(), offsets)


def _lists(offsets: np.ndarray | list[int], values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), values)
