"""Proof that a device can train, and the workers' agreement on which kind they all use.

A GPU can be listed and yet fail at its first use: its driver may be too old, or Triton may find no C compiler.
"""

import json
import math
from collections.abc import Callable, Sequence

import torch

from sgspark.config import Config
from sgspark.data.triples import Triples
from sgspark.errors import InputError, SgsparkError
from sgspark.kernels import kernel_name, load_kernel
from sgspark.kernels.curvature import Curvature
from sgspark.kernels.guard import Guard
from sgspark.kernels.layout import OUTPUT
from sgspark.kernels.weights import Weights
from sgspark.option_names import option
from sgspark.training.device import CPU, NoGpuError, find_gpu, prepare_triton_cache

SHARED_GPU = (
    "two workers were given the same GPU: let the cluster manager isolate GPUs, run one executor on each node, "
    "or set spark.task.resource.gpu.amount=1"
)


def train_one_triple(config: Config, device: torch.device) -> None:
    """With the kernel that the run will use, which is thereby compiled."""
    training, shares = config.training, torch.full((2, 2), 0.5, device=device)
    guard = Guard(shares, Curvature(shares), in_flight=1)
    kernel = load_kernel(kernel_name(training, device), guard, cbow=int(training.architecture == "cbow"))
    weights = Weights.zeros(2, training.dim, device).initialize(seed=0)
    loss = float(kernel.train(weights, kernel.stage(Triples.example(config.sampling.negatives)), 0.1))
    if not 0 < loss < math.inf or not weights.matrices[OUTPUT].any():
        raise SgsparkError(f"one triple on {device} gave a wrong result, with the loss {loss:g}: check that machine")


def agree_on_device(
    config: Config, assigned: Sequence[int] | None, rank: int, workers: int, gather: Callable[[str], list[str]]
) -> tuple[torch.device, str]:
    """A GPU if every worker can train on its own. Otherwise the CPU, and why, if there is a GPU that goes unused.

    `gather` trades a string with each worker, by rank. If the user asked for GPUs, every worker raises the same error.
    """
    if config.run.device == "cpu":
        return CPU, ""
    device, uuid, problem, has_gpu = CPU, "", "", True
    try:
        device = find_gpu(assigned, rank, workers)
        uuid = _try_gpu(config, device)
    except InputError as error:
        problem, has_gpu = str(error), not isinstance(error, NoGpuError)
    uuids, problems, have_gpus = zip(*map(json.loads, gather(json.dumps([uuid, problem, has_gpu]))), strict=True)
    problem = next(filter(None, problems), SHARED_GPU if len(set(uuids)) < workers else "")
    if not problem:
        return device, ""
    if config.run.device == "cuda":
        raise InputError(problem)
    return CPU, problem if any(have_gpus) else ""


def _try_gpu(config: Config, device: torch.device) -> str:
    """Returns its UUID."""
    try:
        torch.cuda.set_device(device)
        prepare_triton_cache()
        train_one_triple(config, device)
        return str(torch.cuda.get_device_properties(device).uuid)
    except InputError:
        raise
    except Exception as error:  # CUDA, Triton and the C compiler have no kind of error in common
        raise InputError(
            f"GPU {device.index} cannot train ({error!r:.300}): check its driver, and that Triton has a C compiler "
            f"and Python's headers, or give {option('device', 'cpu')}"
        ) from None
