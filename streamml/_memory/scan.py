"""Exact search of the window, whose embeddings follow the metric as they are measured."""

import math

from .._base.component import Component, Sizes, scalar, scratch
from .._encoder.scaler import Scaler, standardise_row
from .._kernels.linalg import clear, copy, embed, same_row
from .._kernels.numba_ext import simd
from .._kernels.numba_ext.jit import call, inline, kernel
from .._kernels.numba_ext.simd import HALF, LANES, PAIRED, multiply, multiply_add, store, subtract
from .._kernels.search import select_many
from .._kernels.state import FULL, LOW_RANK, UNLABELLED, Floats
from .._metric.mahalanobis import MahalanobisMetric
from .samples import SampleMemory
from .state import WindowState

EVERY_ROW = -1  # as a delay: rows without a target are searched too


class Query(Component):
    """The latest search. Learning the row that was just predicted need not repeat it."""

    # What it was made for.
    version = scalar(-1, saved=False)  # the metric's
    samples_seen = scalar(0, saved=False)
    delay = scalar(0, saved=False)
    row = scratch(float, "d")
    # What it found.
    standardised = scratch(float, "d")  # the row, as z
    point = scratch(float, "r")  # L z
    distances = scratch(float, "slots")
    term_distances = scratch(float, "term_slots")  # the terms' part of those; empty without terms
    near = scalar(0, saved=False)  # the number of neighbours
    nearest = scratch(int, "voters")  # their slots, nearest first, and then any that the vote adds
    # Room to select them in.
    shortlist = scratch(float, f"{6 * LANES}")
    shortlist_slots = scratch(int, f"{6 * LANES}")
    lanes = scratch(float, f"2 {LANES}")

    def allocate(self, sizes: Sizes) -> None:
        """Make the working memory, which forgets the search."""
        super().allocate(sizes)
        self.version = -1


# Sums over points take as many lanes as the processor has registers for. Sums over columns take a
# fixed number, so that they round alike on every machine.
_load_paired, _splat_paired = simd.lanes(PAIRED)
_load_half, _splat_half = simd.lanes(HALF)


@kernel
def scan(metric: MahalanobisMetric, scaler: Scaler, memory: SampleMemory, query: Query) -> float:
    """Apply the steps that the embeddings are behind by, and measure them from the query's point.

    Doing both jobs block by block reads the points from memory once. The last block's empty lanes
    get infinite distances. The result means nothing: `call` wants a float.
    """
    blocks = memory.blocks
    point = query.point
    distances = query.distances
    size = blocks.shape[1]
    blocks_in_use = (memory.count + LANES - 1) // LANES
    for block in range(blocks_in_use):
        first_slot = block * LANES
        for step in range(memory.behind):
            if metric.geometry == LOW_RANK:
                rows = memory.rows[first_slot : min(first_slot + LANES, memory.count)]
                _probe_rows(scaler, metric.probes[step], rows, query.lanes)
            _apply_step(metric, step, blocks[block], query.lanes)
        for lane in range(0, LANES, PAIRED):
            start = first_slot * size + lane
            squares = _splat_paired(0.0)
            for k in range(size):
                values = _load_paired(blocks, start + k * LANES)
                stretch = _splat_paired(memory.stretch[k])
                gap = multiply_add(values, stretch, _splat_paired(-point[k]))
                squares = multiply_add(gap, gap, squares)
            store(distances, first_slot + lane, squares)
    for slot in range(memory.count, blocks_in_use * LANES):
        distances[slot] = math.inf
    memory.behind = 0
    return 0.0


