"""One vector space: the words that two versions share, and the rotation that lays one version on the other."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from sgspark.search.exact import unit
from sgspark.store.running_counts import positions_in

ANCHORS = 5000  # the shared words that the rotation is fitted on: or ten for each dimension, if that is more
OUTLIER_FACTOR = 3  # an anchor that fits this many times worse than the median has changed its meaning


class SharedWords(NamedTuple):
    """The rows of the words in both vocabularies. The best trained come first: those whose lower count is highest."""

    old: np.ndarray
    new: np.ndarray

    @classmethod
    def of(cls, old: pa.Table, new: pa.Table) -> "SharedWords":
        place = positions_in(new["word"], old["word"])
        rows = np.flatnonzero(place >= 0)
        lower = np.minimum(old["count"].to_numpy()[place[rows]], new["count"].to_numpy()[rows])
        rows = rows[np.argsort(-lower, kind="stable")]
        return cls(place[rows], rows)

    @property
    def size(self) -> int:
        return len(self.old)

    def first(self, words: int) -> "SharedWords":
        return SharedWords(self.old[:words], self.new[:words])

    def anchors(self, dim: int) -> "SharedWords":
        return self.first(max(ANCHORS, 10 * dim))


def rotation(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """The orthogonal R that brings `moving` @ R nearest to `fixed`, both [rows, dim], with every row weighing the same.

    This is orthogonal Procrustes, fitted again without the outliers, so that they do not drag the other rows.
    """
    moving, fixed = unit(moving).astype(np.float64), unit(fixed).astype(np.float64)
    first = _procrustes(moving, fixed)
    misfit = np.linalg.norm(moving @ first - fixed, axis=1)
    steady = misfit <= OUTLIER_FACTOR * np.median(misfit) + 1e-6
    return _procrustes(moving[steady], fixed[steady]).astype(np.float32)


def _procrustes(moving: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    # With fewer rows than dimensions, the trace of identity leaves the other directions as they are.
    left, _, right = np.linalg.svd(moving.T @ fixed + 1e-9 * np.eye(moving.shape[1]))
    return left @ right
