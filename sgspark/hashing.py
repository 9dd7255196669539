"""Seeded hashes and counter-based random numbers: the same on every machine, in every task and attempt."""

from typing import Any

import numpy as np
import pyarrow as pa
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from sgspark.jit import jit

u64 = np.uint64  # Numba turns uint64 mixed with int64 into float64, so every operand is cast


@register_jitable
def mix(key: Any, counter: Any) -> Any:
    """Number `counter` of the SplitMix64 sequence that starts at `key`."""
    z = u64(key) + (u64(counter) + u64(1)) * u64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> u64(30))) * u64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> u64(27))) * u64(0x94D049BB133111EB)
    return z ^ (z >> u64(31))


@intrinsic
def wide_product(_: Any, a: Any, b: Any) -> Any:
    """The high and the low 64 bits of a * b. For random bits and a size, they are a place and a fraction."""
    result = types.UniTuple(types.uint64, 2)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(value, wide) for value in values))
        halves = builder.lshr(product, wide(64)), product
        return context.make_tuple(builder, result, [builder.trunc(half, ir.IntType(64)) for half in halves])

    return result(types.uint64, types.uint64), generate


@register_jitable
def next_random(state: Any) -> tuple[Any, Any]:
    """The next state and 64 random bits, by wyrand: a counter through one multiplication. For compiled code only."""
    state += u64(0xA0761D6478BD642F)
    high, low = wide_product(state, state ^ u64(0xE7037ED1A0B428DB))
    return state, high ^ low


def mix_each(keys: np.ndarray, counters: np.ndarray) -> np.ndarray:
    return mix(keys.astype(u64), counters.astype(u64))


@jit
def hash_lists(values: np.ndarray, offsets: np.ndarray, seed: int) -> np.ndarray:
    """A hash of each list values[offsets[i] : offsets[i + 1]]."""
    hashes = np.empty(len(offsets) - 1, u64)
    for i in range(len(hashes)):
        state = mix(seed, 0)
        for j in range(offsets[i], offsets[i + 1]):
            state = mix(state, values[j])
        hashes[i] = state
    return hashes


def hash_words(words: pa.Array) -> np.ndarray:
    return hash_lists(*text_and_bounds(words), 0)


def text_and_bounds(words: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The bytes of `words` end to end, and where each begins and the last ends."""
    _, offsets, text = words.cast(pa.large_string()).buffers()
    return np.frombuffer(text, np.uint8), np.frombuffer(offsets, np.int64)[words.offset :][: len(words) + 1]


def split_by_key(table: pa.Table, keys: np.ndarray, parts: int) -> list[tuple[int, pa.Table]]:
    """The rows of `table` in each of `parts` equal ranges of their 64-bit keys, leaving out the empty ones."""
    part = ((keys >> u64(32)) * u64(parts) >> u64(32)).astype(np.min_scalar_type(parts))
    ordered, ends = table.take(np.argsort(part, kind="stable")), np.cumsum(np.bincount(part, minlength=parts))
    starts = np.append(0, ends[:-1])
    return [(int(i), ordered.slice(starts[i], ends[i] - starts[i])) for i in np.flatnonzero(ends > starts)]
