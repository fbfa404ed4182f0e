"""Rows that have been checked. They become columns block by block, as learning may add columns."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from .._kernels.state import Floats, Ints, are_equal
from .columns import Cells
from .frames import ArrayRow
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
        cells = {name: value for row in self._rows for name, value in row.items()}
        return {name: getattr(value, "size", 1) for name, value in cells.items()}

    def first_misfit(self, schema: Schema, start: int, stop: int) -> int:
        """Return the first row that the schema must change for, or `stop`."""
        return next((i for i in range(start, stop) if not schema.fits(self._rows[i])), stop)

    def sparse_cells(self, schema: Schema) -> list[Cells]:
        """Return what each row's columns cannot hold, or nothing if that is so for all."""
        count = len(self) * (schema.has_terms or bool(schema.categories))
        return [schema.sparse_cells(self.cells(i)) for i in range(count)]

    def documents(self, schema: Schema) -> list[Any]:
        """Return each row's terms, or nothing if the schema has none."""
        return [schema.terms(self.cells(i)) for i in range(len(self) * schema.has_terms)]

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        """Return rows as a matrix with the schema's columns."""
        rows = [schema.vector(cells) for cells in self._rows[start:stop]]
        return np.array(rows, float).reshape(len(rows), len(schema.columns))


class NumericTable(Table):
    """Rows that are all numbers, and never pass through Python one by one."""

    def __init__(self, names: list[Hashable], values: Floats, is_array: bool) -> None:
        self._names, self._values, self._is_array = names, values, is_array

    def __len__(self) -> int:
        return len(self._values)

    def take(self, positions: Ints) -> Table:
        return NumericTable(self._names, self._values[positions], self._is_array)

    def cells(self, i: int) -> Cells:
        kind = ArrayRow if self._is_array else dict
        return kind(zip(self._names, self._values[i].tolist(), strict=True))

    def widths(self) -> dict[Hashable, int]:
        return dict.fromkeys(self._names, 1)

    def first_misfit(self, schema: Schema, start: int, stop: int) -> int:
        if schema.left_out(self._names) or (self._is_array and len(self._names) - 1 not in schema):
            return start
        unknown = [j for j, name in enumerate(self._names) if name not in schema.numbers]
        if not unknown:
            return stop
        present = ~np.isnan(self._values[start:stop, unknown]).all(axis=1)
        return start + int(present.argmax()) if present.any() else stop

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        values = self._values[start:stop]
        places = np.array([schema.numbers.get(name, -1) for name in self._names], int)
        if are_equal(places, np.arange(len(schema.columns))):
            return values
        rows = np.tile(np.array(schema.vector({}), float), (len(values), 1))
        rows[:, places[places >= 0]] = values[:, places >= 0]
        return schema.lifted(rows)
