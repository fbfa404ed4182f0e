"""Rows that have been checked. They become columns block by block, as learning may add columns."""

from collections.abc import Hashable, Mapping

import numpy as np

from .._kernels.state import Floats, Ints, are_equal
from .columns import Cells
from .frames import ArrayRow, FrameRow
from .schema import Schema


class Table:
    """Rows of any kind."""

    def __init__(self, rows: list[Cells]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Ints) -> "Table":
        """Return some of the rows."""
        return Table([self._rows[i] for i in positions])

    def cells(self, i: int) -> Cells:
        """Return one row."""
        return self._rows[i]

    def widths(self) -> dict[Hashable, int]:
        """Return each feature that the rows have, and the most that it counts toward the limit."""
        widths = {}
        for row in self._rows:
            for name, value in row.items():
                widths[name] = value.size if isinstance(value, np.ndarray) else 1
        return widths

    def first_misfit(self, schema: Schema, start: int, stop: int) -> int:
        """Return the first row from `start` on that the schema must change for, or `stop`."""
        for i in range(start, stop):
            if not schema.fits(self._rows[i]):
                return i
        return stop

    def sparse_cells(self, schema: Schema) -> list[Cells]:
        """Return what each row's columns cannot hold, or nothing if they always hold all."""
        if not (schema.has_terms or schema.categories or schema.coded):
            return []
        return [schema.sparse_cells(self.cells(i)) for i in range(len(self))]

    def documents(self, schema: Schema) -> list[Mapping[Hashable, float]]:
        """Return each row's terms, or nothing if the schema has none."""
        if not schema.has_terms:
            return []
        return [schema.terms(self.cells(i)) for i in range(len(self))]

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        """Return rows as a matrix with the schema's columns."""
        rows = [schema.vector(cells) for cells in self._rows[start:stop]]
        return np.array(rows, float).reshape(len(rows), len(schema.columns))


class NumericTable(Table):
    """Rows that are all numbers, and never pass through Python one by one.

    Args:
        names: The feature in each column of `values`.
        values: The rows, with NaN for a gap.
        is_array: Whether the rows came without names, so that `names` are positions.
    """

    def __init__(self, names: list[Hashable], values: Floats, is_array: bool) -> None:
        self._names = names
        self._values = values
        self._is_array = is_array
        self._placed: tuple[object, Ints] = (None, np.zeros(0, int))

    def __len__(self) -> int:
        return len(self._values)

    def take(self, positions: Ints) -> Table:
        return NumericTable(self._names, self._values[positions], self._is_array)

    def cells(self, i: int) -> Cells:
        pairs = zip(self._names, self._values[i].tolist(), strict=True)
        return ArrayRow(pairs) if self._is_array else FrameRow(pairs)

    def widths(self) -> dict[Hashable, int]:
        return dict.fromkeys(self._names, 1)

    def _places(self, schema: Schema) -> Ints:
        """Return each feature's column, or -1. They are looked up again when the columns change."""
        if self._placed[0] is not schema.columns:
            places = [schema.numbers.get(name, -1) for name in self._names]
            self._placed = schema.columns, np.array(places, int)
        return self._placed[1]

    def first_misfit(self, schema: Schema, start: int, stop: int) -> int:
        # Each position of an array gets a column at once, even if it has only had gaps.
        is_wider_array = self._is_array and len(self._names) - 1 not in schema
        if is_wider_array or schema.left_out(self._names):
            return start
        unknown = self._places(schema) < 0
        if not unknown.any():
            return stop
        has_unknown = ~np.isnan(self._values[start:stop, unknown]).all(axis=1)
        if not has_unknown.any():
            return stop
        return start + int(has_unknown.argmax())

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        values = self._values[start:stop]
        places = self._places(schema)
        if are_equal(places, np.arange(len(schema.columns))):
            return values
        empty_row = np.array(schema.vector({}), float)
        rows = np.tile(empty_row, (len(values), 1))
        is_known = places >= 0
        rows[:, places[is_known]] = values[:, is_known]
        return schema.lifted(rows)
