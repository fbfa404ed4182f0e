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
_FEATURES = binding.get_host_cpu_features().flatten() if _FEATURES is None else _FEATURES
PROCESSOR = config.CPU_NAME or binding.get_host_cpu_name(), _FEATURES, config.ENABLE_AVX
# Lanes for a hot loop that holds two vectors. Only AVX-512 has registers for two whole ones.
PAIRED = LANES if "+avx512f" in _FEATURES else HALF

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


def _address(context: Any, builder: Any, signature: Any, arguments: Any, kind: _Lanes) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    if context.enable_boundscheck:
        for index in arguments[1], builder.add(arguments[1], _INT64(kind.vector.count - 1)):
            cgutils.do_boundscheck(context, builder, index, array.nitems)
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), kind.vector.as_pointer())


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
        return builder.shuffle_vector(first, first, ir.VectorType(_INT32, count)(None))

    load.__name__, splat.__name__ = f"load{count}", f"splat{count}"  # for the cache
    return intrinsic(load), _instruction(splat, kind)


def _instruction(emit: Callable[..., Any], result: Any = None) -> Any:
    """Let kernels call `emit`, without its builder. By default it returns what it first takes."""
    type_callable(emit)(lambda _: lambda a, b=None, c=None, d=None: result or a)
    lower_builtin(emit, types.VarArg(types.Any))(lambda _, builder, __, args: emit(builder, *args))
    return emit


def _multiply_add(builder: Any, *abc: Any) -> Any:
    kind = ir.FunctionType(abc[0].type, [abc[0].type] * 3)
    name = f"llvm.fmuladd.v{abc[0].type.count}f64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), abc)


def _total(builder: Any, vector: Any) -> Any:
    while half := vector.type.count // 2:
        mask = ir.VectorType(_INT32, half)
        low = builder.shuffle_vector(vector, vector, mask(list(range(half))))
        high = builder.shuffle_vector(vector, vector, mask(list(range(half, 2 * half))))
        vector = builder.fadd(low, high)
    return builder.extract_element(vector, _INT32(0))


def _at_most(builder: Any, a: Any, b: Any) -> Any:
    return builder.zext(builder.bitcast(builder.fcmp_ordered("<=", a, b), _INT32), _INT64)


load, splat = lanes(LANES)
subtract = _instruction(lambda builder, a, b: builder.fsub(a, b))
multiply = _instruction(lambda builder, a, b: builder.fmul(a, b))
multiply_add = _instruction(_multiply_add)  # a * b + c
minimum = _instruction(lambda builder, *ab: builder.select(builder.fcmp_ordered("<", *ab), *ab))
maximum = _instruction(lambda builder, *ab: builder.select(builder.fcmp_ordered(">", *ab), *ab))
# Takes c in the lanes where a == b, and d in the others.
where_equal = _instruction(lambda at, a, b, c, d: at.select(at.fcmp_ordered("==", a, b), c, d))
total = _instruction(_total, types.float64)  # of the lanes, in a fixed order
at_most = _instruction(_at_most, types.int64)  # one bit for each lane, set where a <= b
count_bits = _instruction(lambda builder, bits: builder.ctpop(bits))
first_bit = _instruction(lambda builder, bits: builder.cttz(bits, ir.IntType(1)(1)))  # the lowest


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
