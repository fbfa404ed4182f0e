"""The latest pairs of each verdict, which a new pair is compared with."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from ..._base.checks import require_keys
from ..._base.component import Component, Numeric, Sizes, array, rows_field
from ..._base.tuned import Tuned
from ..._kernels.linalg import clear, copy, difference, same_row
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import DISSIMILAR, SIMILAR, Floats
from ..state import Learning
from .candidates import measure

PAIRS_KEPT: Tuned[int] = 512  # of each verdict. At 128: up to -0.2 of 3-NN accuracy
_MOST_VALUES = 2**20  # so that very wide rows keep fewer pairs
_SAVED_PAIRS = cast(Numeric, rows_field("used 2 d"))


class Reservoir(Component):
    """A ring of pairs for each verdict, so that the verdicts' order does not matter. It doubles."""

    seen = array(int, "2", edited=True)
    rows = rows_field("2 pairs 2 d")
    term_distances = array(float, "2 pairs", low=0, may_be_empty=False)

    def __init__(self) -> None:
        super().__init__(pairs=1)

    def saved(self) -> dict[str, Any]:
        # Rare matches leave one of the rings nearly empty, so only the slots in use are saved.
        return super().saved() | {"rows": self.rows[self._in_use()]}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        require_keys(saved, self._fields, "Reservoir")
        pairs = saved["rows"]
        rings = np.zeros((*np.shape(saved["term_distances"]), 2, sizes["d"]))
        super().restore(saved | {"rows": rings}, sizes)
        in_use = self._in_use()
        _SAVED_PAIRS.check("rows", pairs, {"used": int(in_use.sum()), "d": sizes["d"]})
        self.rows[in_use] = pairs

    def _in_use(self) -> NDArray[np.bool_]:
        return np.arange(self.rows.shape[1]) < self.seen[:, None]

    def make_room(self) -> bool:
        """Grow, if the next pair could overwrite one before its time. Tell if that was so."""
        if not is_cramped(self):
            return False
        size = self.rows.shape[1]
        padding = [(0, 0), (0, min(size, PAIRS_KEPT - size))]
        self.rows = np.pad(self.rows, [*padding, (0, 0), (0, 0)])
        self.term_distances = np.pad(self.term_distances, padding)
        return True

    def latest(self, verdict: int) -> tuple[Floats, Floats]:
        """Return the pairs of one verdict, newest first, and the distances of their terms."""
        seen = self.seen[verdict]
        size = self.rows.shape[1]
        slots = (seen - 1 - np.arange(min(seen, size))) % size
        return self.rows[verdict, slots], self.term_distances[verdict, slots]

    def clear(self) -> None:
        """Drop the pairs."""
        self.seen[:] = 0
        self.rows = np.zeros_like(self.rows)
        self.term_distances = np.zeros_like(self.term_distances)

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Drop the pairs that have some rows."""
        if not is_gone(self.rows).any():
            return
        stored = [self.latest(verdict) for verdict in (SIMILAR, DISSIMILAR)]
        self.clear()
        for verdict, (rows, terms) in enumerate(stored):
            kept = np.flatnonzero(~is_gone(rows).any(axis=1))[::-1]
            self.seen[verdict] = len(kept)
            self.rows[verdict, : len(kept)] = rows[kept]
            self.term_distances[verdict, : len(kept)] = terms[kept]


@inline
def is_cramped(reservoir: Reservoir) -> bool:
    """Tell whether a ring is full, and may still grow."""
    size = reservoir.rows.shape[1]
    may_grow = size < PAIRS_KEPT and reservoir.rows.size < _MOST_VALUES // 2
    return may_grow and max(reservoir.seen[SIMILAR], reservoir.seen[DISSIMILAR]) == size


@inline
def keep_pair(reservoir: Reservoir, verdict: int, a: Floats, b: Floats, terms: float) -> None:
    """Store a pair in place of the oldest of its verdict."""
    slot = reservoir.seen[verdict] % reservoir.rows.shape[1]
    copy(a, reservoir.rows[verdict, slot, 0])
    copy(b, reservoir.rows[verdict, slot, 1])
    reservoir.term_distances[verdict, slot] = terms
    reservoir.seen[verdict] += 1


@inline
def add_rival(state: Learning, verdict: int, a: Floats, b: Floats) -> None:
    """Give a pair a second candidate, which should be on the other side of it.

    That is a stored pair of the other verdict. Until there is one, a similar pair should be nearer
    than two random rows. Nothing says that random rows are nearer than a dissimilar pair, so that
    is set against its own distance under the prior, as is a pair that has no other rows to go by.
    """
    scaler = state.scaler
    reservoir = state.feedback.reservoir
    candidates = state.feedback.candidates
    rival = state.steps.differences[1]
    candidates.count = 2
    candidates.is_good[1] = verdict == DISSIMILAR

    other = SIMILAR if verdict == DISSIMILAR else DISSIMILAR
    source = other if reservoir.seen[other] else SIMILAR
    stored = min(reservoir.seen[source], reservoir.rows.shape[1])
    slot = int(uniform(state.random) * stored)
    first, second = reservoir.rows[source, slot, 0], reservoir.rows[source, slot, 1]
    if reservoir.seen[other]:
        difference(first, second, scaler.centre, scaler.inverse_scale, rival)
        fixed = reservoir.term_distances[source, slot]
    elif stored and not (same_row(second, a) or same_row(second, b)):
        difference(a, second, scaler.centre, scaler.inverse_scale, rival)
        fixed = candidates.fixed[0]
    else:
        clear(rival)
        fixed = candidates.prior_distances[0]
    candidates.fixed[1] = candidates.prior_fixed[1] = fixed
    measure(state, 1, 2)
