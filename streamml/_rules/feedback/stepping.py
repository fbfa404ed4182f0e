"""Taking the rank-one steps that given feedback asks for, two in each pass over the factor."""

import math
from collections.abc import Callable
from typing import Any

from ..._kernels.linalg import TINY, dot, embed_rows
from ..._kernels.logdet import pair_error
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import CHOICE, State
from ..steps import Constraint, commit, plan_pair, planned
from .choice import as_pair


@inline
def _keep_volume(state: State, change: float) -> float:
    """Add to the planned step a growth back to the prior's volume, and return its logarithm.

    Good candidates are drawn in harder than others are pushed away. With this growth, that evens
    out the spread within a class, where equal steps would squeeze the metric into few directions.
    """
    feedback, shifts = state.feedback, planned(state.metric)[1]
    growth = max(0.0, -max(change, feedback.log_volume + change))
    feedback.log_volume += change + growth
    scale = math.exp(growth / (2 * shifts.shape[1]))
    for k in range(shifts.shape[1]):
        shifts[2, k] *= scale
    return growth


def stepper(enter: Callable[..., None]) -> Callable[[State, Any, Constraint], None]:
    """Make the function that steps on a choice, or on a pair that has a goal.

    Before the factor moves, it tells `enter` of each step: the state, the rule's own, the pair, its
    difference and distance, the step's minimum, its log determinant, and that of any growth.
    """

    @inline
    def take_steps(state: State, rule: Any, c: Constraint) -> None:
        metric, steps, feedback = state.metric, state.steps, state.feedback
        for first in range(0, feedback.count, 2):
            z, images = steps.differences[first : first + 2], steps.images[first : first + 2]
            sides, change, moves = min(feedback.count - first, 2), 0.0, False
            if first:
                embed_rows(metric.geometry, metric.factor, z, images)
            for side in range(sides):
                image = planned(metric)[1][1] if side else images[0]
                distance, pair, eta = dot(image, image), c, 0.0
                if c.kind == CHOICE:
                    pair = as_pair(feedback.shrinkage[first + side], distance, c.rate)
                if distance > TINY and pair_error(pair.kind, distance, pair.margin):
                    eta = pair.rate * pair.weight * min(1.0, pair.cap / distance) ** 2
                minimum, own = plan_pair(metric, z, images, side, pair.margin, eta)
                change, moves, growth = change + own, moves or eta > 0, 0.0
                if c.kind == CHOICE and side == sides - 1 and moves:
                    growth = _keep_volume(state, change)
                enter(state, rule, pair, z[side], distance, minimum, own, growth)
            if moves:
                commit(state)

    return take_steps
