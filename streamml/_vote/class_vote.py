"""The vote on classes: a fixed one, or a softmax of scores that learns by the log loss.

A class's scores are its share of each ballot, the logarithms of four of those, the closeness of its
nearest sample and of its local centre, and its share of the window. All classes have the same
weight for a score. Each also has a bias of its own, and a slope on how crowded the query's
neighbourhood is.
"""

import math
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Sizes, array, require, scalar
from .._change.monitor import is_burst
from .._kernels.linalg import TINY, clear, dot
from .._kernels.numba_ext.jit import inline
from .._kernels.numba_ext.simd import LANES
from .._kernels.search import nearest_of_class
from .._kernels.state import ADAPTIVE, BALLOTS, BINS, TICK_EVERY, Floats, State
from .base import Vote
from .newton import add_curvature, newton_step
from .voters import (
    ALL,
    FRESH,
    LONG,
    NEAREST,
    SHORT,
    SOME,
    fill_ballots,
    follow_score,
    follow_spans,
    set_fixed_shares,
    softening,
)

_LOGGED = (NEAREST, ALL, FRESH, SHORT)
_CLOSEST, _CENTRE, _COMMON = range(BALLOTS + len(_LOGGED), BALLOTS + len(_LOGGED) + 3)
_BIAS, _SLOPE, _MASS = 0, 1, 2  # columns of the table; each term's mass is _MASS further on
_NEGLIGIBLE = 0.005  # a chance below which a class adds nothing to the Hessian


@inline
def _tally(state: State) -> int:
    """Make the chances the fixed vote's shares; return the heaviest class, the nearest if tied."""
    scratch, targets, chances = state.scratch, state.memory.targets, state.scratch.chances
    set_fixed_shares(state)
    clear(chances[: state.memory.classes])
    best, total = int(targets[scratch.nearest[0]]), 0.0
    for i in range(scratch.found):
        chances[int(targets[scratch.nearest[i]])] += scratch.shares[i]
        total += scratch.shares[i]
    for i in range(scratch.found):
        code = int(targets[scratch.nearest[i]])
        best = code if chances[code] > chances[best] else best
    for code in range(state.memory.classes):
        chances[code] /= total
    return best


