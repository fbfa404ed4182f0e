"""How well the metric, and the prior, agree with feedback before it is learned.

A *comparison* asks which of two distances should be the shorter: those of a triplet, of a page's
clicked and skipped results, or of a pair and the one before it.
"""

import math
from typing import NamedTuple

from ..._base.component import Component, scalar
from ..._base.tuned import Tuned
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DISSIMILAR, EXACT, SIMILAR
from .candidates import Answer, Candidates

# These only decide what is reported.
COMPARISONS_AVERAGED: Tuned[int] = 1000
FEWEST_COMPARISONS: Tuned[int] = 100  # that an agreement needs
HARMFUL_LEAD: Tuned[float] = 0.05  # of the prior over the metric, which gets a warning


class Comparison(NamedTuple):
    """The distance that should be shorter and the other, under the metric and under the prior."""

    near: float
    far: float
    prior_near: float
    prior_far: float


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

    @property
    def is_known(self) -> bool:
        """Whether there have been enough comparisons to report."""
        return self.comparisons >= FEWEST_COMPARISONS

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
    is_worse = agreement.prior - agreement.learned > HARMFUL_LEAD
    is_certain = agreement.comparisons >= COMPARISONS_AVERAGED
    return is_worse and is_certain and not agreement.has_warned


@inline
def _score(near: float, far: float) -> float:
    if near == far:
        return 0.5
    return 1.0 if near < far else 0.0


@inline
def _enter(agreement: Agreement, right: float, prior_right: float) -> None:
    agreement.comparisons += 1
    share = 1 / min(agreement.comparisons, COMPARISONS_AVERAGED)
    agreement.learned += share * (right - agreement.learned)
    agreement.prior += share * (prior_right - agreement.prior)


@inline
def grade_page(agreement: Agreement, candidates: Candidates) -> None:
    """Enter a triplet or a page, as the mean over each good candidate with each other one."""
    distances = candidates.distances
    prior_distances = candidates.prior_distances
    right = prior_right = 0.0
    count = 0
    for i in range(candidates.count):
        for j in range(candidates.count):
            if candidates.is_good[i] and not candidates.is_good[j]:
                right += _score(distances[i], distances[j])
                prior_right += _score(prior_distances[i], prior_distances[j])
                count += 1
    if count:
        _enter(agreement, right / count, prior_right / count)


@inline
def grade_pair(agreement: Agreement, answer: Answer, candidates: Candidates) -> Comparison:
    """Enter a pair's comparison with the one before. It is all zeros if they have no order."""
    own = candidates.distances[0]
    own_prior = candidates.prior_distances[0]
    last = agreement.last_distance
    last_prior = agreement.last_prior_distance
    if answer.kind == EXACT and agreement.last_kind == EXACT:
        is_nearer = answer.goal < agreement.last_goal
        is_farther = answer.goal > agreement.last_goal
    else:
        is_nearer = answer.kind == SIMILAR and agreement.last_kind == DISSIMILAR
        is_farther = answer.kind == DISSIMILAR and agreement.last_kind == SIMILAR

    agreement.last_kind = answer.kind
    agreement.last_goal = answer.goal
    agreement.last_distance = own
    agreement.last_prior_distance = own_prior
    if is_nearer:
        found = Comparison(own, last, own_prior, last_prior)
    elif is_farther:
        found = Comparison(last, own, last_prior, own_prior)
    else:
        return Comparison(0.0, 0.0, 0.0, 0.0)
    _enter(agreement, _score(found.near, found.far), _score(found.prior_near, found.prior_far))
    return found
