"""The base of the parts of a model, and the declaration of their state.

A field is declared once, as a class attribute. Its first value, its check, its place in a file, its
copy for a rollback, its name in compiled code and its way through a change of columns all follow.
"""

import copy
import dataclasses
import functools
import math
import struct
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Protocol, Self, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._kernels.numba_ext.handle import Handle
from .._kernels.state import Floats, Ints, usable
from . import checks
from .checks import LARGEST, InconsistentError, require, shown

# For floats that may have overflowed, and that no address or count depends on.
UNCHECKED: dict[str, Any] = {"low": -math.inf, "high": math.inf, "gaps": True}

Sizes = dict[str, int]  # the length of each named axis, such as "d" for the columns
_T = TypeVar("_T")
_WORD_SIZE = 8  # bytes that each scalar takes in its component's buffer
_WORDS = {int: struct.Struct("q"), float: struct.Struct("d"), bool: struct.Struct("?")}
_empty_array = functools.lru_cache(np.zeros)  # it has no entries, so all models may share it


class ColumnChange(Protocol):
    """A change of columns, as `Component.reshape` needs it. The encoder's `Layout` is one."""

    @property
    def old(self) -> Sequence[object]:
        """The columns before the change."""

    @property
    def kept(self) -> Ints:
        """The places, among the old columns, of those that stay."""

    def rows(self, old: Floats) -> Floats:
        """Return stored rows with the new columns."""

    def values(self, old: NDArray[Any], fill: ArrayLike) -> NDArray[Any]:
        """Return an array whose last axis is the columns, with `fill` in those that are new."""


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

    def zeros(self, sizes: Sizes, old: NDArray[Any] | None = None) -> NDArray[Any]:
        """Return zeros, in `old` if it has the shape. An extent that `sizes` lacks is zero."""
        axes = self.shape.split()
        shape = tuple([int(axis) if axis.isdigit() else sizes.get(axis, 0) for axis in axes])
        if old is not None and old.shape == shape:
            old.fill(0)
            return old
        if 0 in shape:
            return _empty_array(shape, self.kind)
        return np.zeros(shape, self.kind)

    def check(self, key: str, value: Any, sizes: Sizes) -> None:
        """Refuse a value of another type or shape, or out of range."""
        if self.shape:
            self._check_array(key, value, sizes)
            self._check_range(key, self._extremes(value))
        elif type(value) is self.kind:
            self._check_range(key, [value])
        else:
            raise InconsistentError(f"{key} is {shown(value)}, no {self.kind.__name__}")

    def _check_array(self, key: str, value: object, sizes: Sizes) -> None:
        """Check an array's type and shape. Add to `sizes` the extents that it is first to name."""
        kinds = (self.kind, self.narrow or self.kind)
        if type(value) is not np.ndarray or value.dtype not in kinds:
            raise InconsistentError(f"{key} is no array of {np.dtype(self.kind)}")
        expected = []
        for position, axis in enumerate(self.shape.split()):
            found = value.shape[position] if position < value.ndim else 0
            expected.append(int(axis) if axis.isdigit() else sizes.setdefault(axis, found))
        require(list(value.shape) == expected, f"{key} has the shape {value.shape}, not {expected}")
        require(self.may_be_empty or value.size, f"there is no room in {key}")

    def _extremes(self, values: NDArray[Any]) -> list[float]:
        """Return an array's least and largest value, which are NaN if it has a forbidden gap."""
        # Reductions need no memory, which matters for a large index.
        if not values.size:
            return []
        if self.gaps:
            return [np.fmin.reduce(values, None), np.fmax.reduce(values, None)]
        return [values.min(), values.max()]

    def _check_range(self, key: str, values: list[Any]) -> None:
        low: float = -checks.MOST_MEASURED if self.kind is float else 0
        high: float = checks.MOST_MEASURED if self.kind is float else checks.MOST_COUNTED
        if self.low is not None:
            low = self.low
        if self.high is not None:
            high = self.high
        for value in values:
            is_allowed_gap = self.gaps and value != value
            if not (low <= value <= high or is_allowed_gap):
                raise InconsistentError(f"{key} is not within {low:g} to {high:g}")


@dataclasses.dataclass
class _Scalar(Numeric):
    """A number that lives in its component's buffer, where compiled code can change it."""

    first: Any = 0
    offset: int = 0

    def __get__(self, component: "Component | None", owner: type) -> Any:
        if component is None:
            return self
        return _WORDS[self.kind].unpack_from(component.buffer, self.offset)[0]

    def __set__(self, component: "Component", value: Any) -> None:
        _WORDS[self.kind].pack_into(component.buffer, self.offset, self.kind(value))


@dataclasses.dataclass
class _Plain:
    """A value that only Python sees, and the test that a saved one must pass."""

    first: Any
    is_sound: Callable[[Any], object]
    saved = True


@dataclasses.dataclass
class _Part:
    """A nested component. Without `make`, its owner must set it."""

    make: Callable[[], Any] | None
    saved: bool


_Field = Numeric | _Plain | _Part


def scalar(first: _T, **limits: Any) -> _T:
    """Declare a number or a flag by its first value. See `Numeric` for the limits."""
    return cast(_T, _Scalar(type(first), first=first, **limits))


