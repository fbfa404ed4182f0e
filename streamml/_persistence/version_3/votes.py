"""The votes' state, from format 3 to format 4."""

from typing import Any

# Format 3 knew a vote's scores by their places, which were these.
_CLASS_SCORES = ["nearest", "all", "fresh", "recent", "closest", "centre", "frequency", "additive"]
_NUMBER_SCORES = ["linear", "curved", "all", "fresh", "recent"]


def upgrade(learned: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's components, with the scores of its vote named."""
    vote = learned["vote"]
    names = _NUMBER_SCORES if "residuals" in vote else _CLASS_SCORES
    return learned | {"vote": vote | {"score_names": names}}
