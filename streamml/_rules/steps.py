"""Planning a step in the metric's journal, and applying it."""

import math
from typing import NamedTuple

from .. import _tuning as tuning
from .._base.component import Component, scalar
from .._kernels.linalg import dot, gram, move_factor, plan, plan_scaling
from .._kernels.logdet import diagonal_step, hinge_step, pair_step
from .._kernels.numba_ext.jit import inline
from .._kernels.state import DIAGONAL, JOURNAL, LOW_RANK, Floats, State
from .._memory.scan import scan_memory
from .._metric.mahalanobis import MahalanobisMetric


@inline
def planned(metric: MahalanobisMetric) -> tuple[Floats, Floats]:
    """Return the probes and shifts of the next step."""
    slot = metric.version % JOURNAL
    return metric.probes[slot], metric.shifts[slot]


class Settings(Component):
    """The step sizes and bounds that follow from a learner's options."""

    adaptive = scalar(False, saved=False)
    identity_prior = scalar(False, saved=False)
    triplet_rate = scalar(0.0, saved=False)
    similar_rate = scalar(0.0, saved=False)
    dissimilar_rate = scalar(0.0, saved=False)
    within_rate = scalar(0.0, saved=False)
    beyond_rate = scalar(0.0, saved=False)
    exact_rate = scalar(0.0, saved=False)
    mined_rate = scalar(0.0, saved=False)
    diagonal_rate = scalar(0.0, saved=False)
    mined_ratio = scalar(0.0, saved=False)
    near = scalar(0.0, saved=False)
    far = scalar(0.0, saved=False)


@inline
def commit(state: State) -> None:
    """Apply the planned step to the factor. The window follows during its next scan."""
    metric, memory = state.metric, state.memory
    probes, shifts = planned(metric)
    move_factor(metric.geometry, metric.factor, probes, shifts)
    metric.version += 1
    memory.behind += memory.count > 0
    if memory.behind >= tuning.MOST_BEHIND:
        scan_memory(state)


@inline
def plan_hinge(
    metric: MahalanobisMetric, differences: Floats, images: Floats, margin: float, eta: float
) -> float:
    """Plan the step on a violated constraint's hinge loss, and return the step's minimum."""
    geometry, p, q = metric.geometry, images[0], images[1]
    probes, shifts = planned(metric)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        return diagonal_step(images, margin, eta, 0.0, shifts[2])
    rho_p, rho_q, move, _ = hinge_step(dot(p, p), dot(q, q), gram(p, q), margin, eta)
    plan(geometry, differences, images, rho_p, rho_q, probes, shifts)
    return move


@inline
def plan_pair(
    metric: MahalanobisMetric,
    differences: Floats,
    images: Floats,
    distance: float,
    margin: float,
    eta: float,
) -> tuple[float, float]:
    """Plan the step on a pair's squared loss. Return its minimum, and its log determinant."""
    geometry, goal = metric.geometry, abs(margin)
    probes, shifts = planned(metric)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        move = diagonal_step(images, margin, eta * abs(distance - goal), 1 / eta, shifts[2])
        log_determinant = 0.0
        for k in range(shifts.shape[1]):
            log_determinant += 2 * math.log(shifts[2, k])
        return move, log_determinant
    rho, move = pair_step(distance, goal, eta)
    rho_p, rho_q = (rho, 1.0) if distance > goal else (1.0, rho)
    plan(geometry, differences, images, rho_p, rho_q, probes, shifts)
    return move, math.log(rho)


@inline
def plan_growth(
    metric: MahalanobisMetric,
    growth: Floats,
    differences: Floats,
    moves: bool,
    log_determinant: float,
) -> bool:
    """Add the growth of the feature weights to a mined step; tell if there is any step to take.

    The whole step keeps the matrix's determinant. Only features that differ within the triplet
    make up for what it loses: otherwise constant and absent ones would gain weight without end.
    `log_determinant` is what the planned step adds to that of the matrix's inverse.
    """
    probes, shifts = planned(metric)
    aligned = metric.geometry != LOW_RANK
    active, largest, excess = 0, 0.0, -0.5 * log_determinant * aligned
    for k in range(len(growth)):
        excess += growth[k]
        largest = max(largest, abs(growth[k]))
        active += not aligned or (differences[0, k] != 0) | (differences[1, k] != 0)
    if not moves:
        if largest < tuning.NEGLIGIBLE_GROWTH:
            return False
        plan_scaling(1.0, probes, shifts)
    excess = max(-1.0, min(excess / max(active, 1), 1.0))
    for k in range(len(growth)):
        is_active = not aligned or (differences[0, k] != 0) | (differences[1, k] != 0)
        x = growth[k] - excess * is_active
        shifts[2, k] *= (2 + x) / (2 - x)  # exp(x), to second order
    return True


class Constraint(NamedTuple):
    """Asks for d(p) - d(q) + margin <= 0, where p and q are in the scratch.

    A pair uses p if it should shrink, else q. An exact distance asks for equality.
    """

    kind: int
    margin: float
    weight: float
    rate: float  # the step size, in terms of the distance `unit`
    unit: float
    ratio: float  # q was divided by the root of this, to ask for a margin in proportion
    prior_distance: float  # of a pair, under the prior
    relative: bool  # it is judged against other distances, so its step keeps the metric's volume
    inert: bool  # nothing can be learned from it, so it is only counted
