"""The reference kernel: plain PyTorch on any device. The others are tested against it.

Every triple of a wave reads the weights before any of them writes, which is the worst that a GPU can do.
"""

from collections.abc import Callable

import torch
from torch.nn.functional import softplus

from sgspark.kernels.guard import Guard
from sgspark.kernels.layout import INPUT, OUTPUT
from sgspark.kernels.staging import Staged
from sgspark.kernels.weights import Weights


class Wave:
    """The input side of some triples, as `x` [n, c, stride]: each window padded to c rows, or for CBOW its mean."""

    def __init__(self, weights: Weights, triples: Staged, start: int, stop: int, cbow: int) -> None:
        self.centers, self.negatives = triples.centers[start:stop], triples.negatives[start:stop]
        offsets = triples.offsets[start : stop + 1]
        places = offsets[:-1, None] + torch.arange(triples.longest, device=offsets.device)
        real = places < offsets[1:, None]
        self._windows = triples.contexts[places * real].long()
        self.x = weights.matrices[INPUT][self._windows]
        self.pairs, self._part = real.int(), real.float()  # what each row of x stands for; each context's part of it
        if cbow:
            self.pairs = real.sum(1, keepdim=True)
            self.x = (real / self.pairs)[:, None, :] @ self.x
            self._part *= (cbow / self.pairs).clamp(max=1)
        self.counted = self.pairs > 0

    def move_inputs(self, weights: Weights, change: torch.Tensor, guard: Guard) -> None:
        """Apply the `change` of `x` to the contexts."""
        scaled = change * (self._part * guard.damping(INPUT, self._windows))[:, :, None]
        weights.matrices[INPUT].index_add_(0, self._windows.flatten(), scaled.flatten(0, 1))


def negative_sampling(weights: Weights, wave: Wave, rate: float, guard: Guard) -> torch.Tensor:
    targets = torch.cat([wave.centers[:, None], wave.negatives], dim=1).long()  # [n, 1 + k]
    is_center = torch.arange(targets.shape[1], device=targets.device) == 0
    counted = (is_center | (targets != wave.centers[:, None]))[:, None, :]
    b = weights.matrices[OUTPUT][targets]
    scores = wave.x @ b.mT  # [n, c, 1 + k]
    steps = rate * (is_center.float() - scores.sigmoid()) * (wave.counted[:, :, None] & counted)
    wave.move_inputs(weights, steps @ b, guard)
    change = (steps * guard.damping(OUTPUT, targets)[:, None, :]).mT @ wave.x
    weights.matrices[OUTPUT].index_add_(0, targets.flatten(), change.flatten(0, 1))
    return (softplus(torch.where(is_center, -scores, scores)) * counted * wave.pairs[:, :, None]).sum()


def train(
    weights: Weights,
    triples: Staged,
    rate: float,
    guard: Guard,
    cbow: int = 0,
    step: Callable[[Weights, Wave, float, Guard], torch.Tensor] = negative_sampling,
) -> torch.Tensor:
    loss = weights.matrices.new_zeros((), dtype=torch.float64)
    for start, stop in guard.launches(weights, triples, rate):
        for first in range(start, stop, guard.in_flight):
            loss += step(weights, Wave(weights, triples, first, min(stop, first + guard.in_flight), cbow), rate, guard)
    return loss
