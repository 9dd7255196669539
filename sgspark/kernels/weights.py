"""The two matrices of a model, laid out for the kernels."""

import math
from dataclasses import dataclass

import numpy as np
import torch

from sgspark.kernels.layout import aligned_bytes, draw_first_weights
from sgspark.padding import row_stride


def aligned_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Zeros that start on a cache line's boundary."""
    if device.type != "cpu" or 0 in shape:
        return torch.zeros(shape, dtype=dtype, device=device)
    # NumPy asks the system for huge pages and PyTorch does not. Rows are read at random, so that spares TLB misses.
    return torch.from_numpy(aligned_bytes(math.prod(shape) * dtype.itemsize)).view(dtype).view(shape)


def zero_matrices(rows: int, dim: int, device: torch.device) -> torch.Tensor:
    """Zeros of shape [2, rows, stride], with every row on a cache line's boundary."""
    return aligned_zeros((2, rows, row_stride(dim)), torch.float32, device)


def copy_array(target: torch.Tensor, source: np.ndarray) -> None:
    target.copy_(torch.from_numpy(source))


@dataclass(frozen=True)
class Weights:
    """One replica of the model. Columns past `dim` are padding, and stay zero."""

    matrices: torch.Tensor  # float32 [2, words, stride]: input and output vectors
    dim: int
    # [2, rows, stride]: a CPU thread's own copy of the first rows, which it uses in place of those in `matrices`.
    private: torch.Tensor | None = None

    @classmethod
    def zeros(cls, words: int, dim: int, device: torch.device) -> "Weights":
        return cls(zero_matrices(words, dim, device), dim)

    def initialize(self, seed: int) -> "Weights":
        draw_first_weights(self.vectors, copy_array, seed, is_cbow=False)
        return self

    @property
    def vectors(self) -> torch.Tensor:
        """A view of both matrices without the padding: [2, words, dim]."""
        return self.matrices[:, :, : self.dim]

    def with_private(self, rows: int) -> "Weights":
        """A replica that shares all of this one but its first `rows` rows."""
        private = zero_matrices(rows, self.dim, self.matrices.device)
        return Weights(self.matrices, self.dim, private.copy_(self.matrices[:, :rows]))
