"""A searchable collection of items."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base import checks
from .._base.checks import shown
from .._input import arguments
from .._input.tables import Table
from .._input.values import is_gap
from .._kernels.state import Floats
from .._memory.catalog import Catalog
from ..learners.base import Learner
from ..learners.model import LearnerModel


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


class Index(LearnerModel, saved_as="Index"):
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

    _OWN = LearnerModel._OWN | {"_catalog"}

    def __init__(self, learner: Learner | None = None) -> None:
        self._start(learner)
        self._catalog = Catalog()

    def _items(self) -> Catalog:
        with self._engine.lock:
            return self._catalog.finished()

    def _learned(self) -> dict[str, Any]:
        return self._items().saved()

    def _restore(self, learned: dict[str, Any]) -> None:
        self._catalog.restore(learned, {"d": len(self._engine.columns())})
        if len(self):
            self._engine.keep_columns()

    def __len__(self) -> int:
        return len(self._items().ids)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: Hashable) -> bool:
        return id in self._items().slots

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._items().ids[:])

    def add(self, id: Hashable, x: Any, payload: Any = None) -> None:
        """Add an item, or replace the one that has this id."""
        with self._engine.lock:
            self._put([_checked_id(id)], Table([self._engine.reader().row(x)]), [payload])

    def add_many(self, ids: Any, X: Any, payloads: Any = None) -> None:
        """Add or replace an item for each row of a frame, a 2-D array or a list of dicts."""
        with self._engine.lock:
            table = self._engine.reader().table(X)
            ids = arguments.each(_checked_id, arguments.sequence(ids, len(table), "ids"), "ids")
            payloads = [None] * len(table) if payloads is None else payloads
            self._put(ids, table, arguments.sequence(payloads, len(table), "payloads"))

    def _put(self, ids: list[Hashable], table: Table, payloads: Sequence[Any]) -> None:
        if not ids:
            return
        payloads, rows = [_detached(p) for p in payloads], self._engine.observe_items(table)
        items = self._items()
        items.store.align(self._engine.columns())
        items.put(ids, rows, payloads)

    def _slot(self, item_id: Hashable) -> int:
        if _checked_id(item_id) not in self._items().slots:
            raise KeyError(f"no item has the id {shown(item_id)}")
        return self._items().slots[item_id]

    def remove(self, id: Hashable) -> None:
        """Remove an item. An unknown id raises `KeyError`."""
        with self._engine.lock:
            self._items().remove(self._slot(id))

    def _row(self, item: Any) -> Any:
        """Return the features of a stored item, or a row as it is."""
        if isinstance(item, Hit):
            item = item.id
        if item.__hash__ is None or (isinstance(item, tuple) and item not in self._items().slots):
            return item
        return self._engine.decode(self._items().store.rows[self._slot(item)])

    def _rows(self, X: Any) -> Any:
        if isinstance(X, (list, tuple, range)) or getattr(X, "ndim", None) == 1:
            return [self._row(item) for item in X]
        return X

    def search(self, x: Any, k: int = 10) -> list[Hit]:
        """Return the `k` nearest items, nearest first; among equals, the first added."""
        with self._engine.lock:
            return self._search(self._engine.encode_one(self._row(x))[None], k)[0]

    def search_many(self, X: Any, k: int = 10) -> list[list[Hit]]:
        """Search for each row of a frame or a 2-D array, or for each in a list of rows or ids."""
        with self._engine.lock:
            return self._search(self._engine.encode_many(self._rows(X)), k)

    def _search(self, queries: Floats, k: int) -> list[list[Hit]]:
        checks.integer("k", k)
        items = self._items()
        return [
            [
                Hit(items.ids[slot], distance, items.payloads.get(items.ids[slot]))
                for slot, distance in zip(slots.tolist(), distances.tolist(), strict=True)
            ]
            for slots, distances in self._engine.search(items.store, queries, int(k))
        ]
