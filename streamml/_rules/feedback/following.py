"""Following how feedback goes: the size of the next step, and how well the metric agrees with it.

A *comparison* asks which of two distances should be the shorter: those of a triplet, or those of a
pair and the one before it. The metric and the prior each answer before the metric learns from it.
"""

import math
from typing import Any

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DISSIMILAR, EXACT, PULL, SIMILAR, WARN, Floats
from .pace import Pace


@inline
def follow_dimension(pace: Pace, image: Floats, distance: float) -> None:
    """Measure a difference. Among n effective dimensions, two differences overlap by 1 / n."""
    meta = pace
    if distance < TINY:
        return
    if dot(pace.direction, pace.direction) > 0:
        overlap = dot(image, pace.direction) ** 2 / distance
        meta.overlap += (overlap - meta.overlap) / min(meta.measured + 2, tuning.PACE_MEMORY)
    else:
        meta.overlap = 1 / len(image)
    if meta.measured % tuning.OVERLAP_LAG == 0 or meta.measured < tuning.OVERLAP_LAG:
        for k in range(len(image)):
            pace.direction[k] = image[k] / math.sqrt(distance)
    meta.measured += 1


@inline
def dimension(pace: Pace) -> float:
    """Return the effective dimension of recent differences, as a multiple of the usual one."""
    found = 1 / max(pace.overlap, 1 / max(len(pace.direction), 1))
    return max(found, tuning.FEWEST_DIMENSIONS) / tuning.USUAL_DIMENSION


@inline
def sharpness(pace: Pace, power: float) -> float:
    """Return the factor that puts a difference of log distances on its usual scale."""
    return dimension(pace) ** power


@inline
def slowing(pace: Pace, decay: float) -> float:
    """Return the share of its first size that a step has now."""
    return max(1 / math.sqrt(1 + pace.clock / decay), tuning.SLOWEST)


@inline
def boldness(pace: Pace, decay: float, power: float) -> float:
    """Return the factor on a rate. The more dimensions, the less a step changes other distances."""
    return slowing(pace, decay) * dimension(pace) ** power


@inline
def trust(pace: Pace) -> float:
    """Return another: feedback that the metric often fails is noisy, or asks the impossible."""
    return (tuning.USUAL_ERROR / (pace.error + tuning.LEAST_ERROR)) ** tuning.ERROR_POWER


@inline
def _is_right(shorter: float, longer: float) -> float:
    return 0.5 if shorter == longer else 1.0 * (shorter < longer)


@inline
def compare(meta: Any, near: float, far: float, prior_near: float, prior_far: float) -> None:
    """Enter a comparison, and watch for a change of taste by a cumulative sum of excess errors."""
    right, prior_right = _is_right(near, far), _is_right(prior_near, prior_far)
    meta.compared += 1
    meta.error += (1 - right - meta.error) / min(meta.compared + 10, tuning.PACE_MEMORY)
    share = 1 / min(meta.compared, tuning.AGREEMENT_MEMORY)
    meta.agreement += share * (right - meta.agreement)
    meta.prior_agreement += share * (prior_right - meta.prior_agreement)
    meta.surprise += meta.agreement - right - tuning.TASTE_MARGIN
    meta.lead += right - prior_right
    meta.surprised_for += 1
    if meta.surprise <= 0:
        meta.surprise = meta.lead = meta.surprised_for = 0.0


@inline
def compare_pair(meta: Any, kind: int, goal: float, distance: float, prior: float) -> None:
    """Compare a pair with the one before, if the feedback says which should be the shorter."""
    order = 0.0
    if kind == meta.last_kind == EXACT:
        order = meta.last_goal - goal
    elif kind + meta.last_kind == SIMILAR + DISSIMILAR and meta.last_kind >= 0:
        order = meta.last_kind - kind
    if order:
        sign = 1.0 if order > 0 else -1.0
        compare(
            meta, sign * distance, sign * meta.last_distance, sign * prior, sign * meta.last_prior
        )
    meta.last_kind, meta.last_goal, meta.last_distance, meta.last_prior = (
        kind,
        goal,
        distance,
        prior,
    )


@inline
def work_due(meta: Any, adaptive: int) -> int:
    """Return the work that recent feedback calls for."""
    due = 0
    if adaptive and (
        meta.pull * (1 + meta.scarcity) >= tuning.PULL_INSTALMENT
        or meta.surprise >= tuning.TASTE_ALARM
    ):
        due = PULL
    is_worse = meta.prior_agreement - meta.agreement > tuning.WARN_GAP
    if is_worse and meta.compared >= tuning.WARN_AFTER and not meta.has_warned:
        due |= WARN
    return due


@inline
def relative_weight(meta: Any, weight: float) -> float:
    """Enter a row's weight, and return it as a multiple of the usual one."""
    meta.weighed += 1
    if meta.weighed == 1:
        meta.usual_weight = weight
    meta.usual_weight += (weight - meta.usual_weight) / min(meta.weighed, tuning.WEIGHT_MEMORY)
    return weight / meta.usual_weight
