"""The exact softmax, in PyTorch on any device: each input vector predicts the center among all the words.

With X the input vectors and B the whole output matrix, and with no negatives:

    G = rate * (label - softmax(X Bᵀ))        X += G B        B += Gᵀ X
"""

import torch

from sgspark.kernels.guard import Guard
from sgspark.kernels.layout import OUTPUT
from sgspark.kernels.reference import Wave
from sgspark.kernels.weights import Weights

MOST_LOGITS = 1 << 21  # for each context of a wave


def step(weights: Weights, wave: Wave, rate: float, guard: Guard) -> torch.Tensor:
    outputs = weights.matrices[OUTPUT]
    x, centers = wave.x[wave.counted], wave.centers[:, None].expand_as(wave.counted)[wave.counted].long()
    rows = torch.arange(len(x), device=x.device)
    logs = (x @ outputs.T).log_softmax(dim=1)
    loss = -logs[rows, centers] @ wave.pairs[wave.counted].to(logs)
    errors = logs.exp_()
    # A word that a wave favours, or often names, is pulled far harder than its share of the corpus says.
    named = torch.zeros_like(errors[0]).index_add_(0, centers, torch.ones_like(x[:, 0]))
    pull = guard.load[OUTPUT] * torch.maximum(errors.sum(0), named) / wave.pairs.sum()
    errors[rows, centers] -= 1
    change = torch.zeros_like(wave.x)
    change[wave.counted] = errors @ outputs * -rate
    outputs.addcdiv_(errors.T @ x, pull.clamp(min=1)[:, None], value=-rate)
    wave.move_inputs(weights, change, guard)
    return loss
