"""What recent pairs and triplets were like, and the pulls toward the prior that they call for."""

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Component, array, scalar
from ..._kernels.state import EXACT


class Pace(Component):
    """What recent feedback was like, which sets the size of the next step."""

    clock = scalar(0.0, low=0)
    measured = scalar(0)
    overlap = scalar(0.0, low=0)
    direction = array(float, "r", low=-2, high=2)  # that of a recent difference, embedded
    error = scalar(tuning.FIRST_ERROR, low=0, high=1 + 1e-9)
    similar_seen = scalar(0)
    dissimilar_seen = scalar(0)
    similar_log = scalar(0.0, low=-700, high=700)
    dissimilar_log = scalar(0.0, low=-700, high=700)
    volume = scalar(0.0)
    pull = scalar(0.0, low=0)
    scarcity = scalar(0.0, low=0)
    last_kind = scalar(-1, low=-1, high=EXACT)
    last_goal = scalar(0.0)
    last_distance = scalar(0.0, high=np.inf)
    last_prior = scalar(0.0, high=np.inf)
    compared = scalar(0)
    agreement = scalar(0.0, low=0, high=1 + 1e-9)
    prior_agreement = scalar(0.0, low=0, high=1 + 1e-9)
    surprise = scalar(0.0, low=0)
    lead = scalar(0.0)
    surprised_for = scalar(0.0, low=0)
    weighed = scalar(0)
    usual_weight = scalar(1.0, low=1e-13, high=1e13)
    has_warned = scalar(False)
    # Running geometric means; see constraints.py.
    unit_counts = array(int, "3")
    unit_log_means = array(float, "3", low=-700, high=700)
    units = array(float, "3", low=0)

    def reshape(self, size: int) -> None:
        """Follow a change of columns."""
        self.direction = np.pad(self.direction[:size], (0, max(size - len(self.direction), 0)))

    def agreements(self) -> tuple[float, float] | tuple[None, None]:
        """Return how often the metric, and the prior, were right in recent comparisons."""
        if not self.compared:
            return None, None
        return float(self.agreement), float(self.prior_agreement)

    def take_pull(self) -> float:
        """Return the share of the way to the prior that is owed, and count it as paid.

        After a change of taste, steps are as large as at the start. The metric itself is given up
        only if it has also lost its lead over the prior, since feedback may just have got harder.
        """
        owed, self.pull = float(self.pull * (1 + self.scarcity)), 0.0
        if self.surprise >= tuning.TASTE_ALARM:
            if self.lead < tuning.CLEAR_LEAD * self.surprised_for:
                owed += tuning.TASTE_PULL
            self.error = tuning.FIRST_ERROR
            self.clock = self.surprise = self.lead = self.surprised_for = 0
            self.compared = self.similar_seen = self.dissimilar_seen = 0
        return float(-np.expm1(-owed))

    def note_rows(self, width: int, distinct: float) -> None:
        """Pull harder if there are few distinct rows, whose chance structure would be learned."""
        scarcity = (width / distinct / tuning.SCARCITY_UNIT) ** 3 - 1
        self.scarcity = np.clip(scarcity, 0, tuning.MOST_SCARCITY)

    def note_volume(self, log_volume: float) -> None:
        """Take the metric's log determinant, relative to the prior's."""
        self.volume = log_volume

    def take_warning(self) -> str:
        """Return the warning that learning does harm, which is given once."""
        self.has_warned, (learned, prior) = True, self.agreements()
        return (
            f"learning is doing harm: the metric agreed with {learned:.0%} of recent feedback, and "
            f"the one that it started from with {prior:.0%}. Check the feedback, or lower "
            "learning_rate"
        )
