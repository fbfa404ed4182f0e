"""Turning distances into probabilities of a match, while the distances keep changing."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import (
    MOST_MEASURED,
    Component,
    Sizes,
    are_distinct,
    array,
    plain,
    require,
    scalar,
)
from .._kernels.state import Floats

Compared = Mapping[Any, float]
_LONGEST_WAIT = 64  # pairs between two fits
_MOST_SCORE = 1e3


def _scaled(distances: Any, unit: float) -> Any:
    relative = np.minimum(distances / unit, tuning.FARTHEST_PAIR)
    return np.log((relative + tuning.NEAREST_PAIR) / (1 + tuning.NEAREST_PAIR))


def sigmoid(scores: Any) -> Any:
    """Return the probabilities for log odds."""
    return 0.5 + 0.5 * np.tanh(scores / 2)


def _fit(inputs: Floats, verdicts: Floats, weights: Floats, prior: Floats, ridge: Floats) -> Floats:
    """Fit a logistic curve whose slopes are not positive. The first input is the constant."""
    from scipy.optimize import nnls  # which would slow `import streamml`

    def cost(curve: Floats) -> float:
        losses = np.logaddexp(0, (1 - 2 * verdicts) * (inputs @ curve))
        return float(weights @ losses + ridge @ (curve - prior) ** 2 / 2)

    curve, highest = prior, np.r_[_MOST_SCORE, np.zeros(len(prior) - 1)]
    least = cost(curve)
    for _ in range(30):  # Newton's method within the bounds, halving a step that overshoots
        p = sigmoid(inputs @ curve)
        gradient = (weights * (p - verdicts)) @ inputs + ridge * (curve - prior)
        lower = np.linalg.cholesky((inputs.T * (weights * p * (1 - p))) @ inputs + np.diag(ridge))
        goal = lower.T @ (highest - curve) + np.linalg.solve(lower, gradient)
        step = highest - nnls(lower.T, goal, maxiter=30 * len(goal))[0] - curve
        while (found := cost(curve + step)) > least and np.abs(step).max() > 1e-3:
            step /= 2
        curve, gain, least = curve + step, least - found, found
        if gain < 1e-2:
            break
    return curve


class MatchCalibration(Component):
    """A logistic curve on log distance, fitted to the latest pairs from before they were learned.

    Recent pairs count most. The memory is just long enough to span some 25 of the rarer verdict.
    Comparisons of fields are further inputs, with a longer memory. The curve is fitted when it is
    asked for, and depends on the log alone.
    """

    count = scalar(0)
    fitted = plain(0, lambda count: type(count) is int and count >= 0)
    log = array(float, "logged 3", low=0)  # distance, verdict, weight
    places: dict[Hashable, int] = plain({}, are_distinct)  # of each comparison; a file has a list
    compared = array(float, "comparisons logged", low=0, high=1, gaps=True)
    unit = plain(1.0, lambda unit: type(unit) is float and 1e-300 <= unit <= MOST_MEASURED)
    curve = array(float, "inputs")  # intercept, and slopes on the distance and on each comparison
    usual = array(float, "fitted", low=0, high=1)  # for a comparison that cannot be made

    def __init__(self) -> None:
        super().__init__(logged=tuning.PAIRS_LOGGED, inputs=2)

    def saved(self) -> dict[str, Any]:
        self._refit()
        return super().saved() | {"places": list(self.places)}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        names = saved["places"]
        require(all(type(name) is tuple and len(name) == 2 for name in names), "a name is no pair")
        is_whole = len(names) == len(self.compared) >= len(self.usual) == len(self.curve) - 2
        require(is_whole and self.fitted <= self.count, "the curve and its inputs disagree")
        require(len(self.log) > _LONGEST_WAIT, "the log of pairs is too short")
        require(self.log[: self.count, 2].all(), "a logged pair has no weight")
        self.places = {name: place for place, name in enumerate(names)}

    def costs(self, distances: Floats, pairs: Sequence[Compared]) -> tuple[Any, list[Any], Floats]:
        """Split log odds into those of equal rows, less a cost for each input. Name the inputs."""
        self._refit()
        names = list(self.places)[: len(self.usual)]
        if not self.fitted:  # until then, all comparisons have their first weight
            names = list(dict.fromkeys(name for pair in pairs for name in pair))
        new = len(names) - len(self.usual)
        slopes = np.r_[self.curve[1:], np.full(new, tuning.COMPARISON_PRIOR)]
        inputs, nearest = np.empty((len(distances), len(slopes))), _scaled(0.0, self.unit)
        inputs[:, 0] = _scaled(distances, self.unit) - nearest
        if names:
            usual = dict(zip(names, [*self.usual.tolist(), *[0.5] * new], strict=True))
            inputs[:, 1:] = [[*map(pair.get, usual, usual.values())] for pair in pairs or [{}]]
        return self.curve[0] + slopes[0] * nearest - slopes[1:].sum() / 2, names, -slopes * inputs

    def scores(self, distances: Floats, pairs: Sequence[Compared]) -> Floats:
        """Return the log odds of a match."""
        highest, _, costs = self.costs(distances, pairs)
        return np.asarray(highest - costs.sum(axis=1))

    def update(self, entries: Floats, pairs: Sequence[Compared]) -> None:
        """Take in pairs: a distance, verdict and weight for each, and any comparisons."""
        slots = np.arange(self.count, self.count + len(entries)) % len(self.log)
        self.log[slots[-len(self.log) :]] = entries[-len(self.log) :]
        if not pairs:
            self.compared[:, slots] = np.nan
        for slot, pair in zip(slots.tolist(), pairs, strict=False):
            if not self.places.keys() >= pair.keys():
                self._widen(pair)
            self.compared[:, slot] = [pair.get(name, np.nan) for name in self.places]
        self.count += len(entries)

    def _widen(self, pair: Compared) -> None:
        """Make room for a pair's comparisons, and drop those that no logged pair has."""
        is_used: Any = ~np.isnan(self.compared).all(axis=1)
        kept = [name for name, used in zip(self.places, is_used, strict=True) if used]
        names = list(dict.fromkeys([*kept, *pair]))
        compared = np.vstack(
            [self.compared[is_used], np.full((len(names) - len(kept), len(self.log)), np.nan)]
        )
        places = {name: place for place, name in enumerate(names)}
        vars(self).update(
            places=places, compared=compared, fitted=0, usual=self.usual[:0], curve=self.curve[:2]
        )

    def _refit(self) -> None:
        wait = min(1 << (self.count // tuning.REFIT_ALWAYS_UNTIL).bit_length(), _LONGEST_WAIT)
        count = self.count - self.count % (wait if self.places else min(wait, tuning.REFIT_EVERY))
        if count <= self.fitted:
            return
        ages = np.arange(min(count, len(self.log) - _LONGEST_WAIT))
        distances, verdicts, weights = self.log[slots := (count - 1 - ages) % len(self.log)].T
        rate = max(min(verdicts.mean(), 1 - verdicts.mean()), 1e-3)
        memory = max(tuning.SHORTEST_PAIR_MEMORY, tuning.MATCHES_REMEMBERED / rate)
        memory = tuning.RECORD_MEMORY if self.places else min(memory, count / 4 + 10)
        used = min(len(ages), int(6 * memory))
        weights, verdicts = (
            (weights / weights.mean() * np.exp(-ages / memory))[:used],
            verdicts[:used],
        )
        latest = distances[: int(memory)]
        unit = float(np.median(latest[latest > 0])) if latest.any() else 1.0
        compared = self.compared[:, slots[:used]]
        is_known = (compared == compared) & (verdicts == 0)
        usual = (np.where(is_known, compared, 0).sum(axis=1) + 1) / (is_known.sum(axis=1) + 1)
        filled = np.where(compared == compared, compared, usual[:, None]) - 0.5
        inputs = np.c_[np.ones(used), _scaled(distances[:used], unit), filled.T]
        prior = np.r_[tuning.CURVE_PRIOR, np.full(len(usual), tuning.COMPARISON_PRIOR)]
        ridge = np.r_[tuning.CURVE_RIDGE, np.full(len(usual), tuning.COMPARISON_RIDGE)]
        if self.places:
            prior[1], ridge[1] = tuning.COMPARISON_PRIOR, tuning.COMPARISON_RIDGE
        curve = _fit(inputs, verdicts, weights, prior, ridge)
        vars(self).update(unit=unit, curve=curve, usual=usual, fitted=count)
