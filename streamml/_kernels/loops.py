"""The learning loops over rows. A single call and a mini-batch run the same machine code.

A loop takes the `State`, the update rule's arrays, `rows` of shape (n, members, d), `feedback` of
shape (n, 3) that holds kind, target or goal, and weight, and the row to start from. It runs until
Python has work to do, and returns the next row and that work. Work that follows a row is also noted
in `State.owed`, so an exception on the way back cannot lose it. A pair with a verdict has no goal,
so the loop writes its distance there, as it was before the step.

A loop is put together from one rule, miner, policy and vote, so a sample pays for no dispatch and a
first run compiles nothing that it does not use.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from .constraints import pose_pair, pose_triplet
from .memory import is_outage, store
from .metric import dot, same_row
from .miners import Miner
from .monitor import record_error
from .numba_ext.jit import kernel
from .pace import relative_weight, work_due
from .scaler import observe
from .state import EXACT, OBSERVED, RESCALE, TICK, TICK_EVERY, TRIPLET, UNLABELLED, Floats, State

Loop = Callable[[Any, Any, Floats, Floats, int], tuple[int, int]]


@functools.cache
def constraints_loop(learn: Callable[..., int]) -> Loop:
    """Make the loop that learns from pairs or triplets, or only observes rows."""

    @kernel
    def loop(
        state: State, rule: Any, rows: Floats, feedback: Floats, start: int
    ) -> tuple[int, int]:
        for i in range(start, len(rows)):
            members, kind, weight = rows[i], int(feedback[i, 0]), feedback[i, 2]
            inert = kind != OBSERVED and same_row(members[-2], members[-1])
            if not inert and not observe(state.metric.scaler, members):
                return i, RESCALE
            if kind == OBSERVED:
                continue
            if state.settings[0].adaptive:
                weight = relative_weight(state.pace.meta[0], weight)
            if kind == TRIPLET:
                c, renewed = pose_triplet(state, members, weight, inert), False
            else:
                goal = feedback[i, 1]
                c, renewed = pose_pair(state, members[0], members[1], kind, goal, weight, inert)
                if kind != EXACT:
                    images = state.scratch.images
                    feedback[i, 1] = dot(images[0], images[0]) + dot(images[1], images[1])
            due = learn(state, rule, c, members[1], renewed)
            state.owed[0] = due | work_due(state.pace.meta[0], state.settings[0].adaptive)
            if state.owed[0]:
                return i + 1, state.owed[0]
        return len(rows), 0

    return loop


@functools.cache
def samples_loop(
    predict: Callable[..., float],
    grade: Callable[..., float],
    place: Callable[..., int],
    mine: Miner,
) -> Loop:
    """Make the loop that predicts each labelled row, stores it, and learns from it."""

    @kernel
    def loop(
        state: State, rule: Any, rows: Floats, feedback: Floats, start: int
    ) -> tuple[int, int]:
        memory, meta = state.memory, state.memory.meta[0]
        for i in range(start, len(rows)):
            row, target = rows[i, 0], feedback[i, 1]
            if is_outage(memory, row):
                continue
            if not observe(state.metric.scaler, rows[i]):
                return i, RESCALE
            prediction, error, is_labelled = (
                predict(state, row),
                math.nan,
                feedback[i, 2] > UNLABELLED,
            )
            if is_labelled:
                weight = relative_weight(state.pace.meta[0], feedback[i, 2])
                error = grade(state, prediction, target, weight)
            due = record_error(state.monitor, meta.samples, state.metric.meta[0].age, error)
            slot = place(memory, target)
            store(memory, slot, row, state.scratch.point, target, feedback[i, 2])
            state.metric.meta[0].age += is_labelled
            due |= TICK if meta.samples % TICK_EVERY == 0 else 0
            state.owed[0] = due | (mine(state, rule, slot) if is_labelled else 0)
            if state.owed[0]:
                return i + 1, state.owed[0]
        return len(rows), 0

    return loop


@functools.cache
def predictions_loop(predict: Callable[..., float]) -> Callable[..., None]:
    """Make the loop that predicts rows, and writes as many of the chances as there is room for."""

    @kernel
    def loop(state: State, rows: Floats, predictions: Floats, chances: Floats) -> None:
        for i in range(len(rows)):
            predictions[i] = predict(state, rows[i])
            for code in range(chances.shape[1]):
                chances[i, code] = state.scratch.chances[code]

    return loop
