"""Exact search among raw rows, under a metric that changes without them.

With z a standardised row and M = L'L, a squared distance is |Lq|^2 - 2 (Mq) . z + |Lz|^2. The
middle term is one product with the rows as they are stored. Only the last, an item's *norm*, goes
stale, and it has shrunk by no more than the least eigenvalue of M relative to the matrix that it
was measured under. That gives each item a lower bound. Those whose bound is low enough get a fresh
norm, and the few that still pass are measured in full. Once that has cost as much as new norms for
all would, the norms are renewed.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import are_equal
from .._input.columns import Cells
from .._kernels.state import DIAGONAL, Floats, Ints
from .._memory.blocks import chunk_size
from .._metric import geometry
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler
from .._terms.store import TermStore
from .leftovers import Leftovers
from .scan import add_products

_GROUP = 256  # items, of which the one with the least bound is measured first
_PRODUCTS = 2**24  # that queries which are searched together may make
_MEASURED_SHARE = 0.7  # of the items; picking them out costs about as much as renewing all norms
_SECOND_LOOK = 32  # of so many items that pass a first limit, one is measured for a tighter limit
_WILD = 4  # times the size of nearly all items
_WIDEST = 1e15  # a standardised value whose square is safe in float32


class Items(NamedTuple):
    """What is searched, and under which metric."""

    rows: Any
    stamps: Ints
    leftovers: Mapping[int, Cells]
    scaler: Scaler
    metric: MahalanobisMetric
    terms: TermStore


class Wanted(NamedTuple):
    """At most `k` items, within a `radius`, among the slots that are `allowed` if that is given."""

    k: int
    radius: float = np.inf
    allowed: Any = None


class _Norms:
    """Lower bounds on the items' norms under one factor, rounding included.

    An item's *size* bounds the rounding in its product with a query. A *wild* item is far larger
    than most, so it gets no bound, and every search measures it.
    """

    def __init__(self, items: Items) -> None:
        scaler, metric, rows = items.scaler, items.metric, items.rows
        self.centre, self.scale = scaler.centre.copy(), scaler.inverse_scale.copy()
        self.geometry, self.factor = metric.geometry, metric.factor.copy()
        self.shrinkage = metric.version, 1.0
        self.floors, self.wild = np.zeros(0, rows.dtype), np.zeros(0, np.int64)
        self.filled: Any = None  # the rows with the centre in their gaps, if they have any
        self.measured = 0  # items, since the metric first moved on
        self.rounding = float(np.finfo(rows.dtype).eps) * (metric.width + 8) / 2
        sizes = np.linalg.norm(scaler.standardise(rows[:: 1 + len(rows) // 256]), axis=1)
        self._largest = min(_WILD * float(np.quantile(sizes, 0.95)), _WIDEST)
        self.size = self._largest + 2 * float(np.linalg.norm(self.centre * self.scale))

    def renew(self, rows: Any, slots: Any) -> None:
        """Measure the rows in some slots, or all if those are None."""
        spare = len(rows) - len(self.floors)
        if spare > 0:
            spare += len(rows) // 8 * (slots is not None)
            self.floors = np.pad(self.floors, (0, spare))
            if self.filled is not None:
                self.filled = np.pad(self.filled, [(0, spare), (0, 0)])
        for which, floors in self.under(self.factor, rows, slots):
            self.floors[which] = floors
        self.wild = np.flatnonzero(~np.isfinite(self.floors[: len(rows)]))

    def under(self, factor: Floats, rows: Any, slots: Any) -> Iterator[tuple[Any, Any]]:
        """Yield slots in chunks, with their floors under any factor. It also fills their gaps."""
        kind = rows.dtype
        centre, scale, factor = (a.astype(kind) for a in (self.centre, self.scale, factor))
        norm = (
            np.abs(factor).max(initial=0) if self.geometry == DIAGONAL else np.linalg.norm(factor)
        )
        step, slack = 4 * chunk_size(rows.shape[1]), kind.type(2 * self.rounding * norm)
        for start in range(0, len(rows if slots is None else slots), step):
            span = slice(start, min(start + step, len(rows)))
            which = span if slots is None else slots[start : start + step]
            z = rows[which] - centre
            z *= scale
            if np.isnan(sizes := np.einsum("ij,ij->i", z, z)).any():
                if self.filled is None:
                    self.filled = np.pad(rows, [(0, len(self.floors) - len(rows)), (0, 0)])
                z[np.isnan(z)] = 0
                sizes = np.einsum("ij,ij->i", z, z)
            if self.filled is not None:
                self.filled[which] = np.where(np.isnan(rows[which]), centre, rows[which])
            lengths = np.sqrt(geometry.squared_lengths(self.geometry, factor, z))
            floors = np.maximum(lengths - slack * (np.sqrt(sizes) + (self.size - self._largest)), 0)
            yield which, np.where(sizes <= self._largest**2, floors**2, np.inf)

    def searched(self, rows: Any) -> Any:
        """Return the rows, without gaps."""
        return rows if self.filled is None else self.filled[: len(rows)]

    def shrunk_by(self, items: Items) -> float:
        """Return the least ratio of a norm now to what it was."""
        scaler, metric = items.scaler, items.metric
        if self.shrinkage[0] != metric.version:
            is_same = are_equal(self.centre, scaler.centre)
            is_same = is_same and are_equal(self.scale, scaler.inverse_scale)
            ratio = (
                geometry.least_ratio(self.geometry, metric.factor, self.factor) if is_same else 0
            )
            self.shrinkage = metric.version, ratio
        return self.shrinkage[1]


class ItemSearch:
    """Holds what a search can reuse. None of it affects a result, and it is never saved."""

    def __init__(self) -> None:
        self._norms: _Norms | None = None
        self._changed: list[Ints] = []
        self._leftovers: Leftovers | None = None

    def note_change(self, slots: Ints) -> None:
        """Note that these slots are about to be written."""
        self._leftovers = None
        if self._norms is not None:
            self._changed.append(slots)
            if len(self._changed) > 1000 + len(self._norms.floors) // 64:
                self._norms = None

    def _current(self, items: Items, renew: bool = False) -> _Norms:
        """Return norms that are of some use under the metric as it is."""
        norms, self._norms = self._norms, None  # gone, should this be interrupted
        is_small = items.rows.size < 4 * items.metric.width**2 + 2**15  # so new norms cost least
        if norms and norms.shrinkage[0] != items.metric.version:
            renew = renew or is_small or not norms.shrunk_by(items)
        if norms is None or renew or norms.measured > _MEASURED_SHARE * len(items.rows):
            norms = _Norms(items)
            norms.renew(items.rows, None)
        elif self._changed:
            slots = np.unique(np.concatenate(self._changed))
            norms.renew(items.rows, slots[slots < len(items.rows)])
        self._changed, self._norms = [], norms
        return norms

    def nearest(
        self, items: Items, queries: Floats, leftovers: list[Cells], wanted: Wanted
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield each query's nearest slots and their distances; the earlier added wins a tie."""
        count = len(items.rows)
        few = np.arange(count) if wanted.allowed is None and count <= _GROUP else None
        if wanted.allowed is not None and wanted.allowed.sum() <= _GROUP + count // 64:
            few = np.flatnonzero(wanted.allowed)
        together = max(min(_PRODUCTS // max(count, 1), 256), 1)
        for i, query in enumerate(queries):
            extra = None
            if leftovers and count and (leftovers[i] or items.terms.vocabulary):
                self._leftovers = self._leftovers or Leftovers(items.leftovers, count)
                extra = self._leftovers.distances(leftovers[i], items.terms)
            if few is not None:
                yield _best(items, query, extra, few, wanted)
                continue
            with np.errstate(all="ignore"):  # a bound that overflows is NaN, and rules nothing out
                if i % together == 0:
                    norms = self._current(items)
                    products = _products(items, norms, queries[i : i + together])
                found = self._prune(items, query, extra, next(products), wanted)
            yield found

    def _prune(
        self, items: Items, query: Floats, extra: Any, product: "_Product", wanted: Wanted
    ) -> tuple[Ints, Floats]:
        assert self._norms is not None
        norms, count = self._norms, len(items.rows)
        shrinkage = norms.shrunk_by(items)
        rows, floors = norms.searched(items.rows), norms.floors[:count]
        share = rows.dtype.type(shrinkage * (1 - norms.rounding))
        if product.values is None:
            add_products(rows, product.weights, floors, share, bounds := np.empty_like(floors))
        else:
            bounds = product.values + share * floors
        if extra is not None:
            bounds += extra
        if wanted.allowed is not None:
            bounds[~wanted.allowed] = np.inf

        def limit_from(measured: Ints) -> float:
            limit = _limit(_measure(items, query, extra, measured), wanted)
            return limit + 1e-6 * (limit + abs(product.constant)) + product.error - product.constant

        limit = limit_from(_likeliest(bounds, wanted))
        slots = _allowed(np.flatnonzero(~(bounds > limit)), wanted)
        if shrinkage < 1 and (some := len(slots) // _SECOND_LOOK) > wanted.k:
            limit = min(limit, limit_from(slots[np.argpartition(bounds[slots], some)[:some]]))
            slots = slots[~(bounds[slots] > limit)]
            norms.measured += len(slots)
            if norms.measured > _MEASURED_SHARE * count:
                self._current(items, renew=True)
                return self._prune(items, query, extra, product, wanted)
            for which, fresh in norms.under(items.metric.factor, items.rows, slots):
                bounds[which] += fresh * (1 - 2 * norms.rounding) - shrinkage * floors[which]
            slots = slots[~(bounds[slots] > limit)]
        if len(norms.wild):
            slots = np.union1d(slots, _allowed(norms.wild[norms.wild < count], wanted))
        return _best(items, query, extra, slots, wanted)


class _Product(NamedTuple):
    """A query's part in each bound: `constant` + row @ `weights`, which may be off by `error`."""

    weights: Any
    values: Any  # those products, if they were made for many queries at once
    constant: float
    error: float


def _products(items: Items, norms: _Norms, queries: Floats) -> Iterator[_Product]:
    scaler, metric, kind = items.scaler, items.metric, items.rows.dtype
    images = metric.embed(scaler.standardise(queries))
    pulls = -2 * (images * metric.factor if metric.geometry == DIAGONAL else images @ metric.factor)
    raw = pulls * scaler.inverse_scale
    # A weight that is too small or too large for float32 cannot be trusted.
    is_safe = ((raw == 0) | ((np.abs(raw) > 1e-30) & (np.abs(raw) < 1e30))).all(axis=1)
    weights = raw.astype(kind)
    values = weights @ norms.searched(items.rows).T if len(raw) > 3 else [None] * len(raw)
    constants = (images**2).sum(axis=1) * (1 - 1e-9) - raw @ scaler.centre
    errors = np.where(
        is_safe, 2 * norms.rounding * norms.size * np.linalg.norm(pulls, axis=1), np.inf
    )
    return map(_Product, weights, values, constants.tolist(), errors.tolist())


def _likeliest(bounds: Any, wanted: Wanted) -> Ints:
    """Return a few more slots than are wanted, all allowed, whose bounds are low."""
    groups, count = len(bounds) // _GROUP, min(2 * wanted.k + 8, len(bounds))
    if groups < 4 * count:
        slots = np.argpartition(bounds, count - 1)[:count]
    else:  # a group is every n-th item, so that a cluster which was added at once is spread out
        table = bounds[: groups * _GROUP].reshape(_GROUP, groups)
        best = np.argpartition(table.min(axis=0), count - 1)[:count]
        slots = table[:, best].argmin(axis=0) * groups + best
    return _allowed(slots, wanted)


def _allowed(slots: Ints, wanted: Wanted) -> Ints:
    return slots if wanted.allowed is None else slots[wanted.allowed[slots]]


def _measure(items: Items, query: Floats, extra: Any, slots: Ints) -> Floats:
    """Return the squared distances of some items, in full precision."""
    found, step = np.empty(len(slots)), chunk_size(items.metric.width)
    for start in range(0, len(slots), step):
        z = items.scaler.offsets(query, items.rows[slots[start : start + step]])
        found[start : start + step] = items.metric.lengths(z) ** 2
    return found if extra is None else found + extra[slots]


def _limit(squares: Floats, wanted: Wanted) -> float:
    """Return a squared distance beyond which no item is wanted, given those of some items."""
    kth = np.sort(squares)[wanted.k - 1] if len(squares) >= wanted.k else np.inf
    return float(min(kth, wanted.radius**2))


def _best(
    items: Items, query: Floats, extra: Any, slots: Ints, wanted: Wanted
) -> tuple[Ints, Floats]:
    """Return the wanted ones among some slots.

    The last bits of a matrix product depend on the rows beside it, so the few that come into
    question are measured again one by one. Equal rows then tie, whatever was pruned.
    """
    squares = _measure(items, query, extra, slots)
    slots = slots[squares <= _limit(squares, wanted) * (1 + 1e-9)]
    z = items.scaler.offsets(query, items.rows[slots])
    squares = (items.metric.embed(z[:, None])[:, 0] ** 2).sum(axis=1)
    distances = np.sqrt(squares if extra is None else squares + extra[slots])
    order = np.lexsort((-items.stamps[slots], distances))[: wanted.k]
    order = order[distances[order] <= wanted.radius]
    return slots[order], distances[order]


def warm_up() -> None:
    """Compile the search for both types of rows."""
    for kind in np.float32, np.float64:
        one = np.ones(1, kind)
        add_products(one[None], one, one, one[0], one.copy())
