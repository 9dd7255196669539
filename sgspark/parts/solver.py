"""Ridge regression of vectors V on a sparse matrix A of their parts, where row r has the error variance d[r].

The parts' vectors U solve  (Aᵀ A / d + I) U = Aᵀ V / d.  Conjugate gradients find them, for 16 columns at a time: a row
of such a block is one cache line, and the memory is four lines a part for each thread. The dual form, which has an
unknown for each row, took twice as long on words and six times as long on items.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array

from sgspark.jit import jit
from sgspark.machine import usable_cores
from sgspark.simd import accumulate, add, fma, keep_alive, load, multiply, store, zeros

COLUMNS = 16
LINE_BYTES = 4 * COLUMNS
TOLERANCE = 5e-3  # on the residual's length, as a share of the first
MOST_STEPS = 500


def regress(parts: csr_array, variances: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """U, for `parts` [rows, parts], `variances` [rows] and `vectors` [rows, any]."""
    scales = (variances**-0.5).astype(np.float32)
    scaled = (diags_array(scales) @ parts).astype(np.float32).tocsr()
    matrix = scaled.indptr.astype(np.int64), scaled.indices.astype(np.uint32), scaled.data
    preconditioner = (1 / (1 + np.bincount(scaled.indices, scaled.data**2, parts.shape[1]))).astype(np.float32)
    solution = np.empty((parts.shape[1], vectors.shape[1]), np.float32)

    def solve(first: int) -> None:
        block = vectors[:, first : first + COLUMNS]
        room = np.zeros((4 * len(solution) + 1) * COLUMNS, np.float32)
        work = room[-room.ctypes.data % LINE_BYTES // 4 :][: 4 * len(solution) * COLUMNS]
        found, residual, _, _ = work = work.reshape(4, -1, COLUMNS)
        residual[:, : block.shape[1]] = scaled.T @ (block * scales[:, None])
        _conjugate_gradients(*matrix, preconditioner, work)
        solution[:, first : first + COLUMNS] = found[:, : block.shape[1]]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(solve, range(0, vectors.shape[1], COLUMNS)))
    return solution


@jit
def _conjugate_gradients(starts: Any, columns: Any, values: Any, preconditioner: Any, work: Any) -> None:
    """`work` is the solution, the residual, the direction and its image. At first all but the residual are zero."""
    count = len(preconditioner)
    found, size = np.int64(work.ctypes.data), count * LINE_BYTES
    residual, direction, image = found + size, found + 2 * size, found + 3 * size
    numbers = np.zeros((5, COLUMNS), np.float32)  # for each column
    step, turn, length, last_length, curvature = numbers[0], numbers[1], numbers[2], numbers[3], numbers[4]
    first_length = 0.0
    for number in range(MOST_STEPS):
        steps, total = load(step.ctypes.data, 0, COLUMNS), zeros(1, COLUMNS)[0]
        for part in range(count):
            at = part * LINE_BYTES
            accumulate(found, at, multiply(load(direction, at, COLUMNS), steps))
            left = fma(multiply(load(image, at, COLUMNS), -1.0), steps, load(residual, at, COLUMNS))
            store(residual, at, left)
            total = fma(multiply(left, preconditioner[part]), left, total)
        store(length.ctypes.data, 0, total)
        first_length = first_length if number else length.sum()
        if length.sum() <= TOLERANCE**2 * first_length:
            break
        for c in range(COLUMNS):
            turn[c], last_length[c] = length[c] / last_length[c] if last_length[c] else 0, length[c]

        turns, total = load(turn.ctypes.data, 0, COLUMNS), zeros(1, COLUMNS)[0]
        for part in range(count):
            at = part * LINE_BYTES
            way = fma(load(direction, at, COLUMNS), turns, multiply(load(residual, at, COLUMNS), preconditioner[part]))
            store(direction, at, way)
            store(image, at, way)
            total = fma(way, way, total)
        through_rows = zeros(1, COLUMNS)[0]
        for row in range(len(starts) - 1):
            product = zeros(1, COLUMNS)[0]
            for i in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                product = fma(load(direction, np.int64(columns[i]) * LINE_BYTES, COLUMNS), values[i], product)
            for i in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                accumulate(image, np.int64(columns[i]) * LINE_BYTES, multiply(product, values[i]))
            through_rows = fma(product, product, through_rows)
        store(curvature.ctypes.data, 0, add(total, through_rows))
        for c in range(COLUMNS):
            step[c] = length[c] / curvature[c] if curvature[c] > 0 else 0
    keep_alive((work, numbers))
