"""Recognising an answer or a query that has come before, by a 32-bit digest of its rows."""

import numpy as np

from ..._base.checks import require
from ..._base.component import Component, Sizes, array, scalar
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats

_BUCKET = 16  # digests
_MOST_BUCKETS = 2**13  # half a megabyte, which remembers about the latest 100,000
_GROWTH = 8  # each time costs as much as some hundreds of triplets
_ODD = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, as in Fibonacci hashing


class Repeats(Component):
    """A hash table of digests, which grows. Once it is full, the oldest of a bucket go."""

    count = scalar(0)
    buckets = array(np.uint32, f"buckets {_BUCKET}", may_be_empty=False)  # zero is a free place

    def __init__(self) -> None:
        super().__init__(buckets=1)

    def _restored(self, sizes: Sizes) -> None:
        require(len(self.buckets).bit_count() == 1, "the buckets are no power of two")

    def make_room(self) -> bool:
        """Grow, if that is due. Tell if it was."""
        if not is_crowded(self):
            return False
        copies = min(_GROWTH, _MOST_BUCKETS // len(self.buckets))
        grown = np.tile(self.buckets, (copies, 1))
        is_home = grown % len(grown) == np.arange(len(grown))[:, None]
        self.buckets = grown * is_home
        return True

    def clear(self) -> None:
        """Forget them all."""
        self.count = 0
        self.buckets = np.zeros((1, _BUCKET), np.uint32)


@inline
def is_crowded(repeats: Repeats) -> bool:
    """Tell whether the table is half full, and may still grow."""
    return 2 * repeats.count >= repeats.buckets.size and len(repeats.buckets) < _MOST_BUCKETS


@inline
def scramble(word: np.uint64, place: int) -> np.uint64:
    """Hash a word together with its place, so that such hashes can be summed in any order."""
    mixed = (word + np.uint64(place + 1)) * np.uint64(_ODD)
    return (mixed ^ (mixed >> np.uint64(32))) * np.uint64(_ODD)


@inline
def row_digest(row: Floats) -> np.uint64:
    """Hash a row. Gaps and zeros add nothing, so a column that comes later changes no digest."""
    digest = np.uint64(0)
    for k in range(len(row)):
        if abs(row[k]) > 0:
            digest += scramble(np.float64(row[k]).view(np.uint64), k)
    return digest


@inline
def is_new(repeats: Repeats, digest: np.uint64) -> bool:
    """Enter a digest, and tell whether it had not come before."""
    short = np.uint32(max(digest >> np.uint64(32), np.uint64(1)))
    bucket = repeats.buckets[short & (len(repeats.buckets) - 1)]
    for place in range(_BUCKET):
        if bucket[place] == short:
            return False
    for place in range(_BUCKET):  # it goes first, and the others move back to a free place
        bucket[place], short = short, bucket[place]
        if not short:
            break
    repeats.count += 1
    return True
