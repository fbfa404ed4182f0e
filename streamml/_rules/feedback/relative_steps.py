"""The adaptive solver's steps on feedback that sets no distance of its own.

Similar rows are drawn together harder than others are pushed apart, and the whole metric grows to
keep its volume. That evens out the spread within a class, where equal steps would squeeze the
metric into the few directions that part the classes.
"""

import math

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, dot, plan, plan_scaling
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DIAGONAL, LOW_RANK, Floats, State
from ..steps import plan_pair, planned
from .following import dimension, sharpness, trust


@inline
def _log_volume(state: State, z: Floats, distance: float, log_ratio: float) -> float:
    """Return what a step that changes one distance adds to the metric's log determinant."""
    if state.metric.geometry == LOW_RANK:  # a part of the step turns the subspace instead
        return log_ratio * min(1.0, distance / max(dot(z, z), TINY))
    return log_ratio


@inline
def _grow(state: State, log_volume: float) -> None:
    """Add a growth of the whole metric to the planned step."""
    shifts = planned(state.metric)[1]
    scale = math.exp(log_volume / (2 * shifts.shape[1]))
    for k in range(shifts.shape[1]):
        shifts[2, k] *= scale


@inline
def plan_relative_triplet(state: State, differences: Floats, images: Floats, rate: float) -> bool:
    """Plan a triplet's two rank-one steps; tell if there is a step to take."""
    a, b, pace = dot(images[0], images[0]), dot(images[1], images[1]), state.pace
    if a + b < TINY:
        return False
    excess = math.log((a + tuning.SOFT_FLOOR * b) / (b + tuning.SOFT_FLOOR * a))
    excess *= sharpness(pace, tuning.TRIPLET_SHARPENING)
    doubt = 1 + (max(excess, 0.0) / tuning.TRIPLET_DOUBT) ** 2
    push = rate * trust(pace) / (1 + math.exp(-tuning.TRIPLET_SHARPNESS * excess)) / doubt
    draw = min(tuning.POSITIVE_SHARE * push + tuning.POSITIVE_PULL * rate, tuning.LARGEST_STEP)
    draw, push = draw * (a > TINY), min(push, tuning.LARGEST_STEP) * (b > TINY)
    geometry, (probes, shifts) = state.metric.geometry, planned(state.metric)
    if geometry == DIAGONAL:
        plan_scaling(1.0, probes, shifts)
        p, q = draw / max(a, TINY) / 2, push / max(b, TINY) / 2
        for k in range(shifts.shape[1]):
            x = q * images[1, k] ** 2 - p * images[0, k] ** 2
            shifts[2, k] = (2 + x) / (2 - x)  # exp(x), to second order
    else:
        plan(geometry, differences, images, math.exp(-draw), math.exp(push), probes, shifts)
    lost = _log_volume(state, differences[0], a, draw) - _log_volume(state, differences[1], b, push)
    _grow(state, lost)
    pace.pull += (
        tuning.TRIPLET_PULL * min(rate, tuning.LARGEST_STEP * dimension(pace)) / dimension(pace)
    )
    return True


@inline
def pair_doubt(state: State, distance: float, cap: float) -> float:
    """Return the divisor of the step on a similar pair that is long beyond belief."""
    excess = math.log(max(distance / cap, 1.0)) * sharpness(state.pace, tuning.PAIR_SHARPENING)
    return min(1 + (excess / tuning.PAIR_DOUBT) ** 2, tuning.MOST_DOUBT)


@inline
def plan_relative_pair(
    state: State, differences: Floats, images: Floats, distance: float, margin: float, eta: float
) -> tuple[float, float, float]:
    """Plan a pair's step, and the growth back to the prior's volume if it falls below that.

    Return the step's minimum, and what the step and the growth add to the log determinant.
    """
    meta = state.pace
    move, log_ratio = plan_pair(state.metric, differences, images, distance, margin, eta)
    change = _log_volume(state, differences[1 if margin > 0 else 0], distance, log_ratio)
    growth = max(0.0, -max(change, meta.volume + change))
    _grow(state, growth)
    meta.volume += change + growth
    meta.pull += tuning.PAIR_PULL * abs(log_ratio) / dimension(state.pace)
    return move, change, growth