@inline
def _to_local_centre(state: State, code: int) -> float:
    """Return the distance to the weighted mean of a class's nearest few."""
    memory, scratch, centre = (
        state.memory,
        state.scratch,
        state.scratch.wide[: len(state.scratch.point)],
    )
    mass, taken, terms = 0.0, 0, 0.0
    clear(centre)
    for i in range(scratch.near):
        slot = scratch.nearest[i]
        if memory.targets[slot] == code and taken < tuning.CENTRE_NEIGHBORS:
            weight = scratch.ballots[ALL, i] * scratch.closeness[i]
            mass, taken, block = mass + weight, taken + 1, memory.blocks[slot // LANES]
            for k in range(len(centre)):
                centre[k] += weight * (block[k, slot % LANES] - scratch.point[k])
            if len(scratch.term_distances):  # terms have no embedding, so take their mean distance
                terms += weight * scratch.term_distances[slot]
    return (dot(centre, centre) + terms * mass) / max(mass * mass, TINY)


@inline
def _score_classes(state: State) -> None:
    """Fill in each stored class's scores."""
    memory, scratch, meta, asked = (
        state.memory,
        state.scratch,
        state.memory,
        state.scratch,
    )
    scores, vote = scratch.scores, state.vote
    for code in range(meta.classes):
        clear(scores[code])
    for i in range(asked.found):
        own = scores[int(memory.targets[scratch.nearest[i]])]
        own[_CLOSEST] = max(own[_CLOSEST], scratch.closeness[i], 1e-6)
        for ballot in range(BALLOTS):
            own[ballot] += scratch.ballots[ballot, i]
    added = softening(state)
    least = scratch.distances[scratch.nearest[0]] + added
    beyond = math.log(0.5 * scratch.closeness[asked.near - 1])
    for code in range(meta.classes):
        own = scores[code]
        if not memory.class_counts[code]:
            continue
        own[_COMMON] = math.log(memory.class_counts[code] / meta.count)
        if not own[_CLOSEST] and meta.classes_stored <= tuning.MOST_LOOKED_UP and vote.spans:
            far = nearest_of_class(
                scratch.distances, meta.count, memory.targets, code, scratch.lanes
            )
            own[_CLOSEST] = max(least / (far + added), 1e-6)
        own[_CLOSEST] = own[_CENTRE] = math.log(own[_CLOSEST]) if own[_CLOSEST] else beyond
        if own[ALL]:
            own[_CENTRE] = math.log(least / (_to_local_centre(state, code) + added))
        for i in range(len(_LOGGED)):
            share = own[_LOGGED[i]]
            own[BALLOTS + i] = math.log(1 + share / tuning.SHARE_FLOOR) if share else 0.0


@inline
def _softmax(state: State) -> int:
    """Set the chances, and return the likeliest class, which always has a voter."""
    memory, scratch, vote, asked = state.memory, state.scratch, state.vote, state.scratch
    chances, classes, table = scratch.chances, memory.classes, vote.table
    asked.density = math.log(softening(state))
    crowding = _crowding(state)
    for code in range(classes):
        own = table[code, _BIAS] + table[code, _SLOPE] * crowding
        chances[code] = dot(vote.weights, scratch.scores[code]) + own
    best, total = int(memory.targets[scratch.nearest[0]]), 0.0
    for i in range(asked.found):
        code = int(memory.targets[scratch.nearest[i]])
        best = code if chances[code] > chances[best] else best
    top = chances[best]
    for code in range(classes):
        gap = 0.0 if code == best else min(chances[code] - top, -1e-9)
        chances[code] = math.exp(max(gap, -30.0)) if memory.class_counts[code] else 0.0
        total += chances[code]
    for code in range(classes):
        chances[code] /= total
    return best


@inline
def _crowding(state: State) -> float:
    meta = state.vote
    gap = state.scratch.density - meta.density if meta.graded else 0.0
    return max(-tuning.DENSITY_CLIP, min(gap, tuning.DENSITY_CLIP))


@inline
def decide_class(state: State) -> float:
    """Return the likeliest class, and leave every class's chance in the scratch."""
    if state.vote.weighting != ADAPTIVE or state.vote.inherited:
        return float(_tally(state))
    fill_ballots(state)
    _score_classes(state)
    return float(_softmax(state))


@inline
def _learn(state: State, truth: int, weight: float) -> None:
    """Add the log loss's gradient and Hessian, and step on each class's own terms."""
    vote, scratch, meta, table = state.vote, state.scratch, state.vote, state.vote.table
    size, classes, crowding = len(vote.weights), state.memory.classes, _crowding(state)
    mean, gap = scratch.square[0, 0], scratch.square[0, 1]
    clear(mean[:size])
    for code in range(classes):
        for k in range(size):
            mean[k] += scratch.chances[code] * scratch.scores[code, k]
    for code in range(classes):
        chance = scratch.chances[code]
        if chance < _NEGLIGIBLE and code != truth:
            continue
        for k in range(size):
            gap[k] = mean[k] - scratch.scores[code, k]
            vote.gradient[k] += weight * gap[k] * (code == truth)
        add_curvature(vote, gap, weight * max(chance, _NEGLIGIBLE))
        for term in range(2):
            slope = weight * (chance - (code == truth)) * (crowding if term == _SLOPE else 1.0)
            mass = table[code, _MASS + term] * (1 - 1 / tuning.CLASS_MEMORY) + slope * slope
            table[code, _MASS + term] = mass
            table[code, term] -= (
                tuning.CLASS_RATE * slope / math.sqrt(mass + tuning.CLASS_FIRST_MASS)
            )
    gap_now = scratch.density - meta.density
    meta.density += (
        gap_now if not meta.graded else crowding / min(meta.graded + 1, tuning.DENSITY_MEMORY)
    )


@inline
def grade_class(state: State, prediction: float, target: float, weight: float) -> float:
    """Learn from the prediction just made. The first sample of a class says nothing of it."""
    vote, hit = state.vote, 1.0 * (prediction == target)
    if prediction != prediction:
        return math.nan
    chance = state.scratch.chances[int(prediction)]
    tally = vote.bins[min(int(chance * BINS), BINS - 1)]
    tally[0], tally[1], tally[2] = tally[0] + 1, tally[1] + chance, tally[2] + hit
    is_known = state.memory.class_counts[int(target)] > 0
    is_learned = vote.weighting == ADAPTIVE and not vote.inherited
    vote.inherited = 0
    if is_learned and is_known and not is_burst(state.monitor):
        own = state.scratch.scores[int(target)]
        follow_spans(state, (1 - own[SHORT]) ** 2, (1 - own[LONG]) ** 2, (1 - own[SOME]) ** 2)
        _learn(state, int(target), weight)
    if follow_score(state, hit):
        for i in range(BINS):
            for k in range(3):
                vote.bins[i, k] *= 1 - tuning.NEWTON_EVERY / tuning.RELIABILITY_MEMORY
        if is_learned:
            newton_step(state)
    return 1 - hit if is_known else math.nan


class ClassVote(Vote):
    """The vote on classes."""

    density = scalar(0.0)  # the usual logarithm of the softening
    table = array(float, "known 4")  # each class's own terms

    FIRST_WEIGHTS = tuning.FIRST_CLASS_WEIGHTS
    decide, grade = staticmethod(decide_class), staticmethod(grade_class)

    def saved(self) -> dict[str, Any]:
        used = np.flatnonzero(self.table.any(axis=1)).max(initial=-1) + 1  # the rest is spare room
        return super().saved() | {"table": self.table[:used].copy()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require((self.table[:, 2:] >= 0).all(), "a sum of squares is negative")

    def make_room(self, classes: int) -> int:
        if len(self.table) < classes + TICK_EVERY:
            rows = classes + classes // 4 + 2 * TICK_EVERY
            self.table = np.pad(self.table, [(0, rows - len(self.table)), (0, 0)])
        return len(self.table)

    def keep_classes(self, codes: Floats) -> None:
        self.table = self.table[codes.astype(int)]
