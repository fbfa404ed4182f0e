"""Online Newton steps on the weights of a learned vote."""

import math

from .. import _tuning as tuning
from .._kernels.linalg import TINY, add_multiple, dot
from .._kernels.numba_ext.jit import inline
from .._kernels.state import Floats
from .voters import Vote


@inline
def factorise(matrix: Floats, size: int) -> None:
    """Replace a positive definite lower triangle by its Cholesky factor, its diagonal inverted."""
    for i in range(size):
        for j in range(i):
            matrix[i, j] = (matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])) * matrix[j, j]
        rest = matrix[i, i] - dot(matrix[i, :i], matrix[i, :i])
        matrix[i, i] = 1 / math.sqrt(max(rest, 1e-12 * matrix[i, i], 1e-300))


@inline
def solve(factor: Floats, vector: Floats, size: int) -> None:
    """Solve a system in place, from what `factorise` made of its matrix."""
    for i in range(size):
        vector[i] = (vector[i] - dot(factor[i, :i], vector[:i])) * factor[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] *= factor[i, i]
        add_multiple(-vector[i], factor[i], vector[:i])


@inline
def add_curvature(vote: Vote, direction: Floats, weight: float) -> None:
    """Add weight * direction direction' to the Hessian."""
    for i in range(len(vote.weights)):
        add_multiple(weight * direction[i], direction, vote.hessian[i, : i + 1])


@inline
def newton_step(vote: Vote, start: int, stop: int) -> None:
    """Spend the gradient, and forget a little. The weights in a range never fall below zero."""
    matrix, step, size = vote.square, vote.column, len(vote.weights)
    forgotten = tuning.NEWTON_EVERY / tuning.MEMORY
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = vote.hessian[i, j]
            vote.hessian[i, j] *= 1 - forgotten
        matrix[i, i] += tuning.VOTE_RIDGE
        gap = vote.weights[i] - vote.first_weights[i]
        step[i], vote.gradient[i] = vote.gradient[i] + forgotten * tuning.VOTE_RIDGE * gap, 0.0
        if start <= i < stop and vote.weights[i] <= 0 and step[i] > 0:
            matrix[i, i] = 1 / TINY
    factorise(matrix, size)
    solve(matrix, step, size)
    length = math.sqrt(dot(step, step))
    if length < math.inf:
        for i in range(size):
            vote.weights[i] -= step[i] / max(length, 1.0)
        for i in range(start, stop):
            vote.weights[i] = max(vote.weights[i], 0.0)
