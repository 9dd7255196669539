"""The part of a model that one worker holds: a copy of the hot rows, and the cold rows that it owns.

The cold words are dealt out in turn, so that every owner has frequent and rare ones alike.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import torch

from sgspark.kernels.layout import BLOCK_FLOATS, INPUT, OUTPUT, draw_first_weights
from sgspark.kernels.weights import Weights, copy_array, zero_matrices
from sgspark.training.group import Group


def owned_words(words: int, hot_rows: int, rank: int, workers: int) -> range:
    return range(hot_rows + rank, words, workers)


class HeldRows:
    """The kernels train on `table`: the hot rows, then the owned ones, and then any that are borrowed."""

    def __init__(
        self, words: int, hot_rows: int, borrowed_rows: int, dim: int, device: torch.device, group: Group
    ) -> None:
        self.words, self.hot_rows, self.dim, self.device, self._group = words, hot_rows, dim, device, group
        self.owned_words = owned_words(words, hot_rows, group.rank, group.size)
        self.places = len(owned_words(words, hot_rows, 0, group.size))  # for owned rows. The last may be unused.
        self.first_borrowed = hot_rows + self.places
        self.table = Weights.zeros(self.first_borrowed + borrowed_rows, dim, device)

    def row_words(self) -> torch.Tensor:
        """The word in each row of the table, up to the borrowed ones."""
        owned = self.owned_words.start + self._group.size * torch.arange(self.places)
        return torch.cat([torch.arange(self.hot_rows), owned.clamp(max=self.words - 1)]).to(self.device)

    def make_room(self, borrowed_rows: int) -> None:
        """Grow the table in place, since every thread has its tensor."""
        if (size := self.first_borrowed + borrowed_rows) > self.table.matrices.shape[1]:
            larger = zero_matrices(size + borrowed_rows // 8, self.dim, self.device)
            larger[:, : self.first_borrowed] = self.table.matrices[:, : self.first_borrowed]
            self.table.matrices.set_(larger)  # type: ignore[call-overload]

    def initialize(self, seed: int, is_cbow: bool, threads: int = 1) -> None:
        draw_first_weights(self._hot, copy_array, seed, is_cbow, threads)
        owned = self._owned[:, : len(self.owned_words)]
        draw_first_weights(owned, copy_array, [seed, 1 + self._group.rank], is_cbow, threads)

    def fill(self, words: range, read: Callable[[int], np.ndarray]) -> None:
        """Keep this worker's rows among `words`. `read(n)` gives the next n values of their inputs, then outputs."""
        size = BLOCK_FLOATS // self.dim
        for matrix in (INPUT, OUTPUT):
            for first in range(0, len(words), size):
                block = words[first : first + size]
                ids, rows = np.arange(block.start, block.stop, block.step), read(len(block) * self.dim)
                places, owners = np.divmod(ids - self.hot_rows, self._group.size)
                is_kept = (places < 0) | (owners == self._group.rank)
                table_rows = np.where(places < 0, ids, self.hot_rows + places)[is_kept]
                kept = torch.from_numpy(rows.reshape(-1, self.dim)[is_kept])
                self.table.vectors[matrix, table_rows] = kept.to(self.device)

    def hot_blocks(self) -> Iterator[np.ndarray]:
        """The input vectors and then the output vectors, a few megabytes at a time."""
        return self._blocks(*self._hot)

    def owned_blocks(self) -> Iterator[np.ndarray]:
        return self._blocks(*self._owned[:, : len(self.owned_words)])

    def gathered_blocks(self) -> Iterator[np.ndarray]:
        """The whole model's, on the first worker. The others get none, and must ask for them all the same."""
        group, is_first = self._group, self._group.rank == 0
        size = max(1, 4 * BLOCK_FLOATS // (self.dim * group.size))
        for matrix in (INPUT, OUTPUT):
            if is_first:
                yield from self._blocks(self._hot[matrix])
            for first in range(0, self.places, size):
                parts = group.gather(self._owned[matrix, first : first + size].contiguous())
                if is_first:
                    in_order = parts.transpose(0, 1).reshape(-1, self.dim)
                    yield in_order[: self.words - self.hot_rows - first * group.size].cpu().numpy()

    def largest(self, each: Callable[..., Iterable[Any]] = map) -> float:
        """The largest size of any worker's weight, or NaN if one is. For use at the end of a period."""
        ranges = each(torch.aminmax, self.table.matrices[:, : self.first_borrowed])
        extremes = [value for least_and_most in ranges for value in least_and_most]
        return float(self._group.share(torch.stack(extremes).abs().max()).max())

    @property
    def _hot(self) -> torch.Tensor:
        return self.table.vectors[:, : self.hot_rows]

    @property
    def _owned(self) -> torch.Tensor:
        return self.table.vectors[:, self.hot_rows : self.first_borrowed]

    def _blocks(self, *matrices: torch.Tensor) -> Iterator[np.ndarray]:
        return (block.cpu().numpy() for matrix in matrices for block in matrix.split(BLOCK_FLOATS // self.dim))
