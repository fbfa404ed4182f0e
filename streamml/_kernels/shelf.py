"""Search over points that catch up with the metric only when they are searched."""

from .jit import kernel
from .search import follow, scan, select
from .state import JOURNAL, Floats, Ints, State


@kernel
def search_chunk(
    state: State,
    blocks: Floats,
    rows: Floats,
    stamps: Ints,
    since: int,
    points: Floats,
    work: Floats,
    slots: Ints,
    distances: Floats,
) -> None:
    """Apply the steps from version `since` on; then find each point's nearest, while in cache."""
    metric, wide, lanes = state.metric, state.scratch.wide, state.scratch.lanes
    geometry = metric.meta[0].geometry
    for version in range(since, metric.meta[0].version):
        probes, shifts = metric.probes[version % JOURNAL], metric.shifts[version % JOURNAL]
        follow(geometry, blocks, rows, metric.centre, metric.gain, probes, shifts, wide, lanes)
    for i in range(len(points)):
        scan(blocks, len(rows), points[i], work)
        for j in range(select(work, len(rows), stamps, lanes, slots[i])):
            distances[i, j] = work[slots[i, j]]
