"""Exact nearest neighbours by cosine or by a dot product and a bias, for many queries at once, in bounded memory.

Scores are made a tile at a time, by one matrix product that fits the cache. Each query keeps its k-th best score so far
as a floor, and few of a later tile's scores pass it, so choosing costs one comparison for each score.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from sgspark.errors import InputError
from sgspark.ragged import Lists, list_numbers, offsets_of
from sgspark.search.threads import in_parallel

QUERY_BLOCK = 512
TILE_SCORES = 1 << 20
LARGEST = 1e15  # the squared length of a vector with larger values might overflow
BANNED = np.float32(-3e38)  # the score of a row that a query leaves out


class Neighbors(NamedTuple):
    rows: np.ndarray  # int64 [queries, k], the nearest first; -1 where the candidates ran out
    scores: np.ndarray  # float32 [queries, k]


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
    """A search among `vectors`, or among those in the ascending rows `candidates`. Ties go to the earlier row.

    The score is the cosine or, given a bias for each row, the dot product plus that.
    """

    def __init__(
        self, vectors: np.ndarray, candidates: np.ndarray | None = None, biases: np.ndarray | None = None
    ) -> None:
        rows: slice | np.ndarray = slice(None) if candidates is None else candidates
        if candidates is not None and candidates[-1] == len(candidates) - 1:  # the first rows need no copy
            rows, candidates = slice(len(candidates)), None
        self._candidates, self.vectors = candidates, vectors[rows]
        self.biases = None if biases is None else biases[rows]

    @functools.cached_property
    def scales(self) -> np.ndarray:
        return _inverse_lengths(self.vectors)

    def nearest(self, queries: np.ndarray, k: int, exclude: np.ndarray | Lists | None = None) -> Neighbors:
        """The `k` best rows for each of `queries`, leaving out those in its own row or list of `exclude`."""
        check_k(k)
        k, banned = min(int(k), len(self.vectors)), self._places(exclude, len(queries))
        found = Neighbors(np.empty((len(queries), k), np.int64), np.empty((len(queries), k), np.float32))

        def answer(block: slice) -> None:
            offsets = banned.offsets[block.start : block.stop + 1]
            pairs = list_numbers(offsets), banned.values[offsets[0] : offsets[-1]]
            places, scores = self.top(self._prepared(queries[block]), k, *pairs)
            rows = places if self._candidates is None else self._candidates[places]
            found.rows[block] = np.where(scores > BANNED, rows, -1)
            found.scores[block] = scores.clip(-1, 1) if self.biases is None else scores

        self.in_blocks(answer, len(queries), k)
        return found

    def scores(self, query: np.ndarray) -> np.ndarray:
        """The score of every candidate for one vector."""
        scores = self._scores(self._prepared(query[None]), slice(None))[0]
        return scores.clip(-1, 1) if self.biases is None else scores

    def in_blocks(self, answer: Callable[[slice], None], queries: int, k: int) -> None:
        step = max(1, min(QUERY_BLOCK, TILE_SCORES // (4 * k)))
        in_parallel(answer, [slice(start, start + step) for start in range(0, queries, step)])

    def top(self, queries: np.ndarray, k: int, banned_queries: np.ndarray, banned_places: np.ndarray) -> Neighbors:
        """The best `k` places in `self.vectors` for each of a block of `queries`, with the banned pairs last."""
        width = max(k, TILE_SCORES // len(queries))
        held: list[_Entries] = []
        for start in range(0, len(self.vectors), width):
            scores = self._scores(queries, slice(start, start + width))
            is_here = (banned_places >= start) & (banned_places < start + width)
            scores[banned_queries[is_here], banned_places[is_here] - start] = BANNED
            if start == 0:  # just under the k-th score, so that it passes too
                floors = np.nextafter(np.partition(scores, -k, axis=1)[:, -k], np.float32(-np.inf))
            passed = np.flatnonzero(scores > floors[:, None])
            query, place = np.divmod(passed, scores.shape[1])
            held.append(_Entries(query, start + place, scores.ravel()[passed]))
            if sum(len(part.query) for part in held) > 2 * k * len(queries):
                held = [_best(held, len(queries), k)]
                floors = held[0].score[k - 1 :: k].copy()
        best = _best(held, len(queries), k)
        return Neighbors(best.place.reshape(-1, k), best.score.reshape(-1, k))

    def _prepared(self, queries: np.ndarray) -> np.ndarray:
        return unit(queries) if self.biases is None else queries

    def _places(self, exclude: np.ndarray | Lists | None, queries: int) -> Lists:
        """Those of each query's rows that are candidates, as places in `self.vectors`."""
        if exclude is None:
            exclude = np.empty((queries, 0), np.int64)
        if not isinstance(exclude, Lists):
            exclude = Lists(np.arange(queries + 1) * exclude.shape[1], exclude.ravel())
        places = rows = exclude.values
        is_candidate = (rows >= 0) & (rows < len(self.vectors))
        if self._candidates is not None:
            places = np.searchsorted(self._candidates, rows).clip(max=len(self._candidates) - 1)
            is_candidate = self._candidates[places] == rows
        return Lists(offsets_of(list_numbers(exclude.offsets)[is_candidate], queries), places[is_candidate])

    def _scores(self, queries: np.ndarray, tile: slice) -> np.ndarray:
        """With a tile. To save work, a cosine's scales multiply the smaller of the tile's vectors and its scores."""
        if self.biases is not None:
            scores = queries @ self.vectors[tile].T
            return np.add(scores, self.biases[tile], out=scores)
        vectors, scales = self.vectors[tile], self.scales[tile]
        if len(queries) > vectors.shape[1]:
            return queries @ (vectors * scales[:, None]).T
        return queries @ vectors.T * scales


def _best(held: list[_Entries], queries: int, k: int) -> _Entries:
    """The `k` best entries of each query, in order."""
    query, place, score = map(np.concatenate, zip(*held, strict=True))
    order = np.argsort(query << 32 | _falling(score), kind="stable")
    starts = np.searchsorted(query[order], np.arange(queries))
    kept = order[(starts[:, None] + np.arange(k)).ravel()]
    return _Entries(query[kept], place[kept], score[kept])


def best_of(query: np.ndarray, row: np.ndarray, score: np.ndarray, queries: int, k: int) -> Neighbors:
    """From any number of scored rows for each query."""
    order = np.lexsort((row, query << 32 | _falling(score)))
    rank = np.arange(len(order)) - offsets_of(query, queries)[query[order]]
    kept, rank = order[rank < k], rank[rank < k]
    found = Neighbors(np.full((queries, k), -1), np.full((queries, k), BANNED))
    found.rows[query[kept], rank], found.scores[query[kept], rank] = row[kept], score[kept]
    return found


def _falling(scores: np.ndarray) -> np.ndarray:
    """32-bit whole numbers that rise as the float32 `scores` fall, so that one sort orders by query and by score."""
    bits = (scores + np.float32(0)).view(np.int32)  # -0 becomes 0
    return (bits ^ (~(bits >> 31) & 0x7FFFFFFF)).view(np.uint32).astype(np.int64)
