"""A searchable collection of items."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .. import _features, _options
from .._features import Table
from .._host import Host
from .._kernels.state import OBSERVED, Floats
from .._shelf import Shelf
from .._stream import deferred_interrupt
from .._values import is_gap, shown
from ..learners.base import Learner


class Hit(NamedTuple):
    """A search result.

    Attributes:
        id: The item's id.
        distance: Its distance from the query, under the current metric.
        payload: What was stored with it.
    """

    id: Hashable
    distance: float
    payload: Any


def _checked_id(item_id: Any) -> Hashable:
    try:
        hash(item_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, not {shown(item_id)}") from None
    if is_gap(item_id):
        raise ValueError(f"an id must not be missing, but it is {shown(item_id)}")
    return item_id


def _detached(payload: Any) -> Any:
    """Copy the plain containers in a payload, and share all other objects."""
    if type(payload) is dict:
        return {key: _detached(value) for key, value in payload.items()}
    if type(payload) in (list, tuple):
        return type(payload)(map(_detached, payload))
    return payload.copy() if type(payload) in (set, np.ndarray) else payload


class Index(Host):
    """Holds items by id, and searches them exactly under a distance that feedback improves.

    Feedback never touches the items; they catch up during the next search. Items inform the
    learner's standardising, as any row does. Wherever a row is expected, except in `add`, a stored
    item's id or `Hit` will do.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.

    Examples:
        >>> import streamml as sm
        >>> index = sm.Index()
        >>> index.add("loft", {"rooms": 1, "floor": 9}, payload="12 Mill Lane")
        >>> index.add("house", {"rooms": 5, "floor": 0})
        >>> index.add("flat", {"rooms": 3, "floor": 2})
        >>> query = {"rooms": 2.5, "floor": 8}
        >>> [hit.id for hit in index.search(query, k=2)]
        ['loft', 'flat']
        >>> for _ in range(20):
        ...     index.learn_triplet(query, "flat", "loft")
        >>> index.search(query, k=1)[0].id
        'flat'
    """

    def __init__(self, learner: Learner | None = None) -> None:
        self._start(learner)
        self._shelf = Shelf()
        self._ids: list[Hashable] = []
        self._slots: dict[Hashable, int] = {}
        self._payloads: dict[Hashable, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        with self.learner._stream.lock:
            state = super().__getstate__()
        return {name.lstrip("_"): value for name, value in state.items() if name != "_slots"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(state["learner"])
        self._shelf, self._ids, self._payloads = state["shelf"], state["ids"], state["payloads"]
        self._slots = {item_id: slot for slot, item_id in enumerate(self._ids)}

    def __len__(self) -> int:
        return len(self._ids)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: Hashable) -> bool:
        return id in self._slots

    def __iter__(self) -> Iterator[Hashable]:
        return iter(list(self._ids))

    def add(self, id: Hashable, x: Any, payload: Any = None) -> None:
        """Add an item, or replace the one that has this id."""
        stream = self.learner._stream
        with stream.lock:
            self._put([_checked_id(id)], Table([stream.reader().row(x)]), [payload])

    def add_many(self, ids: Any, X: Any, payloads: Any = None) -> None:
        """Add or replace an item for each row of a frame, a 2-D array or a list of dicts."""
        stream = self.learner._stream
        with stream.lock:
            table = stream.reader().table(X)
            ids = _features.each(_checked_id, _features.sequence(ids, len(table), "ids"), "ids")
            payloads = [None] * len(table) if payloads is None else payloads
            self._put(ids, table, _features.sequence(payloads, len(table), "payloads"))

    def _put(self, ids: list[Hashable], table: Table, payloads: Sequence[Any]) -> None:
        if not ids:
            return
        stream, payloads = self.learner._stream, [_detached(payload) for payload in payloads]
        stream.check_prior([table])
        stream.keeps_columns = True
        stream.learn_tables([table], np.tile([float(OBSERVED), 0.0, 1.0], (len(table), 1)))
        with deferred_interrupt():
            self._shelf.align(stream)
            for item_id, payload in zip(ids, payloads, strict=True):
                if item_id not in self._slots:
                    self._slots[item_id] = len(self._ids)
                    self._ids.append(item_id)
                if payload is None:
                    self._payloads.pop(item_id, None)
                else:
                    self._payloads[item_id] = payload
            self._shelf.put(np.array([self._slots[i] for i in ids]), table.encode(stream.schema))

    def _slot(self, item_id: Hashable) -> int:
        if _checked_id(item_id) not in self._slots:
            raise KeyError(f"no item has the id {shown(item_id)}")
        return self._slots[item_id]

    def remove(self, id: Hashable) -> None:
        """Remove an item. An unknown id raises `KeyError`."""
        with self.learner._stream.lock, deferred_interrupt():
            slot = self._slot(id)
            self._shelf.remove(slot)
            self._ids[slot] = self._ids[-1]
            self._slots[self._ids.pop()] = slot
            del self._slots[id]
            self._payloads.pop(id, None)

    def _row(self, item: Any) -> Any:
        """Return the features of a stored item, or a row as it is."""
        if isinstance(item, Hit):
            item = item.id
        if item.__hash__ is None or (isinstance(item, tuple) and item not in self._slots):
            return item
        row = self._shelf.rows[self._slot(item)]
        schema = self.learner._stream.schema
        return schema.cells(np.r_[row, np.full(len(schema.columns) - len(row), np.nan)])

    def _rows(self, X: Any) -> Any:
        if isinstance(X, (list, tuple, range)) or getattr(X, "ndim", None) == 1:
            return [self._row(item) for item in X]
        return X

    def search(self, x: Any, k: int = 10) -> list[Hit]:
        """Return the `k` nearest items, nearest first; among equals, the first added."""
        stream = self.learner._stream
        with stream.lock:
            return self._search(stream.query(self._row(x))[None], k)[0]

    def search_many(self, X: Any, k: int = 10) -> list[list[Hit]]:
        """Search for each row of a frame or a 2-D array, or for each in a list of rows or ids."""
        with self.learner._stream.lock:
            return self._search(self.learner._stream.queries(self._rows(X)), k)

    def _search(self, queries: Floats, k: int) -> list[list[Hit]]:
        _options.integer("k", k)
        self._shelf.align(self.learner._stream)
        return [
            [
                Hit(self._ids[slot], distance, self._payloads.get(self._ids[slot]))
                for slot, distance in zip(slots.tolist(), distances.tolist(), strict=True)
            ]
            for slots, distances in self._shelf.search(self.learner._stream, queries, int(k))
        ]
