"""Ids as arguments, and a search under filters."""

import functools
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base import checks
from .._base.checks import shown
from .._encoder import arguments, values
from .._encoder.columns import Cells
from .._engine.components import Components
from .._kernels.state import Floats, Ints
from .._memory import catalog
from .._memory.catalog import ItemStore, Moves, Wanted

_Found = tuple[Ints, Floats]  # the slots of one query's hits, and their distances

_FIRST_TRY = 16  # times as many hits as are wanted, before every payload is tested


class Hit(NamedTuple):
    """A search result.

    Attributes:
        id: The item's id.
        distance: Its distance from the query, under the current metric.
        payload: What was stored with it.

    Examples:
        >>> import streamml as sm
        >>> index = sm.Index(sm.OnlineITML(standardize=False))
        >>> index.add("hut", {"rooms": 1}, payload="by the lake")
        >>> index.add("villa", {"rooms": 9})
        >>> index.search({"rooms": 3}, k=1)
        [Hit(id='hut', distance=2.0, payload='by the lake')]
    """

    id: Hashable
    distance: float
    payload: Any


Hit.__module__ = "streamml.neighbors.index"  # the path that pickles hold


def checked_id(item_id: Any) -> Hashable:
    """Return an id, or that of a hit."""
    if isinstance(item_id, Hit):
        item_id = item_id.id
    try:
        hash(item_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, not {shown(item_id)}") from None
    if values.is_gap(item_id):
        raise ValueError(f"an id must not be missing, but it is {shown(item_id)}")
    return item_id


def is_tuple_id(value: Any, known: Container[Hashable]) -> bool:
    """Tell whether a value is a tuple that is itself an id, and so no collection of them."""
    return isinstance(value, tuple) and all(map(np.isscalar, value)) and value in known


def listed(ids: Any, known: Container[Hashable] = ()) -> list[Hashable]:
    """Return the ids in any collection, or one id or hit as a list."""
    if callable(ids) or isinstance(ids, Mapping) or hasattr(ids, "columns"):
        raise TypeError(f"a filter takes a list of ids, not a {type(ids).__name__}")
    is_one = isinstance(ids, (str, bytes, Hit)) or not isinstance(ids, Iterable)
    if is_one or is_tuple_id(ids, known):
        return [checked_id(ids)]
    found = arguments.listed(ids)
    kinds = set(map(type, found))
    if kinds and kinds <= {bool, np.bool_}:
        raise TypeError("a filter takes ids, not a mask; select the ids with it first")
    if kinds <= {int, str}:  # which need no check, and may be very many
        return found
    return list(map(checked_id, found))


class Filter:
    """The arguments of a search, checked."""

    def __init__(
        self, k: Any, where: Any, exclude: Any, radius: Any, known: Container[Hashable] = ()
    ) -> None:
        checks.integer("k", k)
        self.k = int(k)
        is_open = radius is None or radius == np.inf
        self.radius = np.inf if is_open else arguments.non_negative(radius, "radius")
        self.test: Callable[[Any], Any] | None = None  # of a payload
        self.only: list[Hashable] | None = None
        if callable(where):
            self.test = where
        elif where is not None:
            self.only = listed(where, known)
        self.excluded = [] if exclude is None else listed(exclude, known)

    def hits(
        self,
        parts: Components,
        store: ItemStore,
        rows: Floats,
        cells: list[Cells],
        moves: Moves | None = None,
    ) -> list[list[Hit]]:
        """Return the nearest items that pass, for each query's vector and sparse cells."""
        items = catalog.searched(store, parts.metric, moves)
        if parts.encoder.has_embedding and np.isnan(rows).all(axis=1).any():
            warnings.warn("a query's embedding is missing, so its hits mean nothing", stacklevel=5)
        search = functools.partial(store.search.nearest, items, rows, cells)
        wanted = Wanted(min(self.k, max(store.count, 1)), self.radius, self._allowed(store))
        if self.test is None:
            found = search(wanted)
        else:
            found = _tested(search, wanted, functools.partial(_passes, self.test, store), store)
        return [_as_hits(store, slots, distances) for slots, distances in found]

    def _allowed(self, store: ItemStore) -> NDArray[np.bool_] | None:
        """Tell which slots pass the lists of ids. None means all."""
        if self.only is None and not self.excluded:
            return None
        slots = store.slots
        allowed = np.full(store.count, self.only is None)
        allowed[[slots[item_id] for item_id in self.only or () if item_id in slots]] = True
        allowed[[slots[item_id] for item_id in self.excluded if item_id in slots]] = False
        return allowed


def _passes(test: Callable[[Any], Any], store: ItemStore, slots: Iterable[int]) -> Any:
    """Tell which of some slots' payloads pass a test."""
    payloads = (store.payloads.get(store.ids[slot]) for slot in slots)
    return np.array([bool(test(payload)) for payload in payloads], bool)


def _tested(
    search: Callable[[Wanted], Iterable[_Found]],
    wanted: Wanted,
    passes: Callable[[Iterable[int]], Any],
    store: ItemStore,
) -> Iterable[_Found]:
    """Search under a test of payloads, which is slow, so the nearest few are tried first."""
    tried = _FIRST_TRY * wanted.k
    results = []
    for slots, distances in list(search(wanted._replace(k=tried))):
        passed = np.flatnonzero(passes(slots.tolist()))[: wanted.k]
        may_have_missed = len(passed) < wanted.k and len(slots) == tried
        if may_have_missed:
            allowed = passes(range(store.count))
            if wanted.allowed is not None:
                allowed &= wanted.allowed
            return search(wanted._replace(allowed=allowed))
        results.append((slots[passed], distances[passed]))
    return results


def _as_hits(store: ItemStore, slots: Ints, distances: Floats) -> list[Hit]:
    hits = []
    for slot, distance in zip(slots.tolist(), distances.tolist(), strict=True):
        item_id = store.ids[slot]
        hits.append(Hit(item_id, distance, store.payloads.get(item_id)))
    return hits
