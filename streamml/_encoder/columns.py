"""What a column is, and how stored rows follow a change of columns."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._base.checks import are_distinct
from .._kernels.state import Floats
from . import times
from .codes import CODE_UNIT as CODE_UNIT
from .codes import CODE_WIDTH as CODE_WIDTH
from .codes import code_of
from .forms import PLAIN, Form
from .values import CATEGORY, NUMBER, TIME, VECTOR, number_as_category, number_in

# A column is one of these, and its *place* is its position among the columns:
#   (name,)                    a numeric feature
#   (name, category)           one value of a nominal feature, which holds 0 or 1
#   (name, position, "code")   one coordinate of the code of a nominal feature with many values
#   (name, position, length)   one coordinate of a vector
#   (name, position, "time")   one of the `times.PARTS` of a time
Column = tuple[Any, ...]
CODE = "code"
# A row that has been read: numbers, categories, times and vectors by name. NaN is a value that was
# given as missing, which is not the same as a key that was left out.
Cells = dict[Hashable, Any]

_DIGITS = re.compile(r"([0-9]{1,18})")


def column_kind(column: Column) -> str:
    """Return the kind of a column's feature."""
    if len(column) == 1:
        return NUMBER
    if len(column) == 2 or column[2] == CODE:
        return CATEGORY
    return TIME if column[2] == TIME else VECTOR


def is_code(column: Column) -> bool:
    """Tell whether a column is a coordinate of a category's code."""
    return column[2:] == (CODE,)


def code_columns(name: Hashable) -> list[Column]:
    """Return the columns of a feature's code."""
    return [(name, position, CODE) for position in range(CODE_WIDTH)]


def column_name(column: Column) -> Hashable:
    """Return the name under which users see a column."""
    kind = column_kind(column)
    name = column[0]
    if kind == NUMBER:
        return name
    if is_code(column):
        return f"{name}[code {column[1]}]"
    if kind == CATEGORY:
        return f"{name}={column[1]}"
    if kind == TIME:
        return f"{name}[{times.PARTS[column[1]]}]"
    return f"{name}[{column[1]}]"


def are_columns(saved: Any) -> bool:
    """Tell whether a saved value is a list of distinct columns."""
    return are_distinct(saved) and all(map(_is_column, saved))


def _is_column(saved: object) -> bool:
    if type(saved) is not tuple or not saved:
        return False
    types_after_name = [type(part) for part in saved[1:]]
    if types_after_name == [int, str]:
        return saved[2] in (TIME, CODE)
    return types_after_name in ([], [str], [int, int])


def by_feature(columns: Sequence[Column]) -> dict[Hashable, list[int]]:
    """Return the places of each feature's columns."""
    places: dict[Hashable, list[int]] = {}
    for place, column in enumerate(columns):
        places.setdefault(column[0], []).append(place)
    return places


def natural_order(name: Hashable) -> tuple[Any, ...]:
    """Return a key that sorts names: integers, then text with f2 before f10, then all others."""
    if isinstance(name, (int, np.integer)):
        return (0, int(name))
    group = 1 if isinstance(name, str) else 2
    text = name if isinstance(name, str) else repr(name)
    pieces: list[Any] = _DIGITS.split(text)
    pieces[1::2] = map(int, pieces[1::2])  # every second piece is a run of digits
    return (group, pieces, str(name))


def is_given(value: object) -> bool:
    """Tell whether a cell holds a value, and not a gap."""
    return not isinstance(value, float) or value == value


def is_number(value: object) -> bool:
    """Tell whether a cell holds one number."""
    return isinstance(value, float) and value == value


def row_key(cells: Cells) -> frozenset[tuple[Hashable, Hashable]]:
    """Return what rows that are equal have in common. Gaps do not count."""
    return frozenset(
        (name, value.tobytes() if isinstance(value, np.ndarray) else value)
        for name, value in cells.items()
        if is_given(value)
    )


class Layout:
    """A change from `old` columns to other `columns`, whose features have some `forms`.

    Attributes:
        is_kept: For each of the `columns`, whether it is among the old ones.
        kept: The old places of those.
        new: The other columns, by their places.
        zeroed: The places whose stored gaps prove to be zeros.
        blanked: The places whose stored zeros prove to be gaps.
    """

    def __init__(
        self,
        old: Sequence[Column],
        columns: Sequence[Column],
        forms: Mapping[Hashable, Form] | None = None,
    ) -> None:
        self._forms = forms or {}
        old_places = {column: place for place, column in enumerate(old)}
        self.old = old
        self.columns = columns
        self.is_kept = np.array([column in old_places for column in columns], bool)
        self.kept = np.array([old_places[c] for c in columns if c in old_places], int)
        self.new = {place: c for place, c in enumerate(columns) if c not in old_places}
        self.zeroed: list[int] = []
        self.blanked: list[int] = []

    def values(self, old: NDArray[Any], fill: ArrayLike) -> NDArray[Any]:
        """Convert an array whose last axis is the columns. `fill` is one value, or one for each."""
        shape = (*old.shape[:-1], len(self.columns))
        values = np.full(shape, fill, old.dtype)
        values[..., self.is_kept] = old[..., self.kept]
        return values

    def rows(self, old: Floats) -> Floats:
        """Convert stored rows, also where a feature turns from numbers to categories, or back."""
        rows = self.values(old, np.nan)
        old_places = by_feature(self.old) if old.size else {}
        for place, column in self.new.items():
            if column[0] in old_places:
                self._derive(column, old, old_places[column[0]], out=rows[..., place])
        for place in self.zeroed:
            rows[np.isnan(rows[..., place]), place] = 0
        for place in self.blanked:
            rows[rows[..., place] == 0, place] = np.nan
        return rows

    def _derive(self, column: Column, old: Floats, old_places: list[int], out: Floats) -> None:
        """Fill a new column from the old columns of its feature, where those tell its value."""
        first = old[..., old_places[0]]
        old_kind = column_kind(self.old[old_places[0]])
        kind = column_kind(column)
        form = self._forms.get(column[0], PLAIN)
        if kind == CATEGORY and old_kind in (CATEGORY, NUMBER):
            out[~np.isnan(first)] = 0  # for a row that had the feature, and another category

        if old_kind == NUMBER and is_code(column):
            is_given = ~np.isnan(first)
            numbers, inverse = np.unique(first[is_given], return_inverse=True)
            codes = [code_of(number_as_category(number, form)) for number in numbers.tolist()]
            out[is_given] = np.array([code[column[1]] for code in codes])[inverse]
        elif old_kind == NUMBER and kind == CATEGORY:
            out[first == number_in(column[1], form)] = 1
        elif old_kind == CATEGORY and (is_code(column) or kind == NUMBER):
            for place in old_places:
                if not is_code(self.old[place]):
                    category = self.old[place][1]
                    out[old[..., place] == 1] = _cell_for(category, column, form)


def _cell_for(category: str, column: Column, form: Form) -> float:
    """Return what a category puts in a column of a code, or in that of a number."""
    return code_of(category)[column[1]] if is_code(column) else number_in(category, form)
