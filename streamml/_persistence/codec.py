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

from .._base.checks import shown
from .._metric.projection import Projection
from . import version_1
from .old_pickles import PRIVATE_CLASSES
from .saved_model import MODELS

_VERSION_1_PARTS = {path.partition(".")[2] for path in PRIVATE_CLASSES}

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
    if kind is Projection:
        return {"object": ["Projection", encode(dict(vars(value)), arrays)]}
    if MODELS.get(kind.__name__) is kind:
        state = value.__getstate__() | {"attributes": {}}
        return {"object": [kind.__name__, encode(state, arrays)]}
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
            return version_1.Role(*content)
        case "detector":
            return _river_detectors()[content[0]](**content[1])
        case "object":
            return _object(*content)
    raise ValueError(f"unknown tag {tag!r}")


def _object(name: str, state: dict[str, Any]) -> Any:
    if name in _VERSION_1_PARTS:
        return version_1.Part(state)
    if name == "Projection":
        return Projection(**state)
    model = object.__new__(MODELS[name])
    model.__setstate__(state)
    return model
