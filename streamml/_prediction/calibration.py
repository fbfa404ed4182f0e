"""Turning distances into probabilities of a match, while the distances keep changing."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field

_RIDGE, _PRIOR = np.array(tuning.CURVE_RIDGE), np.array(tuning.CURVE_PRIOR)


def _scaled(distances: Any, unit: float) -> Any:
    relative = np.minimum(distances / unit, tuning.FARTHEST_PAIR)
    return np.log((relative + tuning.NEAREST_PAIR) / (1 + tuning.NEAREST_PAIR))


class MatchCalibration(Component):
    """A logistic curve on log distance, fitted to the latest pairs from before they were learned.

    Recent pairs count most. The memory is just long enough to span some 25 of the rarer verdict.
    """

    SAVED = {
        "pairs_seen": Field("count", int),
        "pairs": Field("log", float, f"{tuning.PAIRS_LOGGED} 3", low=0),
        "unit": Field("unit", float, low=1e-300),
        "curve": Field("curve", float, "2"),
    }

    def __init__(self) -> None:
        self.log = np.zeros((tuning.PAIRS_LOGGED, 3))  # distance, verdict, weight
        self.count = 0
        self.unit = 1.0
        self.curve = np.zeros(2)  # intercept and slope

    def probability(self, distance: float) -> float:
        """Return the probability of a match."""
        score = self.curve[0] + self.curve[1] * _scaled(distance, self.unit)
        return float(0.5 + 0.5 * np.tanh(score / 2))

    def update(self, distance: float, similar: bool, weight: float) -> None:
        """Take in a pair."""
        self.log[self.count % tuning.PAIRS_LOGGED] = distance, similar, weight
        self.count += 1
        if self.count < tuning.REFIT_ALWAYS_UNTIL or self.count % tuning.REFIT_EVERY == 0:
            self._refit()

    def _refit(self) -> None:
        ages = np.arange(min(self.count, tuning.PAIRS_LOGGED))
        distances, verdicts, weights = self.log[(self.count - 1 - ages) % tuning.PAIRS_LOGGED].T
        rate = max(min(verdicts.mean(), 1 - verdicts.mean()), 1e-3)
        memory = min(
            max(tuning.SHORTEST_PAIR_MEMORY, tuning.MATCHES_REMEMBERED / rate), self.count / 4 + 10
        )
        used = min(len(ages), int(6 * memory))
        weights = (weights / weights.mean() * np.exp(-ages / memory))[:used]
        latest = distances[: int(memory)]
        unit = float(np.median(latest[latest > 0])) if latest.any() else 1.0
        inputs = np.c_[np.ones(used), _scaled(distances[:used], unit)]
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
        self.unit, self.curve = unit, np.array([curve[0], min(curve[1], 0.0)])
