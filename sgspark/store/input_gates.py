"""The gates that judge a night's input. docs/retraining.md says what each is for.

A warm start moves a frequent word only a little, so one bad night hardly shows in the vectors. These gates therefore
compare the input itself with earlier nights, and with what the parent model expects.
"""

import itertools
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sgspark.model.catalog import Catalog
from sgspark.model.embeddings import Embeddings
from sgspark.store import pairs, run_ids
from sgspark.store.limits import MAJORITY, Limit, Limits
from sgspark.store.pairs import MARGIN_ERRORS
from sgspark.store.record import Check, StoredVersion
from sgspark.store.running_counts import positions_in
from sgspark.store.sample import LEAST_TOKENS

LEAST_STRUCTURE = 0.05  # a parent whose `pairs.structure` on its own data is lower has learned too little to judge by
LEAST_RECURRENCE = 0.05  # the same for `pairs.recurrence`, which is 0 for shuffled words
ENGLISH_RECURRENCE = 0.3  # the lowest that was measured on nights of 20,000 tokens of English

# The first corpus may be one night's data or years of it, so it gives only loose limits for the volume.
SMALL_NIGHT = 600  # tokens. A small gift shop has more on 97% of its days.
MOST_NIGHTS_IN_FIRST = 3650
LIKE_FIRST = 1.5  # a night up to this many times the first corpus may simply be another like it


def check_order(id: str, moment: str | None, catalog: Catalog) -> Check:
    if later := run_ids.newer_than(id, moment, catalog.line()):
        return Check(
            "order", passed=False, value=None, finding=f"it is a late backfill, since the data of {later.id!r} is newer"
        )
    if leap := run_ids.leap(id, moment, catalog):
        return Check(
            "order",
            passed=False,
            value=None,
            finding=f"{leap}, so later runs would count as backfills: check for a typo",
        )
    return Check("order", passed=True, value=None, finding="no version that it builds on is known to have newer data")


def baseline_measures(sample: pa.Table) -> dict[str, float]:
    """What every run, even a first one, measures of its input, so that later runs can be compared with it."""
    found = pairs.recurrence(sample)
    return {"recurrence": found.mean - MARGIN_ERRORS * found.error} if found else {}


