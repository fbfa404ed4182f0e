"""Planning a step in the metric's journal, and applying it."""

import math

from .. import _tuning as tuning
from .logdet import diagonal_step, hinge_step, pair_step
from .metric import dot, gram, move_factor, plan, plan_scaling
from .numba_ext.jit import inline
from .search import scan_memory
from .state import DIAGONAL, JOURNAL, LOW_RANK, Floats, Metric, State


@inline
def planned(metric: Metric) -> tuple[Floats, Floats]:
    """Return the probes and shifts of the next step."""
    slot = metric.meta[0].version % JOURNAL
    return metric.probes[slot], metric.shifts[slot]


@inline
def commit(state: State) -> None:
    """Apply the planned step to the factor. The window follows during its next scan."""
    metric, memory = state.metric, state.memory.meta[0]
    probes, shifts = planned(metric)
    move_factor(metric.meta[0].geometry, metric.factor, probes, shifts)
    metric.meta[0].version += 1
    memory.behind += memory.count > 0
    if memory.behind >= tuning.MOST_BEHIND:
        scan_memory(state)


@inline
def plan_hinge(
    metric: Metric, differences: Floats, images: Floats, margin: float, eta: float
) -> float:
    """Plan the step on a violated constraint's hinge loss, and return the step's minimum."""
    geometry, p, q = metric.meta[0].geometry, images[0], images[1]
    probes, shifts = planned(metric)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        return diagonal_step(images, margin, eta, 0.0, shifts[2])
    rho_p, rho_q, move, _ = hinge_step(dot(p, p), dot(q, q), gram(p, q), margin, eta)
    plan(geometry, differences, images, rho_p, rho_q, probes, shifts)
    return move


@inline
def plan_pair(
    metric: Metric, differences: Floats, images: Floats, distance: float, margin: float, eta: float
) -> tuple[float, float]:
    """Plan the step on a pair's squared loss. Return its minimum, and its log determinant."""
    geometry, goal = metric.meta[0].geometry, abs(margin)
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
    metric: Metric, growth: Floats, differences: Floats, moves: bool, log_determinant: float
) -> bool:
    """Add the growth of the feature weights to a mined step; tell if there is any step to take.

    The whole step keeps the matrix's determinant. Only features that differ within the triplet
    make up for what it loses: otherwise constant and absent ones would gain weight without end.
    `log_determinant` is what the planned step adds to that of the matrix's inverse.
    """
    probes, shifts = planned(metric)
    aligned = metric.meta[0].geometry != LOW_RANK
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
