"""What both votes share: finding a row's voters, weighing them, and Newton steps on a mixture."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ... import _tuning as tuning
from ..._base.checks import MOST_COUNTED, is_flag, require_keys
from ..._base.component import Component, Numeric, Sizes, array, scalar, scratch
from ..._kernels.linalg import TINY, add_multiple, dot, normalise, rounding_floor
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.search import select
from ..._kernels.state import Floats, Ints, State
from ..samples import whole_blocks
from ..scan import Query, search_window

_WEIGHTINGS = ["uniform", "inverse_distance", "adaptive", "median"]
UNIFORM, INVERSE_DISTANCE, ADAPTIVE, MEDIAN = range(4)
# A scheme is one way to weigh the voters: the nearest few, all, the freshest, or the latest span's.
NEAREST, ALL, FRESH, RECENT, SCHEMES = range(5)


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = tuning.USUAL_NEIGHBORS  # 0 lets the adaptive vote choose
    weighting: str = "inverse_distance"
    managed: bool = True  # else the window just slides
    delay: int = 0  # the samples by which labels come late

    @staticmethod
    def is_sound(saved: Any) -> bool:
        """Check a saved spec."""
        require_keys(saved, NeighborSpec._fields, "the window's settings")
        lowest = {"window_size": 1, "neighbors": saved["weighting"] != "adaptive", "delay": 0}
        for key, least in lowest.items():
            Numeric(int, low=least, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        is_in_window = saved["delay"] < saved["window_size"]
        return is_in_window and saved["weighting"] in _WEIGHTINGS and is_flag(saved["managed"])


class Vote(Component):
    """The base of the votes.

    The compiled half is two functions. `decide(state)` predicts from the voters that were found,
    and leaves their shares or schemes. `grade(state, prediction, target, weight)` learns from the
    outcome, and returns an error in [0, 1].
    """

    graded = scalar(0)
    score = scalar(0.0, low=0)  # the recent accuracy or mean absolute error
    recent_loss = scalar(0.0)  # of the scheme among the latest samples
    whole_loss = scalar(0.0)  # of that among all
    weights = array(float, "scores")
    gradient = array(float, "scores")  # since the last Newton step
    hessian = array(float, "scores scores")  # its lower triangle
    first_weights = array(float, "scores", saved=False)
    weighting = scalar(0, saved=False)
    neighbors = scalar(0, saved=False)
    delay = scalar(0, saved=False)
    recent_voters = scalar(0, saved=False)  # that the latest samples add to those
    # The last prediction.
    prediction = scalar(0.0, saved=False)
    found = scalar(0, saved=False)
    closeness = scratch(float, "voters")
    schemes = scratch(float, f"{SCHEMES} voters")
    shares = scratch(float, "voters")
    probabilities = scratch(float, "classes")
    latest = scratch(float, "span")  # the distances of the latest samples, newest first
    newest_first = scratch(int, "span")  # falling numbers, to settle their ties
    square = scratch(float, "scores scores")  # for Newton's steps
    column = scratch(float, "scores")

    FIRST_WEIGHTS: ClassVar[tuple[float, ...]]
    decide: Callable[..., float]
    grade: Callable[..., float]

    def __init__(self, **sizes: int) -> None:
        super().__init__(scores=len(self.FIRST_WEIGHTS), **sizes)
        self.first_weights[:] = self.weights[:] = self.FIRST_WEIGHTS

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes | {"scores": len(self.weights)})

    def serve(self, spec: NeighborSpec, slots: int, classes: int) -> Sizes:
        """Vote as a model asks, among so many slots and classes. Return what `allocate` needs."""
        self.weighting, self.delay = _WEIGHTINGS.index(spec.weighting), spec.delay
        self.neighbors = min(spec.neighbors or tuning.CANDIDATES, max(slots, 1))
        self.recent_voters = 0 if spec.neighbors else tuning.RECENT_VOTERS
        span = whole_blocks(tuning.RECENT_SPAN) if self.recent_voters else 0
        return {
            "scores": len(self.weights),
            "voters": self.neighbors + self.recent_voters,
            "span": span,
            "latest": 1 << (span + spec.delay).bit_length() if span else 1,
            "classes": classes,
            "fitted": min(tuning.MOST_FITTED, self.neighbors),
        }

    def allocate(self, sizes: Sizes) -> None:
        super().allocate(sizes)
        self.newest_first -= np.arange(len(self.latest))


@inline
def _select_latest(state: State, out: Ints) -> None:
    """Fill `out` with the nearest of the latest samples, or else with the nearest of all."""
    memory, query, vote = state.memory, state.query, state.vote
    newest, ring = memory.samples_seen - 1 - max(query.delay, 0), len(memory.latest) - 1
    for age in range(len(vote.latest)):
        slot = memory.latest[(newest - age) & ring]
        is_there = (memory.stamps[slot] == newest - age) & (slot < memory.count)
        vote.latest[age] = query.distances[slot] if is_there else math.inf
    taken = select(vote.latest, len(vote.latest), vote.newest_first, query.lanes, out)
    for i in range(len(out)):
        out[i] = memory.latest[(newest - out[i]) & ring] if i < taken else query.nearest[0]


@functools.cache
def predictor(decide: Callable[[State], float]) -> Callable[[State, Floats, int], float]:
    """Make the kernel that predicts a row's target, or returns NaN if it has no voter."""

    @kernel
    def predict(state: State, row: Floats, delay: int) -> float:
        query, vote = state.query, state.vote
        if search_window(state, row, delay, vote.neighbors):
            vote.found = query.near + vote.recent_voters * (query.near > 0)
            if vote.found > query.near:
                _select_latest(state, query.nearest[query.near : vote.found])
            vote.prediction = decide(state) if query.near else math.nan
        return vote.prediction

    return predict


