"""Rounds of streaming DRIFT. Like ITML's, each returns the work that Python now owes."""

from .disturbance import disturb, remember
from .metric import TINY, clear, dot, embed
from .numba_ext.jit import inline
from .random import uniform
from .scaler import is_absent
from .state import MINED, PROJECT, REFRESH, Buffer, Constraint, Floats, State
from .steps import commit, plan_growth, plan_hinge


@inline
def triplet_round(state: State, buffer: Buffer, c: Constraint, neighbor: Floats) -> int:
    """Buffer a constraint whose target neighbour is `neighbor`; step on it and on a drawn one.

    Each step draws the target from its Gaussian, and is the hinge's gradient step preconditioned
    by the matrix, taken implicitly so that the matrix stays positive definite.
    """
    settings, metric, scratch, meta = state.settings[0], state.metric, state.scratch, buffer.meta[0]
    scaler = metric.scaler
    if c.inert:
        meta.inert += 1
        return 0
    slot = remember(buffer, neighbor, scratch.differences, scaler.inverse_scale, c)
    due = REFRESH if meta.pending >= meta.refresh_every else 0
    if not settings.adaptive:
        return due | PROJECT
    z, images, noise = (
        scratch.differences,
        scratch.images,
        scratch.wide[: len(scaler.inverse_scale)],
    )
    for _ in range(2):
        entry, stored = buffer.entries[slot], buffer.differences[slot]
        variance = meta.variance if entry.instance >= 0 else 0.0
        disturb(
            buffer.basis,
            buffer.spectrum,
            entry.dual_sum,
            variance,
            meta.kl_weight,
            state.random,
            noise,
        )
        for k in range(len(noise)):
            z[0, k] = stored[0, k] * scaler.inverse_scale[k] - (
                0.0 if is_absent(scaler, k) else noise[k]
            )
            z[1, k] = stored[1, k] * scaler.inverse_scale[k]
        embed(metric.meta[0].geometry, metric.factor, z[0], images[0])
        embed(metric.meta[0].geometry, metric.factor, z[1], images[1])
        a, b = dot(images[0], images[0]), dot(images[1], images[1])
        moves, move = a - b + entry.margin > 0 and a + b > TINY, 0.0
        if moves:
            eta = entry.weight * entry.rate / max(a, b, entry.unit)
            move = plan_hinge(metric, z, images, entry.margin, eta)
        if entry.kind == MINED:
            moves = plan_growth(metric, scratch.growth, stored, moves, move)
        if moves:
            commit(state)
        clear(scratch.growth)
        slot = int(uniform(state.random) * meta.count)
    return due


@inline
def given_round(
    state: State, buffer: Buffer, c: Constraint, neighbor: Floats, renewed: bool
) -> int:
    """Learn from a pair or a triplet that was given. A pair is a triplet with one side zero."""
    clear(state.scratch.growth)
    return triplet_round(state, buffer, c, neighbor)
