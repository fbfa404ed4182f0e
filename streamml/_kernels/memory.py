"""Storing a sample, and the policies that choose its slot."""

from .metric import copy
from .numba_ext.jit import inline
from .search import put
from .state import Floats, Memory


@inline
def oldest_slot(memory: Memory, target: float) -> int:
    """Return the next free slot, or else that of the oldest sample."""
    meta = memory.meta[0]
    slot = meta.head
    meta.head = (slot + 1) % meta.size
    return slot


@inline
def store(
    memory: Memory, slot: int, row: Floats, point: Floats, target: float, weight: float
) -> None:
    """Put a sample in a slot that is in use, or is the next free one."""
    meta = memory.meta[0]
    copy(row, memory.rows[slot])
    put(memory.blocks, slot, point)
    memory.targets[slot], memory.weights[slot], memory.stamps[slot] = target, weight, meta.samples
    meta.count = max(meta.count, slot + 1)
    meta.samples += 1
