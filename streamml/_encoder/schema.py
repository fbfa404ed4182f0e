"""Which column each feature and category has, as features come and go."""

import math
from collections.abc import Collection, Container, Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.checks import are_distinct, is_flag, require
from .._base.component import Component, Sizes, part, plain
from .._kernels.state import Floats
from . import forms, times, values
from .codes import CODE_WIDTH, Codebook, code_of
from .columns import (
    Cells,
    Column,
    Layout,
    are_columns,
    by_feature,
    code_columns,
    column_kind,
    is_code,
    is_given,
    is_number,
    natural_order,
)
from .forms import FORMED_TYPES, PLAIN, Form, Formed
from .frames import ArrayRow, FrameRow, SparseRow, is_count, matrix_width_of
from .landmarks import LANDMARK, Landmarks
from .quick import QuickReader
from .values import CATEGORY, NUMBER, TEXT, TIME, Stray, kind_of

_LOST = "(other)"  # shown for a category that an earlier format had no column for, and did not keep
_MOST_STRAYS = 64  # of one feature; a bound on memory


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


def decoded(
    columns: Sequence[Column],
    zeros: Collection[Hashable],
    row: Floats,
    zoned: Container[Hashable] = (),
) -> Cells:
    """Return the features of a stored row, without those that a missing key would stand for.

    That is a zero for the features in `zeros`, and a gap for the rest. The times of those in
    `zoned` get a zone. A category that has only a code is left out: see `Schema.cells`.
    """
    cells: Cells = {}
    for place, (column, value) in enumerate(zip(columns, row.tolist(), strict=True)):
        name = column[0]
        kind = column_kind(column)
        if kind == NUMBER:
            is_implied = value == 0 if name in zeros else math.isnan(value)
            if not is_implied:
                cells[name] = value
        elif kind == CATEGORY:
            if value == 1:  # which no coordinate of a code is
                cells[name] = column[1]
        elif column[1] > 0:  # a time or a vector is read whole, at its first column
            continue
        elif kind == TIME:
            if not math.isnan(value):
                parts = row[place : place + len(times.PARTS)].tolist()
                cells[name] = times.from_columns(parts, name in zoned)
        elif name != LANDMARK:
            vector = row[place : place + column[2]].astype(float)
            if not np.isnan(vector).all():
                cells[name] = vector
    return cells


def _are_forms_by_name(saved: object) -> bool:
    return type(saved) is dict and all(map(forms.is_sound, saved.values()))


def _are_texts(saved: object) -> bool:
    return type(saved) is list and all(type(text) is str for text in saved)


