"""The window of labelled samples. Their embeddings lie in blocks, so a search is one scan."""

from typing import Any, NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST, require
from .._base.component import UNCHECKED, Component, Sizes, array, rows_field, scalar, scratch
from .._encoder.scaler import Scaler
from .._kernels.linalg import copy
from .._kernels.numba_ext.jit import inline
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import DIAGONAL, UNLABELLED, Floats, Ints, State, resized
from .._metric.mahalanobis import MahalanobisMetric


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


class Samples(NamedTuple):
    """Labelled samples, oldest first."""

    rows: Floats
    targets: Floats
    weights: Floats
    stamps: Ints

    def take(self, which: Any) -> "Samples":
        """Return some of them."""
        return Samples(*(array[which] for array in self))


class SampleArrays(Component):
    """The base of what holds labelled samples."""

    rows = rows_field("slots d")
    targets = array(float, "slots", low=-LARGEST, high=LARGEST, edited=True)  # codes, or values
    weights = array(float, "slots", low=0, high=1e12)
    stamps = array(int, "slots")  # arrival numbers

    @property
    def samples(self) -> Samples:
        """The arrays, with any room that they have to spare."""
        return Samples(self.rows, self.targets, self.weights, self.stamps)


class SampleMemory(SampleArrays):
    """A ring of samples, and their embeddings. It grows by doubling, up to the window's size."""

    count = scalar(0)
    next_slot = scalar(0)
    samples_seen = scalar(0)
    blank_run = scalar(0)  # rows in a row without any value
    blocks = array(float, f"blocks embedded {LANES}", **UNCHECKED)
    stretch = array(float, "r", low=1e-300)  # a point is its values in the blocks times these
    size = scalar(0, saved=False)  # the most samples that the window holds
    room = scalar(0, saved=False)  # the same, less those that are set aside
    behind = scalar(0, saved=False)  # steps of the journal that the embeddings have yet to follow
    managed = scalar(False, saved=False)  # else the window just slides
    unlabelled = scalar(0, saved=False)
    classes = scalar(0, saved=False)  # the highest code, and one
    classes_stored = scalar(0, saved=False)
    class_counts = scratch(int, "classes")  # empty for continuous targets
    latest = scratch(int, "latest")  # a ring of the slots of the latest stamps, if still there

    def __init__(self, size: int, outputs: int) -> None:
        super().__init__()
        self.size, self.room, self.stretch = size, size, np.ones(outputs)
        # Twins share the blocks, and with them this note of which embedding they hold.
        self._embedding, self._in_blocks = 0, [0]

    def saved(self) -> dict[str, Any]:
        """Leave out the room to spare. The last block's empty lanes hold whatever steps made."""
        twin, used = self.copy(), whole_blocks(self.count)
        twin.move(used)
        twin.blocks[used // LANES - 1 :, :, self.count % LANES or LANES :] = 0
        twin.rows[self.count :] = 0
        return Component.saved(twin)

    def _restored(self, sizes: Sizes) -> None:
        count, head, slots = len(self), self.next_slot, len(self.rows)
        is_sized = sizes["embedded"] == sizes["r"] or not slots
        require(is_sized and slots == LANES * len(self.blocks), "the embeddings are of other rows")
        require(count <= min(slots, self.size), "the window's count passes its room")
        require(head < max(count, 1), "the window's next slot and its count disagree")
        require(self.weights[:count].all(), "a stored sample has no weight")
        require(np.isfinite(self.blocks[: count // LANES]).all(), "an embedding is not finite")
        self.move(slots)

    def move(self, capacity: int) -> None:
        """Move all that is stored into new arrays, which can change without a twin's."""
        self.convert("slots", lambda old: resized(old, capacity))
        blocks = empty_blocks(capacity, self.blocks.shape[1])
        used = whole_blocks(self.count) // LANES
        blocks[:used] = self.blocks[:used]
        self.blocks, self.stretch, self._in_blocks = blocks, self.stretch.copy(), self._in_blocks[:]

    def allocate(self, sizes: Sizes) -> None:
        """Also look up the latest samples, and count the classes."""
        super().allocate(sizes)
        slots = np.flatnonzero(self.stamps[: self.count] >= self.samples_seen - len(self.latest))
        self.latest[self.stamps[slots] % len(self.latest)] = slots
        codes = self.targets[: self.count if sizes["classes"] else 0].astype(np.int64)
        self.class_counts += np.bincount(codes, minlength=sizes["classes"])
        self.classes, self.classes_stored = codes.max(initial=-1) + 1, len(np.unique(codes))
        self.unlabelled = int((self.weights[: self.count] <= UNLABELLED).sum())

    def __len__(self) -> int:
        return self.count

    @property
    def is_stale(self) -> bool:
        """Whether the embeddings are half made, or were made anew for a twin."""
        return self._in_blocks[0] != self._embedding

    def stored(self) -> Samples:
        """Return a copy of the samples."""
        return self.samples.take(np.argsort(self.stamps[: len(self)]))

    def hold(self, samples: Samples) -> None:
        """Hold just these samples, in new arrays. `embed` must follow."""
        self.count, self.next_slot = len(samples.rows), 0
        for name, given in zip(Samples._fields, samples, strict=True):
            setattr(self, name, resized(given, whole_blocks(self.count)))

    def embed(self, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Embed the samples afresh."""
        if self.blocks.shape[:2] != (len(self.rows) // LANES, metric.size):
            self.blocks, self._in_blocks = empty_blocks(len(self.rows), metric.size), [-1]
            self.stretch = np.ones(metric.size)
        self._in_blocks[0], self.stretch[:] = -1, 1
        rows = self.rows[: whole_blocks(len(self))]
        for first in range(0, len(rows), chunk := chunk_size(metric.width)):
            z = scaler.standardise(rows[first : first + chunk])
            tiles = z.reshape(len(z) // LANES, LANES, metric.width).transpose(0, 2, 1)
            out = self.blocks[first // LANES : first // LANES + len(tiles)]
            if metric.geometry == DIAGONAL:
                np.multiply(metric.factor.T, tiles, out=out)
            else:
                np.matmul(metric.factor, tiles, out=out)
        self.behind, self._embedding = 0, self._embedding + 1
        self._in_blocks[0] = self._embedding


@inline
def is_blank_row(row: Floats) -> bool:
    """Tell whether a row has columns, and no value in any."""
    for k in range(len(row)):
        if row[k] == row[k]:
            return False
    return len(row) > 0


@inline
def is_unlabelled(memory: SampleMemory, slot: int) -> bool:
    """Tell whether a stored row came without a target."""
    return memory.weights[slot] <= UNLABELLED


@inline
def offset_from(memory: SampleMemory, slot: int, point: Floats, out: Floats) -> None:
    """Write `point` minus a stored point."""
    for k in range(len(out)):
        out[k] = point[k] - memory.stretch[k] * memory.blocks[slot // LANES, k, slot % LANES]


@inline
def _is_spared(memory: SampleMemory, slot: int, target: float) -> bool:
    """Tell whether a sample's class is within its quota, and would fall below it."""
    own = memory.targets[slot]
    if not memory.managed or not len(memory.class_counts):
        return False
    count = memory.class_counts[int(own)] + (own == target)
    is_rare = count * memory.classes_stored <= tuning.QUOTA_SHARE * memory.count
    return is_rare and (memory.samples_seen - memory.stamps[slot]) // tuning.QUOTA_AGE < memory.size


@inline
def _oldest_slot(memory: SampleMemory, target: float) -> int:
    """Return the next free slot, or else the next in turn whose sample need not be spared."""
    if memory.count < memory.room:
        return memory.count
    while True:  # the quotas add up to less than the window
        slot, memory.next_slot = memory.next_slot, (memory.next_slot + 1) % memory.count
        if not _is_spared(memory, slot, target):
            return slot


@inline
def store_sample(state: State, row: Floats, target: float, weight: float) -> int:
    """Store the row that was just searched for, and return its slot."""
    memory, counts = state.memory, state.memory.class_counts
    slot = _oldest_slot(memory, target)
    if len(counts):
        if slot < memory.count:
            counts[int(memory.targets[slot])] -= 1
            memory.classes_stored -= counts[int(memory.targets[slot])] == 0
        memory.classes_stored += counts[int(target)] == 0
        counts[int(target)] += 1
        memory.classes = max(memory.classes, int(target) + 1)
    memory.unlabelled -= slot < memory.count and is_unlabelled(memory, slot)
    memory.unlabelled += weight <= UNLABELLED
    copy(row, memory.rows[slot])
    for k in range(len(memory.stretch)):
        memory.blocks[slot // LANES, k, slot % LANES] = state.query.point[k] / memory.stretch[k]
    memory.targets[slot] = target
    memory.weights[slot] = weight
    memory.stamps[slot] = memory.samples_seen
    memory.latest[memory.samples_seen % len(memory.latest)] = slot
    memory.count = max(memory.count, slot + 1)
    memory.samples_seen += 1
    memory.blank_run = memory.blank_run + 1 if is_blank_row(row) else 0
    return slot
