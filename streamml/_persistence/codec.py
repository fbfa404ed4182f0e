"""Models and plain values as JSON and arrays, types included. docs/checkpoints.md has the tags."""

import base64
import collections
import datetime
import decimal
import fractions
import inspect
import math
import numbers
import uuid
import zoneinfo
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from river import base

from .._base.checks import InconsistentError, require, shown
from .._encoder.prior import Projection
from . import version_1
from .saved_model import MODELS
from .upgrade import PRIVATE_CLASSES, upgraded

_VERSION_1_PARTS = {path.partition(".")[2] for path in PRIVATE_CLASSES}
_MOST_NESTED = 100  # containers, one within another
_MOST_BUCKETS = 10_000  # of an ADWIN detector
_LONGEST_INTEGER = 2000  # bits; Python refuses to read one of very many decimal digits


class _Spelling(NamedTuple):
    """How the values of one type are written as text, and read back."""

    kind: type
    write: Callable[[Any], str]
    read: Callable[[str], Any]


_AS_TEXT = {
    "float": _Spelling(float, repr, float),
    "integer": _Spelling(int, hex, lambda text: int(text, 16)),
    "complex": _Spelling(complex, repr, complex),
    "bytes": _Spelling(bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
    "decimal": _Spelling(decimal.Decimal, str, decimal.Decimal),
    "uuid": _Spelling(uuid.UUID, str, uuid.UUID),
    "date": _Spelling(datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "datetime": _Spelling(
        datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat
    ),
    "time": _Spelling(datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
}
_TEXT_TAGS = {spelling.kind: tag for tag, spelling in _AS_TEXT.items()}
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
        return {"dict": [_encode_entry(k, v, arrays, depth + 1) for k, v in value.items()]}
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
        tag = _TEXT_TAGS[kind]
        return tag, _AS_TEXT[tag].write(value)
    if kind is datetime.timedelta:
        return "timedelta", [value.days, value.seconds, value.microseconds]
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


class Decoder:
    """Turns one file's JSON into the values that `encode` was given. It trusts nothing."""

    def __init__(self, arrays: list[Any], version: int) -> None:
        self._arrays = dict(enumerate(arrays))  # each may be used once, so memory follows the file
        self._version = version

    def decode(self, value: Any) -> Any:
        """Return the value for some JSON."""
        if isinstance(value, list):
            return [self.decode(item) for item in value]
        if not isinstance(value, dict):
            return value
        ((tag, content),) = value.items()
        content = self.decode(content)
        if tag in _AS_TEXT and type(content) is str:
            return _AS_TEXT[tag].read(content)
        if tag == "array":
            return self._arrays.pop(content)
        if tag == "scalar":
            return content.reshape(())[()]
        require(type(content) is list, "a tag holds no list")
        if tag in _CONTAINERS:
            return _CONTAINERS[tag](content)
        return self._composite(tag, content)

    def _composite(self, tag: str, content: list[Any]) -> Any:
        match tag, content:
            case "dict", _:
                return dict(content)
            case "numpy", [str(name), int() | float() | str() as item]:
                require(np.dtype(name).kind in "biufU", f"{shown(name)} is no plain type")
                return np.dtype(name).type(item)
            case "objects", [kind, list(shape), list(items)]:
                flat = np.fromiter(items, object, len(items))
                return flat.astype(_OBJECT_TYPES[kind]).reshape(shape)
            case "zoned", [datetime.datetime() as when, str(zone), fold]:
                return when.replace(tzinfo=zoneinfo.ZoneInfo(zone), fold=fold)
            case "timedelta", [int(days), int(seconds), int(microseconds)]:
                return datetime.timedelta(days, seconds, microseconds)
            case "fraction", [int(numerator), int(denominator)]:
                return fractions.Fraction(numerator, denominator)
            case "deque", [list(items), most]:
                return collections.deque(items, most)
            case "detector", [name, dict(options)]:
                return _detector(name, options)
            case "object", ["Projection", dict(fields)]:
                return Projection(**fields)
            case "object", [name, dict(state)] if name in MODELS:
                return _model(name, state, self._version)
            case "object", [name, state] if self._version == 1 and name in _VERSION_1_PARTS:
                return version_1.Part(state)
            case "role", _ if self._version == 1:
                return version_1.Role(*content)
        raise InconsistentError(f"the tag {shown(tag)} is unknown, or holds {shown(content)}")


def _detector(name: str, options: dict[str, Any]) -> Any:
    """Check the options first, since River's detectors take anything and fail later."""
    kind = _river_detectors()[name]
    for option, parameter in inspect.signature(kind).parameters.items():
        if type(parameter.default) in (int, float) and option in options:
            require(isinstance(options[option], numbers.Real), f"{name}'s {option} is no number")
    # ADWIN allocates its buckets at once, and ends the process if it cannot.
    require(options.get("max_buckets", 0) <= _MOST_BUCKETS, "max_buckets is too large")
    return kind(**options)


def _model(kind: str, state: dict[str, Any], version: int) -> Any:
    require(state.get("format_version", 1) == version, "the format versions disagree")
    model = object.__new__(MODELS[kind])
    state = upgraded(kind, state, inspect.signature(MODELS[kind]).parameters)
    for name in state["attributes"]:  # format 1 kept those that a user had set on some models
        is_free = version == 1 and not name.startswith("_") and not hasattr(model, name)
        require(is_free, f"{shown(name)} is no part of a {kind}")
    model.__setstate__(state)
    return model
