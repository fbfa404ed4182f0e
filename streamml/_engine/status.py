"""What a model says about itself."""

from typing import NamedTuple

from .components import Components


class Status(NamedTuple):
    """Plain values that are cheap enough to log. None means that there is nothing to go by yet.

    Attributes:
        rows_seen: The rows that the learner has met: samples, items, and members of constraints.
        constraints: The pairs, triplets and pages that it has learned from, given or mined.
        agreement: How often the metric put two distances in the order that the feedback did, before
            learning from it. Those are a triplet's, a page's, or a pair's and the one before. It
            spans about the latest 1,000 such comparisons, and begins again when preferences change.
            It is None until there have been 100.
        prior_agreement: The same, for the metric that the learner started from.
        samples_seen: The labelled samples that were learned.
        samples_stored: Those that a search looks at.
        samples_aside: Those of earlier concepts. With the stored ones, at most `window_size`.
        span: How many of the latest samples have lately predicted best, and teach the metric.
        accuracy: That of about the last 1,000 predictions of a class, each made before learning.
        error: Their mean absolute error, for continuous targets.
        changes: The values of `samples_seen` at which the concept changed; the latest 100.
    """

    rows_seen: int
    constraints: int
    agreement: float | None
    prior_agreement: float | None
    samples_seen: int
    samples_stored: int
    samples_aside: int
    span: int
    accuracy: float | None
    error: float | None
    changes: tuple[int, ...]


Status.__module__ = "streamml"  # the path that pickles hold


def status_of(parts: Components) -> Status:
    """Read the status off the components."""
    agreement, prior_agreement = parts.feedback.agreement.shares()
    score = parts.vote.score if parts.vote.graded else None
    return Status(
        rows_seen=parts.scaler.rows_seen,
        constraints=parts.rule.rounds,
        agreement=agreement,
        prior_agreement=prior_agreement,
        samples_seen=parts.memory.samples_seen,
        samples_stored=len(parts.memory),
        samples_aside=len(parts.concepts),
        span=parts.span,
        accuracy=None if parts.targets.continuous else score,
        error=score if parts.targets.continuous else None,
        changes=tuple(parts.monitor.changes.tolist()),
    )
