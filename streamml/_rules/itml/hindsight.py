"""The loss that a fixed matrix would have had, and the matrix for which it is least.

Everything here is in standardised terms, where the numbers are well scaled.
"""

from typing import Any

import numpy as np

from ..._kernels.state import DIAGONAL, EXACT, TRIPLET, Floats
from ..._metric import geometry as _geometry
from ..._metric.mahalanobis import MahalanobisMetric
from .ledger import Rounds, triangle


class FromMoments:
    """Exact distances, any number of them."""

    def __init__(self, moments: Floats, inverse_scale: Floats) -> None:
        self._rows, self._columns, self._weights = triangle(len(inverse_scale))
        scale = np.r_[1.0, inverse_scale[self._rows] * inverse_scale[self._columns]]
        self._moments = moments * scale * scale[:, None]
        self.spread = self._unpack(self._moments[0, 1:])

    def _unpack(self, packed: Floats) -> Floats:
        matrix = np.zeros((self._rows[-1] + 1,) * 2)
        matrix[self._rows, self._columns] = packed / self._weights
        matrix[self._columns, self._rows] = packed / self._weights
        return matrix

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        vector = np.r_[-1.0, matrix[self._rows, self._columns] * self._weights]
        product = self._moments @ vector
        return max(0.5 * float(vector @ product), 0.0), self._unpack(product[1:])


class FromLog:
    """Logged rounds of any kind."""

    def __init__(self, rounds: Rounds, inverse_scale: Floats) -> None:
        self._rounds = rounds
        self._p, self._q = (
            np.ascontiguousarray(rounds.differences[:, side] * inverse_scale) for side in (0, 1)
        )
        self.spread = self._p.T @ self._p + self._q.T @ self._q

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        p, q, kinds, weights = self._p, self._q, self._rounds.kinds, self._rounds.weights
        excess = ((p @ matrix) * p - (q @ matrix) * q).sum(axis=1) + self._rounds.margins
        excess = np.where(kinds == EXACT, excess, np.maximum(excess, 0))
        losses = np.where(kinds >= TRIPLET, excess, 0.5 * excess**2)
        slopes = (weights * np.where(kinds >= TRIPLET, excess > 0, excess))[:, None]
        return float(weights @ losses), (slopes * p).T @ p - (slopes * q).T @ q


# Either maps a fixed matrix to its total loss and its gradient. Its `spread` holds the second
# moments of the differences, to precondition a search.
Losses = FromMoments | FromLog


def best_matrix(losses: Losses, metric: MahalanobisMetric, anchor: Any = None) -> Floats:
    """Minimise the loss over positive semidefinite matrices, searching from a metric's own.

    With `anchor` = (origin's factor, eta), minimise loss + D(A, origin) / eta instead. The search
    is over a square factor, where a convex problem has no false minima.
    """
    from scipy.optimize import minimize  # slow to import, and seldom needed

    size, start = len(losses.spread), _geometry.dense(metric.geometry, metric.factor)
    spread = losses.spread + (1e-9 * losses.spread.trace() or 1.0) * np.eye(size)
    mask = np.eye(size) if metric.geometry == DIAGONAL else np.ones((size, size))
    frame = _geometry.power(spread * mask, -0.5) * mask
    if len(start) != size:
        start = _geometry.power(start.T @ start + 1e-3 * np.mean(start**2) * np.eye(size), 0.5)
    first = np.linalg.solve(frame, start.T).T
    frame, first = frame * np.linalg.norm(first), first / np.linalg.norm(first)
    unit = losses(start.T @ start)[0] or 1.0

    def objective(flat: Floats) -> tuple[float, Floats]:
        factor = flat.reshape(size, size) @ frame
        value, slope = losses(factor.T @ factor)
        gradient = 2 * factor @ slope
        if anchor:
            inverse = np.linalg.inv(anchor[0])
            relative = factor @ inverse
            value += (np.sum(relative**2) - 2 * np.linalg.slogdet(relative)[1] - size) / anchor[1]
            gradient += 2 * (relative - np.linalg.pinv(relative).T) @ inverse.T / anchor[1]
        return value / unit, (gradient @ frame * mask).ravel() / unit

    limits = {"maxiter": 3000, "maxfun": 4000, "ftol": 1e-15, "gtol": 1e-12, "maxcor": 30}
    found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=limits)
    factor = found.x.reshape(size, size) @ frame
    return np.asarray(factor.T @ factor)
