"""Batch DRIFT's objective in the matrix."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._kernels.state import Floats, Ints
from .._metric import geometry
from .._rules.drift.gaussians import Gaussians

SHARPNESS = 5.0  # of the smoothed hinge
_CHUNK = 2**16  # values that stay in the processor's cache


class Triplets:
    """Triplets of rows. Each distinct pair's distance is computed once."""

    def __init__(self, X: Floats, triplets: Ints) -> None:
        self.X, self.targets = X, np.ascontiguousarray(triplets[:, 1])
        keys, places = np.unique(triplets[:, :1] * len(X) + triplets[:, 1:], return_inverse=True)
        self._near, self._far = np.ascontiguousarray(places.reshape(-1, 2).T)
        self._first, self._second = np.divmod(keys, len(X))
        self._pairs = sparse.csr_array(
            (np.ones(len(keys)), (self._first, self._second)), (len(X),) * 2
        )
        self._differences = X[self._first] - X[self._second]
        self._chunks = np.array_split(self._differences, 1 + self._differences.size // _CHUNK)

    def __len__(self) -> int:
        return len(self.targets)

    def sides(self, picks: Ints) -> tuple[Floats, Floats]:
        """Return the differences to the targets and to the impostors."""
        return self._differences[self._near[picks]], self._differences[self._far[picks]]

    def gaps(self, matrix: Floats) -> Floats:
        """Return each impostor's squared distance minus its target's."""
        distances = np.concatenate([np.vecdot(z @ matrix, z) for z in self._chunks])
        return np.asarray(distances[self._far] - distances[self._near])

    def gaps_gradient(self, slopes: Floats) -> Floats:
        """Return the gradient of `slopes @ gaps(matrix)`, through the pairs' graph Laplacian."""
        count, rows = len(self._first), len(self.X)
        weights = np.bincount(self._far, slopes, count) - np.bincount(self._near, slopes, count)
        self._pairs.data = weights
        degrees = np.bincount(self._first, weights, rows) + np.bincount(self._second, weights, rows)
        cross = self.X.T @ (self._pairs @ self.X)
        return np.asarray((self.X.T * degrees) @ self.X - cross - cross.T)


class Objective:
    """|M|^2 / 2 plus the smoothed hinge of the expected distances, with the Gaussians fixed."""

    def __init__(
        self, triplets: Triplets, gaussians: Gaussians, dual_sums: Floats, loss_weight: float
    ) -> None:
        self.triplets, self.gaussians = triplets, gaussians
        self.dual_sums, self.loss_weight = dual_sums, loss_weight
        self._variances = gaussians.variances(dual_sums)

    def __call__(self, matrix: Floats) -> tuple[float, Callable[[], Floats]]:
        """Return the value, and a function that gives the gradient."""
        triplets, basis = self.triplets, self.gaussians.basis
        expansions = self._variances @ np.einsum("ij,ij->i", basis @ matrix, basis)
        excess = SHARPNESS * (1 - triplets.gaps(matrix) + expansions[triplets.targets])
        small = np.exp(-np.minimum(np.abs(excess), 50))
        loss = np.sum(np.maximum(excess, 0) + np.log1p(small)) / SHARPNESS

        def gradient() -> Floats:
            slopes = self.loss_weight * np.where(excess > 0, 1, small) / (1 + small)
            along = np.bincount(triplets.targets, slopes, len(expansions)) @ self._variances
            return matrix - triplets.gaps_gradient(slopes) + geometry.compose(along, basis.T)

        return float(np.sum(matrix**2) / 2 + self.loss_weight * loss), gradient
