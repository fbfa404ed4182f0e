"""What goes by a row's identity, from format 3 to format 4.

Format 3 had no digests, so its samples get none, and no row waits for its label.
"""

from typing import Any

import numpy as np


def with_fixed_delay(state: dict[str, Any]) -> dict[str, Any]:
    """Return a kNN's state. One from before there was a `delay` took its labels to be prompt."""
    return state | {"options": {"delay": 0} | state["options"]}


def upgrade(learned: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's components, which still lie side by side."""
    window = learned["memory"]
    concepts = learned["concepts"]
    backlog = learned["backlog"]
    monitor = learned["monitor"]
    unknown = np.tile(np.array([0, -1], np.int64), (len(backlog["sizes"]), 1))
    return learned | {
        "memory": _without_digests(window) | {"horizon": 0},
        "concepts": _without_digests(concepts) | {"calm_factor": concepts["factors"][:0]},
        "backlog": backlog | {"identities": unknown},
        "monitor": monitor | {"test": monitor["test"] | {"delay": 0}},
        "pending": {"entries": np.zeros((0, 3), np.int64)},
    }


def _without_digests(samples: dict[str, Any]) -> dict[str, Any]:
    return samples | {"digests": np.zeros(len(samples["stamps"]), np.int64)}
