"""Stored points, kept embedded so that a search under the current metric is one scan."""

import numpy as np

from ._kernels import state
from ._kernels.lanes import LANES
from ._kernels.state import DIAGONAL, TICK_EVERY, Floats, Ints
from ._metric import Metric


def empty_blocks(capacity: int, size: int) -> Floats:
    """Allocate blocks for `capacity` points, on a cache line's boundary for the vector loads."""
    memory = np.zeros(capacity * size + 8)
    start = -memory.ctypes.data % 64 // 8
    return memory[start : start + capacity * size].reshape(capacity // LANES, size, LANES)


def whole_blocks(count: int) -> int:
    """Round a number of points up to whole blocks."""
    return count + -count % LANES


def chunk_size(width: int) -> int:
    """Return how many rows to work on at a time, so that they stay in the processor's cache."""
    return whole_blocks(2**16 // max(width, 16))


def embed_rows(metric: Metric, rows: Floats, blocks: Floats) -> None:
    """Embed whole blocks of rows afresh."""
    width = rows.shape[1]
    chunk = chunk_size(width)
    for start in range(0, len(rows), chunk):
        z = metric.standardise(rows[start : start + chunk])
        tiles = z.reshape(len(z) // LANES, LANES, width).transpose(0, 2, 1)
        out = blocks[start // LANES : start // LANES + len(tiles)]
        if metric.geometry == DIAGONAL:
            np.multiply(metric.factor.T, tiles, out=out)
        else:
            np.matmul(metric.factor, tiles, out=out)


class Window:
    """Holds the arrays of `state.Window`. They grow by doubling, up to the window's size."""

    def __init__(self, size: int) -> None:
        self.meta = state.scalars(state.WINDOW, size=size)
        self.rows, self.blocks = np.zeros((0, 0)), np.zeros((0, 0, LANES))
        self.targets, self.weights = np.zeros((2, 0))
        self.stamps = np.zeros(0, np.int64)
        self.scores, self.errors = np.zeros(state.VOTE_RULES), np.zeros(TICK_EVERY)

    def __setstate__(self, values: dict[str, Floats]) -> None:
        vars(self).update(values)
        self.blocks = empty_blocks(len(self.rows), self.blocks.shape[1])
        self.blocks[:] = values["blocks"]

    def arrays(self) -> state.Window:
        """Return the kernels' view."""
        return state.Window(*(getattr(self, name) for name in state.Window._fields))

    def __len__(self) -> int:
        return int(self.meta["count"][0])

    @property
    def size(self) -> int:
        """The most points that the window holds."""
        return int(self.meta["size"][0])

    @property
    def samples(self) -> int:
        """The number of points ever stored."""
        return int(self.meta["samples"][0])

    @property
    def until_tick(self) -> int:
        """The number of samples up to the next tick."""
        return TICK_EVERY - self.samples % TICK_EVERY

    def is_cramped(self) -> bool:
        """Tell whether the arrays might overflow before the next tick."""
        return len(self.rows) < min(len(self) + self.until_tick, self.size)

    def oldest_first(self) -> Ints:
        """Return the slots in order of arrival."""
        return np.argsort(self.stamps[: len(self)])

    def rearrange(self, size: int, most: int) -> None:
        """Keep the latest `most` points, in new arrays with room to grow. `embed` must follow."""
        order = self.oldest_first()[max(len(self) - min(most, size), 0) :]
        capacity = whole_blocks(min(size, max(2 * len(order), 1024)))
        for name in "rows", "targets", "weights", "stamps":
            old = getattr(self, name)
            new = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[: len(order)] = old[order]
            setattr(self, name, new)
        self.meta["size"], self.meta["count"], self.meta["head"] = (
            size,
            len(order),
            len(order) % size,
        )

    def clear(self) -> None:
        """Drop all points, and their arrays."""
        for name in "rows", "targets", "weights", "stamps":
            setattr(self, name, getattr(self, name)[:0].copy())
        self.meta["count"] = self.meta["head"] = 0

    def embed(self, metric: Metric) -> None:
        """Embed the points afresh."""
        if self.blocks.shape[:2] != (len(self.rows) // LANES, metric.size):
            self.blocks = empty_blocks(len(self.rows), metric.size)
        embed_rows(metric, self.rows[: whole_blocks(len(self))], self.blocks)
        self.meta["behind"] = 0
