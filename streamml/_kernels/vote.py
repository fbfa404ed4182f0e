"""Finding a row's neighbours in the window, and turning them into a prediction."""

import math

from .jit import kernel, part
from .metric import copy, difference, embed, rounding_floor, same_row
from .search import scan_window, select
from .state import ADAPTIVE, TICK_EVERY, UNIFORM, VOTE_RULES, Floats, Ints, State, Window

_SCORE_MEMORY = 0.998
_TARGET_MEMORY = 500
# Rows of Scratch.votes. Rule 3i + j weighs by row _SHARP + j times row _FRESH + i.
_WEIGHT, _SHARP, _FRESH = 0, 1, 4


@part
def decide(window: Window, nearest: Ints, continuous: int, rule: int, votes: Floats) -> float:
    """Return the weighted mean, or the heaviest class. Rule -1 ignores distance and age."""
    best, mass, mean = 0, 0.0, 0.0
    for i in range(len(nearest)):
        sharpness = votes[_SHARP + rule % 3, i] if rule >= 0 else 1.0
        votes[_WEIGHT, i] = sharpness * votes[_FRESH + (rule > 2) + (rule > 5), i]
        mass += votes[_WEIGHT, i]
        mean += votes[_WEIGHT, i] * window.targets[nearest[i]]
    if continuous:
        return mean / mass
    most = 0.0
    for i in range(len(nearest)):
        tally = 0.0
        for j in range(i, len(nearest)):
            tally += votes[_WEIGHT, j] * (window.targets[nearest[j]] == window.targets[nearest[i]])
        if tally > most:
            best, most = i, tally
    return window.targets[nearest[best]]


@kernel
def predict(state: State, row: Floats) -> float:
    """Predict the target of `row` from the window, or return NaN if that is empty.

    The scratch keeps the search, so learning the same row next does not scan again.
    """
    metric, window, scratch = state.metric, state.window, state.scratch
    settings, asked, meta = state.settings[0], scratch.meta[0], window.meta[0]
    version, distances, votes = metric.meta[0].version, scratch.distances, scratch.votes
    if asked.version == version and asked.samples == meta.samples and same_row(row, scratch.asked):
        return asked.prediction
    copy(row, scratch.asked)
    difference(row, metric.centre, metric.centre, metric.gain, scratch.wide)
    embed(metric.meta[0].geometry, metric.factor, scratch.wide, scratch.point)
    scan_window(state)
    asked.found = select(distances, meta.count, window.stamps, scratch.lanes, scratch.nearest)
    asked.version, asked.samples, asked.prediction = version, meta.samples, math.nan
    if asked.found == 0:
        return math.nan

    # Tabulate each neighbour's weight by distance^-(1, 2, 6), and by age^-(0, 0.5, 1.5).
    nearest, floor = scratch.nearest[: asked.found], rounding_floor(scratch.point)
    for i in range(len(nearest)):
        slot = nearest[i]
        closeness = (distances[nearest[0]] + floor) / (distances[slot] + floor)
        votes[_SHARP, i] = math.sqrt(closeness)
        votes[_SHARP + 1, i] = closeness
        votes[_SHARP + 2, i] = closeness * closeness * closeness
        freshness = 1 / math.sqrt(meta.samples - window.stamps[slot])
        votes[_FRESH, i] = window.weights[slot]
        votes[_FRESH + 1, i] = window.weights[slot] * freshness
        votes[_FRESH + 2, i] = window.weights[slot] * freshness * freshness * freshness
    rule = -1 if settings.vote == UNIFORM else 0
    if settings.vote == ADAPTIVE:
        for other in range(1, VOTE_RULES):
            rule = other if window.scores[other] > window.scores[rule] else rule
    asked.prediction = decide(window, nearest, settings.continuous, rule, votes)
    return asked.prediction


@part
def grade(state: State, prediction: float, target: float) -> None:
    """Record the error of the prediction just made, and score every voting rule on it."""
    window, scratch, settings = state.window, state.scratch, state.settings[0]
    meta = window.meta[0]
    error = 1.0 if prediction != target else 0.0
    if settings.continuous and meta.count:
        miss, deviation = abs(prediction - target), target - meta.target_mean
        error = miss / (miss + meta.target_spread) if miss > 0 else 0.0
        if meta.target_spread > 0:  # clipped, so that one wild target is soon forgotten
            deviation = max(-10 * meta.target_spread, min(deviation, 10 * meta.target_spread))
        rate = 1 / min(meta.count + 1, _TARGET_MEMORY)
        meta.target_mean += rate * deviation
        meta.target_spread += rate * (abs(deviation) - meta.target_spread)
    elif settings.continuous:
        meta.target_mean = target
    elif settings.vote == ADAPTIVE and meta.count:
        nearest = scratch.nearest[: scratch.meta[0].found]
        agree = True
        for i in range(len(nearest)):
            agree &= window.targets[nearest[i]] == prediction
        for rule in range(VOTE_RULES):
            choice = prediction
            if not agree:
                choice = decide(window, nearest, settings.continuous, rule, scratch.votes)
            window.scores[rule] = _SCORE_MEMORY * window.scores[rule] + (choice == target)
    window.errors[meta.samples % TICK_EVERY] = error
