"""Which device a worker trains on."""

import atexit
import gc
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import torch

from sgspark.errors import InputError
from sgspark.io.location import size_text
from sgspark.option_names import option
from sgspark.training.gpu_driver import has_gpu_driver
from sgspark.training.mounts import scratch_disk

CPU = torch.device("cpu")


class NoGpuError(InputError):
    """There is no GPU at all, as opposed to one that cannot be used."""


def local_gpus() -> range:
    """Those that CUDA can open. `device_count` alone also counts a GPU whose driver is too old."""
    return range(torch.cuda.device_count() if torch.cuda.is_available() else 0)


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
    """`find_gpu`, or the CPU if that is the `choice`, or if the choice is `auto` and there is none to use."""
    try:
        return CPU if choice == "cpu" else find_gpu(assigned, rank, workers)
    except InputError:
        if choice == "cuda":
            raise
        return CPU


def find_gpu(assigned: Sequence[int] | None, rank: int = 0, workers: int = 1) -> torch.device:
    """The GPU of task `rank`: the one that was `assigned` to it, or if that is None, one of this machine's.

    In that case `workers` need a GPU each, since NCCL cannot put two of them on one.
    """
    count, on_cpu = len(local_gpus()), f"or give {option('device', 'cpu')}"
    if not count:
        is_there = assigned or torch.cuda.device_count() or has_gpu_driver()
        raise (InputError if is_there else NoGpuError)(
            f"{option('device', 'cuda')} needs a GPU, and PyTorch {torch.__version__} finds none that it can use: "
            f"check that this is a CUDA build of PyTorch, and that the driver is new enough for it, {on_cpu}"
        )
    if assigned is None:
        if count < workers:
            raise InputError(f"{workers} workers need a GPU each, and there are {count}: lower {option('workers')}")
        return torch.device("cuda", rank % count)
    if not assigned:
        raise InputError(f"Spark assigned a task no GPU: set spark.executor.resource.gpu.amount, {on_cpu}")
    # Spark's address may count all of a node's GPUs, where CUDA counts only those that this process may see.
    address, visible = assigned[0], os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")[:count]
    if str(address) in visible:
        return torch.device("cuda", visible.index(str(address)))
    if address >= count > 1:
        raise InputError(
            f"Spark assigned GPU {address}, and the executor sees only {count}: "
            f"make spark.executor.resource.gpu.discoveryScript list the GPUs that it sees, {on_cpu}"
        )
    return torch.device("cuda", min(address, count - 1))


def prepare_triton_cache() -> None:
    """Triton compiles into ~/.triton, and under YARN the home folder is not writable. It then gets a private one."""
    if "TRITON_CACHE_DIR" in os.environ:
        return
    usual = Path(os.environ.get("TRITON_HOME", "~"), ".triton", "cache")
    try:
        usual.expanduser().mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=usual.expanduser()).close()
    except (OSError, RuntimeError):  # the latter, for a user with no home at all
        private = os.environ["TRITON_CACHE_DIR"] = tempfile.mkdtemp(prefix="sgspark-triton-", dir=scratch_disk())
        atexit.register(shutil.rmtree, private, ignore_errors=True)
