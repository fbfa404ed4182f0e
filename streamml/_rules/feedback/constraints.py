"""Turning the rows of a pair or a triplet into a constraint with a goal and a step size."""

import math
from typing import Any

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, clear, difference, dot, embed, plan_scaling
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DISSIMILAR, EXACT, SIMILAR, TRIPLET, Floats, State
from ..steps import Constraint, commit, planned
from .following import boldness, compare, compare_pair, follow_dimension, sharpness, slowing, trust
from .pace import Pace

# Entries of Pace.units: running geometric means.
_EXACT_SIZE, _TRIPLET_SIZE, _MISMATCH = range(3)


@inline
def pair_bounds(near: float, far: float, low: float, high: float) -> tuple[float, float]:
    """Fill in the bounds that were not given (zero) from percentiles, and keep them in order."""
    return near or min(low, 0.5 * far or low), far or max(high, 2 * near)


@inline
def track(pace: Pace, unit: int, value: float) -> bool:
    """Follow a geometric mean, and tell if the unit was set anew: only when it is off by 2."""
    if value < TINY:
        return False
    pace.unit_counts[unit] += 1
    gap = math.log(value) - pace.unit_log_means[unit]
    pace.unit_log_means[unit] += gap / min(pace.unit_counts[unit], tuning.UNIT_MEMORY)
    typical = math.exp(pace.unit_log_means[unit])
    if 0.5 * pace.units[unit] <= typical <= 2 * pace.units[unit]:
        return False
    pace.units[unit] = typical
    return True


@inline
def match_level(state: State) -> bool:
    """Scale the whole metric if exact distances come in other units; tell if it did.

    A LogDet step changes a distance by a bounded ratio, so steps alone would take very long.
    """
    metric, pace = state.metric, state.pace
    count, mismatch = pace.unit_counts[_MISMATCH], pace.unit_log_means[_MISMATCH]
    seen = pace.unit_counts[_EXACT_SIZE]
    is_early = seen <= tuning.LEVEL_SETTLES and 2 * count >= seen
    is_early &= state.settings.near + state.settings.far == 0  # bounds set a level too
    tolerance = tuning.EARLY_LEVEL_TOLERANCE if is_early else tuning.LEVEL_TOLERANCE
    if count < tuning.LEVEL_EVIDENCE or abs(mismatch) < math.log(tolerance):
        return False
    level = math.exp(mismatch)
    pace.similar_log += mismatch
    pace.dissimilar_log += mismatch
    pace.last_kind = -1  # its distances were at the old level
    pace.unit_counts[_MISMATCH], pace.unit_log_means[_MISMATCH] = 0, 0.0
    metric.level *= level
    plan_scaling(math.sqrt(level), *planned(metric))
    commit(state)
    return True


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
def measure_side(state: State, a: Floats, b: Floats, side: int) -> tuple[float, float]:
    """Put a - b on one side of the scratch; return its squared length now, and under the prior."""
    metric, z, image = state.metric, state.scratch.differences[side], state.scratch.images[side]
    difference(a, b, state.scaler.centre, state.scaler.inverse_scale, z)
    if state.settings.identity_prior:
        prior_distance = dot(z, z)
    else:
        embed(metric.geometry, metric.prior, z, image)
        prior_distance = dot(image, image)
    embed(metric.geometry, metric.factor, z, image)
    return dot(image, image), metric.level * prior_distance


@inline
def pose_triplet(state: State, rows: Floats, weight: float, inert: bool) -> Constraint:
    """Pose a triplet."""
    settings, meta, pace = state.settings, state.metric, state.pace
    a, prior_a = measure_side(state, rows[0], rows[1], 0)
    b, prior_b = measure_side(state, rows[0], rows[2], 1)
    if not inert:
        compare(pace, a, b, prior_a, prior_b)
    if not settings.adaptive:
        return Constraint(TRIPLET, 1.0, weight, settings.triplet_rate, 1.0, 1.0, 0.0, False, inert)
    if not inert:
        track(pace, _TRIPLET_SIZE, max(prior_a, prior_b))
        follow_dimension(pace, state.scratch.images[0], a)
        pace.clock += 1
    unit = pace.units[_TRIPLET_SIZE] or meta.level * meta.typical
    rate = settings.triplet_rate * boldness(pace, tuning.TRIPLET_DECAY, tuning.TRIPLET_POWER)
    return Constraint(
        TRIPLET, tuning.TRIPLET_MARGIN * unit, weight, rate, unit, 1.0, 0.0, True, inert
    )


