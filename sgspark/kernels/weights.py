"""The two matrices of a model, laid out for the kernels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch

from sgspark.padding import LINE, row_stride

INPUT, OUTPUT = 0, 1


def zero_matrices(rows: int, dim: int, device: torch.device) -> torch.Tensor:
    """Zeros of shape [2, rows, stride], with every row on a cache line's boundary."""
    shape = (2, rows, row_stride(dim))
    if device.type != "cpu":
        return torch.zeros(shape, dtype=torch.float32, device=device)
    # NumPy asks the system for huge pages and PyTorch does not. Rows are read at random, so that spares TLB misses.
    size = 2 * rows * row_stride(dim)
    raw = np.zeros(size + LINE, np.float32)
    skip = -raw.ctypes.data % (4 * LINE) // 4
    return torch.from_numpy(raw[skip : skip + size].reshape(shape))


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
        """Make the inputs uniform in ±1/dim and the outputs zero, the same on every device."""
        random = np.random.default_rng(seed)
        for block in self._blocks(INPUT):
            block.copy_(torch.from_numpy((random.random(block.shape, np.float32) * 2 - 1) / self.dim))
        self.matrices[OUTPUT] = 0
        return self

    @property
    def vectors(self) -> torch.Tensor:
        """A view of both matrices without the padding: [2, words, dim]."""
        return self.matrices[:, :, : self.dim]

    def blocks(self) -> Iterator[np.ndarray]:
        """All input vectors and then all output vectors, a few megabytes at a time."""
        return (block.cpu().numpy() for block in self._blocks(INPUT, OUTPUT))

    def fill(self, read: Callable[[int], np.ndarray]) -> None:
        """The reverse of `blocks`, where `read(n)` gives the next n values."""
        for block in self._blocks(INPUT, OUTPUT):
            block.copy_(torch.tensor(read(block.numel())).view(block.shape))

    def _blocks(self, *matrices: int) -> list[torch.Tensor]:
        return [block for matrix in matrices for block in self.vectors[matrix].split(2**20 // self.dim)]

    def with_private(self, rows: int) -> "Weights":
        """A replica that shares all of this one but its first `rows` rows."""
        private = zero_matrices(rows, self.dim, self.matrices.device)
        return Weights(self.matrices, self.dim, private.copy_(self.matrices[:, :rows]))
