"""Embedded points in blocks, so that a search under the current metric is one scan."""

import numpy as np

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


def embed_blocks(rows: Floats, scaler: Scaler, metric: MahalanobisMetric, blocks: Floats) -> None:
    """Embed rows, which fill whole blocks."""
    width = rows.shape[1]
    for first in range(0, len(rows), chunk := chunk_size(width)):
        z = scaler.standardise(rows[first : first + chunk])
        tiles = z.reshape(len(z) // LANES, LANES, width).transpose(0, 2, 1)
        out = blocks[first // LANES : first // LANES + len(tiles)]
        if metric.geometry == DIAGONAL:
            np.multiply(metric.factor.T, tiles, out=out)
        else:
            np.matmul(metric.factor, tiles, out=out)
