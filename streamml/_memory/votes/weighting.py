"""Weighing the voters that were found: in the one way of a fixed vote, or by every scheme."""

import math

from ..._base.tuned import Tuned
from ..._kernels.linalg import normalise, rounding_floor
from ..._kernels.numba_ext.jit import inline
from ..scan import Query
from ..state import VoteState
from .voters import ALL, FRESH, INVERSE_DISTANCE, NEAREST, RECENT, SCHEMES

NEAREST_VOTERS: Tuned[int] = 5  # in the NEAREST scheme, which is River's default vote
# The share of the last neighbour's distance that is added to each. Halved: within noise.
VOTER_SOFTENING: Tuned[float] = 0.01


@inline
def set_fixed_shares(state: VoteState) -> None:
    """Weigh the neighbours by their own weights, and by inverse distance if that is asked for."""
    query = state.query
    vote = state.vote
    floor = rounding_floor(query.point)
    least = query.distances[query.nearest[0]] + floor
    for i in range(vote.found):
        slot = query.nearest[i]
        vote.shares[i] = state.memory.weights[slot]
        if vote.weighting == INVERSE_DISTANCE:
            closeness = least / (query.distances[slot] + floor)
            vote.shares[i] *= math.sqrt(closeness)  # since distances are squared


@inline
def reach(query: Query) -> float:
    """Return the distance of the farthest neighbour."""
    return query.distances[query.nearest[query.near - 1]]


@inline
def softening(query: Query) -> float:
    """Return what is added to each distance, so that an exact duplicate is not all that counts."""
    return VOTER_SOFTENING * reach(query) + rounding_floor(query.point)


@inline
def weigh_voters(state: VoteState) -> None:
    """Set the voters' closeness and every scheme. `vote.shares` must hold their own weights."""
    query = state.query
    vote = state.vote
    schemes = vote.schemes
    closeness = vote.closeness
    fresh = schemes[FRESH]
    neighbors = query.near  # the voters after these are from the latest samples
    found = vote.found
    added = softening(query)
    least = query.distances[query.nearest[0]] + added
    now = state.memory.samples_seen - max(query.delay, 0)

    # The lookups have a loop of their own, so that the compiler can vectorise the next two.
    for i in range(found):
        slot = query.nearest[i]
        closeness[i] = query.distances[slot]
        fresh[i] = now - state.memory.stamps[slot]
    for i in range(found):
        distance = closeness[i]
        age = fresh[i]  # from 1
        closeness[i] = least / (distance + added)
        fresh[i] = vote.shares[i] * (closeness[i] / math.sqrt(age)) ** 3
    first_recent = neighbors if neighbors < found else 0  # without any, RECENT repeats ALL
    for i in range(found):
        weight = vote.shares[i] * closeness[i]
        schemes[NEAREST, i] = 0.0
        schemes[ALL, i] = weight if i < neighbors else 0.0
        schemes[RECENT, i] = weight if i >= first_recent else 0.0
    for i in range(min(NEAREST_VOTERS, neighbors)):
        schemes[NEAREST, i] = vote.shares[i] * math.sqrt(closeness[i])

    for scheme in range(SCHEMES):
        normalise(schemes[scheme], found)
