"""The sums behind the certificate. docs/regret.md has the proof.

Each step minimises D(A, A_t) + η·f_t(A), where f_t is the round's loss or a lower bound on it. Call
that minimum m_t. By the three-point property of the LogDet divergence D, for every matrix M,

    m_t + D(M, A_t+1) ≤ η·ℓ_t(M) + D(M, A_t).

Summed over the rounds, the divergences telescope, and Σm_t/η ≤ L(M) + D(M, origin)/η. So the
learner's loss, less Σm_t/η, bounds its regret against every regularised matrix. That is the
*certificate*, and it takes no stored round.

Step sizes may differ. No loss is negative, so the sum holds with the largest of them as η. A round
before the covered ones has no m_t, and so adds its whole loss to the certificate.
"""

from typing import Any

import numpy as np

from ..._base.checks import require
from ..._base.component import UNCHECKED, Component, Sizes, array, part, scalar
from ..._kernels.linalg import copy
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import FOLD, FOLD_EVERY, LOW_RANK, Floats, are_equal, resized
from .. import geometry
from ..mahalanobis import MahalanobisMetric
from .log import RoundLog

# The columns of the history.
HISTORY = ROUND, LOSS, CAPPED_LOSS, CERTIFICATE, PRIOR_LOSS, ETA = range(6)
_POINTS = 64


class Ledger(Component):
    """Sums over all rounds, and over those that the proof covers."""

    loss = scalar(0.0, **UNCHECKED)
    capped_loss = scalar(0.0, **UNCHECKED)
    prior_loss = scalar(0.0, **UNCHECKED)

    # The covered rounds.
    first_covered = scalar(0)
    origin = array(float, "factor_rows d")  # the factor before them
    has_choices = scalar(False)  # they include convex steps,
    has_goals = scalar(False)  # steps to a goal,
    has_hinges = scalar(False)  # or the hinge's
    covered_capped_loss = scalar(0.0, **UNCHECKED)
    covered_prior_loss = scalar(0.0, **UNCHECKED)
    step_minima = scalar(0.0, **UNCHECKED)  # Σm_t
    eta = scalar(0.0, **UNCHECKED)  # the largest step size
    r2 = scalar(0.0, **UNCHECKED)  # the factor on the divergence, in the bound for goals
    origin_share = scalar(1.0, low=0, high=1)  # that shrinking has left; the rest is the prior's

    history = array(float, f"history {len(HISTORY)}", **UNCHECKED)
    history_count = scalar(0)
    history_stride = scalar(1, low=1)
    log: RoundLog = part()

    def __init__(self, factor_rows: int, hindsight: bool) -> None:
        super().__init__(factor_rows=factor_rows, history=_POINTS)
        self.log = RoundLog(hindsight)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"history": points(self)}  # without the spare room

    def _restored(self, sizes: Sizes) -> None:
        if len(self.history) == self.history_count:
            self.history = resized(self.history, _POINTS)
        require(self.history_count < len(self.history), "the history has no room")

    def shrink(self, metric: MahalanobisMetric, share: float) -> None:
        """Shrink the metric, and go on as if each covered step had been that much smaller.

        A step's minimum is what it adds to ln det A⁻¹, plus a part in proportion to its size.
        """
        in_proportion = self.step_minima - self._log_determinant(metric)
        metric.shrink(share)
        self.origin_share *= share
        self.step_minima = share * in_proportion + self._log_determinant(metric)
        self.eta *= share
        self.r2 /= share

    def _log_determinant(self, metric: MahalanobisMetric) -> float:
        """Return what the covered steps have added to ln det A⁻¹."""
        origin = self.origin
        if self.origin_share < 1 and not are_equal(origin, metric.start):
            origin = geometry.shrunk(metric.geometry, origin, metric.start, self.origin_share)
        own = geometry.log_determinant(metric.geometry, metric.factor)
        return geometry.log_determinant(metric.geometry, origin) - own


@inline
def restart(ledger: Ledger, start: int) -> None:
    """Begin the proof again at round `start`, after a change that it does not cover."""
    ledger.first_covered = start
    ledger.has_choices = ledger.has_goals = ledger.has_hinges = False
    ledger.covered_capped_loss = ledger.covered_prior_loss = 0.0
    ledger.step_minima = ledger.eta = ledger.r2 = 0.0
    ledger.origin_share = 1.0


@inline
def certificate(loss: float, step_minima: float, eta: float) -> float:
    """Bound the regret against the best regularised matrix."""
    return loss - step_minima / eta if eta > 0 else loss


@inline
def open_round(ledger: Ledger, number: int, metric: MahalanobisMetric) -> None:
    """Keep the factor, if the coming round is the first that the proof covers."""
    if ledger.first_covered == number and metric.geometry != LOW_RANK:
        for k in range(len(metric.factor)):
            copy(metric.factor[k], ledger.origin[k])


@inline
def enter_losses(ledger: Ledger, loss: float, capped_loss: float, prior_loss: float) -> None:
    """Enter a round's losses."""
    ledger.loss += loss
    ledger.capped_loss += capped_loss
    ledger.prior_loss += prior_loss
    ledger.covered_capped_loss += capped_loss
    ledger.covered_prior_loss += prior_loss


@inline
def enter_step(ledger: Ledger, minimum: float, eta: float) -> None:
    """Enter a round's step in the proof."""
    ledger.step_minima += minimum
    ledger.eta = max(ledger.eta, eta)


@inline
def close_round(ledger: Ledger, rounds: int, is_covered: bool) -> int:
    """End a round, after which there have been so many. Return the work that Python now owes."""
    if not is_covered:
        restart(ledger, rounds)
    history = ledger.history
    if rounds % ledger.history_stride == 0:
        point = history[ledger.history_count]
        point[ROUND] = rounds
        point[LOSS] = ledger.loss
        point[CAPPED_LOSS] = ledger.capped_loss
        point[CERTIFICATE] = certificate(ledger.loss, ledger.step_minima, ledger.eta)
        point[PRIOR_LOSS] = ledger.prior_loss
        point[ETA] = ledger.eta
        ledger.history_count += 1
    if ledger.history_count == len(history):  # drop every other point
        ledger.history_count //= 2
        ledger.history_stride *= 2
        for i in range(ledger.history_count):
            copy(history[2 * i + 1], history[i])

    if len(ledger.log.kinds) and rounds - ledger.log.rounds_folded >= FOLD_EVERY:
        return FOLD
    return 0


def points(ledger: Ledger) -> Floats:
    """Return a copy of the history."""
    return np.array(ledger.history[: ledger.history_count])
