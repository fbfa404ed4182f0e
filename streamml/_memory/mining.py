"""Finding the stored samples that a new one is mined against.

The sample has just been predicted and stored, so the query holds its embedding and its distances.
"""

import math

from .._base.tuned import Tuned
from .._kernels.linalg import rounding_floor
from .._kernels.numba_ext.jit import inline
from .._kernels.numba_ext.simd import LANES
from .._kernels.random import uniform
from .._kernels.search import mask, select
from .._kernels.state import DISSIMILAR, OBSERVED, SIMILAR, Ints
from .._metric.neighborhood import MINED_PER_SIDE, Neighborhood
from .samples import SampleMemory, is_unlabelled, offset_from
from .scan import Query, keep_to
from .state import MiningState
from .votes.voters import useful_span

SIMILAR_TARGETS: Tuned[float] = 0.25  # share of their spread, for random pairs


@inline
def narrow_search(state: MiningState, anchor: int) -> None:
    """Put the anchor itself out of reach, and the samples that have gone stale."""
    memory = state.memory
    query = state.query
    for slot in range(memory.count, memory.count + -memory.count % LANES):
        query.distances[slot] = math.inf  # the new row may have begun a block
    span = useful_span(state.vote, memory.count)
    if span < memory.count:
        stop = memory.samples_seen - query.delay
        keep_to(memory, query.distances, stop - span, stop)
        query.near = 0
    query.distances[anchor] = math.inf


@inline
def _from_voters(memory: SampleMemory, query: Query, anchor: int, others: int, out: Ints) -> bool:
    """Fill `out` from the prediction's search, if it can: with the anchor's class, or `others`."""
    taken = 0
    for i in range(query.near):
        slot = query.nearest[i]
        if slot != anchor and (memory.targets[slot] != memory.targets[anchor]) == others:
            out[taken] = slot
            taken += 1
            if taken == len(out):
                return True
    return False


@inline
def find_by_class(state: MiningState, anchor: int) -> None:
    """Find the nearest few of the anchor's class, and then of the others. Both must have some."""
    memory = state.memory
    query = state.query
    near = state.neighborhood
    found = 0
    for others in range(2):
        near.friends = found
        out = near.slots[found : found + MINED_PER_SIDE]
        if _from_voters(memory, query, anchor, others, out):
            found += len(out)
        else:
            mask(query.distances, memory.targets, memory.targets[anchor], others, near.masked)
            found += select(near.masked, memory.count, memory.stamps, query.lanes, out)
    near.count = found if 0 < near.friends < found else 0
    near.others_share = 1 - memory.class_counts[int(memory.targets[anchor])] / memory.count


@inline
def find_by_number(state: MiningState, anchor: int) -> None:
    """Find the nearest samples."""
    memory = state.memory
    query = state.query
    near = state.neighborhood
    near.count = select(query.distances, memory.count, memory.stamps, query.lanes, near.slots)
    near.others_share = 1.0


@inline
def describe(memory: SampleMemory, query: Query, near: Neighborhood, anchor: int) -> None:
    """Fill in all that the rules need to know of the neighbours that were found."""
    near.anchor = anchor
    near.resolution = rounding_floor(query.point)
    for i in range(near.count):
        slot = near.slots[i]
        near.distances[i] = query.distances[slot]
        near.target_gaps[i] = memory.targets[slot] - memory.targets[anchor]
        offset_from(memory, slot, query.point, near.offsets[i])


@inline
def random_partner(state: MiningState, anchor: int) -> tuple[int, int]:
    """Draw another stored sample. Return it, and the pair's verdict, or OBSERVED if it has none."""
    memory = state.memory
    other = (anchor + 1 + int(uniform(state.random) * (memory.count - 1))) % memory.count
    is_withheld = memory.samples_seen - memory.stamps[other] <= state.query.delay + 1
    if is_withheld or is_unlabelled(memory, other):
        return other, OBSERVED

    gap = abs(memory.targets[other] - memory.targets[anchor])
    spread = state.targets.spread if state.targets.continuous else 0.0
    if gap > spread:
        return other, DISSIMILAR
    return other, SIMILAR if gap <= SIMILAR_TARGETS * spread else OBSERVED
