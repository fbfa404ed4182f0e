"""Any number of points, searched exactly under a metric that changes without them."""

from typing import Any

import numpy as np

from . import _geometry
from ._core import Core
from ._kernels.jit import entry
from ._kernels.lanes import LANES
from ._kernels.shelf import search_chunk
from ._kernels.state import JOURNAL, Floats, Ints
from ._schema import Layout
from ._window import chunk_size, embed_rows, empty_blocks, whole_blocks

_SPARE = 8  # candidates beyond k that are measured again from their rows, in case of rounding
_QUERIES = 128  # searched together
_FRESH_EVERY = 10_000  # steps, so that rounding cannot build up in the embeddings


class Shelf:
    """Rows in slots 0 to n - 1, and their embeddings as of the last search.

    A search replays the metric's journal on each chunk just before it scans the chunk. If the
    journal does not reach back far enough, it embeds the rows afresh.
    """

    def __init__(self) -> None:
        self.__setstate__({"rows": np.zeros((0, 0)), "stamps": np.zeros(0, np.int64)})

    def __getstate__(self) -> dict[str, Any]:
        return {"rows": self.rows[: self.count], "stamps": self.stamps[: self.count]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.rows, self.stamps = state["rows"], state["stamps"]  # stamps fall with each addition
        self.count = len(self.rows)
        self._last_stamp = int(self.stamps.min(initial=0))
        self._reserve(self.count)

    def _reserve(self, capacity: int) -> None:
        extra = whole_blocks(capacity) - self.count
        self.rows = np.pad(self.rows[: self.count], [(0, extra), (0, 0)])
        self.stamps = np.pad(self.stamps[: self.count], (0, extra))
        self._blocks = empty_blocks(0, 0)
        self._version = self._embedded_at = -JOURNAL - 1
        self._changed: set[int] = set()  # chunks

    def align(self, core: Core) -> None:
        """Add the columns that the schema has gained."""
        columns, width = core.schema.columns, self.rows.shape[1]
        if len(columns) > width:
            layout = Layout.between(columns[:width], np.arange(width), columns[width:])
            self.rows = layout.rows(self.rows)
            self._reserve(len(self.rows))

    def put(self, slots: Ints, rows: Floats) -> None:
        """Replace rows, or add them in the next free slots."""
        count = max(self.count, int(slots.max()) + 1)
        if count > len(self.rows):
            self._reserve(max(count, len(self.rows) * 3 // 2))
        self.stamps[self.count : count] = self._last_stamp - 1 - np.arange(count - self.count)
        self._last_stamp -= count - self.count
        self.rows[slots], self.count = rows, count
        self._changed.update((slots // chunk_size(rows.shape[1])).tolist())

    def remove(self, slot: int) -> None:
        """Move the last row into `slot`."""
        self.count -= 1
        self.rows[slot], self.stamps[slot] = self.rows[self.count], self.stamps[self.count]
        self._changed.add(slot // chunk_size(self.rows.shape[1]))

    def search(self, core: Core, queries: Floats, k: int) -> list[tuple[Ints, Floats]]:
        """Return each query's nearest slots and their distances; the earlier added wins a tie."""
        if self.count == 0:
            return [(np.zeros(0, np.int64), np.zeros(0))] * len(queries)
        results = []
        for start in range(0, len(queries), _QUERIES):
            group = queries[start : start + _QUERIES]
            for query, slots in zip(group, self._candidates(core, group, k + _SPARE), strict=True):
                distances = core.metric.distances(query, self.rows[slots])
                order = np.lexsort((-self.stamps[slots], distances))[:k]
                results.append((slots[order], distances[order]))
        return results

    def _candidates(self, core: Core, queries: Floats, k: int) -> Ints:
        metric, chunk, version = core.metric, chunk_size(self.rows.shape[1]), core.metric.version
        stale = version - self._version >= JOURNAL or version - self._embedded_at > _FRESH_EVERY
        if self._blocks.shape[:2] != (len(self.rows) // LANES, metric.size):
            self._blocks, stale = empty_blocks(len(self.rows), metric.size), True
        since, self._version = self._version, -JOURNAL - 1  # stale, should this be interrupted
        points = _geometry.apply(metric.geometry, metric.factor, metric.standardise(queries))
        starts, k = np.arange(0, self.count, chunk), min(k, self.count)
        slots = np.zeros((len(starts), len(queries), min(k, chunk)), np.int64)
        distances, work = np.full(slots.shape, np.inf), np.empty(chunk)
        for i, start in enumerate(starts.tolist()):
            stop = min(start + chunk, self.count)
            blocks = self._blocks[start // LANES : (start + chunk) // LANES]
            fresh = stale or i in self._changed
            if fresh:
                embed_rows(metric, self.rows[start : whole_blocks(stop)], blocks)
            points_of = core.state, blocks, self.rows[start:stop], self.stamps[start:stop]
            arguments: Any = (
                *points_of,
                0 if fresh else version - since,
                points,
                work,
                slots[i],
                distances[i],
            )
            entry(search_chunk, *arguments)(*arguments)
        self._version, self._changed = version, set()
        self._embedded_at = version if stale else self._embedded_at
        slots, distances = (np.hstack(list(a)) for a in (slots + starts[:, None, None], distances))
        return np.take_along_axis(
            slots, np.lexsort((-self.stamps[slots], distances))[:, :k], axis=1
        )
