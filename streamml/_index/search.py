"""Exact search among raw rows, under a metric that changes without them.

`Codes` gives each item a lower bound. Those with the lowest give a limit, and the few whose bounds
are within it are measured in full.
"""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._input.columns import Cells
from .._kernels.state import Floats, Ints, are_equal
from .._memory.samples import chunk_size
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler
from .._terms.store import TermStore
from .codes import Codes
from .sparse_cells import Postings

_GROUP = 256  # items, of which the one with the least bound is measured first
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
        self._changed: set[int] = set()
        self._sparse_cells: Postings | None = None

    def note_change(self, slots: Ints) -> None:
        """Note that these slots are about to be written."""
        if self._sparse_cells is not None and not self._sparse_cells.note_change(slots):
            self._sparse_cells = None
        if self._codes is not None:
            self._changed.update(slots.tolist())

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

    def nearest(
        self, items: Items, queries: Floats, sparse_cells: list[Cells], wanted: Wanted
    ) -> Iterator[tuple[Ints, Floats]]:
        """Yield each query's nearest slots and their distances; the earlier added wins a tie."""
        count = len(items.rows)
        few = np.arange(count) if wanted.allowed is None and count <= _GROUP else None
        if wanted.allowed is not None and wanted.allowed.sum() <= _GROUP + count // 64:
            few = np.flatnonzero(wanted.allowed)
        together = max(min(_PRODUCTS // max(count, 1), 256), 1)
        queries = np.where(np.isnan(queries), items.scaler.centre, queries)
        for i, query in enumerate(queries):
            extra = None
            if sparse_cells and count and (sparse_cells[i] or items.terms.vocabulary):
                self._sparse_cells = self._sparse_cells or Postings(items.sparse_cells, count)
                extra = self._sparse_cells.distances(
                    items.sparse_cells, count, sparse_cells[i], items.terms
                )
            if few is None and i % together == 0:
                with np.errstate(all="ignore"):
                    bounds = iter(self.refresh(items).bounds(queries[i : i + together]))
            slots = _pruned(items, query, extra, next(bounds), wanted) if few is None else few
            yield _best(items, query, extra, slots, wanted)


def _pruned(items: Items, query: Floats, extra: Any, bounds: Any, wanted: Wanted) -> Ints:
    """Return the slots that their bounds cannot rule out."""
    if extra is not None:
        bounds += extra
    if wanted.allowed is not None:
        bounds[~wanted.allowed] = np.inf
    limit = _limit(_measure(items, query, extra, _likeliest(bounds, wanted)), wanted)
    with np.errstate(over="ignore"):
        return _allowed(np.flatnonzero(~(bounds > np.float32(limit * (1 + 1e-5)))), wanted)


def _are_empty(items: Items, rows: Any) -> Any:
    """Tell which rows are embeddings that have no direction."""
    is_embedding = items.scaler.is_shared | (items.scaler.groups > 0)
    if not (len(is_embedding) and is_embedding.all()) or items.terms.vocabulary:
        return False
    return ~np.nan_to_num(rows).any(axis=1)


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
        rows = items.rows[slots[start : start + step]]
        squares = items.metric.lengths(items.scaler.offsets(query, rows)) ** 2
        found[start : start + step] = np.where(_are_empty(items, rows), np.inf, squares)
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
    slots = slots[(squares <= _limit(squares, wanted) * (1 + 1e-9)) & (squares < np.inf)]
    z = items.scaler.offsets(query, items.rows[slots])
    squares = (items.metric.embed(z[:, None])[:, 0] ** 2).sum(axis=1)
    distances = np.sqrt(squares if extra is None else squares + extra[slots])
    order = np.lexsort((-items.stamps[slots], distances))[: wanted.k]
    order = order[distances[order] <= wanted.radius]
    return slots[order], distances[order]
