"""DRIFT's Gaussians and its α-step (Ye et al., 2017), which the online and batch solvers share.

DRIFT takes each instance to be uncertain. Instance j is drawn from N(x_j, Σ_j), and pays λ₁ times
the KL divergence of that from the prior N(x_j, λI). In a triplet t, let p_t and q_t be the anchor's
differences from its target neighbour j and from its impostor, and d(z) = zᵀMz. Drawing the target
adds ⟨Σ_j, M⟩ to the expected d(p_t), so the triplet asks that

    d(q_t) - d(p_t) - ⟨Σ_j, M⟩ ≥ 1,

and has a dual variable α_t in [0, λ₂]. With s_j the sum of the α_t whose target is j, and
M = U·diag(D)·Uᵀ, the best covariance is the paper's Eq. 7:

    Σ_j = U·diag(λ/(1 + 2λ·s_j·D/λ₁))·Uᵀ.

So an instance whose triplets are tight gets a narrow Gaussian, along the directions that count.
The α-step maximises the dual, Eq. 8, for a fixed M.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.linalg import add_multiple, clear, dot, scale
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.random import Random, fill_normal
from ..._kernels.state import Floats, Ints
from .. import geometry


class Gaussians(NamedTuple):
    """The instances' Gaussians under one matrix. A dual sum s picks out one of them."""

    spectrum: Floats  # D
    basis: Floats  # Uᵀ, or no rows for the coordinate axes
    variance: float  # λ
    kl_weight: float  # λ₁

    def alphas(self, instances: Ints, slack: Floats, limits: Floats) -> Floats:
        """Solve the α-step. `slack` is each d(q) - d(p) - margin, and `limits` each weighted λ₂."""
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
        narrowing = geometry.compose(along - self.variance, self.basis.T)
        return self.variance * np.eye(len(narrowing)) + narrowing

    def sample(self, dual_sums: Floats, random: Random) -> Floats:
        """Draw one disturbance for each dual sum."""
        out = np.empty((len(dual_sums), self.basis.shape[1]))
        _disturb_many(self, dual_sums, random, out)
        return out


@inline
def variance_along(g: Gaussians, eigenvalue: Any, dual_sum: Any) -> Any:
    """Return an instance's variance along one eigenvector of the matrix: Eq. 7."""
    return g.variance / (1 + 2 * g.variance * dual_sum * eigenvalue / g.kl_weight)


@inline
def _expansion(g: Gaussians, dual_sum: float) -> tuple[float, float]:
    """Return ⟨Σ, M⟩, which a disturbance adds to an expected distance, and its slope in s."""
    value = squares = 0.0
    for k in range(len(g.spectrum)):
        term = g.spectrum[k] * variance_along(g, g.spectrum[k], dual_sum)
        value += term
        squares += term * term
    return value, -2 * squares / g.kl_weight


@inline
def best_alpha(g: Gaussians, others: float, slack: float, limit: float) -> float:
    """Return a constraint's best α, given the sum of the `others` of its instance.

    The dual's slope in α is ⟨Σ, M⟩ minus the `slack` (Eq. 9), and that falls as α grows.
    """
    if slack <= 0 or _expansion(g, others + limit)[0] >= slack:
        return limit
    alpha = 0.0
    for _ in range(100):  # Newton on 1/⟨Σ, M⟩, which is concave: it never overshoots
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

    The dual is a sum over instances. Within one, the tightest constraint has the steepest slope,
    so each fills its constraints in order, until the slope is zero.
    """
    dual_sum = 0.0
    is_full = False
    for i in range(len(order)):
        t = order[i]
        if i == 0 or instances[t] != instances[order[i - 1]]:
            dual_sum = 0.0
            is_full = False
        if not is_full:
            alpha[t] = best_alpha(g, dual_sum, slack[t], limits[t])
            is_full = alpha[t] < limits[t]
        dual_sum += alpha[t]


@inline
def disturb(g: Gaussians, dual_sum: float, random: Random, out: Floats) -> None:
    """Draw from an instance's Gaussian: from the prior, narrowed along each eigenvector."""
    fill_normal(random, out)
    if dual_sum > 0 and g.variance > 0:
        for k in range(len(g.spectrum)):
            narrowing = math.sqrt(variance_along(g, g.spectrum[k], dual_sum) / g.variance)
            if len(g.basis) == 0:
                out[k] *= narrowing
            else:
                add_multiple((narrowing - 1) * dot(g.basis[k], out), g.basis[k], out)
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
    """Return the prior variance from which zero is the best matrix, given the mean qqᵀ - ppᵀ."""
    return float(np.linalg.eigvalsh(mean_gap)[-1])
