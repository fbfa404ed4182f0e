"""The base of the parts of a model, and the declaration of their state.

A field is declared once, as a class attribute. Its first value, its check, its place in a file, its
copy for a rollback, its name in compiled code and its way through a change of columns all follow.
"""

import copy
import dataclasses
import functools
import math
import struct
from collections.abc import Callable
from typing import Any, ClassVar, Self, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from .._kernels.numba_ext.handle import Handle
from .._kernels.state import usable
from . import checks
from .checks import LARGEST, InconsistentError, require, shown

# For floats that may have overflowed, and that no address or count depends on.
UNCHECKED: dict[str, Any] = {"low": -math.inf, "high": math.inf, "gaps": True}

Sizes = dict[str, int]
_T = TypeVar("_T")
_WORDS = {int: struct.Struct("q"), float: struct.Struct("d"), bool: struct.Struct("?")}
_no_entries = functools.lru_cache(np.zeros)  # which all models may share


@dataclasses.dataclass
class Numeric:
    """What a number, or an array of them, may be.

    Attributes:
        kind: `int`, `float`, `bool` or `np.uint64`.
        shape: Empty for a scalar. Else an array's extents, as numbers or names. A name that is not
            known yet takes its size from this array, so a file holds its own sizes.
        low: The least value. By default, 0 for integers, and `-MOST_MEASURED` for floats.
        high: The largest value.
        gaps: Whether NaN is allowed.
        narrow: Another type that an array may have.
        saved: Whether it goes into a file. Else it is made again from what does.
        edited: Whether Python writes into the array, so that a rollback needs its own copy.
        scratch: Whether the array is working memory, which `allocate` makes anew.
        fill: What `reshape` puts in a new column, or "rows". None leaves that to the component.
        may_be_empty: Whether a saved array may have no room, which a ring may not.
    """

    kind: type
    shape: str = ""
    low: float | None = None
    high: float | None = None
    gaps: bool = False
    narrow: type | None = None
    saved: bool = True
    edited: bool = False
    scratch: bool = False
    fill: Any = None
    may_be_empty: bool = True

    def zeros(self, sizes: Sizes, old: Any = None) -> Any:
        """Return zeros, in `old` if it has the shape. An extent that `sizes` lacks is zero."""
        shape = tuple([int(e) if e.isdigit() else sizes.get(e, 0) for e in self.shape.split()])
        if old is None or old.shape != shape:
            return (np.zeros if all(shape) else _no_entries)(shape, self.kind)
        old.fill(0)
        return old

    def check(self, key: str, value: Any, sizes: Sizes) -> None:
        """Refuse a value of another type or shape, or out of range."""
        if not self.shape and type(value) is not self.kind:
            raise InconsistentError(f"{key} is {shown(value)}, no {self.kind.__name__}")
        if self.shape:
            kinds = self.kind, self.narrow or self.kind
            if type(value) is not np.ndarray or value.dtype not in kinds:
                raise InconsistentError(f"{key} is no array of {np.dtype(self.kind)}")
            extents = zip(self.shape.split(), [*value.shape, 0, 0, 0], strict=False)
            shape = [int(e) if e.isdigit() else sizes.setdefault(e, n) for e, n in extents]
            require(list(value.shape) == shape, f"{key} has the shape {value.shape}, not {shape}")
            require(self.may_be_empty or value.size, f"there is no room in {key}")
        high = checks.MOST_MEASURED if self.kind is float else checks.MOST_COUNTED
        low = -high if self.kind is float else 0
        low, high = low if self.low is None else self.low, high if self.high is None else self.high
        # Reductions need no memory, which matters for a large index. `fmin` passes over NaN.
        ends = (np.fmin, np.fmax) if self.gaps else (np.minimum, np.maximum)
        found = [end.reduce(value, None) for end in ends if value.size] if self.shape else [value]
        if any(v < low or v > high or (v != v and not self.gaps) for v in found):
            raise InconsistentError(f"{key} is not within {low:g} to {high:g}")


@dataclasses.dataclass
class _Scalar(Numeric):
    """Lives in a word of its component's buffer, where compiled code can change it."""

    first: Any = 0
    offset: int = 0

    def __get__(self, component: Any, owner: type) -> Any:
        if component is None:
            return self
        return _WORDS[self.kind].unpack_from(component.buffer, self.offset)[0]

    def __set__(self, component: Any, value: Any) -> None:
        _WORDS[self.kind].pack_into(component.buffer, self.offset, self.kind(value))


@dataclasses.dataclass
class _Plain:
    first: Any
    is_sound: Callable[[Any], Any]
    saved = True


@dataclasses.dataclass
class _Part:
    make: Callable[[], Any] | None
    saved: bool


def scalar(first: _T, **limits: Any) -> _T:
    """Declare a number or a flag by its first value. See `Numeric` for the limits."""
    return cast(_T, _Scalar(type(first), first=first, **limits))


def array(kind: type, shape: str, **limits: Any) -> NDArray[Any]:
    """Declare an array, which starts as zeros."""
    return cast(Any, Numeric(kind, shape, **limits))


def scratch(kind: type, shape: str) -> NDArray[Any]:
    """Declare working memory, which affects no later result."""
    return array(kind, shape, saved=False, scratch=True)


