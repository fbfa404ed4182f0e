"""Storing a sample, and the policy that chooses its slot."""

from .. import _tuning as tuning
from .metric import copy
from .numba_ext.jit import inline
from .search import put
from .state import LATEST, UNLABELLED, Floats, Memory


@inline
def _is_blank(row: Floats) -> bool:
    for k in range(len(row)):
        if row[k] == row[k]:
            return False
    return len(row) > 0


@inline
def is_outage(memory: Memory, row: Floats) -> bool:
    """Tell whether a row has no value, after a run of such rows, so that it is passed over."""
    meta = memory.meta[0]
    return meta.managed > 0 and meta.blanks >= tuning.MOST_BLANKS and _is_blank(row)


@inline
def is_unlabelled(memory: Memory, slot: int) -> bool:
    """Tell whether a stored row came without a target."""
    return memory.weights[slot] <= UNLABELLED


@inline
def _is_spared(memory: Memory, slot: int, target: float) -> bool:
    """Tell whether a sample's class is within its quota, and would fall below it."""
    meta, own = memory.meta[0], memory.targets[slot]
    if not meta.managed or not len(memory.class_counts):
        return False
    count = memory.class_counts[int(own)] + (own == target)
    is_rare = count * meta.classes_stored <= tuning.QUOTA_SHARE * meta.count
    return is_rare and (meta.samples - memory.stamps[slot]) // tuning.QUOTA_AGE < meta.size


@inline
def oldest_slot(memory: Memory, target: float) -> int:
    """Return the next free slot, or else the next in turn whose sample need not be spared."""
    meta = memory.meta[0]
    if meta.count < meta.room:
        return meta.count
    while True:  # the quotas add up to less than the window
        slot, meta.head = meta.head, (meta.head + 1) % meta.count
        if not _is_spared(memory, slot, target):
            return slot


@inline
def store(
    memory: Memory, slot: int, row: Floats, point: Floats, target: float, weight: float
) -> None:
    """Put a sample in a slot that is in use, or is the next free one."""
    meta, counts = memory.meta[0], memory.class_counts
    if len(counts):
        if slot < meta.count:
            counts[int(memory.targets[slot])] -= 1
            meta.classes_stored -= counts[int(memory.targets[slot])] == 0
        meta.classes_stored += counts[int(target)] == 0
        counts[int(target)] += 1
        meta.classes = max(meta.classes, int(target) + 1)
    meta.unlabelled += (weight <= UNLABELLED) - (slot < meta.count and is_unlabelled(memory, slot))
    copy(row, memory.rows[slot])
    put(memory.blocks, slot, point)
    memory.targets[slot], memory.weights[slot], memory.stamps[slot] = target, weight, meta.samples
    memory.latest[meta.samples % LATEST] = slot
    meta.count = max(meta.count, slot + 1)
    meta.samples += 1
    meta.blanks = meta.blanks + 1 if _is_blank(row) else 0
