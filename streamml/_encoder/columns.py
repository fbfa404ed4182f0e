"""What a column is, and how stored rows follow a change of columns."""

import math
import re
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from .._kernels.state import Floats
from . import times
from .values import CATEGORY, NUMBER, TIME, VECTOR, parse

# (name,) for a numeric feature, (name, category) for one value of a nominal feature, and
# (name, position, length) for one coordinate of a vector. A time has "time" for its length.
Column = tuple[Any, ...]
# A row that has been read: numbers, categories, times and vectors by name. NaN is a value that was
# given as missing, which is not the same as a key that was left out.
Cells = dict[Hashable, Any]


def column_kind(column: Column) -> str:
    """Return the kind of a column's feature."""
    return (NUMBER, CATEGORY, TIME if column[-1] == TIME else VECTOR)[len(column) - 1]


class Layout:
    """A change from `old` columns to other `columns`.

    Among those, the stored gaps of the `zeroed` prove to be zeros, and the zeros of the `blanked`
    prove to be gaps.
    """

    def __init__(self, old: Sequence[Column], columns: Sequence[Column]) -> None:
        places = {column: place for place, column in enumerate(old)}
        self.old, self.columns = old, columns
        self.is_kept = np.array([column in places for column in columns], bool)
        self.kept = np.array([places[column] for column in columns if column in places], int)
        self.new = {j: column for j, column in enumerate(columns) if column not in places}
        self.zeroed: list[int] = []
        self.blanked: list[int] = []

    def rows(self, old: Floats) -> Floats:
        """Convert stored rows, also where a feature turns from numbers to categories, or back."""
        rows, places = self.values(old, np.nan), by_feature(self.old) if old.size else {}
        for j, column in self.new.items():
            own = places.get(column[0], [])
            change = own and (column_kind(self.old[own[0]]), column_kind(column))
            if change == (CATEGORY, CATEGORY):
                rows[..., j] = 0 * old[..., own[0]]
            elif change == (NUMBER, CATEGORY):
                rows[..., j] = 0 * old[..., own[0]] + (old[..., own[0]] == number_in(column[1]))
            elif change == (CATEGORY, NUMBER):
                for place in own:
                    rows[old[..., place] == 1, j] = number_in(self.old[place][1])
        for j in self.zeroed:
            rows[np.isnan(rows[..., j]), j] = 0
        for j in self.blanked:
            rows[rows[..., j] == 0, j] = np.nan
        return rows

    def values(self, old: Any, fill: Any) -> Any:
        """Convert an array whose last axis is the columns. `fill` is one value, or one for each."""
        values = np.full((*old.shape[:-1], len(self.columns)), fill, old.dtype)
        values[..., self.is_kept] = old[..., self.kept]
        return values


def number_in(category: str) -> float:
    """Return the number that a category spells, or NaN."""
    sort, meaning = parse(category)
    return meaning if sort == NUMBER and abs(meaning) <= LARGEST else math.nan


def by_feature(columns: Sequence[Column]) -> dict[Hashable, list[int]]:
    """Return the places of each feature's columns."""
    places: dict[Hashable, list[int]] = {}
    for place, column in enumerate(columns):
        places.setdefault(column[0], []).append(place)
    return places


def column_name(column: Column) -> Hashable:
    """Return the name under which users see a column."""
    if len(column) == 1:
        return column[0]
    if len(column) == 2:
        return f"{column[0]}={column[1]}"
    return f"{column[0]}[{times.PARTS[column[1]] if column[2] == TIME else column[1]}]"


def natural_order(name: Hashable) -> tuple[Any, ...]:
    """Sort names of any types, with f2 before f10."""
    if isinstance(name, (int, np.integer)):
        return (0, int(name))
    parts = re.split(r"([0-9]{1,18})", name if isinstance(name, str) else repr(name))
    words = [int(part) if i % 2 else part for i, part in enumerate(parts)]
    return (1 if isinstance(name, str) else 2, words, str(name))


def is_given(value: Any) -> bool:
    """Tell whether a cell holds a value, and not a gap."""
    return not isinstance(value, float) or value == value


def is_number(value: Any) -> bool:
    """Tell whether a cell holds one number."""
    return isinstance(value, float) and value == value


def row_key(cells: Cells) -> frozenset[Any]:
    """Return what rows that are equal have in common. Gaps do not count."""
    given = ((name, value) for name, value in cells.items() if is_given(value))
    return frozenset((name, v.tobytes() if isinstance(v, np.ndarray) else v) for name, v in given)
