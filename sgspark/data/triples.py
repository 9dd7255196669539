"""Triples, the unit of training: a center, the contexts in its window, and negatives that they all share."""

from typing import NamedTuple

import numpy as np

from sgspark.ragged import cut_lists, take_lists


class Triples(NamedTuple):
    centers: np.ndarray  # int32 [n]
    offsets: np.ndarray  # int32 [n + 1]: triple t owns contexts[offsets[t] : offsets[t + 1]]
    contexts: np.ndarray  # int32
    negatives: np.ndarray  # int32 [n, k]

    @classmethod
    def example(cls, k: int) -> "Triples":
        """One triple that fits any vocabulary."""
        return cls(*(np.array(ids, np.int32) for ids in ([0], [0, 1], [1], [[1] * k])))

    @property
    def size(self) -> int:
        return len(self.centers)

    @property
    def pairs(self) -> int:
        """The number of positive (center, context) pairs."""
        return int(self.offsets[-1] - self.offsets[0])

    def slice(self, start: int, stop: int) -> "Triples":
        """Triples `start` to `stop`, without a copy. Their offsets need not begin at zero."""
        rows = slice(start, stop)
        return Triples(self.centers[rows], self.offsets[start : stop + 1], self.contexts, self.negatives[rows])

    def take(self, rows: np.ndarray) -> "Triples":
        offsets, contexts = take_lists(self.offsets, self.contexts, rows)
        return Triples(self.centers[rows], offsets.astype(np.int32), contexts, self.negatives[rows])

    def narrowed(self, most: int) -> "Triples":
        """The same pairs, with any triple of more than `most` contexts cut into several that share its negatives."""
        if np.diff(self.offsets).max(initial=0) <= most:
            return self
        row, offsets = cut_lists(self.offsets, most)
        return Triples(self.centers[row], offsets.astype(np.int32), self.contexts, self.negatives[row])

    def trimmed(self) -> "Triples":
        """The same triples, with offsets from zero and no contexts but their own."""
        first, last = self.offsets[0], self.offsets[-1]
        return self._replace(offsets=self.offsets - first, contexts=self.contexts[first:last])


def read_only(array: np.ndarray) -> np.ndarray:
    """Arrow's arrays are read-only, and Numba would compile a function a second time for writable ones."""
    view = np.ascontiguousarray(array).view()
    view.flags.writeable = False
    return view
