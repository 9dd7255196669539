"""Explicit float32 vectors for Numba. LLVM lowers them to AVX-512, AVX2 or NEON as the host allows.

Numba keeps a tuple of vectors in registers, but cannot loop over one without spilling it. So each operation here
takes vectors, scalars or equally long tuples of them, broadcasts them as NumPy would, and unrolls the loop itself.
Memory is reached by integer byte addresses, and nothing checks their bounds.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, register_model

F32, I32, I64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)
SLOTS = 8  # lanes in the result of `totals`


@functools.cache
def host_lanes() -> int:
    """The lanes in a register of the CPU that Numba compiles for."""
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return 16 if "+avx512f" in features else 8


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(name=f"float32x{lanes}")
        self.lanes = lanes


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(F32, vector.lanes))


def _item(numba_type: Any) -> Any:
    return numba_type.dtype if isinstance(numba_type, types.UniTuple) else numba_type


def _unrolled(result: Any, arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    """An intrinsic that applies `emit(builder, *values)` across any tuples among its `arguments`."""
    counts = {argument.count for argument in arguments if isinstance(argument, types.UniTuple)}
    (count,) = counts or {0}
    returned = types.UniTuple(result, count) if count and result != types.void else result

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        columns = [
            cgutils.unpack_tuple(builder, value) if isinstance(kind, types.UniTuple) else [value] * max(count, 1)
            for kind, value in zip(arguments, values, strict=True)
        ]
        results = [emit(builder, *row) for row in zip(*columns, strict=True)]
        if result == types.void:
            return context.get_dummy_value()
        return context.make_tuple(builder, returned, results) if count else results[0]

    return returned(*arguments), generate


def _pick(builder: Any, a: Any, b: Any, lanes: Sequence[int]) -> Any:
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(lanes)), list(lanes)))


def _spread(builder: Any, value: Any, lanes: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = value if value.type == F32 else builder.fptrunc(value, F32)
    first = builder.insert_element(ir.Constant(ir.VectorType(F32, lanes), None), single, I32(0))
    return _pick(builder, first, first, [0] * lanes)


def _lanewise(arguments: Sequence[Any], emit: Callable[..., Any]) -> Any:
    (vector,) = {_item(argument) for argument in arguments if isinstance(_item(argument), Vector)}
    return _unrolled(vector, arguments, lambda b, *values: emit(b, *(_spread(b, v, vector.lanes) for v in values)))


def _call(builder: Any, name: str, result: Any, values: Sequence[Any]) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values)


def _fma(builder: Any, a: Any, b: Any, c: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{a.type.count}f32", a.type, [a, b, c])


def _pointer(builder: Any, address: Any, offset: Any, pointee: Any) -> Any:
    start = builder.inttoptr(address, ir.IntType(8).as_pointer())
    return builder.bitcast(builder.gep(start, [offset]), pointee.as_pointer())


def _consecutive(builder: Any, address: Any, kind: Any, count: int) -> list[Any]:
    first = builder.inttoptr(address, kind.as_pointer())
    return [builder.load(builder.gep(first, [I64(i)])) for i in range(count)]


# Memory


@intrinsic(prefer_literal=True)
def load(_: Any, address: Any, offset: Any, lanes: Any) -> Any:
    kind = ir.VectorType(F32, lanes.literal_value)
    return _unrolled(
        Vector(kind.count), [address, offset, lanes], lambda b, a, o, _: b.load(_pointer(b, a, o, kind), align=4)
    )


@intrinsic
def store(_: Any, address: Any, offset: Any, value: Any) -> Any:
    return _unrolled(types.void, [address, offset, value], lambda b, a, o, v: b.store(v, _pointer(b, a, o, v.type), 4))


@intrinsic
def accumulate(_: Any, address: Any, offset: Any, value: Any) -> Any:
    """Add to memory, one address after another, so that a repeated address keeps every addition."""

    def emit(builder: Any, address: Any, offset: Any, value: Any) -> None:
        pointer = _pointer(builder, address, offset, value.type)
        builder.store(builder.fadd(builder.load(pointer, align=4), value), pointer, 4)

    return _unrolled(types.void, [address, offset, value], emit)


@intrinsic
def prefetch(_: Any, address: Any, offset: Any) -> Any:
    def emit(builder: Any, address: Any, offset: Any) -> None:
        pointer = _pointer(builder, address, offset, ir.IntType(8))
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, I32(1), I32(3), I32(1)])  # write, keep, data

    return _unrolled(types.void, [address, offset], emit)


@intrinsic
def keep_alive(_: Any, arrays: Any) -> Any:
    """Does nothing. Numba frees an array after the last use of its name, even while its address is in use."""
    return types.void(arrays), lambda context, *_: context.get_dummy_value()


def _tuple_reader(numba_type: Any, kind: Any) -> Any:
    def read(_: Any, address: Any, count: Any) -> Any:
        result = types.UniTuple(numba_type, count.literal_value)

        def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
            return context.make_tuple(builder, result, _consecutive(builder, values[0], kind, result.count))

        return result(address, count), generate

    return intrinsic(prefer_literal=True)(read)


floats = _tuple_reader(types.float32, F32)  # floats(address, count): a tuple of consecutive values
addresses = _tuple_reader(types.int64, I64)


@intrinsic(prefer_literal=True)
def zeros(_: Any, count: Any, lanes: Any) -> Any:
    result = types.UniTuple(Vector(lanes.literal_value), count.literal_value)
    return result(count, lanes), lambda context, *_: context.get_constant_null(result)


# Arithmetic, lane by lane


@intrinsic
def add(_: Any, a: Any, b: Any) -> Any:
    return _lanewise([a, b], lambda builder, a, b: builder.fadd(a, b))


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    return _lanewise([a, b], lambda builder, a, b: builder.fmul(a, b))


@intrinsic
def divide(_: Any, a: Any, b: Any) -> Any:
    return _lanewise([a, b], lambda builder, a, b: builder.fdiv(a, b))


@intrinsic
def fma(_: Any, a: Any, b: Any, c: Any) -> Any:
    """a * b + c"""
    return _lanewise([a, b, c], _fma)


@intrinsic
def absolute(_: Any, a: Any) -> Any:
    return _lanewise([a], lambda builder, a: _call(builder, f"llvm.fabs.v{a.type.count}f32", a.type, [a]))


@intrinsic
def if_less(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` where a < b, and `otherwise` elsewhere, NaNs included."""
    return _lanewise(
        [a, b, then, otherwise], lambda builder, a, b, x, y: builder.select(builder.fcmp_ordered("<", a, b), x, y)
    )


