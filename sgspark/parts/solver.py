"""Ridge regression of vectors V on a sparse matrix A of their parts, where row r has the error variance d[r].

The parts' vectors U and the scaled residuals W = (V - A U) / d solve either of two systems of the same shape:

    (A Aᵀ + diag(d)) W = V,  U = Aᵀ W          (B Bᵀ + I) U = Aᵀ (V / d),  with B = Aᵀ / √d

Conjugate gradients solve the smaller, for 16 columns at a time. A row of such a block is one cache line, and the block
fits the cache, so the memory is a few lines a row for each thread.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, diags_array

from sgspark.jit import jit
from sgspark.machine import usable_cores
from sgspark.simd import accumulate, fma, keep_alive, load, multiply, zeros

COLUMNS = 16
PRIMAL = 1
TOLERANCE = 2e-3  # on the residual's length, as a share of the first
MOST_STEPS = 500


def regress(parts: csr_array, variances: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """U and W, for `parts` [rows, parts], `variances` [rows] and `vectors` [rows, any]."""
    if parts.shape[1] > PRIMAL * parts.shape[0]:
        residuals = _solve(by_part := parts.tocsc(), variances, vectors)
        return by_part.T @ residuals, residuals
    scaled = (diags_array(variances**-0.5) @ parts).tocsr()
    part_vectors = _solve(scaled.T, np.ones(parts.shape[1]), parts.T @ (vectors / variances[:, None]))
    return part_vectors, (vectors - parts @ part_vectors) / variances[:, None]


def _solve(parts: csc_array, diagonal: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """(parts partsᵀ + diag(diagonal))⁻¹ vectors"""
    starts, rows, values = parts.indptr.astype(np.int64), parts.indices.astype(np.int32), parts.data.astype(np.float32)
    diagonal = diagonal.astype(np.float32)
    preconditioner = (1 / (diagonal + np.bincount(rows, values**2, len(diagonal)))).astype(np.float32)
    solution = np.empty(vectors.shape, np.float32)

    def solve_block(first: int) -> None:
        block = vectors[:, first : first + COLUMNS]
        found, residual, direction, image = _aligned_blocks(4, len(block))
        residual[:, : block.shape[1]] = block
        _conjugate_gradients(starts, rows, values, diagonal, preconditioner, found, residual, direction, image)
        solution[:, first : first + COLUMNS] = found[:, : block.shape[1]]

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(solve_block, range(0, vectors.shape[1], COLUMNS)))
    return solution


def _aligned_blocks(count: int, rows: int) -> np.ndarray:
    room = np.zeros((count * rows + 1) * COLUMNS, np.float32)
    return room[-room.ctypes.data % 64 // 4 :][: count * rows * COLUMNS].reshape(count, rows, COLUMNS)


@jit
def _conjugate_gradients(starts, rows, values, diagonal, preconditioner, found, residual, direction, image):  # type: ignore[no-untyped-def]
    step, turn, size = np.zeros(COLUMNS, np.float32), np.zeros(COLUMNS, np.float32), np.zeros(COLUMNS)
    first_size = 0.0
    for number in range(MOST_STEPS):
        before, size = size, np.zeros(COLUMNS)
        for row in range(len(found)):
            for c in range(COLUMNS):
                found[row, c] += step[c] * direction[row, c]
                residual[row, c] -= step[c] * image[row, c]
                size[c] += residual[row, c] * residual[row, c] * preconditioner[row]
        first_size = first_size if number else size.sum()
        if size.sum() <= TOLERANCE**2 * first_size:
            return
        for c in range(COLUMNS):
            turn[c] = size[c] / before[c] if before[c] else 0
        curvature = np.zeros(COLUMNS)
        for row in range(len(found)):
            for c in range(COLUMNS):
                direction[row, c] = residual[row, c] * preconditioner[row] + turn[c] * direction[row, c]
                image[row, c] = direction[row, c] * diagonal[row]
        _add_through_parts(starts, rows, values, direction, image)
        for row in range(len(found)):
            for c in range(COLUMNS):
                curvature[c] += direction[row, c] * image[row, c]
        for c in range(COLUMNS):
            step[c] = size[c] / curvature[c] if curvature[c] > 0 else 0


@jit
def _add_through_parts(starts: Any, rows: Any, values: Any, direction: Any, image: Any) -> None:
    """image += A Aᵀ direction"""
    source, target = np.int64(direction.ctypes.data), np.int64(image.ctypes.data)
    for part in range(len(starts) - 1):
        total = zeros(1, COLUMNS)[0]
        for i in range(np.uint64(starts[part]), np.uint64(starts[part + 1])):
            total = fma(load(source, np.int64(rows[i]) * 4 * COLUMNS, COLUMNS), values[i], total)
        for i in range(np.uint64(starts[part]), np.uint64(starts[part + 1])):
            accumulate(target, np.int64(rows[i]) * 4 * COLUMNS, multiply(total, values[i]))
    keep_alive((direction, image))
