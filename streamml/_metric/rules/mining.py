"""Making a triplet of a labelled sample and its neighbours, as LMNN does offline.

Each neighbour gets a *pull*: negative if the anchor would be predicted better with that neighbour
nearer, and positive if with it farther. One neighbour of each sign makes the triplet, which takes
the hinge's step. The adaptive solvers also reweigh the features, by the pulls of them all.
"""

import math
from typing import NamedTuple

from ..._base.component import Component, scalar, scratch
from ..._base.options import Options
from ..._base.tuned import Tuned
from ..._encoder.scaler import is_absent
from ..._kernels.linalg import clear, copy, difference, dot, embed, plan_scaling, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import LOW_RANK, MINED, Floats
from ..neighborhood import Neighborhood
from ..state import Learning
from ..steps import Constraint, commit, planned

# Costs are in points of accuracy, on 23 streams and on 17 tables.
MINED_RATE: Tuned[float] = 0.051  # doubled: +0.10, -0.06, and -3 after a change
MINED_RATIO: Tuned[float] = 2.0  # how much farther an impostor should be. Removed: -0.15, -0.18
FIRST_BOOST: Tuned[float] = 2.0  # of a young metric's steps. Removed: -0.08, -0.12
BOOST_DECAY: Tuned[int] = 500  # samples, after which half of it is gone
ALL_MINED_UNTIL: Tuned[int] = 1000  # samples. Then the share that is mined falls,
LEAST_MINED: Tuned[float] = 0.25  # to this. Removed: +0.10, +0.05, for a pass over the window each
# A low rank must find its subspace, so at first it mines so many stored samples beside each new
# one. That falls to none at ALL_MINED_UNTIL. It gains 3 to 7 points among many nuisance directions
# (benchmarks/high_dimensions.py), and costs about half a point on the streams and the tables.
FIRST_REPLAYS: Tuned[float] = 2.0
LOW_RANK_FACTOR: Tuned[float] = 0.5  # on its rate, since it steps more often
FEW_OTHERS: Tuned[float] = 0.35  # the share of other classes below which an anchor counts less
PULL_SOFTENING: Tuned[float] = 0.01  # share of the neighbours' mean distance added to each


class Triplet(NamedTuple):
    """The neighbours that were chosen, by their places in the neighbourhood."""

    positive: int
    impostor: int
    share: float  # of a full step; zero if there is nothing to learn


class Miner(Component):
    """The step sizes of mined constraints, and the latest pulls."""

    rate = scalar(0.0, saved=False)
    diagonal_rate = scalar(0.0, saved=False)
    first_replays = scalar(0.0, saved=False)
    pulls = scratch(float, "mined")

    def set_rates(self, options: Options, factor: float, width: int) -> None:
        """Take the adaptive solvers' step sizes from the options, with a `factor` on them."""
        rate = MINED_RATE
        self.diagonal_rate = options.learning_rate * options.diagonal_rate
        if options.geometry == LOW_RANK:  # a step moves one direction of many
            rate *= LOW_RANK_FACTOR * math.sqrt(width)
            self.diagonal_rate = 0.0
            self.first_replays = FIRST_REPLAYS if options.adaptive else 0.0
        self.rate = options.rate * (rate * factor)


@inline
def plain_weight(state: Learning, weight: float) -> float:
    """Return the weight of a sample's steps. The plain solvers mine them all, as they come."""
    return weight


@inline
def adaptive_weight(state: Learning, weight: float) -> float:
    """Return the weight of a sample's steps, or zero if it is not to be mined.

    A step costs a pass over the window, so a settled metric takes fewer. A heavy sample counts in
    the vote instead.
    """
    share = max(ALL_MINED_UNTIL / (state.metric.age + 1), LEAST_MINED)
    if uniform(state.random) > share:
        return 0.0
    return min(weight / state.steps.usual_weight, 1.0)


@inline
def replays(state: Learning) -> int:
    """Draw the number of stored samples that are mined again, after a new one."""
    expected = state.miner.first_replays * (1 - state.metric.age / ALL_MINED_UNTIL)
    if expected <= 0:
        return 0
    return int(expected + uniform(state.random))


@inline
def _attend(near: Neighborhood, out: Floats) -> float:
    """Weigh neighbours by 1/d⁴. Return the softening, or 0 if all coincide with the anchor."""
    mean = 0.0
    for i in range(near.count):
        mean += near.distances[i] / near.count
    if mean <= near.resolution:
        return 0.0
    mass = 0.0
    for i in range(near.count):
        closeness = 1 / (near.distances[i] / mean + PULL_SOFTENING)
        out[i] = closeness * closeness
        mass += out[i]
    for i in range(near.count):
        out[i] /= mass
    return PULL_SOFTENING * mean


@inline
def choose_by_class(state: Learning) -> Triplet:
    """Pull the nearest of the anchor's class in, and push the nearest of the others out."""
    near = state.neighborhood
    pulls = state.miner.pulls
    softening = _attend(near, pulls)
    if softening == 0:
        near.count = 0
        return Triplet(0, 0, 0.0)

    right = wrong = 0.0
    for i in range(near.count):
        if i < near.friends:
            right += pulls[i]
        else:
            wrong += pulls[i]
    # The log loss would give `wrong`. The other factor discounts hopeless, likely mislabelled rows.
    urgency = wrong * math.sqrt(math.sqrt(right))
    for i in range(near.count):
        share = -pulls[i] / right if i < near.friends else pulls[i] / wrong
        pulls[i] = urgency * share / (near.distances[i] + softening)

    one_of_nearest_two = int(uniform(state.random) * min(near.friends, 2))
    return Triplet(one_of_nearest_two, near.friends, 1.0)


