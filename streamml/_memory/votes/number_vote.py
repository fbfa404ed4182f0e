"""The vote on numbers: a fixed one, or a mixture of local means and local fits.

Each of those is a way to weigh the voters' targets. The mixture starts from the `NEAREST` scheme,
and learns by the absolute error how far to move toward each of the others. A score is how far
another's prediction lies from that scheme's.

Costs are in the absolute error, on 17 sets.
"""

import math

import numpy as np

from ..._base.component import Sizes, array, scalar, scratch
from ..._base.tuned import Tuned
from ..._kernels.linalg import copy, dot, rounding_floor
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats
from ..state import NumberVoteState
from . import local_fits, newton, voters, weighting
from .local_fits import FITS
from .voters import ADAPTIVE, ALL, MEDIAN, NEAREST, RECENT, NeighborSpec, Vote

# The scores, and the weights that they start from: the fits, and then the schemes from ALL on.
FIRST_FIT_WEIGHTS: Tuned[dict[str, float]] = {
    "linear": 0.3,
    "curved": 0.4,
    "all": 0.0,
    "fresh": 0.0,
    "recent": 0.0,
}

TARGET_CLIP: Tuned[int] = 10  # times its usual size, beyond which a value is wild. Halved: the same
MEDIAN_VOTERS: Tuned[int] = 5  # the nearest, by whose median a voter's target is judged to be wild
# In usual misses, where the absolute error is rounded off. Halved: the same.
FIT_SOFTENING: Tuned[float] = 0.3
MISS_MEMORY: Tuned[int] = 300  # predictions that the usual miss and the usual reach span
TARGET_MEMORY: Tuned[int] = 300  # samples that the targets' mean and spread span

# Intervals.
SPREAD_FLOOR: Tuned[float] = 0.05  # in usual misses; a guard, so that no interval is empty
RESIDUALS_KEPT: Tuned[int] = 1000
SIMILAR_RESIDUALS: Tuned[int] = 300  # the fewest that an interval takes, once there are so many
_OUTSIDE = 20  # of the residuals that it takes, at least so many should lie outside it
# The columns of `NumberVote.residuals`. A residual is in units of its prediction's spread.
RESIDUAL_COLUMNS = RESIDUAL, PREDICTION = range(2)


@inline
def _weighted_mean(vote: "NumberVote", weights: Floats) -> float:
    """Return the mean of the voters' targets. It sums differences, so it is exact if they agree."""
    origin = vote.targets[0]
    mass = 0.0
    total = 0.0
    for i in range(vote.found):
        mass += weights[i]
        total += weights[i] * (vote.targets[i] - origin)
    return origin + total / mass if mass else origin  # the weights of far voters can underflow


@inline
def _median(values: Floats) -> float:
    """Return the median of a few values. It counts, since sorting would need memory."""
    lower = math.inf
    upper = math.inf
    for value in values:
        at_most = 0
        for other in values:
            at_most += other <= value  # without a branch, so that the loop is vectorised
        if 2 * at_most >= len(values):
            lower = min(lower, value)
        if 2 * at_most > len(values):
            upper = min(upper, value)
    return (lower + upper) / 2


@inline
def _discount_wild_targets(state: NumberVoteState) -> None:
    """Set the shares to the voters' own weights, or less for a target far from the nearest few."""
    vote = state.vote
    query = state.query
    count = min(MEDIAN_VOTERS, query.near)
    if count % 2 == 0:
        count -= 1  # so that the median is one of them, and not halfway to a wild one
    middle = _median(vote.targets[:count])
    limit = TARGET_CLIP * state.targets.spread or math.inf
    for i in range(vote.found):
        excess = max(1.0, min(abs(vote.targets[i] - middle) / limit, 1e30))
        vote.shares[i] = state.memory.weights[query.nearest[i]] / excess**2


