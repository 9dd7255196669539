"""The tables that say how often each word is kept, and how often it is drawn as a negative."""

from typing import NamedTuple

import numpy as np

from sgspark.config import SamplingConfig
from sgspark.data.count_classes import CountClasses
from sgspark.jit import jit


class SamplingTables(NamedTuple):
    keep: np.ndarray  # float64 [words]: the chance that a token survives subsampling
    # To draw a negative, pick a slot i evenly. It gives word i with chance accept[i], and word alias[i] otherwise.
    accept: np.ndarray  # float32 [words]
    alias: np.ndarray  # int32 [words]

    @classmethod
    def of(cls, counts: np.ndarray, config: SamplingConfig) -> "SamplingTables":
        return cls(keep_chances(counts, config.sample), *_alias_table(noise_shares(counts, config.exponent)))


def keep_chances(counts: np.ndarray, sample: float, sizes: np.ndarray | int = 1) -> np.ndarray:
    """min(1, √(t/f) + t/f) for a word with share f of the tokens, as in word2vec.c. `sizes` words have each count."""
    if not sample:
        return np.ones(len(counts))
    ratio = sample * float((counts * sizes).sum()) / counts
    return np.minimum(1, np.sqrt(ratio) + ratio)


def noise_shares(counts: np.ndarray, exponent: float, sizes: np.ndarray | int = 1) -> np.ndarray:
    weights = counts.astype(np.float64) ** exponent
    return weights / (weights * sizes).sum()


def per_pair_rates(classes: CountClasses, config: SamplingConfig) -> tuple[np.ndarray, np.ndarray]:
    """How often a word of each class is a pair's center (or its context), and how often one of its negatives."""
    counts, sizes = classes
    kept = counts * keep_chances(counts, config.sample, sizes)
    return kept / (kept @ sizes), config.negatives * noise_shares(counts, config.exponent, sizes)


@jit
def _alias_table(shares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Walker's alias method, in one sweep: each slot below the mean is topped up from one above it."""
    size = len(shares)
    height = shares * size
    accept, alias = np.ones(size, np.float32), np.empty(size, np.int32)
    for i in range(size):
        alias[i] = i
    donor = 0
    for i in range(size):
        slot = i
        while height[slot] < 1 and alias[slot] == slot:
            while donor < size and height[donor] < 1:
                donor += 1
            if donor == size:  # only rounding error is left
                return accept, alias
            accept[slot], alias[slot] = height[slot], donor
            height[donor] -= 1 - height[slot]
            slot = donor  # it may now be short itself
    return accept, alias
