"""A searchable collection of items."""

import math
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base import checks
from .._base.checks import shown
from .._encoder import arguments
from .._encoder.events import Encoded
from .._encoder.tables import Table
from .._engine.engine import Told
from .._kernels.state import ALIGNED_QUERY, CENTRED_QUERY, ITEM, QUERY, Floats
from .._memory import catalog
from .._memory.catalog import ItemStore
from .._metric.moves import ItemGaussians, Suspect, can_move
from ..learners import measuring
from ..learners.base import Learner, engine_of
from ..learners.drift import Instance
from ..learners.feedback import Constraints
from ..learners.model import LearnerModel
from . import items, moving
from .filters import Filter, checked_id, listed
from .filters import Hit as Hit
from .index_arguments import Arguments, clicked_positions, rereadable

_QUERY_ROLES = {None: ALIGNED_QUERY, True: CENTRED_QUERY, False: QUERY}  # by `center_queries`


def _detached(payload: Any) -> Any:
    """Copy the plain containers in a payload, and share all other objects."""
    if type(payload) is dict:
        return {key: _detached(value) for key, value in payload.items()}
    if type(payload) in (list, tuple):
        return type(payload)(map(_detached, payload))
    if type(payload) in (set, np.ndarray):
        return payload.copy()
    return payload


