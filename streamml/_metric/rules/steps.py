"""Planning a step in the metric's journal, and applying it."""

import math
from typing import NamedTuple

from ... import _tuning as tuning
from ..._base.component import Component, scalar, scratch
from ..._kernels.linalg import dot, gram, move_factor, plan_first, plan_scaling, plan_second
from ..._kernels.logdet import diagonal_step, hinge_step, pair_step
from ..._kernels.numba_ext.jit import call, inline
from ..._kernels.state import DIAGONAL, FULL, JOURNAL, LOW_RANK, Floats, State


class Constraint(NamedTuple):
    """What some feedback asks of the differences that `Steps` holds.

    A triplet asks for d(p) - d(q) + margin <= 0. For a pair, `margin` is the goal of d(p).
    """

    kind: int
    margin: float
    weight: float
    rate: float  # the step size
    ratio: float = 1.0  # q was divided by the root of this, to ask for a margin in proportion
    cap: float = 0.0  # the step on a pair that is longer than this is damped


class Steps(Component):
    """What all steps share: the usual weight, and the constraint at hand."""

    weights_seen = scalar(0)
    usual_weight = scalar(1.0, low=1e-13, high=1e13)
    adaptive = scalar(False, saved=False)
    rate = scalar(1.0, saved=False)  # the factor that the options put on every step size
    differences = scratch(float, "candidates d")  # from the anchor: p and q, or a page's
    images = scratch(float, "candidates r")  # L times those
    growth = scratch(float, "r")  # of the logarithm of each coordinate's scale
    noise = scratch(float, "d")


@inline
def relative_weight(steps: Steps, weight: float) -> float:
    """Enter a row's weight, and return it as a multiple of the usual one."""
    steps.weights_seen += 1
    if steps.weights_seen == 1:
        steps.usual_weight = weight
    steps.usual_weight += (weight - steps.usual_weight) / min(steps.weights_seen, tuning.MEMORY)
    return weight / steps.usual_weight


@inline
def planned(state: State) -> tuple[Floats, Floats]:
    """Return the probes and shifts of the next step."""
    return state.metric.probes[state.memory.behind], state.metric.shifts[state.memory.behind]


@inline
def commit(state: State) -> None:
    """Apply the planned step to the factor.

    The window takes its scaling at once, as a stretch. Any rest goes into the journal, in the units
    of the blocks, and the window follows that during its next scan.
    """
    metric, memory, (probes, shifts) = state.metric, state.memory, planned(state)
    move_factor(metric.geometry, metric.factor, probes, shifts)
    metric.version += 1
    moves = False
    for k in range(len(memory.stretch) if memory.count else 0):
        for side in range(0 if metric.geometry == DIAGONAL else 2):
            moves |= shifts[side, k] != 0
            shifts[side, k] /= memory.stretch[k]
            if metric.geometry == FULL:
                probes[side, k] *= memory.stretch[k]
        memory.stretch[k] *= shifts[2, k]
    memory.behind += moves
    if memory.behind >= JOURNAL:
        call(state.scan_at, (metric, state.scaler, memory, state.query))


@inline
def plan_hinge(state: State, margin: float, eta: float) -> float:
    """Plan the step on a violated constraint's hinge loss, and return the step's minimum."""
    differences, images = state.steps.differences, state.steps.images
    geometry, p, q = state.metric.geometry, images[0], images[1]
    probes, shifts = planned(state)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        for k in range(len(p)):
            shifts[2, k] = p[k] * p[k] - q[k] * q[k]
        return diagonal_step(margin, eta, 0.0, shifts[2])
    rho_p, rho_q, move, _ = hinge_step(dot(p, p), dot(q, q), gram(p, q), margin, eta)
    plan_first(geometry, differences, images, rho_p, probes, shifts)
    plan_second(geometry, differences[1], rho_q, probes, shifts)
    return move


@inline
def plan_pair(
    state: State, z: Floats, images: Floats, side: int, goal: float, eta: float
) -> tuple[float, float]:
    """Plan the step on the squared loss of p, or after that of q. With no `eta`, none.

    Return its minimum, and its log determinant.
    """
    geometry, (probes, shifts) = state.metric.geometry, planned(state)
    image = shifts[1] if side else images[0]
    distance = dot(image, image)
    rho, minimum = pair_step(distance, goal, eta) if eta and geometry != DIAGONAL else (1.0, 0.0)
    if not side:
        plan_first(geometry, z, images, rho, probes, shifts)
    elif geometry != DIAGONAL:
        plan_second(geometry, z[1], rho, probes, shifts)
    log_determinant = math.log(rho)
    if geometry == LOW_RANK and eta:  # a part of the step turns the subspace instead
        log_determinant *= min(1.0, distance / dot(z[side], z[side]))
    if geometry == DIAGONAL and eta:
        sign, scale = math.copysign(1.0, distance - goal), shifts[0]  # which a diagonal ignores
        for k in range(len(scale)):
            scale[k] = sign * image[k] * image[k]
        minimum = diagonal_step(-sign * goal, eta * abs(distance - goal), 1 / eta, scale)
        for k in range(len(scale)):
            shifts[1, k], shifts[2, k] = shifts[1, k] * scale[k], shifts[2, k] * scale[k]
            log_determinant += 2 * math.log(scale[k])
    return minimum, log_determinant


@inline
def commit_mined(state: State, differences: Floats, moves: bool, log_determinant: float) -> None:
    """Add the growth of the feature weights to a mined step, if it `moves`, and take them.

    The whole step keeps the matrix's determinant. Only features that differ within the triplet
    make up for what it loses: otherwise constant and absent ones would gain weight without end.
    `log_determinant` is what the planned step adds to that of the matrix's inverse.
    """
    (probes, shifts), growth = planned(state), state.steps.growth
    aligned = state.metric.geometry != LOW_RANK
    active, largest, excess = 0, 0.0, -0.5 * log_determinant * aligned
    for k in range(len(growth)):
        excess += growth[k]
        largest = max(largest, abs(growth[k]))
        active += not aligned or (differences[0, k] != 0) | (differences[1, k] != 0)
    if not moves:
        if largest == 0:
            return
        plan_scaling(1.0, probes, shifts)
    excess = max(-1.0, min(excess / max(active, 1), 1.0))
    for k in range(len(growth)):
        is_active = not aligned or (differences[0, k] != 0) | (differences[1, k] != 0)
        x = growth[k] - excess * is_active
        shifts[2, k] *= (2 + x) / (2 - x)  # exp(x), to second order
    commit(state)
