"""Models and plain values as JSON and arrays, types included. docs/checkpoints.md has the tags."""

import base64
import datetime
import decimal
import math
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
from river import base

from ._accounts import Accounts
from ._buffer import Buffer
from ._calibration import Calibration
from ._concept_drift import Watch
from ._core import Role
from ._metric import Metric
from ._pairs import PairClassifier
from ._projection import Projection
from ._schema import Schema
from ._shelf import Shelf
from ._targets import Targets
from ._values import shown
from ._window import Window
from .learners.drift import OnlineDRIFT
from .learners.itml import OnlineITML
from .neighbors.classifier import KNNClassifier
from .neighbors.engine import LearnedSearch
from .neighbors.index import Index
from .neighbors.regressor import KNNRegressor

MODELS = (
    OnlineITML,
    OnlineDRIFT,
    KNNClassifier,
    KNNRegressor,
    PairClassifier,
    Index,
    LearnedSearch,
)
_PARTS = (Projection, Schema, Metric, Window, Targets, Watch, Accounts, Buffer, Calibration, Shelf)
# The only classes that a file can name. Their names and their states are part of the format.
_CLASSES: dict[str, Any] = {cls.__name__: cls for cls in (*MODELS, *_PARTS)}

_Spelling = tuple[type, Callable[[Any], str], Callable[[str], Any]]
_AS_TEXT: dict[str, _Spelling] = {
    "float": (float, repr, float),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
}
_TEXT_TAGS = {spelling[0]: tag for tag, spelling in _AS_TEXT.items()}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}


class UnstorableError(TypeError):
    """A value that the format cannot hold. `path` grows as the error travels outward."""

    def __init__(self, value: Any) -> None:
        super().__init__(f"{shown(value)}, a {type(value).__name__}")
        self.path: list[Any] = []


def _river_detectors() -> dict[str, Any]:
    from river import drift

    found = {**vars(drift), **vars(drift.binary)}
    kinds = (base.DriftDetector, base.BinaryDriftDetector)
    return {name: c for name, c in found.items() if isinstance(c, type) and issubclass(c, kinds)}


def encode(value: Any, arrays: list[Any]) -> Any:
    """Return the JSON for a value, and append the arrays that it refers to."""
    kind = type(value)
    if value is None or kind in (bool, int, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is list:
        return [encode(item, arrays) for item in value]
    if kind in _CONTAINERS.values():
        return {kind.__name__: encode(list(value), arrays)}
    if kind is dict:
        return {"dict": [_encode_entry(key, item, arrays) for key, item in value.items()]}
    if kind in _TEXT_TAGS:
        return {_TEXT_TAGS[kind]: _AS_TEXT[_TEXT_TAGS[kind]][1](value)}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU" and kind is not np.longdouble:
        return {"numpy": [value.dtype.str, encode(value.item(), arrays)]}
    if kind is np.ndarray and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if kind is Role:
        return {"role": encode(list(value), arrays)}
    if _CLASSES.get(kind.__name__) is kind:
        return {"object": [kind.__name__, encode(value.__getstate__(), arrays)]}
    if isinstance(value, base.Base) and _river_detectors().get(kind.__name__) is kind:
        return {"detector": [kind.__name__, encode(value._get_params(), arrays)]}
    raise UnstorableError(value)


def _encode_entry(key: Any, value: Any, arrays: list[Any]) -> list[Any]:
    spelled = encode(key, arrays)
    try:
        return [spelled, encode(value, arrays)]
    except UnstorableError as error:
        error.path.insert(0, key)
        raise


def decode(value: Any, arrays: list[Any]) -> Any:
    """Return the value that `encode` was given."""
    if isinstance(value, list):
        return [decode(item, arrays) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    content = decode(content, arrays)
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](content)
    if tag in _AS_TEXT:
        return _AS_TEXT[tag][2](content)
    match tag:
        case "dict":
            return dict(content)
        case "numpy":
            return np.dtype(content[0]).type(content[1])
        case "array":
            return arrays[content]
        case "role":
            return Role(*content)
        case "detector":
            return _river_detectors()[content[0]](**content[1])
        case "object":
            restored = object.__new__(_CLASSES[content[0]])
            getattr(restored, "__setstate__", vars(restored).update)(content[1])
            return restored
    raise ValueError(f"unknown tag {tag!r}")