@inline
def _apply_step(metric: MahalanobisMetric, step: int, block: Floats, probed: Floats) -> None:
    """Apply a step of the journal to one block: w += t0 shifts[0] + t1 shifts[1].

    At full rank t = probes @ w. At low rank t = probes @ z, which `probed` holds. See
    `linalg.plan_first`.
    """
    probes = metric.probes[step]
    shifts = metric.shifts[step]
    for lane in range(0, LANES, PAIRED):
        t0 = t1 = _splat_paired(0.0)
        if metric.geometry == FULL:
            for k in range(len(block)):
                values = _load_paired(block, lane + k * LANES)
                t0 = multiply_add(values, _splat_paired(probes[0, k]), t0)
                t1 = multiply_add(values, _splat_paired(probes[1, k]), t1)
        else:
            t0 = _load_paired(probed, lane)
            t1 = _load_paired(probed, LANES + lane)
        for k in range(len(block)):
            values = _load_paired(block, lane + k * LANES)
            values = multiply_add(t0, _splat_paired(shifts[0, k]), values)
            values = multiply_add(t1, _splat_paired(shifts[1, k]), values)
            store(block, lane + k * LANES, values)


@inline
def _probe_rows(scaler: Scaler, probes: Floats, rows: Floats, out: Floats) -> None:
    """Write probes @ z for raw rows. It never stores z: at low rank, this is the hot loop."""
    centre = scaler.centre
    inverse_scale = scaler.inverse_scale
    width = rows.shape[1]
    in_vectors = width - width % HALF
    clear(simd.flat(out))
    for i in range(len(rows)):
        row = rows[i]
        sums0 = sums1 = zero = _splat_half(0.0)
        for k in range(0, in_vectors, HALF):
            gap = subtract(_load_half(row, k), _load_half(centre, k))
            gap = simd.where_equal(gap, gap, gap, zero)  # a missing value stands at the centre
            z = multiply(gap, _load_half(inverse_scale, k))
            sums0 = multiply_add(z, _load_half(probes, k), sums0)
            sums1 = multiply_add(z, _load_half(probes, width + k), sums1)
        t0 = simd.total(sums0)
        t1 = simd.total(sums1)
        for k in range(in_vectors, width):
            value = 0.0 if math.isnan(row[k]) else (row[k] - centre[k]) * inverse_scale[k]
            t0 += value * probes[0, k]
            t1 += value * probes[1, k]
        out[0, i] = t0
        out[1, i] = t1


@inline
def keep_to(memory: SampleMemory, distances: Floats, start: int, stop: int) -> None:
    """Put all but the labelled samples within a range of stamps out of reach."""
    for slot in range(memory.count):
        stamp = memory.stamps[slot]
        # `or` would branch, and keep the compiler from vectorising the loop.
        is_out = (stamp < start) | (stamp >= stop) | (memory.weights[slot] <= UNLABELLED)
        distances[slot] = math.inf if is_out else distances[slot]


@inline
def search_window(state: WindowState, row: Floats, delay: int, wanted: int) -> bool:
    """Find a row's nearest samples, as if the latest `delay` were absent.

    The result is left in `state.query`. Return False if it was there already.
    """
    metric = state.metric
    memory = state.memory
    query = state.query
    if not memory.unlabelled:
        delay = max(delay, 0)  # EVERY_ROW is then the same search as no delay

    is_current = query.version == metric.version and query.samples_seen == memory.samples_seen
    if state.measure_terms_at:  # `row` does not show the terms, so the search is always new
        call(state.measure_terms_at, (state.terms, memory.count, query.term_distances))
    elif is_current and query.delay == delay and same_row(row, query.row):
        return False
    copy(row, query.row)
    query.version = metric.version
    query.samples_seen = memory.samples_seen
    query.delay = delay

    standardise_row(state.scaler, row, query.standardised)
    embed(metric.geometry, metric.factor, query.standardised, query.point)
    call(state.scan_at, (metric, state.scaler, memory, query))
    for slot in range(min(memory.count, len(query.term_distances))):
        query.distances[slot] += query.term_distances[slot]

    if delay > 0 or (delay == 0 and memory.unlabelled):
        keep_to(memory, query.distances, 0, memory.samples_seen - delay)
    nearest = query.nearest[:wanted]
    query.near = select_many(query.distances, memory.count, memory.stamps, query, nearest)
    return True
