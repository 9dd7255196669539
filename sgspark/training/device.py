"""Which device a worker trains on."""

import gc
from collections.abc import Sequence

import torch

from sgspark.errors import InputError
from sgspark.io.location import size_text
from sgspark.option_names import option


def local_gpus() -> range:
    return range(torch.cuda.device_count())


def check_gpu_memory(device: torch.device, needed: int) -> None:
    if device.type == "cuda" and needed > (total := torch.cuda.get_device_properties(device).total_memory):
        raise InputError(
            f"a worker needs {needed:,} bytes ({size_text(needed)}), but its GPU has {size_text(total)}: "
            f"use more workers, lower {option('dim')} or {option('max_vocab')}, or give {option('device', 'cpu')}"
        )


def release(device: torch.device) -> None:
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def choose_device(choice: str, assigned: Sequence[int] | None, rank: int = 0, workers: int = 1) -> torch.device:
    """The device of task `rank`: a GPU that was `assigned` to it, or if that is None, one of this machine's.

    In that case `workers` need a GPU each, since NCCL cannot put two of them on one.
    """
    usable, needed = (local_gpus(), workers) if assigned is None else ([g for g in assigned if g in local_gpus()], 1)
    if choice == "cpu" or (choice == "auto" and len(usable) < needed):
        return torch.device("cpu")
    if not usable:
        raise InputError(
            f"{option('device', 'cuda')} needs a GPU, and PyTorch {torch.__version__} finds none: "
            f"check the driver and that this is a CUDA build of PyTorch, or give {option('device', 'cpu')}"
        )
    if len(usable) < needed:
        raise InputError(f"{workers} workers need a GPU each, and there are {len(usable)}: lower {option('workers')}")
    return torch.device("cuda", usable[rank % len(usable) if assigned is None else 0])
