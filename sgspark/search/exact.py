"""Exact nearest neighbours by cosine, for many queries at once, in bounded memory.

Scores are made a tile at a time, by one matrix product that fits the cache. Each query keeps its k-th best score so far
as a floor, and few of a later tile's scores pass it, so choosing costs one comparison for each score.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgspark.errors import InputError
from sgspark.search.threads import in_parallel

QUERY_BLOCK = 512
TILE_SCORES = 1 << 20
LARGEST = 1e15  # the squared length of a vector with larger values might overflow


class Neighbors(NamedTuple):
    rows: np.ndarray  # int64 [queries, k], the nearest first; -1 where the candidates ran out
    cosines: np.ndarray  # float32 [queries, k]


class _Entries(NamedTuple):
    """Scores that may be among their query's best. A query's ties are in order of place."""

    query: np.ndarray
    place: np.ndarray  # in `Search.vectors`
    score: np.ndarray


def unit(vectors: np.ndarray) -> np.ndarray:
    """Each vector at length 1. A zero vector stays zero, so that its cosine with anything is 0."""
    return vectors * _inverse_lengths(vectors)[..., None]


def _inverse_lengths(vectors: np.ndarray) -> np.ndarray:
    lengths = np.sqrt(np.einsum("...i,...i->...", vectors, vectors))
    return 1 / np.where(lengths > 0, lengths, np.inf).astype(np.float32)


def check_k(k: int) -> None:
    if not isinstance(k, (int, np.integer)) or k < 1:
        raise InputError(f"the number of neighbours must be a whole number, 1 or more, not {k!r}")


class Search:
    """A search among `vectors`, or among those in the ascending rows `candidates`. Ties go to the earlier row."""

    def __init__(self, vectors: np.ndarray, candidates: np.ndarray | None = None) -> None:
        if candidates is not None and candidates[-1] == len(candidates) - 1:  # the first rows need no copy
            vectors, candidates = vectors[: len(candidates)], None
        self._candidates = candidates
        self.vectors = vectors if candidates is None else vectors[candidates]
        self.scales = _inverse_lengths(self.vectors)

    def nearest(self, queries: np.ndarray, k: int, exclude: np.ndarray | None = None) -> Neighbors:
        """The `k` nearest rows to each of `queries`, leaving out those in its own row of `exclude` [queries, any]."""
        check_k(k)
        exclude = np.empty((len(queries), 0), np.int64) if exclude is None else exclude
        k = min(int(k), len(self.vectors))
        wanted = min(k + exclude.shape[1], len(self.vectors))
        found = Neighbors(np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32))

        def answer(block: slice) -> None:
            rows, cosines = self.top(unit(queries[block]), wanted)
            rows = rows if self._candidates is None else self._candidates[rows]
            for banned in exclude[block].T:
                rows[rows == banned[:, None]] = -1
            kept = np.argsort(rows < 0, axis=1, kind="stable")[:, :k]
            found.rows[block] = np.take_along_axis(rows, kept, axis=1)
            found.cosines[block] = np.take_along_axis(cosines, kept, axis=1).clip(-1, 1)

        self.in_blocks(answer, len(queries), wanted)
        return found

    def cosines(self, query: np.ndarray) -> np.ndarray:
        """The cosine of one vector with every candidate."""
        return self._scores(unit(query[None]), slice(None))[0].clip(-1, 1)

    def in_blocks(self, answer: Callable[[slice], None], queries: int, k: int) -> None:
        step = max(1, min(QUERY_BLOCK, TILE_SCORES // (4 * k)))
        in_parallel(answer, [slice(start, start + step) for start in range(0, queries, step)])

    def top(self, queries: np.ndarray, k: int) -> Neighbors:
        """The best `k` places in `self.vectors` for each of a block of unit `queries`."""
        width = max(k, TILE_SCORES // len(queries))
        held: list[_Entries] = []
        for start in range(0, len(self.vectors), width):
            scores = self._scores(queries, slice(start, start + width))
            if start == 0:  # just under the k-th score, so that it passes too
                floors = np.nextafter(np.partition(scores, -k, axis=1)[:, -k], np.float32(-2))
            passed = np.flatnonzero(scores > floors[:, None])
            query, place = np.divmod(passed, scores.shape[1])
            held.append(_Entries(query, start + place, scores.ravel()[passed]))
            if sum(len(part.query) for part in held) > 2 * k * len(queries):
                held = [_best(held, len(queries), k)]
                floors = held[0].score[k - 1 :: k].copy()
        best = _best(held, len(queries), k)
        return Neighbors(best.place.reshape(-1, k), best.score.reshape(-1, k))

    def _scores(self, queries: np.ndarray, tile: slice) -> np.ndarray:
        """Cosines with a tile. To save work, the scales multiply the smaller of the tile's vectors and its scores."""
        vectors, scales = self.vectors[tile], self.scales[tile]
        if len(queries) > vectors.shape[1]:
            return queries @ (vectors * scales[:, None]).T
        return queries @ vectors.T * scales


def _best(held: list[_Entries], queries: int, k: int) -> _Entries:
    """The `k` best entries of each query, in order."""
    query, place, score = map(np.concatenate, zip(*held, strict=True))
    order = np.lexsort((-score, query))
    starts = np.searchsorted(query[order], np.arange(queries))
    kept = order[(starts[:, None] + np.arange(k)).ravel()]
    return _Entries(query[kept], place[kept], score[kept])