def _are_texts_by_name(saved: object) -> bool:
    return type(saved) is dict and all(map(_are_texts, saved.values()))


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
        coded: The places of each nominal feature's code, as a slice, if it has too many values for
            a column each.
        spans: The places of each vector and time, as a slice.
        zero_set: The `zeros`, as a set.
        zoned: The features whose times have a zone.
        quick: The reader for rows that fit these columns.
    """

    columns: list[Column] = plain([], are_columns)
    warned: list[Hashable] = plain([], are_distinct)  # features that have had their one warning

    # Features that came from a categorical column, and so stay nominal whatever they hold.
    pinned: list[Hashable] = plain([], are_distinct)
    # Each feature's latest values of another kind. They were read as gaps, and may yet change it.
    strays: dict[Hashable, list[str]] = plain({}, _are_texts_by_name)
    forms: dict[Hashable, Form] = plain({}, _are_forms_by_name)  # of those that are not plain
    codebook: Codebook = plain(Codebook(), _are_texts)  # a file has just the categories

    # Features whose absence means zero, and those for which that is yet to be decided.
    zeros: list[Hashable] = plain([], are_distinct)
    unjudged: list[Hashable] = plain([], are_distinct)
    # Whether counts without a column are terms, and whether all other numbers are too.
    has_terms = plain(False, is_flag)
    has_amounts = plain(False, is_flag)
    matrix_width = plain(0, lambda width: type(width) is int)  # of the first sparse matrix
    # The width that arrays may have, even though their last columns have been dropped.
    array_width = plain(0, lambda width: type(width) is int)
    # The names of the first frame, if they were not in the order that columns are given in.
    frame_order: list[Hashable] = plain([], are_distinct)

    landmarks: Landmarks = part(Landmarks)

    def __init__(self, declared: Mapping[Hashable, str], absent: str) -> None:
        super().__init__()
        self.declared = declared
        self.absent = absent
        self.asked_for: set[Hashable] = set()  # what queries have had a warning about
        self._index()

    def saved(self) -> dict[str, Any]:
        """Leave the codebook empty: only the holders of rows know which entries are in use."""
        saved_forms = {name: form.saved() for name, form in self.forms.items()}
        return super().saved() | {"forms": saved_forms, "codebook": []}

    def _restored(self, sizes: Sizes) -> None:
        saved: Any = vars(self).copy()
        self.forms = {name: forms.restored(form) for name, form in saved["forms"].items()}
        self.codebook = Codebook()
        self.codebook.note(saved["codebook"])
        self._index()
        landmarks_shape = (len(self.places.get(LANDMARK, ())), len(self.columns))
        require(self.landmarks.rows.shape == landmarks_shape, "the landmarks have other columns")
        for name in self.places:
            self._check_feature(name)
        may_be_zeros = self.places.keys() - self.spans.keys() - self.coded.keys()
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
        if name in self.coded:
            is_whole = self.columns[self.coded[name]] == code_columns(name)
            require(is_whole and sum(map(is_code, columns)) == CODE_WIDTH, "a code is not whole")

    def _index(self) -> None:
        """Derive the attributes that are not saved."""
        self.places = by_feature(self.columns)
        self.kinds: dict[Hashable, str] = {}
        self.numbers: dict[Hashable, int] = {}
        self.categories: dict[Hashable, dict[str, int]] = {}
        self.coded: dict[Hashable, slice] = {}
        self.spans: dict[Hashable, slice] = {}
        for name, places in self.places.items():
            first = places[0]
            kind = column_kind(self.columns[first])
            self.kinds[name] = kind
            if kind == NUMBER:
                self.numbers[name] = first
            elif kind == CATEGORY:
                self._index_categories(name, places)
            else:
                self.spans[name] = slice(first, first + len(places))
        self.kinds.pop(LANDMARK, None)  # which is no feature of the user's

        self.zero_set = frozenset(self.zeros)
        self.zoned = frozenset(name for name, form in self.forms.items() if form.has_zone)
        self._unjudged = frozenset(self.unjudged)
        # The columns of a row that has no keys, and of such a row if it is known to be sparse.
        names = [column[0] for column in self.columns]
        self._empty = [0.0 if name in self.zero_set else math.nan for name in names]
        self._sparse_empty = [0.0 if self.may_be_zero(name) else math.nan for name in names]
        self.quick = QuickReader(self, self._empty, self._unjudged)

    def _index_categories(self, name: Hashable, places: list[int]) -> None:
        for place in places:
            column = self.columns[place]
            if is_code(column):
                self.coded.setdefault(name, slice(place, place + CODE_WIDTH))
            else:
                self.categories.setdefault(name, {})[column[1]] = place

    # What it has

    def __contains__(self, name: Hashable) -> bool:
        return name in self.places

    @property
    def n_features(self) -> int:
        """The number of features, where a nominal one counts once and a vector by its length."""
        return len(self.columns) - self.n_further_columns

    @property
    def n_further_columns(self) -> int:
        """The number of columns that nominal features have, beyond the first of each."""
        nominal = self.categories.keys() | self.coded.keys()
        return sum(len(self.places[name]) - 1 for name in nominal)

    def form_of(self, name: Hashable) -> Form:
        """Return how a feature's values are written."""
        return self.forms.get(name, PLAIN)

    @property
    def is_sparse(self) -> bool:
        """Whether the absence of some feature means zero."""
        return self.has_terms or bool(self.zeros)

    def may_be_zero(self, name: Hashable) -> bool:
        """Tell whether a feature is a number, or a flag that has only been true."""
        is_flag = self.categories.get(name, {}).keys() == {"True"} and name not in self.coded
        return name in self.numbers or is_flag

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
        """Return a row's columns. Unknown features are left out.

        An unknown category is zeros, unless its feature is coded.
        A cell may be of another kind than its feature, if it was stored before that changed.
        """
        empty = self._sparse_empty if type(cells) is SparseRow else self._empty
        row = empty[:]
        for name, value in cells.items():
            if name in self.numbers:
                if not isinstance(value, float):
                    is_text = isinstance(value, str)
                    value = values.number_in(value, self.form_of(name)) if is_text else math.nan
                row[self.numbers[name]] = value
            elif name in self.categories or name in self.coded:
                self._write_category(name, value, row)
            elif name in self.spans:
                self._write_span(name, value, row)
        if LANDMARK in self:
            return self.lifted(np.array([row], float))[0].tolist()
        return row

    def _write_category(self, name: Hashable, cell: object, row: list[float]) -> None:
        fill = 0.0 if is_given(cell) else math.nan
        for place in self.places[name]:
            row[place] = fill
        if not is_given(cell):
            return
        category = self._as_category(name, cell)
        if category in self.categories.get(name, ()):
            row[self.categories[name][category]] = 1.0
        if name in self.coded:
            row[self.coded[name]] = code_of(category)

    def _as_category(self, name: Hashable, cell: Any) -> str:
        if isinstance(cell, float):
            return values.number_as_category(cell, self.form_of(name))
        return cell if isinstance(cell, str) else values.category(cell)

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
        for name in [*self.categories, *self.coded]:
            value = cells.get(name)
            if isinstance(value, str) or is_number(value):
                category = self._as_category(name, value)
                if category not in self.categories.get(name, ()):
                    sparse[name] = category
        return sparse

    def cells(self, row: Floats) -> Cells:
        """Return the features of a stored row."""
        cells = decoded(self.columns, self.zero_set, row, self.zoned)
        for name, span in self.coded.items():
            category = self.codebook.get(tuple(row[span].tolist()))
            if category is not None:
                cells[name] = category
        for name in self.categories:
            if name not in cells and name not in self.zero_set and not row[self.places[name]].any():
                cells[name] = _LOST
        return cells

    def note_categories(self, cells: Cells) -> None:
        """Enter the coded categories of a row that is about to be learned in the codebook."""
        given = (cells.get(name) for name in self.coded)
        self.codebook.note(value for value in given if isinstance(value, str))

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
                if name not in self.coded and value not in self.categories.get(name, ()):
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
        types = set(map(type, cells.values()))
        if Stray in types:
            return False
        if not types.isdisjoint(FORMED_TYPES) and self._new_forms(cells):
            return False
        if not self.matrix_width and matrix_width_of(cells):
            return False
        return not self.left_out(cells)

    def _new_forms(self, cells: Cells) -> dict[Hashable, Form]:
        carried = {name: cell.form for name, cell in cells.items() if isinstance(cell, Formed)}
        return {name: form for name, form in carried.items() if form != self.form_of(name)}

    def fits(self, cells: Cells) -> bool:
        """Tell whether a row can be learned with the schema as it is."""
        return self.is_plain(cells) and not self.unknown(cells)

    # Changes

    def is_first_warning(self, name: Hashable) -> bool:
        """Tell whether a feature has had no warning, and note that it now gets one."""
        if name in self.warned:
            return False
        self.warned = [*self.warned, name]
        return True

    def note(self, members: Sequence[Cells]) -> None:
        """Note the rows' containers, forms, stray values and declared categories."""
        for cells in members:
            self._note_container(cells)
            if new_forms := self._new_forms(cells):
                self.update(forms=self.forms | new_forms)
            for name, value in cells.items():
                if type(value) is Stray:
                    texts = [*self.strays.get(name, []), value.text]
                    self.strays = self.strays | {name: texts[-_MOST_STRAYS:]}
                elif type(value) is values.Category and name not in (*self.pinned, *self.declared):
                    self.pinned = [*self.pinned, name]

    def _note_container(self, cells: Cells) -> None:
        if not self.matrix_width:
            self.matrix_width = matrix_width_of(cells)
        is_first_frame = type(cells) is FrameRow and not self.columns
        if is_first_frame and list(cells) != sorted(cells, key=natural_order):
            self.frame_order = list(cells)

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
        old_categories = self.categories
        old_zeros = self.zero_set
        dropped = set(retired)
        kept = [column for place, column in enumerate(old_columns) if place not in dropped]
        for place in dropped:
            position = old_columns[place][0]
            if type(position) is int:
                self.array_width = max(self.array_width, position + 1)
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
            forms=self._forms_after_change(old_numbers),
            frame_order=_among(self.kinds, self.frame_order),
            strays={name: texts for name, texts in self.strays.items() if name in self.kinds},
            warned=_among({*self.places, *self.declared}, self.warned),
            pinned=_among({*self.categories, *self.coded}, self.pinned),
        )
        for name in self.coded:  # the stored rows' categories are about to become codes
            self.codebook.note(old_categories.get(name, ()))

        layout = Layout(old_columns, self.columns, self.forms)
        layout.zeroed = [self.places[name][0] for name in self.zero_set - old_zeros]
        layout.blanked = [self.places[name][0] for name in optional & (old_zeros - self.zero_set)]
        self.reshape(layout)
        return layout

    def _forms_after_change(self, old_numbers: Container[Hashable]) -> dict[Hashable, Form]:
        found = {name: form for name, form in self.forms.items() if name in self.kinds}
        for name, kind in self.kinds.items():
            if kind == CATEGORY and name in old_numbers:
                found[name] = self.form_of(name)._replace(merges_codes=True)
        return found


def _as_saved(column: Column) -> Column:
    """Return a column whose category, if it has one, is plain text and no `Category`."""
    if len(column) == 2:
        return (column[0], str(column[1]))
    return column
