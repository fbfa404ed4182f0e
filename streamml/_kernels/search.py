"""Exact search over embedded points, stored as blocks of shape (r, LANES)."""

import math
from typing import Any

from .numba_ext import simd
from .numba_ext.jit import inline
from .numba_ext.simd import LANES, at_most, count_bits, first_bit, load, minimum, splat, store
from .state import Floats, Ints

_LARGEST = 1.7e308


@inline
def _bound_of_nearest(distances: Floats, end: int, wanted: int, lanes: Floats) -> float:
    """Return a distance within which lie so many points: from the two least of each lane."""
    lows = seconds = splat(math.inf)
    for start in range(0, end, LANES):
        values = load(distances, start)
        seconds, lows = minimum(seconds, simd.maximum(lows, values)), minimum(lows, values)
    store(lanes, 0, lows)
    store(lanes, LANES, seconds)
    bound = _LARGEST
    for lane in range(2 * LANES):
        low = lanes[lane // LANES, lane % LANES]
        within = count_bits(at_most(lows, splat(low))) + count_bits(at_most(seconds, splat(low)))
        bound = min(bound, low if within >= wanted else _LARGEST)
    return bound


@inline
def select(distances: Floats, count: int, stamps: Ints, lanes: Floats, out: Ints) -> int:
    """Fill `out` with the nearest slots, later stamps first among ties; return how many."""
    wanted, end, found = len(out), count + -count % LANES, 0
    bound = _bound_of_nearest(distances, end, wanted, lanes)
    for start in range(0, end, LANES):
        passed = at_most(load(distances, start), splat(bound))
        while passed:
            slot = start + first_bit(passed)
            passed &= passed - 1
            distance, place = distances[slot], found
            while place > 0:
                other = out[place - 1]
                own = distances[other]
                if own < distance or (own == distance and stamps[other] > stamps[slot]):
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
def select_many(distances: Floats, count: int, stamps: Ints, query: Any, out: Ints) -> int:
    """Do as `select`, but faster for dozens: rank a shortlist by counting the nearer ones."""
    values, slots, listed = query.shortlist, query.shortlist_slots, 0
    end = count + -count % LANES
    is_few = len(out) <= LANES // 4
    bound = math.inf if is_few else _bound_of_nearest(distances, end, len(out), query.lanes)
    for start in range(0, end, LANES):
        if is_few or listed + 2 * LANES > len(values):  # or too many for the list, as with ties
            return select(distances, count, stamps, query.lanes, out)
        passed = at_most(load(distances, start), splat(bound))
        while passed:
            slots[listed] = slot = start + first_bit(passed)
            values[listed], listed, passed = distances[slot], listed + 1, passed & (passed - 1)
    store(values, listed, splat(math.inf))
    for rank in range(len(out)):
        out[rank] = -1
    for i in range(listed):
        own, slot, rank = splat(values[i]), slots[i], 0
        for start in range(0, listed, LANES):
            rank += LANES - count_bits(at_most(own, load(values, start)))
        while rank < len(out) and slot >= 0:  # more than once only among ties
            if out[rank] < 0 or stamps[out[rank]] < stamps[slot]:
                out[rank], slot = slot, out[rank]
            rank += 1
    return min(listed, len(out))


@inline
def mask(distances: Floats, targets: Floats, label: float, others: int, out: Floats) -> None:
    """Copy the distances of one class, or of the `others`, with infinity for the rest."""
    wanted, far = splat(label), splat(math.inf)
    for start in range(0, len(targets), LANES):
        labels, values = load(targets, start), load(distances, start)
        yes, no = (far, values) if others else (values, far)
        store(out, start, simd.where_equal(labels, wanted, yes, no))
