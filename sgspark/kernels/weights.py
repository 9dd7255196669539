"""The two matrices of a model, laid out for the kernels."""

import itertools
import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from sgspark.padding import LINE, row_stride

INPUT, OUTPUT = 0, 1
BLOCK_FLOATS = 1 << 20  # rows are drawn, read and written so many values at a time


def aligned_zeros(shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> torch.Tensor:
    """Zeros that start on a cache line's boundary."""
    if device.type != "cpu" or 0 in shape:
        return torch.zeros(shape, dtype=dtype, device=device)
    # NumPy asks the system for huge pages and PyTorch does not. Rows are read at random, so that spares TLB misses.
    size = math.prod(shape) * dtype.itemsize
    raw = np.zeros(size + 4 * LINE, np.uint8)
    skip = -raw.ctypes.data % (4 * LINE)
    return torch.from_numpy(raw[skip : skip + size]).view(dtype).view(shape)


def zero_matrices(rows: int, dim: int, device: torch.device) -> torch.Tensor:
    """Zeros of shape [2, rows, stride], with every row on a cache line's boundary."""
    return aligned_zeros((2, rows, row_stride(dim)), torch.float32, device)


def draw_first_weights(vectors: torch.Tensor, seed: int | list[int], threads: int = 1) -> None:
    """Make the inputs of `vectors` uniform in ±1/dim and the outputs zero, alike on any device and any `threads`."""
    dim = vectors.shape[2]

    def draw(number: int, block: torch.Tensor) -> None:
        random = np.random.Generator(np.random.PCG64(seed).advance(number * BLOCK_FLOATS))
        block[INPUT] = torch.from_numpy((random.random(block.shape[1:], np.float32) * 2 - 1) / dim)
        block[OUTPUT] = 0

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(draw, itertools.count(), vectors.split(BLOCK_FLOATS // dim, dim=1)))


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
        draw_first_weights(self.vectors, seed)
        return self

    @property
    def vectors(self) -> torch.Tensor:
        """A view of both matrices without the padding: [2, words, dim]."""
        return self.matrices[:, :, : self.dim]

    def with_private(self, rows: int) -> "Weights":
        """A replica that shares all of this one but its first `rows` rows."""
        private = zero_matrices(rows, self.dim, self.matrices.device)
        return Weights(self.matrices, self.dim, private.copy_(self.matrices[:, :rows]))
