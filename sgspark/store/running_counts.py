"""The counts that a store carries from one version to the next, and the vocabulary that they and new counts give.

A version's table has `word`, `count` (float64, since it decays) and `idle` (runs since the word was seen). Its first
rows are the model's vocabulary, in order. The rest are waiting to reach the minimum count.

A run trains only the words of its own input, numbered by their counts in that input. So its sampling tables, merge
tiers and shares follow that input, and a word that is absent is not even drawn as a negative.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.config import TokenizerConfig, VocabularyConfig
from sgspark.config.retraining import MemoryConfig
from sgspark.data.vocabulary import NO_COUNTS, Tally, check_vocabulary, most_frequent, total, without_stray_clauses
from sgspark.data.word_index import WordIndex
from sgspark.errors import InputError
from sgspark.text.accounts import Accounts
from sgspark.text.phrases import Phrases

SCHEMA = pa.schema([("word", pa.large_string()), ("count", pa.float64()), ("idle", pa.int32())])
RETIREMENT_SHARE = 0.5  # of the minimum count. A word retires here, not at the minimum, or it would come and go.
_ALWAYS_NEEDED = 1 << 62  # a rank above any count


def positions_in(words: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The place of each of `words` in `among`, or -1."""
    return WordIndex.of(among).find(words)


class NightVocabulary(NamedTuple):
    """A night's choice of words."""

    vocabulary: pa.Table  # the words to train, with their counts in this input
    is_new: np.ndarray  # which of those have no vector yet
    counts: pa.Table  # the next version's table, with one more column: whether each word is `known`
    phrases: Phrases | None

    @property
    def known_counts(self) -> np.ndarray:
        """Of the next version's vocabulary, over all runs."""
        return rounded_counts(self.counts.filter(self.counts["known"])["count"].to_numpy())

    def without(self, is_left_out: np.ndarray) -> "NightVocabulary":
        """Leave some new words of `vocabulary` out of training. They get no vector yet, but keep their counts."""
        is_waiting = positions_in(self.counts["word"], self.vocabulary["word"].filter(is_left_out)) >= 0
        known = self.counts["known"].to_numpy() & ~is_waiting
        counts = self.counts.drop_columns("known").append_column("known", pa.array(known))
        counts = counts.take(np.argsort(~known, kind="stable"))
        return NightVocabulary(self.vocabulary.filter(~is_left_out), self.is_new[~is_left_out], counts, self.phrases)


