"""How much memory a worker needs. The driver asks too, so nothing here loads PyTorch."""

from sgspark.config import Config
from sgspark.padding import row_stride

OVERHEAD = 700 << 20  # Python, PyTorch, Numba, private rows, decoded row groups and merge buffers
GPU_HOST_BYTES = 2 << 30  # an allowance for CUDA's libraries, when the model itself is on a GPU
PRIVATE_ROWS = 1 << 15  # rarer rows than these are seldom in two cores' caches at once
PRIVATE_BYTES = 128 << 20  # the cap on all threads' private rows together
INDEX_BYTES = 6  # for each word of the vocabulary: whether a loan wants it, and its place in the table
DRAWING_BYTES = 8  # for each word, to draw negatives for shards of tokens


def model_bytes(words: int, dim: int) -> int:
    return 8 * words * dim


def hot_bytes(rows: int, dim: int, workers: int) -> int:
    """The padded rows, their classes and shares and, with peers, each row as it was at its last merge."""
    return 8 * rows * (row_stride(dim) + 2 + (dim if workers > 1 else 0))


def owned_bytes(rows: int, dim: int) -> int:
    return 8 * rows * (row_stride(dim) + 2)


def loan_bytes(rows: int, triples: int, config: Config) -> int:
    """The rows in the table, three 16-bit copies on their way, and the triples of this loan's end and of the next."""
    dim, sampling = config.training.dim, config.sampling
    return rows * (8 * row_stride(dim) + 12 * dim) + triples * 6 * (2 + sampling.mean_contexts + sampling.negatives)


def private_rows(hot_rows: int, dim: int, threads: int) -> int:
    """How many rows each thread keeps to itself. If they shared these, they would mostly pass cache lines about."""
    return min(hot_rows, PRIVATE_ROWS, PRIVATE_BYTES // (8 * row_stride(dim) * threads))
