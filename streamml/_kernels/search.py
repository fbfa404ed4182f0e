"""Picking the nearest points, given the distance to each.

A point is known by its *slot*, which is its place among the distances. Those are padded with
infinity to a multiple of `LANES`. Of two points at one distance, that with the later stamp, which
arrived later, counts as nearer.
"""

import math
from typing import Protocol

from .numba_ext import simd
from .numba_ext.jit import inline
from .numba_ext.simd import LANES, at_most, count_bits, first_bit, load, splat, store
from .state import Floats, Ints

_FARTHEST = 1.7e308  # a bound that passes every finite distance, and no padding
_MOST_INSERTED = LANES // 4  # for more neighbours than this, a shortlist is faster than insertion
_NO_SHORTLIST = -1
_VACANT = -1  # a rank that has no slot yet


class Workspace(Protocol):
    """The working memory of `select_many`."""

    lanes: Floats  # of shape (2, LANES)
    shortlist: Floats  # the distances that are ranked
    shortlist_slots: Ints


@inline
def _bound_of_nearest(distances: Floats, count: int, wanted: int, lanes: Floats) -> float:
    """Return a distance within which at least `wanted` points lie.

    One pass finds the two least distances in each lane. The bound is the least of those that has
    enough of them at or below it.
    """
    least = splat(math.inf)
    second_least = splat(math.inf)
    for start in range(0, count, LANES):
        values = load(distances, start)
        second_least = simd.minimum(second_least, simd.maximum(least, values))
        least = simd.minimum(least, values)
    store(lanes, 0, least)
    store(lanes, LANES, second_least)

    bound = _FARTHEST
    for lane in range(2 * LANES):
        candidate = lanes[lane // LANES, lane % LANES]
        within = count_bits(at_most(least, splat(candidate)))
        within += count_bits(at_most(second_least, splat(candidate)))
        # A choice of values compiles without a jump, which would be hard to predict here.
        bound = min(bound, candidate if within >= wanted else _FARTHEST)
    return bound


@inline
def select(distances: Floats, count: int, stamps: Ints, lanes: Floats, out: Ints) -> int:
    """Fill `out` with the nearest of `count` slots, nearest first. Return how many there are.

    It is an insertion sort of the points within a bound, which tightens once `out` is full.
    """
    wanted = len(out)
    found = 0
    bound = _bound_of_nearest(distances, count, wanted, lanes)
    for start in range(0, count, LANES):
        passed = at_most(load(distances, start), splat(bound))
        while passed:
            slot = start + first_bit(passed)
            passed &= passed - 1  # clears that bit
            distance = distances[slot]

            # Move the farther points back by one place. The last may drop out.
            place = found
            while place > 0:
                other = out[place - 1]
                if distances[other] < distance:
                    break
                if distances[other] == distance and stamps[other] > stamps[slot]:
                    break
                if place < wanted:
                    out[place] = other
                place -= 1

            if place < wanted:
                out[place] = slot
                found = min(found + 1, wanted)
                if found == wanted:
                    bound = min(bound, distances[out[wanted - 1]])
    return found


@inline
def _fill_shortlist(distances: Floats, count: int, wanted: int, query: Workspace) -> int:
    """List the points that may be among the nearest, and return how many there are.

    Return `_NO_SHORTLIST` if there is no room for them, as when many are tied.
    """
    shortlist = query.shortlist
    slots = query.shortlist_slots
    bound = _bound_of_nearest(distances, count, wanted, query.lanes)
    listed = 0
    for start in range(0, count, LANES):
        if listed + 2 * LANES > len(shortlist):  # room for this block, and for the padding
            return _NO_SHORTLIST
        passed = at_most(load(distances, start), splat(bound))
        while passed:
            slot = start + first_bit(passed)
            passed &= passed - 1
            slots[listed] = slot
            shortlist[listed] = distances[slot]
            listed += 1
    store(shortlist, listed, splat(math.inf))
    return listed


@inline
def _rank_shortlist(query: Workspace, listed: int, stamps: Ints, out: Ints) -> None:
    """Put each listed slot at its rank in `out`, which is the number of points that are nearer."""
    shortlist = query.shortlist
    slots = query.shortlist_slots
    for rank in range(len(out)):
        out[rank] = _VACANT
    for i in range(listed):
        distance = splat(shortlist[i])
        slot = slots[i]
        rank = 0
        for start in range(0, listed, LANES):
            no_nearer = count_bits(at_most(distance, load(shortlist, start)))
            rank += LANES - no_nearer
        # Tied points have one rank. The latest takes it, and the others go on to the next.
        while rank < len(out) and slot >= 0:
            if out[rank] < 0 or stamps[out[rank]] < stamps[slot]:
                out[rank], slot = slot, out[rank]
            rank += 1


@inline
def select_many(distances: Floats, count: int, stamps: Ints, query: Workspace, out: Ints) -> int:
    """Do as `select`, but faster if dozens of points are wanted."""
    wanted = len(out)
    if wanted > _MOST_INSERTED:
        listed = _fill_shortlist(distances, count, wanted, query)
        if listed != _NO_SHORTLIST:
            _rank_shortlist(query, listed, stamps, out)
            return min(listed, wanted)
    return select(distances, count, stamps, query.lanes, out)


@inline
def mask(distances: Floats, targets: Floats, label: float, others: int, out: Floats) -> None:
    """Copy the distances of one class, or of the `others`, with infinity for the rest."""
    wanted = splat(label)
    infinite = splat(math.inf)
    for start in range(0, len(targets), LANES):
        labels = load(targets, start)
        values = load(distances, start)
        for_class = infinite if others else values
        for_others = values if others else infinite
        store(out, start, simd.where_equal(labels, wanted, for_class, for_others))
