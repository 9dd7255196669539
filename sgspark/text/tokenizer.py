"""The one definition of a word, for counting, encoding and queries alike."""

import functools
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import regex

from sgspark.config import TokenizerConfig
from sgspark.errors import InputError
from sgspark.text.accounts import Accounts
from sgspark.text.item_lines import items_of, split_items
from sgspark.text.list_text import holds_lists, list_items, parse_lists

PATTERN_SECONDS = 20  # for one row
SAMPLE_ROWS = 500  # of a block, to tell how its rows are written
SAMPLE_CHARACTERS = 1 << 18
MAX_MARKS = 1000  # consecutive combining marks. Unicode normalization is quadratic in their number

# A word starts with a letter or digit and takes its marks along. An apostrophe, an underscore or a zero-width joiner
# or non-joiner belongs to it only between two such runs.
_LETTERS = r"[\p{L}\p{N}][\p{L}\p{N}\p{M}]*+"
_WORD = {"words": rf"{_LETTERS}(?:['_]{_LETTERS}|[\u200c\u200d]++[\p{{L}}\p{{N}}\p{{M}}]++)*+", "whitespace": r"\S++"}
_WORD_OR_BREAK = {split: regex.compile(rf"{word}|\n") for split, word in _WORD.items()}
# Soft hyphens, word joiners, byte-order marks and direction marks: invisible, and no part of a spelling.
_INVISIBLE = regex.compile(r"[\u00ad\u2060\ufeff\p{Bidi_Control}]")
_TOO_MANY_MARKS = regex.compile(rf"(?<!\p{{M}})\p{{M}}{{{MAX_MARKS + 1}}}")


class Tokens(NamedTuple):
    """A block of sentences, encoded against its own small dictionary."""

    words: pa.Array  # large_string, distinct
    ids: np.ndarray  # int32 positions in `words`
    offsets: np.ndarray  # int64: sentence s is ids[offsets[s] : offsets[s + 1]]
    accounts: Accounts | None = None  # what was read and dropped on the way to this block

    @property
    def sentences(self) -> int:
        return int(np.count_nonzero(np.diff(self.offsets)))

    @property
    def nbytes(self) -> int:
        return self.words.nbytes + self.ids.nbytes + self.offsets.nbytes

    def counts(self) -> np.ndarray:
        return np.bincount(self.ids, minlength=len(self.words))


def split_words(text: str, config: TokenizerConfig) -> list[str]:
    """The tokens of one text. A user's tokenizer function is never stored, so its models split at white space."""
    stop_words = _stop_words(config)
    return [word for word in _all_words(text, config) if word not in stop_words]


def _all_words(text: str, config: TokenizerConfig) -> list[str]:
    if config.function:
        return text.split()
    if not config.pattern:
        if holds_lists([text]):
            return list(filter(None, list_items(text) or ()))
        if config.split == "items":
            return list(filter(None, (_normalized(item, config) for item in items_of(text))))
        return [word for word in _words_and_line_breaks(text, config) if word != "\n"]
    pattern, text = _compiled(config.pattern, config.lowercase), _normalized(text, config)
    try:
        if pattern.groups:
            matches = [found[0] for found in pattern.finditer(text, timeout=PATTERN_SECONDS)]
        else:
            matches = pattern.findall(text, timeout=PATTERN_SECONDS)
        return list(filter(None, map(str.strip, matches) if config.trim else matches))
    except TimeoutError:
        raise InputError(
            f"the pattern {config.pattern!r} took over {PATTERN_SECONDS} s on {text[:40]!r}: simplify its repeats"
        ) from None


@functools.lru_cache(8)
def _compiled(pattern: str, lowercase: bool) -> regex.Pattern:
    """Ignores case if the text is lower-cased first, since `[A-Z]` would then match nothing."""
    return regex.compile(pattern, regex.IGNORECASE if lowercase else 0)


@functools.lru_cache(8)
def _stop_words(config: TokenizerConfig) -> frozenset[str]:
    """The stop words, normalized as tokens are. One that the tokenizer would cut in two is left out."""
    if config.split == "items" and not (config.pattern or config.function):
        return frozenset(_normalized(word, config) for word in config.stop_words or ())
    spellings = (_all_words(word, config) for word in config.stop_words or ())
    return frozenset(words[0] for words in spellings if len(words) == 1)


def _normalized(text: str, config: TokenizerConfig) -> str:
    if text.isascii():
        return text.lower() if config.lowercase else text
    text = _INVISIBLE.sub("", text)
    if config.lowercase:
        text = text.lower().replace("i\u0307", "i")  # Python lower-cases İ to an i with a second dot
    if config.split == "words":
        text = text.replace("\u2019", "'")
    return unicodedata.normalize("NFC", text)


def _words_and_line_breaks(text: str, config: TokenizerConfig) -> list[str]:
    return _WORD_OR_BREAK[config.split].findall(_normalized(text, config))


def tokenize(sentences: pa.Array, config: TokenizerConfig, accounts: Accounts | None = None) -> Tokens:
    """`split_words` for a whole array of strings."""
    if config.pattern or config.function:
        _check_marks(sentences)
        words = [_all_words(text or "", config) for text in sentences.to_pylist()]
        block = ready_tokens(pa.array(words, pa.large_list(pa.large_string())))
    elif holds_lists(sample := sample_of(sentences)):
        block = ready_tokens(parse_lists(sentences, skip_malformed=False), accounts)
    elif config.split == "items":
        block = _normalize_words(ready_tokens(split_items(sentences, sample)), config)
    else:
        block = _tokenize_pieces(sentences, config)
    return drop_stop_words(block, list(_stop_words(config)), accounts or Accounts())


