"""The vote on classes: a fixed one, or a softmax of scores that learns by the log loss.

A class's scores are its share of each scheme, the closeness of its nearest sample and of its local
centre, its share of the window, and its probability under the additive model. All classes have the
same weight for a score.
"""

import math
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base.component import array, scratch
from ..._kernels.linalg import TINY, add_multiple, clear, dot, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..._kernels.state import Floats, State
from ..samples import offset_from
from . import voters
from .additive import average_additive, learn_additive, predict_additive
from .voters import ADAPTIVE, ALL, FRESH, RECENT, SCHEMES, Vote

_CLOSEST, _CENTRE, _COMMON, _ADDITIVE = range(SCHEMES, SCHEMES + 4)
_BINS = 10  # of the probabilities that were given
_BINS_KEPT = 1 - tuning.NEWTON_EVERY / (_BINS * tuning.MEMORY)  # so each spans a running mean


@inline
def _tally(state: State) -> int:
    """Make the probabilities the fixed vote's shares; return the heaviest, the nearest if tied."""
    vote, nearest, targets = state.vote, state.query.nearest, state.memory.targets
    voters.set_fixed_shares(state)
    clear(vote.probabilities)
    best, total = int(targets[nearest[0]]), 0.0
    for i in range(vote.found):
        vote.probabilities[int(targets[nearest[i]])] += vote.shares[i]
        total += vote.shares[i]
    for i in range(vote.found):
        code = int(targets[nearest[i]])
        best = code if vote.probabilities[code] > vote.probabilities[best] else best
    for code in range(state.memory.classes):
        vote.probabilities[code] /= total
    return best


@inline
def _to_local_centre(state: State, code: int) -> float:
    """Return the distance to the weighted mean of a class's nearest few."""
    memory, query, vote, centre = state.memory, state.query, state.vote, state.vote.centre
    mass, taken, terms = 0.0, 0, 0.0
    clear(centre)
    for i in range(query.near):
        slot = query.nearest[i]
        if memory.targets[slot] == code and taken < tuning.USUAL_NEIGHBORS:
            weight = vote.schemes[ALL, i] * vote.closeness[i]
            mass, taken = mass + weight, taken + 1
            offset_from(memory, slot, query.point, state.miner.offset)
            add_multiple(weight, state.miner.offset, centre)
            if len(query.term_distances):  # terms have no embedding, so take their mean distance
                terms += weight * query.term_distances[slot]
    return (dot(centre, centre) + terms * mass) / max(mass * mass, TINY)


@inline
def _score_classes(state: State) -> None:
    """Fill in each stored class's scores."""
    memory, query, vote, scores = state.memory, state.query, state.vote, state.vote.scores
    clear(flat(scores))
    for i in range(vote.found):
        own = scores[int(memory.targets[query.nearest[i]])]
        own[_CLOSEST] = max(own[_CLOSEST], vote.closeness[i], 1e-6)
        for scheme in range(SCHEMES):
            own[scheme] += vote.schemes[scheme, i]
    predict_additive(state.additive, query.standardised, memory.class_counts)
    added = voters.softening(query)
    least = query.distances[query.nearest[0]] + added
    beyond = math.log(0.5 * vote.closeness[query.near - 1])
    for code in range(memory.classes):
        own = scores[code]
        if not memory.class_counts[code]:
            continue
        own[_COMMON] = math.log(memory.class_counts[code] / memory.count)
        own[_ADDITIVE] = math.log(state.additive.probabilities[code] + tuning.SHARE_FLOOR**2)
        own[_CLOSEST] = own[_CENTRE] = math.log(own[_CLOSEST]) if own[_CLOSEST] else beyond
        if own[ALL]:
            own[_CENTRE] = math.log(least / (_to_local_centre(state, code) + added))
            own[ALL] = math.log(1 + own[ALL] / tuning.SHARE_FLOOR)


