"""The GPU kernel: each Triton program trains one triple at a time on tensor cores, and adds its steps atomically.

With X the contexts' input rows, and B the output rows of the center and its negatives (the targets):

    G = rate * (label - sigmoid(X Bᵀ))        X += G B        B += Gᵀ X

The grid has as many programs as the guard allows in flight, so that bound holds on any GPU. The first launch shows
how many this GPU can hold at once, and the guard then allows no more.
"""

import functools

import torch
import triton
import triton.language as tl

from sgspark.errors import InputError
from sgspark.kernels.guard import Guard
from sgspark.kernels.occupancy import resident_programs
from sgspark.kernels.staging import Staged
from sgspark.kernels.weights import Weights
from sgspark.option_names import option
from sgspark.padding import MOST_GPU_CONTEXTS, row_stride

MAX_TILE = 4096  # floats of X or of B that a program holds at once


def train(weights: Weights, triples: Staged, rate: float, guard: Guard, cbow: int = 0) -> torch.Tensor:
    matrices, (*arrays, longest) = weights.matrices, triples
    if longest > MOST_GPU_CONTEXTS:  # skip-gram's are cut up before they come here
        raise InputError(
            f"CBOW on a GPU averages at most {MOST_GPU_CONTEXTS} contexts, and a triple has {longest}: "
            f"lower {option('window')}, or give {option('device', 'cpu')}"
        )
    shape, options = launch_shape(weights.dim, longest, triples.negatives.shape[1], cbow)
    losses = matrices.new_zeros(guard.in_flight)
    rows = *matrices, *guard.shares
    for start, stop in guard.launches(weights, triples, rate):
        programs = min(guard.in_flight, stop - start)
        compiled = sgns[(programs,)](*rows, guard.load, *arrays, losses, start, stop, rate, **shape, **options)
        if matrices.is_cuda:  # and not in Triton's interpreter
            guard.limit(_resident(matrices.device, compiled.n_regs, compiled.metadata.shared, options["num_warps"]))
    return losses.sum(dtype=torch.float64)


@functools.cache
def _resident(device: torch.device, registers: int, shared_bytes: int, warps: int) -> int:
    return resident_programs(torch.cuda.get_device_properties(device), registers, shared_bytes, warps)


def launch_shape(dim: int, contexts: int, k: int, cbow: int = 0) -> tuple[dict[str, int], dict[str, int]]:
    """The kernel's constants and launch options. `tl.dot` needs each side to be a power of two, 16 or more."""
    rows, targets = (max(16, triton.next_power_of_2(size)) for size in (contexts, 1 + k))
    columns = max(16, min(triton.next_power_of_2(dim), 128, MAX_TILE // max(rows, targets)))
    shape = {"K": k, "STRIDE": row_stride(dim), "CONTEXTS": rows, "TARGETS": targets, "COLUMNS": columns}
    shape["CBOW"] = cbow
    warps = 2 if max(rows, targets) == 16 else 4 if rows * targets <= 4096 else 8
    return shape, {"num_warps": warps, "num_stages": 1}  # with more stages, Triton would load through L1


@triton.jit(do_not_specialize=["start", "stop"])
def sgns(  # type: ignore[no-untyped-def]
    inputs, outputs, input_shares, output_shares, load, centers, offsets, contexts, negatives, losses,
    start, stop, rate,
    K: tl.constexpr, STRIDE: tl.constexpr, CONTEXTS: tl.constexpr, TARGETS: tl.constexpr, COLUMNS: tl.constexpr,
    CBOW: tl.constexpr,
):  # fmt: skip
    place, slot, column = tl.arange(0, CONTEXTS), tl.arange(0, TARGETS), tl.arange(0, COLUMNS)
    is_center, is_negative = slot == 0, (slot > 0) & (slot <= K)
    input_load, output_load = tl.load(load), tl.load(load + 1)
    loss = tl.zeros((TARGETS,), tl.float32)
    for t in range(start + tl.program_id(0), stop, tl.num_programs(0)):
        center, first = tl.load(centers + t), tl.load(offsets + t)
        count = tl.load(offsets + t + 1) - first
        real = place < count
        window = tl.load(contexts + first + place, mask=real, other=0)
        targets = tl.where(is_center, center, tl.load(negatives + t * K + slot - 1, mask=is_negative, other=0))
        counted = is_center | (is_negative & (targets != center))
        x_at = inputs + window.to(tl.int64)[:, None] * STRIDE + column[None, :]
        b_at = outputs + targets.to(tl.int64)[:, None] * STRIDE + column[None, :]

        # Atomics land in the L2 cache. ".cg" reads from there, where L1 could hold a row stale for a whole launch.
        scores = tl.zeros((CONTEXTS, TARGETS), tl.float32)
        for j in range(0, STRIDE, COLUMNS):
            inside = (j + column < STRIDE)[None, :]
            x = tl.load(x_at + j, mask=real[:, None] & inside, other=0.0, cache_modifier=".cg")
            b = tl.load(b_at + j, mask=counted[:, None] & inside, other=0.0, cache_modifier=".cg")
            scores = tl.dot(x, tl.trans(b), scores)
        if CBOW:  # the mean's score is the mean of the scores, and every context takes the same step
            scores = tl.broadcast_to(tl.sum(scores, axis=0)[None, :] / count, (CONTEXTS, TARGETS))

        # With z the score, negated for the center, the loss is softplus(z).
        mask = real[:, None] & counted[None, :]
        sign = tl.where(is_center, -1.0, 1.0)[None, :]
        z = sign * scores
        small = tl.exp(-tl.abs(z))
        loss += tl.sum(tl.where(mask, tl.maximum(z, 0.0) + tl.log(1 + small), 0.0), axis=0)
        steps = tl.where(mask, -rate * sign * tl.where(z < 0, small, 1.0) / (1 + small), 0.0)
        x_steps = steps / tl.maximum(1.0, input_load * tl.load(input_shares + window))[:, None]
        b_steps = tl.trans(steps) / tl.maximum(1.0, output_load * tl.load(output_shares + targets))[:, None]
        if CBOW:
            x_steps, b_steps = x_steps * tl.minimum(1.0, CBOW / count), b_steps / count

        for j in range(0, STRIDE, COLUMNS):
            inside = (j + column < STRIDE)[None, :]
            x_mask, b_mask = real[:, None] & inside, counted[:, None] & inside
            x = tl.load(x_at + j, mask=x_mask, other=0.0, cache_modifier=".cg")
            b = tl.load(b_at + j, mask=b_mask, other=0.0, cache_modifier=".cg")
            x_change, b_change = tl.dot(x_steps, b), tl.dot(b_steps, x)
            tl.atomic_add(x_at + j, x_change, mask=x_mask, sem="relaxed")
            tl.atomic_add(b_at + j, b_change, mask=b_mask, sem="relaxed")
        tl.debug_barrier()  # the program's next triple must see these steps, whichever warp made them
    tl.atomic_add(losses + tl.program_id(0), tl.sum(loss), sem="relaxed")