@inline
def _is_unsupported(state: NumberVoteState) -> bool:
    """Tell whether the mixture leaves the range of neighbours that coincide, and show no slope."""
    vote = state.vote
    query = state.query
    reach = weighting.reach(query)
    rounding = 1e-9 * reach + rounding_floor(query.point)
    if reach - query.distances[query.nearest[0]] > rounding:
        return False
    lowest = math.inf
    highest = -math.inf
    for i in range(query.near):
        lowest = min(lowest, vote.targets[i])
        highest = max(highest, vote.targets[i])
    return not lowest <= _weighted_mean(vote, vote.shares) <= highest


@inline
def _mix(state: NumberVoteState) -> None:
    """Set the scores, and the voters' shares in the mixture."""
    vote = state.vote
    _discount_wild_targets(state)
    weighting.weigh_voters(state)
    local_fits.fit_neighbors(state)

    base = vote.schemes[NEAREST]
    base_prediction = _weighted_mean(vote, base)
    copy(base, vote.shares)
    for k in range(len(vote.weights)):
        other = vote.fits[k] if k < FITS else vote.schemes[ALL + k - FITS]
        vote.scores[k] = _weighted_mean(vote, other) - base_prediction
        for i in range(vote.found):
            vote.shares[i] += vote.weights[k] * (other[i] - base[i])
    if _is_unsupported(state):
        copy(vote.schemes[ALL], vote.shares)


@inline
def _expected_miss(state: NumberVoteState, prediction: float) -> float:
    """Return the voters' spread around a prediction, and more for a query far from them."""
    vote = state.vote
    query = state.query
    # The mixture's shares may be negative.
    weights = vote.schemes[ALL] if vote.weighting == ADAPTIVE else vote.shares
    mass = 0.0
    deviations = 0.0
    for i in range(vote.found):
        mass += weights[i]
        deviations += weights[i] * abs(vote.targets[i] - prediction)
    spread = deviations / mass + SPREAD_FLOOR * vote.usual_miss
    remoteness = query.distances[query.nearest[0]] / (vote.usual_reach or math.inf)
    return spread * math.sqrt(1 + remoteness)


@inline
def decide_number(state: NumberVoteState) -> float:
    """Return the prediction, and leave in the vote the size of the error to expect."""
    vote = state.vote
    for i in range(vote.found):
        vote.targets[i] = state.memory.targets[state.query.nearest[i]]
    if vote.weighting == ADAPTIVE:
        _mix(state)
    else:
        weighting.set_fixed_shares(state)
    if vote.weighting == MEDIAN:
        prediction = _median(vote.targets[: vote.found])
    else:
        prediction = _weighted_mean(vote, vote.shares)
    vote.spread = _expected_miss(state, prediction)
    return prediction


@inline
def _add_absolute_loss(vote: "NumberVote", residual: float, weight: float) -> None:
    """Add the gradient of the absolute error, and the Hessian of reweighted least squares."""
    scores = vote.scores
    scaled = vote.column
    # Work in usual misses, or in a larger unit if the scores are wild.
    unit = max(vote.usual_miss, math.sqrt(dot(scores, scores)) / TARGET_CLIP)
    weight /= abs(residual) / unit + FIT_SOFTENING
    for k in range(len(scores)):
        scaled[k] = scores[k] / unit
        vote.gradient[k] -= weight * residual / unit * scaled[k]
    newton.add_curvature(vote, scaled, weight)


@inline
def _scheme_loss(vote: "NumberVote", scheme: int, target: float) -> float:
    """Return by how many usual misses one scheme alone would have missed."""
    miss = abs(_weighted_mean(vote, vote.schemes[scheme]) - target)
    return min(miss / vote.usual_miss, TARGET_CLIP)


@inline
def _clipped_mean(mean: float, size: float, count: int) -> float:
    """Return a running mean after one more size, which is clipped if it is wild."""
    if mean > 0:
        size = min(size, TARGET_CLIP * mean)
    return mean + (size - mean) / count


