"""The learning loops over rows. A single call and a mini-batch run the same machine code.

A loop takes the `State`, the update rule's own, `rows` of shape (n, members, d), `feedback` of
shape (n, 4), and the row to start from. It runs until Python has work to do, and returns the next
row and that work. Work that follows a row is also noted in `State.owed`, so an exception on the way
back cannot lose it.

A loop is put together from one rule, miner and vote, so a first run compiles nothing that it does
not use.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from .. import _tuning as tuning
from .._encoder.scaler import observe
from .._kernels import state as codes
from .._kernels.linalg import copy, same_row
from .._kernels.numba_ext.jit import call, kernel
from .._kernels.state import EXACT, ITEM, OBSERVED, TRIPLET, UNLABELLED, Floats, State
from .._memory.change import record_error
from .._memory.samples import is_blank_row, store_sample
from .._memory.scan import EVERY_ROW
from .._metric.rules.feedback.choice import finish_round, pose_page, pose_pair
from .._metric.rules.feedback.queries import follow_query
from .._metric.rules.mining import Mine
from .._metric.rules.steps import relative_weight

_Stop = tuple[int, int]
Loop = Callable[[State, Any, Floats, Floats, int], _Stop]
# The columns of `feedback`. GOAL is a sample's target, an exact distance, or the number of a page's
# results that were clicked, which come first. A pair with a verdict has none, so the loop writes
# its distance there, as it was before the step.
FEEDBACK = KIND, GOAL, WEIGHT, ROLE = range(4)


@functools.cache
def constraints_loop(learn: Callable[..., int]) -> Loop:
    """Make the loop that learns from pairs, triplets or pages, or only observes rows."""

    @kernel
    def loop(state: State, rule: Any, rows: Floats, feedback: Floats, start: int) -> _Stop:
        given = state.feedback
        for i in range(start, len(rows)):
            anchor, shown, kind = rows[i, 0], rows[i, 1:], int(feedback[i, KIND])
            goal, weight, role = feedback[i, GOAL], feedback[i, WEIGHT], int(feedback[i, ROLE])
            is_inert = kind <= TRIPLET and same_row(rows[i, -2], rows[i, -1])
            is_inert &= not state.measure_candidates_at
            if not is_inert and not observe(state.scaler, rows[i]):
                return i, codes.RESCALE
            if kind == OBSERVED:
                continue
            if role != ITEM:
                follow_query(given.queries, state.scaler, anchor, role, given.anchor)
                anchor = given.anchor
            if state.steps.adaptive:
                weight = relative_weight(state.steps, weight)
            if state.measure_candidates_at:
                call(state.measure_candidates_at, (state, len(shown)))
            if kind >= TRIPLET:
                c = pose_page(state, anchor, shown, max(int(goal), 1), weight * (not is_inert))
            else:
                c = pose_pair(state, anchor, shown[0], kind, goal, weight, is_inert)
                feedback[i, GOAL] = goal if kind == EXACT else given.distances[0]
            if state.learn_candidates_at:
                call(state.learn_candidates_at, (state, len(shown), c, weight))
            state.owed = learn(state, rule, c, shown) | finish_round(state)
            if state.owed:
                return i + 1, state.owed
        return len(rows), 0

    return loop


@functools.cache
def samples_loop(grade: Callable[..., float], mine: Mine) -> Loop:
    """Make the loop that predicts each labelled row, stores it, and learns from it."""

    @kernel
    def loop(state: State, rule: Any, rows: Floats, feedback: Floats, start: int) -> _Stop:
        memory = state.memory
        for i in range(start, len(rows)):
            row, target = rows[i, 0], feedback[i, GOAL]
            if state.keep_terms_at and state.terms.words[state.terms.starts[state.terms.count]]:
                memory.blank_run = 0  # a row that has terms is no outage
            if memory.managed and memory.blank_run >= tuning.MOST_BLANKS and is_blank_row(row):
                continue  # an outage
            if memory.count == len(memory.rows) < memory.room:
                return i, codes.GROW
            if not observe(state.scaler, rows[i]):
                return i, codes.RESCALE
            error, is_labelled = math.nan, feedback[i, WEIGHT] > UNLABELLED
            delay = state.vote.delay if is_labelled else EVERY_ROW
            prediction = call(state.predict_at, (state, row, delay))
            if is_labelled:
                weight = relative_weight(state.steps, feedback[i, WEIGHT])
                error = grade(state, prediction, target, weight)
            chance = 0.5 if state.targets.continuous else 1.0
            due = record_error(state.monitor, memory.samples_seen, error, chance)
            slot = store_sample(state, row, target, feedback[i, WEIGHT])
            state.metric.age += is_labelled
            due |= codes.TICK if memory.samples_seen % codes.TICK_EVERY == 0 else 0
            state.miner.count = 0
            state.owed = due | (mine(state, rule, slot) if is_labelled else 0)
            if state.keep_terms_at:
                call(state.keep_terms_at, (state, slot))
            if state.owed:
                return i + 1, state.owed
        return len(rows), 0

    return loop


@kernel
def predictions_loop(state: State, rows: Floats, predictions: Floats, out: Floats) -> None:
    """Predict rows. Copy as many of the vote's probabilities as `out` has room for."""
    for i in range(len(rows)):
        predictions[i] = call(state.predict_at, (state, rows[i], 0))
        copy(state.vote.probabilities[: out.shape[1]], out[i])
