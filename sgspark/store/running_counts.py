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
import pyarrow.compute as pc

from sgspark.config import TokenizerConfig, VocabularyConfig
from sgspark.config.retraining import MemoryConfig
from sgspark.data import vocabulary as counting
from sgspark.errors import InputError
from sgspark.text.ledger import Ledger
from sgspark.text.phrases import Phrases

RUNNING_COUNTS = "counts.parquet"
SCHEMA = pa.schema([("word", pa.large_string()), ("count", pa.float64()), ("idle", pa.int32())])
FADED = 0.5  # of the minimum count. A word retires here, not at the minimum, or it would come and go.
_SURE = 1 << 62


def places_in(words: pa.Array | pa.ChunkedArray, among: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """The place of each of `words` in `among`, or -1."""
    found = pc.index_in(words.cast(pa.large_string()), among.cast(pa.large_string()))
    return found.fill_null(-1).to_numpy()


class Chosen(NamedTuple):
    vocabulary: pa.Table  # the words to train, with their counts in this input
    is_new: np.ndarray  # which of those have no vector yet
    counts: pa.Table  # the next version's table, with one more column: whether each word is `known`
    phrases: Phrases | None

    @property
    def known_counts(self) -> np.ndarray:
        """Of the next version's vocabulary, over all runs."""
        return rounded_counts(self.counts.filter(self.counts["known"])["count"].to_numpy())

    def without(self, is_left_out: np.ndarray) -> "Chosen":
        """Those new words of `vocabulary` get no vector yet, and go on waiting."""
        is_waiting = places_in(self.counts["word"], self.vocabulary["word"].filter(is_left_out)) >= 0
        known = self.counts["known"].to_numpy() & ~is_waiting
        counts = self.counts.drop_columns("known").append_column("known", pa.array(known))
        counts = counts.take(np.argsort(~known, kind="stable"))
        return Chosen(self.vocabulary.filter(~is_left_out), self.is_new[~is_left_out], counts, self.phrases)


@dataclass(frozen=True)
class RunningCounts:
    counts: pa.Table  # the parent's table, which is empty for a run from scratch
    known: int  # its rows that have vectors
    phrases: Phrases | None
    removed: pa.Array  # words that no version may hold
    memory: MemoryConfig

    @property
    def wanted(self) -> pa.Array:
        """The words whose new counts matter, however low."""
        return pa.concat_arrays([*self.counts["word"].cast(pa.large_string()).chunks, self.removed])

    def room(self, histograms: Sequence[np.ndarray], config: VocabularyConfig) -> int:
        """How many rows of all the `shortlist`s the driver needs."""
        sure = sum(int(words[rank == _SURE].sum()) for rank, words in histograms)
        return sure + (config.max_size or 0) + self.memory.waiting_words

    def choose(
        self,
        parts: Sequence[pa.Table],
        tally: counting.Tally,
        config: VocabularyConfig,
        tokenizer: TokenizerConfig | None,
        ledger: Ledger,
        phrases: Phrases | None,
    ) -> Chosen:
        """`parts` are the heads of the `shortlist`s. `tokenizer` is None for tokens that came ready."""
        listed = pa.concat_tables(
            [counting.NO_COUNTS, *(p.select(["word", "seen"]).rename_columns(["word", "count"]) for p in parts)]
        )
        phrases, removed = phrases.without(self.removed) if phrases else (None, self.removed)
        allowed = listed.filter(places_in(listed["word"], removed) < 0)
        new = counting.without_stray_clauses(allowed, tally, tokenizer)

        table = self._added(new)
        count, idle, seen = (table[name].to_numpy() for name in ("count", "idle", "seen"))
        was_known = np.arange(len(table)) < self.known
        is_live = (idle < (self.memory.retire_after or np.inf)) & (places_in(table["word"], removed) < 0)
        is_due = is_live & np.where(
            was_known, count >= FADED * config.min_count, (count >= config.min_count) & (seen > 0)
        )
        known = _highest(table, rounded_counts(count), is_due, config.max_size)
        # By their counts alone, old words would fill the list for good, and no newcomer could gather any.
        is_live[known] = False
        waiting = _highest(table, count / (1 + idle), is_live, self.memory.waiting_words)
        is_trained = np.zeros(len(table), bool)
        is_trained[known] = seen[known] > 0
        trained = _highest(table, seen, is_trained, None)
        vocabulary = pa.table({"word": table["word"].take(trained), "count": seen[trained]})

        if self.known and tally.words > 1 and len(vocabulary) < 2:
            raise InputError(
                f"of the input's {tally.words:,} words, {'only one' if len(vocabulary) else 'none'} is in the "
                f"vocabulary or occurs {config.min_count} times, and training needs two or more: check the input"
            )
        counting.check_vocabulary(vocabulary, tally, config, ledger)
        kept, total = int(seen[trained].sum()), counting.total
        unlisted = tally.tokens - tally.rare_tokens - total(counting.most_frequent(listed, config.min_count, None))
        over = unlisted + int(seen[is_due].sum()) - kept
        ledger.dropped_tokens["removed"] += total(listed) - total(allowed)
        ledger.dropped_tokens["unspaced"] += total(allowed) - total(new)
        ledger.dropped_tokens["over_max_vocab"] += over
        ledger.dropped_tokens["under_min_count"] += tally.tokens - total(listed) + total(new) - kept - over
        counts = table.select(SCHEMA.names).take(np.concatenate([known, waiting]))
        counts = counts.append_column("known", pa.array(np.arange(len(counts)) < len(known)))
        return Chosen(vocabulary, ~was_known[trained], counts, phrases)

    def _added(self, new: pa.Table) -> pa.Table:
        """The parent's rows, a run older, and then the words that it lacks. `seen` is each one's `new` count."""
        place = places_in(new["word"], self.counts["word"]).astype(np.int64)
        unheard = new["word"].filter(place < 0)
        place[place < 0] = len(self.counts) + np.arange(len(unheard))
        count, idle = (np.pad(self.counts[name].to_numpy(), (0, len(unheard))) for name in ("count", "idle"))
        seen = np.zeros(len(count), np.int64)
        seen[place] = new["count"].to_numpy()
        words = pa.chunked_array(
            [*self.counts["word"].cast(pa.large_string()).chunks, *unheard.chunks], pa.large_string()
        )
        return pa.table(
            {"word": words, "count": self.memory.decay * count + seen, "idle": (idle + 1) * (seen == 0), "seen": seen}
        )


def shortlist(counts: pa.Table, wanted: pa.Array, config: VocabularyConfig) -> pa.Table:
    """A part of the new `counts`, as `seen`, in the order of need. `count` is that rank, for `counting.quotas`."""
    seen = counts["count"].to_numpy()
    is_sure = (places_in(counts["word"], wanted) >= 0) | ((seen >= config.min_count) & (not config.max_size))
    ranked = pa.table({"word": counts["word"], "count": np.where(is_sure, _SURE, seen), "seen": seen})
    return counting.most_frequent(ranked, 1, None)


def is_stale(counts: pa.Table, memory: MemoryConfig, config: VocabularyConfig) -> np.ndarray:
    """Which of a version's words will retire, unless the next run sees them."""
    faded = memory.decay * counts["count"].to_numpy() < FADED * config.min_count
    return faded | (counts["idle"].to_numpy() + 1 >= (memory.retire_after or np.inf))


def rounded_counts(counts: np.ndarray) -> np.ndarray:
    """Decayed counts, as a vocabulary holds them."""
    return np.maximum(1, np.rint(counts)).astype(np.int64)


def _highest(table: pa.Table, ranks: np.ndarray, among: np.ndarray, most: int | None) -> np.ndarray:
    """The rows `among` with the highest `ranks`, in a vocabulary's order."""
    ranked = pa.table({"word": table["word"], "count": ranks, "row": np.arange(len(table))})
    return counting.most_frequent(ranked.filter(among), 0, most)["row"].to_numpy()
