"""Bringing the state of an older format up to the present one, a version at a time."""

import sys
import types
from collections.abc import Callable, Container
from typing import Any

from .._base.checks import require
from .._encoder.encoder import TooManyFeaturesError
from .._encoder.frames import ArrayRow, SparseRow, TextKeyed
from .._encoder.values import Category, Stray
from . import version_1, version_2, version_3
from .version_1 import Part, Role

VERSION = 4
# Step n takes a model's kind, its state in format n and its options' names, and gives format n + 1.
_STEPS: dict[int, Callable[..., dict[str, Any]]] = {
    1: version_1.upgrade,
    2: version_2.upgrade,
    3: version_3.upgrade,
}


class CheckpointError(ValueError):
    """A file is not a checkpoint, is damaged, or comes from a newer streamml.

    Examples:
        >>> import streamml as sm
        >>> sm.load(sm.__file__)
        Traceback (most recent call last):
        streamml.CheckpointError: ... is truncated, corrupted or not a streamml checkpoint ...
    """


def check_version(version: Any, what: str) -> None:
    """Refuse a version that this streamml does not know."""
    require(type(version) is int and version >= 1, "its format version is no positive integer")
    if version > VERSION:
        raise CheckpointError(
            f"{what} has format version {version}, which is newer than this streamml reads "
            f"({VERSION}); upgrade streamml"
        )


def upgraded(kind: str, state: dict[str, Any], options: Container[str] = ()) -> dict[str, Any]:
    """Return a model's state in the present format."""
    version = state.get("format_version", 1)
    check_version(version, f"the saved {kind}")
    for step in range(version, VERSION):
        state = _STEPS[step](kind, state, options) | {"format_version": step + 1}
    return state


# The module paths that pickles of format 1 hold, and what reads them now.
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
# Private classes that released versions put into results and saved state, by the paths they had.
MOVED_CLASSES = {
    "_input.frames.ArrayRow": ArrayRow,
    "_input.frames.SparseRow": SparseRow,
    "_input.frames.TextKeyed": TextKeyed,
    "_input.reader.TooManyFeaturesError": TooManyFeaturesError,
    "_input.sparse.SparseRow": SparseRow,
    "_input.values.Category": Category,
    "_input.values.Stray": Stray,
    "_values.Category": Category,
}


def register_old_paths(paths: dict[str, Any]) -> None:
    """Let `pickle` find each object at "streamml." + its path."""
    for path, found in paths.items():
        module_name, _, name = f"streamml.{path}".rpartition(".")
        module = sys.modules.setdefault(module_name, types.ModuleType(module_name))
        setattr(module, name, found)
