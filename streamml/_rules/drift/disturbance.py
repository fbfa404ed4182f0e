"""DRIFT's Gaussians: their variances, samples from them, and the exact alpha-step."""

import math

from ..._kernels.linalg import clear, dot
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.random import Random, fill_normal
from ..._kernels.state import Floats, Ints


@inline
def variance_along(eigenvalue: float, dual_sum: float, variance: float, kl_weight: float) -> float:
    """Return an instance's variance along one eigenvector of the matrix."""
    return variance / (1 + 2 * variance * dual_sum * eigenvalue / kl_weight)


@inline
def expansion(
    spectrum: Floats, dual_sum: float, variance: float, kl_weight: float
) -> tuple[float, float]:
    """Return what a disturbance adds to an expected distance, and the slope of that in the sum."""
    value = squares = 0.0
    for k in range(len(spectrum)):
        term = spectrum[k] * variance_along(spectrum[k], dual_sum, variance, kl_weight)
        value += term
        squares += term * term
    return value, -2 * squares / kl_weight


@inline
def best_alpha(
    spectrum: Floats, others: float, variance: float, kl_weight: float, slack: float, limit: float
) -> float:
    """Return a constraint's best alpha, given the sum of the `others` of its instance.

    The dual's slope in it is the instance's expansion minus `slack`, and that falls as alpha grows.
    """
    if slack <= 0 or expansion(spectrum, others + limit, variance, kl_weight)[0] >= slack:
        return limit
    alpha = 0.0
    for _ in range(100):  # Newton on 1/expansion, which is concave: it never overshoots
        value, slope = expansion(spectrum, others + alpha, variance, kl_weight)
        if value <= slack * (1 + 1e-14):
            break
        alpha += (1 - value / slack) * value / slope
    return min(alpha, limit)


@kernel
def alpha_step(
    order: Ints,
    instances: Ints,
    slack: Floats,
    limits: Floats,
    spectrum: Floats,
    variance: float,
    kl_weight: float,
    alpha: Floats,
) -> None:
    """Maximise the dual exactly. `order` sorts the constraints by instance, then by slack.

    Each instance fills its constraints in order until the slope is zero.
    """
    dual_sum, full = 0.0, False
    for i in range(len(order)):
        t = order[i]
        if i == 0 or instances[t] != instances[order[i - 1]]:
            dual_sum, full = 0.0, False
        alpha[t] = 0.0
        if not full:
            alpha[t] = best_alpha(spectrum, dual_sum, variance, kl_weight, slack[t], limits[t])
            full = alpha[t] < limits[t]
        dual_sum += alpha[t]


@inline
def disturb(
    basis: Floats,
    spectrum: Floats,
    dual_sum: float,
    variance: float,
    kl_weight: float,
    random: Random,
    out: Floats,
) -> None:
    """Draw from an instance's Gaussian. An empty `basis` stands for the coordinate axes."""
    fill_normal(random, out)
    if dual_sum > 0 and variance > 0:
        for k in range(len(spectrum)):
            shrink = math.sqrt(
                variance_along(spectrum[k], dual_sum, variance, kl_weight) / variance
            )
            if len(basis) == 0:
                out[k] *= shrink
            else:
                axis = basis[k]
                change = (shrink - 1) * dot(axis, out)
                for j in range(len(out)):
                    out[j] += change * axis[j]
    deviation = math.sqrt(variance)
    for j in range(len(out)):
        out[j] *= deviation


@inline
def disturb_within(
    basis: Floats,
    spectrum: Floats,
    dual_sum: float,
    variance: float,
    kl_weight: float,
    random: Random,
    out: Floats,
    along: Floats,
) -> None:
    """Draw the part of a disturbance that lies in the span of `basis`. `along` is scratch.

    A low-rank metric does not see the rest, which would only add noise to its step.
    """
    fill_normal(random, along)
    clear(out)
    for k in range(len(basis)):
        size = along[k] * math.sqrt(variance_along(spectrum[k], dual_sum, variance, kl_weight))
        for j in range(len(out)):
            out[j] += size * basis[k, j]


@kernel
def disturb_many(
    basis: Floats,
    spectrum: Floats,
    dual_sums: Floats,
    variance: float,
    kl_weight: float,
    random: Random,
    out: Floats,
) -> None:
    """Draw one row of `out` for each dual sum."""
    for i in range(len(out)):
        disturb(basis, spectrum, dual_sums[i], variance, kl_weight, random, out[i])
