"""Any number of points, searched exactly under a metric that changes without them."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._base.component import MOST_COUNTED, Field, Sizes, require
from .._input.columns import Column, Layout
from .._kernels.items import search_chunk
from .._kernels.numba_ext.handle import Handle
from .._kernels.numba_ext.jit import entry
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import JOURNAL, Floats, Ints
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler, rows_field
from .embedded_rows import EmbeddedRows, chunk_size, empty_blocks, whole_blocks

_SPARE = 8  # candidates beyond k that are measured again from their rows, in case of rounding
_QUERIES = 128  # searched together
_FRESH_EVERY = 10_000  # steps, so that rounding cannot build up in the embeddings
_NEVER = -JOURNAL - 1  # a version of the metric that no journal reaches


class ItemStore(EmbeddedRows):
    """Rows in slots 0 to n - 1, and their embeddings as of the last search.

    A search replays the metric's journal on each chunk just before it scans the chunk. If the
    journal does not reach back far enough, it embeds the rows afresh.
    """

    SAVED = {
        "rows": rows_field("rows", "items width"),
        "stamps": Field("stamps", int, "items", -MOST_COUNTED, 0),  # they fall with each addition
    }

    def __init__(self) -> None:
        super().__init__()
        self.count = self._last_stamp = 0
        self._version = self._embedded_at = _NEVER
        self._changed: set[int] = set()  # chunks

    def saved(self) -> dict[str, Any]:
        return {"rows": self.rows[: self.count].copy(), "stamps": self.stamps[: self.count].copy()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(sizes["width"] <= sizes["d"], "the items have more columns than the learner")
        self.count, self._last_stamp = len(self.rows), int(self.stamps.min(initial=0))

    def _move(self, rows: Floats, capacity: int) -> None:
        """Take new arrays, with these rows in them."""
        extra = whole_blocks(capacity) - self.count
        rows = np.pad(rows[: self.count], [(0, extra), (0, 0)])
        stamps, blocks = np.pad(self.stamps[: self.count], (0, extra)), empty_blocks(0, 0)
        self.rows, self.stamps, self.blocks, self._version = rows, stamps, blocks, _NEVER

    def align(self, columns: Sequence[Column]) -> None:
        """Add the columns that the learner has gained, and fill the last block of slots."""
        width = self.rows.shape[1]
        if len(columns) > width:
            layout = Layout.between(columns[:width], np.arange(width), columns[width:])
            self._move(layout.rows(self.rows), len(self.rows))
        elif len(self.rows) % LANES:
            self._move(self.rows, len(self.rows))

    def plan_put(self, slots: Ints, rows: Floats) -> Callable[[], None]:
        """Make room, and return a function that writes rows. It may be called more than once."""
        start, stop = self.count, max(self.count, int(slots.max()) + 1)
        if stop > len(self.rows):
            self._move(self.rows, max(stop, len(self.rows) * 3 // 2))
        stamps = self._last_stamp - np.arange(stop - start + 1)
        self._changed.update((slots // chunk_size(rows.shape[1])).tolist())

        def write() -> None:
            self.rows[slots], self.stamps[start:stop] = rows, stamps[1:]
            self.count, self._last_stamp = stop, int(stamps[-1])

        return write

    def plan_removal(self, slot: int) -> Callable[[], None]:
        """Return a function that moves the last row into `slot`. It too may be repeated."""
        last = self.count - 1
        self._changed.add(slot // chunk_size(self.rows.shape[1]))

        def write() -> None:
            self.rows[slot], self.stamps[slot], self.count = (
                self.rows[last],
                self.stamps[last],
                last,
            )

        return write

    def search(
        self, state: Handle, scaler: Scaler, metric: MahalanobisMetric, queries: Floats, k: int
    ) -> list[tuple[Ints, Floats]]:
        """Return each query's nearest slots and their distances; the earlier added wins a tie."""
        if self.count == 0:
            return [(np.zeros(0, np.int64), np.zeros(0))] * len(queries)
        results = []
        for start in range(0, len(queries), _QUERIES):
            group = queries[start : start + _QUERIES]
            candidates = self._candidates(state, scaler, metric, group, k + _SPARE)
            for query, slots in zip(group, candidates, strict=True):
                distances = metric.lengths(scaler.offsets(query, self.rows[slots]))
                order = np.lexsort((-self.stamps[slots], distances))[:k]
                results.append((slots[order], distances[order]))
        return results

    def _candidates(
        self, state: Handle, scaler: Scaler, metric: MahalanobisMetric, queries: Floats, k: int
    ) -> Ints:
        chunk, version = chunk_size(self.rows.shape[1]), metric.version
        since, self._version = self._version, _NEVER  # stale, should this be interrupted
        stale = self.fit_blocks(metric.size) or version - since >= JOURNAL
        stale |= version - self._embedded_at > _FRESH_EVERY
        points = metric.embed(scaler.standardise(queries))
        starts, k = np.arange(0, self.count, chunk), min(k, self.count)
        slots = np.zeros((len(starts), len(queries), min(k, chunk)), np.int64)
        distances, work, search = np.full(slots.shape, np.inf), np.empty(chunk), None
        for i, start in enumerate(starts.tolist()):
            stop, fresh = min(start + chunk, self.count), stale or i in self._changed
            if fresh:
                self.embed_slots(scaler, metric, start, stop)
            blocks = self.blocks[start // LANES : (start + chunk) // LANES]
            stored = blocks, self.rows[start:stop], self.stamps[start:stop]
            behind = 0 if fresh else version - since
            arguments: Any = (state, *stored, behind, points, work, slots[i], distances[i])
            search = search or entry(search_chunk, *arguments)
            search(*arguments)
        self._embedded_at = version if stale else self._embedded_at
        self._version, self._changed = version, set()
        slots, distances = (np.hstack(list(a)) for a in (slots + starts[:, None, None], distances))
        nearest = np.lexsort((-self.stamps[slots], distances))[:, :k]
        return np.take_along_axis(slots, nearest, axis=1)