@dataclass
class InputGates:
    """The volume, coverage, variety and structure gates, which only a warm start must pass."""

    limits: Limits
    parent: StoredVersion
    measures: dict[str, float] = field(default_factory=dict)  # of this input: each gate adds its own

    def checks(self, candidate: Embeddings, trained: pa.Table, sample: pa.Table) -> list[Check]:
        """`trained` is the vocabulary of the input, with its counts there, and `sample` some of its sentences."""
        tokens = _trainable_tokens(candidate)
        known = positions_in(trained["word"], self.parent.model.vocabulary["word"]) >= 0
        drawn = pairs.draw_pairs(pairs.cut_long_sentences(sample), trained, self.parent.model.card.settings)
        return [
            self._volume(tokens),
            self._coverage(int(trained["count"].to_numpy()[known].sum()) / tokens),
            self._variety(len(trained), candidate.card.corpus.known_tokens),
            self._structure(drawn) or self._recurrence(sample),
        ]

    def _volume(self, tokens: int) -> Check:
        self.measures["volume"] = tokens
        failed = self._too_few(tokens) or self._too_many(tokens)
        is_fixed = self.limits.is_fixed("min_volume") or self.limits.is_fixed("max_volume")
        if failed and not is_fixed and self.limits.volume_is_confirmed(tokens):
            return Check(
                "volume",
                passed=True,
                value=tokens,
                finding=f"{tokens:,} tokens, like the {MAJORITY} refused nights before it",
            )
        if failed:
            return Check("volume", passed=False, value=tokens, finding=failed)
        limit = self.limits.limit("min_volume")
        if not limit.usual:
            return Check(
                "volume",
                passed=True,
                value=tokens,
                finding=f"{tokens:,} tokens, and no warm start has been accepted yet",
            )
        return Check("volume", passed=True, value=tokens, finding=_volume_finding(tokens, limit.usual, limit))

    def _too_few(self, tokens: int) -> str | None:
        limit, first = self.limits.limit("min_volume"), self._first_corpus_tokens("min_volume")
        if first and tokens >= limit.multiple * first:
            return None
        if limit.usual:
            return _volume_finding(tokens, limit.usual, limit) if tokens < limit.multiple * limit.usual else None
        if first and tokens < max(SMALL_NIGHT, first / MOST_NIGHTS_IN_FIRST):
            return f"{tokens:,} tokens after a first corpus of {first:,}; gates.min_volume=0 allows so few"
        return None

    def _too_many(self, tokens: int) -> str | None:
        limit, first = self.limits.limit("max_volume"), self._first_corpus_tokens("max_volume")
        if first and tokens <= LIKE_FIRST * first:
            return None
        if limit.usual:
            return _volume_finding(tokens, limit.usual, limit) if tokens > limit.multiple * limit.usual else None
        if first and first >= LEAST_TOKENS and tokens > limit.multiple * first:
            return f"{tokens:,} tokens after a first corpus of only {first:,}; {limit.explanation}"
        return None

    def _first_corpus_tokens(self, setting: str) -> int | None:
        """The size of the last corpus that was trained from scratch, while the nights are too few to go by alone."""
        if self.limits.is_fixed(setting) or len(self.limits.values("volume")) >= MAJORITY:
            return None
        return next(version.tokens for version in self.limits.catalog.line() if version.kind != "warm")

    def _coverage(self, share: float) -> Check:
        self.measures["coverage"] = share
        parent = self.parent.model
        limit = self.limits.limit("min_coverage")
        usual = limit.usual or parent.card.corpus.known_tokens / _trainable_tokens(parent)
        return _at_least("coverage", share, usual, limit, f"the parent knows {share:.1%} of the tokens")

    def _variety(self, words: int, tokens: int) -> Check:
        """Distinct words, relative to those expected in as many tokens drawn from the parent's counts."""
        counts, limit = self.parent.model.counts, self.limits.limit("min_variety")
        expected_words = float(-np.expm1(-tokens / counts.sum() * counts).sum())
        variety = words / expected_words
        self.measures["variety"] = variety
        usual = min(1, limit.usual or 1)
        return _at_least("variety", variety, usual, limit, f"{words:,} distinct words in {tokens:,} tokens")

    def _structure(self, drawn: pa.Table) -> Check | None:
        """Refuse random word order. None if the parent knows too few of the pairs, or has learned too little."""
        if not (found := pairs.structure(self.parent.model, drawn)):
            return None
        self.measures["structure"] = found.mean
        limit = self.limits.limit("min_structure", least_usual=LEAST_STRUCTURE)
        # A small night's measure may rest on a few sentences, so one or two nights are too few to set the usual.
        is_settled = self.limits.is_fixed("min_structure") or len(self.limits.values("structure")) >= MAJORITY
        usual = (limit.usual or 0) if is_settled else 0
        if usual < LEAST_STRUCTURE:  # use the held-out pairs instead, which the parent has not trained on either
            held = pairs.structure(self.parent.model, self.parent.held_out)
            limit = self.limits.untightened("min_structure")
            usual = held.mean - MARGIN_ERRORS * held.error if held else 0
        if usual < LEAST_STRUCTURE:
            return None
        description = f"shuffling its pairs raises the parent's loss by {found.mean:.3f}"
        return _at_least("structure", found.mean, usual, limit, description, margin=MARGIN_ERRORS * found.error)

    def _recurrence(self, sample: pa.Table) -> Check:
        """The structure gate's fallback, which needs no model: in real data, pairs of adjacent words recur."""
        recent = itertools.islice(self.limits.catalog.line(), MAJORITY)
        usual = min((version.measures.get("recurrence", 0) for version in recent), default=0)
        if usual < LEAST_RECURRENCE or not (found := pairs.recurrence(sample)):
            return Check(
                "structure", passed=True, value=None, finding="too few pairs, or a parent that has learned too little"
            )
        description = f"its pairs of words recur {np.exp(found.mean):.2f} times as often as they do when shuffled"
        limit = self.limits.untightened("min_structure")
        margin = MARGIN_ERRORS * found.error
        if found.mean + margin >= min(usual, ENGLISH_RECURRENCE):
            return Check("structure", passed=True, value=found.mean, finding=f"{description}, which may be real order")
        # The input clearly has less word order than real data, so the margin of error now counts against it.
        return _at_least("structure", found.mean, usual, limit, description, margin=-margin)


def _at_least(gate: str, value: float, usual: float, limit: Limit, description: str, margin: float = 0) -> Check:
    finding = f"{description}, {max(0, value) / usual:.0%} of the usual; {limit.explanation}"
    passed = not limit.multiple or value + margin >= limit.multiple * usual
    return Check(gate, passed, value, finding)


def _volume_finding(tokens: int, usual: float, limit: Limit) -> str:
    ratio = f"{tokens / usual:.1f} times" if tokens > 2 * usual else f"{tokens / usual:.0%} of"
    return f"{tokens:,} tokens against {usual:,.0f}, {ratio} the usual; {limit.explanation}"


def _trainable_tokens(model: Embeddings) -> int:
    """The tokens of the model's input, without those that the user had dropped, such as stop words."""
    corpus = model.card.corpus
    reasons = ("under_min_count", "over_max_vocab", "unspaced", "always_alone")
    return corpus.known_tokens + sum(corpus.dropped_tokens.get(reason, 0) for reason in reasons)
