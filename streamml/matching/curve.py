"""The logistic curve from a pair's log distance and its comparisons to the odds of a match."""

import math
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.tuned import Tuned
from .._kernels.state import Floats
from .pair_log import Examples

# The curve's intercept and slope for the first pairs, and how firmly it is held to them.
CURVE_PRIOR: Tuned[tuple[float, float]] = (0.0, -2.0)
CURVE_RIDGE: Tuned[tuple[float, float]] = (0.0025, 0.001)
CURVE_SOFTENING: Tuned[float] = 0.1  # share of the median distance added to each
FARTHEST_PAIR: Tuned[float] = 10.0  # in median distances; beyond it all pairs look alike
# A field's comparisons run from 0 to 1. Each starts with this weight, and is held to it so firmly.
# Either halved: within 0.3 points of F1 on four sets.
COMPARISON_PRIOR: Tuned[float] = -0.5
COMPARISON_RIDGE: Tuned[float] = 0.05

_MIDDLE = 0.5  # of a comparison's range, at which it adds nothing to the log odds
_FLATTEST_SLOPE = -1e-3  # so that a few unlucky labels cannot undo the learner's ranking


def sigmoid(scores: Any) -> Any:
    """Return the probabilities for log odds."""
    from scipy.special import expit  # which would slow `import streamml`

    return expit(scores)


def _log_distances(distances: Any, unit: float, farthest: float) -> Any:
    relative = np.minimum(distances / unit, farthest)
    return np.log((relative + CURVE_SOFTENING) / (1 + CURVE_SOFTENING))


def _filled(compared: Floats, usual: Floats) -> Floats:
    return np.where(np.isnan(compared), usual[:, None], compared)


class Curve(NamedTuple):
    """Log odds that fall with the distance, and with each comparison."""

    unit: float  # the distance that adds nothing to them
    coefficients: Floats  # the intercept, the slope on the distance, and one for each comparison
    names: Sequence[Hashable]  # of the comparisons
    usual: Floats  # what stands for each, where it cannot be made
    farthest: float  # in units

    def costs(self, distances: Floats, compared: Floats) -> Floats:
        """Return what each input takes from the log odds of equal rows, by input and then pair."""
        log_distances = _log_distances(distances, self.unit, self.farthest)
        inputs = np.empty((1 + len(self.names), len(distances)))
        inputs[0] = log_distances - self._at_zero
        inputs[1:] = _filled(compared, self.usual)
        return -self.coefficients[1:, None] * inputs

    def scores(self, distances: Floats, compared: Floats) -> Floats:
        """Return the log odds of a match."""
        intercept, slope = self.coefficients[:2]
        highest = intercept + slope * self._at_zero - _MIDDLE * self.coefficients[2:].sum()
        return np.asarray(highest - self.costs(distances, compared).sum(axis=0))

    @property
    def _at_zero(self) -> float:
        return math.log(CURVE_SOFTENING / (1 + CURVE_SOFTENING))


def first_curve(names: Sequence[Hashable], unit: float | None) -> Curve:
    """Return the curve before any label. Without a `unit`, the distance says nothing."""
    intercept, slope = CURVE_PRIOR if unit else (0.0, 0.0)
    coefficients = np.r_[intercept, slope, np.full(len(names), COMPARISON_PRIOR)]
    return Curve(unit or 1.0, coefficients, names, np.full(len(names), _MIDDLE), math.inf)


def fit_curve(
    names: Sequence[Hashable], matches: Examples, non_matches: Examples, are_guessed: bool
) -> Curve:
    """Fit the curve to weighted pairs. Non-matches that `are_guessed` cannot make it flatter."""
    pairs = matches.joined(non_matches)
    is_match = np.arange(len(pairs.weights)) < len(matches.weights)
    positive = pairs.distances[pairs.distances > 0]
    unit = float(np.median(positive)) if len(positive) else 1.0

    # A comparison that cannot be made is no evidence of a match, so it counts as a non-match's.
    made = np.count_nonzero(~np.isnan(non_matches.compared), axis=1)
    usual = (np.nansum(non_matches.compared, axis=1) + 1) / (made + 1)
    log_distances = _log_distances(pairs.distances, unit, FARTHEST_PAIR)
    centred = _filled(pairs.compared, usual) - _MIDDLE
    inputs = np.c_[np.ones(len(is_match)), log_distances, centred.T]

    prior = np.r_[CURVE_PRIOR, np.full(len(names), COMPARISON_PRIOR)]
    ridge = np.r_[CURVE_RIDGE, np.full(len(names), COMPARISON_RIDGE)]
    if names:  # the distance is then one input among many
        prior[1] = COMPARISON_PRIOR
        ridge[1] = COMPARISON_RIDGE
    coefficients = fit_logistic(inputs, is_match.astype(float), pairs.weights, prior, ridge)
    if not names:
        coefficients[1] = min(coefficients[1], CURVE_PRIOR[1] if are_guessed else _FLATTEST_SLOPE)
    return Curve(unit, coefficients, names, usual, FARTHEST_PAIR)


def fit_logistic(
    inputs: Floats, labels: Floats, weights: Floats, prior: Floats, ridge: Floats
) -> Floats:
    """Fit a logistic regression whose slopes are not positive. The first input is the constant."""
    from scipy.optimize import minimize

    signs = 2 * labels - 1

    def loss_and_gradient(coefficients: Floats) -> tuple[float, Floats]:
        scores = inputs @ coefficients
        from_prior = coefficients - prior
        loss = weights @ np.logaddexp(0, -signs * scores) + ridge @ from_prior**2 / 2
        gradient = (weights * (sigmoid(scores) - labels)) @ inputs + ridge * from_prior
        return float(loss), gradient

    bounds = [(None, None), *[(None, 0.0)] * (len(prior) - 1)]
    result = minimize(loss_and_gradient, prior, jac=True, method="SLSQP", bounds=bounds, tol=1e-3)
    return np.asarray(result.x)
