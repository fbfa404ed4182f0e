"""An index's items, whose rows follow the learner's columns when they are next used."""

import functools
from collections.abc import Callable, Hashable
from typing import Any, Self

import numpy as np

from ..._base.checks import LARGEST, MOST_COUNTED, are_distinct, require
from ..._base.component import Component, Numeric, array, plain, rows_field, scalar
from ..._encoder.columns import Cells, Column, Layout
from ..._encoder.frames import SparseRow
from ..._encoder.schema import Schema, decoded
from ..._kernels.state import Floats, State
from .search import Items, ItemSearch


def _narrowest(rows: Any) -> Any:
    """Return the smaller type of float that holds rows exactly."""
    pieces = (rows[i : i + 1024] for i in range(0, len(rows) * (rows.dtype != np.float32), 1024))
    is_exact = all(((p == p.astype(np.float32)) | np.isnan(p)).all() for p in pieces)
    return np.float32 if is_exact else np.float64


def _are_sparse_cells(saved: Any) -> bool:
    are_dicts = type(saved) is list and all(type(cells) is dict for cells in saved)
    values = (value for cells in (saved if are_dicts else ()) for value in cells.values())
    are_sound = (type(v) is str or (type(v) is float and 0 < abs(v) <= LARGEST) for v in values)
    return are_dicts and all(are_sound)


def _set_or_drop(entries: dict[Any, Any], key: Any, value: Any) -> None:
    if value is None:
        entries.pop(key, None)
    else:
        entries[key] = value


