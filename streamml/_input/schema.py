"""Which column each feature and category has, as features come and go."""

import math
import warnings
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .._base.component import Component, Sizes, are_distinct, is_flag, plain, require
from .._kernels.state import Floats
from . import values as _values
from .columns import Cells, Column, Layout, is_given, is_number
from .quick import QuickReader
from .sparse import SparseRow, is_count

MOST_CATEGORIES = 64
OTHER = _values.Category("(other)")  # stands for any category that has no column
_WAITING_ROOM = 256


def _is_column(column: Any) -> bool:
    kinds = list(map(type, column[1:])) if type(column) is tuple and column else None
    return kinds in ([], [str], [int, int])


def _are_columns(saved: Any) -> bool:
    return are_distinct(saved) and all(map(_is_column, saved))


def _are_widths(saved: Any) -> bool:
    return type(saved) is dict and all(
        type(width) is int and 0 <= width <= _values.LONGEST_TEXT for width in saved.values()
    )


def decoded(columns: Sequence[Column], zeros: Collection[Hashable], row: Floats) -> Cells:
    """Return the features of a stored row, without those that a missing key would stand for."""
    cells: Cells = {}
    nominal: Cells = {}
    for place, (column, value) in enumerate(zip(columns, row.tolist(), strict=True)):
        name = column[0]
        if len(column) == 1:
            if value != 0 if name in zeros else value == value:
                cells[name] = value
        elif len(column) == 2:
            if value == 1:
                cells[name] = column[1]
            elif value == 0:
                nominal[name] = OTHER
        elif column[1] == 0 and not np.isnan(vector := row[place : place + column[2]]).all():
            cells[name] = vector.astype(float)
    return cells | {name: OTHER for name in nominal if name not in cells}


