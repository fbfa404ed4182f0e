"""Which column each feature and category has, as features come and go."""

import math
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import are_distinct, is_flag, require
from .._base.component import Component, Sizes, part, plain
from .._kernels.state import Floats
from . import times, values
from .columns import Cells, Column, Layout, by_feature, column_kind, is_given, is_number, number_in
from .frames import ArrayRow, SparseRow, is_count
from .landmarks import LANDMARK, Landmarks
from .quick import QuickReader
from .values import CATEGORY, NUMBER, TEXT, TIME, VECTOR, Stray, kind_of

MOST_CATEGORIES = 64
OTHER = values.Category("(other)")  # stands for any category that has no column
_WAITING_ROOM = 256


def _are_columns(saved: Any) -> bool:
    def is_column(column: Any) -> bool:
        shape = list(map(type, column[1:])) if type(column) is tuple and column else None
        return shape in ([], [str], [int, int]) or (shape == [int, str] and column[2] == TIME)

    return are_distinct(saved) and all(map(is_column, saved))


def _are_strays(saved: Any) -> bool:
    are_lists = type(saved) is dict and all(type(texts) is list for texts in saved.values())
    return are_lists and all(type(text) is str for texts in saved.values() for text in texts)


def columns_for(name: Hashable, cell: Any) -> list[Column]:
    """Return the columns that a cell needs."""
    kind = kind_of(cell)
    if kind == VECTOR:
        return [(name, i, len(cell)) for i in range(len(cell))]
    if kind == TIME:
        return [(name, i, TIME) for i in range(len(times.PARTS))]
    return [(name,) if kind == NUMBER else (name, cell)]


def decoded(columns: Sequence[Column], zeros: Collection[Hashable], row: Floats) -> Cells:
    """Return the features of a stored row, without those that a missing key would stand for."""
    cells: Cells = {}
    others: Cells = {}
    for place, (column, value) in enumerate(zip(columns, row.tolist(), strict=True)):
        name = column[0]
        if len(column) == 1:
            if value != 0 if name in zeros else value == value:
                cells[name] = value
        elif len(column) == 2:
            if value == 1:
                cells[name] = column[1]
            elif value == 0 and name not in zeros:
                others[name] = OTHER
        elif column[1:] == (0, TIME) and value == value:
            cells[name] = times.from_columns(row[place : place + len(times.PARTS)].tolist())
        elif column[1] == 0 and column[2] != TIME and name != LANDMARK:
            vector = row[place : place + column[2]].astype(float)
            cells |= {} if np.isnan(vector).all() else {name: vector}
    return cells | {name: other for name, other in others.items() if name not in cells}


