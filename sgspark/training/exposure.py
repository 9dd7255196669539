"""How hard one trained pair pulls on each row. The guard damps rows by it, and the merge weighs them by it.

docs/averaging.md derives the shares of each architecture and objective.
"""

from typing import NamedTuple

import numpy as np
import torch

from sgspark.config import Config
from sgspark.data.sampling import row_shares, settling_shares
from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import contexts_per_step
from sgspark.kernels.weights import INPUT, OUTPUT


class Exposure(NamedTuple):
    updates: torch.Tensor  # float32 [2, words], for the guard
    settling: torch.Tensor  # float32 [2, words], for the merge
    curvature: Curvature
    widest: int  # the most contexts that may take a whole step at once

    @classmethod
    def of(cls, counts: np.ndarray, config: Config, contexts: float, device: torch.device) -> "Exposure":
        """`contexts` is the mean number that CBOW averages, and 1 for skip-gram."""
        shares, settling = row_shares(counts, config.sampling), settling_shares(counts, config.sampling)
        targets = 1 + config.sampling.negatives
        if config.training.objective == "softmax":  # an output row's slope is its probability, which starts even
            shares[OUTPUT] = settling[OUTPUT] = np.maximum(shares[INPUT], 1 / len(counts))
            targets = 1
        updates, widest = shares.copy(), contexts_per_step(float(shares[OUTPUT].max()) * targets)
        if config.training.architecture == "cbow":
            # A triple is one step where skip-gram takes one for each context. But stale steps on a window's rows all
            # move the same mean, so the guard counts inputs as before.
            settling /= contexts
            updates[OUTPUT] /= contexts
            widest = max(1, int(widest / (4 * shares[INPUT].max())))  # only a word's repeats in a window overshoot
        tensors = [torch.from_numpy(array).to(device) for array in (updates, settling, shares)]
        return cls(tensors[0], tensors[1], Curvature(tensors[2], contexts), widest)
