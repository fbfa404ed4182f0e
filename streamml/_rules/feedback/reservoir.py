"""The latest pairs of each verdict, so that the order of the verdicts does not matter."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Component, array, rows_field
from ..._kernels.linalg import copy
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DISSIMILAR, SIMILAR, Floats

_MOST_VALUES = 2**20  # so that very wide rows keep fewer pairs


class Reservoir(Component):
    """Two rings, one for each verdict. They grow by doubling."""

    seen = array(int, "2", edited=True)
    rows = rows_field("2 pairs 2 d")
    term_distances = array(float, "2 pairs", low=0, may_be_empty=False)

    def __init__(self) -> None:
        super().__init__(pairs=1)

    def make_room(self) -> bool:
        """Grow, if the next pair could overwrite one before its time. Tell if that was so."""
        if not is_cramped(self):
            return False
        more = [(0, 0), (0, min(size := self.rows.shape[1], tuning.PAIRS_KEPT - size))]
        self.rows = np.pad(self.rows, [*more, (0, 0), (0, 0)])
        self.term_distances = np.pad(self.term_distances, more)
        return True

    def latest(self, verdict: int) -> tuple[Floats, Floats]:
        """Return the pairs of one verdict, newest first, and the distances of their terms."""
        seen, size = self.seen[verdict], self.rows.shape[1]
        slots = (seen - 1 - np.arange(min(seen, size))) % size
        return self.rows[verdict, slots], self.term_distances[verdict, slots]

    def clear(self) -> None:
        """Drop the pairs."""
        self.seen[:], self.rows = 0, np.zeros_like(self.rows)

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Drop the pairs that have some rows."""
        if not is_gone(self.rows).any():
            return
        each = [self.latest(verdict) for verdict in (SIMILAR, DISSIMILAR)]
        self.clear()
        self.term_distances = np.zeros_like(self.term_distances)
        for verdict, (rows, terms) in enumerate(each):
            kept = np.flatnonzero(~is_gone(rows).any(axis=1))[::-1]
            self.rows[verdict, : len(kept)], self.seen[verdict] = rows[kept], len(kept)
            self.term_distances[verdict, : len(kept)] = terms[kept]


@inline
def is_cramped(reservoir: Reservoir) -> bool:
    """Tell whether a ring is full, and may still grow."""
    size = reservoir.rows.shape[1]
    may_grow = size < tuning.PAIRS_KEPT and reservoir.rows.size < _MOST_VALUES // 2
    return may_grow and max(reservoir.seen[0], reservoir.seen[1]) == size


@inline
def keep_pair(reservoir: Reservoir, verdict: int, a: Floats, b: Floats, terms: float) -> None:
    """Store a pair in place of the oldest of its verdict."""
    slot = reservoir.seen[verdict] % reservoir.rows.shape[1]
    copy(a, reservoir.rows[verdict, slot, 0])
    copy(b, reservoir.rows[verdict, slot, 1])
    reservoir.term_distances[verdict, slot] = terms
    reservoir.seen[verdict] += 1
