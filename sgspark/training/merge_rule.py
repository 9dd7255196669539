"""How the changes that several replicas made to a row become one. docs/averaging.md derives the rule.

The changes are summed. Along a direction in which one replica's exposure (rate * pairs * the row's share * the
curvature) is h, the sum over N replicas is then scaled by

    (1 - e^(-N h)) / (N (1 - e^(-h)))

On a quadratic loss that is the step of one worker on all the data: the sum where h is small, the mean where it is
large. Nothing here knows how the changes travel.
"""

import torch

from sgspark.kernels.curvature import sharpest_directions


class MergeRule:
    def __init__(self, name: str, moments: torch.Tensor) -> None:
        self._is_mean = name == "mean"
        # Weights that have blown up are reported after the round. Until then, all workers must stay in step.
        self._bases, self._curvatures = sharpest_directions(moments.nan_to_num(0, 0, 0).clamp(-1e12, 1e12))

    def scale(self, change: torch.Tensor, matrix: int, shares: torch.Tensor, exposure: float, replicas: float) -> None:
        """Scale the summed `change` [rows, dim] in place. `exposure` is rate * pairs, summed over the `replicas`."""
        if self._is_mean:
            change /= replicas
            return
        distinct, row = shares.unique_consecutive(return_inverse=True)  # rare words have few distinct counts
        summed_h = torch.outer(distinct, exposure * self._curvatures[matrix])
        summed_h.clamp_(min=1e-9)  # outputs start at zero, and so does h
        factors = (torch.expm1(-summed_h) / (replicas * torch.expm1(summed_h / -replicas))).index_select(0, row)
        along_basis = (change @ self._bases[matrix]).mul_(factors[:, :-1] - factors[:, -1:])
        change.mul_(factors[:, -1:]).addmm_(along_basis, self._bases[matrix].T)