@inline
def _note_verdict(meta: Any, kind: int, distance: float) -> None:
    """Follow the typical log distance of each verdict."""
    seen = meta.similar_seen if kind == SIMILAR else meta.dissimilar_seen
    mean = meta.similar_log if kind == SIMILAR else meta.dissimilar_log
    floor = tuning.SOFT_FLOOR * math.exp(mean) if seen else 0.0
    mean += (math.log(distance + floor) - mean) / min(seen + 1, tuning.GOAL_MEMORY)
    if kind == SIMILAR:
        meta.similar_seen, meta.similar_log = seen + 1, mean
    else:
        meta.dissimilar_seen, meta.dissimilar_log = seen + 1, mean
    if meta.similar_seen + meta.dissimilar_seen > tuning.VERDICT_MEMORY:
        meta.similar_seen = (meta.similar_seen + 1) // 2
        meta.dissimilar_seen = (meta.dissimilar_seen + 1) // 2


@inline
def _share(meta: Any, kind: int) -> float:
    """Return what a pair counts for.

    Many non-matches must not outweigh few matches, or the metric would collapse into the directions
    that part the non-matches.
    """
    odds = (meta.similar_seen + 1) / (meta.dissimilar_seen + 1)
    return min(odds, 1.0) if kind == DISSIMILAR else 1.0


@inline
def _relative_goal(state: State, kind: int) -> tuple[float, float]:
    """Return a pair's goal and rate, from where the verdicts have lain and how common each is."""
    settings, metric, pace = state.settings, state.metric, state.pace
    meta, sharp = pace, sharpness(pace, tuning.PAIR_SHARPENING)
    # Until a verdict is seen, it is taken to lie where the prior puts any two rows.
    usual = math.log(max(metric.level * metric.typical, TINY))
    near = meta.similar_log if meta.similar_seen else usual
    far = meta.dissimilar_log if meta.dissimilar_seen else usual
    shift = tuning.SIMILAR_GOAL if kind == SIMILAR else tuning.DISSIMILAR_GOAL
    rarity = (meta.similar_seen + meta.dissimilar_seen + 2) / (2 * meta.similar_seen + 2)
    balance = min(rarity, math.sqrt(rarity), tuning.MOST_BALANCE) * _share(meta, kind)
    rate = settings.similar_rate if kind == SIMILAR else settings.dissimilar_rate
    rate *= boldness(pace, tuning.PAIR_DECAY, tuning.PAIR_POWER) * trust(pace) * balance
    return math.exp((near + far) / 2 + shift / sharp), rate


@inline
def _bounded_goal(state: State, kind: int) -> tuple[float, float]:
    """Return a pair's goal and rate, from given bounds or the plain solver's percentiles."""
    settings, meta = state.settings, state.metric
    low, high = meta.level * meta.near, meta.level * meta.far
    if settings.adaptive:
        low = settings.near or settings.far / tuning.BOUND_RATIO
        high = tuning.BOUND_RATIO * low
    near, far = pair_bounds(settings.near, settings.far, low, high)
    return (near, settings.within_rate) if kind == SIMILAR else (far, settings.beyond_rate)


@inline
def pose_pair(
    state: State, a: Floats, b: Floats, kind: int, goal: float, weight: float, inert: bool
) -> tuple[Constraint, bool]:
    """Pose a pair. Also tell whether a unit was set anew, which restarts the regret ledger.

    `goal` is for exact distances.
    """
    settings, meta, scratch, pace = (
        state.settings,
        state.metric,
        state.scratch,
        state.pace,
    )
    distance, prior_distance = measure_side(state, a, b, 0)
    clear(scratch.differences[1])
    clear(scratch.images[1])
    if not inert:
        compare_pair(pace, kind, goal, distance, prior_distance)
        follow_dimension(pace, scratch.images[0], distance)
        pace.clock += _share(pace, kind)
    rate, unit, renewed = settings.exact_rate, 1.0, False
    relative = kind != EXACT and settings.adaptive and settings.near + settings.far == 0
    if relative:
        if distance > TINY:
            _note_verdict(pace, kind, distance)
        goal, rate = _relative_goal(state, kind)
        unit = goal
    elif kind != EXACT:
        goal, rate = _bounded_goal(state, kind)
        unit = goal if settings.adaptive else 1.0
    elif settings.adaptive:
        if not inert:
            track(pace, _MISMATCH, goal / distance if distance > TINY else 0.0)
            renewed = track(pace, _EXACT_SIZE, goal)
        unit = pace.units[_EXACT_SIZE] or meta.level * meta.typical
        rate /= max(goal / (tuning.DISTANCE_CAP * unit), 1.0)  # else a long one is met in one step
    if settings.adaptive and not relative:
        rate *= slowing(pace, tuning.PAIR_DECAY) * (trust(pace) if kind == EXACT else 1.0)
    margin = -goal
    if kind == DISSIMILAR or (kind == EXACT and distance < goal):
        _reverse(scratch.differences)
        _reverse(scratch.images)
        margin = goal
    return Constraint(
        kind, margin, weight, rate, unit, 1.0, prior_distance, relative, inert
    ), renewed
