"""From what a user types to a model's rows: words, ids, texts and lists, spelled as the model's corpus was."""

import functools
import numbers
import types
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import TokenizerConfig
from sgspark.errors import InputError, UnknownWordError
from sgspark.model.card import ModelCard
from sgspark.model.spelling import suggestion
from sgspark.option_names import option
from sgspark.text.keys import Word, as_text, is_collection, is_missing, unwrap_scalar
from sgspark.text.phrases import Phrases
from sgspark.text.tokenizer import Tokens, split_words

UNKNOWN = -1  # in place of a row
ARROW_LOOKUPS_PER_PYTHON = 8  # in the same time
SCANS = 50  # building a Python index of the vocabulary costs about as much as this many scans of it
PROSE_RULES = (TokenizerConfig(), TokenizerConfig(lowercase=False))  # to tell a raw text from ready tokens


class WordLookup:
    """The half of `Embeddings` that needs no vectors: its words, in order of falling count, and their rows."""

    def __init__(self, vocabulary: pa.Table, card: ModelCard, phrases: Phrases | None) -> None:
        self.vocabulary = vocabulary  # columns `word`, `count` and perhaps `title`
        self.card = card
        self.phrases = phrases  # None unless it was trained with some
        self._scans = 0

    @functools.cached_property
    def words(self) -> list[str]:
        return self.vocabulary["word"].to_pylist()

    @functools.cached_property
    def counts(self) -> np.ndarray:
        """All zero if the model was imported from a format that has none."""
        return np.from_dlpack(self.vocabulary["count"].combine_chunks())  # to_numpy would import pandas

    @property
    def key_to_index(self) -> Mapping[str, int]:
        return types.MappingProxyType(self._index)

    @property
    def index_to_key(self) -> list[str]:
        return self.words

    @property
    def has_titles(self) -> bool:
        return "title" in self.vocabulary.column_names

    def title(self, item: Word) -> str:
        """From the table of attributes. It is empty if there was none."""
        row = self._row_of_word(item) if self.has_titles else UNKNOWN
        return self.vocabulary["title"][row].as_py() if row >= 0 else ""

    def respelled(self, word: str) -> str:
        """As the vocabulary spells it or, if it is unknown but one token, as the tokenizer does."""
        row, tokens = self._look_up(word)
        return self.words[row] if row >= 0 else tokens[0] if len(tokens) == 1 else word

    def __len__(self) -> int:
        return len(self.vocabulary)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: Word) -> bool:
        return self._row_of_word(word) >= 0

    def tokenize(self, text: Word) -> list[str]:
        """`text` as the corpus's tokenizer splits it. If the tokens came ready, it is one token, unchanged."""
        if (spelled := as_text(text)) is None:
            return []
        is_id = spelled is not text and isinstance(unwrap_scalar(text), numbers.Number)
        if is_id or not self.card.tokenizer:  # a tokenizer would turn the id -5 into the word 5
            return [spelled]
        if self.card.tokenizer.split == "items" and self._row_of_token(spelled.strip()) >= 0:  # such as `whole milk`
            return [spelled.strip()]
        return self._join_phrases(split_words(spelled, self.card.tokenizer))

    def with_phrases(self, block: Tokens) -> Tokens:
        return self.phrases.join(block) if self.phrases else block

    def _join_phrases(self, words: list[str]) -> list[str]:
        return self.phrases.join_words(words) if self.phrases else words

    def get_index(self, word: Word, default: int | None = None) -> int:
        """The row of `word`, which goes through the model's tokenizer first. If unknown, `default` or an error."""
        if (row := self._row_of_word(word)) >= 0:
            return row
        if default is not None:
            return default
        if is_missing(word):
            raise UnknownWordError(f"{word!r} is a missing value, not a word: leave missing values out")
        tokens = self.tokenize(word)
        if len(tokens) > 1:
            raise UnknownWordError(f"{word!r} is {len(tokens)} words to this model's tokenizer: ask for one at a time")
        hint = suggestion("".join(tokens), self.vocabulary["word"])
        if self.card.parts and self.card.parts.lengths:
            hint = f", so it has no row, and a vector only if one of its n-grams is known{hint}"
        raise UnknownWordError(f"{word!r} is not in the model's vocabulary{hint}")

    def rows_of(self, tokens: Iterable[str]) -> np.ndarray:
        """The row of each of many `tokens`, taken exactly as they are, or -1."""
        index = self._index
        return np.array([index.get(token, UNKNOWN) for token in tokens], np.int32)

    def rows_of_array(self, tokens: pa.Array) -> np.ndarray:
        """`rows_of`. Arrow hashes the whole vocabulary first, which pays only if the `tokens` are many."""
        if len(tokens) * ARROW_LOOKUPS_PER_PYTHON < len(self):
            return self.rows_of(tokens.to_pylist())
        words = self.vocabulary["word"].cast(tokens.type)
        return pc.index_in(tokens, words).fill_null(UNKNOWN).to_numpy(zero_copy_only=False, writable=True)

    def candidate_rows(
        self, candidates: Iterable[Word] | None = None, min_count: int | None = None, restrict_vocab: int | None = None
    ) -> np.ndarray | None:
        """The rows that pass a `Filter`, in ascending order, or None if there is no filter."""
        for name, limit in (("min_count", min_count), ("restrict_vocab", restrict_vocab)):
            if limit is not None and (is_missing(limit) or not isinstance(limit, numbers.Real)):
                raise InputError(f"{name} must be a number, or None for no limit, not {limit!r}")
        if candidates is None and not min_count and not restrict_vocab:
            return None
        if candidates is not None and not is_collection(candidates):
            kind = "string" if isinstance(candidates, (str, bytes)) else "value"
            raise InputError(f"candidates must be a collection of words, not the {kind} {candidates!r}")
        if min_count and not self.counts[0]:
            raise InputError("this model was imported without counts: filter by candidates, not by a minimum count")
        if candidates is None:
            rows = np.arange(len(self))
        else:
            rows = np.unique(np.fromiter(map(self._row_of_word, candidates), int))
            rows = rows[rows != UNKNOWN]
        if not rows.size:
            raise InputError("none of the candidates is in the model's vocabulary: give its words or ids, one each")
        if min_count:
            rows = rows[self.counts[rows] >= min_count]
        if restrict_vocab:
            rows = rows[rows < restrict_vocab]
        if not rows.size:
            raise InputError(f"no word passes the filter (the highest count is {self.counts[0]:,}): loosen it")
        return rows

    @functools.cached_property
    def _index(self) -> dict[str, int]:
        return dict(zip(self.words, range(len(self)), strict=True))

    @functools.cached_property
    def _has_words_with_spaces(self) -> bool:
        return bool(pc.any(pc.match_substring(self.vocabulary["word"], " ")).as_py())

    def _row_of_word(self, word: Word) -> int:
        return self._look_up(word)[0]

    def _look_up(self, word: Word) -> tuple[int, Sequence[str]]:
        """The row of `word`, as it stands or else as the tokenizer spells it, and any tokens that were tried."""
        text = word if isinstance(word, str) else as_text(word)
        if text is None:
            return UNKNOWN, ()
        if (row := self._row_of_token(text)) >= 0:
            return row, ()
        if isinstance(word, (float, np.floating)):  # the corpus may have had its ids as `500.0` too
            return self._row_of_token(str(word)), ()
        tokens = self.tokenize(word)
        if len(tokens) == 1 and tokens != [text]:
            return self._row_of_token(tokens[0]), tokens
        return UNKNOWN, tokens

    def _words_of_text(self, text: Word) -> list[str]:
        """Split `text` by the model's tokenizer. With none stored, split at white space, and refuse raw prose."""
        if self.card.tokenizer and not self.card.tokenizer.function:
            return self.tokenize(text)
        if (spelled := as_text(text)) is None:
            return []
        if (row := self._row_of_word(text)) >= 0:
            return [self.vocabulary["word"][row].as_py()]
        words = self._join_phrases(spelled.split())
        unknown = [word for word in words if self._row_of_token(word) < 0]
        if self.card.parts and self.card.parts.lengths:  # none is ignored
            return words
        respelled = [part for rules in PROSE_RULES for part in split_words(" ".join(unknown), rules)]
        is_mostly_unknown = len(words) / 2 < len(unknown) < len(words)
        if is_mostly_unknown or any(self._row_of_token(part) >= 0 for part in respelled):
            raise UnknownWordError(
                f"this model stores no tokenizer, and would ignore {unknown[:5]} of {spelled[:60]!r}: split and spell "
                f"the text as its corpus was, and pass the list of tokens (to {option('text')}, known tokens between "
                "spaces)"
            )
        return words

    def _row_of_item(self, key: Word) -> int:
        """The row of an item of a list. An unknown word is passed over, but a text with known words is refused."""
        row, parts = self._look_up(key)
        if row >= 0 or not parts:
            return row
        if not self.card.tokenizer:
            pieces = parts[0].split()
            if len(pieces) > 1 and not self._has_words_with_spaces:
                parts = pieces + split_words(parts[0], TokenizerConfig())
        if len(parts) > 1 and any(self._row_of_token(part) >= 0 for part in parts):
            raise UnknownWordError(
                f"{key!r:.60} is not one word, and would be ignored: pass one word in each item of a list, or a whole "
                "text as one string; for several texts, call embed_batch"
            )
        return UNKNOWN

    def _token_of_item(self, key: Word) -> str | None:
        """An item of a list as training would have spelled it, or None if training would have dropped it."""
        if (row := self._row_of_item(key)) >= 0:
            return self.vocabulary["word"][row].as_py()
        return " ".join(self.tokenize(key)) or None

    def _row_of_token(self, token: str) -> int:
        """The first few look-ups scan the vocabulary, so that a single query need not wait for an index of it."""
        self._scans += 1
        if self._scans > SCANS:
            return self._index.get(token, UNKNOWN)
        return pc.index(self.vocabulary["word"], _string_scalar(token)).as_py()


def _string_scalar(text: str) -> pa.Scalar:
    """`pa.scalar` would import pandas, which takes longer than a whole query."""
    data = text.encode(errors="surrogatepass")
    offsets = np.array([0, len(data)], np.int32)
    return pa.Array.from_buffers(pa.string(), 1, [None, pa.py_buffer(offsets), pa.py_buffer(data)])[0]
