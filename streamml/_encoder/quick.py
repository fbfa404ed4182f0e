"""The quick way to read a row that needs no new column and no closer look."""

import math
import operator
import struct
from collections.abc import Hashable, Set
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from . import times
from .columns import Column, is_given
from .values import CATEGORY, NUMBER, TIME, Stray, read_cell

_PLAIN = frozenset(
    [float, int, bool, *(np.dtype(code).type for code in "efd?" + np.typecodes["AllInteger"])]
)


class QuickReader:
    """Reads rows into `row`, which is also the one row of `sample`.

    Args:
        schema: The columns. It makes a new reader whenever they change.
        empty: The columns of a row that has no keys.
        required: The features whose absence needs a closer look.
    """

    def __init__(self, schema: Any, empty: list[float], required: Set[Hashable]) -> None:
        self._places: dict[Hashable, Any] = {**schema.numbers, **schema.categories, **schema.spans}
        self._required, self._wary, self._start = required, frozenset(schema.wary), empty[:]
        # Categories that are left out are gaps, unless they are flags that are given when true.
        self._gaps = dict.fromkeys(schema.categories.keys() - schema.zero_set)
        self._kinds, self._spelling = schema.kinds, (schema.merged, schema.without_none)
        for places in schema.categories.values():
            for place in places.values():
                self._start[place] = 0.0
        names = list(schema.numbers)
        self._size = len(names) if names and len(names) == len(empty) else -1
        positional = all(type(name) is int and name == j for j, name in enumerate(names))
        self._shape = (self._size,) if positional else None
        self._get: Any = operator.itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        self._pack = struct.Struct(f"{len(empty)}d").pack_into
        if schema.has_terms or len(schema.landmarks.rows):
            self._size, self._shape, self._places = -1, None, {}
        self.sample = np.zeros((1, 1, len(empty)))
        self.row = self.sample[0, 0]
        self._bytes = self.row.view(np.uint8).data

    def read(self, x: Any, passing: list[Column] | None = None) -> bool:
        """Read a dict or an array. Return False for any input that must take the slow way.

        That includes a category without a column, unless `passing` is there to list it in.
        """
        if type(x) is dict:
            try:
                if len(x) == self._size:
                    values = self._get(x)
                    # A sum of floats is the quickest check of types, and hypot catches NaN.
                    try:
                        is_plain = type(values[0]) is float and type(sum(values, 0.0)) is float
                    except TypeError:
                        is_plain = False
                    is_plain = is_plain or _PLAIN.issuperset(map(type, values))
                    if is_plain and math.hypot(*values) <= LARGEST:
                        self._pack(self._bytes, 0, *values)
                        return True
                return bool(self._places) and self._read_each(x, passing)
            except (KeyError, TypeError, ValueError, ArithmeticError):
                return False
        if type(x) is np.ndarray and x.shape == self._shape and np.can_cast(x.dtype, float):
            self.row[:] = x
            return not np.fmax.reduce(np.abs(self.row)) > LARGEST
        return False

    def _read_each(self, x: dict[Hashable, Any], passing: list[Column] | None) -> bool:
        """Read categories, times, numbers as text, and gaps too."""
        row, places, most = self._start[:], self._places, LARGEST
        if len(x) < len(places):
            if self._required and not x.keys() >= self._required:
                return False
            x = self._gaps | x if self._gaps else x
        for name, value in x.items():
            place, kind = places[name], type(value)
            if type(place) is not int:
                if kind is str and type(place) is dict and value in place:
                    row[place[value]] = 1.0
                elif not self._read_other(name, value, row, passing):
                    return False
                continue
            if kind is not float:
                try:
                    is_plain = (kind is str and "_" not in value) or kind in _PLAIN
                    value = float(value) if is_plain else self._number(name, value)
                except ValueError:
                    value = self._number(name, value)
            if value > most or value < -most:
                return False
            row[place] = value
        self._pack(self._bytes, 0, *row)
        return True

    def _number(self, name: Hashable, value: Any) -> float:
        number = math.nan if value is None else read_cell(name, value, NUMBER)
        return math.inf if type(number) is Stray else number

    def _read_other(self, name: Hashable, value: Any, row: list[float], passing: Any) -> bool:
        place, kind = self._places[name], self._kinds[name]
        found = read_cell(name, value, kind, self._spelling)
        if not is_given(found):
            for own in place.values() if kind == CATEGORY else range(place.start, place.stop):
                row[own] = math.nan
            return type(found) is not Stray
        if kind != CATEGORY:
            row[place] = times.columns(found) if kind == TIME else found.tolist()
            return len(row) == len(self._start)
        if found in place:
            row[place[found]] = 1.0
        elif passing is not None and name in self._wary:
            passing.append((name, str(found)))
        else:
            return False
        return True
