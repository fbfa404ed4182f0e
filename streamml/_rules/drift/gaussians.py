"""DRIFT's mathematics on arrays, shared by the online and the batch solvers."""

import dataclasses
from typing import Any

import numpy as np

from ..._kernels.random import Random
from ..._kernels.state import Floats, Ints
from ..._metric import geometry as _geometry
from . import disturbance as kernels


@dataclasses.dataclass(frozen=True)
class Gaussians:
    """The instances' Gaussians under one matrix. A dual sum picks out one of them."""

    spectrum: Floats
    basis: Floats  # eigenvectors as rows, or no rows for the coordinate axes
    variance: float  # of the prior Gaussian
    kl_weight: float

    def alphas(self, instances: Ints, slack: Floats, limits: Floats) -> Floats:
        """Solve the alpha-step. `slack` is each constraint's room to spare, undisturbed."""
        alpha = np.zeros(len(slack))
        order = np.lexsort((slack, instances))
        kernels.alpha_step(
            order, instances, slack, limits, self.spectrum, self.variance, self.kl_weight, alpha
        )
        return alpha

    def variances(self, dual_sums: Floats) -> Floats:
        """Return each instance's variances along the eigenvectors."""
        formula: Any = kernels.variance_along
        return np.asarray(formula(self.spectrum, dual_sums[:, None], self.variance, self.kl_weight))

    def covariance(self, dual_sum: float) -> Floats:
        """Return one instance's covariance."""
        along = self.variances(np.array([dual_sum]))[0]
        if len(self.basis) == 0:
            return np.diag(along)
        shrinkage = _geometry.compose(along - self.variance, self.basis.T)
        return self.variance * np.eye(len(shrinkage)) + shrinkage

    def sample(self, dual_sums: Floats, random: Random) -> Floats:
        """Draw one disturbance for each dual sum."""
        out = np.empty((len(dual_sums), self.basis.shape[1]))
        kernels.disturb_many(
            self.basis, self.spectrum, dual_sums, self.variance, self.kl_weight, random, out
        )
        return out


def collapse_threshold(mean_gap: Floats) -> float:
    """Return the prior variance from which zero is the best matrix, given the mean qq' - pp'."""
    return float(np.linalg.eigvalsh(mean_gap)[-1])


def project(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of the nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, 0), vectors


def stochastic_step(
    matrix: Floats,
    p: Floats,
    q: Floats,
    margins: Floats | float,
    weights: Floats | float,
    strength: float,
    most: float,
    gradient_mass: float,
) -> tuple[Floats, float]:
    """Take a gradient step on |M|^2 / (2 strength) + mean hinge, where `p` is already disturbed.

    The step size is AdaGrad's, from the squared gradient norms so far, and at most `most`.
    Return the matrix before its projection, and the new sum of those norms.
    """
    violations = np.einsum("ij,ij->i", p @ matrix, p) - np.einsum("ij,ij->i", q @ matrix, q)
    shares = (weights * (violations + margins > 0) / len(p))[:, None]
    gradient = matrix / strength + (shares * p).T @ p - (shares * q).T @ q
    gradient_mass += float(np.sum(gradient**2))
    size = min(most, 0.5 * np.sqrt(len(matrix) / max(gradient_mass, 1e-300)))
    return matrix - size * gradient, gradient_mass
