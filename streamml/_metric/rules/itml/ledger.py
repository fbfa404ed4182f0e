"""The records that online ITML keeps for its regret report."""

from typing import Any, NamedTuple

import numpy as np

from ...._base.checks import require
from ...._base.component import UNCHECKED, ColumnChange, Sizes, array, scalar
from ...._kernels.linalg import copy
from ...._kernels.numba_ext.jit import inline
from ...._kernels.state import EXACT, FOLD, FOLD_EVERY, MINED, Floats, Ints
from ..base import UpdateRule
from ..steps import Constraint

_LOGGED_ROUNDS = 5000  # of two steps each
_HISTORY = 64


def triangle(width: int) -> tuple[Ints, Ints, Floats]:
    """Return the lower triangle's rows and columns, and weights that keep inner products."""
    rows, columns = np.tril_indices(width)
    return rows, columns, np.where(rows == columns, 1.0, np.sqrt(2))


class Rounds(NamedTuple):
    """The logged steps of some rounds."""

    kinds: Ints
    margins: Floats
    weights: Floats
    losses: Floats
    differences: Floats


class RegretLedger(UpdateRule):
    """The sums that docs/regret.md bounds, and what hindsight needs."""

    first_covered = scalar(0)
    has_triplets = scalar(False)
    all_exact = scalar(True)
    rounds_folded = scalar(0)
    loss = scalar(0.0, **UNCHECKED)
    capped_loss = scalar(0.0, **UNCHECKED)
    covered_capped_loss = scalar(0.0, **UNCHECKED)
    prior_loss = scalar(0.0, **UNCHECKED)
    step_minima = scalar(0.0, **UNCHECKED)
    eta = scalar(0.0, **UNCHECKED)
    r2 = scalar(0.0, **UNCHECKED)
    pulled = scalar(0.0, low=0)
    grown = scalar(0.0, low=0)
    log_volume = scalar(0.0, **UNCHECKED)
    peak_log_volume = scalar(0.0, **UNCHECKED)
    origin = array(float, "factor_rows d")  # the factor before the first covered round
    history = array(float, "history 4", **UNCHECKED)  # round, loss, capped loss, certificate
    history_count = scalar(0)
    history_stride = scalar(1, low=1)
    # A ring of the latest steps, which is empty without hindsight. A round may have several.
    steps_logged = scalar(0)
    log_start = scalar(0)  # the round at which it was last erased
    logged_rounds = array(int, "logged")
    logged_kinds = array(int, "logged", high=MINED)
    logged_margins = array(float, "logged", **UNCHECKED)
    logged_weights = array(float, "logged", **UNCHECKED)
    logged_losses = array(float, "logged", **UNCHECKED)
    logged_differences = array(float, "logged 2 d", fill=0)  # in the user's units
    # The sum of w v v', where v is the target followed by the packed z z'.
    moments = array(float, "moments moments", **UNCHECKED)

    def __init__(self, options: Any) -> None:
        logged, rows = 2 * (_LOGGED_ROUNDS + 1) * options.hindsight, options.factor_rows
        super().__init__(factor_rows=rows, history=_HISTORY, logged=logged, moments=1)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        width, has_hindsight = sizes["d"], len(self.logged_kinds) > 0
        super().restore(saved, sizes)
        logged, latest = sizes["logged"], max(self.first_covered, self.rounds_folded)
        require(latest <= self.rounds, "the rounds do not add up")
        require(self.history_count < len(self.history), "the history has no room")
        require(logged >= FOLD_EVERY if has_hindsight else not logged, "the log has no room")
        is_packed = len(self.moments) in (1, 1 + width * (width + 1) // 2)
        require(is_packed, "the moments are for other columns")

    def follow_pull(self, share: float, log_volume: float) -> None:
        """Enter a pull toward the prior, unless it comes before the first covered round."""
        if self.first_covered < self.rounds:
            self.pulled += share
            self.log_volume += log_volume

    def reshape(self, layout: ColumnChange) -> None:
        """Follow a change of columns. Earlier differences are zero in the new ones."""
        super().reshape(layout)
        if len(self.moments) > 1:
            rows, columns, _ = triangle(len(layout.old))
            kept = np.r_[True, np.isin(rows, layout.kept) & np.isin(columns, layout.kept)]
            self.moments = self._widened(self.moments[np.ix_(kept, kept)])

    def _widened(self, moments: Floats) -> Floats:
        width = self.logged_differences.shape[2]
        return np.pad(moments, (0, 1 + width * (width + 1) // 2 - len(moments)))

    def first_logged(self) -> int:
        """Return the first of the latest rounds that the log has whole."""
        size = len(self.logged_rounds)
        oldest = self.logged_rounds[self.steps_logged % size] + 1 if self.steps_logged > size else 0
        return max(int(oldest), self.log_start, self.rounds - _LOGGED_ROUNDS)

    def logged(self, start: int) -> Rounds:
        """Return the rounds from `start` on."""
        size = len(self.logged_rounds)
        slots = np.arange(max(self.steps_logged - size, 0), self.steps_logged) % size
        slots = slots[self.logged_rounds[slots] >= start]
        return Rounds(*(getattr(self, f"logged_{name}")[slots] for name in Rounds._fields))

    def current_moments(self) -> Floats:
        """Return the moments of all the rounds, which must all be exact distances."""
        rounds = self.logged(self.rounds_folded)
        z = rounds.differences.sum(axis=1)
        rows, columns, weights = triangle(z.shape[1])
        vectors = np.c_[np.abs(rounds.margins), z[:, rows] * z[:, columns] * weights]
        vectors *= np.sqrt(rounds.weights)[:, None]
        return self._widened(self.moments) + vectors.T @ vectors

    def fold(self) -> None:
        """Add the latest rounds to the moments, before the log overwrites them."""
        self.moments = self.current_moments() if self.all_exact else np.zeros((1, 1))
        self.rounds_folded = self.rounds

    def drop_constraints(self, logged_too: bool = False) -> None:
        """Drop the logged steps. The moments of exact distances are sums, and stay."""
        if logged_too and self.steps_logged:
            self.fold()
            self.steps_logged, self.log_start = 0, self.rounds
            self.logged_differences = np.zeros_like(self.logged_differences)


@inline
def restart(ledger: RegretLedger, start: int) -> None:
    """Begin the proof again at round `start`, after a change that was not a LogDet step."""
    ledger.first_covered, ledger.has_triplets = start, False
    ledger.covered_capped_loss = ledger.prior_loss = 0.0
    ledger.step_minima = ledger.eta = ledger.r2 = 0.0
    ledger.pulled = ledger.grown = ledger.log_volume = ledger.peak_log_volume = 0.0


@inline
def certificate(loss: float, moves: float, eta: float) -> float:
    """Bound the regret against the best regularised matrix."""
    return loss - moves / eta if eta > 0 else loss


@inline
def begin_round(ledger: RegretLedger, factor: Floats) -> None:
    """Keep the factor, if the coming round is the first that the proof covers."""
    if ledger.first_covered == ledger.rounds:
        for k in range(len(factor)):
            copy(factor[k], ledger.origin[k])


@inline
def cover(
    ledger: RegretLedger, capped: float, prior_loss: float, minimum: float, eta: float, r2: float
) -> None:
    """Enter a step in the proof."""
    ledger.covered_capped_loss += capped
    ledger.prior_loss += prior_loss
    ledger.step_minima += minimum
    ledger.eta, ledger.r2 = max(ledger.eta, eta), max(ledger.r2, r2)


@inline
def enter_loss(ledger: RegretLedger, kind: int, loss: float, capped: float) -> bool:
    """Enter a step's loss, and tell whether hindsight wants the step logged."""
    ledger.loss += loss
    ledger.capped_loss += capped
    ledger.all_exact &= kind == EXACT
    return len(ledger.logged_rounds) > 0


@inline
def log_step(
    ledger: RegretLedger, c: Constraint, p: Floats, q: Floats, scale: Floats, loss: float
) -> None:
    """Keep a step as one on d(p) - d(q) + margin. Those were scaled, and either may be empty."""
    slot = ledger.steps_logged % len(ledger.logged_rounds)
    ledger.steps_logged += 1
    ledger.logged_rounds[slot], ledger.logged_kinds[slot] = ledger.rounds, c.kind
    ledger.logged_margins[slot], ledger.logged_weights[slot] = c.margin, c.weight
    ledger.logged_losses[slot] = loss
    for k in range(len(scale)):
        ledger.logged_differences[slot, 0, k] = p[k] / scale[k] if len(p) else 0.0
        ledger.logged_differences[slot, 1, k] = q[k] / scale[k] if len(q) else 0.0


@inline
def count_round(ledger: RegretLedger) -> int:
    """Count a round, and return the work owed. A full history drops every other point."""
    ledger.rounds += 1
    history = ledger.history
    if ledger.rounds % ledger.history_stride == 0:
        point = history[ledger.history_count]
        point[0], point[1], point[2] = ledger.rounds, ledger.loss, ledger.capped_loss
        point[3] = certificate(ledger.loss, ledger.step_minima, ledger.eta)
        ledger.history_count += 1
    if ledger.history_count == len(history):
        ledger.history_count //= 2
        ledger.history_stride *= 2
        for i in range(ledger.history_count):
            copy(history[2 * i + 1], history[i])
    is_due = len(ledger.logged_rounds) > 0 and ledger.rounds - ledger.rounds_folded >= FOLD_EVERY
    return FOLD * is_due
