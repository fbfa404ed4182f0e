"""The module paths that pickles of format 1 hold, mapped onto what reads them now."""

import sys
import types
from typing import Any

from .version_1 import Part, Role

PRIVATE_CLASSES = {
    "_accounts.Accounts": Part,
    "_buffer.Buffer": Part,
    "_calibration.Calibration": Part,
    "_concept_drift.Watch": Part,
    "_core.Role": Role,
    "_disturbances.Gaussians": Part,
    "_metric.Metric": Part,
    "_schema.Schema": Part,
    "_shelf.Shelf": Part,
    "_targets.Targets": Part,
    "_window.Window": Part,
}


def register(paths: dict[str, Any]) -> None:
    """Let `pickle` find each object at "streamml." + its path."""
    for path, found in paths.items():
        module, _, name = f"streamml.{path}".rpartition(".")
        setattr(sys.modules.setdefault(module, types.ModuleType(module)), name, found)
