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
from ..._kernels.state import Floats
from .search import ItemSearch

_CHUNK = 1024  # rows that are checked at a time, so that all of them are never copied


def _narrowest(rows: Any) -> Any:
    """Return the smaller type of float that holds rows exactly."""
    if rows.dtype == np.float32:
        return np.float32
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        is_exact = (chunk == chunk.astype(np.float32)) | np.isnan(chunk)
        if not is_exact.all():
            return np.float64
    return np.float32


def _are_ids(saved: Any) -> bool:
    """Check saved ids. `restore_under` checks an array of them."""
    return type(saved) is np.ndarray or are_distinct(saved)


def _is_sparse_value(value: Any) -> bool:
    """Tell whether a saved value is a category, or a term's value."""
    return type(value) is str or (type(value) is float and 0 < abs(value) <= LARGEST)


def _are_sparse_cells(saved: Any) -> bool:
    if type(saved) is not list or not all(type(cells) is dict for cells in saved):
        return False
    return all(_is_sparse_value(value) for cells in saved for value in cells.values())


def _set_or_drop(entries: dict[Any, Any], key: Any, value: Any) -> None:
    if value is None:
        entries.pop(key, None)
    else:
        entries[key] = value


class ItemStore(Component):
    """Items in slots 0 to n - 1. The rows are float32 for as long as that is exact.

    An item's *sparse cells* are what its columns cannot hold: terms, and categories without a
    column.

    The items are too large to copy for a rollback. So a change either replaces arrays, in one call
    that no exception can split, or is planned first as writes that may be repeated. If an exception
    cuts those short, `finished` does them again.
    """

    ids: list[Hashable] = plain([], _are_ids)
    payloads: dict[Hashable, Any] = plain({}, lambda payloads: type(payloads) is dict)  # by id
    rows = rows_field("items width", narrow=np.float32)
    stamps = array(int, "items", low=-MOST_COUNTED, high=0)  # they fall with each addition
    sparse_cells: dict[int, Cells] = plain({}, _are_sparse_cells)  # by slot; a file has a list
    last_stamp = scalar(0, low=-MOST_COUNTED, high=0)
    changes = scalar(0)  # since the scales were last estimated
    rows_before = scalar(0)  # that the learner had seen when the first item came

    def __init__(self) -> None:
        super().__init__()
        self.rows = self.rows.astype(np.float32)
        self.count = 0
        self.search = ItemSearch()
        self._unfinished: Callable[[], None] | None = None
        self._is_lent = False  # whether something else holds `rows`, so that none may be changed
        # What the schema was like when the rows were encoded.
        self._columns: list[Column] = []
        self._zeros: frozenset[Hashable] = frozenset()
        self._zoned: frozenset[Hashable] = frozenset()
        self._landmarks = b""

    @functools.cached_property
    def slots(self) -> dict[Hashable, int]:
        """The slot of each id. It is made on first use, since checking a file needs none."""
        return {item_id: slot for slot, item_id in enumerate(self.ids)}

    # Saving.

    def saved(self) -> dict[str, Any]:
        """Return the state. The rows are lent, since a copy would double the memory."""
        self._is_lent = True
        sparse_cells = []
        if any(self.sparse_cells.values()):
            sparse_cells = [dict(self.sparse_cells.get(slot, {})) for slot in range(self.count)]
        return {
            "ids": self._packed_ids(),
            "payloads": dict(self.payloads),
            "rows": self.rows[: self.count],
            "stamps": self.stamps[: self.count].copy(),
            "last_stamp": self.last_stamp,
            "changes": self.changes,
            "rows_before": self.rows_before,
            "sparse_cells": sparse_cells,
        }

    def _packed_ids(self) -> Any:
        """Return a copy of the ids. Integers go into an array, which takes less memory."""
        ids: list[Any] = self.ids
        are_integers = set(map(type, ids)) == {int} and max(map(abs, ids)) < 2**63
        return np.array(ids, np.int64) if are_integers else ids.copy()

    def restore_under(self, saved: dict[str, Any], schema: Schema) -> None:
        """Check saved state, and take it. The rows have the schema's first columns."""
        self.restore(saved, {})
        self.count, width = self.rows.shape
        ids = saved["ids"]
        if type(ids) is np.ndarray:
            Numeric(int, "items", -np.inf, np.inf).check("the ids", ids, {})
            require(np.diff(np.sort(ids)).all(), "the ids repeat")
            self.ids = ids.tolist()
        require(len(ids) == self.count, "the ids and the items differ in number")
        with_payload = sum(item_id in self.payloads for item_id in self.ids)
        require(with_payload == len(self.payloads), "a payload has no item")
        require(width <= len(schema.columns), "the items have more columns than the learner")
        cells = saved["sparse_cells"]
        require(len(cells) in (0, self.count), "the items and their sparse cells differ in number")

        self.sparse_cells = dict(enumerate(cells))
        require(self.last_stamp <= self.stamps.min(initial=0), "an item is from the future")
        self._is_lent = True  # by the saved state
        self._columns = schema.columns[:width]
        self._zeros = schema.zero_set
        self._landmarks = schema.landmarks.whitening.tobytes()
        self.align(schema)

    # Following the learner's columns.

    def align(self, schema: Schema) -> None:
        """Follow the learner's columns, and its landmarks."""
        self._zoned = schema.zoned
        landmarks = schema.landmarks.whitening.tobytes()
        has_columns = self._columns is schema.columns or self._columns == schema.columns
        if has_columns and self._zeros == schema.zero_set and landmarks == self._landmarks:
            self._columns = schema.columns  # so that the next call need not compare them
            return
        layout = Layout(self._columns, schema.columns)
        if self._only_columns_move(layout, schema):
            rows = self._moved_rows(layout, schema)
            sparse_cells = self.sparse_cells
        else:
            rows, sparse_cells = self._encoded_anew(schema)
        self.changes = self.count
        vars(self).update(
            rows=rows.astype(_narrowest(rows), copy=False),
            sparse_cells=sparse_cells,
            search=ItemSearch(),
            _is_lent=False,
            _columns=schema.columns,
            _zeros=schema.zero_set,
            _landmarks=landmarks,
        )

    def _only_columns_move(self, layout: Layout, schema: Schema) -> bool:
        """Tell whether no value passes between the columns and the sparse cells, or changes."""
        dropped = np.delete(self.rows[: self.count], layout.kept, axis=1)
        if np.nan_to_num(dropped).any():  # these values may become terms
            return False
        new_names = {column[0] for column in layout.new.values()}
        if not all(map(new_names.isdisjoint, self.sparse_cells.values())):  # these get a column
            return False
        return self._zeros <= schema.zero_set

    def _moved_rows(self, layout: Layout, schema: Schema) -> Any:
        """Return the rows in the new columns, without decoding any."""
        layout.zeroed = [schema.places[name][0] for name in schema.zero_set - self._zeros]
        rows = layout.rows(self.rows[: self.count])
        if schema.landmarks.whitening.size:
            return schema.lifted(rows.astype(float))
        return rows

    def _encoded_anew(self, schema: Schema) -> tuple[Floats, dict[int, Cells]]:
        """Return the rows and the sparse cells that the items' features now make."""
        items = [self.cells(slot) for slot in range(self.count)]
        rows = np.array([schema.vector(cells) for cells in items], float)
        sparse_cells = [schema.sparse_cells(SparseRow(cells)) for cells in items]
        return rows.reshape(self.count, len(schema.columns)), dict(enumerate(sparse_cells))

    def cells(self, slot: int) -> Cells:
        """Return an item's features."""
        dense = decoded(self._columns, self._zeros, self.rows[slot], self._zoned)
        return dense | dict(self.sparse_cells.get(slot, {}))

    # Adding and removing.

    def finished(self) -> Self:
        """Complete any change that was cut short. Every use must come through here."""
        if self._unfinished is not None:
            self._unfinished()
            self._unfinished = None
        return self

    def _reserve(self, count: int, dtype: Any, overwrites: bool) -> None:
        """Have room for so many rows, in arrays that may be written."""
        room = len(self.rows)
        is_protected = overwrites and self._is_lent
        if count <= room and dtype == self.rows.dtype and not is_protected:
            return
        if count > room:
            room = max(count, room + room // 4)
        rows = np.empty((room, self.rows.shape[1]), dtype)
        rows[: self.count] = self.rows[: self.count]
        stamps = np.zeros(room, np.int64)
        stamps[: self.count] = self.stamps[: self.count]
        vars(self).update(rows=rows, stamps=stamps, _is_lent=False)

    def put(self, ids: list[Any], rows: Floats, sparse_cells: list[Cells], payloads: Any) -> None:
        """Add or replace items. Of those with one id, the last stands."""
        payload_by_id = dict(zip(ids, payloads, strict=True))
        new_ids = [item_id for item_id in payload_by_id if item_id not in self.slots]
        start = self.count
        stop = start + len(new_ids)
        new_slots = dict(zip(new_ids, range(start, stop), strict=True))
        slots = np.array([new_slots[i] if i in new_slots else self.slots[i] for i in ids])
        new_stamps = self.last_stamp - 1 - np.arange(len(new_ids))
        last_stamp = self.last_stamp - len(new_ids)
        changes = self.changes + len(slots)
        dtype = np.float64 if self.rows.dtype == np.float64 else _narrowest(rows)
        self._reserve(stop, dtype, overwrites=bool(slots.min() < start))

        def write() -> None:
            self.search.note_change(slots)
            self.rows[slots] = rows
            self.stamps[start:stop] = new_stamps
            self.ids[start:] = new_ids
            self.slots.update(new_slots)
            for slot, cells in zip(slots.tolist(), sparse_cells, strict=False):
                _set_or_drop(self.sparse_cells, slot, cells or None)
            for item_id, payload in payload_by_id.items():
                _set_or_drop(self.payloads, item_id, payload)
            self.count = stop
            self.last_stamp = last_stamp
            self.changes = changes

        self._unfinished = write
        self.finished()

    def remove(self, slot: int) -> None:
        """Remove an item, and move the last one into its slot."""
        self._reserve(self.count, self.rows.dtype, overwrites=True)
        slots = self.slots  # made now, from ids that are still whole
        last = self.count - 1
        removed_id = self.ids[slot]
        moved_id = self.ids[last]
        moved_cells = self.sparse_cells.get(last)
        changes = self.changes + 1

        def write() -> None:
            self.search.note_change(np.array([slot]))
            self.rows[slot] = self.rows[last]
            self.stamps[slot] = self.stamps[last]
            self.ids[slot : slot + 1] = [moved_id]  # a repeat may find this slot gone already
            slots[moved_id] = slot
            _set_or_drop(self.sparse_cells, slot, moved_cells)

            del self.ids[last:]
            slots.pop(removed_id, None)
            self.payloads.pop(removed_id, None)
            self.sparse_cells.pop(last, None)
            self.count = last
            self.changes = changes

        self._unfinished = write
        self.finished()
