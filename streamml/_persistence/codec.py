"""Models and plain values as JSON and arrays, types included. docs/checkpoints.md has the tags."""

import base64
import collections
import datetime
import decimal
import fractions
import math
import operator
import uuid
import zoneinfo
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
_MOST_NESTED = 100
_LONGEST_INTEGER = 2000  # bits; Python refuses to read one of very many decimal digits

_Spelling = tuple[type, Callable[[Any], str], Callable[[str], Any]]
_AS_TEXT: dict[str, _Spelling] = {
    "float": (float, repr, float),
    "integer": (int, hex, lambda text: int(text, 16)),
    "complex": (complex, repr, complex),
    "bytes": (bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "decimal": (decimal.Decimal, str, decimal.Decimal),
    "uuid": (uuid.UUID, str, uuid.UUID),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
}
_TEXT_TAGS = {spelling[0]: tag for tag, spelling in _AS_TEXT.items()}
_CONTAINERS: dict[str, Any] = {"tuple": tuple, "set": set, "frozenset": frozenset}
_OBJECT_TYPES: dict[str, Any] = {"O": np.dtype(object), "T": np.dtypes.StringDType()}


class UnstorableError(TypeError):
    """A value that the format cannot hold. `path` grows as the error travels outward."""

    def __init__(self, what: str) -> None:
        super().__init__(what)
        self.path: list[Any] = []


def _river_detectors() -> dict[str, Any]:
    from river import drift

    found = {**vars(drift), **vars(drift.binary)}
    kinds = (base.DriftDetector, base.BinaryDriftDetector)
    return {name: c for name, c in found.items() if isinstance(c, type) and issubclass(c, kinds)}


def encode(value: Any, arrays: list[Any], depth: int = 0) -> Any:
    """Return the JSON for a value, and append the arrays that it refers to."""
    kind = type(value)
    if value is None or kind in (bool, str) or (kind is float and math.isfinite(value)):
        return value
    if kind is int and value.bit_length() <= _LONGEST_INTEGER:
        return value
    if depth > _MOST_NESTED:
        raise UnstorableError(f"containers that are over {_MOST_NESTED} deep, or hold themselves")
    if kind is list:
        return [encode(item, arrays, depth + 1) for item in value]
    if kind is dict:
        return {"dict": [_encode_entry(*entry, arrays, depth + 1) for entry in value.items()]}
    if kind is np.ndarray and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": len(arrays) - 1}
    tag, content = _tagged(value)
    return {tag: encode(content, arrays, depth)}


def _tagged(value: Any) -> tuple[str, Any]:
    """Return the tag of any other value, and the plainer value that spells it."""
    kind = type(value)
    if kind in _CONTAINERS.values():
        return kind.__name__, list(value)
    if kind is datetime.datetime and getattr(value.tzinfo, "key", None):
        return "zoned", [value.replace(tzinfo=None), value.tzinfo.key, value.fold]
    if kind in _TEXT_TAGS:
        return _TEXT_TAGS[kind], _AS_TEXT[_TEXT_TAGS[kind]][1](value)
    if kind is fractions.Fraction:
        return "fraction", [value.numerator, value.denominator]
    if kind is collections.deque:
        return "deque", [list(value), value.maxlen]
    if isinstance(value, np.generic) and value.dtype.kind in "biufU" and kind is not np.longdouble:
        return "numpy", [value.dtype.str, value.item()]
    if isinstance(value, np.generic) and not value.dtype.hasobject:
        return "scalar", np.array(value)
    if kind is np.ndarray and value.dtype in _OBJECT_TYPES.values():
        return "objects", [value.dtype.kind, list(value.shape), value.ravel().tolist()]
    if kind is Projection:
        return "object", ["Projection", dict(vars(value))]
    if MODELS.get(kind.__name__) is kind:
        return "object", [kind.__name__, value.__getstate__() | {"attributes": {}}]
    if isinstance(value, base.Base) and _river_detectors().get(kind.__name__) is kind:
        return "detector", [kind.__name__, value._get_params()]
    raise UnstorableError(f"{shown(value)}, a {kind.__name__}")


def _encode_entry(key: Any, value: Any, arrays: list[Any], depth: int) -> list[Any]:
    spelled = encode(key, arrays, depth)
    try:
        return [spelled, encode(value, arrays, depth)]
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
        case "scalar":
            return content.reshape(())[()]
        case "objects":
            kind, shape, items = content
            return np.fromiter(items, object, len(items)).astype(_OBJECT_TYPES[kind]).reshape(shape)
        case "zoned":
            return content[0].replace(tzinfo=zoneinfo.ZoneInfo(content[1]), fold=content[2])
        case "fraction":
            return fractions.Fraction(*map(operator.index, content))
        case "deque":
            return collections.deque(*content)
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
