"""Format 3 to format 4.

It works on plain data alone. Nothing is trusted: the result is checked like any other state.
"""

from collections.abc import Container
from typing import Any

from . import detector, encoder, identity, index, matching, parts, rules, votes


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 4."""
    if "options" in state:  # which an offline solver has not
        state = state | {"options": encoder.within_limits(state["options"])}
    if kind == "KNNAnomalyDetector":
        return state | {"learned": detector.upgrade(state["learned"], state["options"])}
    if kind in ("KNNClassifier", "KNNRegressor"):
        return identity.with_fixed_delay(state)
    if kind == "PairClassifier":
        return state | {"learned": matching.upgrade(state["learned"])}
    if kind == "Index":
        return state | {"learned": index.upgrade(state["learned"])}
    if kind not in ("OnlineITML", "OnlineDRIFT"):
        return state
    learned = rules.upgrade(state["learned"], state["options"])
    learned = votes.upgrade(learned)
    learned = identity.upgrade(learned)
    return state | {
        "options": parts.without_nominal(state["options"]),
        "learned": encoder.upgrade(parts.nested(learned)),
    }
