"""A searchable collection of items."""

import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base import checks
from .._base.checks import shown
from .._encoder import arguments, frames
from .._encoder.tables import Table
from .._engine import items, measuring, queries
from .._kernels.state import ALIGNED_QUERY, CENTRED_QUERY, ITEM, QUERY
from .._memory.items.items import ItemStore
from .._memory.items.sparse_cells import category_distance
from ..learners.base import Learner
from ..learners.model import LearnerModel
from .filters import Filter, checked_id
from .filters import Hit as Hit


def _detached(payload: Any) -> Any:
    """Copy the plain containers in a payload, and share all other objects."""
    if type(payload) is dict:
        return {key: _detached(value) for key, value in payload.items()}
    if type(payload) in (list, tuple):
        return type(payload)(map(_detached, payload))
    return payload.copy() if type(payload) in (set, np.ndarray) else payload


class Index(LearnerModel, saved_as="Index"):
    """Holds items by id, and searches them exactly under a distance that feedback improves.

    The learner's scales come from the items that the index holds. Feedback never touches the items.
    Wherever a row is expected, except in `add`, a stored item's id or `Hit` will do.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        center_queries: Move the mean of the queries onto that of the items, for queries that come
            from another encoder or population. Their mean is learned from feedback.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, metrics
        >>> index, top, images = sm.Index(), metrics.Accuracy(), list(datasets.ImageSegments())
        >>> for number, (x, kind) in enumerate(images[:300]):
        ...     index.add(number, x, payload=kind)
        >>> for query, kind in images[300:]:
        ...     page = index.search(query, k=10)
        ...     top.update(kind, page[0].payload)
        ...     index.learn_clicks(query, page, [hit for hit in page if hit.payload == kind])
        >>> round(top.get(), 2)  # how often the first hit was of the right kind
        0.89
    """

    _MUTABLE = LearnerModel._MUTABLE | {"center_queries"}
    _PART = "_item_store"
    center_queries: bool

    def __init__(
        self, learner: Learner | None = None, *, center_queries: bool | None = None
    ) -> None:
        self._start(locals())
        self._item_store = ItemStore()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.flag("center_queries", options["center_queries"] or False)

    def _items(self) -> ItemStore:
        with self._engine.lock:
            self._item_store.finished().align(
                self._engine.whole().schema
            )  # even for a signal's handler
            return self._item_store

    def _learned(self) -> dict[str, Any]:
        return self._items().saved()

    def _restore(self, learned: dict[str, Any]) -> None:
        self._item_store.restore_under(learned, self._engine.whole().schema)

    def __len__(self) -> int:
        return len(self._items().ids)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: Hashable) -> bool:
        return (id.id if isinstance(id, Hit) else id) in self._items().slots

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._items().ids[:])

    def add(self, id: Hashable, x: Any, payload: Any = None) -> None:
        """Add an item, or replace the one that has this id."""
        with self._engine.lock:
            self._put([checked_id(id)], Table([self._engine.reader().row(x)]), [payload])

    def add_many(self, ids: Any, X: Any, payloads: Any = None) -> None:
        """Add or replace an item for each row of a frame, a 2-D array or a list of dicts."""
        with self._engine.lock:
            table = self._engine.reader().table(X)
            ids = arguments.each(checked_id, arguments.sequence(ids, len(table), "ids"), "ids")
            payloads = [None] * len(table) if payloads is None else payloads
            self._put(ids, table, arguments.sequence(payloads, len(table), "payloads"))

    def _put(self, ids: list[Hashable], table: Table, payloads: Sequence[Any]) -> None:
        if ids:
            payloads = [None if payload is None else _detached(payload) for payload in payloads]
            items.put(self._engine, self._items(), ids, table, payloads)

    def _slot(self, item_id: Hashable) -> int:
        slot = self._items().slots.get(checked_id(item_id))
        if slot is None:
            raise KeyError(f"no item has the id {shown(item_id)}")
        return slot

    def remove(self, id: Hashable) -> None:
        """Remove an item, and erase every copy of its row. An unknown id raises `KeyError`."""
        with self._engine.lock:
            x = self.get(id)
            self._items().remove(self._slot(id))
            self._engine.forget(x, self._item_store)
            items.rescale(self._engine, self._items())

    def get(self, id: Hashable) -> dict[Hashable, Any]:
        """Return an item's features as they were read. An unknown id raises `KeyError`."""
        with self._engine.lock:
            return self._items().cells(self._slot(id))

    def payload(self, id: Hashable) -> Any:
        """Return what was stored with an item. An unknown id raises `KeyError`."""
        with self._engine.lock:
            return self._items().payloads.get(self._items().ids[self._slot(id)])

    def distance(self, a: Any, b: Any) -> float:
        """Return the distance between two items or rows."""
        with self._engine.lock:
            rows, parts = (self._row(a), self._row(b)), self._engine.bound()
            offset = parts.feedback.queries.offset(
                parts.scaler, self._role(a)
            ) - parts.feedback.queries.offset(parts.scaler, self._role(b))
            offset = offset if len(offset) else 0.0
            distance = measuring.distance(parts, *rows, offset)
            first, second = (queries.read_for_search(parts, x, is_single=True)[1] for x in rows)
            extra = category_distance(first[0], second[0]) if first and second else 0.0
            return math.sqrt(distance**2 + extra) if extra else distance

    def _is_id(self, item: Any) -> bool:
        if isinstance(item, tuple) and not isinstance(item, Hit):
            return all(isinstance(part, Hashable) for part in item) and item in self
        return isinstance(item, Hashable) and not frames.is_matrix(item)

    def _row(self, item: Any) -> Any:
        """Return the features of a stored item, or a row as it is."""
        return self.get(item) if self._is_id(item) else item

    def _role(self, item: Any) -> int:
        return (
            ITEM
            if self._is_id(item)
            else {True: CENTRED_QUERY, False: QUERY, None: ALIGNED_QUERY}[self.center_queries]
        )

    def _members(self, X: Any) -> list[Any] | None:
        """Return the ids and the rows in an argument, or None if it is a frame or a matrix."""
        if frames.as_frame(X) is not None or frames.is_matrix(X) or getattr(X, "ndim", 1) > 1:
            return None
        return [X] if self._is_one(X) else arguments.listed(X)

    def _rows(self, X: Any) -> tuple[Any, Any]:
        if (members := self._members(X)) is None:
            return X, self._role({})
        return list(map(self._row, members)), list(map(self._role, members))

    def _is_one(self, X: Any) -> bool:
        """Tell whether an argument that could be a mini-batch is a single row, id or hit."""
        if isinstance(X, (Mapping, Hit, str, bytes)) or not hasattr(X, "__iter__"):
            return True
        if getattr(X, "ndim", 1) > 1 or isinstance(X, Iterator) or hasattr(X, "columns"):
            return False
        if isinstance(X, tuple) and all(map(np.isscalar, X)) and X in self:
            return True
        features = set(self.learner.feature_kinds())
        labels = X.index if nw.dependencies.is_pandas_series(X) else ()
        if any(isinstance(name, str) and name in features for name in labels):
            return True
        if not any(isinstance(value, (float, np.floating)) for value in X):
            return False
        if not all(value in self for value in X):
            return all(isinstance(value, (int, float, np.number)) for value in X)
        if features == set(range(len(X))) and not isinstance(next(iter(self)), float):
            raise ValueError(f"{shown(X)} may be a row or ids; give ids as integers, or a 2-D row")
        return False

    def _crossed(self, query: Any, *others: Any) -> list[Any]:
        """Return a query beside every combination of the others' rows, as one list a member."""
        lists = [frames.rows_of(self._rows(X)[0]) for X in others]
        combinations = list(itertools.product([query], *lists))
        return [[members[i] for members in combinations] for i in range(1 + len(others))]

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from pairs of rows or ids. `A` may be a single query, to pair with each of `B`."""
        with self._engine.lock:
            A, B = self._crossed(A, B) if self._is_one(A) else (A, B)
            super().learn_pairs(A, B, similar, distance=distance, w=w)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from triplets of rows or ids.

        `A` may be a single query. Then each of `P`, the clicked ones, is nearer to it than each of
        `N`, the skipped ones.
        """
        with self._engine.lock:
            super().learn_triplets(*(self._crossed(A, P, N) if self._is_one(A) else (A, P, N)), w=w)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: what was `shown` for a query, and what was `clicked`.

        Both hold ids, hits or rows, and `clicked` is a part of `shown`. If it is empty, nothing
        changes.
        """
        with self._engine.lock:
            page, chosen = (self._members(X) for X in (shown, clicked))
            page = list(frames.rows_of(shown, "shown")) if page is None else page
            chosen = list(frames.rows_of(clicked, "clicked")) if chosen is None else chosen
            rows = list(map(self._row, page))
            if all(map(self._is_id, [*page, *chosen])):
                ids, wanted = list(map(checked_id, page)), list(map(checked_id, chosen))
                if strays := [item_id for item_id in wanted if item_id not in ids]:
                    raise ValueError(f"{checks.shown(strays[0])} was clicked, but not shown")
                positions = {i for i, item_id in enumerate(ids) if item_id in wanted}
            else:
                positions = self._find_clicked(rows, list(map(self._row, chosen)))
            self._learn_page(query, rows, positions, w)

    def search(
        self,
        x: Any,
        k: int = 10,
        *,
        where: Any = None,
        exclude: Any = (),
        radius: float | None = None,
    ) -> list[Hit]:
        """Return the `k` nearest items that pass, nearest first; among equals, the first added.

        Args:
            x: A row, or a stored item's id.
            k: The most hits.
            where: The ids to search among, or a function that is given an item's payload and says
                whether it may be a hit.
            exclude: Ids to leave out. In both, an id that is not in the index is ignored.
            radius: The greatest distance of a hit.
        """
        with self._engine.lock:
            wanted = Filter(k, where, exclude, radius, self)
            return self._search(self._row(x), self._role(x), wanted, is_single=True)[0]

    def search_many(
        self,
        X: Any,
        k: int = 10,
        *,
        where: Any = None,
        exclude: Any = (),
        radius: float | None = None,
    ) -> list[list[Hit]]:
        """Do `search` for each row of a mini-batch, or for each of some ids."""
        with self._engine.lock:
            wanted = Filter(k, where, exclude, radius, self)
            return self._search(*self._rows(X), wanted, is_single=False)

    def refresh(self) -> None:
        """Do now the work that the next searches would owe, after many new items or much feedback.

        It changes no result.
        """
        with self._engine.lock:
            self._item_store.search.refresh(self._items().under(self._engine.bound()), in_full=True)

    def _search(self, X: Any, roles: Any, wanted: Filter, is_single: bool) -> list[list[Hit]]:
        parts = self._engine.bound()
        rows, cells = queries.read_for_search(parts, X, is_single)
        offset = parts.feedback.queries.offset(parts.scaler, self._role({}))
        rows = rows - np.outer(np.not_equal(roles, ITEM), offset)
        return wanted.hits(parts, self._items(), rows, cells)
