"""Rounds of streaming DRIFT. Like ITML's, each returns the work that Python now owes."""

from ..._kernels.linalg import TINY, clear, dot, embed
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import (
    CHOICE,
    DISSIMILAR,
    EXACT,
    LOW_RANK,
    MINED,
    PROJECT,
    REFRESH,
    SIMILAR,
    TRIPLET,
    Floats,
    State,
)
from ..._metric.scaler import is_absent
from ..feedback.goals import match_level
from ..feedback.stepping import stepper
from ..steps import Constraint, commit, plan_growth, plan_hinge
from .buffer import Buffer, first_alpha_step, remember
from .disturbance import disturb, disturb_within


@inline
def _buffered(state: State, buffer: Buffer, c: Constraint, positive: Floats, p: int, q: int) -> int:
    """Buffer a constraint on two of the differences at hand, and set its Gaussian."""
    z, images = state.steps.differences, state.steps.images
    slot = remember(buffer, c, positive, z[p], z[q], state.scaler.inverse_scale)
    if state.steps.adaptive and buffer.instances[slot] >= 0:
        slack = dot(images[q], images[q]) - dot(images[p], images[p]) - c.margin
        first_alpha_step(buffer, slot, slack / buffer.distance_unit)
    return slot


@inline
def _disturb(state: State, buffer: Buffer, slot: int, z: Floats, image: Floats) -> None:
    """Draw the target neighbour in a difference from its Gaussian, and embed that anew."""
    metric, noise, dual_sum = state.metric, state.steps.noise, buffer.dual_sums[slot]
    gaussian = buffer.eigenvectors, buffer.eigenvalues, dual_sum, buffer.variance, buffer.kl_weight
    if metric.geometry == LOW_RANK:
        disturb_within(*gaussian, state.random, noise, image)
    else:
        disturb(*gaussian, state.random, noise)
    for k in range(len(noise)):
        z[k] -= 0.0 if is_absent(state.scaler, k) else noise[k] * buffer.deviations[k]
    embed(metric.geometry, metric.factor, z, image)


@inline
def _finish(state: State, buffer: Buffer) -> int:
    buffer.constraints_seen += 1
    due = REFRESH if buffer.since_refresh >= buffer.refresh_every else 0
    return due if state.steps.adaptive else due | PROJECT


@inline
def mined_round(state: State, buffer: Buffer, c: Constraint, positive: Floats) -> int:
    """Buffer a mined triplet, and step on it and on a drawn one.

    The step is the hinge's gradient, preconditioned by the matrix and taken implicitly.
    """
    metric, steps, scale = state.metric, state.steps, state.scaler.inverse_scale
    z, images, slot = steps.differences, steps.images, _buffered(state, buffer, c, positive, 0, 1)
    for _ in range(2 * steps.adaptive):
        if buffer.kinds[slot] == MINED:
            stored = buffer.differences[slot]
            for k in range(len(scale)):
                z[0, k], z[1, k] = stored[0, k] * scale[k], stored[1, k] * scale[k]
            _disturb(state, buffer, slot, z[0], images[0])
            embed(metric.geometry, metric.factor, z[1], images[1])
            a, b, minimum = dot(images[0], images[0]), dot(images[1], images[1]), 0.0
            moves = a > max(b, TINY)
            if moves:
                eta = buffer.weights[slot] * buffer.rates[slot] / a
                minimum = plan_hinge(metric, z, images, 0.0, eta)
            if plan_growth(metric, steps.growth, stored, moves, minimum):
                commit(state)
        clear(steps.growth)
        slot = int(uniform(state.random) * buffer.count)
    return _finish(state, buffer)


@inline
def _ignore(
    state: State, buffer: Buffer, c: Constraint, z: Floats, a: float, b: float, x: float, y: float
) -> None:
    """DRIFT keeps no ledger."""


_take_steps = stepper(_ignore)


@inline
def given_round(state: State, buffer: Buffer, c: Constraint, shown: Floats) -> int:
    """Buffer each good candidate against the first other, and step with the good ones disturbed."""
    steps, feedback = state.steps, state.feedback
    other = 0
    while other < feedback.count and feedback.is_good[other]:
        other += 1
    for k in range(len(shown) if c.weight else 0):
        kind, margin, p, q = TRIPLET, c.margin, k, min(other, feedback.count - 1)
        if len(shown) == 1 and not (c.kind == CHOICE and feedback.is_good[0]):
            # It is a triplet with one side zero, or with a stored pair that is no target.
            kind = DISSIMILAR if c.kind == CHOICE else c.kind
            grows = kind == DISSIMILAR or (kind == EXACT and feedback.distances[0] < margin)
            margin, p, q = (margin, 1, 0) if grows else (-margin, 0, 1)
        elif not feedback.is_good[k]:
            continue
        weight = c.weight * c.margin**2 if steps.adaptive and c.kind == SIMILAR else c.weight
        slot = _buffered(
            state, buffer, Constraint(kind, margin, weight, c.rate, 1.0, 0.0), shown[k], p, q
        )
        if steps.adaptive and buffer.instances[slot] >= 0:
            _disturb(state, buffer, slot, steps.differences[k], steps.images[k])
    if steps.adaptive:
        _take_steps(state, buffer, c)
        match_level(state)
    return _finish(state, buffer)
