"""How much memory a worker needs. The driver asks too, so nothing here loads PyTorch."""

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
