"""Choosing a triplet from the neighbours of a stored sample.

A mining pass gives each of a few neighbours a pull: negative if the anchor would be predicted
better with that neighbour nearer, positive if with it farther. One neighbour of each sign makes
the triplet, and all of them together make the step on the feature weights.
"""

import math

from ... import _tuning as tuning
from ..._base.component import Component, scalar, scratch
from ..._base.options import Options
from ..._kernels.linalg import clear
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.search import mask, offset_from, select
from ..._kernels.state import LOW_RANK, Floats, Ints, State
from ..._memory.samples import SampleMemory
from ..._memory.scan import Query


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
        mask(query.distances, count, memory.targets, memory.targets[anchor], side, miner.masked)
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
        offset_from(state.memory.blocks, miner.mined[i], state.query.point, gap)
        pull = 0.5 * rate * miner.pulls[i]
        for k in range(len(growth)):
            growth[k] += pull * gap[k] * gap[k]
    for k in range(len(growth)):
        growth[k] = max(-0.5, min(growth[k], 0.5))
