"""The CPU kernel: one triple after another, each as three small matrix products held in SIMD registers.

With X the contexts' input rows, and B the output rows of the center and its negatives (the targets):

    G = rate * (label - sigmoid(X Bᵀ))        X += G B        B += Gᵀ X

The targets go in groups of at most six. Each product then holds two vectors for each target, which fills
twelve of AVX2's sixteen registers.
"""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numba import njit

from sgspark import simd
from sgspark.data.triples import Triples, read_only
from sgspark.jit import jit
from sgspark.padding import LINE, row_stride
from sgspark.simd import (
    SLOTS,
    absolute,
    accumulate,
    add,
    addresses,
    combine,
    divide,
    first_lane,
    floats,
    fma,
    if_less,
    keep_alive,
    ldexp,
    load,
    multiply,
    prefetch,
    store,
    totals,
    zeros,
)

if TYPE_CHECKING:
    from sgspark.kernels.weights import Weights

MAX_GROUP = 6
AHEAD = 2  # triples between a row's prefetch and its use
SLOT_BYTES = 4 * SLOTS
ROUNDER = 1.5 * 2**23  # adding it rounds a float32 to an integer, which lands in the lowest bits


def train(weights: "Weights", triples: Triples, rate: float, cbow: int = 0, lanes: int | None = None) -> float:
    """One step of gradient descent on each triple in turn. Returns the summed loss."""
    private = weights.matrices[:, :0] if weights.private is None else weights.private
    starts = [matrix.data_ptr() for matrix in (*weights.matrices, *private)]
    return _train(starts, private.shape[1], weights.dim, triples, rate, cbow, lanes)


def train_array(matrices: np.ndarray, triples: Triples, rate: float, *, dim: int, cbow: int) -> float:
    """`train`, for matrices that NumPy holds."""
    return _train([matrix.ctypes.data for matrix in matrices] * 2, 0, dim, triples, rate, cbow, None)


def _train(
    starts: list[int], private_rows: int, dim: int, triples: Triples, rate: float, cbow: int, lanes: int | None
) -> float:
    kernel = _specialized(dim, triples.negatives.shape[1], lanes or simd.host_lanes(), cbow > 0)
    longest = int(np.diff(triples.offsets).max(initial=0))
    return kernel(*starts, private_rows, *map(read_only, triples), longest, cbow, np.float32(rate))


@njit(forceinline=True)
def _sigmoid_and_softplus(z: Any) -> tuple[Any, Any]:
    """1 / (1 + e^-z) and log(1 + e^z), both within 2e-5. The polynomials are fits of 2^f and log(1 + t)."""
    size = absolute(z)
    power = multiply(if_less(size, 30.0, size, 30.0), -1.442695041)  # e^-|z| = 2^power
    rounded = add(power, ROUNDER)
    f = fma(add(rounded, -ROUNDER), -1.0, power)
    t = ldexp(fma(fma(fma(fma(f, 0.0096567, 0.0558383), f, 0.2402253), f, 0.6931367), f, 1.0), rounded)
    log1p = multiply(fma(fma(fma(fma(t, 0.0321502, -0.1360400), t, 0.2894526), t, -0.4919000), t, 0.9994943), t)
    return divide(if_less(z, 0.0, t, 1.0), add(t, 1.0)), add(if_less(z, 0.0, 0.0, z), log1p)


@njit(inline="always")
def _weighted_sums(steps_at, per_context, rows_at, stride, count, group, lanes):  # type: ignore[no-untyped-def]
    """For each target of a group, the sum over the contexts of its step times `lanes` values of the context's row."""
    sums = zeros(group, lanes)
    for c in range(count):
        sums = fma(floats(steps_at + c * per_context, group), load(rows_at, c * stride, lanes), sums)
    return sums


