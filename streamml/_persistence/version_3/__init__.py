"""Format 3 to format 4.

It works on plain data alone. Nothing is trusted: the result is checked like any other state.
"""

from collections.abc import Container
from typing import Any

from . import rules, votes


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 4."""
    learned = state["learned"]
    if kind in ("OnlineITML", "OnlineDRIFT"):
        learned = rules.upgrade(learned, state["options"])
        learned = votes.upgrade(learned)
    return state | {"learned": learned}
