"""Small positive definite systems, solved in place, since kernels do not allocate."""

import math

from ..._kernels.linalg import add_multiple, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats


@inline
def factorise(matrix: Floats, size: int) -> None:
    """Replace the lower triangle of the first rows by its Cholesky factor C.

    The diagonal is stored inverted, so that nothing needs to divide by it.
    """
    for i in range(size):
        for j in range(i):
            remainder = matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])
            matrix[i, j] = remainder * matrix[j, j]
        pivot = matrix[i, i] - dot(matrix[i, :i], matrix[i, :i])
        pivot = max(pivot, 1e-12 * matrix[i, i], 1e-300)  # rounding can take it below zero
        matrix[i, i] = 1 / math.sqrt(pivot)


@inline
def solve(factor: Floats, vector: Floats, size: int) -> None:
    """Replace b by the x for which C C' x = b, given what `factorise` made."""
    for i in range(size):  # C y = b
        vector[i] = (vector[i] - dot(factor[i, :i], vector[:i])) * factor[i, i]
    for i in range(size - 1, -1, -1):  # C' x = y
        vector[i] *= factor[i, i]
        add_multiple(-vector[i], factor[i], vector[:i])
