"""A vocabulary's counts without a number for each word: most words share their count with many others."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class CountClasses(NamedTuple):
    """Class c is `sizes[c]` consecutive words, each seen `counts[c]` times."""

    counts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, counts: np.ndarray) -> "CountClasses":
        starts = np.append(0, np.flatnonzero(counts[1:] != counts[:-1]) + 1)
        return cls(counts[starts], np.diff(starts, append=len(counts)))

    @classmethod
    def joined(cls, parts: Sequence["CountClasses"]) -> "CountClasses":
        """Of consecutive runs of words."""
        counts, sizes = map(np.concatenate, zip(*parts, strict=True))
        same = cls.of(counts)
        return cls(same.counts, np.add.reduceat(sizes, np.cumsum(same.sizes) - same.sizes))

    @property
    def words(self) -> int:
        return int(self.sizes.sum())

    def sizes_from(self, first_word: int) -> np.ndarray:
        """The classes' sizes, leaving out the words before `first_word`."""
        return np.diff(np.cumsum(self.sizes).clip(min=first_word), prepend=first_word)
