"""How two versions differ: the words that came and went, how far the others moved, and their neighbours."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgspark.io.mapped_files import take_rows
from sgspark.model.embeddings import Embeddings
from sgspark.search.exact import Search, unit
from sgspark.store.alignment import ANCHORS, SharedWords

NEIGHBORS = 10
QUERIES = 1000  # words whose neighbours are compared, spread evenly over the anchors
CANDIDATES = 20_000  # the most frequent shared words, among which neighbours are sought
NEAR_TIE = 0.05  # of cosine. In a tight cluster, which ten are nearest is chance.
BLOCK_ROWS = 1 << 14


class Overlap(NamedTuple):
    exact: float  # the share of the new version's nearest neighbours that were the old one's too
    near: float  # the same, counting those that only just missed


@dataclass(frozen=True)
class Difference:
    added: list[str]  # the most frequent first
    retired: list[str]
    moved: list[tuple[str, float]]  # words with the cosine of their two vectors, the lowest first
    shared: int
    mean_cosine: float | None  # over the 5,000 most frequent shared words. None if the dimensions differ.
    overlap: float | None  # of their 10 nearest neighbours. None if too few words are shared.


def difference(old: Embeddings, new: Embeddings, k: int, min_count: int = 0) -> Difference:
    """`moved` has the `k` words that moved most, of those seen `min_count` times."""
    shared = SharedWords.of(old.vocabulary, new.vocabulary)
    added, retired = (
        model.vocabulary["word"].take(np.setdiff1d(np.arange(len(model)), rows)).to_pylist()
        for model, rows in ((new, shared.new), (old, shared.old))
    )
    moved, mean = [], None
    if old.dim == new.dim and shared.size:
        blocks = zip(*(np.array_split(rows, 1 + shared.size // BLOCK_ROWS) for rows in shared), strict=True)
        cosines = np.concatenate([(_unit_rows(old, a) * _unit_rows(new, b)).sum(axis=1) for a, b in blocks])
        order = np.argsort(cosines.clip(-1, 1), kind="stable")
        order = order[new.counts[shared.new[order]] >= min_count][:k]
        words = new.vocabulary["word"].take(shared.new[order]).to_pylist()
        moved = list(zip(words, cosines[order].tolist(), strict=True))
        mean = float(cosines[:ANCHORS].mean())
    kept = overlap(old, new, shared)
    return Difference(
        added=added,
        retired=retired,
        moved=moved,
        shared=shared.size,
        mean_cosine=mean,
        overlap=kept.exact if kept else None,
    )


def overlap(old: Embeddings, new: Embeddings, shared: SharedWords) -> Overlap | None:
    """How many neighbours stayed the same. Only shared words are searched, so that a new word displaces none."""
    if shared.size < 2:
        return None
    among = shared.first(CANDIDATES)
    anchors = min(shared.size, ANCHORS)
    asked = np.arange(0, anchors, math.ceil(anchors / QUERIES))
    k = min(NEIGHBORS, shared.size - 1)
    was, now = _unit_rows(old, among.old), take_rows(new.vectors, among.new)
    before, after = (Search(vectors).nearest(vectors[asked], k, asked[:, None]) for vectors in (was, now))
    exact = (after.rows[:, :, None] == before.rows[:, None, :]).any(axis=2)
    near = np.einsum("qd,qkd->qk", was[asked], was[after.rows]) >= before.scores[:, -1:] - NEAR_TIE
    return Overlap(float(exact.mean()), float(near.mean()))


def _unit_rows(model: Embeddings, rows: np.ndarray) -> np.ndarray:
    return unit(take_rows(model.vectors, rows))
