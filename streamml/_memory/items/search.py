"""Exact search among raw rows, under a metric that changes without them.

`Codes` gives each item a lower bound on its distance. Measuring the items with the lowest bounds
gives a limit, and only the few whose bounds are within that limit are measured after them.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from ..._encoder.columns import Cells
from ..._encoder.scaler import Scaler
from ..._kernels.state import Floats, Ints, are_equal, resized
from ..._metric.mahalanobis import MahalanobisMetric
from ..._metric.terms.store import TermStore
from ..samples import chunk_size
from .codes import Codes
from .sparse_cells import SparseCells

# These affect only the speed of a search, and its memory.
_FEW_ITEMS = 256  # which are measured without bounds
_GROUP = 256  # items, of which the one with the least bound is measured first
_MOST_BOUNDS = 2**24  # that are held at once, for queries that are searched together
_MOST_TOGETHER = 256  # queries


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
    allowed: Any = None  # a mask


class ItemSearch:
    """Holds what a search can reuse. None of it affects a result, and it is never saved."""

    def __init__(self) -> None:
        self._codes: Codes | None = None
        self._postings: SparseCells | None = None
        # The slots that were written since each of those was made.
        self._uncoded: set[int] = set()
        self._unposted: set[int] = set()
        self.moves_basis: object = None  # what all the moved items' codes depend on

    def note_change(self, slots: Ints) -> None:
        """Note that these slots are about to be written."""
        if self._codes is not None:
            self._uncoded.update(slots.tolist())
        if self._postings is not None:
            self._unposted.update(slots.tolist())

    def refresh(self, items: Items, in_full: bool = False) -> Codes:
        """Return codes that are up to date. `in_full` makes their bounds as tight as can be."""
        rows = items.rows
        codes = self._codes
        self._codes = None  # so that codes whose update is interrupted are never used
        with np.errstate(all="ignore"):  # a bound that overflows is NaN
            if codes is not None:
                written = [slot for slot in self._uncoded if slot < len(rows)]
                codes.encode(rows, np.array(written, np.int64))
                if codes.has_gaps and not are_equal(codes.centre, items.scaler.centre):
                    codes = None
            if codes is None:
                codes = Codes(rows, items.scaler, items.metric)
            else:
                if codes.version != items.metric.version and len(rows):
                    codes.follow(rows, items.scaler, items.metric)
                if in_full:
                    codes.renew(rows, np.arange(len(rows)))
        self._uncoded = set()
        self._codes = codes
        return codes

    def _sparse_distances(self, items: Items, query: Cells) -> Floats:
        """Return what the sparse cells add to each item's squared distance."""
        count = len(items.rows)
        if self._postings is None or len(self._unposted) ** 2 > count:
            self._postings = SparseCells(items.sparse_cells, range(count))
            self._unposted = set()
        found = resized(self._postings.distances(query, items.terms), count)
        # While few items have changed, measuring those apart costs less than new postings.
        written = [slot for slot in self._unposted if slot < count]
        if written:
            found[written] = SparseCells(items.sparse_cells, written).distances(query, items.terms)
        return found

    def nearest(self, items: Items, queries: Floats, sparse_cells: Any, wanted: Wanted) -> Any:
        """Yield each query's nearest slots and their distances; the earlier added wins a tie."""
        count = len(items.rows)
        few_slots = _few_slots(count, wanted)
        together = max(min(_MOST_BOUNDS // max(count, 1), _MOST_TOGETHER), 1)
        queries = np.where(np.isnan(queries), items.scaler.centre, queries)
        for i, row in enumerate(queries):
            sparse_distances = None
            if sparse_cells and count and (sparse_cells[i] or items.terms.vocabulary):
                sparse_distances = self._sparse_distances(items, sparse_cells[i])
            query = _Query(items, row, sparse_distances, wanted)
            if few_slots is not None:
                yield query.best(few_slots)
                continue
            if i % together == 0:
                with np.errstate(all="ignore"):
                    bounds = self.refresh(items).bounds(queries[i : i + together])
            yield query.best(query.candidates(bounds[i % together]))


def _few_slots(count: int, wanted: Wanted) -> Ints | None:
    """Return the slots to choose from, if they are so few that bounds would save no time."""
    if wanted.allowed is None:
        return np.arange(count) if count <= _FEW_ITEMS else None
    are_few = wanted.allowed.sum() <= _FEW_ITEMS + count // 64
    return np.flatnonzero(wanted.allowed) if are_few else None


class _Query(NamedTuple):
    """One search."""

    items: Items
    row: Floats
    sparse_distances: Floats | None  # what sparse cells add to each item's squared distance
    wanted: Wanted

    def candidates(self, bounds: Any) -> Ints:
        """Return the slots that their bounds cannot rule out."""
        if self.sparse_distances is not None:
            bounds += self.sparse_distances
        if self.wanted.allowed is not None:
            bounds[~self.wanted.allowed] = np.inf
        promising = self._allowed(_lowest(bounds, 2 * self.wanted.k + 8))
        limit = self._limit(self._measure(promising))
        with np.errstate(over="ignore"):
            is_ruled_out = bounds > np.float32(limit * (1 + 1e-5))  # which NaN never is
        return self._allowed(np.flatnonzero(~is_ruled_out))

    def best(self, slots: Ints) -> tuple[Ints, Floats]:
        """Return the wanted ones among some slots, and their distances."""
        items = self.items
        squares = self._measure(slots)
        is_within = squares <= self._limit(squares) * (1 + 1e-9)
        slots = slots[is_within & (squares < np.inf)]

        # The last bits of a matrix product depend on the rows beside it, so the few that are left
        # are measured again one by one. Equal rows then tie, whatever was ruled out.
        z = items.scaler.offsets(self.row, items.rows[slots])
        images = items.metric.embed(z[:, None])[:, 0]
        distances = np.sqrt(self._with_sparse((images**2).sum(axis=1), slots))
        order = np.lexsort((-items.stamps[slots], distances))[: self.wanted.k]
        order = order[distances[order] <= self.wanted.radius]
        return slots[order], distances[order]

    def _allowed(self, slots: Ints) -> Ints:
        return slots if self.wanted.allowed is None else slots[self.wanted.allowed[slots]]

    def _with_sparse(self, squares: Floats, slots: Ints) -> Floats:
        return squares if self.sparse_distances is None else squares + self.sparse_distances[slots]

    def _measure(self, slots: Ints) -> Floats:
        """Return squared distances in full precision."""
        scaler = self.items.scaler
        metric = self.items.metric
        are_embeddings = metric.width and (scaler.is_shared | (scaler.groups > 0)).all()
        squares = np.empty(len(slots))
        step = chunk_size(metric.width)
        for start in range(0, len(slots), step):
            rows = self.items.rows[slots[start : start + step]]
            found = metric.lengths(scaler.offsets(self.row, rows)) ** 2
            if are_embeddings and not self.items.terms.vocabulary:
                is_empty = ~np.nan_to_num(rows).any(axis=1)
                found[is_empty] = np.inf  # an embedding of zeros says nothing, so it lies nowhere
            squares[start : start + step] = found
        return self._with_sparse(squares, slots)

    def _limit(self, squares: Floats) -> float:
        """Return a squared distance beyond which no item is wanted, given those of some items."""
        k = self.wanted.k
        kth = np.sort(squares)[k - 1] if len(squares) >= k else np.inf
        return float(min(kth, self.wanted.radius**2))


def _lowest(bounds: Any, count: int) -> Ints:
    """Return up to so many slots whose bounds are low, if not the very lowest."""
    count = min(count, len(bounds))
    groups = len(bounds) // _GROUP
    if groups < 4 * count:
        return np.argpartition(bounds, count - 1)[:count]
    # A group is a column here: every n-th item, so that a cluster that came at once is spread out.
    table = bounds[: groups * _GROUP].reshape(_GROUP, groups)
    best_groups = np.argpartition(table.min(axis=0), count - 1)[:count]
    best_members = table[:, best_groups].argmin(axis=0)
    return best_members * groups + best_groups
