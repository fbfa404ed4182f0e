"""Which column each feature and category has, as features come and go."""

import math
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import are_distinct, is_flag, require
from .._base.component import Component, Sizes, part, plain
from .._kernels.state import Floats
from . import times, values
from .columns import (
    Cells,
    Column,
    Layout,
    are_columns,
    by_feature,
    column_kind,
    is_given,
    is_number,
    number_in,
)
from .frames import ArrayRow, SparseRow, is_count, matrix_width_of
from .landmarks import LANDMARK, Landmarks
from .quick import QuickReader
from .values import CATEGORY, NUMBER, TEXT, TIME, Stray, kind_of

MOST_CATEGORIES = 64  # columns of one feature
OTHER = values.Category("(other)")  # stands for any category that has no column
# Bounds on memory.
_MOST_WAITING = 256
_MOST_STRAYS = 64  # of one feature


def columns_for(name: Hashable, cell: Any) -> list[Column]:
    """Return the columns that a cell needs."""
    kind = kind_of(cell)
    if kind == NUMBER:
        return [(name,)]
    if kind == CATEGORY:
        return [(name, cell)]
    if kind == TIME:
        return [(name, position, TIME) for position in range(len(times.PARTS))]
    return [(name, position, len(cell)) for position in range(len(cell))]


def decoded(columns: Sequence[Column], zeros: Collection[Hashable], row: Floats) -> Cells:
    """Return the features of a stored row, without those that a missing key would stand for.

    That is a zero for the features in `zeros`, and a gap for the rest.
    """
    cells: Cells = {}
    nominal = []  # the nominal features that the row has, whatever their category is
    for place, (column, value) in enumerate(zip(columns, row.tolist(), strict=True)):
        name = column[0]
        kind = column_kind(column)
        if kind == NUMBER:
            is_implied = value == 0 if name in zeros else math.isnan(value)
            if not is_implied:
                cells[name] = value
        elif kind == CATEGORY:
            if value == 1:
                cells[name] = column[1]
            elif value == 0 and name not in zeros:
                nominal.append(name)
        elif column[1] > 0:  # a time or a vector is read whole, at its first column
            continue
        elif kind == TIME:
            if not math.isnan(value):
                cells[name] = times.from_columns(row[place : place + len(times.PARTS)].tolist())
        elif name != LANDMARK:
            vector = row[place : place + column[2]].astype(float)
            if not np.isnan(vector).all():
                cells[name] = vector
    for name in nominal:
        cells.setdefault(name, OTHER)
    return cells


def _are_texts_by_name(saved: object) -> bool:
    if type(saved) is not dict or not all(type(texts) is list for texts in saved.values()):
        return False
    return all(type(text) is str for texts in saved.values() for text in texts)


def is_comparison(name: Hashable) -> bool:
    """Tell whether a feature is (field, measure), which a matcher makes of two texts."""
    return type(name) is tuple and len(name) == 2 and name[1] in values.TEXT_MEASURES


def _among(known: Container[Hashable], names: Iterable[Hashable]) -> list[Hashable]:
    """Return the names that are known, once each and in their order."""
    return [name for name in dict.fromkeys(names) if name in known]


