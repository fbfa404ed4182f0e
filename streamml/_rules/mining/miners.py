"""The miners. Each teaches an update rule from the sample that was just stored.

A miner takes the `State`, the rule's arrays and the sample's slot, and returns the work that Python
now owes. The query holds the sample's embedding, and its distances from the stored ones.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from ... import _tuning as tuning
from ..._kernels.linalg import clear, difference, dot, embed, rounding_floor, same_row, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import LANES
from ..._kernels.random import uniform
from ..._kernels.search import offset_from
from ..._kernels.state import DISSIMILAR, LOW_RANK, MINED, SIMILAR, Floats, State
from ..._memory.samples import is_unlabelled
from ..._memory.scan import keep_to
from ..._metric.scaler import is_absent
from ..._vote.voters import useful_span
from ..base import UpdateRule
from ..feedback.posing import finish_round, pose_pair
from ..steps import Constraint
from .pulls import feature_growth, mine_classes, mine_continuous

Mine = Callable[[State, Any, int], int]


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
    """Return the weight of a stored sample's steps. A heavy one counts in the vote instead."""
    weight = state.memory.weights[anchor]
    if not state.steps.adaptive:
        return weight
    return min(weight / state.steps.usual_weight, 1.0)


@inline
def _mined_share(state: State) -> float:
    """Return the share of samples to mine. A step costs a pass over the window, so it falls."""
    return max(tuning.MEMORY / (state.metric.age + 1), tuning.LEAST_MINED)


@inline
def _pose_mined(
    state: State, anchor: int, positive: int, impostor: int, share: float
) -> Constraint:
    """Pose the triplet that a mining pass chose."""
    miner, memory, query = state.miner, state.memory, state.query
    steps, scaler = state.steps, state.scaler
    for side in range(2):
        other, image = impostor if side else positive, steps.images[side]
        a, b = memory.rows[anchor], memory.rows[other]
        difference(a, b, scaler.centre, scaler.inverse_scale, steps.differences[side])
        offset_from(memory.blocks, other, query.point, image)
        if dot(image, image) <= rounding_floor(query.point):
            clear(image)
    weight = mined_weight(state, anchor)
    if not steps.adaptive:
        return Constraint(MINED, 1.0, weight, miner.rate, 1.0, 0.0)
    for side in steps.differences, steps.images:  # so that d(q) must be that many times d(p)
        scale(1 / math.sqrt(tuning.MINED_RATIO), side[1])
    if len(memory.class_counts):  # a class that is nearly all would overfit the few others
        others = 1 - memory.class_counts[int(memory.targets[anchor])] / memory.count
        weight *= min(others / tuning.FEW_OTHERS, 1.0)
    boost = 1 + tuning.FIRST_BOOST / (1 + state.metric.age / tuning.STEP_DECAY)
    feature_growth(state, weight * boost * miner.diagonal_rate)
    _spare_absent(state, memory.rows[anchor])
    return Constraint(MINED, 0.0, weight, boost * share * miner.rate, tuning.MINED_RATIO, 0.0)


@functools.cache
def neighbor_miner(learn: Callable[..., int], choose: Callable[..., Any]) -> Mine:
    """Make the miner that learns from triplets of near neighbours."""

    @inline
    def mine(state: State, rule: Any, anchor: int) -> int:
        memory, query, miner, count = state.memory, state.query, state.miner, state.memory.count
        if state.steps.adaptive and uniform(state.random) > _mined_share(state):
            return 0
        for slot in range(count, count + -count % LANES):
            query.distances[slot] = math.inf  # the new row may have begun a block
        span = useful_span(state.vote, count)
        if span < count:  # stale samples would mislead it
            stop = memory.samples_seen - state.vote.delay
            keep_to(memory, query.distances, stop - span, stop)
            query.near = 0
        query.distances[anchor], floor = math.inf, rounding_floor(query.point)
        miner.count, positive, impostor, share = choose(state, anchor, floor)
        if not share:
            return 0
        c = _pose_mined(state, anchor, positive, impostor, share)
        return learn(state, rule, c, memory.rows[positive])

    return mine


@functools.cache
def random_pair_miner(learn: Callable[..., int]) -> Mine:
    """Make the miner that pairs each sample with a random stored one."""

    @inline
    def mine(state: State, rule: Any, anchor: int) -> int:
        memory, targets, count = state.memory, state.targets, state.memory.count
        other = (anchor + 1 + int(uniform(state.random) * (count - 1))) % count
        a, b = memory.rows[anchor], memory.rows[other]
        gap = abs(memory.targets[other] - memory.targets[anchor])
        is_withheld = memory.samples_seen - memory.stamps[other] <= state.vote.delay + 1
        spread = targets.spread if targets.continuous else 0.0
        is_unclear = tuning.SIMILAR_TARGETS * spread < gap <= spread
        if is_withheld or is_unclear or is_unlabelled(memory, other):
            return 0
        kind = DISSIMILAR if gap > spread else SIMILAR
        state.feedback.term_distances[0, 0] = state.feedback.term_distances[1, 0] = 0.0
        c = pose_pair(state, a, b, kind, 0.0, mined_weight(state, anchor), same_row(a, b))
        return learn(state, rule, c, memory.rows[other : other + 1]) | finish_round(state)

    return mine


def miner_for(rule: UpdateRule, mining: str, continuous: bool) -> Mine:
    """Return the miner that an option names, for a kind of targets."""
    if mining == "random":
        return random_pair_miner(rule.given_round)
    return neighbor_miner(rule.mined_round, mine_continuous if continuous else mine_classes)
