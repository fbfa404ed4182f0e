"""The rules' state, from format 3 to format 4."""

from typing import Any


def upgrade(learned: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's components, with those of the rules in format 4."""
    return learned
