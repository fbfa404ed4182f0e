"""Which vote suits which targets."""

from .base import Vote
from .class_vote import ClassVote
from .number_vote import NumberVote


def vote_class(targets: str) -> type[Vote]:
    """Return the vote for a kind of targets."""
    return NumberVote if targets == "continuous" else ClassVote
