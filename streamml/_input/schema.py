"""Which column each feature and category has, as features come and go."""

import math
import operator
import re
import struct
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import LARGEST, shown
from .._base.component import Component, Sizes, require, require_distinct
from .._kernels.state import Floats, Ints
from . import values as _values

# (name,) for a numeric feature, and (name, category) for one value of a nominal feature.
Column = tuple[Any, ...]
# A row that has been read: numbers and categories by name, with the missing values left out.
Cells = dict[Hashable, float | str]

MOST_CATEGORIES = 64
_WAITING_ROOM = 256


class Layout(NamedTuple):
    """A change of columns: those at `kept` stay, in order, and new ones follow them."""

    kept: Ints
    like: Ints  # for each new column, an old column of the same nominal feature, or -1
    nominal: list[bool]  # for each new column

    @classmethod
    def between(cls, old: Sequence[Column], kept: Ints, new: Sequence[Column]) -> "Layout":
        """Describe keeping some of the `old` columns and adding `new`."""
        places = {column[0]: position for position, column in enumerate(old)}
        like = np.array([places.get(column[0], -1) for column in new], np.int64)
        return cls(kept, like, [len(column) == 2 for column in new])

    def rows(self, old: Floats) -> Floats:
        """Convert stored rows: a new category is 0 where its feature was present, else missing."""
        new = np.full((*old.shape[:-1], len(self.like)), np.nan)
        new[..., self.like >= 0] = 0 * old[..., self.like[self.like >= 0]]
        return np.ascontiguousarray(np.concatenate([old[..., self.kept], new], axis=-1))

    def values(self, old: Any, fill: Any) -> Any:
        """Convert an array whose last axis is the columns, and fill the new ones."""
        new = np.broadcast_to(np.asarray(fill, old.dtype), (*old.shape[:-1], len(self.like)))
        return np.ascontiguousarray(np.concatenate([old[..., self.kept], new], axis=-1))


class Alignment(NamedTuple):
    """Where one model has the columns of another, or -1 where it has not."""

    places: Ints
    like: Ints  # any column of the same feature

    @classmethod
    def between(cls, own: Sequence[Column], wanted: Sequence[Column]) -> "Alignment":
        """Find each wanted column among a model's own."""
        places = {column: place for place, column in enumerate(own)}
        like = Layout.between(own, np.zeros(0, np.int64), wanted).like
        return cls(np.array([places.get(column, -1) for column in wanted]), like)

    def rows(self, own: Floats) -> Floats:
        """Convert stored rows, as `Layout.rows` does."""
        return self.values(own, np.where(self.like >= 0, 0 * own[..., self.like], np.nan))

    def values(self, own: Any, fill: Any) -> Any:
        """Convert an array whose last axis is the columns, and fill the unknown ones."""
        return np.where(self.places >= 0, own[..., self.places], fill)


def column_name(column: Column) -> Hashable:
    """Return the name under which users see a column."""
    return column[0] if len(column) == 1 else f"{column[0]}={column[1]}"


def natural_order(name: Hashable) -> tuple[Any, ...]:
    """Sort names of any types, with f2 before f10."""
    if isinstance(name, (int, np.integer)):
        return (0, int(name))
    parts = re.split(r"([0-9]{1,18})", name if isinstance(name, str) else repr(name))
    words = [int(part) if i % 2 else part for i, part in enumerate(parts)]
    return (1 if isinstance(name, str) else 2, words, str(name))