@intrinsic
def ldexp(_: Any, a: Any, exponent: Any) -> Any:
    """a * 2**n, where the lowest bits of `exponent` hold the integer n."""

    def emit(builder: Any, a: Any, exponent: Any) -> Any:
        bits = ir.VectorType(I32, a.type.count)
        shifted = builder.shl(builder.bitcast(exponent, bits), ir.Constant(bits, [23] * bits.count))
        return builder.bitcast(builder.add(builder.bitcast(a, bits), shifted), a.type)

    return _lanewise([a, exponent], emit)


@intrinsic
def first_lane(_: Any, a: Any) -> Any:
    return _unrolled(types.float32, [a], lambda builder, a: builder.extract_element(a, I32(0)))


# Across a tuple


@intrinsic
def combine(_: Any, rows: Any, vectors: Any) -> Any:
    """For each of the `rows` of scalars, the sum of row[i] * vectors[i]."""
    result = types.UniTuple(vectors.dtype, rows.count)

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        columns = zip(
            *(cgutils.unpack_tuple(builder, row) for row in cgutils.unpack_tuple(builder, values[0])), strict=True
        )
        sums: list[Any] = []
        for column, vector in zip(columns, cgutils.unpack_tuple(builder, values[1]), strict=True):
            scalars = [_spread(builder, scalar, vectors.dtype.lanes) for scalar in column]
            sums = [
                _fma(builder, s, vector, sums[i]) if sums else builder.fmul(s, vector) for i, s in enumerate(scalars)
            ]
        return context.make_tuple(builder, result, sums)

    return result(rows, vectors), generate


@intrinsic
def totals(_: Any, vectors: Any) -> Any:
    """A vector of `SLOTS` lanes, whose lane i is the sum of vectors[i]. The lanes past the tuple's end are zero."""

    def generate(context: Any, builder: Any, signature: Any, values: Sequence[Any]) -> Any:
        def fold(a: Any, b: Any, left: Sequence[int], right: Sequence[int]) -> Any:
            return builder.fadd(_pick(builder, a, b, left), _pick(builder, a, b, right))

        level = cgutils.unpack_tuple(builder, values[0])
        if vectors.dtype.lanes == 16:
            level = [fold(v, v, range(8), range(8, 16)) for v in level]
        level += [ir.Constant(level[0].type, None)] * (SLOTS - len(level))
        # Each step halves the number of vectors. Only the last crosses the two halves of a register, which is slow.
        within = [0, 2, 8, 10, 4, 6, 12, 14], [1, 3, 9, 11, 5, 7, 13, 15]
        across = [0, 1, 2, 3, 12, 13, 14, 15], [4, 5, 6, 7, 8, 9, 10, 11]
        for lanes in (within, within, across):
            level = [fold(a, b, *lanes) for a, b in zip(level[::2], level[1::2], strict=True)]
        return level[0]

    return Vector(SLOTS)(vectors), generate
