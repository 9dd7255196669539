"""How hard one trained pair pulls on each row. The guard damps rows by it, and the merge rule weighs them by it.

docs/averaging.md derives the shares of each architecture and objective.
"""

import numpy as np
import torch

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.data.sampling import per_pair_rates
from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import contexts_per_step
from sgspark.kernels.weights import INPUT, OUTPUT
from sgspark.training.held_rows import HeldRows

# Fitted on 15 million tokens of English and on baskets over 30,000 items: docs/performance.md has the figures.
INPUT_FACTOR, OUTPUT_FACTOR = 1.5, 0.9


class Exposure:
    """Words of one count have the same shares, so the tables have a column for each class of `CountClasses`."""

    def __init__(self, classes: CountClasses, held: HeldRows, config: Config, contexts: float) -> None:
        """`contexts` is the mean number that CBOW averages, and 1 for skip-gram."""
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
        updates, widest = shares.copy(), contexts_per_step(float(shares[OUTPUT].max()) * targets)
        if config.training.architecture == "cbow":
            # A triple is one step where skip-gram takes one for each context. But stale steps on a window's rows all
            # move the same mean, so the guard counts inputs as before.
            settling /= contexts
            updates[OUTPUT] /= contexts
            widest = max(1, int(widest / (4 * shares[INPUT].max())))  # only a word's repeats in a window overshoot

        device = held.device
        self.widest = widest  # the most contexts that may take a whole step at once
        self.updates = torch.from_numpy(updates).to(device)  # [2, classes]: a row's share of its matrix's updates
        self.settling = torch.from_numpy(settling).to(device)  # [2, classes]: how fast a row settles, for each pair
        self.negatives_per_center = torch.from_numpy(negatives / positives).to(device, torch.float32)  # [classes]
        self._class_ends = torch.from_numpy(np.cumsum(classes.sizes)).to(device)
        self.row_classes = self.classes_of(held.row_words())  # of the table's rows, up to the borrowed ones
        row_shares = torch.from_numpy(shares).to(device).index_select(1, self.row_classes)
        # This worker's cold rows stand for those of all owners.
        row_shares[:, held.hot_rows :] *= (held.words - held.hot_rows) / max(1, held.places)
        self.curvature = Curvature(row_shares, contexts)

    def classes_of(self, words: torch.Tensor) -> torch.Tensor:
        return torch.bucketize(words, self._class_ends, right=True, out_int32=True)
