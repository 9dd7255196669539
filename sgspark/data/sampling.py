"""The tables that say how often each word is kept, and how often it is drawn as a negative."""

from typing import NamedTuple

import numpy as np

from sgspark.config import SamplingConfig
from sgspark.jit import jit


class SamplingTables(NamedTuple):
    keep: np.ndarray  # float64 [words]: the chance that a token survives subsampling
    # To draw a negative, pick a slot i evenly. It gives word i with chance accept[i], and word alias[i] otherwise.
    accept: np.ndarray  # float32 [words]
    alias: np.ndarray  # int32 [words]

    @classmethod
    def of(cls, counts: np.ndarray, config: SamplingConfig) -> "SamplingTables":
        return cls(keep_chances(counts, config.sample), *_alias_table(noise_shares(counts, config.exponent)))


def keep_chances(counts: np.ndarray, sample: float) -> np.ndarray:
    """min(1, √(t/f) + t/f) for a word with share f of the tokens, as in word2vec.c."""
    if not sample:
        return np.ones(len(counts))
    ratio = sample * float(counts.sum()) / counts
    return np.minimum(1, np.sqrt(ratio) + ratio)


def noise_shares(counts: np.ndarray, exponent: float) -> np.ndarray:
    weights = counts.astype(np.float64) ** exponent
    return weights / weights.sum()


def row_shares(counts: np.ndarray, config: SamplingConfig) -> np.ndarray:
    """float32 [2, words]: the share of all updates that each input row, and each output row, receives."""
    positives, negatives = per_pair_rates(counts, config)
    return np.stack([positives, (positives + negatives) / (1 + config.negatives)], dtype=np.float32)


def settling_shares(counts: np.ndarray, config: SamplingConfig) -> np.ndarray:
    """float32 [2, words]: how fast each row settles, for each pair trained. The merge weighs rows by it.

    An output row with p positive and n negative updates settles where its sigmoid is p / (p + n), so their slopes add
    up to p n / (p + n). A rare word is drawn mostly as a negative, and those updates hardly count.
    The two factors were measured: docs/performance.md has the figures.
    """
    positives, negatives = per_pair_rates(counts, config)
    return np.stack([1.5 * positives, 0.9 * positives * negatives / (positives + negatives)], dtype=np.float32)


def per_pair_rates(counts: np.ndarray, config: SamplingConfig) -> tuple[np.ndarray, np.ndarray]:
    """How often each word is a pair's center (or its context), and how often one of its negatives."""
    kept = counts * keep_chances(counts, config.sample)
    return kept / kept.sum(), config.negatives * noise_shares(counts, config.exponent)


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
