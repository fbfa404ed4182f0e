"""Pairs that have a goal: a distance that the user set, or one of the plain solver's bounds."""

import math

from ... import _tuning as tuning
from ..._base.component import Component, scalar
from ..._kernels.linalg import TINY, plan_scaling
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import EXACT, SIMILAR, State
from ..steps import Constraint, commit, planned


class Goals(Component):
    """The bounds for pairs, and the geometric means that exact distances have had."""

    exact_seen = scalar(0)
    log_size = scalar(0.0, low=-700, high=700)
    unit = scalar(0.0, low=0)  # that size, as it was when it had last changed by a factor of 2
    mismatches_seen = scalar(0)  # since the metric was last scaled to fit
    log_mismatch = scalar(0.0, low=-700, high=700)
    near = scalar(0.0, saved=False)  # the given bounds, or zero
    far = scalar(0.0, saved=False)


@inline
def pair_bounds(near: float, far: float, low: float, high: float) -> tuple[float, float]:
    """Fill in the bounds that were not given (zero) from percentiles, and keep them in order."""
    return near or min(low, 0.5 * far or low), far or max(high, 2 * near)


@inline
def follow_exact(goals: Goals, goal: float, distance: float) -> None:
    """Enter an exact distance, and what the metric made of it."""
    if goal < TINY:
        return
    goals.exact_seen += 1
    goals.log_size += (math.log(goal) - goals.log_size) / min(goals.exact_seen, tuning.MEMORY)
    if not 0.5 * goals.unit <= math.exp(goals.log_size) <= 2 * goals.unit:
        goals.unit = math.exp(goals.log_size)
    if distance > TINY and 2 * goal >= goals.unit:  # tiny goals would drag a mean of logarithms
        goals.mismatches_seen += 1
        gap = math.log(goal) - math.log(distance) - goals.log_mismatch
        goals.log_mismatch += gap / min(goals.mismatches_seen, tuning.MEMORY)


@inline
def match_level(state: State) -> bool:
    """Scale the whole metric if exact distances come in other units; tell if it did.

    A LogDet step changes a distance by a bounded ratio, so steps alone would take very long.
    """
    goals, level = state.feedback.goals, math.exp(state.feedback.goals.log_mismatch)
    is_near = max(level, 1 / level) < tuning.LEVEL_TOLERANCE
    if is_near or goals.mismatches_seen < tuning.LEVEL_EVIDENCE:
        return False
    state.feedback.agreement.last_kind = -1  # its distances were at the old level
    goals.mismatches_seen, goals.log_mismatch = 0, 0.0
    state.metric.level *= level
    plan_scaling(math.sqrt(level), *planned(state.metric))
    commit(state)
    return True


@inline
def pose_goal(state: State, kind: int, goal: float, weight: float, rate: float) -> Constraint:
    """Pose a pair with a bound, or one that lies at the distance `goal`.

    The adaptive solver measures the error in a unit, so that one step size suits all goals.
    """
    goals, metric, is_adaptive = state.feedback.goals, state.metric, state.steps.adaptive
    if kind != EXACT:
        low, high = metric.level * metric.near, metric.level * metric.far
        if is_adaptive:
            low = goals.near or goals.far / tuning.BOUND_RATIO
            high = tuning.BOUND_RATIO * low
        near, far = pair_bounds(goals.near, goals.far, low, high)
        goal = near if kind == SIMILAR else far
    if not is_adaptive:
        return Constraint(kind, goal, weight, rate, 1.0, math.inf)
    if kind != EXACT:
        return Constraint(kind, goal, weight / goal**2, rate, 1.0, 2 * goal)
    unit = goals.unit or metric.level * metric.typical
    cap = max(goal, 2 * unit)
    return Constraint(kind, goal, weight, 2 * rate / (unit * cap), 1.0, cap)
