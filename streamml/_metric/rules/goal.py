"""Online ITML's step on a pair that has a goal: a known distance, or a bound.

The pair's difference is z, its distance ŷ = zᵀAz, and its goal y. The loss is ½(ŷ - y)², and for a
bound it is zero on the right side of y. The new matrix minimises

    D(A', A) + η·½(zᵀA'z - y)²,    D(A', A) = tr(A'A⁻¹) - ln det(A'A⁻¹) - d.

That is the online problem of Davis et al. (2007), solved exactly as in LEGO (Jain et al., 2008):

    A' = A + ((ρ - 1)/ŷ)·(Az)(Az)ᵀ,    where ρ solves η·ŷ²·ρ² + (1 - η·y·ŷ)·ρ - 1 = 0.

ρ is the factor by which the pair's distance changes. That costs the divergence ρ - 1 - ln ρ, and
the quadratic says that the slope of the sum in ρ is zero. A `Constraint` holds y as its `margin`.
"""

import math
from typing import NamedTuple

from ..._base.component import Component, scalar
from ..._base.tuned import Tuned
from ..._kernels.linalg import TINY, dot, plan_first, plan_scaling
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DIAGONAL, DISSIMILAR, EXACT, SIMILAR
from ..feedback.candidates import Answer
from ..state import Learning
from ..steps import Constraint, commit, planned
from .diagonal import diagonal_step

GOAL_STEP: Tuned[float] = 0.3  # about the share by which a first step may change a distance
GOAL_STEP_DECAY: Tuned[int] = 500  # it falls as the root of 1 + rounds / this,
GOAL_STEP_SETTLED: Tuned[int] = 50_000  # until so many rounds, so that drift is still followed
BOUND_RATIO: Tuned[float] = 12.0  # between the two bounds, if only one is given
GOALS_AVERAGED: Tuned[int] = 1000
# So many exact distances must be off by this factor, to rescale the metric. Guards against units.
LEVEL_EVIDENCE: Tuned[int] = 8
LEVEL_TOLERANCE: Tuned[float] = 4.0


class GoalStep(NamedTuple):
    """What a step found."""

    distance: float  # ŷ
    minimum: float  # of the problem above


class Goals(Component):
    """The bounds for pairs, and the geometric means that exact distances have had."""

    exact_seen = scalar(0)
    log_size = scalar(0.0, low=-700, high=700)
    unit = scalar(0.0, low=0)  # that size, as it was when it had last changed by a factor of 2
    mismatches_seen = scalar(0)  # since the metric was last scaled to fit
    log_mismatch = scalar(0.0, low=-700, high=700)

    near = scalar(0.0, saved=False)  # the given bounds, squared, or zero
    far = scalar(0.0, saved=False)
    has_bounds = scalar(False, saved=False)

    def set_bounds(self, near: float | None, far: float | None) -> None:
        """Take the bounds that the user gave, which are not squared."""
        self.near = (near or 0) ** 2
        self.far = (far or 0) ** 2
        self.has_bounds = near is not None or far is not None


@inline
def has_goal(state: Learning, answer: Answer) -> bool:
    """Tell whether an answer is a pair for which the user gave a distance or a bound."""
    return answer.kind == EXACT or (answer.kind < EXACT and state.feedback.goals.has_bounds)


@inline
def pair_error(kind: int, distance: float, goal: float) -> float:
    """Return the part of ŷ - y that the loss squares."""
    error = distance - goal
    if (kind == SIMILAR and error < 0) or (kind == DISSIMILAR and error > 0):
        return 0.0
    return error


@inline
def pair_step(distance: float, goal: float, eta: float) -> tuple[float, float]:
    """Return ρ, and the minimum of the problem.

    Each branch of the root is free of cancellation; the textbook formula is not.
    """
    b = 1 - eta * goal * distance
    r = math.hypot(b, 2 * math.sqrt(eta) * distance)
    rho = 2 / (b + r) if b >= 0 else (r - b) / (2 * eta * distance * distance)
    error = rho * distance - goal
    return rho, rho - 1 - math.log(rho) + 0.5 * eta * error * error


