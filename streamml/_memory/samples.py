"""The window of labelled samples, with their embeddings.

The embeddings lie in blocks of `LANES` points, each with the coordinates outermost. So a search is
one run of vector instructions over all of them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import LARGEST, require
from .._base.component import UNCHECKED, Component, Sizes, array, rows_field, scalar, scratch
from .._base.tuned import Tuned
from .._encoder.scaler import Scaler
from .._kernels.linalg import copy
from .._kernels.numba_ext.jit import inline
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import DIAGONAL, UNLABELLED, Floats, Ints, resized
from .._metric.mahalanobis import MahalanobisMetric
from .state import WindowState

MOST_BLANKS: Tuned[int] = 3  # rows in a row without any value that are stored
# A rare class keeps its samples when their turn comes to be replaced. The manual gives both values.
QUOTA_SHARE: Tuned[float] = 0.5  # of the window, which is split evenly into the classes' quotas
QUOTA_AGE: Tuned[int] = 50  # in windows; an older sample goes even so

_CACHE_LINE = 64  # bytes
_FLOAT = 8  # bytes
_CACHED_VALUES = 2**16  # that stay in the processor's cache
_NO_EMBEDDING = -1  # in place of an embedding's number, while the blocks are being written


def empty_blocks(capacity: int, size: int) -> Floats:
    """Allocate blocks for `capacity` points, on a cache line's boundary for the vector loads."""
    length = capacity * size
    padded = np.zeros(length + _CACHE_LINE // _FLOAT)
    start = (-padded.ctypes.data % _CACHE_LINE) // _FLOAT
    return padded[start : start + length].reshape(capacity // LANES, size, LANES)


def whole_blocks(count: int) -> int:
    """Round a number of points up to a multiple of `LANES`."""
    return count + -count % LANES


def chunk_size(width: int) -> int:
    """Return how many rows to work on at a time, so that they stay in the processor's cache."""
    return whole_blocks(_CACHED_VALUES // max(width, 16))


class Samples(NamedTuple):
    """Labelled samples, oldest first."""

    rows: Floats
    targets: Floats
    weights: Floats
    stamps: Ints
    digests: Ints

    def take(self, which: Any) -> "Samples":
        """Return those that an index or a mask picks."""
        return Samples(*(array[which] for array in self))


def joined(first: Samples, second: Samples) -> Samples:
    """Return the samples of both."""
    pairs: Any = zip(first, second, strict=True)
    return Samples(*(np.concatenate(pair) for pair in pairs))


class SampleArrays(Component):
    """The base of the components that hold labelled samples, one in each slot."""

    rows = rows_field("slots d")
    targets = array(float, "slots", low=-LARGEST, high=LARGEST, edited=True)  # codes, or values
    weights = array(float, "slots", low=0, high=1e12)
    stamps = array(int, "slots")  # each sample's number in order of arrival
    digests = array(int, "slots", high=2**63)  # of the rows as they were given

    @property
    def samples(self) -> Samples:
        """The arrays, with any room that they have to spare."""
        return Samples(self.rows, self.targets, self.weights, self.stamps, self.digests)


class SampleMemory(SampleArrays):
    """A ring of samples, and their embeddings. It grows by doubling, up to the window's size."""

    count = scalar(0)
    next_slot = scalar(0)  # whose turn it is to be replaced, once the ring is full
    samples_seen = scalar(0)
    horizon = scalar(0)  # the latest sample was graded among those with an earlier stamp
    blank_run = scalar(0)  # the latest rows that had no value at all
    blocks = array(float, f"blocks embedded {LANES}", **UNCHECKED)
    # A point is its values in the blocks times these, so reweighing features costs no pass.
    stretch = array(float, "r", low=1e-300)
    size = scalar(0, saved=False)  # the most samples that the window holds
    room = scalar(0, saved=False)  # the same, less those that are set aside
    behind = scalar(0, saved=False)  # steps of the journal that the embeddings have yet to follow
    managed = scalar(False, saved=False)  # else the window just slides
    unlabelled = scalar(0, saved=False)  # stored rows that have no target
    classes = scalar(0, saved=False)  # one more than the highest code
    classes_stored = scalar(0, saved=False)  # that have a sample now
    class_counts = scratch(int, "classes")  # empty for continuous targets
    latest = scratch(int, "latest")  # a ring, by stamp, of the slots that the latest samples got

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.size = size
        self.room = size
        self.stretch = np.ones(outputs)
        # A twin for a rollback shares the blocks, which `embed` overwrites. So embeddings are
        # numbered, and twins also share a list of one entry: the number of that in the blocks.
        self._embedding = 0
        self._in_blocks = [0]

    def __len__(self) -> int:
        return self.count

    def saved(self) -> dict[str, Any]:
        """Return the state, without the room to spare."""
        twin = self.copy()
        twin.move(whole_blocks(self.count))
        twin.rows[self.count :] = 0
        # Steps move the last block's empty lanes too, and a file must not depend on that.
        if lanes_in_use := self.count % LANES:
            twin.blocks[-1, :, lanes_in_use:] = 0
        return Component.saved(twin)

    def _restored(self, sizes: Sizes) -> None:
        count = self.count
        slots = len(self.rows)
        fits_the_metric = sizes["embedded"] == sizes["r"] or not slots
        fits_the_rows = slots == LANES * len(self.blocks)
        require(fits_the_metric and fits_the_rows, "the embeddings are of other rows")
        require(count <= min(slots, self.size), "the window's count passes its room")
        require(self.next_slot < max(count, 1), "the window's next slot and its count disagree")
        require(self.weights[:count].all(), "a stored sample has no weight")
        require(np.isfinite(self.blocks[: count // LANES]).all(), "an embedding is not finite")
        self.move(slots)  # which aligns the blocks

    def move(self, capacity: int) -> None:
        """Move all that is stored into new arrays, which no twin shares."""
        self.convert("slots", lambda old: resized(old, capacity))
        blocks = empty_blocks(capacity, self.blocks.shape[1])
        blocks_in_use = whole_blocks(self.count) // LANES
        blocks[:blocks_in_use] = self.blocks[:blocks_in_use]
        self.blocks = blocks
        self.stretch = self.stretch.copy()
        self._in_blocks = self._in_blocks.copy()

    def allocate(self, sizes: Sizes) -> None:
        """Make the working memory, and fill in what follows from the stored samples."""
        super().allocate(sizes)
        self._find_latest()
        self._count_classes()
        self.unlabelled = int((self.weights[: self.count] <= UNLABELLED).sum())

    def _find_latest(self) -> None:
        ring = len(self.latest)
        slots = np.flatnonzero(self.stamps[: self.count] >= self.samples_seen - ring)
        self.latest[self.stamps[slots] % ring] = slots

    def _count_classes(self) -> None:
        with_a_class = self.count if len(self.class_counts) else 0
        codes = self.targets[:with_a_class].astype(np.int64)
        self.class_counts += np.bincount(codes, minlength=len(self.class_counts))
        self.classes = codes.max(initial=-1) + 1
        self.classes_stored = len(np.unique(codes))

    @property
    def is_stale(self) -> bool:
        """Whether the embeddings are half made, or were made anew for a twin."""
        return self._in_blocks[0] != self._embedding

    def stored(self) -> Samples:
        """Return a copy of the samples, oldest first."""
        return self.samples.take(np.argsort(self.stamps[: self.count]))

    def hold(self, samples: Samples) -> None:
        """Hold just these samples, in new arrays. `embed` must follow."""
        self.count = len(samples.rows)
        self.next_slot = 0
        for name, given in samples._asdict().items():
            setattr(self, name, resized(given, whole_blocks(self.count)))

    def embed(self, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Embed the samples afresh."""
        capacity = len(self.rows)
        if self.blocks.shape[:2] != (capacity // LANES, metric.size):
            self._in_blocks = [_NO_EMBEDDING]
            self.stretch = np.ones(metric.size)
            self.blocks = empty_blocks(capacity, metric.size)
        self._in_blocks[0] = _NO_EMBEDDING  # which stays, should this be interrupted
        self.stretch[:] = 1
        _embed_rows(self.rows[: whole_blocks(self.count)], scaler, metric, self.blocks)
        self.behind = 0
        self._embedding += 1
        self._in_blocks[0] = self._embedding


def _embed_rows(rows: Floats, scaler: Scaler, metric: MahalanobisMetric, blocks: Floats) -> None:
    """Write L z into the blocks, for raw rows that fill whole blocks."""
    chunk = chunk_size(metric.width)
    for first in range(0, len(rows), chunk):
        z = scaler.standardise(rows[first : first + chunk])
        z_blocks = z.reshape(len(z) // LANES, LANES, metric.width).transpose(0, 2, 1)
        out = blocks[first // LANES : first // LANES + len(z_blocks)]
        if metric.geometry == DIAGONAL:
            np.multiply(metric.factor.T, z_blocks, out=out)
        else:
            np.matmul(metric.factor, z_blocks, out=out)


@inline
def is_blank_row(row: Floats) -> bool:
    """Tell whether a row has columns, and no value in any."""
    for k in range(len(row)):
        if not math.isnan(row[k]):
            return False
    return len(row) > 0


@inline
def is_outage(memory: SampleMemory, row: Floats) -> bool:
    """Tell whether a row is one of a run without any value, which would flush the window."""
    return memory.managed and memory.blank_run >= MOST_BLANKS and is_blank_row(row)


@inline
def is_unlabelled(memory: SampleMemory, slot: int) -> bool:
    """Tell whether a stored row came without a target."""
    return memory.weights[slot] <= UNLABELLED


@inline
def offset_from(memory: SampleMemory, slot: int, point: Floats, out: Floats) -> None:
    """Write `point` minus a stored point."""
    block = slot // LANES
    lane = slot % LANES
    for k in range(len(out)):
        out[k] = point[k] - memory.stretch[k] * memory.blocks[block, k, lane]


@inline
def _is_spared(memory: SampleMemory, slot: int, new_target: float) -> bool:
    """Tell whether a sample stays, because its class is within its quota."""
    if not memory.managed or not len(memory.class_counts):
        return False
    own_target = memory.targets[slot]
    count = memory.class_counts[int(own_target)]
    if own_target == new_target:
        count += 1
    is_within_quota = count * memory.classes_stored <= QUOTA_SHARE * memory.count
    age = memory.samples_seen - memory.stamps[slot]
    return is_within_quota and age // QUOTA_AGE < memory.size


@inline
def _take_slot(memory: SampleMemory, target: float) -> int:
    """Return the next free slot, or else the next in turn whose sample is not spared."""
    if memory.count < memory.room:
        return memory.count
    while True:  # it ends, since the quotas add up to less than the window
        slot = memory.next_slot
        memory.next_slot = (slot + 1) % memory.count
        if not _is_spared(memory, slot, target):
            return slot


@inline
def _update_counts(memory: SampleMemory, slot: int, target: float, weight: float) -> None:
    """Count a new sample in, and the one that it replaces out."""
    replaces = slot < memory.count
    if replaces and is_unlabelled(memory, slot):
        memory.unlabelled -= 1
    if weight <= UNLABELLED:
        memory.unlabelled += 1

    counts = memory.class_counts
    if not len(counts):
        return
    if replaces:
        old_code = int(memory.targets[slot])
        counts[old_code] -= 1
        if counts[old_code] == 0:
            memory.classes_stored -= 1
    code = int(target)
    if counts[code] == 0:
        memory.classes_stored += 1
    counts[code] += 1
    memory.classes = max(memory.classes, code + 1)


@inline
def store_sample(state: WindowState, row: Floats, target: float, weight: float, digest: int) -> int:
    """Store the row that was just searched for, and return its slot."""
    memory = state.memory
    slot = _take_slot(memory, target)
    _update_counts(memory, slot, target, weight)

    copy(row, memory.rows[slot])
    point = state.query.point  # the search has embedded the row already
    for k in range(len(memory.stretch)):
        memory.blocks[slot // LANES, k, slot % LANES] = point[k] / memory.stretch[k]
    memory.targets[slot] = target
    memory.weights[slot] = weight
    memory.stamps[slot] = memory.samples_seen
    memory.digests[slot] = digest

    memory.latest[memory.samples_seen % len(memory.latest)] = slot
    memory.count = max(memory.count, slot + 1)
    memory.samples_seen += 1
    memory.blank_run = memory.blank_run + 1 if is_blank_row(row) else 0
    return slot
