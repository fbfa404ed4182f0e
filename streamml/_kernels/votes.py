"""Finding a row's neighbours in the window, and turning them into a prediction.

A vote is two functions. `decide(state)` predicts from the neighbours in the scratch.
`grade(state, prediction, target)` learns from the outcome, and returns an error in [0, 1].
"""

import functools
import math
from collections.abc import Callable

from .. import _tuning as tuning
from .metric import copy, difference, embed, rounding_floor, same_row
from .numba_ext.jit import inline, kernel
from .search import scan_memory, select
from .state import ADAPTIVE, UNIFORM, WEIGHTINGS, Floats, State

# Rows of Scratch.votes. Weighting 3i + j is row _SHARP + j times row _FRESH + i.
_WEIGHT, _SHARP, _FRESH = 0, 1, 4


@functools.cache
def predictor(decide: Callable[[State], float]) -> Callable[[State, Floats], float]:
    """Make the kernel that predicts a row's target, or returns NaN if the window is empty.

    The scratch keeps the search, so learning the same row next does not scan again.
    """

    @kernel
    def predict(state: State, row: Floats) -> float:
        metric, memory, scratch = state.metric, state.memory, state.scratch
        asked, meta, version = scratch.meta[0], memory.meta[0], metric.meta[0].version
        is_current = asked.version == version and asked.samples == meta.samples
        if is_current and same_row(row, scratch.asked):
            return asked.prediction
        copy(row, scratch.asked)
        centre = metric.scaler.centre
        difference(row, centre, centre, metric.scaler.inverse_scale, scratch.wide)
        embed(metric.meta[0].geometry, metric.factor, scratch.wide, scratch.point)
        scan_memory(state)
        distances = scratch.distances
        asked.found = select(distances, meta.count, memory.stamps, scratch.lanes, scratch.nearest)
        asked.version, asked.samples = version, meta.samples
        asked.prediction = decide(state) if asked.found else math.nan
        return asked.prediction

    return predict


@inline
def _tabulate(state: State) -> None:
    """Note each neighbour's weight by distance^-(1, 2, 6), and by age^-(0, 0.5, 1.5)."""
    memory, scratch = state.memory, state.scratch
    distances, votes, floor = scratch.distances, scratch.votes, rounding_floor(scratch.point)
    for i in range(scratch.meta[0].found):
        slot = scratch.nearest[i]
        closeness = (distances[scratch.nearest[0]] + floor) / (distances[slot] + floor)
        votes[_SHARP, i] = math.sqrt(closeness)
        votes[_SHARP + 1, i] = closeness
        votes[_SHARP + 2, i] = closeness * closeness * closeness
        freshness = 1 / math.sqrt(memory.meta[0].samples - memory.stamps[slot])
        votes[_FRESH, i] = memory.weights[slot]
        votes[_FRESH + 1, i] = memory.weights[slot] * freshness
        votes[_FRESH + 2, i] = memory.weights[slot] * freshness * freshness * freshness


@inline
def _weigh(state: State, weighting: int) -> int:
    """Set the neighbours' weights, and count them. Weighting -1 ignores distance and age."""
    votes, found = state.scratch.votes, state.scratch.meta[0].found
    for i in range(found):
        sharpness = votes[_SHARP + weighting % 3, i] if weighting >= 0 else 1.0
        votes[_WEIGHT, i] = sharpness * votes[_FRESH + (weighting > 2) + (weighting > 5), i]
    return found


@inline
def _heaviest_class(state: State, weighting: int) -> float:
    found, weights = _weigh(state, weighting), state.scratch.votes[_WEIGHT]
    targets, nearest = state.memory.targets, state.scratch.nearest
    best, most = 0, 0.0
    for i in range(found):
        tally = 0.0
        for j in range(i, found):
            tally += weights[j] * (targets[nearest[j]] == targets[nearest[i]])
        if tally > most:
            best, most = i, tally
    return targets[nearest[best]]


@inline
def decide_class(state: State) -> float:
    """Return the heaviest class."""
    _tabulate(state)
    kind, scores = state.vote.meta[0].weighting, state.vote.scores
    weighting = -1 if kind == UNIFORM else 0
    if kind == ADAPTIVE:
        for other in range(1, WEIGHTINGS):
            weighting = other if scores[other] > scores[weighting] else weighting
    return _heaviest_class(state, weighting)


@inline
def grade_class(state: State, prediction: float, target: float) -> float:
    """Score every weighting on the prediction just made."""
    memory, scratch, scores = state.memory, state.scratch, state.vote.scores
    if state.vote.meta[0].weighting == ADAPTIVE and memory.meta[0].count:
        agree = True
        for i in range(scratch.meta[0].found):
            agree &= memory.targets[scratch.nearest[i]] == prediction
        for weighting in range(WEIGHTINGS):
            choice = prediction if agree else _heaviest_class(state, weighting)
            scores[weighting] = tuning.VOTE_MEMORY * scores[weighting] + (choice == target)
    return 1.0 if prediction != target else 0.0


@inline
def decide_mean(state: State) -> float:
    """Return the weighted mean."""
    _tabulate(state)
    found = _weigh(state, -1 if state.vote.meta[0].weighting == UNIFORM else 0)
    weights, mass, mean = state.scratch.votes[_WEIGHT], 0.0, 0.0
    for i in range(found):
        mass += weights[i]
        mean += weights[i] * state.memory.targets[state.scratch.nearest[i]]
    return mean / mass


@inline
def grade_mean(state: State, prediction: float, target: float) -> float:
    """Follow the targets' mean and spread, and measure the miss against that spread."""
    targets, count = state.targets[0], state.memory.meta[0].count
    if count == 0:
        targets.mean = target
        return 1.0
    miss, deviation = abs(prediction - target), target - targets.mean
    error = miss / (miss + targets.spread) if miss > 0 else 0.0
    if targets.spread > 0:
        most = tuning.TARGET_CLIP * targets.spread
        deviation = max(-most, min(deviation, most))
    rate = 1 / min(count + 1, tuning.TARGET_MEMORY)
    targets.mean += rate * deviation
    targets.spread += rate * (abs(deviation) - targets.spread)
    return error