class Index(LearnerModel, saved_as="Index"):
    """Holds items by id, and searches them exactly under a distance that feedback improves.

    The learner's scales come from the items that the index holds. With `OnlineDRIFT`, feedback that
    names items by id also moves them, away from where their features put them.
    Wherever a row is expected, except in `add`, a stored item's id or `Hit` will do.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        center_queries: Whether to move the mean of the queries onto that of the items, as queries
            from another encoder need. Their mean is learned from feedback. None does so once the
            chosen items clearly lie to one side of their queries.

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
        0.91
    """

    _MUTABLE = LearnerModel._MUTABLE | {"center_queries"}
    _PART = "_item_store"
    _OWN = LearnerModel._OWN | {"_item_gaussians"}
    center_queries: bool | None

    def __init__(
        self, learner: Learner | None = None, *, center_queries: bool | None = None
    ) -> None:
        self._start(locals())
        self._item_store = ItemStore()
        self._item_gaussians = ItemGaussians()

    def _configure(self, options: dict[str, Any]) -> None:
        if options["center_queries"] is not None:
            checks.flag("center_queries", options["center_queries"])

    @property
    def _arguments(self) -> Arguments:
        return Arguments(self)

    def _items(self) -> ItemStore:
        with self._engine.lock:
            # Not `bound`, since a signal's handler may save in the middle of a change.
            catalog.align(self._item_store, self._engine.whole().encoder)
            return self._item_store

    def _gaussians(self) -> ItemGaussians:
        """Return the items' Gaussians, as they follow the learner. Hold the lock."""
        before = self._item_gaussians
        found = before.following(self._engine.whole().metric)
        if found is not before:
            if found.ids is not before.ids:  # they have begun again
                slots = [self._item_store.slots[item_id] for item_id in before.ids]
                self._item_store.search.note_change(np.array(slots, np.int64))
            self._item_gaussians = found
        return found

    def _learned(self) -> dict[str, Any]:
        gaussians = self._gaussians().saved() if can_move(self._engine.whole().metric) else None
        return {"items": self._items().saved(), "gaussians": gaussians}

    def _restore(self, learned: dict[str, Any]) -> None:
        checks.require_keys(learned, ("items", "gaussians"), "the index")
        parts = self._engine.whole()
        catalog.restore(self._item_store, learned["items"], parts.encoder)
        if learned["gaussians"] is not None:
            self._item_gaussians.restore_under(learned["gaussians"], parts.metric)
            are_items = all(item_id in self for item_id in self._item_gaussians.ids)
            checks.require(are_items and can_move(parts.metric), "a Gaussian has no item")

    def __len__(self) -> int:
        return len(self._items().ids)

    def __bool__(self) -> bool:
        return True

    def __contains__(self, id: Hashable) -> bool:
        item_id = id.id if isinstance(id, Hit) else id
        return item_id in self._items().slots

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._items().ids[:])

    def add(self, id: Hashable, x: Any, payload: Any = None) -> None:
        """Add an item, or replace the one that has this id."""
        with self._engine.lock:
            self._put([checked_id(id)], Table([self._engine.reader().row(x)]), [payload])

    def add_many(self, ids: Any, X: Any, payloads: Any = None) -> None:
        """Add or replace an item for each row of a frame, a 2-D array or a list of dicts."""
        with self._engine.lock:
            arguments.check_order(X, ids=ids, payloads=payloads)
            table = self._engine.reader().table(X)
            ids = arguments.each(checked_id, arguments.sequence(ids, len(table), "ids"), "ids")
            if payloads is None:
                payloads = [None] * len(table)
            self._put(ids, table, arguments.sequence(payloads, len(table), "payloads"))

    def _put(self, ids: list[Hashable], table: Table, payloads: Sequence[Any]) -> None:
        if ids:
            payloads = [None if payload is None else _detached(payload) for payload in payloads]
            items.put(self._engine, self._items(), ids, table, payloads)
            self._item_gaussians = self._gaussians().without(ids)

    def _slot(self, item_id: Hashable) -> int:
        slot = self._items().slots.get(checked_id(item_id))
        if slot is None:
            raise KeyError(f"no item has the id {shown(item_id)}")
        return slot

    def remove(self, id: Hashable) -> None:
        """Remove an item, and erase every copy of its row. An unknown id raises `KeyError`."""
        with self._engine.lock:
            slot = self._slot(id)
            self._item_gaussians = self._gaussians().without([checked_id(id)])
            items.remove(self._engine, self._items(), slot)

    def get(self, id: Hashable) -> dict[Hashable, Any]:
        """Return an item's features as they were read. An unknown id raises `KeyError`."""
        with self._engine.lock:
            return self._items().cells(self._slot(id))

    def payload(self, id: Hashable) -> Any:
        """Return what was stored with an item. An unknown id raises `KeyError`."""
        with self._engine.lock:
            store = self._items()
            return store.payloads.get(store.ids[self._slot(id)])

    def distance(self, a: Any, b: Any) -> float:
        """Return the distance between two items or rows. An item lies where it has moved to."""
        with self._engine.lock:
            parts = self._engine.bound()
            first = self._row(a)
            second = self._row(b)
            if parts.encoder.has_features:
                distance = parts.metric.distance(
                    self._position(a, first), self._position(b, second)
                )
            else:
                distance = measuring.distance(parts, first, second)
            _, first_cells = parts.encoder.encode_for_search(first, is_single=True)
            _, second_cells = parts.encoder.encode_for_search(second, is_single=True)
            extra = catalog.beyond_columns(first_cells, second_cells)
            return math.sqrt(distance**2 + extra) if extra else distance

    def _position(self, item: Any, row: Any) -> Encoded:
        """Return where an item lies, or where a query is searched from."""
        parts = self._engine.bound()
        vector, document = parts.encoder.encode(row)
        if not self._arguments.is_id(item):
            return Encoded(vector - parts.metric.query_offset(self._role(item)), document)
        slots = [self._slot(item)]
        return Encoded(
            moving.positions(parts, self._items(), self._gaussians(), slots)[0], document
        )

    def embedding(self, ids: Any = None) -> Any:
        """Return the items' positions, at which Euclidean distances are the index's own.

        It is an array with a row for each id, by default in the order of `list(index)`. With terms
        it is a sparse one, with a column for each term of the learner or of any item. An unknown id
        raises `KeyError`.
        """
        with self._engine.lock:
            store = self._items()
            slots = range(store.count) if ids is None else list(map(self._slot, listed(ids, self)))
            return moving.embedding(self._engine.bound(), store, self._gaussians(), slots)

    def instance(self, id: Hashable) -> Instance:
        """Return an item with its Gaussian, and how far it has moved. This needs `OnlineDRIFT`."""
        with self._engine.lock:
            metric = self._engine.bound().metric
            gaussians = self._gaussians()
            item_id = checked_id(id)
            covariance = gaussians.covariance(item_id, metric)
            shift = gaussians.distance_moved(item_id, metric)
            return Instance(self.get(id), gaussians.dual_sum(item_id), covariance, shift)

    def suspects(self, n: int = 10) -> list[Suspect]:
        """Return the `n` recent answers that the rest contradict most. This needs `OnlineDRIFT`.

        They come from the latest 1,000 or so triplets that named an item by its id, or from fewer
        pages.
        """
        checks.integer("n", n, 0)
        with self._engine.lock:
            return self._gaussians().suspects(n, self._engine.bound().metric)

    def _id(self, item: Any) -> Hashable:
        """Return the id that an argument stands for, or None for a row."""
        return checked_id(item) if self._arguments.is_id(item) else None

    def _learn_answer(self, members: dict[str, Any], told: Told) -> None:
        """Teach the metric by the features alone, so that it serves all items. Then move items."""
        rows = {name: self._row(item) for name, item in members.items()}
        ids = list(map(self._id, members.values())) if self._moves_items() else []
        if not told.weight or not moving.can_move_any(ids, told):
            self._engine.learn_one(rows, told)
            return
        try:
            self._gaussians().narrow_targets(ids[1:], self._engine.settled().metric)
            self._engine.learn_one(rows, told)
        finally:
            self._item_gaussians.narrow_targets([], self._engine.whole().metric)
        parts = self._engine.settled()
        moving.learn(parts, self._items(), self._gaussians(), list(rows.values()), ids, told)

    def _moves_items(self) -> bool:
        return can_move(self._engine.whole().metric)

    def _learn_each(self, constraints: Constraints, *batches: Any) -> None:
        """Learn from a checked mini-batch. If it moves items, that goes one answer at a time."""
        members = [self._arguments.members(X) for X in batches]
        has_ids = any(self._arguments.is_id(item) for own in members for item in own or ())
        if not (has_ids and self._moves_items()):
            self._engine.learn_tables(*constraints)
            return
        tables, feedback = constraints
        for i, (kind, goal, weight, role) in enumerate(feedback.tolist()):
            answer: dict[str, Any] = {}
            for own, table in zip(members, tables, strict=True):
                is_id = own is not None and self._arguments.is_id(own[i])
                name = f"member {len(answer)} of row {i}"
                answer[name] = own[i] if own and is_id else table.cells(i)
            self._learn_answer(answer, Told(int(kind), goal, weight, int(role)))

    def _row(self, item: Any) -> Any:
        """Return the features of a stored item, or a row as it is."""
        return self.get(item) if self._arguments.is_id(item) else item

    def _role(self, item: Any) -> int:
        if self._arguments.is_id(item):
            return ITEM
        return _QUERY_ROLES[self.center_queries]

    def _rows(self, X: Any) -> tuple[Any, Any]:
        members = self._arguments.members(X)
        if members is None:
            return X, self._role({})  # a frame holds no ids, so all its rows are queries
        return list(map(self._row, members)), list(map(self._role, members))

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from pairs of rows or ids. `A` may be a single query, to pair with each of `B`."""
        with self._engine.lock:
            if self._arguments.is_one(A):
                A, B = self._arguments.crossed(A, B)
            A, B = map(rereadable, (A, B))
            self._learn_each(self._read_pairs(A, B, similar, distance, w), A, B)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from triplets of rows or ids.

        `A` may be a single query. Then each of `P`, the clicked ones, is nearer to it than each of
        `N`, the skipped ones.
        """
        with self._engine.lock:
            if self._arguments.is_one(A):
                A, P, N = self._arguments.crossed(A, P, N)
            A, P, N = map(rereadable, (A, P, N))
            self._learn_each(self._read_triplets(A, P, N, w), A, P, N)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: what was `shown` for a query, and what was `clicked`.

        Both hold ids, hits or rows, and `clicked` is a part of `shown`. If it is empty, nothing
        changes.
        """
        with self._engine.lock:
            page = self._arguments.listed(shown, "shown")
            chosen = self._arguments.listed(clicked, "clicked")
            rows = list(map(self._row, page))
            if all(map(self._arguments.is_id, [*page, *chosen])):
                positions = clicked_positions(page, chosen)
            else:
                positions = self._find_clicked(rows, list(map(self._row, chosen)))
            self._learn_page(query, page, positions, w)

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
            return self._search(self._row(x), [x], wanted, is_single=True)[0]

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
            members = self._arguments.members(X)
            rows = X if members is None else list(map(self._row, members))
            return self._search(rows, members or [], wanted, is_single=False)

    def refresh(self) -> None:
        """Do now the work that the next searches would owe, after many new items or much feedback.

        It changes no result.
        """
        with self._engine.lock:
            store = self._items()
            moves = moving.moves_of(self._gaussians())
            searched = catalog.searched(store, self._engine.bound().metric, moves)
            store.search.refresh(searched, in_full=True)

    def _search(
        self, X: Any, members: list[Any], wanted: Filter, is_single: bool
    ) -> list[list[Hit]]:
        """Search for some rows. Any of the `members` that is an id starts where its item lies."""
        parts = self._engine.bound()
        store = self._items()
        gaussians = self._gaussians()
        rows, cells = parts.encoder.encode_for_search(X, is_single)
        rows = rows - parts.metric.query_offset(_QUERY_ROLES[self.center_queries])
        by_id = [i for i, item in enumerate(members) if self._arguments.is_id(item)]
        if by_id:
            slots = [self._slot(members[i]) for i in by_id]
            rows[by_id] = moving.positions(parts, store, gaussians, slots)
        return wanted.hits(parts, store, rows, cells, moving.moves_of(gaussians))


def most_moved(index: Index, count: int) -> tuple[list[Hashable], Floats, Floats]:
    """Return the ids of so many items that moved most, and their vectors before and after."""
    parts = engine_of(index.learner).bound()
    store = index._items()  # noqa: SLF001
    gaussians = index._gaussians()  # noqa: SLF001
    moved = {i: gaussians.distance_moved(i, parts.metric) for i in gaussians.ids}
    ids = sorted(store.ids, key=lambda item_id: -moved.get(item_id, 0.0))[:count]
    after = moving.positions(parts, store, gaussians, [store.slots[i] for i in ids])
    after = np.where(np.isnan(after), parts.encoder.scaler.centre, after)
    before = after.copy()
    positions, shifts = gaussians.shifts(ids)
    before[positions] -= shifts
    return ids, before, after
