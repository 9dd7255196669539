"""How hard one trained pair pulls on each row. docs/averaging.md derives it for each architecture and objective."""

from typing import NamedTuple

import numpy as np

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import per_pair_rates
from sgspark.kernels.layout import INPUT, OUTPUT

# Fitted on 15 million tokens of English and on baskets over 30,000 items: docs/performance.md has the figures.
INPUT_FACTOR, OUTPUT_FACTOR = 1.5, 0.9
MOST_CONTEXTS = 16


class Shares(NamedTuple):
    """Words of one count have the same shares, so the tables have a column for each class of `CountClasses`."""

    uses: np.ndarray  # [2, classes]: a row's share of the uses of its matrix
    updates: np.ndarray  # [2, classes]: its share of the updates, as the guard counts them
    settling: np.ndarray  # [2, classes]: how fast it settles, for each pair
    negatives_per_center: np.ndarray  # [classes]
    widest: int  # the most contexts that may take a whole step at once

    @classmethod
    def of(cls, classes: CountClasses, config: Config, contexts: float = 1) -> "Shares":
        """`contexts` is the mean number that CBOW averages."""
        positives, negatives = per_pair_rates(classes, config.sampling)
        targets = 1 + config.sampling.negatives
        shares = np.stack([positives, (positives + negatives) / targets], dtype=np.float32)
        # An output row with p positive and n negative updates settles where its sigmoid is p / (p + n), so their slopes
        # add up to p n / (p + n). A rare word is drawn mostly as a negative, and those updates hardly count.
        slopes = positives * negatives / (positives + negatives)
        settling = np.stack([INPUT_FACTOR * positives, OUTPUT_FACTOR * slopes], dtype=np.float32)
        if config.training.objective == "softmax":  # an output row's slope is its probability, which starts even
            shares[OUTPUT] = settling[OUTPUT] = np.maximum(shares[INPUT], 1 / classes.words)
            targets = 1
        updates, widest = shares.copy(), _contexts_per_step(float(shares[OUTPUT].max()) * targets)
        if config.training.architecture == "cbow":
            # A triple is one step where skip-gram takes one for each context. But stale steps on a window's rows all
            # move the same mean, so the guard counts inputs as before.
            settling /= contexts
            updates[OUTPUT] /= contexts
            widest = max(1, int(widest / (4 * shares[INPUT].max())))  # only a word's repeats in a window overshoot
        return cls(shares, updates, settling, negatives / positives, widest)


def _contexts_per_step(repeats: float) -> int:
    """A triple is one step, so a wide one overshoots by itself, on any kernel. Wider ones than this are cut up.

    In a tiny vocabulary one word is also several of a triple's targets, and such `repeats` multiply its step again.
    """
    return max(1, int(MOST_CONTEXTS / max(1, repeats)))