@inline
def step_to_goal(state: Learning, pair: Constraint) -> GoalStep:
    """Step on the first candidate."""
    geometry = state.metric.geometry
    images = state.steps.images
    goal = pair.margin
    distance = dot(images[0], images[0])
    if not (distance > TINY and pair_error(pair.kind, distance, goal)):
        return GoalStep(distance, 0.0)
    # Without this damping, one wild pair would flatten a direction for good.
    eta = pair.rate * pair.weight * min(1.0, pair.cap / distance) ** 2
    if not eta:
        return GoalStep(distance, 0.0)

    probes, shifts = planned(state)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        sign = math.copysign(1.0, distance - goal)
        for k in range(images.shape[1]):
            shifts[2, k] = sign * images[0, k] * images[0, k]
        minimum = diagonal_step(-sign * goal, eta * abs(distance - goal), 1 / eta, shifts[2])
    else:
        rho, minimum = pair_step(distance, goal, eta)
        plan_first(geometry, state.steps.differences, images, rho, probes, shifts)
    commit(state)
    return GoalStep(distance, minimum)


@inline
def pair_bounds(near: float, far: float, low: float, high: float) -> tuple[float, float]:
    """Fill in the bounds that were not given (zero) from `low` and `high`, and keep their order."""
    return near or min(low, 0.5 * far or low), far or max(high, 2 * near)


@inline
def plain_goal(state: Learning, answer: Answer) -> Constraint:
    """Pose a pair as the paper does: its bounds are percentiles of the prior's distances."""
    goals = state.feedback.goals
    metric = state.metric
    goal = answer.goal
    if answer.kind != EXACT:
        low = metric.level * metric.near
        high = metric.level * metric.far
        near, far = pair_bounds(goals.near, goals.far, low, high)
        goal = near if answer.kind == SIMILAR else far
    return Constraint(answer.kind, goal, answer.weight, state.steps.rate, 1.0, math.inf)


@inline
def _follow_exact(goals: Goals, goal: float, distance: float) -> None:
    """Enter an exact distance, and what the metric made of it."""
    if goal < TINY:
        return
    goals.exact_seen += 1
    goals.log_size += (math.log(goal) - goals.log_size) / min(goals.exact_seen, GOALS_AVERAGED)
    if not 0.5 * goals.unit <= math.exp(goals.log_size) <= 2 * goals.unit:
        goals.unit = math.exp(goals.log_size)
    if distance > TINY and 2 * goal >= goals.unit:  # tiny goals would drag a mean of logarithms
        goals.mismatches_seen += 1
        gap = math.log(goal) - math.log(distance) - goals.log_mismatch
        goals.log_mismatch += gap / min(goals.mismatches_seen, GOALS_AVERAGED)


@inline
def adaptive_goal(state: Learning, answer: Answer) -> Constraint:
    """Pose a pair with its error in a unit of its own size, so that one step size suits all."""
    goals = state.feedback.goals
    weight = answer.weight / state.steps.usual_weight
    rounds = min(state.feedback.rounds, GOAL_STEP_SETTLED)
    slowing = 1 / math.sqrt(1 + rounds / GOAL_STEP_DECAY)
    rate = state.steps.rate * (GOAL_STEP * slowing)
    if answer.kind != EXACT:
        low = goals.near or goals.far / BOUND_RATIO
        near, far = pair_bounds(goals.near, goals.far, low, BOUND_RATIO * low)
        bound = near if answer.kind == SIMILAR else far
        return Constraint(answer.kind, bound, weight / bound**2, rate, 1.0, 2 * bound)

    if not answer.is_inert:
        _follow_exact(goals, answer.goal, state.feedback.candidates.distances[0])
    unit = goals.unit or state.metric.level * state.metric.typical
    cap = max(answer.goal, 2 * unit)
    return Constraint(EXACT, answer.goal, weight, 2 * rate / (unit * cap), 1.0, cap)


@inline
def match_level(state: Learning) -> bool:
    """Scale the whole metric if exact distances come in other units. Tell if it did.

    A LogDet step changes a distance by a bounded ratio, so steps alone would take very long.
    """
    goals = state.feedback.goals
    level = math.exp(goals.log_mismatch)
    if max(level, 1 / level) < LEVEL_TOLERANCE or goals.mismatches_seen < LEVEL_EVIDENCE:
        return False
    state.feedback.agreement.last_kind = -1  # its distances were at the old level
    goals.mismatches_seen = 0
    goals.log_mismatch = 0.0
    state.metric.level *= level
    probes, shifts = planned(state)
    plan_scaling(math.sqrt(level), probes, shifts)
    commit(state)
    return True
