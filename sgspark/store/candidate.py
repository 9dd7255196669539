"""From a night's trained weights to a candidate version: blend them with the parent's, align them, and judge them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from sgspark.config import Config
from sgspark.data.companions import USUAL_COMPANIONS, companions_table
from sgspark.data.corpus import COMPANIONS, write_vocabulary
from sgspark.errors import InputError
from sgspark.evaluate.scores import Score
from sgspark.io.checksums import FileDigest, write_table
from sgspark.io.location import Location
from sgspark.io.manifest import write_manifest
from sgspark.model.card import CARD
from sgspark.model.catalog import Version
from sgspark.model.embeddings import Embeddings
from sgspark.model.files import load
from sgspark.option_names import option
from sgspark.search.exact import best_of
from sgspark.store import input_gates, model_gates, pairs, scoring
from sgspark.store.night import Night
from sgspark.store.record import HELD_OUT, RECORD, RUNNING_COUNTS, Check, Input, Record
from sgspark.store.running_counts import is_stale, positions_in, rounded_counts
from sgspark.store.warm import Blend, matrices_of
from sgspark.text.phrases import write_phrases


@dataclass(frozen=True, kw_only=True)
class Trained:
    """What training made of a night's input."""

    model: Embeddings  # of the words in that input, with their counts there
    config: Config
    counts: pa.Table  # the next version's running counts, with a column that says which words are `known`
    sample: pa.Table  # of the input's sentences
    inputs: Sequence[Input]


@dataclass(frozen=True, kw_only=True)
class Candidate:
    folder: Location
    model: Embeddings  # as read back from the folder
    is_aligned: bool  # whether it is in its parent's space


@dataclass(frozen=True, kw_only=True)
class Verdict:
    checks: list[Check]
    scores: list[Score]
    measures: dict[str, float]  # for later nights' gates

    @property
    def refusal(self) -> str | None:
        """The catalog stores this text, and limits.py reads the gates' names back from it: keep its wording."""
        failed = [f"the gate {check.gate} ({check.finding})" for check in self.checks if not check.passed]
        return " and by ".join(failed) or None


def write_candidate(folder: Location, night: Night, trained: Trained) -> Candidate:
    known = trained.counts.filter(trained.counts["known"])
    counts = known["count"].to_numpy()
    vocabulary = pa.table({"word": known["word"], "count": rounded_counts(counts)})
    blend = Blend(vocabulary, trained.model.vocabulary["word"], matrices_of(trained.model))
    if night.base:
        pairs_trained = trained.model.card.training.pairs
        blend.build_on(night.base.model, counts, trained.model.counts, pairs_trained, trained.config)
    is_aligned = bool(night.parent and blend.align_to(night.parent.model))
    card = replace(
        trained.model.card,
        words=len(vocabulary),
        vocabulary=write_vocabulary(folder, vocabulary),
        weights=blend.write(folder),
        phrases=write_phrases(folder, trained.model.phrases),
        companions=_write_companions(folder, vocabulary, night, trained),
    )
    write_manifest(folder / CARD, card)
    return Candidate(folder=folder, model=load(folder), is_aligned=is_aligned)


def judge(candidate: Candidate, night: Night, trained: Trained) -> Verdict:
    measures = input_gates.baseline_measures(trained.sample)
    finite = model_gates.check_finite(candidate.model)
    checks, scores = [finite], []
    if finite.passed:  # the other gates need finite weights
        scores = scoring.scores(candidate.model, night.policy.gates, trained.config)
        checks.append(input_gates.check_order(night.id, night.as_of, night.history))
        checks += _compare_with_parent(candidate.model.as_trained, night, trained, measures)
        for score, before in itertools.zip_longest(scores, night.parent_scores):
            checks.append(model_gates.check_score(score, before, night.policy.gates))
    return Verdict(checks=checks, scores=scores, measures=measures)


