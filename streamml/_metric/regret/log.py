"""What hindsight needs of the rounds: the latest ones, and the moments of all exact distances."""

from typing import NamedTuple

import numpy as np

from ..._base.checks import require
from ..._base.component import UNCHECKED, ColumnChange, Component, Sizes, array, scalar
from ..._kernels.linalg import clear
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import CHOICE, FOLD_EVERY, Floats, Ints

_LOGGED_ROUNDS = 5000  # of two entries each


def triangle(width: int) -> tuple[Ints, Ints, Floats]:
    """Return the lower triangle's rows and columns, and weights that keep inner products."""
    rows, columns = np.tril_indices(width)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


class Entries(NamedTuple):
    """Some entries of the log, oldest first."""

    rounds: Ints
    kinds: Ints
    margins: Floats
    weights: Floats
    losses: Floats  # the learner's
    pulls: Floats
    differences: Floats


class RoundLog(Component):
    """A ring of entries, which is empty without hindsight.

    A pair with a goal, or a hinge's triplet, is one entry on d(p) - d(q) + margin, in the user's
    units. A choice has an entry for each candidate, standardised and scaled so that d(p) + margin
    is its score βd/τ.
    """

    count = scalar(0)
    start = scalar(0)  # the round at which it was last erased
    rounds = array(int, "logged")
    kinds = array(int, "logged", high=CHOICE)
    margins = array(float, "logged", **UNCHECKED)
    weights = array(float, "logged", **UNCHECKED)
    losses = array(float, "logged", **UNCHECKED)
    pulls = array(float, "logged", low=0)  # κ for a good candidate, and else zero
    differences = array(float, "logged 2 d", fill=0)

    all_exact = scalar(True)
    rounds_folded = scalar(0)
    # The sum of w·vvᵀ, where v is the goal followed by the packed zzᵀ.
    moments = array(float, "moments moments", **UNCHECKED)

    def __init__(self, hindsight: bool) -> None:
        super().__init__(logged=2 * (_LOGGED_ROUNDS + 1) if hindsight else 0, moments=1)

    def restore(self, saved: dict[str, object], sizes: Sizes) -> None:
        has_hindsight = len(self.kinds) > 0
        super().restore(saved, sizes)
        size = sizes["logged"]
        require(size >= FOLD_EVERY if has_hindsight else not size, "the log has no room")
        is_packed = len(self.moments) in (1, self._packed_size())
        require(is_packed, "the moments are for other columns")

    def _packed_size(self) -> int:
        width = self.differences.shape[2]
        return int(1 + width * (width + 1) // 2)

    def _widened(self, moments: Floats) -> Floats:
        return np.pad(moments, (0, self._packed_size() - len(moments)))

    def reshape(self, layout: ColumnChange) -> None:
        """Follow a change of columns. Earlier differences are zero in the new ones."""
        super().reshape(layout)
        if len(self.moments) > 1:
            rows, columns, _ = triangle(len(layout.old))
            kept = np.r_[True, np.isin(rows, layout.kept) & np.isin(columns, layout.kept)]
            self.moments = self._widened(self.moments[np.ix_(kept, kept)])

    def first_whole_round(self, rounds: int) -> int:
        """Return the first of the latest rounds that the log has whole, after so many in all."""
        size = len(self.rounds)
        oldest = int(self.rounds[self.count % size]) + 1 if self.count > size else 0
        return max(oldest, self.start, rounds - _LOGGED_ROUNDS)

    def since(self, start: int) -> Entries:
        """Return the entries of the rounds from `start` on."""
        size = len(self.rounds)
        slots = np.arange(max(self.count - size, 0), self.count) % size
        slots = slots[self.rounds[slots] >= start]
        return Entries(*(getattr(self, name)[slots] for name in Entries._fields))

    def current_moments(self) -> Floats:
        """Return the moments of all the rounds, which must all be exact distances."""
        entries = self.since(self.rounds_folded)
        z = entries.differences.sum(axis=1)
        rows, columns, weights = triangle(z.shape[1])
        vectors = np.c_[np.abs(entries.margins), z[:, rows] * z[:, columns] * weights]
        vectors *= np.sqrt(entries.weights)[:, None]
        return self._widened(self.moments) + vectors.T @ vectors

    def fold(self, rounds: int) -> None:
        """Add the latest rounds to the moments, before the ring overwrites them."""
        self.moments = self.current_moments() if self.all_exact else np.zeros((1, 1))
        self.rounds_folded = rounds

    def erase(self, rounds: int) -> None:
        """Drop the entries. The moments of exact distances are sums, and stay."""
        if self.count:
            self.fold(rounds)
            self.count = 0
            self.start = rounds
            self.differences = np.zeros_like(self.differences)


@inline
def add_entry(
    log: RoundLog, number: int, kind: int, margin: float, weight: float, loss: float
) -> int:
    """Begin an entry of some round, with zeros for its differences. Return its slot."""
    slot = log.count % len(log.rounds)
    log.count += 1
    log.rounds[slot] = number
    log.kinds[slot] = kind
    log.margins[slot] = margin
    log.weights[slot] = weight
    log.losses[slot] = loss
    log.pulls[slot] = 0.0
    for side in range(2):
        clear(log.differences[slot, side])
    return slot
