"""Three kernels behind one signature: `train(weights, stage(triples), rate)` works in place and returns the loss.

For each context of a triple, with input vector x, and each target, with output vector b, the loss is the binary
cross-entropy of the logit x·b. The center is a target with label 1, and the negatives are targets with label 0,
except that one equal to the center is masked. A triple's whole gradient is taken before any of it is applied.

`cpu` trains one triple after another. `reference` and `gpu` train many at once, under a `Guard`.
"""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch

from sgspark.data.triples import Triples
from sgspark.errors import InputError
from sgspark.kernels import reference
from sgspark.kernels.guard import Guard
from sgspark.kernels.staging import stage
from sgspark.kernels.weights import Weights


@dataclass(frozen=True)
class Kernel:
    train: Callable[[Weights, Any, float], float | torch.Tensor]  # a GPU's summed loss is a tensor, so nothing waits
    stage: Callable[[Triples], Any] = lambda triples: triples  # any thread may call it, ahead of time
    guard: Guard | None = None


def kernel_name(choice: str, device: torch.device) -> str:
    return choice if choice != "auto" else "triton" if device.type == "cuda" else "numba"


def load_kernel(name: str, shares: torch.Tensor, in_flight: int) -> Kernel:
    """The kernel called `name`. If it needs a guard, that takes the rows' `shares` and the triples `in_flight`."""
    if name == "numba":
        from sgspark.kernels import cpu

        return Kernel(cpu.train)
    guard, to_device = Guard(shares, in_flight), functools.partial(stage, device=shares.device)
    if name == "reference":
        return Kernel(functools.partial(reference.train, guard=guard), to_device, guard)
    if not importlib.util.find_spec("triton"):
        raise InputError("training on a GPU needs Triton: install sgspark's `gpu` extra, or give --device cpu")
    from sgspark.kernels import gpu

    return Kernel(functools.partial(gpu.train, guard=guard), to_device, guard)
