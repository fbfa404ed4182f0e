"""Which vote suits which targets."""

from .base import Vote
from .class_vote import ClassVote
from .number_vote import NumberVote


def new_vote(targets: str, width: int) -> Vote:
    """Return a vote for a kind of targets, on rows with so many columns."""
    return NumberVote() if targets == "continuous" else ClassVote(width)
