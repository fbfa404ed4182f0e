"""Turning the values of one call's rows into cells, with one kind for each feature."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import shown
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import arguments, forms, settling, values
from .columns import Cells, is_number
from .forms import Form, Formed
from .mismatch import MismatchCheck, RecentValues
from .schema import Schema
from .values import CATEGORY, EXACT_INTEGERS, GAP, NUMBER, TIME, VECTOR, Stray

# After so many times or measurements, a value of another kind is an error and not a gap; a guard.
VALUES_BEFORE_STRICT: Tuned[int] = 16


class PlacedRow(NamedTuple):
    """A row, and where it is in its call."""

    place: str  # as a message about it begins, such as "row 3 of X: "
    cells: Cells


class Converter:
    """Converts the values of rows in place. All of a feature's values decide its kind together.

    Args:
        schema: The model's columns.
        recent_values: Returns the values that a feature has lately had.
        check_size: Refuses a number of features that passes the limit.
        will_learn: Whether the rows are learned. Those of queries change no kind.
    """

    def __init__(
        self,
        schema: Schema,
        recent_values: RecentValues,
        check_size: Callable[[int], None],
        will_learn: bool,
    ) -> None:
        self.rows: list[PlacedRow] = []
        self._schema = schema
        self._recent_values = recent_values
        self._check_size = check_size
        self._will_learn = will_learn
        self._pending: dict[Hashable, list[PlacedRow]] = {}  # the unconverted values, by feature

    def add(self, cells: Cells, place: str) -> None:
        """Take a row. Plain numbers of numeric features and of terms are converted at once."""
        schema = self._schema
        row = PlacedRow(place, cells)
        for name, value in cells.items():
            is_plain = type(value) in (int, float) and abs(value) < EXACT_INTEGERS
            is_term = schema.has_terms and name not in schema and name not in schema.declared
            if is_plain and (is_term or name in schema.numbers):
                cells[name] = float(value)
            else:
                self._pending.setdefault(name, []).append(row)
        self.rows.append(row)

    def finish(self) -> None:
        """Convert all the other values."""
        pending = self._pending
        self._pending = {}
        for name, rows in pending.items():
            self._convert_feature(name, rows)

    def _convert_feature(self, name: Hashable, rows: list[PlacedRow]) -> None:
        schema = self._schema
        row = rows[0]  # the one that an error names
        try:
            known_form = schema.form_of(name)
            given = [values.plain(cells[name], known_form) for _, cells in rows]
            form = self._form(name, given)
            kind = self._kind(name, given, form)
            assumed_kind = schema.kinds.get(name, NUMBER if schema.has_terms else kind)
            if kind is None:
                kind = NUMBER
            elif kind != assumed_kind:  # so the plain numbers were converted too soon
                rows = [row for row in self.rows if name in row.cells]
            if name in schema.numbers and kind == CATEGORY:
                form = form._replace(merges_codes=True)
            if kind == CATEGORY and self._will_learn and self._fixed_kind(name) is None:
                self._check_units(name, given)
            if kind == TIME and schema.kinds.get(name) != TIME:
                form = form._replace(has_zone=_has_zone(given, form))

            for row in rows:
                cell = values.read_cell(name, row.cells[name], kind, form)
                row.cells[name] = cell if form == known_form else forms.formed(cell, form)
                if isinstance(cell, np.ndarray):
                    self._check_vector(name, cell, first=rows[0].cells[name])
                elif type(cell) is Stray:
                    self._check_stray(name, cell, kind)
        except (TypeError, ValueError) as error:
            raise arguments.placed(error, row.place) from None

    def _fixed_kind(self, name: Hashable) -> str | None:
        """Return a feature's kind, if no value can change it."""
        schema = self._schema
        if name in schema.pinned or name in schema.coded:
            return CATEGORY
        return schema.declared.get(name)

    def _form(self, name: Hashable, given: list[Any]) -> Form:
        """Return a feature's form once it has had these values too."""
        schema = self._schema
        form = schema.form_of(name)
        for value in given:
            if isinstance(value, Formed):  # a model has read it, and now passes it on
                return value.form
        fixed_kind = self._fixed_kind(name)
        if fixed_kind == CATEGORY:
            return form
        if fixed_kind == NUMBER and name not in schema:
            form = settling.with_any_unit(form, given)
        form = settling.with_day_order(form, given)
        return settling.with_unit(form, given, lambda: self._earlier(name), name in schema.numbers)

    def _earlier(self, name: Hashable) -> list[Any]:
        """Return the values that a feature has lately had, those of another kind too."""
        return [*self._recent_values(name), *self._schema.strays.get(name, ())]

    def _kind(self, name: Hashable, given: list[Any], form: Form) -> str | None:
        """Return a feature's kind once it has had these values too, or None if nothing tells."""
        schema = self._schema
        if (fixed_kind := self._fixed_kind(name)) is not None:
            return fixed_kind
        known = schema.kinds.get(name)
        if known is None and any(type(value) is values.Category for value in given):
            return CATEGORY

        is_new_count = known is None and (schema.absent == "zero" or schema.has_terms)
        if known == NUMBER or is_new_count:  # then True is 1, and not a category
            given = [int(value) if type(value) is bool else value for value in given]
        if known == TIME:
            evidence = [values.parse_as(value, TIME, form) for value in given]
        else:
            evidence = [values.parse(value, form) for value in given]
        if known is None:
            return settling.kind_of_feature(evidence, form)
        if not self._will_learn or all(kind in (known, GAP) for kind, _ in evidence):
            return known

        # Some values are of another kind. Weigh them against all else that the feature has had.
        if known == NUMBER:
            cells = (row.cells.get(name) for row in self.rows)
            evidence += [(NUMBER, cell) for cell in cells if is_number(cell)]
        evidence += [values.parse(value, form) for value in self._earlier(name)]
        return settling.kind_of_feature(evidence, form) or known

    def _check_units(self, name: Hashable, given: list[Any]) -> None:
        """Refuse to take measurements in several units for categories."""
        if not settling.amounts_in(given):
            return
        units = settling.mixed_units([*self._earlier(name), *given])
        if units:
            raise ValueError(
                f"feature {shown(name)} holds amounts in several units, {shown(units)}; convert "
                "them to one. If they are categories, say so in kinds="
            )

    def _check_vector(self, name: Hashable, vector: Floats, first: object) -> None:
        """Refuse a vector whose length is not the model's, or that of the call's `first`."""
        schema = self._schema
        self._check_size(len(vector))
        is_length_known = schema.kinds.get(name) == VECTOR
        if is_length_known and self._will_learn:  # one earlier vector may have been the wrong one
            is_length_known = len(self._recent_values(name)) > 1
        if is_length_known:
            expected = len(schema.places[name])
        elif isinstance(first, np.ndarray):
            expected = len(first)
        else:
            return
        if len(vector) != expected:
            raise ValueError(
                f"feature {shown(name)} is a vector of {len(vector)} numbers, "
                f"but it has had {expected}"
            )

    def _check_stray(self, name: Hashable, stray: Stray, kind: str) -> None:
        """Refuse a value of another kind if the feature's kind is sure. Else warn a query of it."""
        problem = values.misfit(stray.text, kind)
        if name in self._schema.declared or self._is_kind_sure(name, kind):
            raise ValueError(f"feature {shown(name)} {problem}")
        if not self._will_learn:
            mismatch = MismatchCheck(self._schema, self._recent_values)
            mismatch.warn_once(name, f"feature {shown(name)} of a query {problem}")

    def _is_kind_sure(self, name: Hashable, kind: str) -> bool:
        """Tell whether a feature has long had times, amounts or fractions, and not just codes."""
        if self._schema.kinds.get(name) != kind:
            return False
        recent = self._recent_values(name)
        if len(recent) < VALUES_BEFORE_STRICT:
            return False
        if kind == TIME or not self._schema.form_of(name).unit.is_sure:
            return True
        return any(value % 1 != 0 for value in recent)


def _has_zone(given: list[Any], form: Form) -> bool:
    """Tell whether the first time among some values has a zone."""
    for value in given:
        kind, meaning = values.parse(value, form)
        if kind == TIME:
            return meaning.tzinfo is not None
    return False
