"""Approximate search, by faiss: an inverted file with 4 bits a value finds a shortlist, which is scored exactly.

The candidates are cut into shards that share one trained quantizer, so a search holds one shard at a time. A higher
`effort` probes more cells and keeps a longer shortlist.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import faiss
import numpy as np

from sgspark.io.mapped_files import take_rows
from sgspark.ragged import Lists, list_numbers, take_lists
from sgspark.search.exact import BANNED, Neighbors, Search, best_of, unit

SHARD_VALUES = 1 << 26  # 256 MB of vectors
CELLS_PER_ROOT, POINTS_PER_CELL, LEAST_POINTS = 4, 32, 1 << 14
FEWEST_PROBES, EFFORT_STEP = 4, 2**0.25
SHORTLIST = 0.4  # times k, times the root of the cells probed. On a million trained items, a longer one gains nothing.
BLOCK_QUERIES, BLOCK_SHORTLISTED = 2048, 1 << 22  # faiss makes a table of 64 bytes a dimension for each query


class Space(NamedTuple):
    """What a `Search` is given, left where it lies. With `biases`, the score is a dot product and not a cosine."""

    vectors: np.ndarray
    candidates: np.ndarray | None
    biases: np.ndarray | None

    @property
    def size(self) -> int:
        return len(self.vectors if self.candidates is None else self.candidates)

    @property
    def cells(self) -> int:
        return max(1, min(round(CELLS_PER_ROOT * self.size**0.5), self.size // POINTS_PER_CELL))

    @property
    def efforts(self) -> range:
        """The last probes every cell."""
        return range(1 + math.ceil(math.log(max(1, self.cells / FEWEST_PROBES), EFFORT_STEP)))

    def shards(self, fewest: int) -> int:
        return min(self.size, max(fewest, math.ceil(self.size * self.vectors.shape[1] / SHARD_VALUES)))

    def rows(self, places: np.ndarray) -> np.ndarray:
        return places if self.candidates is None else self.candidates[places]

    def shard_rows(self, shard: int, shards: int) -> np.ndarray:
        return self.rows(np.arange(self.size * shard // shards, self.size * (shard + 1) // shards))

    def points(self, rows: np.ndarray) -> np.ndarray:
        vectors = take_rows(self.vectors, rows)
        return unit(vectors) if self.biases is None else np.column_stack([vectors, self.biases[rows]])

    def queries(self, vectors: np.ndarray) -> np.ndarray:
        return unit(vectors) if self.biases is None else np.column_stack([vectors, np.ones(len(vectors), np.float32)])

    def exact(self, rows: np.ndarray, queries: np.ndarray, k: int, exclude: Lists) -> Neighbors:
        """Among the ascending `rows`."""
        places = np.searchsorted(rows, exclude.values).clip(max=len(rows) - 1)
        banned = Lists(exclude.offsets, np.where(rows[places] == exclude.values, places, -1))
        search = Search(take_rows(self.vectors, rows), None, None if self.biases is None else self.biases[rows])
        found = search.nearest(queries, k, banned)
        return Neighbors(np.where(found.rows < 0, -1, rows[found.rows]), found.scores)


def train_quantizer(space: Space) -> np.ndarray:
    """An empty index, as bytes."""
    count = min(space.size, max(LEAST_POINTS, POINTS_PER_CELL * space.cells))
    places = np.sort(np.random.default_rng(0).choice(space.size, count, replace=False))
    points = space.points(space.rows(places))
    metric = faiss.METRIC_L2 if space.biases is None else faiss.METRIC_INNER_PRODUCT
    index: Any = faiss.index_factory(points.shape[1], f"IVF{space.cells},PQ{points.shape[1]}x4fs", metric)
    index.cp.min_points_per_centroid = index.pq.cp.min_points_per_centroid = 1  # or it prints a warning
    index.train(np.tile(points, (1 + 16 // len(points), 1)))  # the codes need 16 points
    return faiss.serialize_index(index)


def build_shard(quantizer: np.ndarray, space: Space, rows: np.ndarray) -> np.ndarray:
    index = faiss.deserialize_index(quantizer)
    index.add(space.points(rows))
    return faiss.serialize_index(index)


class Shard:
    def __init__(self, content: Any, space: Space, rows: np.ndarray) -> None:
        self._index: Any = faiss.deserialize_index(np.frombuffer(content, np.uint8))
        self._space, self._rows = space, rows
        self._exact = faiss.IndexFlat(self._index.d, self._index.metric_type)
        self._exact.add(space.points(rows))

    def nearest(self, queries: np.ndarray, k: int, exclude: Lists, effort: int) -> Neighbors:
        index, wanted = self._index, min(len(self._rows), k + int(np.diff(exclude.offsets).max(initial=0)))
        index.nprobe = min(index.nlist, math.ceil(FEWEST_PROBES * EFFORT_STEP**effort))
        refined = faiss.IndexRefine(index, self._exact)
        refined.k_factor = max(2, SHORTLIST * (index.nprobe * len(self._rows) / self._space.size) ** 0.5)
        most = min(BLOCK_QUERIES, 1 + int(BLOCK_SHORTLISTED / (wanted * refined.k_factor)))
        blocks = np.array_split(queries, max(1, math.ceil(len(queries) / most)))
        answers = [refined.search(self._space.queries(block), wanted) for block in blocks]
        scores, places = map(np.concatenate, zip(*answers, strict=True))
        if self._space.biases is None:
            scores = (1 - scores / 2).clip(-1, 1)  # from the squared distance of two unit vectors
        rows = np.where(places < 0, -1, self._rows[places])
        asking = list_numbers(exclude.offsets)
        term, place = np.nonzero(rows[asking] == exclude.values[:, None])
        rows[asking[term], place] = -1
        return Neighbors(rows, scores)


def merged(parts: Iterable[Neighbors], k: int) -> Neighbors:
    """The best `k` of several answers to the same queries."""
    best = None
    for part in parts:
        rows, scores = part if best is None else (np.hstack(pair) for pair in zip(best, part, strict=True))
        query, place = np.nonzero(rows >= 0)
        best = best_of(query, rows[query, place], scores[query, place], len(rows), k)
    assert best is not None
    return best


class ShardedSearch(Search):
    """A query that comes short of `k` answers, as the cells that it probed had too few, is searched exactly."""

    def __init__(self, space: Space, read_shard: Callable[[int], Any], shards: int, effort: int) -> None:
        self._space, self._read_shard, self._shards, self._effort = space, read_shard, shards, effort

    def nearest(self, queries: np.ndarray, k: int, exclude: Any = None) -> Neighbors:
        space, k = self._space, min(k, self._space.size)

        def rows_of_shards() -> Iterable[np.ndarray]:
            return (space.shard_rows(number, self._shards) for number in range(self._shards))

        shards = (Shard(self._read_shard(number), space, rows) for number, rows in enumerate(rows_of_shards()))
        found = merged((shard.nearest(queries, k, exclude, self._effort) for shard in shards), k)
        if len(short := np.flatnonzero(found.scores[:, -1] == BANNED)):
            theirs = take_lists(exclude.offsets, exclude.values, short)
            exact = merged((space.exact(rows, queries[short], k, theirs) for rows in rows_of_shards()), k)
            found.rows[short], found.scores[short] = exact
        return found
