"""Search over points that catch up with the metric only when they are searched."""

from .numba_ext.jit import kernel
from .search import scan, select
from .state import Floats, Ints, State


@kernel
def search_chunk(
    state: State,
    blocks: Floats,
    rows: Floats,
    stamps: Ints,
    behind: int,
    points: Floats,
    work: Floats,
    slots: Ints,
    distances: Floats,
) -> None:
    """Apply the metric's last `behind` steps, and find each point's nearest while in cache."""
    lanes = state.scratch.lanes
    for i in range(len(points)):
        scan(state.metric, lanes, blocks, rows, behind * (i == 0), points[i], work)
        for j in range(select(work, len(rows), stamps, lanes, slots[i])):
            distances[i, j] = work[slots[i, j]]
