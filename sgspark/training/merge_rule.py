"""How the changes that several replicas made to a row become one. docs/averaging.md derives the rule.

The changes are summed. Along a direction in which one replica's exposure (rate * pairs * the row's share * the
curvature) is h, the sum over N replicas is then scaled by

    (1 - e^(-N h)) / (N (1 - e^(-h)))

On a quadratic loss that is the step of one worker on all the data: the sum where h is small, the mean where it is
large. Nothing here knows how the changes travel.
"""

from typing import NamedTuple

import torch

from sgspark.kernels.curvature import sharpest_directions


class Effort(NamedTuple):
    """The training that went into some changes. A replica's is the sum of rate * pairs."""

    total: float = 0  # over the replicas
    squares: float = 0

    @property
    def replicas(self) -> float:
        """An idle replica does not count, and a slow one counts in part."""
        return self.total**2 / self.squares if self.total else 1


class MergeRule:
    def __init__(self, name: str, moments: torch.Tensor, settling: torch.Tensor) -> None:
        """`moments` are the two matrices' curvatures, and `settling` [2, classes] is how fast their rows settle.

        `moments` are on the CPU, which factors such small matrices without waiting for a GPU at each step.
        """
        self._is_mean, self._settling = name == "mean", settling
        # Weights that have blown up are reported after the round. Until then, all workers must stay in step.
        directions = sharpest_directions(moments.nan_to_num(0, 0, 0).clamp(-1e12, 1e12))
        self._bases, self._curvatures = (part.to(settling.device) for part in directions)

    def scale(self, changes: torch.Tensor, classes: torch.Tensor, effort: Effort) -> torch.Tensor:
        """Scale `changes` [2, rows, dim] in place, for rows of these `classes`. It may come before or after the sum."""
        if self._is_mean:
            return changes.div_(effort.replicas)
        settling = self._settling
        if not changes.is_cuda:  # rare words have few distinct counts. A GPU would have to wait for their number.
            distinct, classes = classes.unique_consecutive(return_inverse=True)
            settling = settling.index_select(1, distinct)
        summed_h = settling[:, :, None] * (effort.total * self._curvatures[:, None, :])
        summed_h.clamp_(min=1e-9)  # outputs start at zero, and so does h
        factors = torch.expm1(-summed_h) / (effort.replicas * torch.expm1(summed_h / -effort.replicas))
        factors[:, :, :-1] -= factors[:, :, -1:]  # the last factor is for all directions, and these add to it
        for change, factor, basis in zip(changes, factors, self._bases, strict=True):
            factor = factor.index_select(0, classes)
            along_basis = (change @ basis).mul_(factor[:, :-1])
            change.mul_(factor[:, -1:]).addmm_(along_basis, basis.T)
        return changes
