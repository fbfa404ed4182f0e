"""The vote on numbers: a fixed one, or a mixture of local means and local fits.

Each fit is linear in the neighbours' targets, so it is one more ballot, whose weights may be
negative. The mixture starts from the `NEAREST` ballot, and learns how far to move toward each of
the others by the absolute error.
"""

import math
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Sizes, array, require, scalar
from .._kernels.linalg import TINY, clear, dot
from .._kernels.numba_ext.jit import inline
from .._kernels.search import offset_from
from .._kernels.state import ADAPTIVE, MEDIAN, Floats, State
from .base import Vote
from .newton import add_curvature, newton_step, solve
from .voters import (
    ALL,
    FRESHEST,
    LONG,
    NEAREST,
    SHARP,
    SHORT,
    SOME,
    fill_ballots,
    follow_score,
    follow_spans,
    set_fixed_shares,
)

_LINEAR, _CURVED = ALL, SHARP  # ballots that the fits take over
_MIXED = (SOME, _LINEAR, _CURVED, FRESHEST, SHORT)


@inline
def _term_product(state: State, i: int, j: int) -> float:
    """Stand in for the product of two neighbours' offsets in terms: any two lie equally apart."""
    distances, nearest = state.scratch.term_distances, state.scratch.nearest
    if not len(distances):
        return 0.0
    return min(distances[nearest[i]], distances[nearest[j]]) * (1.0 if i == j else 0.5)


@inline
def _fit(state: State) -> None:
    """Weigh the neighbours as two Gaussian processes do, each with an unknown constant.

    One is linear in the embedding and in age, which is a ridge fit. The other is curved. With the
    covariance G of the neighbours' differences from the query, the weights are G^-1 1, normalised.
    """
    memory, scratch, offsets = state.memory, state.scratch, state.scratch.offsets
    count, ages, near = min(scratch.near, len(offsets)), scratch.shares, scratch.closeness
    linear, curved, usual, usual_age, usual_weight = (
        scratch.square[0],
        scratch.square[1],
        0.0,
        0.0,
        0.0,
    )
    for i in range(count):
        slot = scratch.nearest[i]
        offset_from(memory.blocks, slot, scratch.point, offsets[i])
        ages[i] = memory.samples_seen - memory.stamps[slot]
        usual += scratch.distances[slot] / count
        usual_age += ages[i] / count
        usual_weight += memory.weights[slot] / count
    scale, trend = 1 / usual if usual > 1e30 * TINY else 0.0, tuning.TREND_WEIGHT / usual_age**2
    for i in range(count):
        own = scratch.distances[scratch.nearest[i]] * scale
        near[i] = 1 / (1 + own / tuning.CURVE_REACH)
        for j in range(i + 1):
            inner = (dot(offsets[i], offsets[j]) + _term_product(state, i, j)) * scale
            apart = max(own + scratch.distances[scratch.nearest[j]] * scale - 2 * inner, 0.0)
            linear[i, j] = inner + trend * ages[i] * ages[j]
            curved[i, j] = 1 / (1 + apart / tuning.CURVE_REACH) - near[i] - near[j] + 1
        doubt = usual_weight / memory.weights[scratch.nearest[i]]
        linear[i, i] += tuning.FIT_RIDGE * doubt * (1 + own) ** 2
        curved[i, i] += tuning.CURVE_NUGGET * doubt
    for fit in range(2):
        weights, total = scratch.ballots[_CURVED if fit else _LINEAR], 0.0
        for i in range(scratch.found):
            weights[i] = i < count
        solve(scratch.square[fit], weights, count)
        for i in range(count):
            total += weights[i]
        for i in range(count):
            weights[i] /= total


@inline
def _mean(state: State, weights: Floats) -> float:
    """Return the voters' weighted mean, which is exact if they agree."""
    targets, nearest = state.memory.targets, state.scratch.nearest
    first, mass, total = targets[nearest[0]], 0.0, 0.0
    for i in range(state.scratch.found):
        mass += weights[i]
        total += weights[i] * (targets[nearest[i]] - first)
    return first + total / mass


@inline
def _median(state: State) -> float:
    targets, nearest, found = (
        state.memory.targets,
        state.scratch.nearest,
        state.scratch.found,
    )
    low = high = math.inf
    for i in range(found):
        at_most = 0
        for j in range(found):
            at_most += targets[nearest[j]] <= targets[nearest[i]]
        low = min(low, targets[nearest[i]]) if 2 * at_most >= found else low
        high = min(high, targets[nearest[i]]) if 2 * at_most > found else high
    return (low + high) / 2


@inline
def _mix(state: State) -> None:
    """Set the shares, and note how far each ballot's mean lies from the first's."""
    scratch, ballots = state.scratch, state.scratch.ballots
    fill_ballots(state)
    _fit(state)
    base = _mean(state, ballots[NEAREST])
    for i in range(scratch.found):
        scratch.shares[i] = ballots[NEAREST, i]
    for k in range(len(_MIXED)):
        scratch.scores[0, k] = _mean(state, ballots[_MIXED[k]]) - base
        for i in range(scratch.found):
            scratch.shares[i] += state.vote.weights[k] * (
                ballots[_MIXED[k], i] - ballots[NEAREST, i]
            )


