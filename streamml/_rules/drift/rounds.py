"""Rounds of streaming DRIFT. Like ITML's, each returns the work that Python now owes."""

from collections.abc import Callable

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, clear, dot, embed
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import LOW_RANK, MINED, PROJECT, REFRESH, TRIPLET, Floats, State
from ..._metric.scaler import is_absent
from ..feedback.constraints import match_level
from ..feedback.relative_steps import pair_doubt, plan_relative_pair, plan_relative_triplet
from ..steps import Constraint, commit, plan_growth, plan_hinge
from .buffer import Buffer, first_alpha_step, remember
from .disturbance import disturb, disturb_within


@inline
def _draw(state: State, buffer: Buffer, slot: int) -> None:
    """Put a buffered constraint in the scratch, with its positive drawn from its Gaussian."""
    metric, scratch = state.metric, state.scratch
    z, stored, scale = scratch.differences, buffer.differences[slot], state.scaler.inverse_scale
    noise, variance = (
        scratch.wide[: len(scale)],
        buffer.variance if buffer.instances[slot] >= 0 else 0.0,
    )
    gaussian = (
        buffer.eigenvectors,
        buffer.eigenvalues,
        buffer.dual_sums[slot],
        variance,
        buffer.kl_weight,
    )
    if metric.geometry == LOW_RANK:
        disturb_within(*gaussian, state.random, noise, scratch.images[0])
    else:
        disturb(*gaussian, state.random, noise)
    for k in range(len(noise)):
        shift = 0.0 if is_absent(state.scaler, k) else noise[k] * buffer.deviations[k]
        z[0, k], z[1, k] = stored[0, k] * scale[k] - shift, stored[1, k] * scale[k]
    embed(metric.geometry, metric.factor, z[0], scratch.images[0])
    embed(metric.geometry, metric.factor, z[1], scratch.images[1])


@inline
def _plan_hinge(state: State, buffer: Buffer, slot: int, rate: float) -> bool:
    """Plan the hinge's gradient step, preconditioned by the matrix and taken implicitly."""
    metric, scratch, images = state.metric, state.scratch, state.scratch.images
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    moves, move = a - b + buffer.margins[slot] > 0 and a + b > TINY, 0.0
    if moves:
        eta = rate / max(a, b, buffer.distance_units[slot])
        move = plan_hinge(metric, scratch.differences, images, buffer.margins[slot], eta)
    return (
        plan_growth(metric, scratch.growth, buffer.differences[slot], moves, move)
        if buffer.kinds[slot] == MINED
        else moves
    )


@inline
def _plan_any(state: State, buffer: Buffer, slot: int, rate: float) -> bool:
    """Plan the step that suits a buffered constraint."""
    z, images = state.scratch.differences, state.scratch.images
    if not buffer.are_relative[slot]:
        return _plan_hinge(state, buffer, slot, rate)
    if buffer.kinds[slot] == TRIPLET:
        return plan_relative_triplet(state, z, images, rate)
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    if a - b + buffer.margins[slot] <= 0 or a + b < TINY:
        return False
    cap = tuning.PAIR_CAP * buffer.distance_units[slot]
    eta = (
        rate
        / buffer.distance_units[slot] ** 2
        * min(1.0, cap / (a + b)) ** 2
        / pair_doubt(state, a + b, cap)
    )
    plan_relative_pair(state, z, images, a + b, buffer.margins[slot], eta)
    return True


def _round(plan: Callable[..., bool], replays_given: bool) -> Callable[..., int]:
    """Make the round that buffers a constraint, and steps on it and on a drawn one."""

    @inline
    def learn(state: State, buffer: Buffer, c: Constraint, positive: Floats) -> int:
        scratch, images = state.scratch, state.scratch.images
        if c.inert:
            buffer.inert_seen += 1
            return 0
        slot = remember(buffer, positive, scratch.differences, state.scaler.inverse_scale, c)
        due = REFRESH if buffer.since_refresh >= buffer.refresh_every else 0
        if not state.settings.adaptive:
            return due | PROJECT
        if buffer.instances[slot] >= 0:
            slack = dot(images[1], images[1]) - dot(images[0], images[0]) - c.margin
            first_alpha_step(buffer, slot, slack / buffer.distance_unit)
        for is_replay in range(2):
            if replays_given or not buffer.are_relative[slot]:
                _draw(state, buffer, slot)
                rate = buffer.weights[slot] * buffer.rates[slot] * buffer.loss_weight
                rate *= (
                    tuning.DRIFT_REPLAY_SHARE if is_replay and buffer.are_relative[slot] else 1.0
                )
                if plan(state, buffer, slot, rate):
                    commit(state)
            clear(scratch.growth)
            slot = int(uniform(state.random) * buffer.count)
        return due

    return learn


# A kNN's loop leaves out the steps for given feedback, which would lengthen its first compile.
mined_round, _any_round = _round(_plan_hinge, False), _round(_plan_any, True)


@inline
def given_round(
    state: State, buffer: Buffer, c: Constraint, positive: Floats, renewed: bool
) -> int:
    """Learn from a pair or a triplet that was given. A pair is a triplet with one side zero."""
    clear(state.scratch.growth)
    due = _any_round(state, buffer, c, positive)
    match_level(state)
    return due
