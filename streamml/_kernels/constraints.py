"""Turning the rows of a pair or a triplet into a constraint with a goal and a step size."""

import math
from typing import Any

from .. import _tuning as tuning
from .metric import TINY, clear, difference, dot, embed, plan_scaling
from .numba_ext.jit import inline
from .state import DISSIMILAR, EXACT, SIMILAR, TRIPLET, Constraint, Floats, State
from .steps import commit, planned

# Entries of State.units: running geometric means.
_EXACT_SIZE, _TRIPLET_SIZE, _TRIPLET_RATIO, _MISMATCH = range(4)


@inline
def pair_bounds(near: float, far: float, low: float, high: float) -> tuple[float, float]:
    """Fill in the bounds that were not given (zero) from percentiles, and keep them in order."""
    return near or min(low, 0.5 * far or low), far or max(high, 2 * near)


@inline
def track(unit: Any, value: float) -> bool:
    """Follow a geometric mean, and tell if the unit was set anew: only when it is off by 2."""
    if value < TINY:
        return False
    unit.count += 1
    unit.log_mean += (math.log(value) - unit.log_mean) / min(unit.count, tuning.UNIT_MEMORY)
    typical = math.exp(unit.log_mean)
    if 0.5 * unit.value <= typical <= 2 * unit.value:
        return False
    unit.value = typical
    return True


@inline
def _match_level(state: State, distance: float, goal: float) -> float:
    """Scale the whole metric if exact distances come in other units; return the factor used.

    A LogDet step changes a distance by a bounded ratio, so steps alone would take very long.
    """
    metric, scratch, mismatch = state.metric, state.scratch, state.units[_MISMATCH]
    track(mismatch, goal / distance if distance > TINY else 0.0)
    if mismatch.count < tuning.LEVEL_EVIDENCE or abs(mismatch.log_mean) < math.log(
        tuning.LEVEL_TOLERANCE
    ):
        return 1.0
    meta, level = metric.meta[0], math.exp(mismatch.log_mean)
    mismatch.count, mismatch.log_mean = 0, 0.0
    meta.level *= level
    plan_scaling(math.sqrt(level), *planned(metric))
    commit(state)
    for k in range(scratch.images.shape[1]):
        scratch.images[0, k] *= math.sqrt(level)
    return level


@inline
def _reverse(vectors: Floats) -> None:
    for k in range(vectors.shape[1]):
        vectors[0, k], vectors[1, k] = 0.0, vectors[0, k]


@inline
def shorten_q(differences: Floats, images: Floats, ratio: float) -> None:
    """Make a triplet ask that d(q) be `ratio` times d(p)."""
    scale = 1 / math.sqrt(ratio)
    for k in range(differences.shape[1]):
        differences[1, k] *= scale
    for k in range(images.shape[1]):
        images[1, k] *= scale


@inline
def _measure(state: State, a: Floats, b: Floats, side: int) -> tuple[float, float]:
    """Put a - b on one side of the scratch; return its squared length now, and under the prior."""
    metric, z, image = state.metric, state.scratch.differences[side], state.scratch.images[side]
    difference(a, b, metric.scaler.centre, metric.scaler.inverse_scale, z)
    if state.settings[0].identity_prior:
        prior_distance = dot(z, z)
    else:
        embed(metric.meta[0].geometry, metric.prior, z, image)
        prior_distance = dot(image, image)
    embed(metric.meta[0].geometry, metric.factor, z, image)
    return dot(image, image), metric.meta[0].level * prior_distance


@inline
def pose_triplet(state: State, rows: Floats, weight: float, inert: bool) -> tuple[Constraint, bool]:
    """Pose a triplet. Also tell whether a unit was set anew, which restarts the regret ledger.

    The adaptive solver asks for the ratio of distances that triplets have had lately. That is near
    1 for subtle or noisy ones, and grows as the metric learns to tell clear ones apart.
    """
    settings, meta, units = state.settings[0], state.metric.meta[0], state.units
    a, prior_a = _measure(state, rows[0], rows[1], 0)
    b, prior_b = _measure(state, rows[0], rows[2], 1)
    if not settings.adaptive:
        return Constraint(TRIPLET, 1.0, weight, settings.triplet_rate, 1.0, 1.0, 0.0, inert), False
    ratio, renewed = 1.0, False
    if not inert:
        renewed = track(units[_TRIPLET_SIZE], max(prior_a, prior_b))
        ratio = max(1.0, min(math.exp(units[_TRIPLET_RATIO].log_mean), tuning.LARGEST_RATIO))
        track(units[_TRIPLET_RATIO], max(1e-3, min(b / a, 1e3)) if a > TINY else 0.0)
        shorten_q(state.scratch.differences, state.scratch.images, ratio)
    unit = units[_TRIPLET_SIZE].value or meta.level * meta.typical
    margin = tuning.TRIPLET_MARGIN * unit
    return Constraint(
        TRIPLET, margin, weight, settings.triplet_rate, unit, ratio, 0.0, inert
    ), renewed


@inline
def pose_pair(
    state: State, a: Floats, b: Floats, kind: int, goal: float, weight: float, inert: bool
) -> tuple[Constraint, bool]:
    """Pose a pair, as `pose_triplet` does. `goal` is for exact distances."""
    settings, meta, scratch = state.settings[0], state.metric.meta[0], state.scratch
    distance, prior_distance = _measure(state, a, b, 0)
    clear(scratch.differences[1])
    clear(scratch.images[1])
    rate, unit, renewed = settings.exact_rate, 1.0, False
    if kind != EXACT:
        low, high = meta.level * meta.near, meta.level * meta.far
        if settings.adaptive:
            low = settings.near or settings.far / tuning.BOUND_RATIO or tuning.TIGHTENING * low
            high = tuning.BOUND_RATIO * low
        near, far = pair_bounds(settings.near, settings.far, low, high)
        rate = settings.similar_rate if kind == SIMILAR else settings.dissimilar_rate
        goal = near if kind == SIMILAR else far
        unit = goal if settings.adaptive else 1.0
    elif settings.adaptive:
        if not inert:
            level = _match_level(state, distance, goal)
            distance, prior_distance = level * distance, level * prior_distance
            renewed = track(state.units[_EXACT_SIZE], goal) or level != 1
        unit = state.units[_EXACT_SIZE].value or meta.level * meta.typical
    margin = -goal
    if kind == DISSIMILAR or (kind == EXACT and distance < goal):
        _reverse(scratch.differences)
        _reverse(scratch.images)
        margin = goal
    return Constraint(kind, margin, weight, rate, unit, 1.0, prior_distance, inert), renewed
