"""Turning a triplet's margin m into the probability that its order is right.

    p = λ/2 + (1 - λ)·σ(s·m)

σ is the logistic function, s the slope, and λ the lapse rate: the share of the answers that are
coin flips, however plain the question. There is no intercept, so the probabilities mirror when the
two candidates swap. Each answer takes s and λ one step of Fisher scoring up its log likelihood.
"""

import math
from collections.abc import Callable

from .._base.component import Component, plain
from .._base.tuned import Tuned

# Where each parameter starts, and the Fisher information that holds it there: some answers' worth.
FIRST_SLOPE: Tuned[float] = 3.0
SLOPE_FIRMNESS: Tuned[float] = 0.2
FIRST_LAPSE_RATE: Tuned[float] = 0.04
LAPSE_FIRMNESS: Tuned[float] = 30.0  # at 200, the calibration error doubles if 20% are flipped
# The share of that information that each answer leaves, since the metric and the questions change.
INFORMATION_KEPT: Tuned[float] = 0.998
HEAVIEST_TRIPLET: Tuned[float] = 10.0  # in usual weights; a guard

# These keep the order the learner's, and the probabilities off 0 and 1.
_FLATTEST = 0.01
_STEEPEST = 30.0
_FEWEST_LAPSES = 0.001
_MOST_LAPSES = 0.9


def _is_within(low: float, high: float) -> Callable[[object], bool]:
    return lambda value: type(value) is float and low <= value <= high


class TripletCalibration(Component):
    """The slope and the lapse rate. They are plain attributes, which Python reads fastest."""

    slope = plain(FIRST_SLOPE, _is_within(_FLATTEST, _STEEPEST))
    lapse_rate = plain(FIRST_LAPSE_RATE, _is_within(_FEWEST_LAPSES, _MOST_LAPSES))
    # What the recent answers have told of each.
    slope_information = plain(0.0, _is_within(0.0, 1e12))
    lapse_information = plain(0.0, _is_within(0.0, 1e12))
    usual_weight = plain(1.0, _is_within(1e-13, 1e13))
    answers = plain(0, lambda count: type(count) is int and count >= 0)

    def probabilities(self, margin: float) -> dict[bool, float]:
        """Return those of a wrong order and of a right one."""
        lead = (1.0 - self.lapse_rate) * 0.5 * math.tanh(0.5 * self.slope * margin)  # p - 1/2
        return {False: 0.5 - lead, True: 0.5 + lead}

    def update(self, margin: float, weight: float) -> None:
        """Learn from the margin that the right answer had, before it was learned."""
        self.answers += 1
        weight = 1.0 if weight == self.usual_weight else self._relative(weight)

        slope = self.slope
        lapse_rate = self.lapse_rate
        attentive = 1.0 - lapse_rate
        lead = 0.5 * math.tanh(0.5 * slope * margin)  # σ(s·m) - 1/2
        probability = 0.5 + attentive * lead
        # Its derivative in the slope. That in the lapse rate is -lead.
        by_slope = attentive * (0.25 - lead * lead) * margin

        kept = INFORMATION_KEPT
        surprise = weight / probability
        precision = surprise / (1.0 - probability)
        slope_information = kept * self.slope_information + precision * by_slope * by_slope
        lapse_information = kept * self.lapse_information + precision * lead * lead
        slope += surprise * by_slope / (SLOPE_FIRMNESS + slope_information)
        lapse_rate -= surprise * lead / (LAPSE_FIRMNESS + lapse_information)

        if not _FLATTEST <= slope <= _STEEPEST:
            slope = _FLATTEST if slope < _FLATTEST else _STEEPEST
        if not _FEWEST_LAPSES <= lapse_rate <= _MOST_LAPSES:
            lapse_rate = _FEWEST_LAPSES if lapse_rate < _FEWEST_LAPSES else _MOST_LAPSES
        self.slope = slope
        self.lapse_rate = lapse_rate
        self.slope_information = slope_information
        self.lapse_information = lapse_information

    def _relative(self, weight: float) -> float:
        """Enter a weight, and return it in usual weights."""
        share = max(1.0 / self.answers, 1.0 - INFORMATION_KEPT)
        self.usual_weight = (1.0 - share) * self.usual_weight + share * weight
        return min(weight / self.usual_weight, HEAVIEST_TRIPLET)
