"""Ids as arguments, and a search under filters."""

import functools
import warnings
from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import checks
from .._base.checks import shown
from .._encoder import arguments, values
from .._kernels.state import Floats, State
from .._memory.items.items import ItemStore
from .._memory.items.search import Wanted

_FIRST_TRY = 16  # times as many hits as are wanted, before every payload is tested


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


Hit.__module__ = "streamml.neighbors.index"  # the path that pickles hold


def checked_id(item_id: Any) -> Hashable:
    """Return an id, or that of a hit."""
    item_id = item_id.id if isinstance(item_id, Hit) else item_id
    try:
        hash(item_id)
    except TypeError:
        raise TypeError(f"an id must be hashable, not {shown(item_id)}") from None
    if values.is_gap(item_id):
        raise ValueError(f"an id must not be missing, but it is {shown(item_id)}")
    return item_id


def listed(ids: Any, known: Container[Hashable] = ()) -> list[Hashable]:
    """Return the ids in any collection, or one id or hit as a list."""
    if callable(ids) or isinstance(ids, Mapping) or hasattr(ids, "columns"):
        raise TypeError(f"a filter takes a list of ids, not a {type(ids).__name__}")
    is_one = isinstance(ids, (str, bytes, Hit)) or not isinstance(ids, Iterable)
    if is_one or (isinstance(ids, tuple) and all(map(np.isscalar, ids)) and ids in known):
        return [checked_id(ids)]
    found = arguments.listed(ids)
    kinds = set(map(type, found))
    if kinds and kinds <= {bool, np.bool_}:
        raise TypeError("a filter takes ids, not a mask; select the ids with it first")
    return found if kinds <= {int, str} else list(map(checked_id, found))


class Filter:
    """The arguments of a search, checked."""

    def __init__(self, k: Any, where: Any, exclude: Any, radius: Any, known: Any = ()) -> None:
        checks.integer("k", k)
        self.k = int(k)
        is_open = radius is None or radius == np.inf
        self.radius = np.inf if is_open else arguments.non_negative(radius, "radius")
        self.test = where if callable(where) else None
        self.only = None if where is None or self.test else listed(where, known)
        self.excluded = [] if exclude is None else listed(exclude, known)

    def hits(self, parts: State, store: ItemStore, rows: Floats, cells: Any) -> list[list[Hit]]:
        """Return the nearest items that pass, for each query's columns and sparse cells."""
        items, ids = store.under(parts), store.ids
        if parts.scaler.is_shared.any() and np.isnan(rows).all(axis=1).any():
            warnings.warn("a query's embedding is missing, so its hits mean nothing", stacklevel=5)
        found = self._apply(functools.partial(store.search.nearest, items, rows, cells), store)
        pairs = (zip(slots.tolist(), own.tolist(), strict=True) for slots, own in found)
        return [[Hit(ids[s], d, store.payloads.get(ids[s])) for s, d in own] for own in pairs]

    def _apply(self, search: Callable[[Wanted], Any], store: ItemStore) -> Iterable[Any]:
        """Return the slots and distances that pass, given a plain search."""
        count, allowed, test = store.count, None, self.test
        if self.only is not None or self.excluded:
            allowed, slots = np.full(count, self.only is None), store.slots
            allowed[[slots[i] for i in self.only or () if i in slots]] = True
            allowed[[slots[i] for i in self.excluded if i in slots]] = False
        wanted, results = Wanted(min(self.k, max(count, 1)), self.radius, allowed), []
        if test is None:
            return search(wanted)

        def passes(slots: Iterable[int]) -> Any:
            return np.array([bool(test(store.payloads.get(store.ids[s]))) for s in slots], bool)

        for found, distances in list(search(wanted._replace(k=_FIRST_TRY * wanted.k))):
            passed = np.flatnonzero(passes(found.tolist()))[: wanted.k]
            if len(passed) < wanted.k and len(found) == _FIRST_TRY * wanted.k:
                allowed = passes(range(count)) & (True if allowed is None else allowed)
                return search(wanted._replace(allowed=allowed))
            results.append((found[passed], distances[passed]))
        return results
