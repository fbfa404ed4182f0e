"""Ids as arguments, and the filters of a search."""

from collections.abc import Callable, Container, Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base import checks
from .._base.checks import shown
from .._index.search import Wanted
from .._input import arguments, values
from .._kernels.state import Floats, Ints

Found = list[tuple[Ints, Floats]]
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

    def __init__(
        self, k: Any, where: Any, exclude: Any, radius: Any, known: Container[Hashable] = ()
    ) -> None:
        checks.integer("k", k)
        self.k = int(k)
        is_open = radius is None or radius == np.inf
        self.radius = np.inf if is_open else arguments.non_negative(radius, "radius")
        self.test = where if callable(where) else None
        self.only = None if where is None or self.test else listed(where, known)
        self.excluded = [] if exclude is None else listed(exclude, known)

    def apply(
        self,
        search: Callable[[Wanted], Found],
        slots: Mapping[Hashable, int],
        payload: Callable[[int], Any],
    ) -> Found:
        """Return the nearest that pass, given a plain search, and the slot of each id."""
        count, allowed = len(slots), None
        if self.only is not None or self.excluded:
            allowed = np.full(count, self.only is None)
            allowed[[slots[i] for i in self.only or () if i in slots]] = True
            allowed[[slots[i] for i in self.excluded if i in slots]] = False
        wanted, test = Wanted(min(self.k, max(count, 1)), self.radius, allowed), self.test
        if test is None:
            return search(wanted)
        results = []
        for found, distances in search(wanted._replace(k=_FIRST_TRY * wanted.k)):
            passed = np.flatnonzero([bool(test(payload(slot))) for slot in found.tolist()])
            if len(passed) < wanted.k and len(found) == _FIRST_TRY * wanted.k:
                break
            results.append((found[passed[: wanted.k]], distances[passed[: wanted.k]]))
        else:
            return results
        passes = np.fromiter((bool(test(payload(slot))) for slot in range(count)), bool, count)
        return search(wanted._replace(allowed=passes if allowed is None else passes & allowed))
