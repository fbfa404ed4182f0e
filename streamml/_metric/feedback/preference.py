"""A test for a change of preference, which feedback that merely gets harder does not set off.

Two CUSUM sums (Page, 1954) follow the log loss of the metric's forecasts: against that of a blind
guess, and against that of the prior. Close calls and careless answers raise the loss of the prior
as much as the metric's. Features that say little leave the metric no better than a guess, but no
worse than the prior. Only when both sums are high is what was learned worse than nothing.
"""

import numpy as np

from ..._base.component import Component, array, scalar
from ..._base.tuned import Tuned
from ..._kernels.numba_ext.jit import inline

PREFERENCE_ALARM: Tuned[float] = 80.0  # in nats
MOST_EVIDENCE: Tuned[float] = 2.0  # in nats, from one round, so that a few wild ones prove nothing
_CHANGES_KEPT = 100


class Preference(Component):
    """The two sums, and when they have fired."""

    over_guessing = scalar(0.0, low=0)
    over_prior = scalar(0.0, low=0)
    changes = array(int, "restarts")  # the numbers of constraints by then
    is_watched = scalar(False, saved=False)

    def note_change(self, constraints: int) -> None:
        """Record a change, and begin again."""
        self.changes = np.r_[self.changes[1 - _CHANGES_KEPT :], constraints]
        self.over_guessing = self.over_prior = 0.0


@inline
def _accumulated(total: float, excess: float) -> float:
    return max(total + max(-MOST_EVIDENCE, min(excess, MOST_EVIDENCE)), 0.0)


@inline
def watch(preference: Preference, loss: float, guessing_loss: float, prior_loss: float) -> None:
    """Enter the log losses of one round."""
    if preference.is_watched:
        preference.over_guessing = _accumulated(preference.over_guessing, loss - guessing_loss)
        preference.over_prior = _accumulated(preference.over_prior, loss - prior_loss)


@inline
def has_changed(preference: Preference) -> bool:
    """Tell whether the test fires."""
    return min(preference.over_guessing, preference.over_prior) > PREFERENCE_ALARM
