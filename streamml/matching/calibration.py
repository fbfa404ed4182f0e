"""Turning distances into probabilities of a match, while the distances keep changing."""

import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import MOST_MEASURED, are_distinct, require
from .._base.component import Component, Sizes, array, plain, scalar
from .._base.tuned import Tuned
from .._kernels.state import DISSIMILAR, SIMILAR, Floats, Ints

Compared = Mapping[Any, float]
# Bounds on memory and on the work.
PAIRS_LOGGED: Tuned[int] = 2000
REFIT_EVERY: Tuned[int] = 16
EAGER_PAIRS: Tuned[int] = 100  # until which the curve is fitted after each
# Guards, so that rare matches stay calibrated.
SHORTEST_PAIR_MEMORY: Tuned[int] = 200
MATCHES_REMEMBERED: Tuned[int] = 25
# The curve's intercept and slope for the first pairs, and how firmly it is held to them.
CURVE_PRIOR: Tuned[tuple[float, float]] = (0.0, -2.0)
CURVE_RIDGE: Tuned[tuple[float, float]] = (0.0025, 0.001)
CURVE_SOFTENING: Tuned[float] = 0.1  # share of the median distance added to each
FARTHEST_PAIR: Tuned[float] = 10.0  # in median distances; beyond it all pairs look alike
# A field's comparisons run from 0 to 1. Each starts with this weight, and is held to it so firmly.
# Either halved: within 0.3 points of F1 on four sets.
COMPARISON_PRIOR: Tuned[float] = -0.5
COMPARISON_RIDGE: Tuned[float] = 0.05

_LONGEST_WAIT = 64  # pairs between two fits
_RENEW_EVERY = 4 * _LONGEST_WAIT


def _scaled(distances: Any, unit: float) -> Any:
    relative = np.minimum(distances / unit, FARTHEST_PAIR)
    return np.log((relative + CURVE_SOFTENING) / (1 + CURVE_SOFTENING))


def sigmoid(scores: Any) -> Any:
    """Return the probabilities for log odds."""
    from scipy.special import expit  # which would slow `import streamml`

    return expit(scores)


def _fit(inputs: Floats, verdicts: Floats, weights: Floats, prior: Floats, ridge: Floats) -> Floats:
    """Fit a logistic curve whose slopes are not positive. The first input is the constant."""
    from scipy.optimize import minimize

    def cost(curve: Floats) -> tuple[float, Floats]:
        scores, gap = inputs @ curve, curve - prior
        loss = weights @ np.logaddexp(0, (1 - 2 * verdicts) * scores) + ridge @ gap**2 / 2
        return float(loss), (weights * (sigmoid(scores) - verdicts)) @ inputs + ridge * gap

    bounds = [(None, None), *[(None, 0.0)] * (len(prior) - 1)]
    return np.asarray(minimize(cost, prior, jac=True, method="SLSQP", bounds=bounds, tol=1e-3).x)


