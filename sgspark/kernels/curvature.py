"""How sharply the loss curves along a row.

A row's gradient is a sum of rows of the other matrix, so its curvature is their second moment. Merging and the guard
against stale updates both start from it.
"""

import numpy as np
import torch

from sgspark.kernels.layout import INPUT
from sgspark.kernels.weights import Weights

SAMPLE_ROWS = 4096
DIRECTIONS = 16


class Curvature:
    def __init__(self, shares: torch.Tensor, averaged: float = 1) -> None:
        """Sample each matrix's rows in proportion to `shares`, [2, words], at even steps of their running sum.

        In CBOW an output row meets means of so many `averaged` inputs, which have their mean but less of their spread.
        """
        self._averaged = averaged
        spots = (np.arange(SAMPLE_ROWS) + 0.5) / SAMPLE_ROWS
        self._samples = []
        for share in shares.cpu().numpy():
            sums = np.cumsum(share, dtype=np.float64)
            rows, times = np.unique(np.searchsorted(sums, spots * sums[-1]), return_counts=True)
            scale = np.sqrt(times / SAMPLE_ROWS, dtype=np.float32)[:, None]
            self._samples.append([torch.from_numpy(array).to(shares.device) for array in (rows, scale)])

    def moments(self, weights: Weights) -> torch.Tensor:
        """[2, dim, dim]: the curvature of input rows, which comes from the outputs, and that of output rows."""
        samples = [matrix[rows] * scale for matrix, (rows, scale) in zip(weights.vectors, self._samples, strict=True)]
        inputs, outputs = (sample.T @ sample for sample in samples)
        if self._averaged > 1:
            mean = self._samples[INPUT][1].T @ samples[INPUT]
            inputs = torch.lerp(mean.T @ mean, inputs, 1 / self._averaged)
        return torch.stack([outputs, inputs])


def sharpest_directions(moments: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Each matrix's leading eigenvectors, [2, dim, r], and [2, r + 1]: their eigenvalues, then the mean of the rest.

    The rest are nearly equal. Treating them as one makes a merge cost dim * r for each row, not dim².
    """
    dim = moments.shape[-1]
    basis = torch.randn(dim, min(dim, DIRECTIONS), generator=torch.Generator().manual_seed(0)).to(moments)
    for _ in range(4):  # subspace iteration
        basis = torch.linalg.qr(moments @ basis).Q
    values, rotation = torch.linalg.eigh(basis.mT @ moments @ basis)
    rest = (moments.diagonal(dim1=1, dim2=2).sum(1) - values.sum(1)) / max(1, dim - DIRECTIONS)
    return basis @ rotation, torch.cat([values, rest[:, None]], dim=1)


def top_eigenvalues(moments: torch.Tensor) -> torch.Tensor:
    """A close upper bound on each matrix's largest eigenvalue. `eigvalsh` would make a GPU wait for the host."""
    size = torch.linalg.matrix_norm(moments).clamp(min=1e-30)
    return size * torch.linalg.matrix_norm(torch.linalg.matrix_power(moments / size[:, None, None], 8)) ** (1 / 8)