@functools.cache
def _specialized(dim: int, k: int, lanes: int, is_cbow: bool) -> Callable[..., float]:
    """The kernel for one shape, with its loop bounds and strides as constants."""
    groups = -(-(k + 1) // MAX_GROUP)
    group = -(-(k + 1) // groups)
    step = 4 * lanes  # all sizes are in bytes from here on
    width, stride = -(-dim // lanes) * step, 4 * row_stride(dim)
    per_context, whole_lines = groups * SLOT_BYTES, width - width % (4 * LINE)

    def kernel(  # type: ignore[no-untyped-def]
        inputs, outputs, own_inputs, own_outputs, own, centers, offsets, contexts, negatives, longest, cbow, rate
    ):
        # Target i has slot i % group of group i // group. Unused slots have no weight, and point to a row of zeros.
        targets = np.empty(groups * SLOTS, np.int64)
        upcoming = np.empty(groups * group, np.int64)
        weight = np.zeros(groups * SLOTS, np.float32)
        sign = np.ones(groups * SLOTS, np.float32)
        rows, window = np.empty(longest + 1, np.int64), np.empty(longest, np.int64)
        steps = np.empty((longest + 1) * groups * SLOTS, np.float32)
        copies = np.zeros((longest + 3) * stride // 4 + LINE, np.float32)
        targets_at, weight_at, sign_at = np.int64(targets.ctypes.data), weight.ctypes.data, sign.ctypes.data
        steps_at, blank = np.int64(steps.ctypes.data), (np.int64(copies.ctypes.data) + 63) & -64
        mean, copies_at, upcoming_at = blank + stride, blank + 2 * stride, np.int64(upcoming.ctypes.data)
        targets[:], weight[0], sign[0] = blank, 1, -1
        loss = 0.0

        for t in range(len(centers)):
            soon = np.uint64(min(t + AHEAD, len(centers) - 1))
            for i in range(groups * group):
                word = negatives[soon, i] if i < k else centers[soon]
                upcoming[i] = (own_outputs if word < own else outputs) + word * stride
            word = centers[np.uint64(min(t + 4 * AHEAD, len(centers) - 1))]  # a center is its neighbours' context
            for j in range(0, width, 4 * LINE):
                prefetch((own_inputs if word < own else inputs) + word * stride, j)

            center = centers[t]
            targets[0] = (own_outputs if center < own else outputs) + center * stride
            for i in range(k):
                word, slot = negatives[t, i], (i + 1) // group * SLOTS + (i + 1) % group
                targets[slot] = (own_outputs if word < own else outputs) + word * stride
                weight[slot] = word != center
            count = size = offsets[t + 1] - offsets[t]
            for c in range(size):
                word = contexts[np.uint64(offsets[t] + c)]
                (window if is_cbow else rows)[c] = (own_inputs if word < own else inputs) + word * stride
            if is_cbow:  # the mean stands in as the only context
                for j in range(0, stride, 4 * LINE):
                    total = load(window[0], j, LINE)
                    for c in range(1, size):
                        total = add(total, load(window[np.uint64(c)], j, LINE))
                    store(mean, j, multiply(total, 1 / size))
                count, rows[0] = 1, mean
            rows[count] = blank  # contexts go two at a time; this evens an odd count, and scores zero

            # Scores. X is copied on the way, since B's update needs it as it was.
            for g in range(groups):
                b = addresses(targets_at + g * SLOTS * 8, group)
                for c in range(0, count, 2):
                    first, second, copy = rows[np.uint64(c)], rows[np.uint64(c + 1)], copies_at + c * stride
                    sums, more_sums = zeros(group, lanes), zeros(group, lanes)
                    for j in range(0, width, step):
                        x, y, outs = load(first, j, lanes), load(second, j, lanes), load(b, j, lanes)
                        sums, more_sums = fma(x, outs, sums), fma(y, outs, more_sums)
                        store(copy, j, x)
                        store(copy + stride, j, y)
                    store(steps_at, c * per_context + g * SLOT_BYTES, totals(sums))
                    store(steps_at, (c + 1) * per_context + g * SLOT_BYTES, totals(more_sums))

            # Scores to steps. With z the score, negated for the center, the loss is softplus(z).
            losses = zeros(1, SLOTS)[0]
            for g in range(0, per_context, SLOT_BYTES):
                signs, shares = load(sign_at, g, SLOTS), load(weight_at, g, SLOTS)
                scale = multiply(multiply(signs, shares), -rate)
                for c in range(0, count, 2):
                    both = steps_at + c * per_context, steps_at + (c + 1) * per_context
                    sigmoid, softplus = _sigmoid_and_softplus(multiply(load(both, g, SLOTS), signs))
                    store(both, g, multiply(sigmoid, scale))
                    losses = fma(fma(softplus[1], np.float32(c + 1 < count), softplus[0]), shares, losses)
            loss += first_lane(totals((losses,))) * (size if is_cbow else 1)

            # X += G B
            for g in range(groups):
                b = addresses(targets_at + g * SLOTS * 8, group)
                for c in range(0, count, 2):
                    first, second = rows[np.uint64(c)], rows[np.uint64(c + 1)]
                    at = steps_at + c * per_context + g * SLOT_BYTES
                    gs, more_gs = floats(at, group), floats(at + per_context, group)
                    for j in range(0, width, step):
                        accumulate((first, second), j, combine((gs, more_gs), load(b, j, lanes)))

            # B += Gᵀ X, a cache line at a time
            for g in range(groups):
                b = addresses(targets_at + g * SLOTS * 8, group)
                soon_b, at = addresses(upcoming_at + g * group * 8, group), steps_at + g * SLOT_BYTES
                for j in range(0, whole_lines, 4 * LINE):
                    prefetch(soon_b, j)  # all at once, they would stall
                    accumulate(b, j, _weighted_sums(at, per_context, copies_at + j, stride, count, group, LINE))
                if whole_lines < width:  # the other half of the last line is padding
                    j = whole_lines
                    prefetch(soon_b, j)
                    accumulate(b, j, _weighted_sums(at, per_context, copies_at + j, stride, count, group, lanes))

            if is_cbow:
                for j in range(0, stride, 4 * LINE):
                    moved = multiply(fma(load(copies_at, j, LINE), -1.0, load(mean, j, LINE)), min(1, cbow / size))
                    for c in range(size):
                        accumulate(window[c], j, moved)
        keep_alive((targets, upcoming, weight, sign, steps, copies))
        return loss

    # Numba names its cache file after the function, and does not notice edits to another module.
    digest = xxhash.xxh32_hexdigest(inspect.getsource(simd).encode())
    kernel.__qualname__ = f"kernel_{dim}_{k}_{lanes}_{is_cbow}_{digest}"
    return jit(kernel)
