"""The rows of an index's items, which follow the learner's columns when they are next used."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from .._base.component import MOST_COUNTED, Component, Sizes, array, plain, require, scalar
from .._input.columns import Cells, Column, Layout
from .._input.schema import Schema, decoded
from .._input.sparse import SparseRow
from .._kernels.state import Floats, Ints
from .._metric.scaler import rows_field
from .search import ItemSearch


def _narrowest(rows: Any) -> Any:
    """Return the smaller type of float that holds rows exactly."""
    pieces = (rows[i : i + 1024] for i in range(0, len(rows) * (rows.dtype != np.float32), 1024))
    is_exact = all(((p == p.astype(np.float32)) | np.isnan(p)).all() for p in pieces)
    return np.float32 if is_exact else np.float64


def _are_sparse_cells(saved: Any) -> bool:
    are_dicts = type(saved) is list and all(type(cells) is dict for cells in saved)
    return are_dicts and all(
        type(v) is str or (type(v) is float and 0 < abs(v) <= LARGEST)
        for cells in saved
        for v in cells.values()
    )


class ItemStore(Component):
    """Rows in slots 0 to n - 1, which are float32 for as long as that is exact.

    An item's *sparse cells* are what its columns cannot hold: terms, and categories without a
    column.
    """

    rows = rows_field("items width", narrow=np.float32)
    stamps = array(int, "items", low=-MOST_COUNTED, high=0)  # they fall with each addition
    sparse_cells: dict[int, Cells] = plain({}, _are_sparse_cells)  # by slot; a file has a list
    changes = scalar(0)  # since the scales were last estimated
    rows_before = scalar(0)  # that the learner had seen when the first item came

    def __init__(self) -> None:
        super().__init__()
        self.rows = self.rows.astype(np.float32)
        self.count = self._last_stamp = 0
        self.search = ItemSearch()
        self._columns: list[Column] = []
        self._kernel = b""
        self._zeros: frozenset[Hashable] = frozenset()
        self._is_lent = False  # whether something else holds `rows`, so that none may be changed

    def saved(self) -> dict[str, Any]:
        """Return the state. The rows are lent, since a copy would double the memory."""
        self._is_lent, slots = True, range(self.count * any(self.sparse_cells.values()))
        return {
            "rows": self.rows[: self.count],
            "stamps": self.stamps[: self.count].copy(),
            "changes": self.changes,
            "rows_before": self.rows_before,
            "sparse_cells": [dict(self.sparse_cells.get(slot, {})) for slot in slots],
        }

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(sizes["width"] <= sizes["d"], "the items have more columns than the learner")
        self.count, self._last_stamp = len(self.rows), int(self.stamps.min(initial=0))
        sparse_cells, self._is_lent = saved["sparse_cells"], True
        require(
            len(sparse_cells) in (0, self.count),
            "the items and their sparse cells differ in number",
        )
        self.sparse_cells = dict(enumerate(sparse_cells))

    def name_columns(self, schema: Schema) -> None:
        """Take restored rows to have the schema's first columns."""
        self._columns, self._zeros = schema.columns[: self.rows.shape[1]], schema.zero_set
        self._kernel = schema.landmarks.whitening.tobytes()

    def align(self, schema: Schema) -> None:
        """Follow the learner's columns, and its landmarks."""
        old, new, kernel = self._columns, schema.columns, schema.landmarks.whitening.tobytes()
        if (old is new or old == new) and self._zeros == schema.zero_set and kernel == self._kernel:
            self._columns = new
            return
        sparse_cells, wanted = self.sparse_cells, set(new)
        kept = np.array([j for j, column in enumerate(old) if column in wanted], np.int64)
        names = {column[0] for column in new[len(kept) :]}
        # Else some became terms, or a term or a category that was left over got a column.
        is_plain = (
            all(map(names.isdisjoint, sparse_cells.values())) and self._zeros <= schema.zero_set
        )
        is_plain = is_plain and not np.nan_to_num(np.delete(self.rows[: self.count], kept, 1)).any()
        if is_plain and new[: len(kept)] == [old[j] for j in kept]:
            zeroed = [schema.places[name][0] for name in schema.zero_set - self._zeros]
            rows = Layout(kept, new[len(kept) :], old, zeroed).rows(self.rows[: self.count])
            rows = schema.lifted(rows.astype(float)) if kernel else rows
        else:
            cells = [self.cells(slot) for slot in range(self.count)]
            rows = np.array([schema.vector(c) for c in cells], float).reshape(len(cells), len(new))
            sparse_cells = {slot: schema.sparse_cells(SparseRow(c)) for slot, c in enumerate(cells)}
        self.changes = self.count
        vars(self).update(
            rows=rows.astype(_narrowest(rows), copy=False),
            _kernel=kernel,
            sparse_cells=sparse_cells,
            search=ItemSearch(),
            _columns=new,
            _zeros=schema.zero_set,
            _is_lent=False,
        )

    def cells(self, slot: int) -> Cells:
        """Return an item's features."""
        dense = decoded(self._columns, self._zeros, self.rows[slot])
        return dense | dict(self.sparse_cells.get(slot, {}))

    def uses(self, place: int) -> bool:
        """Tell whether any item has a value other than zero in a column."""
        return bool(np.nan_to_num(self.rows[: self.count, place]).any())

    def note_start(self, rows_seen: int) -> None:
        """Note how many rows the learner had seen, if the first items are about to come."""
        if not self._last_stamp:
            self.rows_before = rows_seen

    def note_scales(self) -> None:
        """Note that the scales were just estimated from the items."""
        self.changes = 0

    def _reserve(self, count: int, kind: Any, overwrites: bool) -> None:
        """Have room for so many rows, in arrays that may be written."""
        room = len(self.rows)
        if count > room or kind != self.rows.dtype or (overwrites and self._is_lent):
            room = room if count <= room else max(count, room + room // 4)
            rows, stamps = np.empty((room, self.rows.shape[1]), kind), np.zeros(room, np.int64)
            rows[: self.count] = self.rows[: self.count]
            stamps[: self.count] = self.stamps[: self.count]
            vars(self).update(rows=rows, stamps=stamps, _is_lent=False)

    def plan_put(
        self, slots: Ints, rows: Floats, sparse_cells: Sequence[Cells] = ()
    ) -> Callable[[], None]:
        """Make room, and return a function that writes rows. It may be called more than once."""
        start, stop = self.count, max(self.count, int(slots.max()) + 1)
        kind = np.float64 if self.rows.dtype == np.float64 else _narrowest(rows)
        self._reserve(stop, kind, overwrites=bool(slots.min() < start))
        stamps, changes = self._last_stamp - np.arange(stop - start + 1), self.changes + len(slots)

        def write() -> None:
            self.search.note_change(slots)
            self.rows[slots], self.stamps[start:stop] = rows, stamps[1:]
            for slot, cells in zip(slots.tolist(), sparse_cells, strict=False):
                if cells or slot in self.sparse_cells:
                    self.sparse_cells[slot] = cells
            self.count, self._last_stamp, self.changes = stop, int(stamps[-1]), changes

        return write

    def plan_removal(self, slot: int) -> Callable[[], None]:
        """Return a function that moves the last row into `slot`. It too may be repeated."""
        self._reserve(self.count, self.rows.dtype, overwrites=True)
        last, changes = self.count - 1, self.changes + 1
        moved = self.sparse_cells.get(last)

        def write() -> None:
            self.search.note_change(np.array([slot]))
            self.rows[slot], self.stamps[slot] = self.rows[last], self.stamps[last]
            if moved or slot in self.sparse_cells:
                self.sparse_cells[slot] = moved or {}
            self.sparse_cells.pop(last, None)
            self.count, self.changes = last, changes

        return write
