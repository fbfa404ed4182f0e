"""A test for a change of preference, which feedback that merely gets harder does not set off.

Two CUSUM sums (Page, 1954) follow the log loss of the metric's forecasts. One asks whether it has
risen toward that of a blind guess, and the other whether it is above the prior's. Close calls and
careless answers raise the prior's loss as much as the metric's. A prior that is nearly right may
beat the metric for ever, but then its loss does not rise. So the test fires only if both do.
"""

import numpy as np

from ..._base.component import Component, array, scalar
from ..._base.tuned import Tuned
from ..._kernels.numba_ext.jit import inline

# In nats. On people's answers the smaller sum stays under 10. After a real change, an old learner
# may take it to just 50 before it has become as good as the prior.
PREFERENCE_ALARM: Tuned[float] = 40.0
MOST_EVIDENCE: Tuned[float] = 2.0  # from one round, so that a few wild ones prove nothing
LEADS_AVERAGED: Tuned[int] = 1000
_CHANGES_KEPT = 100


class Preference(Component):
    """The two sums, and when they have fired."""

    rounds = scalar(0)
    usual_lead = scalar(0.0)  # by which the metric's loss has been below a guess's
    over_usual = scalar(0.0, low=0)
    over_prior = scalar(0.0, low=0)
    changes = array(int, "restarts")  # the numbers of constraints by then
    is_watched = scalar(False, saved=False)

    def note_change(self, constraints: int) -> None:
        """Record a change, and begin again."""
        self.changes = np.r_[self.changes[1 - _CHANGES_KEPT :], constraints]
        self.rounds = 0
        self.over_usual = self.over_prior = 0.0


@inline
def _clipped(evidence: float) -> float:
    return max(-MOST_EVIDENCE, min(evidence, MOST_EVIDENCE))


@inline
def watch(test: Preference, loss: float, guessing_loss: float, prior_loss: float) -> None:
    """Enter the log losses of one round."""
    if not test.is_watched:
        return
    lead = _clipped(guessing_loss - loss)
    test.rounds += 1
    test.usual_lead += (lead - test.usual_lead) / min(test.rounds, LEADS_AVERAGED)

    # As usual for CUSUM, the line lies halfway between the two hypotheses.
    test.over_usual = max(test.over_usual + max(test.usual_lead, 0.0) / 2 - lead, 0.0)
    test.over_prior = max(test.over_prior + _clipped(loss - prior_loss), 0.0)


@inline
def has_changed(test: Preference) -> bool:
    """Tell whether the test fires."""
    return min(test.over_usual, test.over_prior) > PREFERENCE_ALARM