def array(kind: type, shape: str, **limits: Any) -> NDArray[Any]:
    """Declare an array, which starts as zeros."""
    return cast(Any, Numeric(kind, shape, **limits))


def scratch(kind: type, shape: str) -> NDArray[Any]:
    """Declare working memory, which affects no later result."""
    return array(kind, shape, saved=False, scratch=True)


def plain(first: _T, is_sound: Callable[[Any], object]) -> _T:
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

    # The declared fields, the inherited ones too, and then the same by their sort.
    _fields: ClassVar[dict[str, _Field]] = {}
    _scalars: ClassVar[dict[str, _Scalar]] = {}
    _arrays: ClassVar[dict[str, Numeric]] = {}
    _parts: ClassVar[tuple[str, ...]] = ()
    _copied: ClassVar[tuple[str, ...]] = ()  # what a twin cannot share
    _handle: Handle | None = None  # the latest, which serves until an array or a part is replaced

    def __init_subclass__(cls) -> None:
        own = {name: value for name, value in vars(cls).items() if isinstance(value, _Field)}
        cls._fields = cls._fields | own
        fields = cls._fields.items()
        cls._scalars = {name: field for name, field in fields if type(field) is _Scalar}
        cls._arrays = {name: field for name, field in fields if type(field) is Numeric}
        cls._parts = tuple(name for name, field in fields if type(field) is _Part)
        edited = [name for name, field in cls._arrays.items() if field.edited]
        cls._copied = (*cls._parts, *edited)
        for place, field in enumerate(cls._scalars.values()):
            field.offset = _WORD_SIZE * place

    def __init__(self, **sizes: int) -> None:
        self.buffer = bytearray(_WORD_SIZE * len(self._scalars))
        for name, field in self._fields.items():
            if isinstance(field, (_Scalar, _Plain)):
                setattr(self, name, copy.copy(field.first))
            elif isinstance(field, Numeric):
                setattr(self, name, field.zeros(sizes))
            elif field.make is not None:
                setattr(self, name, field.make())

    def copy(self) -> Self:
        """Return a twin that upkeep on this component cannot change. It shares the large arrays."""
        state = self.__dict__.copy()
        state["buffer"] = self.buffer[:]
        state["_handle"] = None
        for name in self._copied:
            state[name] = state[name].copy()
        twin = object.__new__(type(self))
        twin.__dict__ = state
        return twin

    def counter(self, name: str) -> memoryview:
        """Return a live view of an integer scalar. Its one entry is much quicker to read."""
        start = self._scalars[name].offset
        return memoryview(self.buffer)[start : start + _WORD_SIZE].cast("q")

    def allocate(self, sizes: Sizes) -> None:
        """Clear the working memory, that of the parts too. A twin gets its own."""
        may_reuse = self._handle is not None  # a new twin has none, and shares its arrays
        for name, field in self._arrays.items():
            if field.scratch:
                old = getattr(self, name) if may_reuse else None
                setattr(self, name, field.zeros(sizes, old))
        for name in self._parts:
            getattr(self, name).allocate(sizes)

    def reshape(self, layout: ColumnChange) -> None:
        """Follow a change of columns, as do the parts."""
        for name, field in self._arrays.items():
            if field.fill == "rows":
                setattr(self, name, layout.rows(getattr(self, name)))
            elif field.fill is not None:
                setattr(self, name, layout.values(getattr(self, name), field.fill))
        for name in self._parts:
            getattr(self, name).reshape(layout)

    def convert(self, axis: str, change: Callable[[NDArray[Any]], NDArray[Any]]) -> None:
        """Replace each array whose first axis has some name by what `change` makes of it."""
        for name, field in self._arrays.items():
            if field.shape.split()[0] == axis:
                setattr(self, name, change(getattr(self, name)))

    def extend(self, **entries: ArrayLike) -> None:
        """Replace some arrays by longer ones, which end in these entries."""
        for name, more in entries.items():
            setattr(self, name, np.concatenate([getattr(self, name), more]))

    def handle(self, parts: dict[str, Handle] | None = None) -> Handle:
        """Return what compiled code takes for this component: with all its parts, or with these."""
        arrays = {name: getattr(self, name) for name in self._arrays}
        if not parts:
            parts = {name: getattr(self, name).handle() for name in self._parts}
        if self._handle is None or not self._handle.holds(arrays, parts):
            kinds = {name: field.kind for name, field in self._scalars.items()}
            self._handle = Handle(self.buffer, kinds, arrays, parts)
        return self._handle

    def saved(self) -> dict[str, Any]:
        """Return a copy of the state, as plain data."""
        state = {}
        for name, field in self._fields.items():
            if field.saved:
                value = getattr(self, name)
                state[name] = value.saved() if isinstance(field, _Part) else copy.copy(value)
        return state

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        """Check saved state, and take it. The component must be new."""
        fields = {name: field for name, field in self._fields.items() if field.saved}
        checks.require_keys(saved, fields, type(self).__name__)
        for name, field in fields.items():
            value = saved[name]
            if isinstance(field, _Part):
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
        """Restore one part. Override this to make a part that depends on the earlier ones."""
        getattr(self, name).restore(saved, sizes)
