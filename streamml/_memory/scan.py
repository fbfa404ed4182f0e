"""Measuring the window from a query, while its embeddings follow the metric."""

import math

from .._base.component import Component, Sizes, scalar, scratch
from .._encoder.scaler import Scaler, standardise_row
from .._kernels.linalg import clear, copy, embed, same_row
from .._kernels.numba_ext import simd
from .._kernels.numba_ext.jit import call, inline, kernel
from .._kernels.numba_ext.simd import HALF, LANES, PAIRED, multiply, multiply_add, store, subtract
from .._kernels.search import select_many
from .._kernels.state import FULL, LOW_RANK, UNLABELLED, Floats, State
from .._metric.mahalanobis import MahalanobisMetric
from .samples import SampleMemory

EVERY_ROW = -1  # as a delay: rows without a target are searched too


class Query(Component):
    """The latest search, which learning the same row next need not repeat."""

    # What it was made for.
    version = scalar(-1, saved=False)
    samples_seen = scalar(0, saved=False)
    delay = scalar(0, saved=False)
    row = scratch(float, "d")
    # What it found.
    standardised = scratch(float, "d")
    point = scratch(float, "r")
    distances = scratch(float, "slots")
    term_distances = scratch(float, "term_slots")  # their part of those; empty without terms
    near = scalar(0, saved=False)
    nearest = scratch(int, "voters")  # so many in order, and then any that the vote adds
    shortlist = scratch(float, f"{6 * LANES}")  # the distances that it ranks
    shortlist_slots = scratch(int, f"{6 * LANES}")
    lanes = scratch(float, f"2 {LANES}")

    def allocate(self, sizes: Sizes) -> None:
        super().allocate(sizes)
        self.version = -1


_load_paired, _splat_paired = simd.lanes(PAIRED)
_load_half, _splat_half = simd.lanes(HALF)  # a sum's order is the same everywhere


@kernel
def scan(metric: MahalanobisMetric, scaler: Scaler, memory: SampleMemory, query: Query) -> float:
    """Apply the steps that the embeddings are behind by, and measure them from the query's point.

    The distances are infinite to the end of the last block. Doing both jobs block by block reads
    the points from memory once.
    """
    blocks, point, out = memory.blocks, query.point, query.distances
    size, used = blocks.shape[1], (memory.count + LANES - 1) // LANES
    for block in range(used):
        for step in range(memory.behind):
            if metric.geometry == LOW_RANK:
                rows = memory.rows[block * LANES : min((block + 1) * LANES, memory.count)]
                _probe_rows(scaler, metric.probes[step], rows, query.lanes)
            _follow(metric, step, blocks[block], query.lanes)
        for lane in range(0, LANES, PAIRED):
            first, sums = block * size * LANES + lane, _splat_paired(0.0)
            for k in range(size):
                values, away = _load_paired(blocks, first + k * LANES), _splat_paired(-point[k])
                gap = multiply_add(values, _splat_paired(memory.stretch[k]), away)
                sums = multiply_add(gap, gap, sums)
            store(out, block * LANES + lane, sums)
    for slot in range(memory.count, used * LANES):
        out[slot] = math.inf
    memory.behind = 0
    return 0.0


@inline
def _follow(metric: MahalanobisMetric, step: int, block: Floats, probed: Floats) -> None:
    """Apply a step of the journal (see linalg.plan_first) to one block."""
    probes, shifts = metric.probes[step], metric.shifts[step]
    for lane in range(0, LANES, PAIRED):
        t0 = t1 = _splat_paired(0.0)
        if metric.geometry == FULL:
            for k in range(len(block)):
                values = _load_paired(block, lane + k * LANES)
                t0 = multiply_add(values, _splat_paired(probes[0, k]), t0)
                t1 = multiply_add(values, _splat_paired(probes[1, k]), t1)
        else:
            t0, t1 = _load_paired(probed, lane), _load_paired(probed, LANES + lane)
        for k in range(len(block)):
            values = _load_paired(block, lane + k * LANES)
            values = multiply_add(t0, _splat_paired(shifts[0, k]), values)
            store(block, lane + k * LANES, multiply_add(t1, _splat_paired(shifts[1, k]), values))


@inline
def _probe_rows(scaler: Scaler, probes: Floats, rows: Floats, out: Floats) -> None:
    """Write probes @ z for raw rows. It never stores z: at low rank, this is the hot loop."""
    width, centre, inverse_scale = rows.shape[1], scaler.centre, scaler.inverse_scale
    whole = width - width % HALF
    clear(simd.flat(out))
    for i in range(len(rows)):
        row = rows[i]
        t0 = t1 = zero = _splat_half(0.0)
        for k in range(0, whole, HALF):
            gap = subtract(_load_half(row, k), _load_half(centre, k))
            z = multiply(simd.where_equal(gap, gap, gap, zero), _load_half(inverse_scale, k))
            t0 = multiply_add(z, _load_half(probes, k), t0)
            t1 = multiply_add(z, _load_half(probes, width + k), t1)
        first, second = simd.total(t0), simd.total(t1)
        for k in range(whole, width):
            value = (row[k] - centre[k]) * inverse_scale[k] if row[k] == row[k] else 0.0
            first += value * probes[0, k]
            second += value * probes[1, k]
        out[0, i], out[1, i] = first, second


@inline
def keep_to(memory: SampleMemory, distances: Floats, start: int, stop: int) -> None:
    """Put all but the labelled samples within a range of stamps out of reach."""
    for slot in range(memory.count):
        stamp = memory.stamps[slot]
        is_out = (stamp < start) | (stamp >= stop) | (memory.weights[slot] <= UNLABELLED)
        distances[slot] = math.inf if is_out else distances[slot]


@inline
def search_window(state: State, row: Floats, delay: int, wanted: int) -> bool:
    """Find a row's nearest samples, as if the latest `delay` were absent. Tell if that was new."""
    metric, scaler, memory, query = state.metric, state.scaler, state.memory, state.query
    delay = delay if memory.unlabelled else max(delay, 0)
    is_current = query.version == metric.version and query.samples_seen == memory.samples_seen
    if state.measure_terms_at:
        call(state.measure_terms_at, (state.terms, memory.count, query.term_distances))
    elif is_current and query.delay == delay and same_row(row, query.row):
        return False
    copy(row, query.row)
    query.version, query.samples_seen, query.delay = metric.version, memory.samples_seen, delay
    standardise_row(scaler, row, query.standardised)
    embed(metric.geometry, metric.factor, query.standardised, query.point)
    call(state.scan_at, (metric, scaler, memory, query))
    for slot in range(min(memory.count, len(query.term_distances))):
        query.distances[slot] += query.term_distances[slot]
    if delay > 0 or (delay == 0 and memory.unlabelled):
        keep_to(memory, query.distances, 0, memory.samples_seen - delay)
    nearest = query.nearest[:wanted]
    query.near = select_many(query.distances, memory.count, memory.stamps, query, nearest)
    return True