class Schema(Component):
    """The columns of a model, and the conversion of rows to them.

    Args:
        declared: The kinds that the user gave, by feature.
        absent: What a key that is left out means: "missing", "zero", or "auto" to infer it.

    Attributes:
        places: The places of each feature's columns.
        kinds: The kind of each feature that has columns.
        numbers: The place of each numeric feature.
        categories: The place of each category, by nominal feature.
        spans: The places of each vector and time, as a slice.
        zero_set: The `zeros`, as a set.
        spelling: How categories are read: `merged` and `without_none` together.
        quick: The reader for rows that fit these columns.
    """

    columns: list[Column] = plain([], are_columns)
    warned: list[Hashable] = plain([], are_distinct)  # features that have had their one warning

    # Features that came from a categorical column, and so stay nominal whatever they hold.
    pinned: list[Hashable] = plain([], are_distinct)
    # Each feature's latest values of another kind. They were read as gaps, and may yet change it.
    strays: dict[Hashable, list[str]] = plain({}, _are_texts_by_name)
    # Nominal features that began as numbers, so that "007" and "7" are one category.
    merged: list[Hashable] = plain([], are_distinct)
    # Nominal features in which "None" is a gap, as it was in format 2.
    without_none: list[Hashable] = plain([], are_distinct)
    # Features that look like ids or have run out of columns. A new category of theirs must come
    # twice to get a column, and is `waiting` after the first time.
    wary: list[Hashable] = plain([], are_distinct)
    waiting: list[Column] = plain([], are_columns)

    # Features whose absence means zero, and those for which that is yet to be decided.
    zeros: list[Hashable] = plain([], are_distinct)
    unjudged: list[Hashable] = plain([], are_distinct)
    # Whether counts without a column are terms, and whether all other numbers are too.
    has_terms = plain(False, is_flag)
    has_amounts = plain(False, is_flag)
    matrix_width = plain(0, lambda width: type(width) is int)  # of the first sparse matrix

    landmarks: Landmarks = part(Landmarks)

    def __init__(self, declared: Mapping[Hashable, str], absent: str) -> None:
        super().__init__()
        self.declared = declared
        self.absent = absent
        self.asked_for: set[Hashable] = set()  # what queries have had a warning about
        self._index()

    def _restored(self, sizes: Sizes) -> None:
        self._index()
        landmarks_shape = (len(self.places.get(LANDMARK, ())), len(self.columns))
        require(self.landmarks.rows.shape == landmarks_shape, "the landmarks have other columns")
        for name in self.places:
            self._check_feature(name)
        may_be_zeros = self.places.keys() - self.spans.keys()
        require(may_be_zeros.issuperset(self.zeros), "a zero has no column")

    def _check_feature(self, name: Hashable) -> None:
        """Refuse a restored feature whose columns do not belong together."""
        columns = [self.columns[place] for place in self.places[name]]
        kinds = set(map(column_kind, columns))
        if name in self.declared:
            kinds.add(self.declared[name])
        require(len(kinds) == 1, "a feature is of two kinds, such as numeric and nominal")
        if name in self.spans:
            length = columns[0][2]
            # A damaged file may claim any length, and one column too many is enough to show that.
            size = len(times.PARTS) if length == TIME else min(length, len(columns) + 1)
            expected = [(name, position, length) for position in range(size)]
            require(self.columns[self.spans[name]] == expected, "a vector lacks some coordinates")

    def _index(self) -> None:
        """Derive the attributes that are not saved."""
        self.places = by_feature(self.columns)
        self.kinds: dict[Hashable, str] = {}
        self.numbers: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[str, int]] = {}
        self.spans: dict[Hashable, slice] = {}
        for name, places in self.places.items():
            first = places[0]
            kind = column_kind(self.columns[first])
            self.kinds[name] = kind
            if kind == NUMBER:
                self.numbers[name] = first
            elif kind == CATEGORY:
                self.categories[name] = {self.columns[place][-1]: place for place in places}
            else:
                self.spans[name] = slice(first, first + len(places))
        self.kinds.pop(LANDMARK, None)  # which is no feature of the user's

        self.zero_set = frozenset(self.zeros)
        self.spelling = values.Spelling(self.merged, self.without_none)
        self._unjudged = frozenset(self.unjudged)
        # The columns of a row that has no keys, and of such a row if it is known to be sparse.
        names = [column[0] for column in self.columns]
        self._empty = [0.0 if name in self.zero_set else math.nan for name in names]
        self._sparse_empty = [0.0 if self.may_be_zero(name) else math.nan for name in names]
        self.quick = QuickReader(self, self._empty, self._unjudged)

    # What it has

    def __contains__(self, name: Hashable) -> bool:
        return name in self.places

    @property
    def n_features(self) -> int:
        """The number of features, where a nominal one counts once and a vector by its length."""
        return len(self.columns) - self._n_further_categories()

    def _n_further_categories(self) -> int:
        """Return the number of categories that have a column, beyond each feature's first."""
        return sum(len(places) - 1 for places in self.categories.values())

    @property
    def is_sparse(self) -> bool:
        """Whether the absence of some feature means zero."""
        return self.has_terms or bool(self.zeros)

    def may_be_zero(self, name: Hashable) -> bool:
        """Tell whether a feature is a number, or a flag that has only been true."""
        return name in self.numbers or self.categories.get(name, {}).keys() == {"True"}

    def user_kinds(self) -> dict[Hashable, str]:
        """Return the kind of each feature that has columns, or was declared."""
        kinds = {}
        text_fields = {}
        name: Any
        for name, kind in self.kinds.items():
            if is_comparison(name):
                text_fields[name[0]] = TEXT
            else:
                kinds[name] = kind
        return kinds | text_fields | dict(self.declared)

    # From rows to columns, and back

    def vector(self, cells: Cells) -> list[float]:
        """Return a row's columns. Unknown features are left out; an unknown category is zeros.

        A cell may be of another kind than its feature, if it was stored before that changed.
        """
        empty = self._sparse_empty if type(cells) is SparseRow else self._empty
        row = empty[:]
        for name, value in cells.items():
            if name in self.numbers:
                if not isinstance(value, float):
                    value = number_in(value) if isinstance(value, str) else math.nan
                row[self.numbers[name]] = value
            elif name in self.categories:
                self._write_category(name, value, row)
            elif name in self.spans:
                self._write_span(name, value, row)
        if LANDMARK in self:
            return self.lifted(np.array([row], float))[0].tolist()
        return row

    def _write_category(self, name: Hashable, cell: object, row: list[float]) -> None:
        places = self.categories[name]
        if not is_given(cell):
            for place in places.values():
                row[place] = math.nan
            return
        for place in places.values():
            row[place] = 0.0
        category = cell if isinstance(cell, str) else values.category(cell)
        if category in places:
            row[places[category]] = 1.0

    def _write_span(self, name: Hashable, cell: Any, row: list[float]) -> None:
        kind = kind_of(cell)
        if kind != self.kinds.get(name):
            return
        coordinates = times.columns(cell) if kind == TIME else cell.tolist()
        if len(coordinates) == len(self.places[name]):
            row[self.spans[name]] = coordinates

    def lifted(self, rows: Floats) -> Floats:
        """Fill in the columns that follow from the landmarks, if there are any."""
        if LANDMARK in self and rows.size:
            flat = rows.reshape(-1, rows.shape[-1])
            flat[:, self.spans[LANDMARK]] = self.landmarks.features(flat)
        return rows

    def terms(self, cells: Cells) -> dict[Hashable, float]:
        """Return the values of a row's terms that are not zero."""
        return {
            name: value
            for name, value in cells.items()
            if is_number(value) and value != 0 and name not in self and self._is_term(cells, name)
        }

    def _is_term(self, cells: Cells, name: Hashable) -> bool:
        """Tell whether a number without a column is a term's. Else it is a new measurement."""
        if not self.has_terms or name in self.declared:
            return False
        if self.absent == "zero" or self.has_amounts or type(cells) is SparseRow:
            return True
        return is_count(cells[name], len(cells))

    def sparse_cells(self, cells: Cells) -> Cells:
        """Return what a row's columns cannot hold: its terms, and categories that have none."""
        sparse: Cells = self.terms(cells) if self.has_terms else {}
        for name, places in self.categories.items():
            value = cells.get(name)
            if is_number(value):
                value = values.category(value)
            if isinstance(value, str) and value not in places and value != OTHER:
                sparse[name] = value
        return sparse

    def cells(self, row: Floats) -> Cells:
        """Return the features of a stored row."""
        return decoded(self.columns, self.zero_set, row)

    # Whether a row fits

    def unknown(self, cells: Cells) -> list[Column]:
        """Return the columns that a row needs and does not find."""
        # A gap needs none, except to keep an array's order, or to mark a feature as no term.
        do_gaps_count = self.has_terms or type(cells) is ArrayRow
        columns: list[Column] = []
        for name, value in cells.items():
            if not is_given(value):
                if do_gaps_count and name not in self and name not in self.declared:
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
        """Return the `unjudged` features that a row with these keys leaves out."""
        return self._unjudged.difference(names)

    def is_plain(self, cells: Cells) -> bool:
        """Tell whether a row has nothing to `note`, and leaves out nothing that must be judged."""
        if Stray in map(type, cells.values()):
            return False
        if not self.matrix_width and matrix_width_of(cells):
            return False
        return not self.left_out(cells)

    def fits(self, cells: Cells) -> bool:
        """Tell whether a row can be learned with the schema as it is."""
        return self.is_plain(cells) and not self.unknown(cells)

    def crowded(self, new: Sequence[Column], room: int) -> list[Column]:
        """Return the categories among `new` for which there is no column.

        A feature's first category always gets one. `room` is for all the others together.
        """
        sizes = {name: len(categories) for name, categories in self.categories.items()}
        room -= self._n_further_categories()
        refused = []
        for column in new:
            if column_kind(column) != CATEGORY:
                continue
            name = column[0]
            if name not in sizes:
                sizes[name] = 1
            elif sizes[name] < MOST_CATEGORIES and room > 0:
                sizes[name] += 1
                room -= 1
            else:
                refused.append(column)
        return refused

    # Changes

    def is_first_warning(self, name: Hashable) -> bool:
        """Tell whether a feature has had no warning, and note that it now gets one."""
        if name in self.warned:
            return False
        self.warned = [*self.warned, name]
        return True

    def must_wait(self, columns: Sequence[Column]) -> bool:
        """Tell whether some columns are all categories that must come again. If so, note them."""
        for column in columns:
            needs_two_sightings = column_kind(column) == CATEGORY and column[0] in self.wary
            if not needs_two_sightings or column in self.waiting:
                return False
        latest = self.waiting[len(columns) - _MOST_WAITING :]
        self.waiting = [*latest, *dict.fromkeys(columns)]
        return True

    def note(self, members: Sequence[Cells]) -> None:
        """Note the rows' stray values, their declared categories, and a matrix's width."""
        for cells in members:
            if not self.matrix_width:
                self.matrix_width = matrix_width_of(cells)
            for name, value in cells.items():
                if type(value) is Stray:
                    texts = [*self.strays.get(name, []), value.text]
                    self.strays = self.strays | {name: texts[-_MOST_STRAYS:]}
                elif type(value) is values.Category and name not in (*self.pinned, *self.declared):
                    self.pinned = [*self.pinned, name]

    def update(self, **fields: Any) -> None:
        """Replace some fields, and all that follows from them."""
        vars(self).update(fields)
        self._index()

    def change(
        self,
        retired: Iterable[int],
        new: Sequence[Column],
        zeros: Iterable[Hashable] | None = None,
    ) -> Layout:
        """Drop the columns at `retired`, append `new`, and take the features that are `zeros`."""
        old_columns = self.columns
        old_kinds = self.kinds
        old_numbers = self.numbers
        old_zeros = self.zero_set
        dropped = set(retired)
        kept = [column for place, column in enumerate(old_columns) if place not in dropped]
        self.update(columns=kept + [_as_saved(column) for column in new])

        # Absence can mean zero only for a number or a flag that has not just changed its kind.
        optional = {
            name
            for name, kind in self.kinds.items()
            if old_kinds.get(name, kind) == kind and self.may_be_zero(name)
        }
        unjudged = list(self.unjudged)
        if self.absent != "missing":
            unjudged += [column[0] for column in new if column[0] not in old_kinds]
        self.update(
            zeros=_among(optional, self.zeros if zeros is None else zeros),
            unjudged=_among(optional, unjudged),
            merged=_among(self.categories, [*self.merged, *old_numbers]),
            strays={name: texts for name, texts in self.strays.items() if name in self.kinds},
            warned=_among({*self.places, *self.declared}, self.warned),
            pinned=_among(self.categories, self.pinned),
            without_none=_among(self.categories, self.without_none),
            wary=_among(self.categories, self.wary),
        )

        layout = Layout(old_columns, self.columns)
        layout.zeroed = [self.places[name][0] for name in self.zero_set - old_zeros]
        layout.blanked = [self.places[name][0] for name in optional & (old_zeros - self.zero_set)]
        self.reshape(layout)
        return layout


def _as_saved(column: Column) -> Column:
    """Return a column whose category, if it has one, is plain text and no `Category`."""
    if column_kind(column) == CATEGORY:
        return (column[0], str(column[1]))
    return column