@inline
def _softmax(state: State) -> int:
    """Set the probabilities, and return the likeliest class, which always has a voter."""
    memory, nearest = state.memory, state.query.nearest
    vote, out = state.vote, state.vote.probabilities
    for code in range(memory.classes):
        out[code] = dot(vote.weights, vote.scores[code])
    best, total = int(memory.targets[nearest[0]]), 0.0
    for i in range(vote.found):
        code = int(memory.targets[nearest[i]])
        best = code if out[code] > out[best] else best
    top = out[best]
    for code in range(memory.classes):
        gap = 0.0 if code == best else min(out[code] - top, -1e-9)
        out[code] = math.exp(max(gap, -30.0)) if memory.class_counts[code] else 0.0
        total += out[code]
    for code in range(memory.classes):
        out[code] /= total
    return best


@inline
def decide_class(state: State) -> float:
    """Return the likeliest class, and leave every class's probability in the vote."""
    if state.vote.weighting != ADAPTIVE:
        return float(_tally(state))
    for i in range(state.vote.found):
        state.vote.shares[i] = state.memory.weights[state.query.nearest[i]]
    voters.weigh_voters(state)
    _score_classes(state)
    return float(_softmax(state))


@inline
def _learn(state: State, truth: int, weight: float) -> None:
    """Add the log loss's gradient and Hessian."""
    vote, classes, size = state.vote, state.memory.classes, len(state.vote.weights)
    mean, gap = vote.square[0], vote.square[1]
    clear(mean)
    for code in range(classes):
        add_multiple(vote.probabilities[code], vote.scores[code], mean)
    for code in range(classes):
        if vote.probabilities[code] >= tuning.NEGLIGIBLE or code == truth:
            for k in range(size):
                gap[k] = mean[k] - vote.scores[code, k]
                vote.gradient[k] += weight * gap[k] * (code == truth)
            voters.add_curvature(
                vote, gap, weight * max(vote.probabilities[code], tuning.NEGLIGIBLE)
            )


@inline
def grade_class(state: State, prediction: float, target: float, weight: float) -> float:
    """Learn from the prediction just made. The first sample of a class says nothing of it."""
    vote, hit, truth = state.vote, 1.0 * (prediction == target), int(target)
    if prediction != prediction:
        return math.nan
    given = vote.probabilities[int(prediction)]
    tally = vote.bins[min(int(given * _BINS), _BINS - 1)]
    tally[0], tally[1], tally[2] = tally[0] + 1, tally[1] + given, tally[2] + hit
    is_known, is_learned = state.memory.class_counts[truth] > 0, vote.weighting == ADAPTIVE
    if is_learned and is_known:
        share = tuning.SHARE_FLOOR * math.expm1(vote.scores[truth, ALL])
        voters.follow_spans(vote, (1 - vote.scores[truth, RECENT]) ** 2, (1 - share) ** 2)
        _learn(state, truth, weight)
        learn_additive(state, truth, weight)
    if voters.follow_score(vote, hit):
        scale(_BINS_KEPT, flat(vote.bins))
        if is_learned:
            voters.newton_step(vote, FRESH, RECENT + 1)  # labels in turn make recency no fault
            average_additive(state.additive)
    return 1 - hit if is_known else math.nan


class ClassVote(Vote):
    """The vote on classes."""

    bins = array(float, f"{_BINS} 3", low=0)  # the count, the probabilities given, and the hits
    scores = scratch(float, "classes scores")
    centre = scratch(float, "r")

    FIRST_WEIGHTS = tuning.FIRST_CLASS_WEIGHTS
    decide, grade = staticmethod(decide_class), staticmethod(grade_class)

    def without_additive(self, is_stored: Any) -> Floats:
        """Return the probabilities that the last prediction would have had by neighbours alone."""
        scores = self.scores[: len(is_stored), :_ADDITIVE] @ self.weights[:_ADDITIVE]
        odds = np.exp(scores - scores[is_stored].max()) * is_stored
        return np.asarray(odds / odds.sum())
