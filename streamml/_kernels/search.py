"""Exact search over embedded points, stored as blocks of shape (r, LANES)."""

import math

from .numba_ext.jit import inline
from .numba_ext.simd import (
    HALF,
    LANES,
    PAIRED,
    at_most,
    count_bits,
    first_bit,
    load,
    loader,
    maximum,
    minimum,
    multiply,
    multiply_add,
    splat,
    splatter,
    store,
    subtract,
    total,
    where_equal,
)
from .state import FULL, JOURNAL, LOW_RANK, Floats, Ints, Metric, Scratch, State

_LARGEST = 1.7e308
_load_paired, _splat_paired = loader(PAIRED), splatter(PAIRED)
_load_half, _splat_half = loader(HALF), splatter(HALF)  # a sum's order is the same everywhere


@inline
def scan(
    metric: Metric,
    lanes: Floats,
    blocks: Floats,
    rows: Floats,
    behind: int,
    point: Floats,
    out: Floats,
) -> None:
    """Apply the metric's last `behind` steps to the embeddings of `rows`, and measure them.

    `out` gets each squared distance from `point`, and infinity to the end of the block. Doing both
    jobs block by block reads the points from memory once.
    """
    meta, size = metric.meta[0], blocks.shape[1]
    used = (len(rows) + LANES - 1) // LANES
    for block in range(used):
        for version in range(meta.version - behind, meta.version):
            _follow(metric, lanes, blocks, rows, block, version % JOURNAL)
        for lane in range(0, LANES, PAIRED):
            first, sums = block * size * LANES + lane, _splat_paired(0.0)
            for k in range(size):
                gap = subtract(_load_paired(blocks, first + k * LANES), _splat_paired(point[k]))
                sums = multiply_add(gap, gap, sums)
            store(out, block * LANES + lane, sums)
    for slot in range(len(rows), used * LANES):
        out[slot] = math.inf


@inline
def _follow(
    metric: Metric, lanes: Floats, blocks: Floats, rows: Floats, block: int, step: int
) -> None:
    """Apply a step of the journal (see metric.plan) to one block."""
    geometry, size = metric.meta[0].geometry, blocks.shape[1]
    probes, shifts = metric.probes[step], metric.shifts[step]
    if geometry == LOW_RANK:
        store(lanes, 0, splat(0.0))
        store(lanes, LANES, splat(0.0))
        for lane in range(min(LANES, len(rows) - block * LANES)):
            lanes[0, lane], lanes[1, lane] = _probe(metric, probes, rows[block * LANES + lane])
    for lane in range(0, LANES, PAIRED):
        first = block * size * LANES + lane
        t0 = t1 = _splat_paired(0.0)
        if geometry == FULL:
            for k in range(size):
                values = _load_paired(blocks, first + k * LANES)
                t0 = multiply_add(values, _splat_paired(probes[0, k]), t0)
                t1 = multiply_add(values, _splat_paired(probes[1, k]), t1)
        elif geometry == LOW_RANK:
            t0, t1 = _load_paired(lanes, lane), _load_paired(lanes, LANES + lane)
        for k in range(size):
            values = _load_paired(blocks, first + k * LANES)
            values = multiply_add(t0, _splat_paired(shifts[0, k]), values)
            values = multiply_add(t1, _splat_paired(shifts[1, k]), values)
            store(blocks, first + k * LANES, multiply(values, _splat_paired(shifts[2, k])))


@inline
def _probe(metric: Metric, probes: Floats, row: Floats) -> tuple[float, float]:
    """Return probes @ z for a raw row. It never stores z: at low rank, this is the hot loop."""
    width, centre, inverse_scale = len(row), metric.scaler.centre, metric.scaler.inverse_scale
    whole = width - width % HALF
    t0 = t1 = zero = _splat_half(0.0)
    for k in range(0, whole, HALF):
        gap = subtract(_load_half(row, k), _load_half(centre, k))
        z = multiply(where_equal(gap, gap, gap, zero), _load_half(inverse_scale, k))
        t0 = multiply_add(z, _load_half(probes, k), t0)
        t1 = multiply_add(z, _load_half(probes, width + k), t1)
    first, second = total(t0), total(t1)
    for k in range(whole, width):
        value = (row[k] - centre[k]) * inverse_scale[k] if row[k] == row[k] else 0.0
        first += value * probes[0, k]
        second += value * probes[1, k]
    return first, second


@inline
def scan_memory(state: State) -> None:
    """Bring the window up to date, and measure it from the scratch's point."""
    memory, scratch, meta = state.memory, state.scratch, state.memory.meta[0]
    rows, out = memory.rows[: meta.count], scratch.distances
    scan(state.metric, scratch.lanes, memory.blocks, rows, meta.behind, scratch.point, out)
    meta.behind = 0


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
                if distances[other] < distance or (
                    distances[other] == distance and stamps[other] > stamps[slot]
                ):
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
        seconds, lows = minimum(seconds, maximum(lows, values)), minimum(lows, values)
    store(lanes, 0, lows)
    store(lanes, LANES, seconds)
    bound = _LARGEST
    for lane in range(2 * LANES):
        low = lanes[lane // LANES, lane % LANES]
        within = count_bits(at_most(lows, splat(low))) + count_bits(at_most(seconds, splat(low)))
        bound = min(bound, low if within >= wanted else _LARGEST)
    return bound


@inline
def select_many(distances: Floats, count: int, stamps: Ints, scratch: Scratch, out: Ints) -> int:
    """Do as `select`, but faster for dozens: rank a shortlist by counting, which never branches."""
    values, slots, listed = scratch.shortlist, scratch.shortlist_slots, 0
    end = (count + LANES - 1) // LANES * LANES
    is_few = len(out) <= LANES // 4
    bound = math.inf if is_few else _bound_of_nearest(distances, end, len(out), scratch.lanes)
    for start in range(0, end, LANES):
        if is_few or listed + 2 * LANES > len(values):  # or too many for the list, as with ties
            return select(distances, count, stamps, scratch.lanes, out)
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
def split(distances: Floats, count: int, targets: Floats, label: float, out: Floats) -> None:
    """Copy the distances of one class to out[0] and the rest to out[1], with infinite gaps."""
    wanted, far = splat(label), splat(math.inf)
    for start in range(0, count, LANES):
        labels, values = load(targets, start), load(distances, start)
        store(out[0], start, where_equal(labels, wanted, values, far))
        store(out[1], start, where_equal(labels, wanted, far, values))


@inline
def nearest_of_class(
    distances: Floats, count: int, targets: Floats, label: float, lanes: Floats
) -> float:
    """Return the least distance of one class."""
    wanted, lows, least = splat(label), splat(math.inf), math.inf
    for start in range(0, count, LANES):
        lows = minimum(
            lows, where_equal(load(targets, start), wanted, load(distances, start), lows)
        )
    store(lanes, 0, lows)
    for lane in range(LANES):
        least = min(least, lanes[0, lane])
    return least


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
