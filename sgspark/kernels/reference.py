"""The reference kernel: plain PyTorch on any device. The others are tested against it.

Every triple of a wave reads the weights before any of them writes, which is the worst that a GPU can do.
"""

import torch
from torch.nn.functional import softplus

from sgspark.kernels.guard import Guard
from sgspark.kernels.staging import Staged
from sgspark.kernels.weights import INPUT, OUTPUT, Weights


def train(weights: Weights, triples: Staged, rate: float, guard: Guard) -> torch.Tensor:
    loss = weights.matrices.new_zeros((), dtype=torch.float64)
    for start, stop in guard.launches(weights, triples, rate):
        for first in range(start, stop, guard.in_flight):
            loss += _step(weights, triples, first, min(stop, first + guard.in_flight), rate, guard)
    return loss


def _step(weights: Weights, triples: Staged, start: int, stop: int, rate: float, guard: Guard) -> torch.Tensor:
    inputs, outputs = weights.matrices
    centers, negatives = triples.centers[start:stop], triples.negatives[start:stop]
    offsets = triples.offsets[start : stop + 1]
    targets = torch.cat([centers[:, None], negatives], dim=1).long()  # [n, 1 + k]
    is_center = torch.arange(targets.shape[1], device=inputs.device) == 0
    counted = is_center | (targets != centers[:, None])
    # Each triple's contexts, padded to the longest window: [n, c]
    places = offsets[:-1, None] + torch.arange(triples.longest, device=inputs.device)
    real = places < offsets[1:, None]
    windows = triples.contexts[places * real].long()

    x, b = inputs[windows], outputs[targets]
    scores = x @ b.mT  # [n, c, 1 + k]
    mask = real[:, :, None] & counted[:, None, :]
    steps = rate * (is_center.float() - scores.sigmoid()) * mask
    for matrix, rows, change in ((INPUT, windows, steps @ b), (OUTPUT, targets, steps.mT @ x)):
        damped = change * guard.damping(matrix, rows)[:, :, None]
        weights.matrices[matrix].index_add_(0, rows.flatten(), damped.flatten(0, 1))
    return (softplus(torch.where(is_center, -scores, scores)) * mask).sum()
