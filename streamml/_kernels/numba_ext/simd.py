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
from numba.extending import lower_builtin, models, register_model, type_callable
from numba.np.arrayobj import populate_array

LANES = 32
FEW = 4  # in a short vector, for rows that the automatic vectoriser finds too short
HALF = LANES // 2
# What Numba compiles for: a kind of processor, and its features.
_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
_CPU_NAME = config.CPU_NAME or binding.get_host_cpu_name()
PROCESSOR = (_CPU_NAME, _FEATURES, config.ENABLE_AVX)
# Lanes for a hot loop that holds two vectors. Only AVX-512 has registers for two whole ones.
PAIRED = LANES if "+avx512f" in _FEATURES else HALF

intrinsic: Callable[..., Any] = _intrinsic
_BIT = ir.IntType(1)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)


class _Lanes(types.Type):
    """Numba's type for a vector of so many floats."""

    def __init__(self, count: int) -> None:
        self.vector = ir.VectorType(ir.DoubleType(), count)
        super().__init__(name=f"Lanes{count}")


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, numba_type.vector)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: _Lanes) -> Any:
    """Point to the vector in an array at an offset, which are a call's first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    offset = arguments[1]
    if context.enable_boundscheck:
        last = builder.add(offset, _INT64(kind.vector.count - 1))
        cgutils.do_boundscheck(context, builder, offset, array.nitems)
        cgutils.do_boundscheck(context, builder, last, array.nitems)
    first_value = builder.gep(array.data, [offset])
    return builder.bitcast(first_value, kind.vector.as_pointer())


def _is_dense(array: Any) -> bool:
    return isinstance(array, types.Array) and array.layout == "C" and array.dtype == types.float64


def lanes(count: int) -> tuple[Any, Any]:
    """Make the intrinsics `load` and `splat`, for so many lanes.

    One reads from a flat offset of a contiguous array, and one puts a value in every lane.
    """
    kind = _Lanes(count)

    def read(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, kind), align=8)

    def load(_: Any, array: Any, offset: Any) -> Any:
        return (kind(array, types.int64), read) if _is_dense(array) else None

    def splat(builder: Any, value: Any) -> Any:
        first = builder.insert_element(kind.vector(None), value, _INT32(0))
        all_from_first = ir.VectorType(_INT32, count)(None)
        return builder.shuffle_vector(first, first, all_from_first)

    # The cache tells the variants apart by their names.
    load.__name__ = f"load{count}"
    splat.__name__ = f"splat{count}"
    return intrinsic(load), _instruction(kind)(splat)


def _instruction(result_type: Any = None) -> Callable[[Callable[..., Any]], Any]:
    """Let kernels call a function that emits LLVM code. They leave out its `builder`.

    Without a `result_type`, it returns a value of the type of its first operand.
    """

    def type_of_result(a: Any, b: Any = None, c: Any = None, d: Any = None) -> Any:
        return result_type or a

    def register(emit: Callable[..., Any]) -> Any:
        def lower(context: Any, builder: Any, signature: Any, operands: Any) -> Any:
            return emit(builder, *operands)

        type_callable(emit)(lambda context: type_of_result)
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return register


load, splat = lanes(LANES)


@_instruction()
def subtract(builder: Any, a: Any, b: Any) -> Any:
    """Return a - b."""
    return builder.fsub(a, b)


@_instruction()
def multiply(builder: Any, a: Any, b: Any) -> Any:
    """Return a * b."""
    return builder.fmul(a, b)


@_instruction()
def multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    """Return a * b + c, in one instruction if the processor has it."""
    function_type = ir.FunctionType(a.type, [a.type] * 3)
    name = f"llvm.fmuladd.v{a.type.count}f64"
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, (a, b, c))


@_instruction()
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Take a in the lanes where a < b, and b in the others."""
    return builder.select(builder.fcmp_ordered("<", a, b), a, b)


@_instruction()
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Take a in the lanes where a > b, and b in the others."""
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


@_instruction()
def where_equal(builder: Any, a: Any, b: Any, if_equal: Any, otherwise: Any) -> Any:
    """Take `if_equal` in the lanes where a == b, and `otherwise` in the others."""
    return builder.select(builder.fcmp_ordered("==", a, b), if_equal, otherwise)


@_instruction(types.float64)
def total(builder: Any, vector: Any) -> Any:
    """Sum the lanes in a fixed order: add the upper half to the lower, until one is left."""
    while vector.type.count > 1:
        half = vector.type.count // 2
        indices = ir.VectorType(_INT32, half)
        lower = builder.shuffle_vector(vector, vector, indices(list(range(half))))
        upper = builder.shuffle_vector(vector, vector, indices(list(range(half, 2 * half))))
        vector = builder.fadd(lower, upper)
    return builder.extract_element(vector, _INT32(0))


@_instruction(types.int64)
def at_most(builder: Any, a: Any, b: Any) -> Any:
    """Return one bit for each of `LANES` lanes, which is set where a <= b."""
    flags = builder.fcmp_ordered("<=", a, b)
    return builder.zext(builder.bitcast(flags, _INT32), _INT64)


@_instruction()
def count_bits(builder: Any, bits: Any) -> Any:
    """Return the number of bits that are set."""
    return builder.ctpop(bits)


@_instruction()
def first_bit(builder: Any, bits: Any) -> Any:
    """Return the place of the lowest bit that is set. There must be one."""
    may_assume_nonzero = _BIT(1)
    return builder.cttz(bits, may_assume_nonzero)


@intrinsic
def store(_: Any, array: Any, offset: Any, values: Any) -> Any:
    """Write the values at a flat offset of a contiguous array."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, values)
        builder.store(arguments[2], address, align=8)

    return (types.void(array, types.int64, values), build) if _is_dense(array) else None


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