def finish_version(candidate: Candidate, night: Night, trained: Trained, verdict: Verdict) -> Version:
    """Write the files that the next night needs, the record last, and return the entry for the catalog."""
    folder, card = candidate.folder, candidate.model.card
    parent_id = night.parent.record.id if night.parent else None
    record = Record(
        id=night.id,
        parent=parent_id,
        inputs=list(trained.inputs),
        policy=night.policy,
        aligned=candidate.is_aligned,
        checks=verdict.checks,
        scores=[score.as_document() for score in verdict.scores],
        counts=write_table(folder / RUNNING_COUNTS, trained.counts.drop_columns("known")),
        held_out=write_table(folder / HELD_OUT, _held_out_pairs(candidate.model.as_trained, night, trained)),
    )
    write_manifest(folder / RECORD, record)
    return Version(
        id=night.id,
        folder=folder.name,
        parent=parent_id,
        kind=night.kind,
        created=card.created,
        as_of=night.as_of,
        words=card.words,
        tokens=card.corpus.tokens,
        measures=verdict.measures,
        refusal=verdict.refusal,
        accepted=not verdict.refusal,
    )


def _write_companions(folder: Location, vocabulary: pa.Table, night: Night, trained: Trained) -> FileDigest | None:
    """The sum of the parent's plain counts and the night's. If either lacks them, a sum would mislead."""
    sources = [(trained.model, 1.0), *([(night.base.model, night.policy.memory.decay)] if night.base else [])]
    keys, weights, words = [], [], len(vocabulary)
    for model, factor in sources:
        if not model.companions:
            if trained.config.prediction.blend:
                raise InputError(
                    f"{option('blend')} needs plain counts, which the current version lacks: "
                    f"rebuild it with {option('from_scratch', True)}"
                )
            return None
        new_row, table = positions_in(model.vocabulary["word"], vocabulary["word"]), model.companions.table
        row, companion = (new_row[table[name].to_numpy()].astype(np.int64) for name in ("row", "companion"))
        is_kept = (row >= 0) & (companion >= 0)
        keys.append((row * words + companion)[is_kept])
        weights.append(factor * table["weight"].to_numpy()[is_kept])
    pairs, inverse = np.unique(np.concatenate(keys), return_inverse=True)
    sums = np.bincount(inverse, np.concatenate(weights), len(pairs)).astype(np.float32)
    most = trained.config.vocabulary.companions or USUAL_COMPANIONS
    return write_table(folder / COMPANIONS, companions_table(*best_of(*np.divmod(pairs, words), sums, words, most)))


def _compare_with_parent(
    model: Embeddings, night: Night, trained: Trained, measures: dict[str, float]
) -> Iterator[Check]:
    if not (parent := night.parent):
        return
    is_retired = np.zeros(len(parent.model), bool)
    if night.base:
        gates = input_gates.InputGates(night.limits, parent, measures)
        yield from gates.checks(model, trained.model.vocabulary, trained.sample)
        yield model_gates.check_forgetting(night.policy, parent, model, list(night.history.line()), measures)
        parent_limits = parent.model.card.settings.vocabulary
        is_retired = is_stale(parent.counts[: len(parent.model)], night.policy.memory, parent_limits)
    removed = night.removed_spellings(trained.config, is_text=model.card.corpus.tokenized)
    if parent.model.phrases:
        _, removed = parent.model.phrases.without(removed)
    yield from model_gates.ModelGates(night.policy.gates, parent, model).checks(removed, is_retired)


def _held_out_pairs(model: Embeddings, night: Night, trained: Trained) -> pa.Table:
    """A rebuild may have trained on the old pairs, so it starts again."""
    held_sentences = trained.sample.filter(trained.sample["held"])
    new = pairs.draw_pairs(held_sentences, trained.model.vocabulary, trained.config)
    old = pairs.SCHEMA.empty_table()
    if night.base and pairs.same_task(night.base.model.card.settings, trained.config):
        old = night.base.held_out
    return pairs.merge_pairs(old, new, night.policy.memory.decay, model.vocabulary["word"])
