"""Exact search over embedded points, stored as blocks of shape (r, LANES)."""

import math
from typing import Any

from .numba_ext import simd
from .numba_ext.jit import inline
from .numba_ext.simd import LANES, at_most, count_bits, first_bit, load, minimum, splat, store
from .state import Floats, Ints

_LARGEST = 1.7e308


@inline
def select(distances: Floats, count: int, stamps: Ints, lanes: Floats, out: Ints) -> int:
    """Fill `out` with the nearest slots, later stamps first among ties; return how many.

    The k-th smallest of the lanes' minima bounds the k-th smallest distance, and few points pass.
    """
    wanted = len(out)
    end = (count + LANES - 1) // LANES * LANES
    lows = splat(math.inf)
    for start in range(0, end, LANES):
        lows = minimum(lows, load(distances, start))
    store(lanes, 0, lows)
    bound = _LARGEST
    for lane in range(LANES):
        low = lanes[0, lane]
        bound = min(bound, low if count_bits(at_most(lows, splat(low))) >= wanted else _LARGEST)
    found = 0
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
def select_many(distances: Floats, count: int, stamps: Ints, query: Any, out: Ints) -> int:
    """Do as `select`, but faster for dozens: rank a shortlist by counting, which never branches."""
    values, slots, listed = query.shortlist, query.shortlist_slots, 0
    end = (count + LANES - 1) // LANES * LANES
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
    for i in range(listed):
        own, rank, ties = splat(values[i]), 0, 0
        for start in range(0, listed, LANES):
            below, above = at_most(load(values, start), own), at_most(own, load(values, start))
            rank, ties = rank + count_bits(below & ~above), ties + count_bits(below & above)
        for j in range(listed if ties > 1 else 0):
            rank += (values[j] == values[i]) & (stamps[slots[j]] > stamps[slots[i]])
        if rank < len(out):
            out[rank] = slots[i]
    return min(listed, len(out))


@inline
def mask(distances: Floats, targets: Floats, label: float, others: int, out: Floats) -> None:
    """Copy the distances of one class, or of the `others`, with infinity for the rest."""
    wanted, far = splat(label), splat(math.inf)
    for start in range(0, len(targets), LANES):
        labels, values = load(targets, start), load(distances, start)
        yes, no = (far, values) if others else (values, far)
        store(out, start, simd.where_equal(labels, wanted, yes, no))


@inline
def put(blocks: Floats, slot: int, point: Floats) -> None:
    """Store an embedded point."""
    for k in range(blocks.shape[1]):
        blocks[slot // LANES, k, slot % LANES] = point[k]


@inline
def offset_from(blocks: Floats, slot: int, point: Floats, out: Floats) -> None:
    """Write `point` minus a stored point."""
    for k in range(blocks.shape[1]):
        out[k] = point[k] - blocks[slot // LANES, k, slot % LANES]
