"""How well the metric, and the prior, agree with feedback before it is learned.

A *comparison* asks which of two distances should be the shorter: those of a triplet, of a page's
clicked and skipped results, or of a pair and the one before it.
"""

import math

from .... import _tuning as tuning
from ...._base.component import Component, scalar
from ...._kernels.numba_ext.jit import inline
from ...._kernels.state import DISSIMILAR, EXACT, SIMILAR


class Agreement(Component):
    """The shares of recent comparisons that were answered rightly."""

    comparisons = scalar(0)
    learned = scalar(0.0, low=0, high=1 + 1e-9)
    prior = scalar(0.0, low=0, high=1 + 1e-9)
    has_warned = scalar(False)
    # The pair before.
    last_kind = scalar(-1, low=-1, high=EXACT)
    last_goal = scalar(0.0)
    last_distance = scalar(0.0, high=math.inf)
    last_prior_distance = scalar(0.0, high=math.inf)

    def take_warning(self) -> str | None:
        """Return the warning that learning does harm, if it is due. It is given once."""
        if not does_harm(self):
            return None
        self.has_warned = True
        return (
            f"learning is doing harm: the metric agreed with {self.learned:.0%} of recent "
            f"feedback, and the one that it started from with {self.prior:.0%}. Check the "
            "feedback, or lower learning_rate"
        )


@inline
def does_harm(agreement: Agreement) -> bool:
    """Tell whether the prior is clearly the better, and the user has yet to hear of it."""
    is_worse = agreement.prior - agreement.learned > tuning.HARM
    return is_worse and agreement.comparisons >= tuning.MEMORY and not agreement.has_warned


@inline
def is_right(shorter: float, longer: float) -> float:
    """Score one answer. A tie counts half."""
    return 0.5 if shorter == longer else 1.0 * (shorter < longer)


@inline
def enter_comparison(agreement: Agreement, right: float, prior_right: float) -> None:
    """Enter the two scores."""
    agreement.comparisons += 1
    share = 1 / min(agreement.comparisons, tuning.MEMORY)
    agreement.learned += share * (right - agreement.learned)
    agreement.prior += share * (prior_right - agreement.prior)


@inline
def compare_pair(
    agreement: Agreement, kind: int, goal: float, distance: float, prior_distance: float
) -> tuple[float, float]:
    """Score a pair against the one before. NaN means that the feedback does not order them."""
    order = 0.0
    if kind == agreement.last_kind == EXACT:
        order = agreement.last_goal - goal
    elif kind + agreement.last_kind == SIMILAR + DISSIMILAR and agreement.last_kind >= 0:
        order = agreement.last_kind - kind
    sign = math.copysign(1.0, order)
    right = is_right(sign * distance, sign * agreement.last_distance) if order else math.nan
    prior_right = is_right(sign * prior_distance, sign * agreement.last_prior_distance)
    agreement.last_kind, agreement.last_goal = kind, goal
    agreement.last_distance, agreement.last_prior_distance = distance, prior_distance
    return right, prior_right
