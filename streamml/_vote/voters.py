"""Finding a row's voters and weighing them, which the votes on classes and on numbers share."""

import functools
import math
from collections.abc import Callable

from .. import _tuning as tuning
from .._kernels.linalg import add_up, rounding_floor
from .._kernels.numba_ext.jit import inline, kernel
from .._kernels.search import select
from .._kernels.state import INVERSE_DISTANCE, Floats, Ints, State
from .._memory.query import Query
from .._memory.scan import search_window
from .base import ALL, FRESH, NEAREST, RECENT, SCHEMES, Vote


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
def age_of(state: State, slot: int) -> int:
    """Return the number of samples since a voter's, itself included, that the query may see."""
    return state.memory.samples_seen - max(state.query.delay, 0) - state.memory.stamps[slot]


@inline
def _normalise(weights: Floats, count: int) -> None:
    total = add_up(weights, count)
    scale = 1 / total if total > 1e-300 else 0.0
    for i in range(count):
        weights[i] *= scale


@inline
def weigh_voters(state: State) -> None:
    """Weigh the voters in each way, where `vote.shares` holds their own weights."""
    query, vote, schemes = state.query, state.vote, state.vote.schemes
    added = softening(query)
    near = query.near
    found = vote.found
    close = vote.closeness
    fresh = schemes[FRESH]
    least = query.distances[query.nearest[0]] + added
    for i in range(found):
        close[i], fresh[i] = query.distances[query.nearest[i]], age_of(state, query.nearest[i])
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
        _normalise(schemes[scheme], found)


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
