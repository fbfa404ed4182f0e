"""Rows that are kept embedded, so that a search under the current metric is one scan."""

import numpy as np

from .._base.component import Component
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import DIAGONAL, Floats
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler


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


class EmbeddedRows(Component):
    """Rows in slots from 0 up, their embeddings in blocks, and a stamp each to settle ties."""

    def __init__(self) -> None:
        self.rows, self.blocks = np.zeros((0, 0)), np.zeros((0, 0, LANES))
        self.stamps = np.zeros(0, np.int64)

    def fit_blocks(self, size: int) -> bool:
        """Give the blocks room for every slot. Tell if they are new, and so hold nothing."""
        if self.blocks.shape[:2] == (len(self.rows) // LANES, size):
            return False
        self.blocks = empty_blocks(len(self.rows), size)
        return True

    def embed_slots(self, scaler: Scaler, metric: MahalanobisMetric, start: int, stop: int) -> None:
        """Embed afresh from `start`, which begins a block, to the end of the block of `stop`."""
        width, stop = self.rows.shape[1], whole_blocks(stop)
        for first in range(start, stop, chunk := chunk_size(width)):
            z = scaler.standardise(self.rows[first : min(first + chunk, stop)])
            tiles = z.reshape(len(z) // LANES, LANES, width).transpose(0, 2, 1)
            out = self.blocks[first // LANES : first // LANES + len(tiles)]
            if metric.geometry == DIAGONAL:
                np.multiply(metric.factor.T, tiles, out=out)
            else:
                np.matmul(metric.factor, tiles, out=out)