class Schema(Component):
    """The columns of a model, and the conversion of rows to them."""

    OTHER_KEYS = ("columns", "waiting", "warned")

    def __init__(self, nominal: Iterable[Hashable] = ()) -> None:
        self.forced = list(nominal)
        self.columns: list[Column] = []
        self.waiting: list[Column] = []  # categories that found no room, and were seen once
        self.warned: list[Hashable] = []
        self._index()

    def saved(self) -> dict[str, Any]:
        return {"columns": self.columns[:], "waiting": self.waiting[:], "warned": self.warned[:]}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        for key in self.OTHER_KEYS:
            require_distinct(saved[key], key)
        self.columns, self.waiting, self.warned = (list(saved[key]) for key in self.OTHER_KEYS)
        for column in *self.columns, *self.waiting:
            is_column = type(column) is tuple and len(column) in (1, 2)
            is_column = is_column and all(isinstance(category, str) for category in column[1:])
            require(is_column, f"{shown(column)} is no column")
        self._index()
        is_nominal = [self.nominal[name] for name in self.numbers]
        require(not any(is_nominal), "a feature is both numeric and nominal")
        sizes["d"] = len(self.columns)

    def _index(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[str, int]] = {}
        for position, column in enumerate(self.columns):
            if len(column) == 1:
                self.numbers[column[0]] = position
            else:
                self.categories.setdefault(column[0], {})[column[1]] = position
        self.nominal = dict.fromkeys(self.numbers, False)
        self.nominal.update(dict.fromkeys([*self.categories, *self.forced], True))
        names = list(self.numbers)
        self._clean_size = len(names) if names and not self.categories else -1
        positional = all(type(name) is int and name == j for j, name in enumerate(names))
        self._clean_shape = (self._clean_size,) if positional else None
        self._get: Any = operator.itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        self._pack = struct.Struct(f"{len(self.columns)}d").pack
        self._last_clean: tuple[Any, ...] = ()
        self.clean_sample = np.zeros((1, 1, len(self.columns)))
        self.clean_row = self.clean_sample[0, 0]
        self._clean_bytes = self.clean_row.view(np.uint8).data

    def __contains__(self, name: Hashable) -> bool:
        return name in self.numbers or name in self.categories

    @property
    def n_features(self) -> int:
        """The number of features, where a nominal one counts once."""
        return len(self.numbers) + len(self.categories)

    def read_clean(self, x: Any) -> bool:
        """Put a dict or an array of exactly the known features, all numbers, in `clean_row`.

        Return False for any other input, which must then take the slow way.
        """
        if type(x) is dict and len(x) == self._clean_size:
            try:
                values = self._get(x)
                if values == self._last_clean:  # as when learning follows a prediction
                    return True
                # sum() rejects what merely converts to float; hypot() catches NaN and size.
                if isinstance(sum(values), (float, int)) and math.hypot(*values) <= LARGEST:
                    self._clean_bytes[:], self._last_clean = self._pack(*values), values
                    return True
            except (KeyError, TypeError, ValueError, ArithmeticError):
                pass
        elif type(x) is np.ndarray and x.shape == self._clean_shape and np.can_cast(x.dtype, float):
            self.clean_row[:], self._last_clean = x, ()
            return bool(np.abs(self.clean_row).max() <= LARGEST)
        return False

    def vector(self, cells: Cells) -> list[float]:
        """Return a row's columns. Unknown features are left out; an unknown category is zeros."""
        row = [math.nan] * len(self.columns)
        for name, value in cells.items():
            if isinstance(value, str):
                for category, position in self.categories.get(name, {}).items():
                    row[position] = category == value
            elif name in self.numbers:
                row[self.numbers[name]] = value
        return row

    def cells(self, row: Floats) -> Cells:
        """Return the features of a stored row."""
        return {
            column[0]: value if len(column) == 1 else column[1]
            for column, value in zip(self.columns, row.tolist(), strict=True)
            if (value == value if len(column) == 1 else value == 1)
        }

    def by_feature(self, values: Floats) -> dict[Hashable, float]:
        """Sum one value for each column into one for each feature."""
        sums: dict[Hashable, float] = {}
        for column, value in zip(self.columns, values.tolist(), strict=True):
            sums[column[0]] = sums.get(column[0], 0.0) + value
        return sums

    def unknown(self, cells: Mapping[Hashable, float | str]) -> list[Column]:
        """Return the columns that a row needs and does not find."""
        return [
            (name, value) if isinstance(value, str) else (name,)
            for name, value in cells.items()
            if (
                value not in self.categories.get(name, ())
                if isinstance(value, str)
                else name not in self.numbers
            )
        ]

    def crowded(self, new: Sequence[Column], room: int) -> list[Column]:
        """Return the categories among `new` for which there is no column.

        A feature's first category always gets one. `room` is for all the others together.
        """
        sizes = {name: len(categories) for name, categories in self.categories.items()}
        room -= sum(sizes.values()) - len(sizes)
        refused = []
        for column in new:
            if len(column) == 2:
                size = sizes.get(column[0], 0)
                if size and (size >= MOST_CATEGORIES or room <= 0):
                    refused.append(column)
                else:
                    sizes[column[0]], room = size + 1, room - bool(size)
        return refused

    def warn_crowded(self, column: Column) -> None:
        """Warn that a category has no column."""
        self._warn_once(
            column[0],
            f"has more categories than there is room for ({MOST_CATEGORIES} at most), so further "
            "ones count as one 'other'. If it is an id, drop it.",
        )

    def warn_mistyped(self, new: Sequence[Column]) -> None:
        """Warn of a feature that looks numeric, but that a stray first value made nominal."""
        for name, *category in new:
            if category and name not in self.forced and _values.is_fraction(str(category[0])):
                first = next(iter(self.categories.get(name, ())), None)
                if first is not None and _values.is_word(first):
                    self._warn_once(
                        name,
                        f"is nominal because it began with {shown(first)}, so its numbers "
                        "count as categories. Correct that value, or list it in nominal=.",
                    )

    def _warn_once(self, name: Hashable, message: str) -> None:
        if name not in self.warned:
            warnings.warn(f"feature {name!r} {message}", stacklevel=3)
            self.warned = [*self.warned, name]

    def has_waited(self, column: Column) -> bool:
        """Tell whether a category without a column was seen lately, and note it if not."""
        if column in self.waiting:
            return True
        self.waiting = [*self.waiting[1 - _WAITING_ROOM :], column]
        return False

    def change(self, retired: Iterable[int], new: Sequence[Column]) -> Layout:
        """Drop the columns at `retired` and append `new`."""
        old, kept = self.columns, np.delete(np.arange(len(self.columns)), list(retired))
        self.columns = [old[position] for position in kept] + list(new)
        self._index()
        self.warned = [name for name in self.warned if name in self.categories]
        return Layout.between(old, kept, new)
