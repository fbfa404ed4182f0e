"""The records that online ITML keeps for its regret report."""

import numpy as np

from ._kernels import state
from ._kernels.accounts import restart
from ._kernels.state import Floats, Ints, Records
from ._schema import Layout

LOGGED_ROUNDS = 5000
_HISTORY = 512


def triangle(width: int) -> tuple[Ints, Ints, Floats]:
    """Return the lower triangle's rows and columns, and weights that keep inner products."""
    rows, columns = np.tril_indices(width)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


class Accounts:
    """Holds the arrays of `state.Accounts`, and the moments of exact distances."""

    def __init__(self, hindsight: bool) -> None:
        self.meta = state.scalars(state.ACCOUNTS, all_exact=1, history_stride=1)
        self.origin: Floats = np.zeros((0, 0))
        self.history = np.zeros((_HISTORY, 4))
        self.rounds = np.zeros(LOGGED_ROUNDS if hindsight else 0, state.ROUND)
        self.differences = np.zeros((len(self.rounds), 2, 0))
        # The sum of w v v', where v is the target followed by the packed z z'.
        self.moments: Floats = np.zeros((1, 1))

    def arrays(self) -> state.Accounts:
        """Return the kernels' view."""
        return state.Accounts(*(getattr(self, name) for name in state.Accounts._fields))

    def restart(self) -> None:
        """Begin the proof again from the next round."""
        restart(self.meta, self.meta[0]["rounds"])

    def reshape(self, layout: Layout, factor: Floats) -> None:
        """Follow a change of columns. Earlier differences are zero in the new ones."""
        rows, columns, _ = triangle(self.differences.shape[2] if len(self.moments) > 1 else 0)
        kept = np.r_[True, np.isin(rows, layout.kept) & np.isin(columns, layout.kept)]
        self.moments = self.moments[np.ix_(kept, kept)]
        self.differences = layout.values(self.differences, 0)
        self.origin = np.zeros(factor.shape)
        if len(self.moments) > 1:
            self.moments = self._widened(self.moments)

    def _widened(self, moments: Floats) -> Floats:
        width = self.differences.shape[2]
        return np.pad(moments, (0, 1 + width * (width + 1) // 2 - len(moments)))

    def logged(self, start: int) -> tuple[Records, Floats]:
        """Return the rounds from `start` on, and their differences."""
        slots = np.arange(start, self.meta["rounds"][0]) % LOGGED_ROUNDS
        return self.rounds[slots], self.differences[slots]

    def current_moments(self) -> Floats:
        """Return the moments of all the rounds, which must all be exact distances."""
        rounds, differences = self.logged(self.meta["folded"][0])
        z = differences.sum(axis=1)
        rows, columns, weights = triangle(z.shape[1])
        vectors = np.c_[np.abs(rounds["margin"]), z[:, rows] * z[:, columns] * weights]
        vectors *= np.sqrt(rounds["weight"])[:, None]
        return self._widened(self.moments) + vectors.T @ vectors

    def fold(self) -> None:
        """Add the latest rounds to the moments, before the log overwrites them."""
        self.moments = self.current_moments() if self.meta["all_exact"][0] else np.zeros((1, 1))
        self.meta["folded"] = self.meta["rounds"]
