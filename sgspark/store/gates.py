"""The gates, which decide whether a candidate becomes current. docs/retraining.md says what each is for.

A warm start moves a frequent word only a little, so one bad night hardly shows in the vectors. That is why some gates
judge the input itself, by what the parent makes of it.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sgspark.config.retraining import GatesConfig, Policy
from sgspark.evaluate.scores import Score
from sgspark.model.catalog import Catalog, Version
from sgspark.model.embeddings import Embeddings
from sgspark.search.exact import LARGEST
from sgspark.store import pairs, run_ids
from sgspark.store.alignment import ANCHORS, Shared
from sgspark.store.difference import overlap
from sgspark.store.limits import MAJORITY, Limit, Limits
from sgspark.store.record import Check, Opened
from sgspark.store.running_counts import places_in
from sgspark.store.sample import LEAST_TOKENS
from sgspark.store.warm import matrices_of

SPAN = 10  # the warm starts over which forgetting adds up
DOUBT = 2  # standard errors, given to the candidate wherever a sample decides
LEAST_STRUCTURE = 0.05  # a parent that sees less than this in its own data has learned too little to judge any
LEAST_RECURRENCE = 0.05  # the same for `pairs.recurrence`, which is 0 for shuffled words
ENGLISH_RECURRENCE = 0.3  # the least on nights of 20,000 tokens of English

# The first corpus may be one night's data or years of it, so it gives only loose limits for the volume.
SMALL_NIGHT = 600  # tokens. A small gift shop has more on 97% of its days.
MOST_NIGHTS_IN_FIRST = 3650
LIKE_FIRST = 1.5  # a night up to this many times the first corpus may simply be another like it


def check_finite(model: Embeddings) -> Check:
    largest = float(np.max([(matrix.max(), -matrix.min()) for matrix in matrices_of(model)]))
    if largest < LARGEST:
        return Check("finite", True, largest, f"the largest weight is {largest:.3g}")
    return Check("finite", False, None, f"a weight is {largest:.3g}")


def check_order(id: str, moment: str | None, catalog: Catalog) -> Check:
    if later := run_ids.newer_than(id, moment, catalog.line()):
        return Check("order", False, None, f"it is a late backfill, since the data of {later.id!r} is newer")
    if leap := run_ids.leap(id, moment, catalog):
        return Check("order", False, None, f"{leap}, so later runs would count as backfills: check for a typo")
    return Check("order", True, None, "no version that it builds on is known to have newer data")


def measures_for_later(sample: pa.Table) -> dict[str, float]:
    """What any run, a first one too, records of its input for the gates of the runs that follow."""
    found = pairs.recurrence(sample)
    return {"recurrence": found.mean - DOUBT * found.error} if found else {}


@dataclass
class InputGates:
    """For a warm start."""

    limits: Limits
    parent: Opened
    measures: dict[str, float] = field(default_factory=dict)  # of this input, as they are taken

    def checks(self, candidate: Embeddings, trained: pa.Table, sample: pa.Table) -> list[Check]:
        """`trained` is the vocabulary of the input, with its counts there, and `sample` some of its sentences."""
        tokens = _words_read(candidate)
        known = places_in(trained["word"], self.parent.model.vocabulary["word"]) >= 0
        drawn = pairs.draw_pairs(pairs.evened(sample), trained, self.parent.model.card.settings)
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
            return Check("volume", True, tokens, f"{tokens:,} tokens, like the {MAJORITY} refused nights before it")
        if failed:
            return Check("volume", False, tokens, failed)
        limit = self.limits.limit("min_volume")
        if not limit.usual:
            return Check("volume", True, tokens, f"{tokens:,} tokens, and no warm start has been accepted yet")
        return Check("volume", True, tokens, _volume_finding(tokens, limit.usual, limit))

    def _too_few(self, tokens: int) -> str | None:
        limit, first = self.limits.limit("min_volume"), self._first_tokens("min_volume")
        if first and tokens >= limit.multiple * first:
            return None
        if limit.usual:
            return _volume_finding(tokens, limit.usual, limit) if tokens < limit.multiple * limit.usual else None
        if first and tokens < max(SMALL_NIGHT, first / MOST_NIGHTS_IN_FIRST):
            return f"{tokens:,} tokens after a first corpus of {first:,}; gates.min_volume=0 allows so few"
        return None

    def _too_many(self, tokens: int) -> str | None:
        limit, first = self.limits.limit("max_volume"), self._first_tokens("max_volume")
        if first and tokens <= LIKE_FIRST * first:
            return None
        if limit.usual:
            return _volume_finding(tokens, limit.usual, limit) if tokens > limit.multiple * limit.usual else None
        if first and first >= LEAST_TOKENS and tokens > limit.multiple * first:
            return f"{tokens:,} tokens after a first corpus of only {first:,}; {limit.source}"
        return None

    def _first_tokens(self, setting: str) -> int | None:
        """The size of the last corpus that was trained from scratch, while the nights are too few to go by alone."""
        if self.limits.is_fixed(setting) or len(self.limits.values("volume")) >= MAJORITY:
            return None
        return next(version.tokens for version in self.limits.catalog.line() if version.kind != "warm")

    def _coverage(self, share: float) -> Check:
        self.measures["coverage"], parent = share, self.parent.model
        limit = self.limits.limit("min_coverage")
        usual = limit.usual or parent.card.corpus.known_tokens / _words_read(parent)
        return _at_least("coverage", share, usual, limit, f"the parent knows {share:.1%} of the tokens")

    def _variety(self, words: int, tokens: int) -> Check:
        """Against the distinct words in as many tokens drawn from the parent's counts, so that volume plays no part."""
        counts, limit = self.parent.model.counts, self.limits.limit("min_variety")
        variety = self.measures["variety"] = words / float(-np.expm1(-tokens / counts.sum() * counts).sum())
        usual = min(1, limit.usual or 1)
        return _at_least("variety", variety, usual, limit, f"{words:,} distinct words in {tokens:,} tokens")

    def _structure(self, drawn: pa.Table) -> Check | None:
        """None if the parent knows too few of the pairs, or has learnt too little to judge them."""
        if not (found := pairs.structure(self.parent.model, drawn)):
            return None
        self.measures["structure"] = found.mean
        limit = self.limits.limit("min_structure", least_usual=LEAST_STRUCTURE)
        # A small night's measure may rest on a few sentences, so one or two nights are no guide.
        is_settled = self.limits.is_fixed("min_structure") or len(self.limits.values("structure")) >= MAJORITY
        usual = (limit.usual or 0) if is_settled else 0
        if usual < LEAST_STRUCTURE:  # held-out pairs are as new to the parent as the input is
            held = pairs.structure(self.parent.model, self.parent.held_out)
            limit = self.limits.untightened("min_structure")
            usual = held.mean - DOUBT * held.error if held else 0
        if usual < LEAST_STRUCTURE:
            return None
        said = f"shuffling its pairs raises the parent's loss by {found.mean:.3f}"
        return _at_least("structure", found.mean, usual, limit, said, doubt=DOUBT * found.error)

    def _recurrence(self, sample: pa.Table) -> Check:
        """The structure gate with no model: in real data, the same words stand together again and again."""
        recent = itertools.islice(self.limits.catalog.line(), MAJORITY)
        usual = min((version.measures.get("recurrence", 0) for version in recent), default=0)
        if usual < LEAST_RECURRENCE or not (found := pairs.recurrence(sample)):
            return Check("structure", True, None, "too few pairs, or a parent that has learned too little")
        said = f"its pairs of words recur {np.exp(found.mean):.2f} times as often as they do when shuffled"
        limit, doubt = self.limits.untightened("min_structure"), DOUBT * found.error
        if found.mean + doubt >= min(usual, ENGLISH_RECURRENCE):
            return Check("structure", True, found.mean, f"{said}, which may be real order")
        # It surely has less order than real data, so the doubt now counts against it.
        return _at_least("structure", found.mean, usual, limit, said, doubt=-doubt)


