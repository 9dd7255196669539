"""The kernels, behind one signature: `train(weights, stage(triples), rate)` works in place and returns the loss.

For each context of a triple, with input vector x, and each target, with output vector b, the loss is the binary
cross-entropy of the logit x·b. The center is a target with label 1, and the negatives are targets with label 0,
except that one equal to the center is masked. A triple's whole gradient is taken before any of it is applied.

In CBOW there is one x, the mean of the contexts, and its loss is reported once for each of them. As in word2vec.c,
each context takes the whole of the mean's step. Past `cbow` contexts, they share that many such steps.

`cpu` trains one triple after another. `reference`, `gpu` and `softmax` train many at once, under a `Guard`.
"""

import functools
import importlib.util
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from sgspark.config import TrainingConfig
from sgspark.data.triples import Triples
from sgspark.errors import InputError
from sgspark.option_names import option

if TYPE_CHECKING:  # a short run uses `cpu` without loading PyTorch
    import torch

    from sgspark.kernels.guard import Guard


@dataclass(frozen=True)
class Kernel:
    train: Callable[[Any, Any, float], "float | torch.Tensor"]  # a GPU's summed loss is a tensor, so nothing waits
    stage: Callable[[Triples], Any] = lambda triples: triples  # any thread may call it, ahead of time
    guard: "Guard | None" = None


def kernel_name(config: TrainingConfig, device: "torch.device") -> str:
    return config.torch_kernel or ("triton" if device.type == "cuda" else "numba")


def load_kernel(name: str, guard: "Guard", cbow: int = 0, as_tensors: bool = False) -> Kernel:
    """The kernel called `name`, under `guard` if it needs one. `cbow` is 0 for skip-gram.

    With `as_tensors`, even the CPU's kernel stages its triples as tensors, which may be changed before it trains them.
    """
    from sgspark.kernels import reference, softmax
    from sgspark.kernels.staging import stage

    to_device = functools.partial(stage, device=guard.shares.device)
    if name == "numba":
        from sgspark.kernels import cpu

        if as_tensors:
            return Kernel(lambda weights, staged, rate: cpu.train(weights, staged.as_arrays(), rate, cbow), to_device)
        return Kernel(functools.partial(cpu.train, cbow=cbow))
    train: Callable[..., torch.Tensor] = reference.train
    if name == "softmax":
        guard = guard.at_most(max(1, softmax.MOST_LOGITS // guard.shares.shape[1]))
        train = functools.partial(reference.train, step=softmax.step)
    elif name == "triton":
        if not importlib.util.find_spec("triton"):
            raise InputError(
                f"training on a GPU needs Triton: install sgspark's `gpu` extra, or give {option('device', 'cpu')}"
            )
        from sgspark.kernels.gpu import train
    return Kernel(functools.partial(train, guard=guard, cbow=cbow), to_device, guard)
