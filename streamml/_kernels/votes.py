"""Finding a row's voters in the window, and what the votes on classes and on numbers share.

A vote is two functions. `decide(state)` predicts from the voters in the scratch, and sets their
shares. `grade(state, prediction, target, weight)` learns from the outcome, and returns an error
in [0, 1].
A *ballot* is one way to weigh the voters; its weights sum to one.
"""

import functools
import math
from collections.abc import Callable

from .. import _tuning as tuning
from .metric import copy, difference, embed, rounding_floor, same_row
from .numba_ext.jit import inline, kernel
from .search import scan_memory, select_many
from .state import ADAPTIVE, INVERSE_DISTANCE, LATEST, Floats, State

NEAREST, SOME, ALL, SHARP, FRESH, FRESHEST, SHORT, LONG = range(8)  # the ballots
_SHARPNESS, _AGEING = (0.5, 1.0, 3.0), (0.0, 0.5, 1.5)  # the nine votes that format 1 chose among
_SPANS, _SPAN_VOTERS = (
    (tuning.SHORT_SPAN, tuning.LONG_SPAN),
    (tuning.SHORT_VOTERS, tuning.LONG_VOTERS),
)


@kernel
def measure(state: State, row: Floats) -> None:
    """Embed a row, and measure its distance from every stored sample."""
    metric, scratch, centre = state.metric, state.scratch, state.metric.scaler.centre
    scratch.meta[0].version, scratch.meta[0].near = -1, 0
    difference(row, centre, centre, metric.scaler.inverse_scale, scratch.wide)
    embed(metric.meta[0].geometry, metric.factor, scratch.wide, scratch.point)
    scan_memory(state)
    for slot in range(min(state.memory.meta[0].count, len(scratch.term_distances))):
        scratch.distances[slot] += scratch.term_distances[slot]


@inline
def _gather_latest(state: State) -> None:
    """List the distances of the latest samples, newest first; infinity if one is gone."""
    memory, scratch, meta = state.memory, state.scratch, state.memory.meta[0]
    newest, count = meta.samples - 1, meta.count
    for age in range(len(scratch.latest)):
        slot, stamp = memory.latest[(newest - age) & (LATEST - 1)], newest - age
        is_there = (memory.stamps[slot] == stamp) & (slot < count)
        scratch.latest[age] = scratch.distances[slot] if is_there else math.inf


@functools.cache
def predictor(decide: Callable[[State], float]) -> Callable[[State, Floats], float]:
    """Make the kernel that predicts a row's target, or returns NaN if the window is empty.

    The scratch keeps the search, so learning the same row next does not scan again.
    """

    @kernel
    def predict(state: State, row: Floats) -> float:
        memory, scratch, vote = state.memory, state.scratch, state.vote.meta[0]
        asked, meta, version = scratch.meta[0], memory.meta[0], state.metric.meta[0].version
        is_current = asked.version == version and asked.samples == meta.samples
        if is_current and same_row(row, scratch.asked):
            return asked.prediction
        copy(row, scratch.asked)
        measure(state, row)
        near = found = 0
        for search in range(1 + 2 * vote.spans):  # the whole window, and then each span
            distances, count, order, wanted = (
                scratch.distances,
                meta.count,
                memory.stamps,
                vote.neighbors,
            )
            if search:
                distances, order = scratch.latest, scratch.newest_first
                count, wanted = _SPANS[search - 1], _SPAN_VOTERS[search - 1]
            if search == 1:
                _gather_latest(state)
            out = scratch.nearest[found : found + wanted]
            taken = select_many(distances, count, order, scratch, out)
            if not search:
                near = wanted = taken
            for i in range(wanted if search else 0):  # if a span has too few, the nearest stand in
                latest = (meta.samples - 1 - out[i]) & (LATEST - 1)
                out[i] = memory.latest[latest] if i < taken else scratch.nearest[0]
            found += wanted
            if not near:
                break
        asked.version, asked.samples, asked.near, asked.found = version, meta.samples, near, found
        asked.prediction = decide(state) if near else math.nan
        return asked.prediction

    return predict


