"""Turning a triplet's margin into the probability that its order is right."""

import math
from collections.abc import Callable

from .._base.component import Component, plain
from .._base.tuned import Tuned

# The slope before any answer, and the curvature of the loss that holds it there: a few answers'.
FIRST_SLOPE: Tuned[float] = 3.0
FIRST_CURVATURE: Tuned[float] = 0.2
TRIPLETS_REMEMBERED: Tuned[int] = 500  # since the metric changes, and the questions may
HEAVIEST_TRIPLET: Tuned[float] = 10.0  # in usual weights; a guard
# Above zero, so that the order is always the learner's. The other keeps probabilities off 0 and 1.
_FLATTEST = 0.01
_STEEPEST = 30.0


def _is_within(low: float, high: float) -> Callable[[object], bool]:
    return lambda value: type(value) is float and low <= value <= high


class Sharpness(Component):
    """The slope s of p = 1/(1 + exp(-s·margin)), fitted by online Newton steps on the log loss.

    There is no intercept, so the probabilities mirror when the two candidates swap. The fields are
    plain attributes, which Python reads fastest.
    """

    slope = plain(FIRST_SLOPE, _is_within(_FLATTEST, _STEEPEST))
    curvature = plain(0.0, _is_within(0.0, 1e12))  # of the recent answers' losses, in the slope
    usual_weight = plain(1.0, _is_within(1e-13, 1e13))
    answers = plain(0.0, _is_within(0.0, 1e12))  # that count in the usual weight

    def probabilities(self, margin: float) -> dict[bool, float]:
        """Return those of a wrong order and of a right one."""
        score = self.slope * margin
        return {False: 1 / (1 + math.exp(score)), True: 1 / (1 + math.exp(-score))}

    def update(self, margin: float, weight: float) -> None:
        """Learn from the margin that the right answer had, before it was learned."""
        if self.answers < TRIPLETS_REMEMBERED:
            self.answers += 1.0
        if weight != self.usual_weight:
            share = 1 / self.answers
            self.usual_weight = (1 - share) * self.usual_weight + share * weight
            weight = min(weight / self.usual_weight, HEAVIEST_TRIPLET)
        else:
            weight = 1.0

        miss = 1 / (1 + math.exp(self.slope * margin))
        descent = weight * miss * margin
        kept = self.curvature * (1 - 1 / TRIPLETS_REMEMBERED)
        self.curvature = kept + descent * (1 - miss) * margin
        slope = self.slope + descent / (FIRST_CURVATURE + self.curvature)
        if not _FLATTEST <= slope <= _STEEPEST:
            slope = min(max(slope, _FLATTEST), _STEEPEST)
        self.slope = slope
