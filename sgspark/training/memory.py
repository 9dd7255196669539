"""How much memory a worker needs, and how much there is. The driver asks too, so nothing here loads PyTorch."""

import contextlib
import resource
import sys
from pathlib import Path

import psutil

from sgspark.padding import row_stride

OVERHEAD = 700 << 20  # Python, PyTorch, Numba, private rows, decoded row groups and merge buffers
GPU_HOST_BYTES = 2 << 30  # an allowance for CUDA's libraries, when the model itself is on a GPU
PRIVATE_ROWS = 1 << 15  # rarer rows than these are seldom in two cores' caches at once
PRIVATE_BYTES = 128 << 20  # the cap on all threads' private rows together


def worker_bytes(words: int, dim: int, workers: int) -> int:
    """The padded matrices, the rows' shares and, with peers, each row as it was at its last merge."""
    return 8 * words * (row_stride(dim) + 2 + (dim if workers > 1 else 0)) + OVERHEAD


def private_rows(words: int, dim: int, threads: int) -> int:
    """How many rows each thread keeps to itself. If they shared these, they would mostly pass cache lines about."""
    return min(words, PRIVATE_ROWS, PRIVATE_BYTES // (8 * row_stride(dim) * threads))


def host_bytes() -> int:
    """The memory of this machine, or of the container that this process is in."""
    limits = [psutil.virtual_memory().total]
    for file in ("memory.max", "memory/memory.limit_in_bytes"):  # control groups, versions 2 and 1
        with contextlib.suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", file).read_text()))
    return min(limits)


def peak_bytes() -> int:
    """The most that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
