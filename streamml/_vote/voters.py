"""Finding a row's voters in the window, and what the votes on classes and on numbers share.

A vote is two functions. `decide(state)` predicts from the voters in the scratch, and leaves their
shares or ballots there. `grade(state, prediction, target, weight)` learns from the outcome, and
returns an error in [0, 1].
A *ballot* is one way to weigh the voters; its weights sum to one.
"""

import functools
import math
from collections.abc import Callable

from .. import _tuning as tuning
from .._kernels.linalg import add_up, clear, copy, rounding_floor, same_row
from .._kernels.numba_ext.jit import call, inline, kernel
from .._kernels.search import select, select_many
from .._kernels.state import ADAPTIVE, INVERSE_DISTANCE, LATEST, Floats, Ints, State
from .._memory.scan import measure

NEAREST, SOME, ALL, SHARP, FRESH, FRESHEST, SHORT, LONG = range(8)  # the ballots
_SHARPNESS, _AGEING = (0.5, 1.0, 3.0), (0.0, 0.5, 1.5)  # the nine votes that format 1 chose among
_SPANS, _SPAN_VOTERS = (
    (tuning.SHORT_SPAN, tuning.LONG_SPAN),
    (tuning.SHORT_VOTERS, tuning.LONG_VOTERS),
)


@inline
def _select_latest(state: State, span: int, near: int, out: Ints) -> None:
    """Fill `out` with the nearest of the latest samples, or else with the nearest of all."""
    memory, scratch, meta = state.memory, state.scratch, state.memory
    newest, taken = meta.samples_seen - 1, 0
    for i in range(near):  # they are often among the nearest of all
        out[taken] = scratch.nearest[i]
        taken += newest - memory.stamps[scratch.nearest[i]] < span
        if taken == len(out):
            return
    for age in range(span):
        slot = memory.latest[(newest - age) & (LATEST - 1)]
        is_there = (memory.stamps[slot] == newest - age) & (slot < meta.count)
        scratch.latest[age] = scratch.distances[slot] if is_there else math.inf
    taken = select(scratch.latest, span, scratch.newest_first, scratch.lanes, out)
    for i in range(len(out)):
        out[i] = (
            memory.latest[(newest - out[i]) & (LATEST - 1)] if i < taken else scratch.nearest[0]
        )


@functools.cache
def predictor(decide: Callable[[State], float]) -> Callable[[State, Floats], float]:
    """Make the kernel that predicts a row's target, or returns NaN if the window is empty.

    The scratch keeps the search, so learning the same row next does not scan again.
    """

    @kernel
    def predict(state: State, row: Floats) -> float:
        memory, scratch, vote = state.memory, state.scratch, state.vote
        asked, meta, version = scratch, memory, state.metric.version
        is_current = asked.version == version and asked.samples_seen == meta.samples_seen
        if is_current and not state.code.measure_terms and same_row(row, scratch.asked):
            return asked.prediction
        copy(row, scratch.asked)
        if state.code.measure_terms:
            call(state.code.measure_terms, (state,))
        measure(state, row)
        nearest = scratch.nearest[: vote.neighbors]
        near = found = select_many(scratch.distances, meta.count, memory.stamps, scratch, nearest)
        for span in range(2 * vote.spans * (near > 0)):
            _select_latest(state, _SPANS[span], near, scratch.nearest[found:][: _SPAN_VOTERS[span]])
            found += _SPAN_VOTERS[span]
        asked.version, asked.samples_seen, asked.near, asked.found = (
            version,
            meta.samples_seen,
            near,
            found,
        )
        asked.prediction = decide(state) if near else math.nan
        return asked.prediction

    return predict


@inline
def _normalise(weights: Floats, count: int) -> None:
    total = add_up(weights, count)
    scale = 1 / total if total > 1e-300 else 0.0
    for i in range(count):
        weights[i] *= scale


