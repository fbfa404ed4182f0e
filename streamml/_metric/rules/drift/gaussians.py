"""DRIFT's Gaussians and its plain step, shared by the online and the batch solvers."""

import math
from typing import Any, NamedTuple

import numpy as np

from ...._kernels.linalg import add_multiple, clear, dot, scale
from ...._kernels.numba_ext.jit import inline, kernel
from ...._kernels.random import Random, fill_normal
from ...._kernels.state import Floats, Ints
from ... import geometry as _geometry


class Gaussians(NamedTuple):
    """The instances' Gaussians under one matrix. A dual sum picks out one of them."""

    spectrum: Floats
    basis: Floats  # eigenvectors as rows, or no rows for the coordinate axes
    variance: float  # of the prior Gaussian
    kl_weight: float

    def alphas(self, instances: Ints, slack: Floats, limits: Floats) -> Floats:
        """Solve the alpha-step. `slack` is each constraint's room to spare, undisturbed."""
        alpha = np.zeros(len(slack))
        order = np.lexsort((slack, instances))
        _alpha_step(self, order, instances, slack, limits, alpha)
        return alpha

    def variances(self, dual_sums: Floats) -> Floats:
        """Return each instance's variances along the eigenvectors."""
        return variance_along(self, self.spectrum, dual_sums[:, None])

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
        _disturb_many(self, dual_sums, random, out)
        return out


@inline
def variance_along(g: Gaussians, eigenvalue: Any, dual_sum: Any) -> Any:
    """Return an instance's variance along one eigenvector of the matrix."""
    return g.variance / (1 + 2 * g.variance * dual_sum * eigenvalue / g.kl_weight)


@inline
def _expansion(g: Gaussians, dual_sum: float) -> tuple[float, float]:
    """Return what a disturbance adds to an expected distance, and the slope of that in the sum."""
    value = squares = 0.0
    for k in range(len(g.spectrum)):
        term = g.spectrum[k] * variance_along(g, g.spectrum[k], dual_sum)
        value += term
        squares += term * term
    return value, -2 * squares / g.kl_weight


@inline
def best_alpha(g: Gaussians, others: float, slack: float, limit: float) -> float:
    """Return a constraint's best alpha, given the sum of the `others` of its instance.

    The dual's slope in it is the instance's expansion minus `slack`, and that falls as alpha grows.
    """
    if slack <= 0 or _expansion(g, others + limit)[0] >= slack:
        return limit
    alpha = 0.0
    for _ in range(100):  # Newton on 1/expansion, which is concave: it never overshoots
        value, slope = _expansion(g, others + alpha)
        if value <= slack * (1 + 1e-14):
            break
        alpha += (1 - value / slack) * value / slope
    return min(alpha, limit)


@kernel
def _alpha_step(
    g: Gaussians, order: Ints, instances: Ints, slack: Floats, limits: Floats, alpha: Floats
) -> None:
    """Maximise the dual exactly. `order` sorts the constraints by instance, then by slack.

    Each instance fills its constraints in order until the slope is zero.
    """
    dual_sum, full = 0.0, False
    for i in range(len(order)):
        t = order[i]
        if i == 0 or instances[t] != instances[order[i - 1]]:
            dual_sum, full = 0.0, False
        if not full:
            alpha[t] = best_alpha(g, dual_sum, slack[t], limits[t])
            full = alpha[t] < limits[t]
        dual_sum += alpha[t]


@inline
def disturb(g: Gaussians, dual_sum: float, random: Random, out: Floats) -> None:
    """Draw from an instance's Gaussian."""
    fill_normal(random, out)
    if dual_sum > 0 and g.variance > 0:
        for k in range(len(g.spectrum)):
            shrink = math.sqrt(variance_along(g, g.spectrum[k], dual_sum) / g.variance)
            if len(g.basis) == 0:
                out[k] *= shrink
            else:
                add_multiple((shrink - 1) * dot(g.basis[k], out), g.basis[k], out)
    scale(math.sqrt(g.variance), out)


@inline
def disturb_within(
    g: Gaussians, dual_sum: float, random: Random, out: Floats, work: Floats
) -> None:
    """Draw the part of a disturbance that lies in the span of the basis.

    A low-rank metric does not see the rest, which would only add noise to its step.
    """
    fill_normal(random, work)
    clear(out)
    for k in range(len(g.basis)):
        size = work[k] * math.sqrt(variance_along(g, g.spectrum[k], dual_sum))
        add_multiple(size, g.basis[k], out)


@kernel
def _disturb_many(g: Gaussians, dual_sums: Floats, random: Random, out: Floats) -> None:
    for i in range(len(out)):
        disturb(g, dual_sums[i], random, out[i])


def collapse_threshold(mean_gap: Floats) -> float:
    """Return the prior variance from which zero is the best matrix, given the mean qq' - pp'."""
    return float(np.linalg.eigvalsh(mean_gap)[-1])


def project(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of the nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, 0), vectors


def stochastic_step(
    matrix: Floats, triplets: tuple[Any, ...], strength: float, most: float, gradient_mass: float
) -> tuple[Floats, float]:
    """Take a gradient step on |M|^2 / (2 strength) + mean hinge.

    The `triplets` are the differences p, already disturbed, and q, the margins and the weights.
    The step size is AdaGrad's, from the squared gradient norms so far, and at most `most`.
    Return the matrix before its projection, and the new sum of those norms.
    """
    p, q, margins, weights = triplets
    violations = np.einsum("ij,ij->i", p @ matrix, p) - np.einsum("ij,ij->i", q @ matrix, q)
    shares = (weights * (violations + margins > 0) / len(p))[:, None]
    gradient = matrix / strength + (shares * p).T @ p - (shares * q).T @ q
    gradient_mass += float(np.sum(gradient**2))
    size = min(most, 0.5 * np.sqrt(len(matrix) / max(gradient_mass, 1e-300)))
    return matrix - size * gradient, gradient_mass
