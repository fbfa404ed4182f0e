"""The quick way to read a row that needs no new column and no closer look."""

import math
import operator
import struct
from collections.abc import Hashable, Mapping, Set
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from . import values as _values

_PLAIN = frozenset(
    [float, int, bool, *(np.dtype(code).type for code in "efd?" + np.typecodes["AllInteger"])]
)


class QuickReader:
    """Reads rows into `row`, which is also the one row of `sample`.

    Args:
        empty: The columns of a row that has no keys.
        numbers: The column of each numeric feature.
        categories: The columns of each nominal feature, by category.
        required: The features whose absence needs a closer look.
        is_off: Whether every row needs one.
    """

    def __init__(
        self,
        empty: list[float],
        numbers: Mapping[Hashable, int],
        categories: Mapping[Hashable, Mapping[str, int]],
        required: Set[Hashable],
        is_off: bool,
    ) -> None:
        self._places: dict[Hashable, Any] = {**numbers, **categories}
        self._categories, self._required, self._start = categories, required, empty[:]
        for places in categories.values():
            for place in places.values():
                self._start[place] = 0.0
        names = list(numbers)
        self._size = len(names) if names and len(names) == len(empty) else -1
        positional = all(type(name) is int and name == j for j, name in enumerate(names))
        self._shape = (self._size,) if positional else None
        self._get: Any = operator.itemgetter(*names) if len(names) > 1 else lambda x: (x[names[0]],)
        self._pack = struct.Struct(f"{len(empty)}d").pack
        if is_off:
            self._size, self._shape, self._places = -1, None, {}
        self._last: tuple[Any, ...] = ()
        self.sample = np.zeros((1, 1, len(empty)))
        self.row = self.sample[0, 0]
        self._bytes = self.row.view(np.uint8).data

    def read(self, x: Any) -> bool:
        """Read a dict or an array. Return False for any input that must take the slow way."""
        if type(x) is dict:
            try:
                if len(x) == self._size:
                    values = self._get(x)
                    if values == self._last:  # as when learning follows a prediction
                        return True
                    # A sum of floats is the quickest check of types, and hypot catches NaN.
                    try:
                        is_plain = type(values[0]) is float and type(sum(values, 0.0)) is float
                    except TypeError:
                        is_plain = False
                    is_plain = is_plain or _PLAIN.issuperset(map(type, values))
                    if is_plain and math.hypot(*values) <= LARGEST:
                        self._bytes[:], self._last = self._pack(*values), values
                        return True
                return bool(self._places) and self._read_each(x)
            except (KeyError, TypeError, ValueError, ArithmeticError):
                return False
        if type(x) is np.ndarray and x.shape == self._shape and np.can_cast(x.dtype, float):
            self._last, self.row[:] = (), x
            return not np.fmax.reduce(np.abs(self.row)) > LARGEST
        return False

    def _read_each(self, x: dict[Hashable, Any]) -> bool:
        """Read categories, numbers as text, and gaps too."""
        row, places, most = self._start[:], self._places, LARGEST
        if len(x) < len(places):
            if self._required and not x.keys() >= self._required:
                return False
            x = dict.fromkeys(self._categories) | x if self._categories else x
        for name, value in x.items():
            place, kind = places[name], type(value)
            if type(place) is not int:
                found = place.get(value) if kind is str else None
                if found is None and (value := _values.cell(name, value, True)) is not None:
                    found = place[value]
                if found is None:
                    for found in place.values():
                        row[found] = math.nan
                else:
                    row[found] = 1.0
                continue
            if kind is not float:
                if (kind is str and value and "_" not in value) or kind in _PLAIN:
                    value = float(value)
                elif _values.is_missing(value):
                    value = math.nan
                else:
                    return False
            if value > most or value < -most:
                return False
            row[place] = value
        self._last, self._bytes[:] = (), self._pack(*row)
        return True
