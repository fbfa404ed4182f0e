"""Making constraints from labelled samples.

A miner takes the `State`, the rule and the slot of the sample that was just stored, and returns the
work that Python now owes. The query holds the sample's embedding, and its distances.

A mining pass gives each of a few neighbours a pull: negative if the anchor would be predicted
better with that neighbour nearer, positive if with it farther. One neighbour of each sign makes
the triplet, and all of them together make the step on the feature weights.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from ... import _tuning as tuning
from ..._base.component import Component, scalar, scratch
from ..._base.options import Options
from ..._encoder.scaler import is_absent
from ..._kernels.linalg import clear, difference, dot, embed, rounding_floor, same_row, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import LANES
from ..._kernels.random import uniform
from ..._kernels.search import mask, select
from ..._kernels.state import DISSIMILAR, LOW_RANK, MINED, SIMILAR, Floats, Ints, State
from ..._memory.samples import SampleMemory, is_unlabelled, offset_from
from ..._memory.scan import Query, keep_to
from ..._memory.votes.voters import useful_span
from .base import UpdateRule
from .feedback.choice import finish_round, pose_pair
from .steps import Constraint

Mine = Callable[[State, Any, int], int]


class Miner(Component):
    """The step sizes of mined constraints, and the latest pulls."""

    rate = scalar(0.0, saved=False)
    diagonal_rate = scalar(0.0, saved=False)
    count = scalar(0, saved=False)  # of the neighbours that the last pass pulled on
    mined = scratch(int, "mined")
    pulls = scratch(float, "mined")
    masked = scratch(float, "slots")
    offset = scratch(float, "r")

    def set_rates(self, options: Options, factor: float, width: int) -> None:
        """Take the step sizes from the options, and a rule's `factor` on them."""
        rate = tuning.MINED_RATE
        self.diagonal_rate = options.learning_rate * options.diagonal_rate
        if options.geometry == LOW_RANK:  # a step moves one direction of many
            rate, self.diagonal_rate = rate * math.sqrt(width), 0.0
        self.rate = options.rate * (rate * factor if options.adaptive else 1.0)


@inline
def _attend(distances: Floats, slots: Ints, floor: float, out: Floats) -> float:
    """Weigh neighbours by 1/d^4 and return the softening, or 0 if all coincide with the anchor."""
    mean = 0.0
    for i in range(len(slots)):
        mean += distances[slots[i]] / len(slots)
    if mean <= floor:
        return 0.0
    mass = 0.0
    for i in range(len(slots)):
        closeness = 1 / (distances[slots[i]] / mean + tuning.NEIGHBOR_SOFTENING)
        out[i] = closeness * closeness
        mass += out[i]
    for i in range(len(slots)):
        out[i] /= mass
    return tuning.NEIGHBOR_SOFTENING * mean


@inline
def _from_voters(memory: SampleMemory, query: Query, anchor: int, side: int, out: Ints) -> bool:
    """Fill `out` from the prediction's search, if it can: with friends, or with others."""
    taken = 0
    for i in range(query.near):
        slot = query.nearest[i]
        if slot != anchor and (memory.targets[slot] != memory.targets[anchor]) == side:
            out[taken], taken = slot, taken + 1
            if taken == len(out):
                return True
    return False


@inline
def mine_classes(state: State, anchor: int, floor: float) -> tuple[int, int, int, float]:
    """Pull on the nearest of the anchor's class and of the others.

    Return the number of pulls, the positive's and the impostor's slots, and the triplet's weight.
    """
    memory, query, miner = state.memory, state.query, state.miner
    count, mined, pulls = memory.count, miner.mined, miner.pulls
    friends = found = 0
    for side in range(2):
        friends, out = found, mined[found : found + tuning.MINED_PER_SIDE]
        if _from_voters(memory, query, anchor, side, out):
            found += len(out)
            continue
        mask(query.distances, memory.targets, memory.targets[anchor], side, miner.masked)
        found += select(miner.masked, count, memory.stamps, query.lanes, out)
    if friends == 0 or found == friends:
        return 0, 0, 0, 0.0
    softening = _attend(query.distances, mined[:found], floor, pulls)
    if softening == 0:
        return 0, 0, 0, 0.0
    right = wrong = 0.0
    for i in range(found):
        right += pulls[i] * (i < friends)
        wrong += pulls[i] * (i >= friends)
    # The log loss would give `wrong`. The other factor discounts hopeless, likely mislabelled rows.
    urgency = wrong * math.sqrt(math.sqrt(right))
    for i in range(found):
        share = -pulls[i] / right if i < friends else pulls[i] / wrong
        pulls[i] = urgency * share / (query.distances[mined[i]] + softening)
    return found, mined[int(uniform(state.random) * min(friends, 2))], mined[friends], 1.0


@inline
def mine_continuous(state: State, anchor: int, floor: float) -> tuple[int, int, int, float]:
    """Pull on the nearest points by the gradient of their weighted mean's absolute error.

    Return the same as `mine_classes`.
    """
    memory, query, miner = state.memory, state.query, state.miner
    count, mined, pulls = memory.count, miner.mined, miner.pulls
    found = select(query.distances, count, memory.stamps, query.lanes, mined)
    softening = _attend(query.distances, mined[:found], floor, pulls)
    bias = miss = spread = 0.0
    for i in range(found):
        gap = memory.targets[mined[i]] - memory.targets[anchor]
        bias += pulls[i] * gap
        miss += pulls[i] * abs(gap)
        spread += abs(gap) / found
    if softening == 0 or spread == 0 or found < 2:
        return 0, 0, 0, 0.0
    positive = impostor = 0
    lowest = highest = weight = 0.0
    for i in range(found):
        gap = memory.targets[mined[i]] - memory.targets[anchor]
        alone = pulls[i] * (abs(gap) - miss) / spread
        jointly = pulls[i] * (gap - bias) * (1 if bias > 0 else -1) / spread
        if alone < lowest:
            lowest, positive = alone, i
        if alone > highest:
            highest, impostor = alone, i
        weight += abs(alone)
        pulls[i] = (0.5 * alone + jointly) / (query.distances[mined[i]] + softening)
    return found, mined[positive], mined[impostor], 0.5 * min(weight, 1.0)


@inline
def feature_growth(state: State, rate: float) -> None:
    """Turn the pulls into a change of the logarithm of each embedded coordinate's scale."""
    miner, growth, gap = state.miner, state.steps.growth, state.miner.offset
    clear(growth)
    for i in range(miner.count):
        offset_from(state.memory, miner.mined[i], state.query.point, gap)
        pull = 0.5 * rate * miner.pulls[i]
        for k in range(len(growth)):
            growth[k] += pull * gap[k] * gap[k]
    for k in range(len(growth)):
        growth[k] = max(-0.5, min(growth[k], 0.5))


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
def _pose(state: State, anchor: int, positive: int, impostor: int, share: float) -> Constraint:
    """Pose the triplet that a mining pass chose."""
    miner, memory, query = state.miner, state.memory, state.query
    steps, scaler = state.steps, state.scaler
    for side in range(2):
        other, image = impostor if side else positive, steps.images[side]
        a, b = memory.rows[anchor], memory.rows[other]
        difference(a, b, scaler.centre, scaler.inverse_scale, steps.differences[side])
        offset_from(memory, other, query.point, image)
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
        mined = max(tuning.MEMORY / (state.metric.age + 1), tuning.LEAST_MINED)
        if state.steps.adaptive and uniform(state.random) > mined:
            return 0  # a step costs a pass over the window, so a settled metric takes fewer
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
        c = _pose(state, anchor, positive, impostor, share)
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
