"""The base of the parts of a model, and the table through which each is saved and checked."""

import dataclasses
from collections.abc import Hashable
from typing import Any, ClassVar, Self

import numpy as np

from .._kernels.state import usable
from .checks import shown

MOST_MEASURED = 1e140  # the product of two such floats is finite
MOST_COUNTED = 2**61  # counters can be added to one another without overflow

Sizes = dict[str, int]


class InconsistentError(ValueError):
    """Saved state that no model could have had."""


def require(holds: Any, problem: str) -> None:
    """Refuse saved state unless something holds."""
    if not holds:
        raise InconsistentError(problem)


def require_keys(saved: Any, keys: Any, what: str) -> None:
    """Refuse all but a dict with exactly these keys."""
    require(type(saved) is dict, f"{what} is no dict")
    if differ := saved.keys() ^ set(keys):
        raise InconsistentError(f"{what} lacks or should not have {shown(differ)}")


def require_distinct(values: Any, what: str) -> None:
    """Refuse all but a list of hashable values, no two of them equal."""
    is_list = type(values) is list and all(isinstance(value, Hashable) for value in values)
    require(is_list and len(set(values)) == len(values), f"{what} are no list of distinct values")


@dataclasses.dataclass(frozen=True)
class Field:
    """One saved value: where it lives, and what it may be.

    Attributes:
        path: An attribute, or "attribute.field" for a field of a record array.
        kind: `int`, `float` or `bool`.
        shape: Empty for a scalar. Else an array's extents, as numbers or names. A name that is not
            known yet takes its size from this array.
        low: The least value. By default, 0 for integers, and `-MOST_MEASURED` for floats.
        high: The largest value.
        gaps: Whether NaN is allowed.
        narrow: Another type that an array may have.
    """

    path: str
    kind: type
    shape: str = ""
    low: float | None = None
    high: float | None = None
    gaps: bool = False
    narrow: type | None = None

    def read(self, component: Any) -> Any:
        """Return a copy of the value."""
        name, _, field = self.path.partition(".")
        value = getattr(component, name)[field] if field else getattr(component, name)
        return np.array(value, order="C") if self.shape else self.kind(np.ravel(value)[0])

    def write(self, component: Any, value: Any) -> None:
        """Set a value that was checked."""
        name, _, field = self.path.partition(".")
        if field:
            getattr(component, name)[field] = value
        else:
            setattr(component, name, usable(value) if self.shape else value)

    def check(self, key: str, value: Any, sizes: Sizes) -> None:
        """Refuse a value of another type or shape, or out of range."""
        if not self.shape and type(value) is not self.kind:
            raise InconsistentError(f"{key} is {shown(value)}, no {self.kind.__name__}")
        if self.shape:
            if type(value) is not np.ndarray or value.dtype not in (
                self.kind,
                self.narrow or self.kind,
            ):
                raise InconsistentError(f"{key} is no array of {np.dtype(self.kind)}")
            extents = zip(self.shape.split(), [*value.shape, 0, 0, 0], strict=False)
            shape = [int(e) if e.isdigit() else sizes.setdefault(e, n) for e, n in extents]
            require(list(value.shape) == shape, f"{key} has the shape {value.shape}, not {shape}")
        low, high = (-MOST_MEASURED, MOST_MEASURED) if self.kind is float else (0, MOST_COUNTED)
        low, high = low if self.low is None else self.low, high if self.high is None else self.high
        # Reductions need no memory, which matters for a large index. `fmin` passes over NaN.
        ends = (np.fmin, np.fmax) if self.gaps else (np.minimum, np.maximum)
        found = [end.reduce(value, None) for end in ends if value.size] if self.shape else [value]
        if any(v < low or v > high or (v != v and not self.gaps) for v in found):
            raise InconsistentError(f"{key} is not within {low:g} to {high:g}")


def unchecked(path: str, shape: str = "") -> Field:
    """Describe floats that may have overflowed, and that no address or count depends on."""
    return Field(path, float, shape, -np.inf, np.inf, gaps=True)


class Component:
    """A part of a model, which alone writes its own state."""

    # The keys are those of the file format, and never follow a change of names in the code.
    SAVED: ClassVar[dict[str, Field]] = {}
    # Keys whose values `saved` and `restore` of the subclass deal with.
    OTHER_KEYS: ClassVar[tuple[str, ...]] = ()
    # The arrays and components that Python changes in place. It must replace any other.
    EDITED: ClassVar[tuple[str, ...]] = ()

    def copy(self) -> Self:
        """Return a twin that upkeep on this component cannot change. It shares the large arrays."""
        twin = object.__new__(type(self))
        twin.__dict__ = state = self.__dict__.copy()
        for name in self.EDITED:
            value = state[name]
            if type(value) is np.ndarray and value.dtype.names:  # NumPy would go field by field
                state[name] = np.frombuffer(bytearray(value.tobytes()), value.dtype)
            else:
                state[name] = value.copy()
        return twin

    def saved(self) -> dict[str, Any]:
        """Return a copy of the state, as plain data."""
        return {key: field.read(self) for key, field in self.SAVED.items()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        """Check saved state, and take it. The component must be new."""
        require_keys(saved, [*self.SAVED, *self.OTHER_KEYS], type(self).__name__)
        for key, field in self.SAVED.items():
            field.check(key, saved[key], sizes)
            field.write(self, saved[key])