@inline
def set_fixed_shares(state: State) -> None:
    """Weigh the neighbours alike, or by inverse distance."""
    query, vote, floor = state.query, state.vote, rounding_floor(state.query.point)
    for i in range(vote.found):
        slot = query.nearest[i]
        closeness = (query.distances[query.nearest[0]] + floor) / (query.distances[slot] + floor)
        vote.shares[i] = state.memory.weights[slot]
        if vote.weighting == INVERSE_DISTANCE:
            vote.shares[i] *= math.sqrt(closeness)


@inline
def reach(query: Query) -> float:
    """Return the distance of the last of the nearest."""
    return query.distances[query.nearest[query.near - 1]]


@inline
def softening(query: Query) -> float:
    """Return what is added to each distance, so that an exact duplicate is not all that counts."""
    return tuning.NEIGHBOR_SOFTENING * reach(query) + rounding_floor(query.point)


@inline
def weigh_voters(state: State) -> None:
    """Weigh the voters in each way, where `vote.shares` holds their own weights."""
    query, vote, schemes = state.query, state.vote, state.vote.schemes
    added = softening(query)
    near, found, close, fresh = query.near, vote.found, vote.closeness, schemes[FRESH]
    newest = state.memory.samples_seen - max(query.delay, 0)
    least = query.distances[query.nearest[0]] + added
    for i in range(found):
        close[i] = query.distances[query.nearest[i]]
        fresh[i] = newest - state.memory.stamps[query.nearest[i]]  # its age, from 1
    for i in range(found):  # short loops without lookups, which the compiler can vectorise
        close[i] = least / (close[i] + added)
        fresh[i] = vote.shares[i] * (close[i] / math.sqrt(fresh[i])) ** 3
    for i in range(found):
        weight = vote.shares[i] * close[i]
        schemes[NEAREST, i] = 0.0
        schemes[ALL, i] = weight * (i < near)
        schemes[RECENT, i] = weight * ((i >= near) | (near == found))
    for i in range(min(tuning.USUAL_NEIGHBORS, near)):
        schemes[NEAREST, i] = vote.shares[i] * math.sqrt(close[i])
    for scheme in range(SCHEMES):
        normalise(schemes[scheme], found)


@inline
def follow_spans(vote: Vote, recent: float, whole: float) -> None:
    """Note the losses of the schemes among the latest samples, and among all."""
    share = 1 / min(vote.graded + 1, tuning.SHORT_MEMORY)
    vote.recent_loss += share * (recent - vote.recent_loss)
    vote.whole_loss += share * (whole - vote.whole_loss)


@inline
def useful_span(vote: Vote, stored: int) -> int:
    """Return how many of the latest samples have lately predicted best."""
    is_short = vote.recent_loss < tuning.RECENT_LEAD * vote.whole_loss
    return len(vote.latest) if is_short and 0 < 2 * len(vote.latest) <= stored else stored


@inline
def follow_score(vote: Vote, score: float) -> bool:
    """Note a hit or an error. Tell if a Newton step is due."""
    vote.graded += 1
    vote.score += (score - vote.score) / min(vote.graded, tuning.MEMORY)
    return vote.graded % tuning.NEWTON_EVERY == 0


@inline
def factorise(matrix: Floats, size: int) -> None:
    """Replace a positive definite lower triangle by its Cholesky factor, its diagonal inverted."""
    for i in range(size):
        for j in range(i):
            matrix[i, j] = (matrix[i, j] - dot(matrix[i, :j], matrix[j, :j])) * matrix[j, j]
        rest = matrix[i, i] - dot(matrix[i, :i], matrix[i, :i])
        matrix[i, i] = 1 / math.sqrt(max(rest, 1e-12 * matrix[i, i], 1e-300))


@inline
def solve(factor: Floats, vector: Floats, size: int) -> None:
    """Solve a system in place, from what `factorise` made of its matrix."""
    for i in range(size):
        vector[i] = (vector[i] - dot(factor[i, :i], vector[:i])) * factor[i, i]
    for i in range(size - 1, -1, -1):
        vector[i] *= factor[i, i]
        add_multiple(-vector[i], factor[i], vector[:i])


@inline
def add_curvature(vote: Vote, direction: Floats, weight: float) -> None:
    """Add weight * direction direction' to the Hessian."""
    for i in range(len(vote.weights)):
        add_multiple(weight * direction[i], direction, vote.hessian[i, : i + 1])


@inline
def newton_step(vote: Vote, start: int, stop: int) -> None:
    """Spend the gradient, and forget a little. The weights in a range never fall below zero."""
    matrix, step, size = vote.square, vote.column, len(vote.weights)
    forgotten = tuning.NEWTON_EVERY / tuning.MEMORY
    for i in range(size):
        for j in range(i + 1):
            matrix[i, j] = vote.hessian[i, j]
            vote.hessian[i, j] *= 1 - forgotten
        matrix[i, i] += tuning.VOTE_RIDGE
        gap = vote.weights[i] - vote.first_weights[i]
        step[i], vote.gradient[i] = vote.gradient[i] + forgotten * tuning.VOTE_RIDGE * gap, 0.0
        if start <= i < stop and vote.weights[i] <= 0 and step[i] > 0:
            matrix[i, i] = 1 / TINY
    factorise(matrix, size)
    solve(matrix, step, size)
    length = math.sqrt(dot(step, step))
    if length < math.inf:
        for i in range(size):
            vote.weights[i] -= step[i] / max(length, 1.0)
        for i in range(start, stop):
            vote.weights[i] = max(vote.weights[i], 0.0)
