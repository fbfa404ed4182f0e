"""The learning loops over rows. A single call and a mini-batch run the same machine code.

A loop takes the `State`, the learner's `Accounts` or `Buffer`, `rows` of shape (n, members, d),
`notes` of shape (n, 3) that hold kind, target and weight, and the row to start from. It runs until
Python has work to do, and returns the next row and that work.

Loops are put together for one learner and one way of mining, so a first run compiles no more.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from . import drift, itml
from .jit import kernel, part
from .lanes import LANES
from .metric import (
    clear,
    copy,
    difference,
    dot,
    embed,
    is_absent,
    observe,
    rounding_floor,
    same_row,
)
from .mining import feature_growth, mine_classes, mine_continuous
from .posing import pose_pair, pose_triplet, shorten_q
from .random import uniform
from .search import offset_from, put
from .state import (
    CALIBRATE,
    DISSIMILAR,
    LOW_RANK,
    MINED,
    OBSERVED,
    SIMILAR,
    TICK,
    TICK_EVERY,
    TRIPLET,
    YOUTH,
    Constraint,
    Floats,
    State,
    Window,
)
from .vote import grade, predict

Loop = Callable[[Any, Any, Floats, Floats, int], tuple[int, int]]

# A young metric takes steps up to twice as large, and mines up to _REPLAYS more anchors a sample
# from the window, which is still cheap to scan then.
_BOOST_HALF_LIFE = 300
_REPLAYS = 2.0


@functools.cache
def constraints_loop(is_drift: bool) -> Loop:
    """Make the loop that learns from pairs or triplets, or only observes rows."""
    learn: Callable[..., int] = drift.posed_round if is_drift else itml.posed_round

    @kernel
    def loop(state: State, own: Any, rows: Floats, notes: Floats, start: int) -> tuple[int, int]:
        for i in range(start, len(rows)):
            members, kind = rows[i], int(notes[i, 0])
            inert = kind != OBSERVED and same_row(members[-2], members[-1])
            if not inert and not observe(state.metric, members):
                return i, CALIBRATE
            if kind == OBSERVED:
                continue
            if kind == TRIPLET:
                c, renewed = pose_triplet(state, members, notes[i, 2], inert)
            else:
                c, renewed = pose_pair(
                    state, members[0], members[1], kind, notes[i, 1], notes[i, 2], inert
                )
            due = learn(state, own, c, members[1], renewed)
            if due:
                return i + 1, due
        return len(rows), 0

    return loop


@part
def _append(window: Window, row: Floats, point: Floats, target: float, weight: float) -> int:
    """Store a row in place of the oldest, and return its slot."""
    meta = window.meta[0]
    slot = meta.head
    copy(row, window.rows[slot])
    put(window.blocks, slot, point)
    window.targets[slot], window.weights[slot], window.stamps[slot] = target, weight, meta.samples
    meta.head = (slot + 1) % meta.size
    meta.count = min(meta.count + 1, meta.size)
    meta.samples += 1
    meta.age += 1
    return slot


@part
def _spare_absent(state: State, row: Floats) -> None:
    """Take features that stopped appearing out of a mined step.

    Older rows in the window still have them, so they would look like noise and be unlearned.
    """
    metric, scratch, spared = state.metric, state.scratch, False
    geometry = metric.meta[0].geometry
    for k in range(len(row)):
        if row[k] != row[k] and is_absent(metric, k):
            spared |= scratch.differences[0, k] != 0 or scratch.differences[1, k] != 0
            scratch.differences[0, k] = scratch.differences[1, k] = 0.0
            if geometry != LOW_RANK:
                scratch.growth[k] = 0.0
    for side in range(2 * spared):
        embed(geometry, metric.factor, scratch.differences[side], scratch.images[side])


@part
def _pose_mined(
    state: State, anchor: int, mined: tuple[int, int, int, float], floor: float
) -> Constraint:
    """Pose the triplet that a mining pass chose. The scratch holds the anchor's embedding."""
    settings, metric, window, scratch = state.settings[0], state.metric, state.window, state.scratch
    found, target, impostor, share = mined
    for side in range(2):
        other, z, image = (
            impostor if side else target,
            scratch.differences[side],
            scratch.images[side],
        )
        difference(window.rows[anchor], window.rows[other], metric.centre, metric.gain, z)
        offset_from(window.blocks, other, scratch.point, image)
        if dot(image, image) <= floor:
            clear(image)
    shorten_q(scratch.differences, scratch.images, settings.mined_ratio)
    weight = window.weights[anchor]
    if not settings.adaptive:
        return Constraint(MINED, 1.0, weight, settings.mined_rate, 1.0, 1.0, 0.0, False)
    boost = 1 + 1 / (1 + window.meta[0].age / _BOOST_HALF_LIFE)
    feature_growth(window.blocks, scratch, found, weight * boost * settings.diagonal_rate)
    _spare_absent(state, window.rows[anchor])
    rate = boost * share * settings.mined_rate
    return Constraint(MINED, 0.0, weight, rate, 0.0, settings.mined_ratio, 0.0, False)