@inline
def set_fixed_shares(state: State) -> None:
    """Weigh the neighbours alike, or by inverse distance, or as a model from format 1 did."""
    memory, scratch, vote = state.memory, state.scratch, state.vote
    distances, floor = scratch.distances, rounding_floor(scratch.point)
    for i in range(scratch.found):
        slot = scratch.nearest[i]
        closeness = (distances[scratch.nearest[0]] + floor) / (distances[slot] + floor)
        scratch.shares[i] = memory.weights[slot]
        if vote.weighting == INVERSE_DISTANCE:
            scratch.shares[i] *= math.sqrt(closeness)
        elif vote.weighting == ADAPTIVE:
            age, choice = memory.samples_seen - memory.stamps[slot], vote.inherited - 1
            scratch.shares[i] *= closeness ** _SHARPNESS[choice % 3] / age ** _AGEING[choice // 3]


@inline
def softening(state: State) -> float:
    """Return what is added to each distance, so that an exact duplicate is not all that counts."""
    scratch = state.scratch
    last = scratch.distances[scratch.nearest[scratch.near - 1]]
    return tuning.VOTE_SOFTENING * last + rounding_floor(scratch.point)


@inline
def fill_ballots(state: State) -> None:
    """Weigh the voters in each way. Without voters of their own, the spans take the nearest."""
    memory, scratch, asked = state.memory, state.scratch, state.scratch
    ballots, added, near = scratch.ballots, softening(state), asked.near
    least = scratch.distances[scratch.nearest[0]] + added
    found, close, weights, fresh = asked.found, scratch.closeness, ballots[ALL], ballots[FRESH]
    for i in range(found):
        slot = scratch.nearest[i]
        close[i], weights[i] = scratch.distances[slot], memory.weights[slot]
        fresh[i] = memory.samples_seen - memory.stamps[slot]
    for i in range(found):  # short loops without lookups, which the compiler can vectorise
        close[i], fresh[i] = least / (close[i] + added), 1 / math.sqrt(fresh[i])
    for i in range(found):
        ballots[SHARP, i] = weights[i] * close[i] * close[i] * close[i]
        ballots[FRESHEST, i] = ballots[SHARP, i] * fresh[i] * fresh[i] * fresh[i]
    spans = near + tuning.SHORT_VOTERS
    for i in range(found):
        weight = weights[i] * close[i]
        fresh[i] *= weight
        ballots[SOME, i] = weight * (i < tuning.SOME_NEIGHBORS)
        ballots[SHORT, i] = weight * ((near <= i) & (i < spans) | (near == found))
        ballots[LONG, i] = weight * ((i >= spans) | (near == found))
    clear(ballots[NEAREST])
    for i in range(min(tuning.USUAL_NEIGHBORS, near)):
        ballots[NEAREST, i] = weights[i] * math.sqrt(close[i])
    for i in range(near, found):
        ballots[SOME, i] = weights[i] = ballots[SHARP, i] = fresh[i] = 0.0
    for ballot in range(len(ballots)):
        _normalise(ballots[ballot], asked.found)


@inline
def follow_spans(state: State, short: float, long: float, whole: float) -> None:
    """Note the losses of the spans' ballots, and use a shorter span if it is clearly better."""
    meta = state.vote
    share = 1 / min(meta.graded + 1, tuning.SPAN_MEMORY)
    meta.short_loss += share * (short - meta.short_loss)
    meta.long_loss += share * (long - meta.long_loss)
    meta.whole_loss += share * (whole - meta.whole_loss)
    meta.span = tuning.LONG_SPAN if meta.long_loss < tuning.LONG_LEAD * meta.whole_loss else 0
    if meta.short_loss < tuning.SHORT_LEAD * min(meta.long_loss, meta.whole_loss):
        meta.span = tuning.SHORT_SPAN
    if 2 * meta.span > state.memory.count:
        meta.span = 0


@inline
def follow_score(state: State, score: float) -> bool:
    """Note a hit or an error. Tell if a Newton step is due."""
    meta = state.vote
    meta.graded += 1
    meta.score += (score - meta.score) / min(meta.graded, tuning.SCORE_MEMORY)
    return meta.graded % tuning.NEWTON_EVERY == 0
