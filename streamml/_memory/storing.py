"""Storing a sample, and the policy that chooses its slot."""

from .. import _tuning as tuning
from .._kernels.linalg import copy
from .._kernels.numba_ext.jit import inline
from .._kernels.search import put
from .._kernels.state import UNLABELLED, Floats
from .samples import SampleMemory


@inline
def _is_blank(row: Floats) -> bool:
    for k in range(len(row)):
        if row[k] == row[k]:
            return False
    return len(row) > 0


@inline
def is_outage(memory: SampleMemory, row: Floats) -> bool:
    """Tell whether a row has no value, after a run of such rows, so that it is passed over."""
    return memory.managed and memory.blank_run >= tuning.MOST_BLANKS and _is_blank(row)


@inline
def is_unlabelled(memory: SampleMemory, slot: int) -> bool:
    """Tell whether a stored row came without a target."""
    return memory.weights[slot] <= UNLABELLED


@inline
def _is_spared(memory: SampleMemory, slot: int, target: float) -> bool:
    """Tell whether a sample's class is within its quota, and would fall below it."""
    own = memory.targets[slot]
    if not memory.managed or not len(memory.class_counts):
        return False
    count = memory.class_counts[int(own)] + (own == target)
    is_rare = count * memory.classes_stored <= tuning.QUOTA_SHARE * memory.count
    return is_rare and (memory.samples_seen - memory.stamps[slot]) // tuning.QUOTA_AGE < memory.size


@inline
def oldest_slot(memory: SampleMemory, target: float) -> int:
    """Return the next free slot, or else the next in turn whose sample need not be spared."""
    if memory.count < memory.room:
        return memory.count
    while True:  # the quotas add up to less than the window
        slot, memory.next_slot = memory.next_slot, (memory.next_slot + 1) % memory.count
        if not _is_spared(memory, slot, target):
            return slot


@inline
def store_sample(
    memory: SampleMemory, slot: int, row: Floats, point: Floats, target: float, weight: float
) -> None:
    """Put a sample in a slot that is in use, or is the next free one."""
    counts = memory.class_counts
    if len(counts):
        if slot < memory.count:
            counts[int(memory.targets[slot])] -= 1
            memory.classes_stored -= counts[int(memory.targets[slot])] == 0
        memory.classes_stored += counts[int(target)] == 0
        counts[int(target)] += 1
        memory.classes = max(memory.classes, int(target) + 1)
    memory.unlabelled += (weight <= UNLABELLED) - (
        slot < memory.count and is_unlabelled(memory, slot)
    )
    copy(row, memory.rows[slot])
    put(memory.blocks, slot, point)
    memory.targets[slot] = target
    memory.weights[slot] = weight
    memory.stamps[slot] = memory.samples_seen
    memory.latest[memory.samples_seen % len(memory.latest)] = slot
    memory.count = max(memory.count, slot + 1)
    memory.samples_seen += 1
    memory.blank_run = memory.blank_run + 1 if _is_blank(row) else 0