@functools.cache
def triplets_loop(is_drift: bool, adaptive: bool, continuous: bool) -> Loop:
    """Make the loop that stores labelled rows and learns from their near neighbours."""
    itml_round = itml.reweighing_round if adaptive else itml.triplet_round
    learn: Callable[..., int] = drift.triplet_round if is_drift else itml_round
    mine = mine_continuous if continuous else mine_classes

    @kernel
    def loop(state: State, own: Any, rows: Floats, notes: Floats, start: int) -> tuple[int, int]:
        window, scratch, meta = state.window, state.scratch, state.window.meta[0]
        for i in range(start, len(rows)):
            if not observe(state.metric, rows[i]):
                return i, CALIBRATE
            grade(state, predict(state, rows[i, 0]), notes[i, 1])
            anchor = _append(window, rows[i, 0], scratch.point, notes[i, 1], notes[i, 2])
            for slot in range(meta.count, meta.count + -meta.count % LANES):
                scratch.distances[slot] = math.inf  # the new row may have begun a block
            due = TICK if meta.samples % TICK_EVERY == 0 else 0
            meta.replays += adaptive * _REPLAYS * max(0.0, 1 - meta.age / YOUTH)
            while True:
                scratch.distances[anchor] = math.inf
                floor = rounding_floor(scratch.point)
                mined = mine(window, scratch, state.random, anchor, floor)
                if mined[3] > 0:
                    c = _pose_mined(state, anchor, mined, floor)
                    due |= learn(state, own, c, window.rows[mined[1]])
                if meta.replays < 1:
                    break
                meta.replays -= 1
                anchor = int(uniform(state.random) * meta.count)
                predict(state, window.rows[anchor])
                scratch.meta[0].version = -1  # mining spoils the distances
            if due:
                return i + 1, due
        return len(rows), 0

    return loop


@functools.cache
def random_pairs_loop(is_drift: bool) -> Loop:
    """Make the loop that stores labelled rows and pairs each with a random stored one."""
    learn: Callable[..., int] = drift.posed_round if is_drift else itml.posed_round

    @kernel
    def loop(state: State, own: Any, rows: Floats, notes: Floats, start: int) -> tuple[int, int]:
        window, meta = state.window, state.window.meta[0]
        for i in range(start, len(rows)):
            if not observe(state.metric, rows[i]):
                return i, CALIBRATE
            a, target, weight = rows[i, 0], notes[i, 1], notes[i, 2]
            grade(state, predict(state, a), target)
            anchor = _append(window, a, state.scratch.point, target, weight)
            due = TICK if meta.samples % TICK_EVERY == 0 else 0
            other = (anchor + 1 + int(uniform(state.random) * (meta.count - 1))) % meta.count
            b, gap = window.rows[other], abs(window.targets[other] - target)
            spread = meta.target_spread if state.settings[0].continuous else 0.0
            if other != anchor and not 0.25 * spread < gap <= spread:
                kind = DISSIMILAR if gap > spread else SIMILAR
                c, renewed = pose_pair(state, a, b, kind, 0.0, weight, same_row(a, b))
                due |= learn(state, own, c, b, renewed)
            if due:
                return i + 1, due
        return len(rows), 0

    return loop
