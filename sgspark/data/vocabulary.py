"""Exact word counts, and the choice of a vocabulary from them. A table of counts has columns `word` and `count`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sgspark.config import TokenizerConfig, VocabularyConfig
from sgspark.data.corpus import Corpus, by_reason
from sgspark.errors import EmptyInputError, InputError
from sgspark.option_names import option
from sgspark.text.accounts import Accounts
from sgspark.text.tokenizer import Tokens

MOST_WORDS = 10**9  # ids are 32-bit
NO_COUNTS = pa.schema([("word", pa.large_string()), ("count", pa.int64())]).empty_table()

# Scripts written without spaces, and runs in them that few single words reach.
_DENSE, _SOUTHEAST_ASIAN = r"[\p{Han}\p{Hiragana}]", r"[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]"
_UNSPACED, _CLAUSE = f"{_DENSE}|{_SOUTHEAST_ASIAN}", f"({_DENSE}.*){{5}}|{_SOUTHEAST_ASIAN}{{14}}"


@dataclass(frozen=True)
class Tally:
    """Totals over all words, kept or not."""

    tokens: int = 0
    words: int = 0
    highest_count: int = 0
    text_bytes: int = 0
    unspaced_bytes: int = 0  # in tokens of scripts written without spaces
    clause_bytes: int = 0  # in those of them too long to be a word
    rare_tokens: int = 0  # of the words under the minimum count
    rare_words: int = 0

    @classmethod
    def of(cls, counts: pa.Table, min_count: int = 1) -> "Tally":
        count = counts["count"].to_numpy()
        size = count * pc.binary_length(counts["word"]).to_numpy()
        unspaced, clause = (int(size[_matches(counts, pattern)].sum()) for pattern in (_UNSPACED, _CLAUSE))
        rare = count[count < min_count]
        return cls(
            tokens=int(count.sum()),
            words=len(count),
            highest_count=int(count.max(initial=0)),
            text_bytes=int(size.sum()),
            unspaced_bytes=unspaced,
            clause_bytes=clause,
            rare_tokens=int(rare.sum()),
            rare_words=len(rare),
        )

    def __add__(self, other: "Tally") -> "Tally":
        sums = Tally(*map(sum, zip(astuple(self), astuple(other), strict=True)))
        return replace(sums, highest_count=max(self.highest_count, other.highest_count))


def _matches(counts: pa.Table, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(counts["word"], pattern).to_numpy()


def count_words(blocks: Iterable[Tokens]) -> pa.Table:
    return add_counts([pa.table({"word": block.words, "count": block.counts()}) for block in blocks])


def add_counts(tables: Sequence[pa.Table]) -> pa.Table:
    return reduce_by_word(tables, "count", np.add, np.int64)


def reduce_by_word(tables: Sequence[pa.Table], column: str, combine: np.ufunc, dtype: type) -> pa.Table:
    """One row for each word, with its values of `column` combined, starting from 0."""
    table = pa.concat_tables(tables)
    words = table["word"].combine_chunks().dictionary_encode()
    values: np.ndarray = np.zeros(len(words.dictionary), dtype)
    combine.at(values, words.indices.to_numpy(), table[column].to_numpy())
    return pa.table({"word": words.dictionary, column: values})


def most_frequent(counts: pa.Table, min_count: int, max_size: int | None) -> pa.Table:
    """The words to keep, in id order: by falling count, then by the word."""
    kept = counts.filter(pc.greater_equal(counts["count"], min_count))
    return kept.sort_by([("count", "descending"), ("word", "ascending")])[:max_size]


def histogram(counts: pa.Table) -> np.ndarray:
    """[2, n]: the distinct counts, and how many words have each."""
    return np.stack(np.unique(counts["count"].to_numpy(), return_counts=True))


def quotas(histograms: Sequence[np.ndarray], max_size: int) -> list[int]:
    """How many words of each part could be among the `max_size` most frequent of all."""
    count, words = np.concatenate(histograms, axis=1)
    order = np.argsort(-count)
    enough = count[order][np.cumsum(words[order]) >= max_size]
    cut = enough[0] if len(enough) else 0
    tied = max_size - words[count > cut].sum()  # the places left for words that are exactly at the cut
    return [int(n[c > cut].sum() + min(tied, n[c == cut].sum())) for c, n in histograms]


def check_size(tally: Tally, config: VocabularyConfig) -> None:
    if (words := min(tally.words - tally.rare_words, config.max_size or tally.words)) > MOST_WORDS:
        raise InputError(
            f"the vocabulary would have {words:,} words, and the limit is {MOST_WORDS:,}: "
            f"raise {option('min_count')}, or give {option('max_vocab')}"
        )


def choose_vocabulary(
    parts: Sequence[pa.Table],
    tally: Tally,
    config: VocabularyConfig,
    tokenizer: TokenizerConfig | None,
    accounts: Accounts | None = None,
) -> pa.Table:
    """The vocabulary, from `parts` with no word in common. `tokenizer` is None for tokens that came ready."""
    accounts = accounts or Accounts()
    frequent = most_frequent(pa.concat_tables([NO_COUNTS, *parts]), config.min_count, config.max_size)
    vocabulary = without_stray_clauses(frequent, tally, tokenizer)
    check_vocabulary(vocabulary, tally, config, accounts)
    accounts.dropped_tokens["under_min_count"] += tally.rare_tokens
    accounts.dropped_tokens["over_max_vocab"] += tally.tokens - tally.rare_tokens - total(frequent)
    accounts.dropped_tokens["unspaced"] += total(frequent) - total(vocabulary)
    return vocabulary


def describe_corpus(
    vocabulary: pa.Table, tally: Tally, files: int, sentences: int, tokenized: bool, accounts: Accounts
) -> Corpus:
    known_tokens, dropped_tokens = total(vocabulary), _ranked(accounts.dropped_tokens)
    return Corpus(
        files=files,
        sentences=sentences,
        tokens=known_tokens + sum(dropped_tokens.values()),  # some were dropped before they were counted as words
        distinct_words=tally.words,
        known_tokens=known_tokens,
        tokenized=tokenized,
        rows=accounts.rows,
        cuts=accounts.cuts,
        tied_events=accounts.tied_events or None,
        unordered_events=accounts.unordered_events or None,
        dropped_rows=_ranked(accounts.dropped_rows),
        dropped_tokens=dropped_tokens,
        graph=accounts.graph,
    )


def total(counts: pa.Table) -> int:
    return pc.sum(counts["count"], min_count=0).as_py()


def _ranked(reasons: Mapping[Any, int]) -> dict[str, int]:
    return {reason: int(n) for reason, n in sorted(reasons.items(), key=lambda item: (-item[1], item[0])) if n}


def without_stray_clauses(vocabulary: pa.Table, tally: Tally, tokenizer: TokenizerConfig | None) -> pa.Table:
    """Refuse text that needs segmenting into words. If it is a stray part of the corpus, drop its clauses."""
    if not tokenizer or tokenizer.segmented or tokenizer.function or tally.clause_bytes <= tally.unspaced_bytes / 3:
        return vocabulary
    if tally.unspaced_bytes > tally.text_bytes / 20:
        raise InputError(
            f"{tally.unspaced_bytes / tally.text_bytes:.0%} of the corpus is Chinese, Japanese, Thai or the like with "
            f"no spaces between its words: give a segmenter to {option('tokenizer')}, or pass its tokens with spaces "
            "between them or as an array column (if it is segmented already, give "
            f"{option('tokenizer.segmented', True)})"
        )
    return vocabulary.filter(~_matches(vocabulary, _CLAUSE))


def check_vocabulary(vocabulary: pa.Table, tally: Tally, config: VocabularyConfig, accounts: Accounts) -> None:
    if not tally.tokens:
        for unit, dropped in (("token", accounts.dropped_tokens), ("row", accounts.dropped_rows)):
            if reasons := _ranked(dropped):
                raise InputError(f"the corpus has no words after dropping {by_reason(reasons, unit)}; check the input")
        raise EmptyInputError("the corpus has no words, only blank lines or punctuation: check the input")
    if tally.words == 1:
        raise InputError("the corpus has only one distinct word, and training needs two or more: check the input")
    if not len(vocabulary):
        raise InputError(
            f"the vocabulary is empty: no word occurs {config.min_count} times (the most frequent has "
            f"{tally.highest_count}); lower {option('min_count')} or add text"
        )
    if len(vocabulary) == 1:
        raise InputError(
            f"only {vocabulary['word'][0].as_py()!r} occurs {config.min_count} times, and training needs two words "
            f"or more: lower {option('min_count')} or add text"
        )
