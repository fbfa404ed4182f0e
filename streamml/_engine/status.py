"""What a model says about itself."""

from typing import NamedTuple


class Status(NamedTuple):
    """Plain values that are cheap enough to log. None means that there is nothing to go by yet.

    Attributes:
        rows_seen: The rows that the learner has met: samples, items, and members of constraints.
        constraints: The pairs and triplets that it has learned from, given or mined.
        agreement: How often the metric put two distances in the order that the feedback did, before
            learning from it. Those are a triplet's, or a pair's and the pair's before it. It spans
            about the latest 1,000 such comparisons, and begins again when taste changes.
        prior_agreement: The same, for the metric that the learner started from.
    """

    rows_seen: int
    constraints: int
    agreement: float | None
    prior_agreement: float | None


Status.__module__ = "streamml"  # the path that pickles hold
