"""The vote on numbers: a fixed one, or a mixture of local means and local fits.

Each fit is linear in the neighbours' targets, so it is one more scheme, whose weights may be
negative. The mixture starts from the `NEAREST` scheme, and learns how far to move toward each of
the others by the absolute error.
"""

import math

import numpy as np

from ... import _tuning as tuning
from ..._base.component import array, scalar, scratch
from ..._kernels.linalg import TINY, clear, copy, dot, normalise
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..._kernels.state import Floats, State
from ..samples import offset_from
from ..scan import Query
from . import voters
from .voters import ADAPTIVE, ALL, MEDIAN, NEAREST, RECENT, Vote

_LINEAR, _CURVED, _FITS = range(3)


@inline
def _term_product(query: Query, i: int, j: int) -> float:
    """Stand in for the product of two neighbours' offsets in terms: any two lie equally apart."""
    distances, nearest = query.term_distances, query.nearest
    if not len(distances):
        return 0.0
    return min(distances[nearest[i]], distances[nearest[j]]) * (1.0 if i == j else 0.5)


@inline
def _fit(state: State) -> None:
    """Weigh the neighbours as Gaussian processes do, each with an unknown constant.

    One is linear in the embedding, which is a ridge fit, and one is curved. With the covariance G
    of the neighbours' differences from the query, the weights are G^-1 1, normalised.
    """
    query, vote, offsets, fits = state.query, state.vote, state.vote.offsets, state.vote.fits
    count, linear, curved = min(query.near, len(offsets)), vote.covariances[0], vote.covariances[1]
    near, usual, usual_weight = vote.closeness, 0.0, 0.0
    clear(flat(fits))
    for i in range(count):
        slot = query.nearest[i]
        offset_from(state.memory, slot, query.point, offsets[i])
        fits[_LINEAR, i] = fits[_CURVED, i] = 1.0
        usual += query.distances[slot] / count
        usual_weight += vote.shares[i] / count
    scale = 1 / usual if usual > 1e30 * TINY else 0.0
    for i in range(count):
        own = query.distances[query.nearest[i]] * scale
        near[i] = 1 / (1 + own / tuning.CURVE_REACH)
        for j in range(i + 1):
            inner = (dot(offsets[i], offsets[j]) + _term_product(query, i, j)) * scale
            apart = max(own + query.distances[query.nearest[j]] * scale - 2 * inner, 0.0)
            linear[i, j] = inner
            curved[i, j] = 1 / (1 + apart / tuning.CURVE_REACH) - near[i] - near[j] + 1
        linear[i, i] += tuning.FIT_RIDGE * usual_weight / vote.shares[i] * (1 + own) ** 2
        curved[i, i] += tuning.CURVE_NUGGET * usual_weight / vote.shares[i]
    for fit in range(_FITS):
        voters.factorise(vote.covariances[fit], count)
        voters.solve(vote.covariances[fit], fits[fit], count)
        normalise(fits[fit], count)


@inline
def _mean(vote: "NumberVote", weights: Floats) -> float:
    """Return the voters' weighted mean, which is exact if they agree."""
    mass = total = 0.0
    for i in range(vote.found):
        mass += weights[i]
        total += weights[i] * (vote.targets[i] - vote.targets[0])
    return vote.targets[0] + total / mass


@inline
def _median(values: Floats) -> float:
    low = high = math.inf
    for value in values:
        at_most = 0
        for other in values:
            at_most += other <= value
        low = min(low, value) if 2 * at_most >= len(values) else low
        high = min(high, value) if 2 * at_most > len(values) else high
    return (low + high) / 2


@inline
def _mix(state: State) -> None:
    """Set the shares, and note how far each scheme's mean lies from the first's.

    A voter whose target lies wildly far from those of the nearest few counts for less.
    """
    vote, nearest, schemes = state.vote, state.query.nearest, state.vote.schemes
    odd_count = (min(tuning.USUAL_NEIGHBORS, state.query.near) - 1) | 1
    middle = _median(vote.targets[:odd_count])
    limit = tuning.TARGET_CLIP * state.targets.spread or math.inf
    for i in range(vote.found):
        excess = max(1.0, min(abs(vote.targets[i] - middle) / limit, 1e30))
        vote.shares[i] = state.memory.weights[nearest[i]] / excess**2
    voters.weigh_voters(state)
    _fit(state)
    base = _mean(vote, schemes[NEAREST])
    copy(schemes[NEAREST], vote.shares)
    for k in range(len(vote.weights)):
        other = vote.fits[k] if k < _FITS else schemes[k - _FITS + ALL]
        vote.scores[k] = _mean(vote, other) - base
        for i in range(vote.found):
            vote.shares[i] += vote.weights[k] * (other[i] - schemes[NEAREST, i])