def plain(first: _T, is_sound: Callable[[Any], Any]) -> _T:
    """Declare text or a container, which only Python sees. Replace it; never edit it."""
    return cast(_T, _Plain(first, is_sound))


def rows_field(shape: str, fill: Any = "rows", **limits: Any) -> NDArray[Any]:
    """Declare rows, in the user's units."""
    return array(float, shape, low=-LARGEST, high=LARGEST, gaps=True, fill=fill, **limits)


def part(make: Callable[[], Any] | None = None, saved: bool = True) -> Any:
    """Declare a nested component. Parts are restored in order, and share their sizes."""
    return _Part(make, saved)


class Component:
    """A part of a model, which alone writes its own state.

    Compiled code reads and writes its scalars, arrays and parts under the same names as Python.
    Those names are also the keys of the file format, so a new name needs an upgrade.
    """

    _fields: ClassVar[dict[str, Any]] = {}
    _scalars: ClassVar[dict[str, _Scalar]] = {}
    _arrays: ClassVar[dict[str, Numeric]] = {}
    _parts: ClassVar[tuple[str, ...]] = ()
    _copied: ClassVar[tuple[str, ...]] = ()
    _handle: Handle | None = None  # the latest, which serves until an array or a part is replaced

    def __init_subclass__(cls) -> None:
        own = {n: f for n, f in vars(cls).items() if isinstance(f, (Numeric, _Plain, _Part))}
        fields = cls._fields = cls._fields | own
        cls._scalars = {name: f for name, f in fields.items() if type(f) is _Scalar}
        cls._arrays = {name: f for name, f in fields.items() if type(f) is Numeric}
        cls._parts = tuple(name for name, f in fields.items() if type(f) is _Part)
        cls._copied = (*cls._parts, *(name for name, f in cls._arrays.items() if f.edited))
        for place, field in enumerate(cls._scalars.values()):
            field.offset = 8 * place

    def __init__(self, **sizes: int) -> None:
        self.buffer = bytearray(8 * len(self._scalars))
        for name, field in self._fields.items():
            if name in self._arrays:
                setattr(self, name, field.zeros(sizes))
            elif name not in self._parts:
                setattr(self, name, copy.copy(field.first))
            elif field.make:
                setattr(self, name, field.make())

    def copy(self) -> Self:
        """Return a twin that upkeep on this component cannot change. It shares the large arrays."""
        twin = object.__new__(type(self))
        twin.__dict__ = state = self.__dict__.copy()
        state["buffer"], state["_handle"] = self.buffer[:], None
        for name in self._copied:
            state[name] = state[name].copy()
        return twin

    def allocate(self, sizes: Sizes) -> None:
        """Clear the working memory, that of the parts too. A twin gets its own."""
        for name, field in self._arrays.items():
            if field.scratch:
                setattr(self, name, field.zeros(sizes, self._handle and getattr(self, name)))
        for name in self._parts:
            getattr(self, name).allocate(sizes)

    def reshape(self, layout: Any) -> None:
        """Follow a change of columns, as do the parts."""
        for name, field in self._arrays.items():
            if field.fill == "rows":
                setattr(self, name, layout.rows(getattr(self, name)))
            elif field.fill is not None:
                setattr(self, name, layout.values(getattr(self, name), field.fill))
        for name in self._parts:
            getattr(self, name).reshape(layout)

    def convert(self, axis: str, change: Callable[[Any], Any]) -> None:
        """Replace each array whose first extent has some name."""
        for name, field in self._arrays.items():
            if field.shape.split()[0] == axis:
                setattr(self, name, change(getattr(self, name)))

    def extend(self, **entries: Any) -> None:
        """Replace some arrays by longer ones."""
        for name, more in entries.items():
            setattr(self, name, np.concatenate([getattr(self, name), more]))

    def handle(self, parts: dict[str, Handle] | None = None) -> Handle:
        """Return what compiled code takes for this component: with all its parts, or with these."""
        arrays = {name: getattr(self, name) for name in self._arrays}
        parts = parts or {name: getattr(self, name).handle() for name in self._parts}
        if self._handle is None or not self._handle.holds(arrays, parts):
            kinds = {name: field.kind for name, field in self._scalars.items()}
            self._handle = Handle(self.buffer, kinds, arrays, parts)
        return self._handle

    def saved(self) -> dict[str, Any]:
        """Return a copy of the state, as plain data."""
        found = {name: getattr(self, name) for name, field in self._fields.items() if field.saved}
        return {n: v.saved() if n in self._parts else copy.copy(v) for n, v in found.items()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        """Check saved state, and take it. The component must be new."""
        fields = {name: field for name, field in self._fields.items() if field.saved}
        checks.require_keys(saved, fields, type(self).__name__)
        for name, field in fields.items():
            value = saved[name]
            if name in self._parts:
                self._restore_part(name, value, sizes)
            elif isinstance(field, Numeric):
                field.check(name, value, sizes)
                setattr(self, name, usable(value) if field.shape else value)
            elif field.is_sound(value):
                setattr(self, name, copy.copy(value))
            else:
                raise InconsistentError(f"{name} cannot be {shown(value)}")
        self._restored(sizes)

    def _restored(self, sizes: Sizes) -> None:
        """Check what must agree among the restored fields, and derive what is not saved."""

    def _restore_part(self, name: str, saved: dict[str, Any], sizes: Sizes) -> None:
        getattr(self, name).restore(saved, sizes)