@inline
def choose_by_number(state: Learning) -> Triplet:
    """Pull on the neighbours by the gradient of their weighted mean's absolute error."""
    near = state.neighborhood
    pulls = state.miner.pulls
    softening = _attend(near, pulls)
    bias = miss = spread = 0.0
    for i in range(near.count):
        gap = near.target_gaps[i]
        bias += pulls[i] * gap
        miss += pulls[i] * abs(gap)
        spread += abs(gap) / near.count
    if softening == 0 or spread == 0 or near.count < 2:
        near.count = 0
        return Triplet(0, 0, 0.0)

    positive = impostor = 0
    lowest = highest = total = 0.0
    for i in range(near.count):
        # A neighbour is judged by its own error, and by what it adds to the error of the mean.
        gap = near.target_gaps[i]
        alone = pulls[i] * (abs(gap) - miss) / spread
        jointly = pulls[i] * (gap - bias) * (1 if bias > 0 else -1) / spread
        if alone < lowest:
            lowest = alone
            positive = i
        if alone > highest:
            highest = alone
            impostor = i
        total += abs(alone)
        pulls[i] = (0.5 * alone + jointly) / (near.distances[i] + softening)
    return Triplet(positive, impostor, 0.5 * min(total, 1.0))


@inline
def take_differences(state: Learning, triplet: Triplet, rows: Floats) -> None:
    """Make the triplet's p and q the differences at hand."""
    near = state.neighborhood
    steps = state.steps
    scaler = state.scaler
    for side in range(2):
        i = triplet.impostor if side else triplet.positive
        other = rows[near.slots[i]]
        z = steps.differences[side]
        difference(rows[near.anchor], other, scaler.centre, scaler.inverse_scale, z)
        image = steps.images[side]
        copy(near.offsets[i], image)
        if dot(image, image) <= near.resolution:
            clear(image)


@inline
def plain_triplet(state: Learning, triplet: Triplet, rows: Floats) -> Constraint:
    """Pose a mined triplet with the papers' margin of one."""
    take_differences(state, triplet, rows)
    return Constraint(MINED, 1.0, state.neighborhood.weight, state.steps.rate, 1.0, 0.0)


@inline
def _reweigh(state: Learning, rate: float) -> None:
    """Turn the pulls into a change of the logarithm of each embedded coordinate's scale."""
    near = state.neighborhood
    growth = state.steps.growth
    clear(growth)
    for i in range(near.count):
        offset = near.offsets[i]
        pull = 0.5 * rate * state.miner.pulls[i]
        for k in range(len(growth)):
            growth[k] += pull * offset[k] * offset[k]
    for k in range(len(growth)):
        growth[k] = max(-0.5, min(growth[k], 0.5))


@inline
def _spare_absent(state: Learning, anchor: Floats) -> None:
    """Take features that stopped appearing out of a mined step.

    Older rows in the window still have them, so they would look like noise and be unlearned.
    """
    metric = state.metric
    steps = state.steps
    z = steps.differences
    has_changed = False
    for k in range(len(anchor)):
        if anchor[k] != anchor[k] and is_absent(state.scaler, k):
            has_changed |= z[0, k] != 0 or z[1, k] != 0
            z[0, k] = z[1, k] = 0.0
            if metric.geometry != LOW_RANK:
                steps.growth[k] = 0.0
    if has_changed:
        for side in range(2):
            embed(metric.geometry, metric.factor, z[side], steps.images[side])


@inline
def adaptive_triplet(state: Learning, triplet: Triplet, rows: Floats) -> Constraint:
    """Pose a mined triplet with a margin in proportion, and plan the reweighing of features."""
    miner = state.miner
    near = state.neighborhood
    take_differences(state, triplet, rows)
    for vectors in state.steps.differences, state.steps.images:
        scale(1 / math.sqrt(MINED_RATIO), vectors[1])  # so d(q) must be that many times d(p)

    # A class that is nearly all would overfit the few others. Without this: -0.3 of rare AUC.
    weight = near.weight * min(near.others_share / FEW_OTHERS, 1.0)
    boost = 1 + FIRST_BOOST / (1 + state.metric.age / BOOST_DECAY)
    _reweigh(state, weight * boost * miner.diagonal_rate)
    _spare_absent(state, rows[near.anchor])
    return Constraint(MINED, 0.0, weight, boost * triplet.share * miner.rate, MINED_RATIO, 0.0)


@inline
def commit_mined(state: Learning, z: Floats, is_planned: bool, log_determinant: float) -> None:
    """Take the reweighing of features, together with the hinge's step if one `is_planned`.

    The whole step keeps the matrix's determinant, where the hinge's adds `log_determinant` to that
    of the inverse. Only features that differ within the triplet `z` make up for it: otherwise
    constant and absent ones would gain weight without end.
    """
    probes, shifts = planned(state)
    growth = state.steps.growth
    are_features = state.metric.geometry != LOW_RANK  # else the coordinates are mixtures of them

    excess = -0.5 * log_determinant if are_features else 0.0
    largest = 0.0
    varied = 0
    for k in range(len(growth)):
        excess += growth[k]
        largest = max(largest, abs(growth[k]))
        if not are_features or z[0, k] != 0 or z[1, k] != 0:
            varied += 1
    if not is_planned:
        if largest == 0:
            return
        plan_scaling(1.0, probes, shifts)

    excess = max(-1.0, min(excess / max(varied, 1), 1.0))
    for k in range(len(growth)):
        x = growth[k]
        if not are_features or z[0, k] != 0 or z[1, k] != 0:
            x -= excess
        shifts[2, k] *= (2 + x) / (2 - x)  # exp(x), to second order
    commit(state)
