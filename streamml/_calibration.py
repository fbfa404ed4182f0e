"""Turning distances into probabilities of a match, while the distances keep changing."""

from typing import Any

import numpy as np

_LOGGED = 4000
_REFIT_EVERY = 16
_SHORTEST_MEMORY, _MATCHES_REMEMBERED = 200, 25
_RIDGE = np.array([0.0025, 0.001])
_PRIOR = np.array([0.0, -2.0])
_FARTHEST = 10.0  # in units of the median distance; beyond it, all pairs look alike
_NEAREST = 0.1  # added in the same units, so that a distance of zero has a logarithm


class Calibration:
    """A logistic curve on log distance, fitted to the latest pairs from before they were learned.

    Recent pairs count most. The memory is just long enough to span some 25 of the rarer verdict.
    """

    def __init__(self) -> None:
        self.log = np.zeros((_LOGGED, 3))  # distance, verdict, weight
        self.count = 0
        self.unit = 1.0
        self.curve = np.zeros(2)  # intercept and slope

    def _scaled(self, distances: Any) -> Any:
        return np.log((np.minimum(distances / self.unit, _FARTHEST) + _NEAREST) / (1 + _NEAREST))

    def probability(self, distance: float) -> float:
        """Return the probability of a match."""
        score = self.curve[0] + self.curve[1] * self._scaled(distance)
        return float(0.5 + 0.5 * np.tanh(score / 2))

    def update(self, distance: float, similar: bool, weight: float) -> None:
        """Take in a pair."""
        self.log = np.require(self.log, requirements="W")
        self.log[self.count % _LOGGED] = distance, similar, weight
        self.count += 1
        if self.count < 100 or self.count % _REFIT_EVERY == 0:
            self._refit()

    def _refit(self) -> None:
        ages = np.arange(min(self.count, _LOGGED))
        distances, verdicts, weights = self.log[(self.count - 1 - ages) % _LOGGED].T
        rate = max(min(verdicts.mean(), 1 - verdicts.mean()), 1e-3)
        memory = min(max(_SHORTEST_MEMORY, _MATCHES_REMEMBERED / rate), self.count / 4 + 10)
        used = min(len(ages), int(6 * memory))
        weights = (weights / weights.mean() * np.exp(-ages / memory))[:used]
        latest = distances[: int(memory)]
        self.unit = float(np.median(latest[latest > 0])) if latest.any() else 1.0
        inputs = np.c_[np.ones(used), self._scaled(distances[:used])]
        signs = 2 * verdicts[:used] - 1

        def cost(curve: np.ndarray) -> float:
            losses = np.logaddexp(0, -signs * (inputs @ curve))
            return float(weights @ losses + _RIDGE @ (curve - _PRIOR) ** 2 / 2)

        curve = self.curve
        for _ in range(3):  # Newton's method from the last curve, halving a step that overshoots
            p = 0.5 + 0.5 * np.tanh(inputs @ curve / 2)
            gradient = (weights * (p - verdicts[:used])) @ inputs + _RIDGE * (curve - _PRIOR)
            hessian = (inputs.T * (weights * p * (1 - p))) @ inputs + np.diag(_RIDGE)
            step, before = np.linalg.solve(hessian, gradient), cost(curve)
            while np.abs(step).max() > 1e-3 and cost(curve - step) > before:
                step /= 2
            curve = curve - step
        self.curve = np.array([curve[0], min(curve[1], 0.0)])