def _at_least(gate: str, value: float, usual: float, limit: Limit, said: str, doubt: float = 0) -> Check:
    finding = f"{said}, {max(0, value) / usual:.0%} of the usual; {limit.source}"
    return Check(gate, not limit.multiple or value + doubt >= limit.multiple * usual, value, finding)


def _volume_finding(tokens: int, usual: float, limit: Limit) -> str:
    ratio = f"{tokens / usual:.1f} times" if tokens > 2 * usual else f"{tokens / usual:.0%} of"
    return f"{tokens:,} tokens against {usual:,.0f}, {ratio} the usual; {limit.source}"


def check_forgetting(
    policy: Policy, parent: Opened, candidate: Embeddings, line: Sequence[Version], measures: dict[str, float]
) -> Check:
    """Nights on one topic wear the others down by steps too small for the loss gate, so here the steps add up.

    They are measured on pairs from before those nights, which cannot gain from the topic.
    """
    old, ages, compared = parent.model, parent.held_out["age"].to_numpy(), None
    if pairs.same_task(old.card.settings, candidate.card.settings):
        table = parent.held_out.filter(ages >= min(SPAN, ages.max(initial=0)))
        compared = pairs.compare_losses(old, candidate, Shared.of(old.vocabulary, candidate.vocabulary), table)
    if not compared:
        return Check("forgetting", True, None, "too few old pairs are held out")
    before, rise = compared
    measures["forgetting"] = rise.mean / before
    earlier = itertools.takewhile(lambda version: "forgetting" in version.measures, line[: SPAN - 1])
    sums = np.cumsum([measures["forgetting"], *(version.measures["forgetting"] for version in earlier)])
    total, most = float(sums.max()), policy.gates.max_forgetting
    finding = (
        f"the loss on old data has changed by {total:+.1%} over the last {sums.argmax() + 1} of the warm starts; "
        f"gates.max_forgetting is {most:g}"
    )
    # One night alone is for the loss gate, a night that does no harm is not to blame, and decay asks for forgetting.
    is_trend = sums.argmax() > 0 and rise.mean > DOUBT * rise.error
    return Check("forgetting", not (is_trend and total * policy.memory.decay**SPAN > most), total, finding)


