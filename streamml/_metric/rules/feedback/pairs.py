"""What a pair is set against: a stored pair of the other verdict, a bound, or a known distance."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .... import _tuning as tuning
from ...._base.component import Component, array, rows_field, scalar
from ...._kernels.linalg import TINY, copy, plan_scaling
from ...._kernels.numba_ext.jit import inline
from ...._kernels.state import DISSIMILAR, EXACT, SIMILAR, Floats, State
from ..steps import Constraint, commit, planned

_MOST_VALUES = 2**20  # so that very wide rows keep fewer pairs


class Reservoir(Component):
    """The latest pairs of each verdict, so that the verdicts' order does not matter. It doubles."""

    seen = array(int, "2", edited=True)
    rows = rows_field("2 pairs 2 d")
    term_distances = array(float, "2 pairs", low=0, may_be_empty=False)

    def __init__(self) -> None:
        super().__init__(pairs=1)

    def make_room(self) -> bool:
        """Grow, if the next pair could overwrite one before its time. Tell if that was so."""
        if not is_cramped(self):
            return False
        more = [(0, 0), (0, min(size := self.rows.shape[1], tuning.PAIRS_KEPT - size))]
        self.rows = np.pad(self.rows, [*more, (0, 0), (0, 0)])
        self.term_distances = np.pad(self.term_distances, more)
        return True

    def latest(self, verdict: int) -> tuple[Floats, Floats]:
        """Return the pairs of one verdict, newest first, and the distances of their terms."""
        seen, size = self.seen[verdict], self.rows.shape[1]
        slots = (seen - 1 - np.arange(min(seen, size))) % size
        return self.rows[verdict, slots], self.term_distances[verdict, slots]

    def clear(self) -> None:
        """Drop the pairs."""
        self.seen[:], self.rows = 0, np.zeros_like(self.rows)

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Drop the pairs that have some rows."""
        if not is_gone(self.rows).any():
            return
        each = [self.latest(verdict) for verdict in (SIMILAR, DISSIMILAR)]
        self.clear()
        self.term_distances = np.zeros_like(self.term_distances)
        for verdict, (rows, terms) in enumerate(each):
            kept = np.flatnonzero(~is_gone(rows).any(axis=1))[::-1]
            self.rows[verdict, : len(kept)], self.seen[verdict] = rows[kept], len(kept)
            self.term_distances[verdict, : len(kept)] = terms[kept]


@inline
def is_cramped(reservoir: Reservoir) -> bool:
    """Tell whether a ring is full, and may still grow."""
    size = reservoir.rows.shape[1]
    may_grow = size < tuning.PAIRS_KEPT and reservoir.rows.size < _MOST_VALUES // 2
    return may_grow and max(reservoir.seen[0], reservoir.seen[1]) == size


@inline
def keep_pair(reservoir: Reservoir, verdict: int, a: Floats, b: Floats, terms: float) -> None:
    """Store a pair in place of the oldest of its verdict."""
    slot = reservoir.seen[verdict] % reservoir.rows.shape[1]
    copy(a, reservoir.rows[verdict, slot, 0])
    copy(b, reservoir.rows[verdict, slot, 1])
    reservoir.term_distances[verdict, slot] = terms
    reservoir.seen[verdict] += 1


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
    plan_scaling(math.sqrt(level), *planned(state))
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
