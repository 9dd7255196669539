"""The gates that judge a candidate's vectors, mostly against its parent's. docs/retraining.md says what each is for."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from sgspark.config.retraining import GatesConfig, Policy
from sgspark.evaluate.scores import Score
from sgspark.io.mapped_files import row_blocks, take_rows
from sgspark.model.catalog import Version
from sgspark.model.embeddings import Embeddings
from sgspark.search.exact import LARGEST
from sgspark.store import pairs
from sgspark.store.alignment import ANCHORS, SharedWords
from sgspark.store.difference import overlap
from sgspark.store.pairs import MARGIN_ERRORS
from sgspark.store.record import Check, StoredVersion
from sgspark.store.running_counts import positions_in
from sgspark.store.warm import matrices_of

FORGETTING_NIGHTS = 10  # the warm starts over which forgetting adds up


def check_finite(model: Embeddings) -> Check:
    largest = float(np.max([abs(matrix[rows]).max() for matrix in matrices_of(model) for rows in row_blocks(matrix)]))
    if largest < LARGEST:
        return Check("finite", passed=True, value=largest, finding=f"the largest weight is {largest:.3g}")
    return Check("finite", passed=False, value=None, finding=f"a weight is {largest:.3g}")


def check_forgetting(
    policy: Policy, parent: StoredVersion, candidate: Embeddings, line: Sequence[Version], measures: dict[str, float]
) -> Check:
    """Refuse a loss on old data that has risen over several nights, each time by too little for the loss gate.

    Nights on one topic do that to the others. The pairs date from before those nights, so they cannot gain from them.
    """
    old = parent.model
    ages = parent.held_out["age"].to_numpy()
    compared = None
    if pairs.same_task(old.card.settings, candidate.card.settings):
        table = parent.held_out.filter(ages >= min(FORGETTING_NIGHTS, ages.max(initial=0)))
        compared = pairs.compare_losses(old, candidate, SharedWords.of(old.vocabulary, candidate.vocabulary), table)
    if not compared:
        return Check("forgetting", passed=True, value=None, finding="too few old pairs are held out")
    before, rise = compared
    measures["forgetting"] = rise.mean / before
    earlier = itertools.takewhile(lambda version: "forgetting" in version.measures, line[: FORGETTING_NIGHTS - 1])
    sums = np.cumsum([measures["forgetting"], *(version.measures["forgetting"] for version in earlier)])
    total, most = float(sums.max()), policy.gates.max_forgetting
    finding = (
        f"the loss on old data has changed by {total:+.1%} over the last {sums.argmax() + 1} of the warm starts; "
        f"gates.max_forgetting is {most:g}"
    )
    # A rise in one night alone is left to the loss gate, and a night that adds nothing to the rise is not refused.
    is_trend = sums.argmax() > 0 and rise.mean > MARGIN_ERRORS * rise.error
    is_over_limit = total * policy.memory.decay**FORGETTING_NIGHTS > most  # a decay below 1 asks for some forgetting
    return Check("forgetting", not (is_trend and is_over_limit), total, finding)


@dataclass(frozen=True)
class ModelGates:
    """The vocabulary, norms, loss and overlap gates, which any candidate with a parent must pass."""

    limits: GatesConfig
    parent: StoredVersion
    candidate: Embeddings

    def checks(self, removed: pa.Array, retired: np.ndarray) -> Iterator[Check]:
        """`retired` marks the parent's words that are due to go under the user's `decay` or `retire_after`."""
        shared = SharedWords.of(self.parent.model.vocabulary, self.candidate.vocabulary)
        yield self._vocabulary(shared, removed, retired)
        if shared.size:
            yield from (self._norms(shared.first(ANCHORS)), self._loss(shared), self._neighbors(shared))

    def _vocabulary(self, shared: SharedWords, removed: pa.Array, retired: np.ndarray) -> Check:
        """Retired words count only by their tokens, since a great many rare ones can be due on the same night."""
        parent, most = self.parent.model, self.limits.max_vocabulary_loss
        lost = positions_in(parent.vocabulary["word"], removed) < 0
        lost[shared.old] = False
        word_share = float((lost & ~retired).mean())
        token_share = float(parent.counts[lost].sum() / parent.counts.sum())
        finding = (
            f"{lost.sum():,} of the parent's {len(parent):,} words are gone ({lost.mean():.1%}), "
            f"with {token_share:.1%} of its tokens; gates.max_vocabulary_loss is {most:g}"
        )
        share = max(word_share, token_share)
        return Check("vocabulary", share <= most, share, finding)

    def _norms(self, anchors: SharedWords) -> Check:
        before, after = (
            np.array([np.median(np.linalg.norm(take_rows(matrix, rows), axis=1)) for matrix in matrices_of(model)])
            for model, rows in zip((self.parent.model, self.candidate), anchors, strict=True)
        )
        # Vectors that were hardly trained are short, and may grow by any factor.
        growth = after / np.maximum(before, 1)
        shrinkage = before / np.maximum(after, 1e-9)
        changes = np.maximum(growth, shrinkage)
        most = self.limits.max_norm_change
        worst = int(changes.argmax())
        finding = (
            f"the median {('input', 'output')[worst]} vector's length went from {before[worst]:.2f} to "
            f"{after[worst]:.2f}; gates.max_norm_change is {most:g}"
        )
        return Check("norms", bool(changes[worst] <= most), float(changes[worst]), finding)

    def _loss(self, shared: SharedWords) -> Check:
        parent, most = self.parent.model, self.limits.max_loss_rise
        if not pairs.same_task(parent.card.settings, self.candidate.card.settings):
            return Check("loss", passed=True, value=None, finding="the settings have changed what the loss measures")
        if not (compared := pairs.compare_losses(parent, self.candidate, shared, self.parent.held_out)):
            return Check("loss", passed=True, value=None, finding="too few pairs are held out")
        before, rise = compared
        finding = (
            f"the held-out loss went from {before:.3f} to {before + rise.mean:.3f} ({rise.mean / before:+.1%}); "
            f"gates.max_loss_rise is {most:g}"
        )
        return Check("loss", rise.mean - MARGIN_ERRORS * rise.error <= most * before, rise.mean / before, finding)

    def _neighbors(self, shared: SharedWords) -> Check:
        if not (kept := overlap(self.parent.model, self.candidate, shared)):
            return Check("overlap", passed=True, value=None, finding="too few words are shared")
        least = self.limits.min_overlap
        finding = f"{kept.near:.0%} of the neighbours are the parent's, or nearly; gates.min_overlap is {least:g}"
        return Check("overlap", kept.near >= least, kept.near, finding)


def check_score(score: Score, before: Score | None, limits: GatesConfig) -> Check:
    """Judge one of the user's own scores. `before` is the parent's on the same data."""
    gate = f"score {score.name}"
    is_loss = score.measure == "loss"
    parent_value = before.value if before else None
    floor = None if is_loss else limits.min_score
    if score.value is None:
        passed = parent_value is None and floor is None
        return Check(gate, passed, None, f"the model knows too few of its {score.units}")
    description = f"{score.measure} is {score.value:.3f}"
    if floor is not None and score.value < floor:
        return Check(gate, passed=False, value=score.value, finding=f"{description}; gates.min_score is {floor:g}")
    if not parent_value:
        return Check(gate, passed=True, value=score.value, finding=description)
    change = (score.value - parent_value) / abs(parent_value)
    worsening = change if is_loss else -change
    most = limits.max_score_drop
    finding = f"{description} against the parent's {parent_value:.3f} ({change:+.1%}); gates.max_score_drop is {most:g}"
    return Check(gate, worsening <= most, score.value, finding)