class ItemStore(Component):
    """Items in slots 0 to n - 1. The rows are float32 for as long as that is exact.

    An item's *sparse cells* are what its columns cannot hold: terms, and categories without a
    column. The items are too large to copy before each change. So a change is planned first, as
    writes that may be repeated, and if an exception cuts them short, `finished` does them again.
    """

    ids: list[Hashable] = plain([], lambda ids: type(ids) is np.ndarray or are_distinct(ids))
    payloads: dict[Hashable, Any] = plain({}, lambda payloads: type(payloads) is dict)
    rows = rows_field("items width", narrow=np.float32)
    stamps = array(int, "items", low=-MOST_COUNTED, high=0)  # they fall with each addition
    sparse_cells: dict[int, Cells] = plain({}, _are_sparse_cells)  # by slot; a file has a list
    changes = scalar(0)  # since the scales were last estimated
    rows_before = scalar(0)  # that the learner had seen when the first item came

    def __init__(self) -> None:
        super().__init__()
        self.rows = self.rows.astype(np.float32)
        self.count = self.last_stamp = 0
        self.search = ItemSearch()
        self._columns: list[Column] = []
        self._kernel = b""
        self._unfinished: Callable[[], None] | None = None
        self._zeros: frozenset[Hashable] = frozenset()
        self._is_lent = False  # whether something else holds `rows`, so that none may be changed

    @functools.cached_property
    def slots(self) -> dict[Hashable, int]:
        """The slot of each id. It is made on first use, since checking a file needs none."""
        return {item_id: slot for slot, item_id in enumerate(self.ids)}

    def saved(self) -> dict[str, Any]:
        """Return the state. The rows are lent, since a copy would double the memory."""
        self._is_lent, slots = True, range(self.count * any(self.sparse_cells.values()))
        ids: Any = self.ids[:]
        are_integers = set(map(type, ids)) == {int} and max(map(abs, ids)) < 2**63
        return {
            "ids": np.array(ids, np.int64) if are_integers else ids,  # which takes less memory
            "payloads": dict(self.payloads),
            "rows": self.rows[: self.count],
            "stamps": self.stamps[: self.count].copy(),
            "changes": self.changes,
            "rows_before": self.rows_before,
            "sparse_cells": [dict(self.sparse_cells.get(slot, {})) for slot in slots],
        }

    def restore_under(self, saved: dict[str, Any], schema: Schema) -> None:
        """Check saved state, and take it. The rows have the schema's first columns."""
        self.restore(saved, {})
        self.count, width = self.rows.shape
        if type(ids := saved["ids"]) is np.ndarray:
            Numeric(int, "items", -np.inf, np.inf).check("the ids", ids, {})
            require(np.diff(np.sort(ids)).all(), "the ids repeat")
            self.ids = ids.tolist()
        require(len(ids) == self.count, "the ids and the items differ in number")
        payloads, cells = self.payloads, saved["sparse_cells"]
        require(sum(i in payloads for i in self.ids) == len(payloads), "a payload has no item")
        require(width <= len(schema.columns), "the items have more columns than the learner")
        require(len(cells) in (0, self.count), "the items and their sparse cells differ in number")
        self.sparse_cells, self.last_stamp = dict(enumerate(cells)), int(self.stamps.min(initial=0))
        self._columns, self._zeros = schema.columns[:width], schema.zero_set
        self._kernel, self._is_lent = schema.landmarks.whitening.tobytes(), True
        self.align(schema)

    def finished(self) -> Self:
        """Complete any change that was cut short. Every use must come through here."""
        if write := self._unfinished:
            write()
            self._unfinished = None
        return self

    def align(self, schema: Schema) -> None:
        """Follow the learner's columns, and its landmarks."""
        old, new, kernel = self._columns, schema.columns, schema.landmarks.whitening.tobytes()
        if (old is new or old == new) and self._zeros == schema.zero_set and kernel == self._kernel:
            self._columns = new
            return
        sparse_cells, layout, rows = self.sparse_cells, Layout(old, new), self.rows[: self.count]
        names = {column[0] for column in layout.new.values()}
        # Else some became terms, or a term or a category that was left over got a column.
        is_plain = not np.nan_to_num(np.delete(rows, layout.kept, 1)).any()
        is_plain = is_plain and all(map(names.isdisjoint, sparse_cells.values()))
        if is_plain and self._zeros <= schema.zero_set:
            layout.zeroed = [schema.places[name][0] for name in schema.zero_set - self._zeros]
            rows = layout.rows(rows)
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

    def _reserve(self, count: int, kind: Any, overwrites: bool) -> None:
        """Have room for so many rows, in arrays that may be written."""
        room = len(self.rows)
        if count > room or kind != self.rows.dtype or (overwrites and self._is_lent):
            room = room if count <= room else max(count, room + room // 4)
            rows, stamps = np.empty((room, self.rows.shape[1]), kind), np.zeros(room, np.int64)
            rows[: self.count] = self.rows[: self.count]
            stamps[: self.count] = self.stamps[: self.count]
            vars(self).update(rows=rows, stamps=stamps, _is_lent=False)

    def put(self, ids: list[Any], rows: Floats, sparse_cells: list[Cells], payloads: Any) -> None:
        """Add or replace items. Of those with one id, the last stands."""
        start, latest = self.count, dict(zip(ids, payloads, strict=True))
        new = {i: slot for slot, i in enumerate((i for i in latest if i not in self.slots), start)}
        slots = np.array([new[i] if i in new else self.slots[i] for i in ids])
        stop = start + len(new)
        kind = np.float64 if self.rows.dtype == np.float64 else _narrowest(rows)
        self._reserve(stop, kind, overwrites=bool(slots.min() < start))
        stamps, changes = self.last_stamp - np.arange(len(new) + 1), self.changes + len(slots)

        def write() -> None:
            self.search.note_change(slots)
            self.rows[slots], self.stamps[start:stop], self.ids[start:] = rows, stamps[1:], new
            self.slots.update(new)
            for slot, cells in zip(slots.tolist(), sparse_cells, strict=False):
                _set_or_drop(self.sparse_cells, slot, cells or None)
            for item_id, payload in latest.items():
                _set_or_drop(self.payloads, item_id, payload)
            self.count, self.last_stamp, self.changes = stop, int(stamps[-1]), changes

        self._unfinished = write
        self.finished()

    def remove(self, slot: int) -> None:
        """Remove an item, and move the last one into its slot."""
        self._reserve(self.count, self.rows.dtype, overwrites=True)
        last, changes, slots = self.count - 1, self.changes + 1, self.slots
        gone, moved, cells = self.ids[slot], self.ids[last], self.sparse_cells.get(last)

        def write() -> None:
            self.search.note_change(np.array([slot]))
            self.rows[slot], self.stamps[slot] = self.rows[last], self.stamps[last]
            self.ids[slot : slot + 1], slots[moved] = [moved], slot
            _set_or_drop(self.sparse_cells, slot, cells)
            del self.ids[last:]
            for entries, key in (slots, gone), (self.payloads, gone), (self.sparse_cells, last):
                _set_or_drop(entries, key, None)
            self.count, self.changes = last, changes

        self._unfinished = write
        self.finished()

    def under(self, parts: State) -> Items:
        """Return the items, as they are searched under a learner's metric."""
        self.align(parts.schema)
        held = self.rows[: self.count], self.stamps[: self.count], self.sparse_cells
        return Items(*held, parts.scaler, parts.metric, parts.terms)
