"""Batch DRIFT's objective, and two ways to lower it while the Gaussians are fixed."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from .._kernels import random
from .._kernels.state import Floats, Ints
from .._metric import geometry
from .._metric.rules.gaussians import Gaussians
from .._metric.rules.plain_drift import project, stochastic_step

SHARPNESS = 5.0  # of the smoothed hinge
_CHUNK = 2**16  # values that stay in the processor's cache


class Triplets:
    """Triplets of rows. Each distinct pair's distance is computed once."""

    def __init__(self, X: Floats, triplets: Ints) -> None:
        self.X, self.targets = X, np.ascontiguousarray(triplets[:, 1])
        keys, places = np.unique(triplets[:, :1] * len(X) + triplets[:, 1:], return_inverse=True)
        self._near, self._far = np.ascontiguousarray(places.reshape(-1, 2).T)
        self._first, self._second = np.divmod(keys, len(X))
        entries = np.ones(len(keys)), (self._first, self._second)
        self._pairs = sparse.csr_array(entries, (len(X),) * 2)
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


def _projected(matrix: Floats) -> Floats:
    return geometry.compose(*project(matrix))


class Accelerated:
    """Accelerated projected gradient, with backtracking and restarts."""

    _STEPS = 20

    def __init__(self, matrix: Floats) -> None:
        self._matrix = self._ahead = matrix
        self._momentum = self._curvature = 1.0

    def improve(self, objective: Objective) -> Floats:
        """Take some steps, and return the matrix."""
        for _ in range(self._STEPS):
            following = self._step(objective)
            progress = following - self._matrix
            previous = 1.0 if np.sum((following - self._ahead) * progress) < 0 else self._momentum
            self._momentum = (1 + np.sqrt(1 + 4 * previous**2)) / 2
            self._matrix = following
            self._ahead = following + (previous - 1) / self._momentum * progress
        return self._matrix

    def _step(self, objective: Objective) -> Floats:
        value, gradient = objective(self._ahead)
        slope = gradient()
        self._curvature = max(0.8 * self._curvature, 1.0)
        while True:
            following = _projected(self._ahead - slope / self._curvature)
            move = following - self._ahead
            promised = value + np.sum(slope * move) + self._curvature / 2 * np.sum(move**2)
            if not objective(following)[0] > promised + 1e-12 * value:
                return following
            self._curvature *= 2


class Stochastic:
    """Projected gradient steps on a few triplets, whose targets are drawn from their Gaussians."""

    _STEPS, _DRAWS = 100, 64

    def __init__(self, matrix: Floats, seed: int) -> None:
        self._matrix = self._mean = matrix
        self._random, self._gradient_mass, self._steps = random.seeded(seed), 0.0, 0

    def improve(self, objective: Objective) -> Floats:
        """Take some steps, and return a mean of the iterates in which later ones count more."""
        triplets = objective.triplets
        strength = objective.loss_weight * len(triplets)  # as the loss here is a mean, not a sum
        for _ in range(self._STEPS):
            self._steps += 1
            picks = random.integers(self._random, len(triplets), self._DRAWS)
            p, q = triplets.sides(picks)
            dual_sums = objective.dual_sums[triplets.targets[picks]]
            p -= objective.gaussians.sample(dual_sums, self._random)
            stepped, self._gradient_mass = stochastic_step(
                self._matrix, (p, q, 1, 1), strength, strength / self._steps, self._gradient_mass
            )
            self._matrix = _projected(stepped)
            self._mean = self._mean + (self._matrix - self._mean) * 4 / (self._steps + 3)
        return self._mean