class Schema(Component):
    """The columns of a model, and the conversion of rows to them."""

    columns: list[Column] = plain([], _are_columns)
    warned: list[Hashable] = plain([], are_distinct)
    # Kinds.
    pinned: list[Hashable] = plain([], are_distinct)  # that came from a categorical column
    strays: dict[Hashable, list[str]] = plain({}, _are_strays)  # values that were read as gaps
    merged: list[Hashable] = plain([], are_distinct)  # in which "007" and "7" are one category
    without_none: list[Hashable] = plain([], are_distinct)  # "None" is a gap, as in format 2
    # Features whose new categories must come twice to get a column, and those that came once.
    wary: list[Hashable] = plain([], are_distinct)
    waiting: list[Column] = plain([], _are_columns)
    # Keys that are left out.
    zeros: list[Hashable] = plain([], are_distinct)  # features whose absence means zero
    unjudged: list[Hashable] = plain([], are_distinct)  # those for which that may yet change
    has_terms = plain(False, is_flag)  # whether counts without a column are terms,
    has_amounts = plain(False, is_flag)  # and all other numbers too
    matrix_width = plain(0, lambda width: type(width) is int)  # of the first sparse matrix

    landmarks: Landmarks = part(Landmarks)

    def __init__(self, declared: Mapping[Hashable, str], absent: str) -> None:
        super().__init__()
        self.declared, self.absent = declared, absent
        self.asked_for: set[Hashable] = set()  # unknown names in queries that have had a warning
        self._index()

    def _restored(self, sizes: Sizes) -> None:
        self._index()
        shape = len(self.places.get(LANDMARK, ())), len(self.columns)
        require(self.landmarks.rows.shape == shape, "the landmarks have other columns")
        for name, places in self.places.items():
            own = [self.columns[place] for place in places]
            kind = column_kind(own[0])
            is_mixed = {*map(column_kind, own), self.declared.get(name, kind)} != {kind}
            require(not is_mixed, "a feature is of two kinds, such as numeric and nominal")
            if name in self.spans:
                length = own[0][2]
                size = len(times.PARTS) if length == TIME else min(length, len(own) + 1)
                whole = [(name, i, length) for i in range(size)]
                require(self.columns[self.spans[name]] == whole, "a vector lacks some coordinates")
        require(self.places.keys() - self.spans.keys() >= {*self.zeros}, "a zero has no column")

    def _index(self) -> None:
        self.places = by_feature(self.columns)
        self.kinds = {name: column_kind(self.columns[own[0]]) for name, own in self.places.items()}
        self.numbers: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[str, int]] = {}
        self.spans: dict[Hashable, slice] = {}  # of vectors and times
        for name, own in self.places.items():
            if self.kinds[name] == NUMBER:
                self.numbers[name] = own[0]
            elif self.kinds[name] == CATEGORY:
                self.categories[name] = {self.columns[place][-1]: place for place in own}
            else:
                self.spans[name] = slice(own[0], own[0] + len(own))
        self.kinds.pop(LANDMARK, None)  # which is no feature of the user's
        self.zero_set, self._unjudged = frozenset(self.zeros), frozenset(self.unjudged)
        self._empty = [0.0 if c[0] in self.zero_set else math.nan for c in self.columns]
        self._sparse_empty = [0.0 if self.may_be_zero(c[0]) else math.nan for c in self.columns]
        self.quick = QuickReader(self, self._empty, self._unjudged)

    def __contains__(self, name: Hashable) -> bool:
        return name in self.places

    @property
    def n_features(self) -> int:
        """The number of features, where a nominal one counts once and a vector by its length."""
        return len(self.columns) - sum(len(places) - 1 for places in self.categories.values())

    @property
    def is_sparse(self) -> bool:
        """Whether the absence of some feature means zero."""
        return self.has_terms or bool(self.zeros)

    def may_be_zero(self, name: Hashable) -> bool:
        """Tell whether a feature is a number, or a flag that has only been true."""
        return name in self.numbers or self.categories.get(name, {}).keys() == {"True"}

    def user_kinds(self) -> dict[Hashable, str]:
        """Return the kind of each feature that has columns, or was declared."""
        pairs = (name for name in self.kinds if type(name) is tuple and len(name) == 2)
        compared = [name for name in pairs if name[1] in values.TEXT_MEASURES]  # by a matcher
        found = {name: kind for name, kind in self.kinds.items() if name not in compared}
        return found | {field: TEXT for field, _ in compared} | dict(self.declared)

    def vector(self, cells: Cells) -> list[float]:
        """Return a row's columns. Unknown features are left out; an unknown category is zeros."""
        row = (self._sparse_empty if type(cells) is SparseRow else self._empty)[:]
        for name, value in cells.items():
            if name in self.numbers:  # a stored item may be from before the kind changed
                is_text = isinstance(value, str)
                number = value if isinstance(value, float) else math.nan
                row[self.numbers[name]] = number_in(value) if is_text else number
            elif name in self.categories:
                found = value if isinstance(value, str) else values.category(value)
                for category, place in self.categories[name].items():
                    row[place] = category == found if is_given(value) else math.nan
            elif name in self.spans and kind_of(value) == self.kinds.get(name):
                own = times.columns(value) if self.kinds[name] == TIME else value.tolist()
                if len(own) == len(self.places[name]):
                    row[self.spans[name]] = own
        return self.lifted(np.array([row], float))[0].tolist() if LANDMARK in self else row

    def lifted(self, rows: Floats) -> Floats:
        """Fill in the columns that follow from the landmarks, if there are any."""
        if LANDMARK in self and rows.size:
            flat = rows.reshape(-1, rows.shape[-1])
            flat[:, self.spans[LANDMARK]] = self.landmarks.features(flat)
        return rows

    def terms(self, cells: Cells) -> dict[Hashable, float]:
        """Return the values of a row's terms that are not zero."""
        free = (name for name, v in cells.items() if is_number(v) and v and name not in self)
        return {name: cells[name] for name in free if self._is_term(cells, name)}

    def sparse_cells(self, cells: Cells) -> Cells:
        """Return what a row's columns cannot hold: its terms, and categories that have none."""
        others: Cells = {}
        for name, places in self.categories.items():
            value = values.category(cells[name]) if is_number(cells.get(name)) else cells.get(name)
            if isinstance(value, str) and value not in places and value != OTHER:
                others[name] = value
        return self.terms(cells) | others if self.has_terms else others

    def _is_term(self, cells: Cells, name: Hashable) -> bool:
        """Tell whether a number without a column is a term's. Else it is a new measurement."""
        if not self.has_terms or name in self.declared:
            return False
        is_sure = self.absent == "zero" or self.has_amounts or type(cells) is SparseRow
        return is_sure or is_count(cells[name], len(cells))

    def cells(self, row: Floats) -> Cells:
        """Return the features of a stored row."""
        return decoded(self.columns, self.zero_set, row)

    def unknown(self, cells: Cells) -> list[Column]:
        """Return the columns that a row needs and does not find."""
        columns: list[Column] = []
        for name, value in cells.items():
            if not is_given(value):  # terms are never gaps, and an array's order should hold
                is_wanted = self.has_terms or type(cells) is ArrayRow
                if is_wanted and name not in self and name not in self.declared:
                    columns.append((name,))
            elif isinstance(value, str):
                if value not in self.categories.get(name, ()) and value != OTHER:
                    columns.append((name, value))
            elif name in self:
                is_resized = isinstance(value, np.ndarray) and len(value) != len(self.places[name])
                if is_resized or kind_of(value) != self.kinds[name]:
                    columns += columns_for(name, value)
            elif not (isinstance(value, float) and self._is_term(cells, name)):
                columns += columns_for(name, value)
        return columns

    def left_out(self, names: Iterable[Hashable]) -> frozenset[Hashable]:
        """Return the features that a row with these keys leaves out, and that are unjudged."""
        return self._unjudged.difference(names)

    def is_plain(self, cells: Cells) -> bool:
        """Tell whether a row has nothing to note, and leaves out nothing that must be judged."""
        is_odd = Stray in map(type, cells.values())
        is_odd |= not self.matrix_width and bool(getattr(cells, "width", 0))
        return not (is_odd or self.left_out(cells))

    def fits(self, cells: Cells) -> bool:
        """Tell whether a row can be learned with the schema as it is."""
        return self.is_plain(cells) and not self.unknown(cells)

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

    def is_first_warning(self, name: Hashable) -> bool:
        """Tell whether a feature has had no warning, and note that it now gets one."""
        is_first = name not in self.warned
        self.warned = [*self.warned, name] if is_first else self.warned
        return is_first

    def must_wait(self, columns: Sequence[Column]) -> bool:
        """Tell whether some columns are all categories that must come again. If so, note them."""
        if not all(len(c) == 2 and c[0] in self.wary and c not in self.waiting for c in columns):
            return False
        self.waiting = [*self.waiting[len(columns) - _WAITING_ROOM :], *dict.fromkeys(columns)]
        return True

    def note(self, members: Sequence[Cells]) -> None:
        """Note the rows' stray values, their declared categories, and a matrix's width."""
        for cells in members:
            self.matrix_width = self.matrix_width or getattr(cells, "width", 0)
            for name, value in cells.items():
                if type(value) is Stray:
                    earlier = self.strays.get(name, [])[1 - MOST_CATEGORIES :]
                    self.strays = self.strays | {name: [*earlier, value.text]}
                elif type(value) is values.Category and name not in (*self.pinned, *self.declared):
                    self.pinned = [*self.pinned, name]

    def update(self, **fields: Any) -> None:
        """Replace some fields."""
        vars(self).update(fields)
        self._index()

    def change(self, retired: Iterable[int], new: Sequence[Column], zeros: Any = None) -> Layout:
        """Drop the columns at `retired`, append `new`, and take the features that are `zeros`."""
        old, kept = self.columns, np.delete(np.arange(len(self.columns)), list(retired))
        new = [(c[0], str(c[1])) if len(c) == 2 else c for c in new]
        before, numbers, kinds_before = self.zero_set, self.numbers, self.kinds
        self.update(columns=[old[place] for place in kept] + new)
        born = [c[0] for c in new if self.absent != "missing" and c[0] not in kinds_before]
        same = {name for name, kind in self.kinds.items() if kinds_before.get(name, kind) == kind}

        def among(known: Container[Hashable], *names: Hashable) -> list[Hashable]:
            return [name for name in dict.fromkeys(names) if name in known]

        optional = set(filter(self.may_be_zero, same))
        self.update(
            zeros=among(optional, *(self.zeros if zeros is None else zeros)),
            unjudged=among(optional, *self.unjudged, *born),
            merged=among(self.categories, *self.merged, *numbers),
            strays={name: texts for name, texts in self.strays.items() if name in self.kinds},
            warned=among({*self.places, *self.declared}, *self.warned),
            pinned=among(self.categories, *self.pinned),
            without_none=among(self.categories, *self.without_none),
            wary=among(self.categories, *self.wary),
        )
        layout = Layout(old, self.columns)
        layout.zeroed = [self.places[name][0] for name in self.zero_set - before]
        layout.blanked = [self.places[name][0] for name in optional & before - self.zero_set]
        self.reshape(layout)
        return layout
