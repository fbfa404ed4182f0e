"""The learning loops over rows. A single call and a mini-batch run the same machine code.

A loop takes the `State`, the update rule's arrays, `rows` of shape (n, members, d), `feedback` of
shape (n, 3) that holds kind, target or goal, and weight, and the row to start from. It runs until
Python has work to do, and returns the next row and that work. Work that follows a row is also noted
in `State.owed`, so an exception on the way back cannot lose it. A pair with a verdict has no goal,
so the loop writes its distance there, as it was before the step.

A loop is put together from one rule, miner and vote, so a sample pays for no dispatch and a
first run compiles nothing that it does not use.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from .._change.monitor import record_error
from .._kernels.linalg import dot, same_row
from .._kernels.numba_ext.jit import kernel
from .._kernels.state import (
    EXACT,
    OBSERVED,
    RESCALE,
    TICK,
    TICK_EVERY,
    TRIPLET,
    UNLABELLED,
    Floats,
    State,
)
from .._memory.storing import is_outage, oldest_slot, store_sample
from .._metric.scaler import observe
from .._rules.feedback.constraints import pose_pair, pose_triplet
from .._rules.feedback.following import relative_weight, work_due
from .._rules.mining.miners import Miner
from .._terms.learning import Loop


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
            if not inert and not observe(state.scaler, members):
                return i, RESCALE
            if kind == OBSERVED:
                continue
            if state.settings.adaptive:
                weight = relative_weight(state.pace, weight)
            if kind == TRIPLET:
                c, renewed = pose_triplet(state, members, weight, inert), False
            else:
                goal = feedback[i, 1]
                c, renewed = pose_pair(state, members[0], members[1], kind, goal, weight, inert)
                if kind != EXACT:
                    images = state.scratch.images
                    feedback[i, 1] = dot(images[0], images[0]) + dot(images[1], images[1])
            due = learn(state, rule, c, members[1], renewed)
            state.owed = due | work_due(state.pace, state.settings.adaptive)
            if state.owed:
                return i + 1, state.owed
        return len(rows), 0

    return loop


@functools.cache
def samples_loop(
    predict: Callable[..., float],
    grade: Callable[..., float],
    mine: Miner,
) -> Loop:
    """Make the loop that predicts each labelled row, stores it, and learns from it."""

    @kernel
    def loop(
        state: State, rule: Any, rows: Floats, feedback: Floats, start: int
    ) -> tuple[int, int]:
        memory = state.memory
        for i in range(start, len(rows)):
            row, target = rows[i, 0], feedback[i, 1]
            if is_outage(memory, row):
                continue
            if not observe(state.scaler, rows[i]):
                return i, RESCALE
            prediction, error, is_labelled = (
                predict(state, row),
                math.nan,
                feedback[i, 2] > UNLABELLED,
            )
            if is_labelled:
                weight = relative_weight(state.pace, feedback[i, 2])
                error = grade(state, prediction, target, weight)
            due = record_error(state.monitor, memory.samples_seen, state.metric.age, error)
            slot = oldest_slot(memory, target)
            store_sample(memory, slot, row, state.scratch.point, target, feedback[i, 2])
            state.metric.age += is_labelled
            due |= TICK if memory.samples_seen % TICK_EVERY == 0 else 0
            state.owed = due | (mine(state, rule, slot) if is_labelled else 0)
            if state.owed:
                return i + 1, state.owed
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
