"""The gates, which decide whether a candidate becomes current. docs/retraining.md says what each is for.

A warm start moves a frequent word only a little, so one bad night hardly shows in the vectors. That is why some gates
judge the input itself, by what the parent makes of it.
"""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from sgspark.data.carried import places_in
from sgspark.data.sample import LEAST_TOKENS
from sgspark.evaluate.scores import Score
from sgspark.model.catalog import Version
from sgspark.model.embeddings import Embeddings
from sgspark.model.search import LARGEST
from sgspark.policy import GatesConfig, Policy
from sgspark.store import pairs
from sgspark.store.alignment import ANCHORS, Shared
from sgspark.store.difference import overlap
from sgspark.store.record import Check, Opened
from sgspark.store.warm import matrices_of

RECENT = 7  # the accepted warm starts whose median is "the usual"
SPAN = 10  # the warm starts over which forgetting adds up
DOUBT = 2  # standard errors, given to the candidate wherever a sample decides
LEAST_STRUCTURE = 0.05  # a parent that sees less than this in its own data has learned too little to judge any


def check_finite(model: Embeddings) -> Check:
    largest = float(np.max([(matrix.max(), -matrix.min()) for matrix in matrices_of(model)]))
    if largest < LARGEST:
        return Check("finite", True, largest, f"the largest weight is {largest:.3g}")
    return Check("finite", False, None, f"a weight is {largest:.3g}")


def check_order(later: Version | None) -> Check:
    if later:
        return Check("order", False, None, f"it is a late backfill, since the data of {later.id!r} is newer")
    return Check("order", True, None, "no version that it builds on is known to have newer data")


@dataclass
class InputGates:
    """For a warm start."""

    limits: GatesConfig
    parent: Opened
    line: Sequence[Version]  # the parent and its ancestors
    measures: dict[str, float] = field(default_factory=dict)  # of this input, as they are taken

    def checks(self, candidate: Embeddings, trained: pa.Table, sample: pa.Table) -> list[Check]:
        """`trained` is the vocabulary of the input, with its counts there, and `sample` some of its pairs."""
        tokens = _words_read(candidate)
        known = places_in(trained["word"], self.parent.model.vocabulary["word"]) >= 0
        return [
            self._volume(tokens),
            self._coverage(int(trained["count"].to_numpy()[known].sum()) / tokens),
            self._variety(len(trained), candidate.card.corpus.known_tokens),
            self._structure(sample, tokens),
        ]

    def _usual(self, gate: str) -> float | None:
        recent = [version.measures[gate] for version in self.line if gate in version.measures][:RECENT]
        return statistics.median(recent) if recent else None

    def _against_usual(self, gate: str, value: float, usual: float, said: str, doubt: float = 0) -> Check:
        least = getattr(self.limits, f"min_{gate}")
        finding = f"{said}, {max(0, value) / usual:.0%} of the usual; gates.min_{gate} is {least:g}"
        return Check(gate, not least or value + doubt >= least * usual, value, finding)

    def _volume(self, tokens: int) -> Check:
        self.measures["volume"] = tokens
        if not (usual := self._usual("volume")):
            return Check("volume", True, None, "no warm start has been accepted yet")
        said = f"{tokens:,} tokens against {usual:,.0f}"
        if tokens > (most := self.limits.max_volume) * usual:
            return Check(
                "volume", False, tokens, f"{said}, {tokens / usual:.1f} times the usual; gates.max_volume is {most:g}"
            )
        return self._against_usual("volume", tokens, usual, said)

    def _coverage(self, share: float) -> Check:
        self.measures["coverage"], parent = share, self.parent.model
        usual = self._usual("coverage") or parent.card.corpus.known_tokens / _words_read(parent)
        return self._against_usual("coverage", share, usual, f"the parent knows {share:.1%} of the tokens")

    def _variety(self, words: int, tokens: int) -> Check:
        """Against the distinct words in as many tokens drawn from the parent's counts, so that volume plays no part."""
        counts = self.parent.model.counts
        variety = self.measures["variety"] = words / float(-np.expm1(-tokens / counts.sum() * counts).sum())
        usual = min(1, self._usual("variety") or 1)
        return self._against_usual("variety", variety, usual, f"{words:,} distinct words in {tokens:,} tokens")

    def _structure(self, sample: pa.Table, tokens: int) -> Check:
        if (found := pairs.structure(self.parent.model, sample)) and tokens >= LEAST_TOKENS:  # fit to judge others by
            self.measures["structure"] = found.mean
        # Held-out pairs are as new to the parent as the input is.
        held = pairs.structure(self.parent.model, self.parent.held_out)
        known = [self._usual("structure"), held and held.mean - DOUBT * held.error]
        usual = next((value for value in known if value and value >= LEAST_STRUCTURE), None)
        if not found or not usual:
            return Check("structure", True, None, "too few pairs, or a parent that has learned too little")
        said = f"shuffling its pairs raises the parent's loss by {found.mean:.3f}"
        return self._against_usual("structure", found.mean, usual, said, DOUBT * found.error)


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
        corpus.dropped_tokens.get(why, 0) for why in ("under_min_count", "over_max_vocab", "unspaced")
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