@inline
def _normalise(weights: Floats, count: int) -> None:
    total = 0.0
    for i in range(count):
        total += weights[i]
    scale = 1 / total if total > 1e-300 else 0.0
    for i in range(count):
        weights[i] *= scale


@inline
def set_fixed_shares(state: State) -> None:
    """Weigh the neighbours alike, or by inverse distance, or as a model from format 1 did."""
    memory, scratch, vote = state.memory, state.scratch, state.vote.meta[0]
    distances, floor = scratch.distances, rounding_floor(scratch.point)
    for i in range(scratch.meta[0].found):
        slot = scratch.nearest[i]
        closeness = (distances[scratch.nearest[0]] + floor) / (distances[slot] + floor)
        scratch.shares[i] = memory.weights[slot]
        if vote.weighting == INVERSE_DISTANCE:
            scratch.shares[i] *= math.sqrt(closeness)
        elif vote.weighting == ADAPTIVE:
            age, choice = memory.meta[0].samples - memory.stamps[slot], vote.inherited - 1
            scratch.shares[i] *= closeness ** _SHARPNESS[choice % 3] / age ** _AGEING[choice // 3]


@inline
def softening(state: State) -> float:
    """Return what is added to each distance, so that an exact duplicate is not all that counts."""
    scratch = state.scratch
    last = scratch.distances[scratch.nearest[scratch.meta[0].near - 1]]
    return tuning.VOTE_SOFTENING * last + rounding_floor(scratch.point)


@inline
def fill_ballots(state: State) -> None:
    """Weigh the voters in each way. Without voters of their own, the spans take the nearest."""
    memory, scratch, asked = state.memory, state.scratch, state.scratch.meta[0]
    ballots, added, near = scratch.ballots, softening(state), asked.near
    least = scratch.distances[scratch.nearest[0]] + added
    for i in range(asked.found):
        slot = scratch.nearest[i]
        scratch.closeness[i] = close = least / (scratch.distances[slot] + added)
        weight, fresh = (
            memory.weights[slot],
            1 / math.sqrt(memory.meta[0].samples - memory.stamps[slot]),
        )
        counted, sharp = weight * (i < near), close * close * close
        ballots[NEAREST, i] = counted * math.sqrt(close) * (i < tuning.USUAL_NEIGHBORS)
        ballots[SOME, i] = counted * close * (i < tuning.SOME_NEIGHBORS)
        ballots[ALL, i] = counted
        ballots[SHARP, i] = counted * sharp
        ballots[FRESH, i] = counted * close * fresh
        ballots[FRESHEST, i] = weight * sharp * fresh * fresh * fresh
        is_short = near <= i < near + tuning.SHORT_VOTERS
        ballots[SHORT, i] = weight * close * (is_short or near == asked.found)
        ballots[LONG, i] = weight * close * (i >= near + tuning.SHORT_VOTERS or near == asked.found)
    for ballot in range(len(ballots)):
        _normalise(ballots[ballot], asked.found)


@inline
def follow_spans(state: State, short: float, long: float, whole: float) -> None:
    """Note the losses of the spans' ballots, and use a shorter span if it is clearly better."""
    meta = state.vote.meta[0]
    share = 1 / min(meta.graded + 1, tuning.SPAN_MEMORY)
    meta.short_loss += share * (short - meta.short_loss)
    meta.long_loss += share * (long - meta.long_loss)
    meta.whole_loss += share * (whole - meta.whole_loss)
    meta.span = tuning.LONG_SPAN if meta.long_loss < tuning.LONG_LEAD * meta.whole_loss else 0
    if meta.short_loss < tuning.SHORT_LEAD * min(meta.long_loss, meta.whole_loss):
        meta.span = tuning.SHORT_SPAN
    if 2 * meta.span > state.memory.meta[0].count:
        meta.span = 0


@inline
def follow_score(state: State, score: float) -> bool:
    """Note a hit or an error. Tell if a Newton step is due."""
    meta = state.vote.meta[0]
    meta.graded += 1
    meta.score += (score - meta.score) / min(meta.graded, tuning.SCORE_MEMORY)
    return meta.graded % tuning.NEWTON_EVERY == 0
