"""The vote on classes: a fixed one, or a softmax of scores that learns by the log loss.

Each class gets every score in `FIRST_CLASS_WEIGHTS`. A score has one weight, which all classes
share, so a new class needs no training.
"""

import math
from typing import Any

import numpy as np

from ..._base.component import array, scratch
from ..._base.tuned import Tuned
from ..._kernels.linalg import TINY, add_multiple, clear, dot, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..._kernels.state import Floats
from ..samples import offset_from
from ..state import ClassVoteState
from . import newton, voters, weighting
from .additive import average_additive, learn_additive, predict_additive
from .voters import ADAPTIVE, ALL, FRESH, RECENT, SCHEMES, Vote

# The scores, and the weights that they start from. The schemes come first, in their own order, and
# the additive model comes last.
FIRST_CLASS_WEIGHTS: Tuned[dict[str, float]] = {
    "nearest": 1.0,  # the class's share of each scheme
    "all": 0.3,  # this one as a logarithm, like all the scores after the schemes
    "fresh": 0.5,
    "recent": 0.0,
    "closest": 0.5,  # the closeness of its nearest voter
    "centre": 1.0,  # the closeness of the mean of its nearest few
    "frequency": 0.0,  # its share of the window
    "additive": 0.3,  # its probability under the additive model
}
_CLOSEST = list(FIRST_CLASS_WEIGHTS).index("closest")
_CENTRE = list(FIRST_CLASS_WEIGHTS).index("centre")
_FREQUENCY = list(FIRST_CLASS_WEIGHTS).index("frequency")
_ADDITIVE = list(FIRST_CLASS_WEIGHTS).index("additive")

CENTRE_VOTERS: Tuned[int] = 5  # the nearest of a class, whose mean is its local centre
SHARE_FLOOR: Tuned[float] = 0.03  # keeps the logarithm of a share finite. Halved: within noise
# A wrong class that is less likely adds nothing to the Hessian; a bound on the work.
NEGLIGIBLE_PROBABILITY: Tuned[float] = 0.005
RELIABILITY_MEMORY: Tuned[int] = 1000  # predictions that each bin spans, if all fill alike

# The reliability diagram has bins of the probability that the predicted class was given.
_BINS = 10
BIN_COLUMNS = PREDICTIONS, PROBABILITY_SUM, HITS = range(3)


@inline
def _fixed_vote(state: ClassVoteState) -> int:
    """Set the probabilities to the classes' shares. Return the heaviest, or the nearest if tied."""
    vote = state.vote
    probabilities = vote.probabilities
    nearest = state.query.nearest
    targets = state.memory.targets
    weighting.set_fixed_shares(state)

    clear(probabilities)
    total = 0.0
    for i in range(vote.found):
        probabilities[int(targets[nearest[i]])] += vote.shares[i]
        total += vote.shares[i]
    best = _best_class(state)
    for code in range(state.memory.classes):
        probabilities[code] /= total
    return best


@inline
def _best_class(state: ClassVoteState) -> int:
    """Return the voters' class with the most in `vote.probabilities`, or the nearest if tied."""
    support = state.vote.probabilities
    nearest = state.query.nearest
    targets = state.memory.targets
    best = int(targets[nearest[0]])
    for i in range(state.vote.found):
        code = int(targets[nearest[i]])
        if support[code] > support[best]:
            best = code
    return best


@inline
def _distance_to_centre(state: ClassVoteState, code: int) -> float:
    """Return the query's distance to the weighted mean of a class's nearest few."""
    memory = state.memory
    query = state.query
    vote = state.vote
    taken = 0
    mass = 0.0
    term_distance = 0.0  # terms have no embedding to average, so their mean distance stands in
    clear(vote.centre)
    for i in range(query.near):
        slot = query.nearest[i]
        if memory.targets[slot] == code and taken < CENTRE_VOTERS:
            weight = vote.schemes[ALL, i] * vote.closeness[i]
            taken += 1
            mass += weight
            offset_from(memory, slot, query.point, vote.offset)
            add_multiple(weight, vote.offset, vote.centre)
            if len(query.term_distances):
                term_distance += weight * query.term_distances[slot]
    # Neither sum is divided by the mass yet.
    return (dot(vote.centre, vote.centre) + term_distance * mass) / max(mass * mass, TINY)


@inline
def _score_classes(state: ClassVoteState) -> None:
    """Fill in the scores of each class that has a stored sample."""
    memory = state.memory
    query = state.query
    vote = state.vote
    clear(flat(vote.scores))
    for i in range(vote.found):
        scores = vote.scores[int(memory.targets[query.nearest[i]])]
        scores[_CLOSEST] = max(scores[_CLOSEST], vote.closeness[i], 1e-6)
        for scheme in range(SCHEMES):
            scores[scheme] += vote.schemes[scheme, i]
    predict_additive(state)

    added = weighting.softening(query)
    least = query.distances[query.nearest[0]] + added
    # A class without a voter is taken to lie at twice the distance of the last neighbour.
    beyond = math.log(0.5 * vote.closeness[query.near - 1])
    for code in range(memory.classes):
        if not memory.class_counts[code]:
            continue
        scores = vote.scores[code]
        scores[_FREQUENCY] = math.log(memory.class_counts[code] / memory.count)
        scores[_ADDITIVE] = math.log(state.additive.probabilities[code] + SHARE_FLOOR**2)
        scores[_CLOSEST] = math.log(scores[_CLOSEST]) if scores[_CLOSEST] else beyond
        if scores[ALL]:
            scores[_CENTRE] = math.log(least / (_distance_to_centre(state, code) + added))
            scores[ALL] = math.log(1 + scores[ALL] / SHARE_FLOOR)
        else:
            scores[_CENTRE] = scores[_CLOSEST]