@dataclass(frozen=True)
class RunningCounts:
    counts: pa.Table  # the parent's table, which is empty for a run from scratch
    known: int  # its rows that have vectors
    phrases: Phrases | None
    removed: pa.Array  # words that no version may hold
    memory: MemoryConfig

    @property
    def wanted(self) -> WordIndex:
        """The words whose new counts the driver needs, however low they are."""
        return WordIndex.of(pa.concat_arrays([*self.counts["word"].cast(pa.large_string()).chunks, self.removed]))

    def words_needed(self, histograms: Sequence[np.ndarray], config: VocabularyConfig) -> int:
        """How many rows of all the `shortlist`s the driver needs."""
        needed = sum(int(words[rank == _ALWAYS_NEEDED].sum()) for rank, words in histograms)
        return needed + (config.max_size or 0) + self.memory.waiting_words

    def choose(
        self,
        parts: Sequence[pa.Table],
        tally: Tally,
        config: VocabularyConfig,
        tokenizer: TokenizerConfig | None,
        accounts: Accounts,
        phrases: Phrases | None,
    ) -> NightVocabulary:
        """`parts` are the heads of the `shortlist`s. `tokenizer` is None for tokens that came ready."""
        counted = [part.select(["word", "seen"]).rename_columns(["word", "count"]) for part in parts]
        listed = pa.concat_tables([NO_COUNTS, *counted])
        removed = self.removed
        if phrases:
            phrases, removed = phrases.without(removed)
        allowed = listed.filter(positions_in(listed["word"], removed) < 0)
        new = without_stray_clauses(allowed, tally, tokenizer)

        table = self._with_new_counts(new)
        seen = table["seen"].to_numpy()
        is_frequent, known, waiting = self._choose_rows(table, removed, config)
        is_trained = np.zeros(len(table), bool)
        is_trained[known] = seen[known] > 0
        trained = _highest(table, ranks=seen, among=is_trained, most=None)
        vocabulary = pa.table({"word": table["word"].take(trained), "count": seen[trained]})
        self._check_enough_words(vocabulary, tally, config)
        check_vocabulary(vocabulary, tally, config, accounts)

        unlisted = tally.tokens - total(listed)
        frequent_unlisted = tally.tokens - tally.rare_tokens - total(most_frequent(listed, config.min_count, None))
        over_max_vocab = frequent_unlisted + int(seen[is_frequent].sum()) - total(vocabulary)
        accounts.dropped_tokens["removed"] += total(listed) - total(allowed)
        accounts.dropped_tokens["unspaced"] += total(allowed) - total(new)
        accounts.dropped_tokens["over_max_vocab"] += over_max_vocab
        accounts.dropped_tokens["under_min_count"] += unlisted + total(new) - total(vocabulary) - over_max_vocab

        counts = table.select(SCHEMA.names).take(np.concatenate([known, waiting]))
        counts = counts.append_column("known", pa.array(np.arange(len(counts)) < len(known)))
        return NightVocabulary(
            vocabulary=vocabulary, is_new=trained >= self.known, counts=counts, phrases=phrases or None
        )

    def _choose_rows(
        self, table: pa.Table, removed: pa.Array, config: VocabularyConfig
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which words are frequent enough for a vector, the rows that get one, and the rows that wait for one."""
        count, idle, seen = (table[name].to_numpy() for name in ("count", "idle", "seen"))
        had_vector = np.arange(len(table)) < self.known
        is_live = (idle < (self.memory.retire_after or np.inf)) & (positions_in(table["word"], removed) < 0)
        may_stay = count >= RETIREMENT_SHARE * config.min_count
        may_enter = (count >= config.min_count) & (seen > 0)
        is_frequent = is_live & np.where(had_vector, may_stay, may_enter)
        known = _highest(table, ranks=rounded_counts(count), among=is_frequent, most=config.max_size)
        is_live[known] = False
        # Ranked by count alone, old words would fill the waiting list for good, and no new word could build a count.
        waiting = _highest(table, ranks=count / (1 + idle), among=is_live, most=self.memory.waiting_words)
        return is_frequent, known, waiting

    def _check_enough_words(self, vocabulary: pa.Table, tally: Tally, config: VocabularyConfig) -> None:
        """For a warm start, which also trains known words that are under the minimum count."""
        if self.known and tally.words > 1 and len(vocabulary) < 2:
            raise InputError(
                f"of the input's {tally.words:,} words, {'only one' if len(vocabulary) else 'none'} is in the "
                f"vocabulary or occurs {config.min_count} times, and training needs two or more: check the input"
            )

    def _with_new_counts(self, new: pa.Table) -> pa.Table:
        """The parent's decayed counts plus `new`, and then the words that it lacks. `seen` is `new` alone."""
        place = positions_in(new["word"], self.counts["word"]).astype(np.int64)
        first_seen = new["word"].filter(place < 0)
        place[place < 0] = len(self.counts) + np.arange(len(first_seen))
        count, idle = (np.pad(self.counts[name].to_numpy(), (0, len(first_seen))) for name in ("count", "idle"))
        seen = np.zeros(len(count), np.int64)
        seen[place] = new["count"].to_numpy()
        words = pa.chunked_array(
            [*self.counts["word"].cast(pa.large_string()).chunks, *first_seen.chunks], pa.large_string()
        )
        return pa.table(
            {"word": words, "count": self.memory.decay * count + seen, "idle": (idle + 1) * (seen == 0), "seen": seen}
        )


def shortlist(counts: pa.Table, wanted: WordIndex, config: VocabularyConfig) -> pa.Table:
    """Rank one partition's words: `wanted` and frequent words first, then the rest by count.

    In the result, `seen` is a word's count, and `count` is its rank, so that `quotas` can cut the partitions by it.
    """
    seen = counts["count"].to_numpy()
    is_needed = (wanted.find(counts["word"]) >= 0) | ((seen >= config.min_count) & (not config.max_size))
    ranked = pa.table({"word": counts["word"], "count": np.where(is_needed, _ALWAYS_NEEDED, seen), "seen": seen})
    return most_frequent(ranked, 1, None)


def is_stale(counts: pa.Table, memory: MemoryConfig, config: VocabularyConfig) -> np.ndarray:
    """Which of a version's words will retire, unless the next run sees them."""
    faded = memory.decay * counts["count"].to_numpy() < RETIREMENT_SHARE * config.min_count
    return faded | (counts["idle"].to_numpy() + 1 >= (memory.retire_after or np.inf))


def rounded_counts(counts: np.ndarray) -> np.ndarray:
    """Decayed counts, as a vocabulary holds them."""
    return np.maximum(1, np.rint(counts)).astype(np.int64)


def _highest(table: pa.Table, ranks: np.ndarray, among: np.ndarray, most: int | None) -> np.ndarray:
    """The rows `among` with the highest `ranks`, in a vocabulary's order."""
    ranked = pa.table({"word": table["word"], "count": ranks, "row": np.arange(len(table))})
    return most_frequent(ranked.filter(among), 0, most)["row"].to_numpy()
