"""The `Shares` of the rows that a worker holds. The guard damps rows by them, and the merge rule weighs them."""

import numpy as np
import torch

from sgspark.config import Config
from sgspark.data.count_classes import CountClasses
from sgspark.kernels.curvature import Curvature
from sgspark.training.held_rows import HeldRows
from sgspark.training.shares import Shares


class Exposure:
    def __init__(self, classes: CountClasses, held: HeldRows, config: Config, contexts: float) -> None:
        """`contexts` is the mean number that CBOW averages, and 1 for skip-gram."""
        shares, device = Shares.of(classes, config, contexts), held.device
        self.widest = shares.widest
        self.updates = torch.from_numpy(shares.updates).to(device)
        self.settling = torch.from_numpy(shares.settling).to(device)
        self.negatives_per_center = torch.from_numpy(shares.negatives_per_center).to(device, torch.float32)
        self._class_ends = torch.from_numpy(np.cumsum(classes.sizes)).to(device)
        self.row_classes = self.classes_of(held.row_words())  # of the table's rows, up to the borrowed ones
        row_shares = torch.from_numpy(shares.uses).to(device).index_select(1, self.row_classes)
        # This worker's cold rows stand for those of all owners.
        row_shares[:, held.hot_rows :] *= (held.words - held.hot_rows) / max(1, held.places)
        self.curvature = Curvature(row_shares, contexts)

    def classes_of(self, words: torch.Tensor) -> torch.Tensor:
        return torch.bucketize(words, self._class_ends, right=True, out_int32=True)