def _words_read(model: Embeddings) -> int:
    """The tokens of its input that could have been trained."""
    corpus = model.card.corpus
    return corpus.known_tokens + sum(
        corpus.dropped_tokens.get(why, 0) for why in ("under_min_count", "over_max_vocab", "unspaced", "always_alone")
    )


@dataclass(frozen=True)
class ModelGates:
    """For any candidate with a parent."""

    limits: GatesConfig
    parent: Opened
    candidate: Embeddings

    def checks(self, removed: pa.Array, retired: np.ndarray) -> Iterator[Check]:
        """`retired` marks those of the parent's words that the user's settings let go for being stale."""
        shared = Shared.of(self.parent.model.vocabulary, self.candidate.vocabulary)
        yield self._vocabulary(shared, removed, retired)
        if shared.size:
            yield from (self._norms(shared.first(ANCHORS)), self._loss(shared), self._neighbors(shared))

    def _vocabulary(self, shared: Shared, removed: pa.Array, retired: np.ndarray) -> Check:
        """Retired words count only by their tokens, since a great many rare ones can be due on the same night."""
        parent, most = self.parent.model, self.limits.max_vocabulary_loss
        lost = places_in(parent.vocabulary["word"], removed) < 0
        lost[shared.old] = False
        words, tokens = float((lost & ~retired).mean()), float(parent.counts[lost].sum() / parent.counts.sum())
        finding = (
            f"{lost.sum():,} of the parent's {len(parent):,} words are gone ({lost.mean():.1%}), with {tokens:.1%} of "
            f"its tokens; gates.max_vocabulary_loss is {most:g}"
        )
        return Check("vocabulary", max(words, tokens) <= most, max(words, tokens), finding)

    def _norms(self, anchors: Shared) -> Check:
        before, after = (
            np.array([np.median(np.linalg.norm(matrix[rows], axis=1)) for matrix in matrices_of(model)])
            for model, rows in zip((self.parent.model, self.candidate), anchors, strict=True)
        )
        # Vectors that were hardly trained are short, and may grow by any factor.
        changes, most = (
            np.maximum(after / np.maximum(before, 1), before / np.maximum(after, 1e-9)),
            self.limits.max_norm_change,
        )
        worst = int(changes.argmax())
        finding = (
            f"the median {('input', 'output')[worst]} vector's length went from {before[worst]:.2f} to "
            f"{after[worst]:.2f}; gates.max_norm_change is {most:g}"
        )
        return Check("norms", bool(changes[worst] <= most), float(changes[worst]), finding)

    def _loss(self, shared: Shared) -> Check:
        parent, most = self.parent.model, self.limits.max_loss_rise
        if not pairs.same_task(parent.card.settings, self.candidate.card.settings):
            return Check("loss", True, None, "the settings have changed what the loss measures")
        if not (compared := pairs.compare_losses(parent, self.candidate, shared, self.parent.held_out)):
            return Check("loss", True, None, "too few pairs are held out")
        before, rise = compared
        finding = (
            f"the held-out loss went from {before:.3f} to {before + rise.mean:.3f} ({rise.mean / before:+.1%}); "
            f"gates.max_loss_rise is {most:g}"
        )
        return Check("loss", rise.mean - DOUBT * rise.error <= most * before, rise.mean / before, finding)

    def _neighbors(self, shared: Shared) -> Check:
        if not (kept := overlap(self.parent.model, self.candidate, shared)):
            return Check("overlap", True, None, "too few words are shared")
        least = self.limits.min_overlap
        finding = f"{kept.near:.0%} of the neighbours are the parent's, or nearly; gates.min_overlap is {least:g}"
        return Check("overlap", kept.near >= least, kept.near, finding)


def check_score(score: Score, before: Score | None, limits: GatesConfig) -> Check:
    """One of the user's own scores, and the parent's on the same data."""
    gate, is_loss, was = f"score {score.name}", score.measure == "loss", before and before.value
    floor = None if is_loss else limits.min_score
    if score.value is None:
        return Check(gate, was is None and floor is None, None, f"the model knows too few of its {score.units}")
    said = f"{score.measure} is {score.value:.3f}"
    if floor is not None and score.value < floor:
        return Check(gate, False, score.value, f"{said}; gates.min_score is {floor:g}")
    if not was:
        return Check(gate, True, score.value, said)
    change, most = (score.value - was) / abs(was), limits.max_score_drop
    finding = f"{said} against the parent's {was:.3f} ({change:+.1%}); gates.max_score_drop is {most:g}"
    return Check(gate, (change if is_loss else -change) <= most, score.value, finding)
