"""Online Newton steps on the weights of a vote's scores.

Each graded prediction adds to a gradient and to a Hessian. A step spends the gradient. The Hessian
stays, and fades, so the steps shrink at first and then keep following the stream.
"""

import math

from ..._base.tuned import Tuned
from ..._kernels.linalg import TINY, add_multiple, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats
from . import cholesky
from .voters import Vote

NEWTON_EVERY: Tuned[int] = 8  # graded predictions between two steps. Halved: within noise
VOTE_RIDGE: Tuned[float] = 2.0  # holds the weights to their first values. Halved: within noise
HESSIAN_MEMORY: Tuned[int] = 1000  # predictions over which the Hessian fades


@inline
def add_curvature(vote: Vote, direction: Floats, weight: float) -> None:
    """Add weight * direction direction' to the Hessian."""
    for i in range(len(vote.weights)):
        add_multiple(weight * direction[i], direction, vote.hessian[i, : i + 1])


@inline
def newton_step(vote: Vote, start: int, stop: int) -> None:
    """Step on the weights. Those from `start` to before `stop` never fall below zero."""
    size = len(vote.weights)
    matrix = vote.square
    step = vote.column
    forgotten = NEWTON_EVERY / HESSIAN_MEMORY
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = vote.hessian[i, j]
            vote.hessian[i, j] *= 1 - forgotten
        matrix[i, i] += VOTE_RIDGE
        # The ridge does not fade, so it takes back as much as the past is forgotten.
        departure = vote.weights[i] - vote.first_weights[i]
        step[i] = vote.gradient[i] + forgotten * VOTE_RIDGE * departure
        vote.gradient[i] = 0.0
        if start <= i < stop and vote.weights[i] <= 0 and step[i] > 0:
            matrix[i, i] = 1 / TINY  # which pins the weight at its bound, while the others move

    cholesky.factorise(matrix, size)
    cholesky.solve(matrix, step, size)
    length = math.sqrt(dot(step, step))
    if length < math.inf:  # a step that overflowed is left out
        for i in range(size):
            vote.weights[i] -= step[i] / max(length, 1.0)  # and none is longer than one
        for i in range(start, stop):
            vote.weights[i] = max(vote.weights[i], 0.0)
