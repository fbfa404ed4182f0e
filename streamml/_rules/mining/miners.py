"""The miners. Each teaches an update rule from the sample that was just stored.

A miner takes the `State`, the rule's arrays and the sample's slot, and returns the work that Python
now owes. The scratch holds the sample's embedding, and its distances from the stored ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from ... import _tuning as tuning
from ..._change.monitor import is_burst
from ..._kernels.linalg import clear, difference, dot, embed, rounding_floor, same_row
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import LANES
from ..._kernels.random import uniform
from ..._kernels.search import offset_from
from ..._kernels.state import DISSIMILAR, LOW_RANK, MINED, SIMILAR, Floats, State
from ..._memory.scan import measure
from ..._memory.storing import is_unlabelled
from ..._metric.scaler import is_absent
from ..feedback.posing import finish_round, pose_pair
from ..steps import Constraint
from .pulls import feature_growth

Miner = Callable[[State, Any, int], int]


@inline
def shorten_q(differences: Floats, images: Floats, ratio: float) -> None:
    """Make a triplet ask that d(q) be `ratio` times d(p)."""
    scale = 1 / math.sqrt(ratio)
    for k in range(differences.shape[1]):
        differences[1, k] *= scale
    for k in range(images.shape[1]):
        images[1, k] *= scale


@inline
def _spare_absent(state: State, row: Floats) -> None:
    """Take features that stopped appearing out of a mined step.

    Older rows in the window still have them, so they would look like noise and be unlearned.
    """
    metric, spared = state.metric, False
    geometry = metric.geometry
    for k in range(len(row)):
        if row[k] != row[k] and is_absent(state.scaler, k):
            spared |= state.steps.differences[0, k] != 0 or state.steps.differences[1, k] != 0
            state.steps.differences[0, k] = state.steps.differences[1, k] = 0.0
            if geometry != LOW_RANK:
                state.steps.growth[k] = 0.0
    for side in range(2 * spared):
        embed(geometry, metric.factor, state.steps.differences[side], state.steps.images[side])


@inline
def mined_weight(state: State, anchor: int) -> float:
    """Return the weight of the steps that a stored sample asks for."""
    weight = state.memory.weights[anchor]
    if not state.steps.adaptive:
        return weight
    return min(weight / state.steps.usual_weight, tuning.MOST_MINED_WEIGHT)


@inline
def _pose_mined(
    state: State, anchor: int, mined: tuple[int, int, int, float], floor: float
) -> Constraint:
    """Pose the triplet that a mining pass chose. The scratch holds the anchor's embedding."""
    settings, metric, memory, scratch = state.miner, state.metric, state.memory, state.scratch
    found, positive, impostor, share = mined
    for side in range(2):
        other, z, image = (
            impostor if side else positive,
            state.steps.differences[side],
            state.steps.images[side],
        )
        difference(
            memory.rows[anchor],
            memory.rows[other],
            state.scaler.centre,
            state.scaler.inverse_scale,
            z,
        )
        offset_from(memory.blocks, other, scratch.point, image)
        if dot(image, image) <= floor:
            clear(image)
    shorten_q(state.steps.differences, state.steps.images, settings.mined_ratio)
    weight = mined_weight(state, anchor)
    if not state.steps.adaptive:
        return Constraint(MINED, 1.0, weight, settings.mined_rate, 1.0, 0.0)
    if len(memory.class_counts):  # a class that is nearly all would overfit the few others
        others = 1 - memory.class_counts[int(memory.targets[anchor])] / memory.count
        weight *= min(others / tuning.FEW_OTHERS, 1.0)
    youth = 1 / (1 + metric.age / tuning.BOOST_HALF_LIFE)
    boost = tuning.LAST_BOOST + (tuning.FIRST_BOOST - tuning.LAST_BOOST) * youth
    feature_growth(
        memory.blocks, scratch, state.steps.growth, found, weight * boost * settings.diagonal_rate
    )
    _spare_absent(state, memory.rows[anchor])
    rate = boost * share * settings.mined_rate
    return Constraint(MINED, 0.0, weight, rate, settings.mined_ratio, 0.0)


@functools.cache
def neighbor_miner(learn: Callable[..., int], choose: Callable[..., Any]) -> Miner:
    """Make the miner that learns from triplets of near neighbours."""

    @inline
    def mine(state: State, rule: Any, anchor: int) -> int:
        memory, scratch, miner = state.memory, state.scratch, state.miner
        count, due = memory.count, 0
        for slot in range(count, count + -count % LANES):
            scratch.distances[slot] = math.inf  # the new row may have begun a block
        if state.steps.adaptive and is_burst(state.monitor):
            return 0
        youth = max(0.0, 1 - state.metric.age / tuning.YOUTH)
        span = state.vote.span * state.vote.spans
        if span or memory.unlabelled:  # old or unlabelled samples would mislead it
            first, youth = memory.samples_seen - span if span else 0, 0.0
            scratch.near = 0
            for slot in range(count):
                is_out = (memory.stamps[slot] < first) | is_unlabelled(memory, slot)
                scratch.distances[slot] = math.inf if is_out else scratch.distances[slot]
        if len(scratch.term_distances):
            youth = miner.replays = 0.0  # only the new sample's terms were measured
        miner.replays += state.steps.adaptive * tuning.REPLAYS * youth
        while True:
            scratch.distances[anchor] = math.inf
            floor = rounding_floor(scratch.point)
            mined = choose(memory, scratch, state.random, anchor, floor)
            scratch.mined_count = mined[0]
            if mined[3] > 0:
                c = _pose_mined(state, anchor, mined, floor)
                due |= learn(state, rule, c, memory.rows[mined[1]])
            if miner.replays < 1:
                return due
            miner.replays -= 1
            anchor = int(uniform(state.random) * count)
            measure(state, memory.rows[anchor])

    return mine


@functools.cache
def random_pair_miner(learn: Callable[..., int]) -> Miner:
    """Make the miner that pairs each sample with a random stored one."""

    @inline
    def mine(state: State, rule: Any, anchor: int) -> int:
        memory, targets, count = state.memory, state.targets, state.memory.count
        other = (anchor + 1 + int(uniform(state.random) * (count - 1))) % count
        a, b = memory.rows[anchor], memory.rows[other]
        gap = abs(memory.targets[other] - memory.targets[anchor])
        spread = targets.spread if targets.continuous else 0.0
        if (
            other == anchor
            or is_unlabelled(memory, other)
            or tuning.SIMILAR_TARGETS * spread < gap <= spread
        ):
            return 0
        kind = DISSIMILAR if gap > spread else SIMILAR
        state.feedback.term_distances[0, 0] = state.feedback.term_distances[1, 0] = 0.0
        c = pose_pair(state, a, b, kind, 0.0, mined_weight(state, anchor), same_row(a, b))
        return learn(state, rule, c, memory.rows[other : other + 1]) | finish_round(state)

    return mine