@inline
def _softmax(state: ClassVoteState) -> int:
    """Set the probabilities from the scores. Return the likeliest class, which has a voter."""
    memory = state.memory
    vote = state.vote
    out = vote.probabilities
    for code in range(memory.classes):
        out[code] = dot(vote.weights, vote.scores[code])
    best = _best_class(state)

    best_logit = out[best]
    total = 0.0
    for code in range(memory.classes):
        # Every other class stays strictly below the best, and no stored one falls to zero.
        logit = 0.0 if code == best else min(out[code] - best_logit, -1e-9)
        out[code] = math.exp(max(logit, -30.0)) if memory.class_counts[code] else 0.0
        total += out[code]
    for code in range(memory.classes):
        out[code] /= total
    return best


@inline
def decide_class(state: ClassVoteState) -> float:
    """Return the likeliest class, and leave every class's probability in the vote."""
    vote = state.vote
    if vote.weighting != ADAPTIVE:
        return float(_fixed_vote(state))
    for i in range(vote.found):
        vote.shares[i] = state.memory.weights[state.query.nearest[i]]
    weighting.weigh_voters(state)
    _score_classes(state)
    return float(_softmax(state))


@inline
def _add_log_loss(state: ClassVoteState, truth: int, weight: float) -> None:
    """Add the log loss's gradient and Hessian.

    Under the predicted probabilities, the gradient is the mean of the classes' scores less those of
    the true class, and the Hessian is their covariance.
    """
    vote = state.vote
    classes = state.memory.classes
    mean = vote.square[0]
    deviation = vote.square[1]
    clear(mean)
    for code in range(classes):
        add_multiple(vote.probabilities[code], vote.scores[code], mean)
    for code in range(classes):
        probability = vote.probabilities[code]
        if probability >= NEGLIGIBLE_PROBABILITY or code == truth:
            for k in range(len(mean)):
                deviation[k] = mean[k] - vote.scores[code, k]
            if code == truth:
                add_multiple(weight, deviation, vote.gradient)
            newton.add_curvature(vote, deviation, weight * max(probability, NEGLIGIBLE_PROBABILITY))


@inline
def grade_class(
    state: ClassVoteState, prediction: float, target: float, weight: float, is_repeat: bool
) -> float:
    """Learn from the prediction just made. Return 1 for a miss, and 0 for a hit.

    Return NaN if there was no prediction, if no stored sample had the true class, or for a repeat.
    """
    if math.isnan(prediction):
        return math.nan
    vote = state.vote
    truth = int(target)
    hit = 1.0 if prediction == target else 0.0
    is_known = state.memory.class_counts[truth] > 0
    is_adaptive = vote.weighting == ADAPTIVE

    if is_adaptive and is_known:
        _add_log_loss(state, truth, weight)
        learn_additive(state, truth, weight)
    if is_repeat:
        return math.nan

    probability = vote.probabilities[int(prediction)]
    tally = vote.bins[min(int(probability * _BINS), _BINS - 1)]
    tally[PREDICTIONS] += 1
    tally[PROBABILITY_SUM] += probability
    tally[HITS] += hit

    if is_adaptive and is_known:
        recent_share = vote.scores[truth, RECENT]
        whole_share = SHARE_FLOOR * math.expm1(vote.scores[truth, ALL])  # from its logarithm
        voters.follow_spans(vote, (1 - recent_share) ** 2, (1 - whole_share) ** 2)
    voters.follow_score(vote, hit)

    if vote.graded % newton.NEWTON_EVERY == 0:
        scale(1 - newton.NEWTON_EVERY / (_BINS * RELIABILITY_MEMORY), flat(vote.bins))
        if is_adaptive:
            # Labels that come in turn must not teach that being recent speaks against a class.
            newton.newton_step(vote, FRESH, RECENT + 1)
            average_additive(state.additive)
    return 1 - hit if is_known else math.nan


class ClassVote(Vote):
    """The vote on classes."""

    bins = array(float, f"{_BINS} {len(BIN_COLUMNS)}", low=0)
    scores = scratch(float, "classes scores")
    # The query's offset from one voter, and the weighted sum of those for a class.
    offset = scratch(float, "r")
    centre = scratch(float, "r")

    FIRST_WEIGHTS = FIRST_CLASS_WEIGHTS
    decide = staticmethod(decide_class)
    grade = staticmethod(grade_class)

    def without_additive(self, is_stored: Any) -> Floats:
        """Return the probabilities that the last prediction would have had by neighbours alone."""
        logits = self.scores[: len(is_stored), :_ADDITIVE] @ self.weights[:_ADDITIVE]
        odds = np.exp(logits - logits[is_stored].max()) * is_stored
        return np.asarray(odds / odds.sum())
