"""A detector's own state, from format 3 to format 4."""

from typing import Any

import numpy as np

_UNLABELLED = 1e-100  # the weight of a stored row without a target


def upgrade(learned: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return the ranked distances, with no signs and no waiting rows.

    The detector takes the categories and the gaps from its stored rows, when it is first used.
    """
    no_integers = np.zeros(0, np.int64)
    count = 0 if _has_other_unit(options) else learned["count"]  # without any, it measures afresh
    ranks = {
        "rows_seen": learned["count"],
        "unlearned": 0,
        "count": count,
        "distances": learned["distances"],
        "chances": np.ones(np.shape(learned["distances"])),
        "waiting": np.zeros((0, 2)),
        "digests": no_integers,
        "arrivals": no_integers,
    }
    sightings = {"rows_seen": 0, "hashes": no_integers, "seen_at": no_integers}
    return {"ranks": ranks, "sightings": sightings}


def _has_other_unit(options: dict[str, Any]) -> bool:
    """Tell whether the distances were shrunk, as `n_neighbors` had it among unlabelled rows."""
    if options.get("n_neighbors") is None:
        return False
    weights = options["learner"].__getstate__()["learned"]["memory"]["window"]["weights"]
    stored = weights[weights > 0]  # the others are empty slots
    return bool(2 * np.count_nonzero(stored <= _UNLABELLED) > len(stored))
