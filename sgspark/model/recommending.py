"""The next items for histories: what the model predicts from their items, with the recent ones weighing more."""

from typing import NamedTuple

import numpy as np

from sgspark.errors import InputError
from sgspark.model.ranking import Ranker
from sgspark.option_names import option
from sgspark.ragged import Lists, list_numbers, offsets_of
from sgspark.search.exact import Neighbors, check_k

LEAST_WEIGHT = 1e-3  # older events are left out of the query, but are still not recommended


class Recommendations(list[tuple[str, float]]):
    """Pairs of an item and its score, the best first."""

    unknown: int  # the history's ids that the model lacks, which were passed over
    fallback: bool  # whether it knew none, so that these are the most popular items


class Histories(NamedTuple):
    events: Lists  # rows, oldest first, with -1 for an unknown id
    starts_instant: np.ndarray  # which events are later than the one before. The others weigh as that one does.


class Recommended(NamedTuple):
    found: Neighbors
    unknown: np.ndarray  # of each history
    fallback: np.ndarray


def check_decay(decay: float) -> None:
    if not isinstance(decay, (int, float, np.floating)) or not 0 < decay <= 1:
        raise InputError(f"{option('decay')} must be above 0 and at most 1, not {decay!r}")


def recommend(ranker: Ranker, histories: Histories, k: int, decay: float, repeats: bool) -> Recommended:
    """With `repeats`, a history's own items may be recommended."""
    check_k(k)
    check_decay(decay)
    offsets, rows = histories.events
    count, is_known = len(offsets) - 1, rows >= 0
    history, rows = list_numbers(offsets)[is_known], rows[is_known]
    known = Lists(offsets_of(history, count), rows)
    # Instants with no known item do not count, or they would age the others.
    instant = np.unique(np.cumsum(histories.starts_instant)[is_known], return_inverse=True)[1]
    weights = float(decay) ** (instant[known.offsets[history + 1] - 1] - instant)
    is_recent = weights >= LEAST_WEIGHT
    history, weights = history[is_recent], weights[is_recent]
    shares = (weights / np.bincount(history, weights)[history]).astype(np.float32)
    exclude = Lists(np.zeros(count + 1, int), rows[:0]) if repeats else known
    found = ranker.of_sums(Lists(offsets_of(history, count), rows[is_recent]), shares, k, exclude)

    fallback = np.diff(known.offsets) == 0
    popular = np.arange(k) if ranker.candidates is None else ranker.candidates  # rows are in order of falling count
    found.rows[fallback] = popular[: found.rows.shape[1]]
    found.scores[fallback] = np.log(np.maximum(1, ranker.model.counts[popular[: found.rows.shape[1]]]))
    return Recommended(found, np.diff(offsets) - np.diff(known.offsets), fallback)
