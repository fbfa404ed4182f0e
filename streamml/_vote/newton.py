"""Online Newton steps on the weights of a learned vote."""

import math

from .. import _tuning as tuning
from .._kernels.linalg import dot
from .._kernels.numba_ext.jit import inline
from .._kernels.state import Floats, State
from .base import Vote


@inline
def solve(matrix: Floats, vector: Floats, size: int) -> None:
    """Solve a positive definite system in place, from its lower triangle, by Cholesky's method."""
    for i in range(size):
        for j in range(i):
            matrix[i, j] = (matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])) * matrix[j, j]
        rest = matrix[i, i] - dot(matrix[i, :i], matrix[i, :i])
        matrix[i, i] = 1 / math.sqrt(max(rest, 1e-12 * matrix[i, i], 1e-300))  # kept inverted
        vector[i] = (vector[i] - dot(matrix[i, :i], vector[:i])) * matrix[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] *= matrix[i, i]
        for j in range(i):
            vector[j] -= matrix[i, j] * vector[i]


@inline
def add_curvature(vote: Vote, direction: Floats, weight: float) -> None:
    """Add weight * direction direction' to the Hessian."""
    for i in range(len(vote.weights)):
        scaled = weight * direction[i]
        for j in range(i + 1):
            vote.hessian[i, j] += scaled * direction[j]


@inline
def newton_step(state: State) -> None:
    """Spend the gradient, and forget a little of the Hessian and of the weights."""
    vote, matrix, step = state.vote, state.scratch.square[0], state.scratch.column
    # A vote that seldom errs has few lessons, so it remembers them for longer.
    pace = max(tuning.SLOWEST_VOTE, min(state.monitor.usual_error / tuning.USUAL_ERROR, 1.0))
    size, forgotten = len(vote.weights), pace * tuning.NEWTON_EVERY / tuning.VOTE_MEMORY
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = vote.hessian[i, j]
            vote.hessian[i, j] *= 1 - forgotten
        matrix[i, i] += tuning.VOTE_RIDGE
        gap = vote.weights[i] - vote.first_weights[i]
        step[i], vote.gradient[i] = vote.gradient[i] + forgotten * tuning.VOTE_RIDGE * gap, 0.0
    solve(matrix, step, size)
    length = math.sqrt(dot(step[:size], step[:size]))
    if length < math.inf:
        for i in range(size):
            vote.weights[i] -= step[i] / max(length / tuning.LONGEST_NEWTON_STEP, 1.0)
