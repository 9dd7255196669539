"""Periodic parameter averaging: summing the replicas' changes, and giving every replica the result.

merge_rule.py says how the sum is scaled. A worker's threads are replicas of the rows that they keep private, and act as
one for the rest.
"""

import itertools
from collections.abc import Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
import torch

from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import Guard
from sgspark.kernels.weights import INPUT, OUTPUT, Weights
from sgspark.training.group import Group
from sgspark.training.merge_rule import MergeRule

PIECE_FLOATS = {"cpu": 1 << 19, "cuda": 1 << 24}  # rows merge in pieces, so that buffers never grow with the model
MOST_PIECES = 16  # in hand at once, one for each thread


class Piece(NamedTuple):
    matrix: int
    rows: slice
    exposure: float  # rate * pairs since these rows' last merge, summed over the replicas
    replicas: float


class Merger:
    def __init__(
        self,
        replicas: Sequence[Weights],
        shares: torch.Tensor,
        curvature: Curvature,
        tier_ends: Sequence[int],
        group: Group,
        rule: str,
        guard: Guard | None = None,
    ) -> None:
        """`replicas` are this worker's threads: the first has the shared matrices, and the rest have private rows.

        `shares` are the rows' settling shares, [2, words].
        """
        self._weights, self._shares, self._group, self._rule, self._guard = replicas[0], shares, group, rule, guard
        self._copies = [r.private[:, :, : r.dim] for r in replicas if r.private is not None]
        self._private_rows = self._copies[0].shape[1] if self._copies else 0
        replicated = shares.shape[1] if group.size > 1 else self._private_rows
        self._base = self._weights.vectors[:, :replicated].clone()  # each row as its last merge left it
        edges = sorted({0, self._private_rows, *(min(end, replicated) for end in tier_ends)})
        self._bands = list(itertools.pairwise(edges))  # the rows of a band always merge together
        self._exposure = np.zeros((len(self._bands), len(replicas)))  # rate * pairs since the band's last merge
        self._curvature = curvature

    def merge(self, rows: int, rate_pairs: Sequence[float], pool: Executor | None = None) -> None:
        """End a round in which each replica trained its `rate_pairs`, by merging the first `rows` rows."""
        self._exposure += rate_pairs
        bands = [band for band in self._bands if band[1] <= rows]
        if not bands:
            return
        exposures = [
            threads if stop <= self._private_rows else threads.sum(keepdims=True)
            for (_, stop), threads in zip(bands, self._exposure, strict=False)
        ]
        sums = torch.tensor([[e.sum(), e @ e] for e in exposures], dtype=torch.float64, device=self._base.device)
        self._exposure[: len(bands)] = 0
        moments = self._group.sum(self._curvature.moments(self._weights)) / self._group.size
        rule = MergeRule(self._rule, moments)
        size = max(1, PIECE_FLOATS[self._base.device.type] // self._weights.dim)
        pieces = [
            # An idle replica does not count, and a slow one counts in part.
            Piece(matrix, slice(first, min(stop, first + size)), total, total**2 / squares if total else 1)
            for (start, stop), (total, squares) in zip(bands, self._group.sum(sums).tolist(), strict=True)
            for first, matrix in itertools.product(range(start, stop, size), (INPUT, OUTPUT))
        ]

        def apply(piece: Piece, change: torch.Tensor) -> None:
            rule.scale(change, piece.matrix, self._damped_shares(piece), piece.exposure, piece.replicas)
            merged = self._base[piece.matrix, piece.rows].add_(change)
            for view in self._views(piece):
                view.copy_(merged)

        at_once = min(len(self._copies) + 1, MOST_PIECES)
        for first in range(0, len(pieces), at_once):
            batch, each = pieces[first : first + at_once], pool.map if pool and at_once > 1 else map
            changes = [self._group.sum(change) for change in each(self._local_change, batch)]  # in one order on all
            list(each(apply, batch, changes))

    def _views(self, piece: Piece) -> list[torch.Tensor]:
        copies = self._copies if piece.rows.stop <= self._private_rows else []
        return [vectors[piece.matrix, piece.rows] for vectors in (self._weights.vectors, *copies)]

    def _local_change(self, piece: Piece) -> torch.Tensor:
        base, (first, *others) = self._base[piece.matrix, piece.rows], self._views(piece)
        change = first - base
        for view in others:
            change += view - base
        return change

    def _damped_shares(self, piece: Piece) -> torch.Tensor:
        shares = self._shares[piece.matrix, piece.rows]
        if not self._guard:
            return shares
        # A damped row has moved less than its rate says, and all workers must agree on how much.
        return shares * self._group.sum(self._guard.damping(piece.matrix, piece.rows)) / self._group.size
