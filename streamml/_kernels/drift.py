"""Rounds of streaming DRIFT. Like ITML's, each returns the work that Python now owes."""

from collections.abc import Callable
from typing import Any

from .. import _tuning as tuning
from .constraints import match_level
from .disturbance import disturb, disturb_within, first_alpha_step, remember
from .metric import TINY, clear, dot, embed
from .numba_ext.jit import inline
from .random import uniform
from .relative_steps import pair_doubt, plan_relative_pair, plan_relative_triplet
from .scaler import is_absent
from .state import LOW_RANK, MINED, PROJECT, REFRESH, TRIPLET, Buffer, Constraint, Floats, State
from .steps import commit, plan_growth, plan_hinge


@inline
def _draw(state: State, buffer: Buffer, slot: int) -> None:
    """Put a buffered constraint in the scratch, with its positive drawn from its Gaussian."""
    metric, scratch, meta, entry = state.metric, state.scratch, buffer.meta[0], buffer.entries[slot]
    z, stored, scale = scratch.differences, buffer.differences[slot], metric.scaler.inverse_scale
    noise, variance = scratch.wide[: len(scale)], meta.variance if entry.instance >= 0 else 0.0
    gaussian = buffer.basis, buffer.spectrum, entry.dual_sum, variance, meta.kl_weight
    if metric.meta[0].geometry == LOW_RANK:
        disturb_within(*gaussian, state.random, noise, scratch.images[0])
    else:
        disturb(*gaussian, state.random, noise)
    for k in range(len(noise)):
        shift = 0.0 if is_absent(metric.scaler, k) else noise[k] * buffer.deviations[k]
        z[0, k], z[1, k] = stored[0, k] * scale[k] - shift, stored[1, k] * scale[k]
    embed(metric.meta[0].geometry, metric.factor, z[0], scratch.images[0])
    embed(metric.meta[0].geometry, metric.factor, z[1], scratch.images[1])


@inline
def _plan_hinge(state: State, entry: Any, stored: Floats, rate: float) -> bool:
    """Plan the hinge's gradient step, preconditioned by the matrix and taken implicitly."""
    metric, scratch, images = state.metric, state.scratch, state.scratch.images
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    moves, move = a - b + entry.margin > 0 and a + b > TINY, 0.0
    if moves:
        eta = rate / max(a, b, entry.unit)
        move = plan_hinge(metric, scratch.differences, images, entry.margin, eta)
    return (
        plan_growth(metric, scratch.growth, stored, moves, move) if entry.kind == MINED else moves
    )


@inline
def _plan_any(state: State, entry: Any, stored: Floats, rate: float) -> bool:
    """Plan the step that suits a buffered constraint."""
    z, images = state.scratch.differences, state.scratch.images
    if not entry.relative:
        return _plan_hinge(state, entry, stored, rate)
    if entry.kind == TRIPLET:
        return plan_relative_triplet(state, z, images, rate)
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    if a - b + entry.margin <= 0 or a + b < TINY:
        return False
    cap = tuning.PAIR_CAP * entry.unit
    eta = rate / entry.unit**2 * min(1.0, cap / (a + b)) ** 2 / pair_doubt(state, a + b, cap)
    plan_relative_pair(state, z, images, a + b, entry.margin, eta)
    return True


def _round(plan: Callable[..., bool], replays_given: bool) -> Callable[..., int]:
    """Make the round that buffers a constraint, and steps on it and on a drawn one."""

    @inline
    def learn(state: State, buffer: Buffer, c: Constraint, positive: Floats) -> int:
        scratch, images, meta = state.scratch, state.scratch.images, buffer.meta[0]
        if c.inert:
            meta.inert += 1
            return 0
        slot = remember(buffer, positive, scratch.differences, state.metric.scaler.inverse_scale, c)
        due = REFRESH if meta.pending >= meta.refresh_every else 0
        if not state.settings[0].adaptive:
            return due | PROJECT
        if buffer.entries[slot].instance >= 0:
            slack = dot(images[1], images[1]) - dot(images[0], images[0]) - c.margin
            first_alpha_step(buffer, slot, slack / meta.unit)
        for is_replay in range(2):
            entry = buffer.entries[slot]
            if replays_given or not entry.relative:
                _draw(state, buffer, slot)
                rate = entry.weight * entry.rate * meta.loss_weight
                rate *= tuning.DRIFT_REPLAY_SHARE if is_replay and entry.relative else 1.0
                if plan(state, entry, buffer.differences[slot], rate):
                    commit(state)
            clear(scratch.growth)
            slot = int(uniform(state.random) * meta.count)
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
