"""Turning the values of one call's rows into cells, with one kind for each feature."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import shown
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import arguments, values
from .columns import Cells, is_number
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
            kind = self._kind(name, [values.plain(cells[name]) for _, cells in rows])
            assumed_kind = schema.kinds.get(name, NUMBER if schema.has_terms else kind)
            if kind is None:
                kind = NUMBER
            elif kind != assumed_kind:  # so the plain numbers were converted too soon
                rows = [row for row in self.rows if name in row.cells]
            spelling = schema.spelling
            if name in schema.numbers:  # if it turns nominal, its categories were numbers
                spelling = values.Spelling([name], spelling.without_none)
            for row in rows:
                cell = values.read_cell(name, row.cells[name], kind, spelling)
                row.cells[name] = cell
                if isinstance(cell, np.ndarray):
                    self._check_vector(name, cell, first=rows[0].cells[name])
                elif type(cell) is Stray:
                    self._check_stray(name, cell, kind)
        except (TypeError, ValueError) as error:
            raise arguments.placed(error, row.place) from None

    def _kind(self, name: Hashable, given: list[Any]) -> str | None:
        """Return a feature's kind once it has had these values too, or None if nothing tells."""
        schema = self._schema
        known = schema.declared.get(name) or schema.kinds.get(name)
        if name in schema.declared or name in schema.pinned or name in schema.wary:
            return known
        if known is None and any(type(value) is values.Category for value in given):
            return CATEGORY

        is_new_count = known is None and (schema.absent == "zero" or schema.has_terms)
        if known == NUMBER or is_new_count:  # then True is 1, and not a category
            given = [int(value) if type(value) is bool else value for value in given]
        evidence = [values.parse(value) for value in given]
        if known is None:
            return values.infer(evidence)
        if not self._will_learn or all(kind in (known, GAP) for kind, _ in evidence):
            return known

        # Some values are of another kind. Weigh them against all else that the feature has had.
        if known == NUMBER:
            cells = (row.cells.get(name) for row in self.rows)
            evidence += [(NUMBER, cell) for cell in cells if is_number(cell)]
        evidence += map(values.parse, self._recent_values(name))
        evidence += map(values.parse, schema.strays.get(name, ()))
        return values.infer(evidence) or known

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
        """Tell whether a feature has long had times or fractions. Integers may yet prove codes."""
        if self._schema.kinds.get(name) != kind:
            return False
        recent = self._recent_values(name)
        if len(recent) < VALUES_BEFORE_STRICT:
            return False
        return kind == TIME or any(value % 1 != 0 for value in recent)