@inline
def decide_number(state: State) -> float:
    """Return the prediction, and leave in the vote the size of the error to expect.

    That is the voters' spread around it, and more for a query that lies far from them.
    """
    vote, query = state.vote, state.query
    for i in range(vote.found):
        vote.targets[i] = state.memory.targets[query.nearest[i]]
    if vote.weighting == ADAPTIVE:
        _mix(state)
    else:
        voters.set_fixed_shares(state)
    is_median = vote.weighting == MEDIAN
    prediction = _median(vote.targets[: vote.found]) if is_median else _mean(vote, vote.shares)
    weights = vote.schemes[ALL] if vote.weighting == ADAPTIVE else vote.shares
    mass = spread = 0.0
    for i in range(vote.found):
        mass += weights[i]
        spread += weights[i] * abs(vote.targets[i] - prediction)
    remoteness = query.distances[query.nearest[0]] / (vote.usual_reach or math.inf)
    spread = spread / mass + tuning.SPREAD_FLOOR * vote.usual_miss
    vote.spread = spread * math.sqrt(1 + remoteness)
    return prediction


@inline
def _learn(vote: "NumberVote", residual: float, weight: float) -> None:
    """Add the gradient of the absolute error, and the Hessian of reweighted least squares."""
    scores, scaled = vote.scores, vote.column
    unit = max(vote.usual_miss, math.sqrt(dot(scores, scores)) / tuning.TARGET_CLIP)
    weight /= abs(residual) / unit + tuning.FIT_SOFTENING
    for k in range(len(scores)):
        scaled[k] = scores[k] / unit
        vote.gradient[k] -= weight * residual / unit * scaled[k]
    voters.add_curvature(vote, scaled, weight)


@inline
def _loss(vote: "NumberVote", scheme: int, target: float) -> float:
    miss = abs(_mean(vote, vote.schemes[scheme]) - target)
    return min(miss / vote.usual_miss, tuning.TARGET_CLIP)


@inline
def _follow(mean: float, value: float, count: int) -> float:
    """Return a running mean of sizes, in which one wild value is soon forgotten."""
    return mean + ((min(value, tuning.TARGET_CLIP * mean) if mean > 0 else value) - mean) / count


@inline
def grade_number(state: State, prediction: float, target: float, weight: float) -> float:
    """Learn from the prediction just made, and measure its miss against the targets' spread."""
    targets, vote, residual = state.targets, state.vote, target - prediction
    if prediction != prediction:
        targets.mean = target
        return math.nan
    miss = abs(residual)
    deviation = target - targets.mean
    memory = min(vote.graded + 1, tuning.SHORT_MEMORY)
    logged = vote.residuals[vote.graded % len(vote.residuals)]
    logged[0], logged[1] = residual / max(vote.spread, 1e-100), prediction
    vote.usual_miss = _follow(vote.usual_miss, miss, memory)
    vote.usual_reach = _follow(vote.usual_reach, voters.reach(state.query), memory)
    if vote.weighting == ADAPTIVE and vote.usual_miss > 1e-100:
        _learn(vote, residual, weight)
        voters.follow_spans(vote, _loss(vote, RECENT, target), _loss(vote, ALL, target))
    if voters.follow_score(vote, miss) and vote.weighting == ADAPTIVE:
        voters.newton_step(vote, 0, 0)
    error = miss / (miss + targets.spread) if miss > 0 else 0.0
    most = tuning.TARGET_CLIP * targets.spread or math.inf
    memory = min(state.memory.count + 1, tuning.SHORT_MEMORY)
    targets.mean += max(-most, min(deviation, most)) / memory
    targets.spread = _follow(targets.spread, abs(deviation), memory)
    return error


class NumberVote(Vote):
    """The vote on continuous targets, and its latest residuals."""

    usual_miss = scalar(0.0, low=0)
    usual_reach = scalar(0.0, low=0)
    residuals = array(float, "residuals 2", may_be_empty=False)  # over its spread; its prediction
    spread = scalar(0.0, saved=False)  # of the last prediction
    targets = scratch(float, "voters")
    scores = scratch(float, "scores")
    fits = scratch(float, f"{_FITS} voters")
    offsets = scratch(float, "fitted r")
    covariances = scratch(float, "2 fitted fitted")

    FIRST_WEIGHTS = tuning.FIRST_FIT_WEIGHTS
    decide, grade = staticmethod(decide_number), staticmethod(grade_number)

    def __init__(self) -> None:
        super().__init__(residuals=tuning.MEMORY)

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the conformal bounds around the last prediction.

        They come from the residuals of the most similar ones, and are infinite without enough.
        """
        prediction, spread = self.prediction, max(self.spread, 1e-100)
        residuals, predictions = self.residuals[: self.graded].T
        count = max(tuning.SHORT_MEMORY, round(20 / max(1 - confidence, 1e-9)))
        if count < len(residuals):
            residuals = residuals[np.abs(predictions - prediction).argpartition(count)[:count]]
        rank = math.floor((len(residuals) + 1) * (1 - confidence) / 2 + 1e-9)
        if rank < 1:
            return -math.inf, math.inf
        low, high = np.partition(residuals, [rank - 1, -rank])[[rank - 1, -rank]].tolist()
        return prediction + min(low, 0.0) * spread, prediction + max(high, 0.0) * spread
