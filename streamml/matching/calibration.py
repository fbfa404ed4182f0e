"""Turning distances into probabilities of a match, while the distances keep changing."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._base.checks import MOST_MEASURED, require
from .._base.component import Component, Sizes, array, part, plain
from .._base.tuned import Tuned
from .._kernels.state import DISSIMILAR, SIMILAR, Floats, Ints
from . import random_pairs
from .comparisons import Comparisons
from .curve import FARTHEST_PAIR, Curve, fit_curve
from .pair_log import LONGEST_WAIT, RENEW_EVERY, Examples, PairLog
from .random_pairs import RandomPairs

# Bounds on the work.
REFIT_EVERY: Tuned[int] = 16
EAGER_PAIRS: Tuned[int] = 100  # until which the curve is fitted after each
# A false positive rate goes by the latest non-matches, of which so many should lie over the line.
# More would make it steadier, but were measured under an older metric.
EXPECTED_FALSE_POSITIVES: Tuned[int] = 20
FEWEST_RANKED: Tuned[int] = 400


def _upper_quantile(scores: Floats, weights: Floats, rate: float) -> float:
    """Return the score that a new one passes with the probability `rate`.

    A new score is equally likely to take any rank among n others, so it passes the k-th highest
    with the probability k/(n + 1). For a rate below 1/(n + 1), the tail is taken to be exponential.
    """
    order = np.argsort(-scores, kind="stable")
    ranked = scores[order]
    chances = np.cumsum(weights[order]) / (weights.sum() + weights.mean())
    within_rate = int(np.searchsorted(chances, rate, side="right"))
    if within_rate:
        return float(ranked[within_rate - 1])
    tail = ranked[:EXPECTED_FALSE_POSITIVES]
    mean_excess = tail.mean() - tail[-1]
    return float(ranked[0] + mean_excess * math.log(chances[0] / rate))


class MatchCalibration(Component):
    """A curve that is fitted to the latest pairs of each verdict.

    It is fitted when it is asked for, to the pairs up to a round count. So it depends on what was
    learned, and not on when it was asked.
    """

    pairs: PairLog = part(PairLog)
    stand_ins: RandomPairs = part(RandomPairs)
    fitted = plain(0, lambda count: type(count) is int and count >= 0)  # the pairs that it has seen
    # The fields of the `Curve`.
    unit = plain(1.0, lambda unit: type(unit) is float and 1e-300 <= unit <= MOST_MEASURED)
    coefficients = array(float, "inputs")
    usual = array(float, "fitted", low=0, high=1)

    def __init__(self) -> None:
        super().__init__(inputs=2)
        self._lines: dict[float, float] = {}  # for the latest false positive rate, under this curve

    def saved(self) -> dict[str, Any]:
        self._refit()
        return super().saved()

    def _restored(self, sizes: Sizes) -> None:
        is_whole = len(self.pairs.places) >= len(self.usual) == len(self.coefficients) - 2
        require(is_whole and self.fitted <= self.pairs.count, "the curve and its inputs disagree")

    # Learning.

    @property
    def until_renewal(self) -> int:
        """The most pairs that `update` may take at once."""
        count = self.pairs.count
        wait = RENEW_EVERY - count % RENEW_EVERY
        if self.stand_ins.is_collecting:
            next_power_of_two = 1 << count.bit_length()
            return min(wait, next_power_of_two - count)
        return wait

    def update(
        self, verdicts: Ints, distances: Floats, weights: Floats, pairs: Sequence[Comparisons]
    ) -> None:
        """Take in pairs, with any comparisons."""
        if not all(map(self.pairs.has_places_for, pairs)):  # the curve's inputs will change
            vars(self).update(fitted=0, usual=self.usual[:0], coefficients=self.coefficients[:2])
        self.pairs.append(verdicts, distances, weights, pairs)

    def review_stand_ins(self) -> bool:
        """Drop the random pairs, if they have served. Tell whether to measure new ones now."""
        count = self.pairs.count
        is_round = count % RENEW_EVERY == 0 or count.bit_count() == 1
        if not (self.stand_ins.is_collecting and is_round):
            return False
        if self.pairs.seen[DISSIMILAR] >= random_pairs.ENOUGH_NON_MATCHES:
            self.stand_ins.close()
        return self._needs_stand_ins(count)

    def _needs_stand_ins(self, count: int) -> bool:
        matches, non_matches = (
            self.pairs.seen[verdict] - self.pairs.logged_since(verdict, count)
            for verdict in (SIMILAR, DISSIMILAR)
        )
        return random_pairs.are_needed(matches, non_matches)

    def _with_stand_ins(self, non_matches: Examples, count: int, total_weight: float) -> Examples:
        if not len(self.stand_ins.distances) or not self._needs_stand_ins(count):
            return non_matches
        return non_matches.joined(self.stand_ins.examples(list(self.pairs.places), total_weight))

    def _round_count(self) -> int:
        """Return the number of pairs to fit to. Fits get rarer as the pairs get more."""
        count = self.pairs.count
        longest = LONGEST_WAIT if self.pairs.places else min(REFIT_EVERY, LONGEST_WAIT)
        wait = min(1 << (count // EAGER_PAIRS).bit_length(), longest)
        return count - count % wait

    def _refit(self) -> None:
        count = self._round_count()
        if count <= self.fitted:
            return
        matches, non_matches = self.pairs.faded(count)
        if not len(matches.weights) and not len(non_matches.weights):
            return
        # Nothing tells how common matches are, so the random pairs weigh as much as they do.
        non_matches = self._with_stand_ins(non_matches, count, matches.weights.sum())
        curve = fit_curve(
            list(self.pairs.places), matches, non_matches, self._needs_stand_ins(count)
        )
        vars(self).update(
            unit=curve.unit,
            coefficients=curve.coefficients,
            usual=curve.usual,
            fitted=count,
            _lines={},
        )

    # Questions.

    def curve(self) -> Curve | None:
        """Return the curve, or None before the first label."""
        self._refit()
        if not self.fitted:
            return None
        names = list(self.pairs.places)[: len(self.usual)]
        return Curve(self.unit, self.coefficients, names, self.usual, FARTHEST_PAIR)

    def line(self, rate: float) -> float:
        """Return the log odds that this share of the non-matches pass; 0 until there are any."""
        curve = self.curve()
        if curve is None:
            return 0.0
        if rate not in self._lines:
            self._lines = {rate: self._find_line(curve, rate)}
        return self._lines[rate]

    def _find_line(self, curve: Curve, rate: float) -> float:
        most = max(FEWEST_RANKED, math.ceil(EXPECTED_FALSE_POSITIVES / rate))
        non_matches = self.pairs.latest(DISSIMILAR, self.fitted, most)
        usual_weight = non_matches.weights.mean() if len(non_matches.weights) else 1.0
        total_weight = usual_weight * len(self.stand_ins.distances)
        non_matches = self._with_stand_ins(non_matches, self.fitted, total_weight)
        if not len(non_matches.weights):
            return 0.0
        scores = curve.scores(non_matches.distances, non_matches.compared[: len(curve.names)])
        # The same pair must not pass the line by a rounding error, when it is asked about.
        return _upper_quantile(scores, non_matches.weights, rate) + 1e-9
