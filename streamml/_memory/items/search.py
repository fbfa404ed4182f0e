"""Exact search among raw rows, under a metric that changes without them.

`Codes` gives each item a lower bound. Those with the lowest give a limit, and the few whose bounds
are within it are measured in full.
"""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._encoder.columns import Cells
from ..._encoder.scaler import Scaler
from ..._kernels.state import Floats, Ints, are_equal, resized
from ..._metric.mahalanobis import MahalanobisMetric
from ..._metric.terms.store import NO_TERMS, TermStore
from ..samples import chunk_size
from .codes import Codes

_GROUP = 256  # items, of which the one with the least bound is measured first
_APART = 2.0  # the squared distance of two categories that have columns, under the prior
_PRODUCTS = 2**24  # that queries which are searched together may make


class Items(NamedTuple):
    """What is searched, and under which metric."""

    rows: Any
    stamps: Ints
    sparse_cells: Mapping[int, Cells]
    scaler: Scaler
    metric: MahalanobisMetric
    terms: TermStore


class Wanted(NamedTuple):
    """At most `k` items, within a `radius`, among the slots that are `allowed` if that is given."""

    k: int
    radius: float = np.inf
    allowed: Any = None


class ItemSearch:
    """Holds what a search can reuse. None of it affects a result, and it is never saved."""

    def __init__(self) -> None:
        self._codes: Codes | None = None
        self._postings: SparseCells | None = None
        self._changed: set[int] = set()  # slots, since the codes were made
        self._unposted: set[int] = set()  # and since the postings were

    def note_change(self, slots: Ints) -> None:
        """Note that these slots are about to be written."""
        for made, changed in (self._codes, self._changed), (self._postings, self._unposted):
            changed.update(slots.tolist() if made else ())

    def _sparse_part(self, items: Items, query: Cells) -> Floats:
        """Return what the sparse cells add to each distance. A few changed items go apart."""
        cells, count = items.sparse_cells, len(items.rows)
        if self._postings is None or len(self._unposted) ** 2 > count:
            self._postings, self._unposted = SparseCells(cells, range(count)), set()
        found = resized(self._postings.distances(query, items.terms), count)
        if slots := [slot for slot in self._unposted if slot < count]:
            found[slots] = SparseCells(cells, slots).distances(query, items.terms)
        return found

    def refresh(self, items: Items, in_full: bool = False) -> Codes:
        """Return codes that are up to date. `in_full` makes their bounds as tight as can be."""
        codes, self._codes = self._codes, None  # gone, should this be interrupted
        rows, scaler, metric = items.rows, items.scaler, items.metric
        with np.errstate(all="ignore"):  # a bound that overflows is NaN
            if codes is not None:
                codes.encode(rows, np.array([s for s in self._changed if s < len(rows)], np.int64))
            if codes is None or (codes.has_gaps and not are_equal(codes.centre, scaler.centre)):
                codes, in_full = Codes(rows, scaler, metric), False
            if codes.version != metric.version and len(rows):
                codes.follow(rows, scaler, metric)
            if in_full:
                codes.renew(rows, np.arange(len(rows)))
        self._changed, self._codes = set(), codes
        return codes

    def nearest(self, items: Items, queries: Floats, sparse_cells: Any, wanted: Wanted) -> Any:
        """Yield each query's nearest slots and their distances; the earlier added wins a tie."""
        count = len(items.rows)
        few = np.arange(count) if wanted.allowed is None and count <= _GROUP else None
        if wanted.allowed is not None and wanted.allowed.sum() <= _GROUP + count // 64:
            few = np.flatnonzero(wanted.allowed)
        together = max(min(_PRODUCTS // max(count, 1), 256), 1)
        queries = np.where(np.isnan(queries), items.scaler.centre, queries)
        for i, query in enumerate(queries):
            is_sparse = sparse_cells and count and (sparse_cells[i] or items.terms.vocabulary)
            extra = self._sparse_part(items, sparse_cells[i]) if is_sparse else None
            if few is None and i % together == 0:
                with np.errstate(all="ignore"):
                    bounds = iter(self.refresh(items).bounds(queries[i : i + together]))
            one = _Query(items, query, extra, wanted)
            yield one.best(one.unpruned(next(bounds)) if few is None else few)


class _Query(NamedTuple):
    """One search. `extra` is None, or what sparse cells add to each item's squared distance."""

    items: Items
    row: Floats
    extra: Any
    wanted: Wanted

    def unpruned(self, bounds: Any) -> Ints:
        """Return the slots that their bounds cannot rule out."""
        if self.extra is not None:
            bounds += self.extra
        if self.wanted.allowed is not None:
            bounds[~self.wanted.allowed] = np.inf
        limit = self._limit(self._measure(self._allowed(_lowest(bounds, 2 * self.wanted.k + 8))))
        with np.errstate(over="ignore"):
            return self._allowed(np.flatnonzero(~(bounds > np.float32(limit * (1 + 1e-5)))))

    def _allowed(self, slots: Ints) -> Ints:
        return slots if self.wanted.allowed is None else slots[self.wanted.allowed[slots]]

    def _measure(self, slots: Ints) -> Floats:
        """Return squared distances in full precision. An embedding that is empty lies nowhere."""
        scaler, metric, found = self.items.scaler, self.items.metric, np.empty(len(slots))
        is_embedding = (scaler.is_shared | (scaler.groups > 0)).all() and metric.width
        for start in range(0, len(slots), step := chunk_size(metric.width)):
            rows, own = self.items.rows[slots[start : start + step]], found[start : start + step]
            own[:] = metric.lengths(scaler.offsets(self.row, rows)) ** 2
            if is_embedding and not self.items.terms.vocabulary:
                own[~np.nan_to_num(rows).any(axis=1)] = np.inf
        return found if self.extra is None else found + self.extra[slots]

    def _limit(self, squares: Floats) -> float:
        """Return a squared distance beyond which no item is wanted, given those of some items."""
        kth = np.sort(squares)[self.wanted.k - 1] if len(squares) >= self.wanted.k else np.inf
        return float(min(kth, self.wanted.radius**2))

    def best(self, slots: Ints) -> tuple[Ints, Floats]:
        """Return the wanted ones among some slots.

        The last bits of a matrix product depend on the rows beside it, so the few that come into
        question are measured again one by one. Equal rows then tie, whatever was pruned.
        """
        items, squares = self.items, self._measure(slots)
        slots = slots[(squares <= self._limit(squares) * (1 + 1e-9)) & (squares < np.inf)]
        z = items.scaler.offsets(self.row, items.rows[slots])
        squares = (items.metric.embed(z[:, None])[:, 0] ** 2).sum(axis=1)
        distances = np.sqrt(squares if self.extra is None else squares + self.extra[slots])
        order = np.lexsort((-items.stamps[slots], distances))[: self.wanted.k]
        order = order[distances[order] <= self.wanted.radius]
        return slots[order], distances[order]


def _lowest(bounds: Any, count: int) -> Ints:
    """Return up to so many slots whose bounds are low."""
    groups, count = len(bounds) // _GROUP, min(count, len(bounds))
    if groups < 4 * count:
        return np.argpartition(bounds, count - 1)[:count]
    # A group is every n-th item, so that a cluster which was added at once is spread out.
    table = bounds[: groups * _GROUP].reshape(_GROUP, groups)
    best = np.argpartition(table.min(axis=0), count - 1)[:count]
    return table[:, best].argmin(axis=0) * groups + best


def _terms(cells: Cells) -> dict[Hashable, float]:
    return {name: value for name, value in cells.items() if not isinstance(value, str)}


def category_distance(a: Cells, b: Cells) -> float:
    """Return what the categories in two rows' sparse cells add to their squared distance."""
    return _APART * sum(isinstance(v, str) and b.get(name, v) != v for name, v in a.items())


class SparseCells:
    """The sparse cells of some items, arranged for search."""

    def __init__(self, by_slot: Mapping[int, Cells], slots: Sequence[int]) -> None:
        from scipy import sparse  # which would slow `import streamml`

        each = [by_slot.get(slot, {}) for slot in slots]
        places: dict[Hashable, int] = {}
        every = [_terms(cells) or {NO_TERMS: 1.0} for cells in each]
        words = [places.setdefault(name, len(places)) for terms in every for name in terms]
        values = [value for terms in every for value in terms.values()]
        self._matrix = sparse.csr_array((values, words, np.cumsum([0, *map(len, every)])))
        self._names = list(places)
        self._categories: dict[Hashable, dict[str, list[int]]] = {}
        for slot, cells in enumerate(each):
            for name, value in cells.items():
                if isinstance(value, str):
                    self._categories.setdefault(name, {}).setdefault(value, []).append(slot)
        self._holders = {n: np.hstack([*own.values()]) for n, own in self._categories.items()}

    def distances(self, query: Cells, terms: TermStore) -> Floats:
        """Return the sparse cells' part of every item's squared distance."""
        found = np.zeros(self._matrix.shape[0])
        for name in self._holders.keys() & query.keys():
            found[self._holders[name]] += _APART
            found[self._categories[name].get(query[name], [])] -= _APART
        if terms.vocabulary:
            found += terms.distances_to(_terms(query), self._names, self._matrix)
        return found
