"""The total loss of a fixed matrix, and the best one. All is in standardised terms."""

from typing import NamedTuple, Protocol

import numpy as np

from ..._kernels.state import CHOICE, DIAGONAL, EXACT, TRIPLET, Floats
from .. import geometry
from ..mahalanobis import MahalanobisMetric
from .log import Entries, triangle


class Losses(Protocol):
    """The loss of some rounds, as a function of a fixed matrix."""

    spread: Floats  # the second moments of the differences, to precondition a search

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        """Return the total loss, and its gradient."""


class Regulariser(NamedTuple):
    """The term D(A, origin)/η."""

    origin: Floats  # a factor
    eta: float


class ExactLosses:
    """Any number of exact distances, from their moments."""

    def __init__(self, moments: Floats, inverse_scale: Floats) -> None:
        self._rows, self._columns, self._weights = triangle(len(inverse_scale))
        scale = np.r_[1.0, inverse_scale[self._rows] * inverse_scale[self._columns]]
        self._moments = moments * scale * scale[:, None]
        self.spread = self._unpack(self._moments[0, 1:])

    def _unpack(self, packed: Floats) -> Floats:
        size = self._rows[-1] + 1
        matrix = np.zeros((size, size))
        matrix[self._rows, self._columns] = packed / self._weights
        matrix[self._columns, self._rows] = packed / self._weights
        return matrix

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        vector = np.r_[-1.0, matrix[self._rows, self._columns] * self._weights]
        product = self._moments @ vector
        return max(0.5 * float(vector @ product), 0.0), self._unpack(product[1:])


class LoggedLosses:
    """Logged rounds of any kind."""

    def __init__(self, entries: Entries, inverse_scale: Floats) -> None:
        self.entries = entries
        self._is_choice = entries.kinds == CHOICE
        scales = np.where(self._is_choice[:, None], 1.0, inverse_scale)
        self._p = entries.differences[:, 0] * scales
        self._q = entries.differences[:, 1] * scales
        self.spread = self._p.T @ self._p + self._q.T @ self._q

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        losses, slopes = self._by_entry(matrix)
        p, q = self._p, self._q
        return float(losses.sum()), (slopes * p.T) @ p - (slopes * q.T) @ q

    def running_totals(self, matrix: Floats, rounds: Floats) -> Floats:
        """Return a matrix's loss after each of some numbers of rounds."""
        totals = np.r_[0.0, self._by_entry(matrix)[0].cumsum()]
        return totals[self.entries.rounds.searchsorted(rounds)]

    def _by_entry(self, matrix: Floats) -> tuple[Floats, Floats]:
        """Return each entry's part of the loss, and the loss's slope in its d(p) - d(q)."""
        p, q = self._p, self._q
        kinds = self.entries.kinds
        values = ((p @ matrix) * p - (q @ matrix) * q).sum(axis=1) + self.entries.margins

        excess = np.where(kinds == EXACT, values, np.maximum(values, 0))
        is_hinge = kinds >= TRIPLET
        losses = np.where(is_hinge, excess, 0.5 * excess**2)
        slopes = np.where(is_hinge, excess > 0, excess)
        if self._is_choice.any():
            choices = self._is_choice
            losses[choices], slopes[choices] = self._choice_losses(values[choices])
        return losses * self.entries.weights, slopes * self.entries.weights

    def _choice_losses(self, scores: Floats) -> tuple[Floats, Floats]:
        """Do that for the loss (2) of the convex step, from each candidate's βd/τ."""
        rounds = self.entries.rounds[self._is_choice]
        pulls = self.entries.pulls[self._is_choice]
        is_good = pulls > 0
        _, starts, own = np.unique(rounds, return_index=True, return_inverse=True)
        good = np.bincount(own, is_good)[own]
        wanted = is_good / good
        log_forecast = -scores - np.logaddexp.reduceat(-scores, starts)[own]
        losses = wanted * (pulls * scores - np.sqrt(good) * log_forecast)
        slopes = np.sqrt(good) * (wanted - np.exp(log_forecast)) + pulls * wanted
        return losses, slopes


def best_matrix(
    losses: Losses, metric: MahalanobisMetric, regulariser: Regulariser | None = None
) -> Floats:
    """Minimise the loss over positive semidefinite matrices, searching from a metric's own.

    The search is over a square factor, where a convex problem has no false minima.
    """
    from scipy.optimize import minimize  # slow to import, and seldom needed

    size = len(losses.spread)
    start = geometry.dense(metric.geometry, metric.factor)
    if len(start) != size:  # a low rank, from which no gradient leads to a higher one
        start = geometry.power(start.T @ start + 1e-3 * np.mean(start**2) * np.eye(size), 0.5)

    # The unknown is the factor on whitened differences, whose loss is curved about evenly.
    is_free = np.eye(size) if metric.geometry == DIAGONAL else np.ones((size, size))
    spread = losses.spread + (1e-9 * losses.spread.trace() or 1.0) * np.eye(size)
    whitening = geometry.power(spread * is_free, -0.5) * is_free
    first = np.linalg.solve(whitening, start.T).T
    whitening = whitening * np.linalg.norm(first)
    first = first / np.linalg.norm(first)
    unit = losses(start.T @ start)[0] or 1.0

    def objective(flat: Floats) -> tuple[float, Floats]:
        factor = flat.reshape(size, size) @ whitening
        value, slope = losses(factor.T @ factor)
        gradient = 2 * factor @ slope
        if regulariser:
            inverse = np.linalg.inv(regulariser.origin)
            relative = factor @ inverse
            divergence = np.sum(relative**2) - 2 * np.linalg.slogdet(relative)[1] - size
            value += divergence / regulariser.eta
            gradient += 2 * (relative - np.linalg.pinv(relative).T) @ inverse.T / regulariser.eta
        return value / unit, (gradient @ whitening * is_free).ravel() / unit

    limits = {"maxiter": 3000, "maxfun": 4000, "ftol": 1e-15, "gtol": 1e-12, "maxcor": 30}
    found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=limits)
    factor = found.x.reshape(size, size) @ whitening
    return np.asarray(factor.T @ factor)
