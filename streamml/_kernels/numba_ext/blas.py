"""Matrix products in kernels, by SciPy's BLAS.

Numba's own `np.dot` cannot add a product to a matrix, and would load BLAS for every model.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address

from .simd import intrinsic

_BYTE = ir.IntType(8)
_INT = ir.IntType(32)


def gemm_address() -> int:
    """Load BLAS, and return where its matrix product lies."""
    return int(get_cython_function_address("scipy.linalg.cython_blas", "dgemm"))


@intrinsic
def gemm(_: Any, code: Any, a: Any, turn_a: Any, b: Any, turn_b: Any, keep: Any, out: Any) -> Any:
    """Set out = a @ b + keep * out, with either factor transposed if it is to be turned.

    `code` is `gemm_address()`. The matrices must be C-contiguous, and their shapes must agree.
    """

    def build(context: Any, builder: Any, signature: Any, given: Any) -> Any:
        code_address, _, is_a_turned, _, is_b_turned, kept, _ = given
        left, right, result = (
            context.make_array(signature.args[i])(context, builder, given[i]) for i in (1, 3, 6)
        )

        def extent(matrix: Any, axis: int) -> Any:
            return builder.trunc(builder.extract_value(matrix.shape, axis), _INT)

        def letter(is_turned: Any) -> Any:
            return builder.select(is_turned, _BYTE(ord("T")), _BYTE(ord("N")))

        def held(value: Any) -> Any:
            return cgutils.alloca_once_value(builder, value)

        # BLAS goes by columns, so it sees each matrix transposed: outᵀ = bᵀ @ aᵀ.
        inner = builder.select(is_a_turned, extent(left, 0), extent(left, 1))
        pointers = [
            *map(held, [letter(is_b_turned), letter(is_a_turned)]),
            *map(held, [extent(result, 1), extent(result, 0), inner]),
            held(ir.DoubleType()(1.0)),
            *[right.data, held(extent(right, 1))],
            *[left.data, held(extent(left, 1))],
            held(kept),
            *[result.data, held(extent(result, 1))],
        ]
        function_type = ir.FunctionType(ir.VoidType(), [pointer.type for pointer in pointers])
        builder.call(builder.inttoptr(code_address, function_type.as_pointer()), pointers)
        return context.get_dummy_value()

    return types.none(code, a, types.boolean, b, types.boolean, types.float64, out), build