class Schema(Component):
    """The columns of a model, and the conversion of rows to them."""

    columns: list[Column] = plain([], _are_columns)
    waiting: list[Column] = plain([], _are_columns)  # categories without room, that were seen once
    warned: list[Hashable] = plain([], are_distinct)
    zeros: list[Hashable] = plain([], are_distinct)  # numeric features whose absence means zero
    unjudged: list[Hashable] = plain([], are_distinct)  # those that no row has left out yet
    # Features that began as whole numbers in text, and the width to which zeros padded them.
    text_widths: dict[Hashable, int] = plain({}, _are_widths)
    has_terms = plain(False, is_flag)  # whether numeric features without a column are terms
    merges_codes = plain(False, is_flag)  # whether "007" and "7" are one category, as in format 1

    def __init__(self, nominal: Iterable[Hashable] = (), absent: str = "missing") -> None:
        super().__init__()
        self.forced, self.absent = list(nominal), absent
        self._index()

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        self._index()
        kinds = len(self.numbers) + len(self.categories) + len(self.vectors)
        is_nominal = [self.nominal[name] for name in self.numbers]
        is_mixed = any(is_nominal) or kinds > len({column[0] for column in self.columns})
        require(not is_mixed, "a feature is of two kinds, such as numeric and nominal")
        require(self.numbers.keys() >= {*self.zeros, *self.unjudged}, "a zero has no column")
        coordinates = [column for column in self.columns if len(column) == 3]
        spans = [column for span in self.vectors.values() for column in self.columns[span]]
        is_whole = coordinates == spans and all(
            column == (name, i, span.stop - span.start)
            for name, span in self.vectors.items()
            for i, column in enumerate(self.columns[span])
        )
        is_whole &= all(span.stop <= len(self.columns) for span in self.vectors.values())
        require(is_whole, "a vector lacks some coordinates")
        sizes["d"] = len(self.columns)

    def _index(self) -> None:
        self.numbers: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[str, int]] = {}
        self.vectors: dict[Hashable, slice] = {}
        for position, column in enumerate(self.columns):
            if len(column) == 1:
                self.numbers[column[0]] = position
            elif len(column) == 2:
                self.categories.setdefault(column[0], {})[column[1]] = position
            elif column[1] == 0:
                self.vectors[column[0]] = slice(position, position + column[2])
        self.nominal = dict.fromkeys(self.numbers, False)
        self.nominal.update(dict.fromkeys([*self.categories, *self.forced], True))
        self.zero_set, self._unjudged_set = frozenset(self.zeros), frozenset(self.unjudged)
        self._empty = [0.0 if c[0] in self.zero_set else math.nan for c in self.columns]
        self._sparse_empty = [0.0 if len(c) == 1 else math.nan for c in self.columns]
        self.quick = QuickReader(
            self._empty, self.numbers, self.categories, self._unjudged_set, self.has_terms
        )

    def __contains__(self, name: Hashable) -> bool:
        return name in self.numbers or name in self.categories or name in self.vectors

    @property
    def n_features(self) -> int:
        """The number of features, where a nominal one counts once and a vector by its length."""
        return len(self.columns) - sum(len(places) - 1 for places in self.categories.values())

    @property
    def is_sparse(self) -> bool:
        """Whether the absence of some feature means zero."""
        return self.has_terms or bool(self.zeros)

    def vector(self, cells: Cells) -> list[float]:
        """Return a row's columns. Unknown features are left out; an unknown category is zeros."""
        row = (self._sparse_empty if type(cells) is SparseRow else self._empty)[:]
        for name, value in cells.items():
            if name in self.numbers:  # a word that is about to make it nominal counts as a gap
                row[self.numbers[name]] = value if isinstance(value, float) else math.nan
            elif name in self.categories and is_given(value):
                found = value if isinstance(value, str) else self.code(name, value)
                for category, position in self.categories[name].items():
                    row[position] = category == found
            elif name in self.vectors and is_given(value):
                row[self.vectors[name]] = value.tolist()
        return row

    def code(self, name: Hashable, number: float) -> str:
        """Return the category of a number that was stored before its feature proved nominal."""
        return _values.category(number).zfill(self.text_widths.get(name, 0))

    def terms(self, cells: Cells) -> dict[Hashable, float]:
        """Return the values of a row's terms that are not zero."""
        return {
            name: value
            for name, value in cells.items()
            if is_number(value) and value and name not in self and self._is_term(cells, value)
        }

    def leftovers(self, cells: Cells) -> Cells:
        """Return what a row's columns cannot hold: its terms, and categories that have none."""
        others: Cells = {}
        for name, places in self.categories.items():
            value = cells.get(name)
            value = self.code(name, value) if isinstance(value, float) and value == value else value
            if isinstance(value, str) and value not in places and value != OTHER:
                others[name] = value
        return self.terms(cells) | others if self.has_terms else others

    def _is_term(self, cells: Cells, value: float) -> bool:
        """Tell whether a number without a column is a term's. Else it is a new measurement."""
        is_sure = self.absent == "zero" or type(cells) is SparseRow
        return self.has_terms and (is_sure or not value or is_count(value))

    def cells(self, row: Floats) -> Cells:
        """Return the features of a stored row."""
        return decoded(self.columns, self.zero_set, row)

    def by_feature(self) -> dict[Hashable, list[int]]:
        """Return the columns of each feature."""
        places: dict[Hashable, list[int]] = {}
        for place, column in enumerate(self.columns):
            places.setdefault(column[0], []).append(place)
        return places

    def unknown(self, cells: Cells) -> list[Column]:
        """Return the columns that a row needs and does not find."""
        columns: list[Column] = []
        for name, value in cells.items():
            if isinstance(value, str):
                if value not in self.categories.get(name, ()) and value != OTHER:
                    columns.append((name, value))
            elif name in self or not is_given(value):
                continue
            elif not isinstance(value, float):
                columns += [(name, i, len(value)) for i in range(len(value))]
            elif not self._is_term(cells, value):
                columns.append((name,))
        return columns

    def left_out(self, names: Iterable[Hashable]) -> frozenset[Hashable]:
        """Return the features that a row with these keys is the first to leave out."""
        return self._unjudged_set.difference(names)

    def fits(self, cells: Cells) -> bool:
        """Tell whether a row can be learned with the columns as they are."""
        return not (self.left_out(cells) or self.unknown(cells))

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

    def warn_once(self, name: Hashable, message: str) -> None:
        """Warn about a feature, unless it has had a warning."""
        if self.is_first_warning(name):
            warnings.warn(f"feature {name!r} {message}", stacklevel=3)

    def is_first_warning(self, name: Hashable) -> bool:
        """Tell whether a feature has had no warning, and note that it now gets one."""
        is_first = name not in self.warned
        self.warned = [*self.warned, name] if is_first else self.warned
        return is_first

    def has_waited(self, column: Column) -> bool:
        """Tell whether a category without a column was seen lately, and note it if not."""
        if column in self.waiting:
            return True
        self.waiting = [*self.waiting[1 - _WAITING_ROOM :], column]
        return False

    def note_texts(self, members: Sequence[Cells]) -> None:
        """Note the new features whose first value is a whole number in text."""
        self.text_widths = self.text_widths | {
            name: len(value.text) * value.text.startswith("0")
            for cells in members
            for name, value in cells.items()
            if type(value) is _values.Spelled and name not in self
        }

    def open_terms(self) -> None:
        """Read numeric features without a column as terms, from now on."""
        self.has_terms = True
        self._index()

    def judge(self, names: Collection[Hashable]) -> None:
        """Note that the meaning of these features' absence is settled."""
        self.unjudged = [name for name in self.unjudged if name not in names]
        self._index()

    def change(
        self, retired: Iterable[int], new: Sequence[Column], zeros: Sequence[Hashable] = ()
    ) -> Layout:
        """Drop the columns at `retired`, append `new`, and read the absence of `zeros` as zero."""
        old, kept = self.columns, np.delete(np.arange(len(self.columns)), list(retired))
        self.columns = [old[position] for position in kept] + list(new)
        numeric = {column[0] for column in self.columns if len(column) == 1}
        names = {column[0] for column in self.columns}
        zeroed = dict.fromkeys(n for n in zeros if n in numeric and n not in self.zero_set)
        born = [column[0] for column in new if len(column) == 1 and self.absent != "missing"]
        self.zeros = [name for name in (*self.zeros, *zeroed) if name in numeric]
        self.unjudged = [name for name in (*self.unjudged, *born) if name in numeric]
        self.text_widths = {n: width for n, width in self.text_widths.items() if n in names}
        self._index()
        self.warned = [name for name in self.warned if self.nominal.get(name)]
        return Layout.between(old, kept, new, zeroed)
