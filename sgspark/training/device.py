"""Which device a worker trains on."""

import gc
from collections.abc import Sequence

import torch

from sgspark.errors import InputError
from sgspark.storage import size_text


def local_gpus() -> range:
    return range(torch.cuda.device_count())


def check_gpu_memory(device: torch.device, needed: int) -> None:
    if device.type == "cuda" and needed > (total := torch.cuda.get_device_properties(device).total_memory):
        raise InputError(
            f"a worker needs {needed:,} bytes ({size_text(needed)}), but its GPU has {size_text(total)}: "
            "lower --dim or --max-vocab, or give --device cpu"
        )


def release(device: torch.device) -> None:
    if device.type == "cuda":
        gc.collect()
        torch.cuda.empty_cache()


def choose_device(choice: str, gpus: Sequence[int], rank: int = 0, workers: int = 1) -> torch.device:
    """The device of worker `rank`, when `workers` share the `gpus`. NCCL cannot put two workers on one GPU."""
    usable = [gpu for gpu in gpus if gpu in local_gpus()]
    if choice == "cpu" or (choice == "auto" and len(usable) < workers):
        return torch.device("cpu")
    if not usable:
        raise InputError(
            f"--device cuda needs a GPU, and PyTorch {torch.__version__} finds none: "
            "check the driver and that this is a CUDA build of PyTorch, or give --device cpu"
        )
    if len(usable) < workers:
        raise InputError(f"{workers} workers need a GPU each, and there are {len(usable)}: lower --workers")
    return torch.device("cuda", usable[rank])