def sample_of(texts: pa.Array) -> list[str]:
    """Rows from all over `texts`, as many as fit in `SAMPLE_CHARACTERS`, and at least one."""
    texts = texts.drop_null()
    spread = texts.take(np.arange(0, len(texts), 1 + len(texts) // SAMPLE_ROWS))
    ends = np.cumsum(pc.binary_length(spread).to_numpy())
    return spread[: 1 + np.searchsorted(ends, SAMPLE_CHARACTERS)].to_pylist()


def _normalize_words(block: Tokens, config: TokenizerConfig) -> Tokens:
    if not config.lowercase and pc.all(pc.string_is_ascii(block.words), min_count=0).as_py():
        return block
    _check_marks(block.words)
    spellings = [_normalized(word, config) or None for word in block.words.to_pylist()]
    return ready_tokens(_lists(block.offsets, pa.array(spellings, pa.large_string()).take(block.ids)))


def _check_marks(texts: pa.Array) -> None:
    for text in texts.filter(pc.greater(pc.binary_length(texts), 2 * MAX_MARKS)).to_pylist():
        if not text.isascii() and _TOO_MANY_MARKS.search(_INVISIBLE.sub("", text)):
            raise InputError(f"{text[:20]!a} has over {MAX_MARKS:,} combining marks in a row: leave that text out")


def _tokenize_pieces(sentences: pa.Array, config: TokenizerConfig) -> Tokens:
    """Arrow cuts the text at ASCII white space, which no rule looks across, and finds the distinct pieces.

    Those are a few percent of it, and a piece of lower-case ASCII letters and digits is a word as it stands. The rest
    alone take the slow Unicode steps, all in one string, and Arrow puts their words back.
    """
    pieces = ready_tokens(pc.ascii_split_whitespace(sentences))
    is_ready = pc.and_(pc.ascii_is_alnum(pieces.words), pc.ascii_is_lower(pieces.words)).to_numpy(zero_copy_only=False)
    if is_ready.all():
        return pieces
    ready, rest = pieces.words.filter(is_ready), pieces.words.filter(~is_ready)
    _check_marks(rest)
    joined = pc.binary_join(_lists([0, len(rest)], rest), pa.scalar("\n", pa.large_string()))
    found = pa.array(_words_and_line_breaks(joined[0].as_py() + "\n", config), pa.large_string())
    is_word = pc.not_equal(found, "\n")
    breaks = np.flatnonzero(~is_word.to_numpy(zero_copy_only=False))
    words = pa.concat_arrays([ready, found.filter(is_word)]).dictionary_encode()

    # A list of word ids for each distinct piece: first the ready pieces, with one word each, and then the rest.
    rest_ends = len(ready) + breaks - np.arange(len(breaks))
    words_by_piece = _lists(np.append(np.arange(len(ready) + 1), rest_ends), words.indices)
    place_of_piece = np.argsort(np.argsort(~is_ready, kind="stable"))
    expanded = words_by_piece.take(place_of_piece).take(pieces.ids)
    return Tokens(words.dictionary, expanded.flatten().to_numpy(), expanded.offsets.to_numpy()[pieces.offsets])


def call_tokenizer(sentences: pa.Array, function: Callable[[str], Iterable[str]]) -> pa.Array:
    """Each sentence's tokens by a user's function. Tokens of white space, which segmenters return, are dropped."""
    lists = []
    for text in sentences.to_pylist():
        try:
            tokens = function(text) if text else ()
            if isinstance(tokens, str):
                raise TypeError("it returned one string")
            lists.append([token for token in tokens if str.strip(token)])
        except Exception as error:  # the user's code may raise anything
            raise InputError(
                f"the tokenizer failed on {text[:60]!r} ({error!r}): make it return a list of strings for any text"
            ) from None
    return pa.array(lists, pa.large_list(pa.large_string()))


def drop_stop_words(block: Tokens, stop_words: Sequence[str] | None, accounts: Accounts) -> Tokens:
    if not stop_words:
        return block
    is_kept = ~pc.is_in(block.words, pa.array(stop_words, pa.large_string())).to_numpy(zero_copy_only=False)
    dropped = np.flatnonzero(~is_kept[block.ids])
    accounts.dropped_tokens["stop_word"] += len(dropped)
    ids = (np.cumsum(is_kept, dtype=np.int32) - 1)[np.delete(block.ids, dropped)]
    return Tokens(block.words.filter(is_kept), ids, block.offsets - np.searchsorted(dropped, block.offsets))


def ready_tokens(sentences: pa.Array, accounts: Accounts | None = None) -> Tokens:
    """An array of token lists, taken as they are. Integers become their decimal text, and nulls are left out."""
    tokens = sentences.flatten()
    offsets = np.append(0, np.cumsum(pc.list_value_length(sentences).fill_null(0).to_numpy(), dtype=np.int64))
    if tokens.null_count:
        if accounts is not None:
            accounts.dropped_tokens["null"] += tokens.null_count
        offsets = np.append(0, np.cumsum(tokens.is_valid().to_numpy(zero_copy_only=False)))[offsets]
        tokens = tokens.drop_null()
    encoded = tokens.dictionary_encode()
    return Tokens(encoded.dictionary.cast(pa.large_string()), encoded.indices.to_numpy(), offsets)


def _lists(offsets: np.ndarray | list[int], values: pa.Array) -> pa.Array:
    return pa.LargeListArray.from_arrays(pa.array(offsets, pa.int64()), values)