@inline
def grade_number(
    state: NumberVoteState, prediction: float, target: float, weight: float, is_repeat: bool
) -> float:
    """Learn from the prediction just made, and return its error in [0, 1], or NaN without one.

    A miss as large as the targets' spread, which is that of a guess, has the error 0.5.
    """
    targets = state.targets
    vote = state.vote
    if math.isnan(prediction):
        targets.mean = target
        return math.nan
    residual = target - prediction
    is_adaptive = vote.weighting == ADAPTIVE
    if is_repeat:
        if is_adaptive and vote.usual_miss > 1e-100:
            _add_absolute_loss(vote, residual, weight)
        return math.nan
    miss = abs(residual)
    error = miss / (miss + targets.spread) if miss > 0 else 0.0

    logged = vote.residuals[vote.graded % len(vote.residuals)]
    logged[RESIDUAL] = residual / max(vote.spread, 1e-100)
    logged[PREDICTION] = prediction
    misses = min(vote.graded + 1, MISS_MEMORY)
    vote.usual_miss = _clipped_mean(vote.usual_miss, miss, misses)
    reach = weighting.reach(state.query)
    if reach > rounding_floor(state.query.point):  # copies of a row say nothing of what is far
        vote.usual_reach = _clipped_mean(vote.usual_reach, reach, misses)

    if is_adaptive and vote.usual_miss > 1e-100:
        _add_absolute_loss(vote, residual, weight)
        recent_loss = _scheme_loss(vote, RECENT, target)
        whole_loss = _scheme_loss(vote, ALL, target)
        voters.follow_spans(vote, recent_loss, whole_loss)
    voters.follow_score(vote, miss)
    if is_adaptive and vote.graded % newton.NEWTON_EVERY == 0:
        newton.newton_step(vote, 0, 0)  # any weight may be negative

    deviation = target - targets.mean
    limit = TARGET_CLIP * targets.spread or math.inf
    samples = min(state.memory.count + 1, TARGET_MEMORY)
    targets.mean += max(-limit, min(deviation, limit)) / samples
    targets.spread = _clipped_mean(targets.spread, abs(deviation), samples)
    return error


class NumberVote(Vote):
    """The vote on continuous targets, and its latest residuals."""

    usual_miss = scalar(0.0, low=0)  # the size of a residual
    usual_reach = scalar(0.0, low=0)  # the distance of a query's last neighbour
    residuals = array(float, f"residuals {len(RESIDUAL_COLUMNS)}", may_be_empty=False)  # a ring
    # The last prediction.
    spread = scalar(0.0, saved=False)  # the size of the error to expect
    targets = scratch(float, "voters")
    scores = scratch(float, "scores")
    fits = scratch(float, f"{FITS} voters")
    offsets = scratch(float, "fitted r")  # of the query from each neighbour
    covariances = scratch(float, f"{FITS} fitted fitted")

    FIRST_WEIGHTS = FIRST_FIT_WEIGHTS
    decide = staticmethod(decide_number)
    grade = staticmethod(grade_number)

    def __init__(self) -> None:
        super().__init__(residuals=RESIDUALS_KEPT)

    def serve(self, spec: NeighborSpec, slots: int, classes: int) -> Sizes:
        """Also ask for room for the local fits."""
        sizes = super().serve(spec, slots, classes)
        return sizes | {"fitted": min(local_fits.MOST_FITTED, self.neighbors)}

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return conformal bounds around the last prediction, or infinite ones if it is early."""
        residuals = self._similar_residuals(confidence)
        rank = math.floor((len(residuals) + 1) * (1 - confidence) / 2 + 1e-9)
        if rank < 1:
            return -math.inf, math.inf
        ends = [rank - 1, -rank]
        low, high = np.partition(residuals, ends)[ends].tolist()
        spread = max(self.spread, 1e-100)
        # The interval always holds the prediction.
        return self.prediction + min(low, 0.0) * spread, self.prediction + max(high, 0.0) * spread

    def _similar_residuals(self, confidence: float) -> Floats:
        """Return the residuals of the predictions that were nearest to the last one."""
        logged = self.residuals[: self.graded]
        count = max(SIMILAR_RESIDUALS, round(_OUTSIDE / max(1 - confidence, 1e-9)))
        if count >= len(logged):
            return logged[:, RESIDUAL]
        gaps = np.abs(logged[:, PREDICTION] - self.prediction)
        return logged[gaps.argpartition(count)[:count], RESIDUAL]
