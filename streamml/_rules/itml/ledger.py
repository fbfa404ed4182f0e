"""The records that online ITML keeps for its regret report."""

from typing import Any

import numpy as np

from ..._base.component import Component, Field, Sizes, require, unchecked
from ..._input.columns import Layout
from ..._kernels import state
from ..._kernels.ledger import restart
from ..._kernels.state import Floats, Ints, Records

LOGGED_ROUNDS = 5000
_HISTORY = 512


def triangle(width: int) -> tuple[Ints, Ints, Floats]:
    """Return the lower triangle's rows and columns, and weights that keep inner products."""
    rows, columns = np.tril_indices(width)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


class RegretLedger(Component):
    """Holds the arrays of `state.Ledger`, and the moments of exact distances."""

    SAVED = {
        "rounds": Field("meta.rounds", int),
        "first_covered": Field("meta.start", int),
        "has_triplets": Field("meta.has_triplets", bool),
        "all_exact": Field("meta.all_exact", bool),
        "rounds_folded": Field("meta.folded", int),
        "loss": unchecked("meta.loss"),
        "capped_loss": unchecked("meta.capped_loss"),
        "covered_capped_loss": unchecked("meta.covered_capped_loss"),
        "prior_loss": unchecked("meta.prior_loss"),
        "step_minima": unchecked("meta.moves"),
        "eta": unchecked("meta.eta"),
        "r2": unchecked("meta.r2"),
        "pulled": Field("meta.pulled", float, low=0),
        "grown": Field("meta.grown", float, low=0),
        "log_volume": unchecked("meta.volume"),
        "peak_log_volume": unchecked("meta.peak_volume"),
        "origin": Field("origin", float, "origin_rows d"),
        "history": unchecked("history", f"{_HISTORY} 4"),
        "history_count": Field("meta.history_count", int, high=_HISTORY - 1),
        "history_stride": Field("meta.history_stride", int, low=1),
        "logged_kinds": Field("rounds.kind", int, "logged", high=state.MINED),
        "logged_margins": unchecked("rounds.margin", "logged"),
        "logged_weights": unchecked("rounds.weight", "logged"),
        "logged_losses": unchecked("rounds.loss", "logged"),
        "logged_differences": Field("differences", float, "logged 2 d"),
        "moments": unchecked("moments", "moments moments"),
    }
    EDITED = ("meta",)

    def __init__(self, hindsight: bool) -> None:
        self.meta = state.scalars(state.LEDGER, all_exact=1, history_stride=1)
        self.origin: Floats = np.zeros((0, 0))
        self.history = np.zeros((_HISTORY, 4))
        self.rounds = np.zeros(LOGGED_ROUNDS if hindsight else 0, state.ROUND)
        self.differences = np.zeros((len(self.rounds), 2, 0))
        # The sum of w v v', where v is the target followed by the packed z z'.
        self.moments: Floats = np.zeros((1, 1))

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        width, sums = sizes["d"], self.meta[0]
        sizes.update(logged=len(self.rounds), origin_rows=sizes["factor_rows"] if width else 0)
        super().restore(saved, sizes)
        require(max(sums["start"], sums["folded"]) <= sums["rounds"], "the rounds do not add up")
        is_logged = not len(self.rounds) or sums["rounds"] - sums["folded"] <= LOGGED_ROUNDS
        require(is_logged, "the log of rounds has a gap")
        is_packed = len(self.moments) in (1, 1 + width * (width + 1) // 2)
        require(is_packed, "the moments are for other columns")

    def view(self) -> state.Ledger:
        """Return the kernels' view."""
        origin = self.origin if len(self.origin) else np.zeros((1, 0))  # a diagonal has one row
        return state.Ledger(self.meta, origin, self.history, self.rounds, self.differences)

    def restart(self) -> None:
        """Begin the proof again from the next round."""
        restart(self.meta, self.meta[0]["rounds"])

    def enter_pull(self, share: float, log_volume: float) -> None:
        """Enter a pull toward the prior, unless it comes before the first covered round."""
        sums = self.meta[0]
        if sums["start"] < sums["rounds"]:
            sums["pulled"] += share
            sums["volume"] += log_volume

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
