"""A matcher's calibration, from format 3 to format 4. The log and the curve stay as they are."""

from typing import Any

import numpy as np

from ..version_2 import picked


def upgrade(old: dict[str, Any]) -> dict[str, Any]:
    """Return the calibration with its log as a part of its own, and with no random pairs yet."""
    stand_ins = {
        "is_collecting": True,
        "matches": [],
        "distances": np.zeros(0),
        "names": [],
        "compared": np.zeros((0, 0)),
    }
    log = picked(old, "count renewed seen tally log places compared")
    return {"pairs": log, "stand_ins": stand_ins} | picked(
        old, "fitted unit coefficients=curve usual"
    )
