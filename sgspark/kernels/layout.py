"""How the two matrices lie in memory, and their first values. Nothing here loads PyTorch."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from sgspark.padding import LINE

INPUT, OUTPUT = 0, 1
BLOCK_FLOATS = 1 << 20  # rows are drawn, read and written so many values at a time


def aligned_bytes(size: int) -> np.ndarray:
    """Zeros that start on a cache line's boundary."""
    raw = np.zeros(size + 4 * LINE, np.uint8)
    skip = -raw.ctypes.data % (4 * LINE)
    return raw[skip : skip + size]


def draw_first_weights(
    vectors: Any, copy: Callable[[Any, np.ndarray], None], seed: int | list[int], is_cbow: bool, threads: int = 1
) -> None:
    """Make the inputs of `vectors` uniform in ±1/dim and the outputs zero, alike on any device and any `threads`.

    CBOW's mean of several inputs is shorter than they are, and it learns analogies better from ±1/√dim.
    """
    _, rows, dim = vectors.shape
    block_rows, divisor = BLOCK_FLOATS // dim, dim**0.5 if is_cbow else dim

    def draw(number: int) -> None:
        block = vectors[:, number * block_rows : (number + 1) * block_rows]
        random = np.random.Generator(np.random.PCG64(seed).advance(number * BLOCK_FLOATS))
        copy(block[INPUT], (random.random(block.shape[1:], np.float32) * 2 - 1) / divisor)
        block[OUTPUT] = 0

    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(draw, range(-(-rows // block_rows))))
