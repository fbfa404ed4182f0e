"""Batch DRIFT's two ways to improve the matrix while the Gaussians are fixed."""

import numpy as np

from .._kernels import random
from .._kernels.state import Floats
from .._metric import geometry
from .._rules.drift.gaussians import project, stochastic_step
from ._objective import Objective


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
            p -= objective.gaussians.sample(
                objective.dual_sums[triplets.targets[picks]], self._random
            )
            stepped, self._gradient_mass = stochastic_step(
                self._matrix, p, q, 1.0, 1.0, strength, strength / self._steps, self._gradient_mass
            )
            self._matrix = _projected(stepped)
            self._mean = self._mean + (self._matrix - self._mean) * 4 / (self._steps + 3)
        return self._mean