class MatchCalibration(Component):
    """A logistic curve on log distance, fitted to the latest pairs of each verdict.

    Each verdict has its own log, and counts by how common it has been, so their order does not
    matter. Within a log, recent pairs count most. Comparisons of fields are further inputs, with a
    longer memory. The curve is fitted when it is asked for, and depends on the logs alone.
    """

    count = scalar(0)
    renewed = scalar(0)
    seen = array(int, "2")  # by verdict, as the logs are: SIMILAR, then DISSIMILAR
    tally = array(float, "2", low=0)  # the same, halved whenever both are large
    # Each pair's distance before it was learned, its weight, and its number among all, from 1.
    log = array(float, "2 logged 3", low=0)
    places: dict[Hashable, int] = plain({}, are_distinct)  # of each comparison; a file has a list
    compared = array(float, "comparisons 2 logged", low=0, high=1, gaps=True)
    fitted = plain(0, lambda count: type(count) is int and count >= 0)
    unit = plain(1.0, lambda unit: type(unit) is float and 1e-300 <= unit <= MOST_MEASURED)
    curve = array(float, "inputs")  # intercept, and slopes on the distance and on each comparison
    usual = array(float, "fitted", low=0, high=1)  # for a comparison that cannot be made

    def __init__(self) -> None:
        super().__init__(logged=PAIRS_LOGGED, inputs=2)

    def saved(self) -> dict[str, Any]:
        self._refit()
        return super().saved() | {"places": list(self.places)}

    def _restored(self, sizes: Sizes) -> None:
        names = list(self.places)
        require(all(type(name) is tuple and len(name) == 2 for name in names), "a name is no pair")
        is_whole = len(names) == len(self.compared) >= len(self.usual) == len(self.curve) - 2
        require(is_whole and self.fitted <= self.count, "the curve and its inputs disagree")
        require(sizes["logged"] > _LONGEST_WAIT, "the log of pairs is too short")
        self.places = {name: place for place, name in enumerate(names)}

    def _slots(self, verdict: int) -> Ints:
        """Return those in one verdict's log that are in use, newest first."""
        seen, size = self.seen[verdict], self.log.shape[1]
        return (seen - 1 - np.arange(min(seen, size))) % size

    def costs(self, distances: Floats, pairs: Sequence[Compared]) -> tuple[Any, list[Any], Floats]:
        """Split log odds into those of equal rows, less a cost for each input. Name the inputs."""
        self._refit()
        names = list(self.places)[: len(self.usual)]
        if not self.fitted:  # until then, all comparisons have their first weight
            names = list(dict.fromkeys(name for pair in pairs for name in pair))
        new = len(names) - len(self.usual)
        slopes = np.r_[self.curve[1:], np.full(new, COMPARISON_PRIOR)]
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

    @property
    def until_renewal(self) -> int:
        """The most pairs that `update` may take before `renew` is called."""
        return _RENEW_EVERY - self.count % _RENEW_EVERY

    def update(self, verdicts: Ints, distances: Floats, weights: Floats, pairs: Any) -> None:
        """Take in pairs, with any comparisons."""
        is_other = verdicts == DISSIMILAR
        before = np.where(is_other, np.cumsum(is_other), np.cumsum(~is_other)) - 1
        slots = (self.seen[verdicts] + before) % self.log.shape[1]
        numbers = self.count + 1 + np.arange(len(slots))
        self.log[verdicts, slots] = np.column_stack([distances, weights, numbers])
        if not pairs:
            self.compared[:, verdicts, slots] = np.nan
        for verdict, slot, pair in zip(verdicts.tolist(), slots.tolist(), pairs, strict=False):
            if not self.places.keys() >= pair.keys():
                self._widen(pair)
            self.compared[:, verdict, slot] = [pair.get(name, np.nan) for name in self.places]
        added = np.bincount(verdicts, minlength=2)
        vars(self).update(seen=self.seen + added, tally=self.tally + added)
        self.count += len(slots)

    def renew(self, distances_now: Callable[[int], Floats]) -> None:
        """Now and then, measure anew the pairs of a verdict that has not come up since."""
        if self.count % _RENEW_EVERY or self.count == self.renewed:
            return
        for verdict in SIMILAR, DISSIMILAR:
            slots = self._slots(verdict)
            if len(slots) and self.log[verdict, slots[0], 2] <= self.count - _RENEW_EVERY:
                now = distances_now(verdict)[: len(slots)]
                self.log[verdict, slots[: len(now)], 0] = now
                self.log[verdict, slots[len(now) or len(slots) :], 1] = 0  # those are stale
        self.tally = self.tally / (2 if self.tally.min() > self.log.shape[1] else 1)
        self.renewed = self.count

    def _widen(self, pair: Compared) -> None:
        """Make room for a pair's comparisons, and drop those that no logged pair has."""
        is_used: Any = ~np.isnan(self.compared).all(axis=(1, 2))
        kept = [name for name, used in zip(self.places, is_used, strict=True) if used]
        names = list(dict.fromkeys([*kept, *pair]))
        added = np.full((len(names) - len(kept), *self.log.shape[:2]), np.nan)
        compared = np.concatenate([self.compared[is_used], added])
        places = {name: place for place, name in enumerate(names)}
        unfitted = {"fitted": 0, "usual": self.usual[:0], "curve": self.curve[:2]}
        vars(self).update(unfitted, places=places, compared=compared)

    def _latest(self, count: int) -> tuple[Ints, Ints, Floats]:
        """Return the verdicts and slots of the latest among so many pairs, and their weights."""
        slots = [self._slots(verdict) for verdict in (SIMILAR, DISSIMILAR)]
        later = [np.count_nonzero(self.log[v, own, 2] > count) for v, own in enumerate(slots)]
        shares = (self.tally - later).clip(1e-9) / (self.tally - later).clip(1e-9).sum()
        memory = max(SHORTEST_PAIR_MEMORY, MATCHES_REMEMBERED / shares.min())
        memory = 2 * PAIRS_LOGGED if self.places else min(memory, count / 4 + 10)
        kept, weights = [], []
        for verdict, share in enumerate(shares):
            own = slots[verdict][later[verdict] :][: self.log.shape[1] - _LONGEST_WAIT]
            kept.append(own[self.log[verdict, own, 1] > 0][: math.ceil(6 * memory * share)])
            fading = np.exp(-np.arange(len(kept[-1])) / (memory * share))
            mass = share * memory * -math.expm1(-count / memory)
            weights.append(fading * mass / (fading.sum() or 1.0))
        verdicts = np.repeat([SIMILAR, DISSIMILAR], list(map(len, kept)))
        return verdicts, np.concatenate(kept), np.concatenate(weights)

    def _refit(self) -> None:
        wait = min(1 << (self.count // EAGER_PAIRS).bit_length(), _LONGEST_WAIT)
        count = self.count - self.count % (wait if self.places else min(wait, REFIT_EVERY))
        if count <= self.fitted or not len((latest := self._latest(count))[0]):
            return
        (distances, given, _), compared = self.log[latest[:2]].T, self.compared[:, *latest[:2]]
        verdicts, weights = 1.0 * (latest[0] == SIMILAR), latest[2] * given / given.mean()
        unit = float(np.median(distances[distances > 0])) if distances.any() else 1.0
        is_known = (compared == compared) & (verdicts == 0)
        usual = (np.where(is_known, compared, 0).sum(axis=1) + 1) / (is_known.sum(axis=1) + 1)
        filled = np.where(compared == compared, compared, usual[:, None]) - 0.5
        inputs = np.c_[np.ones(len(weights)), _scaled(distances, unit), filled.T]
        prior = np.r_[CURVE_PRIOR, np.full(len(usual), COMPARISON_PRIOR)]
        ridge = np.r_[CURVE_RIDGE, np.full(len(usual), COMPARISON_RIDGE)]
        if self.places:
            prior[1], ridge[1] = COMPARISON_PRIOR, COMPARISON_RIDGE
        curve = _fit(inputs, verdicts, weights, prior, ridge)
        vars(self).update(unit=unit, curve=curve, usual=usual, fitted=count)
