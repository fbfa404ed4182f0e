"""Vectors of floats that live in registers: 32 of them, unless a count is given.

LLVM lowers them to the widest instructions that the processor has. Loops left to the automatic
vectoriser keep their sums in memory, and take twice as long over a window.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic as _intrinsic
from numba.extending import models, register_model
from numba.np.arrayobj import populate_array

LANES = 32
FEW = 4  # in a short vector, for rows that the automatic vectoriser finds too short
HALF = LANES // 2
# What Numba compiles for: a kind of processor, and its features.
PROCESSOR = (
    config.CPU_NAME or binding.get_host_cpu_name(),
    binding.get_host_cpu_features().flatten()
    if config.CPU_FEATURES is None
    else config.CPU_FEATURES,
    config.ENABLE_AVX,
)
# Lanes for a hot loop that holds two vectors. Only AVX-512 has registers for two whole ones.
PAIRED = LANES if "+avx512f" in PROCESSOR[1] else HALF

intrinsic: Callable[..., Any] = _intrinsic
_INT32, _INT64 = ir.IntType(32), ir.IntType(64)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), count)
        super().__init__(name=f"Lanes{count}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


_lanes = _Lanes(LANES)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: _Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for index in arguments[1], builder.add(arguments[1], _INT64(kind.vector.count - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.vector.as_pointer())


def _call(builder: Any, name: str, *arguments: Any) -> Any:
    kind = ir.FunctionType(arguments[0].type, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), arguments)


def _is_dense(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


def loader(count: int) -> Any:
    """Make the intrinsic that reads `count` values from a flat offset of a contiguous array."""
    kind = _Lanes(count)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, kind), align=8)

    def load(_: Any, array: Any, offset: Any) -> Any:
        return (kind(array, types.int64), build) if _is_dense(array) else None

    load.__name__ += str(count)  # for the cache
    return intrinsic(load)


def splatter(count: int) -> Any:
    """Make the intrinsic that puts one value in each of `count` lanes."""
    kind = _Lanes(count)

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(kind.vector(None), arguments[0], _INT32(0))
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))

    def splat(_: Any, value: Any) -> Any:
        return kind(types.float64), build

    splat.__name__ += str(count)
    return intrinsic(splat)


load, splat = loader(LANES), splatter(LANES)


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Write the values at a flat offset of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, values)
        builder.store(arguments[2], address, align=8)

    return (types.void(array, types.int64, values), build) if _is_dense(array) else None


@intrinsic
def multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _call(builder, f"llvm.fmuladd.v{a.vector.count}f64", *arguments)

    return a(a, a, a), build


@intrinsic
def subtract(_: Any, a: Any, b: Any) -> Any:
    """Return a - b."""
    return a(a, a), lambda c, builder, s, arguments: builder.fsub(*arguments)


@intrinsic
def multiply(_: Any, a: Any, b: Any) -> Any:
    """Return a * b."""
    return a(a, a), lambda c, builder, s, arguments: builder.fmul(*arguments)


@intrinsic
def minimum(_: Any, a: Any, b: Any) -> Any:
    """Return the smaller value of each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments), *arguments)

    return _lanes(_lanes, _lanes), build


@intrinsic
def maximum(_: Any, a: Any, b: Any) -> Any:
    """Return the larger value of each lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments), *arguments)

    return _lanes(_lanes, _lanes), build


@intrinsic
def where_equal(_: Any, a: Any, b: Any, yes: Any, no: Any) -> Any:
    """Take `yes` in the lanes where a == b, and `no` in the others."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("==", *arguments[:2]), *arguments[2:])

    return a(a, a, a, a), build


@intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """Return an integer with one bit set for each lane where a <= b."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", *arguments), _INT32), _INT64)

    return types.int64(_lanes, _lanes), build


@intrinsic
def total(_: Any, values: Any) -> Any:
    """Sum the lanes, in a fixed order."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        vector, half = arguments[0], values.vector.count // 2
        while half:
            mask = ir.VectorType(_INT32, half)
            low = builder.shuffle_vector(vector, vector, mask(list(range(half))))
            high = builder.shuffle_vector(vector, vector, mask(list(range(half, 2 * half))))
            vector, half = builder.fadd(low, high), half // 2
        return builder.extract_element(vector, _INT32(0))

    return types.float64(values), build


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """Count the bits that are set."""
    return types.int64(types.int64), lambda c, builder, s, arguments: builder.ctpop(arguments[0])


@intrinsic
def first_bit(_: Any, bits: Any) -> Any:
    """Return the position of the lowest bit that is set."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(1))

    return types.int64(types.int64), build


@intrinsic
def flat(_: Any, array: Any) -> Any:
    """Return a view of a contiguous array that has one axis."""
    kind = types.Array(types.float64, 1, "C")

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        given = context.make_array(array)(context, builder, arguments[0])
        view = context.make_array(kind)(context, builder)
        populate_array(view, given.data, [given.nitems], [given.itemsize], given.itemsize, None)
        return view._getvalue()

    return (kind(array), build) if _is_dense(array) else None