@inline
def decide_number(state: State) -> float:
    """Return the prediction, and leave the spread of the voters around it in the scratch."""
    scratch, meta, asked = state.scratch, state.vote, state.scratch
    if meta.weighting == ADAPTIVE:
        _mix(state)
    else:
        set_fixed_shares(state)
    prediction = _median(state) if meta.weighting == MEDIAN else _mean(state, scratch.shares)
    weights = scratch.ballots[SOME] if meta.weighting == ADAPTIVE else scratch.shares
    mass = spread = 0.0
    for i in range(asked.found):
        mass += weights[i]
        spread += weights[i] * abs(state.memory.targets[scratch.nearest[i]] - prediction)
    asked.spread = spread / mass + tuning.SPREAD_FLOOR * meta.spread
    return prediction


@inline
def _learn(state: State, residual: float, unit: float, weight: float) -> None:
    """Add the gradient of the absolute error, and the Hessian of reweighted least squares."""
    vote, scores, scaled = state.vote, state.scratch.scores[0], state.scratch.column
    clear(scaled)
    unit = max(unit, math.sqrt(dot(scores, scores)) / tuning.TARGET_CLIP)
    weight /= abs(residual) / unit + tuning.FIT_SOFTENING
    for k in range(len(scores)):
        scaled[k] = scores[k] / unit
        vote.gradient[k] -= weight * residual / unit * scaled[k]
    add_curvature(vote, scaled, weight)


@inline
def _loss(state: State, ballot: int, target: float) -> float:
    miss = abs(_mean(state, state.scratch.ballots[ballot]) - target)
    return min(miss / state.vote.spread, tuning.TARGET_CLIP)


@inline
def _follow(mean: float, value: float, count: int) -> float:
    """Return a running mean of sizes, in which one wild value is soon forgotten."""
    return mean + ((min(value, tuning.TARGET_CLIP * mean) if mean > 0 else value) - mean) / count


@inline
def grade_number(state: State, prediction: float, target: float, weight: float) -> float:
    """Learn from the prediction just made, and measure its miss against the targets' spread."""
    targets, count, vote = state.targets, state.memory.count, state.vote
    if prediction != prediction:
        targets.mean = target
        return math.nan
    meta, residual, spread = vote, target - prediction, state.scratch.spread
    miss, deviation = abs(residual), target - targets.mean
    logged = vote.table[meta.graded % len(vote.table)]
    logged[0], logged[1] = residual / max(spread, 1e-100), prediction
    meta.spread = _follow(meta.spread, miss, min(meta.graded + 1, tuning.SPREAD_MEMORY))
    if meta.weighting == ADAPTIVE and meta.spread > 1e-100:
        _learn(state, residual, meta.spread, weight)
        short, long = _loss(state, SHORT, target), _loss(state, LONG, target)
        follow_spans(state, short, long, _loss(state, SOME, target))
    if follow_score(state, miss) and meta.weighting == ADAPTIVE:
        newton_step(state)
    error, memory = (
        miss / (miss + targets.spread) if miss > 0 else 0.0,
        min(count + 1, tuning.TARGET_MEMORY),
    )
    if targets.spread > 0:
        most = tuning.TARGET_CLIP * targets.spread
        deviation = max(-most, min(deviation, most))
    targets.mean += deviation / memory
    targets.spread = _follow(targets.spread, abs(deviation), memory)
    return error


class NumberVote(Vote):
    """The vote on continuous targets, and its latest residuals."""

    spread = scalar(0.0, low=0)  # the usual miss
    # Each residual over its prediction's spread, and that prediction.
    table = array(float, "residuals 2")

    FIRST_WEIGHTS = tuning.FIRST_FIT_WEIGHTS
    decide, grade = staticmethod(decide_number), staticmethod(grade_number)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(len(self.table), "there is no room for residuals")

    def interval(self, prediction: float, confidence: float) -> tuple[float, float]:
        """Return the conformal bounds on the next residual, which are infinite without enough.

        They come from the residuals of the most similar predictions.
        """
        residuals, predictions = self.table[: self.graded].T
        count = max(tuning.RESIDUALS_USED, round(20 / max(1 - confidence, 1e-9)))
        if count < len(residuals):
            residuals = residuals[np.abs(predictions - prediction).argpartition(count)[:count]]
        rank = math.floor((len(residuals) + 1) * (1 - confidence) / 2 + 1e-9)
        if rank < 1:
            return -math.inf, math.inf
        low, high = np.partition(residuals, [rank - 1, -rank])[[rank - 1, -rank]].tolist()
        return min(low, 0.0), max(high, 0.0)
