"""The window of labelled samples."""

from typing import Any, NamedTuple

import numpy as np

from .._base.arrays import resized
from .._base.checks import LARGEST
from .._base.component import UNCHECKED, Component, Sizes, array, require, scalar, scratch
from .._input.columns import Layout
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import TICK_EVERY, UNLABELLED, Floats, Ints
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler, rows_field
from .blocks import embed_blocks, empty_blocks, whole_blocks


class Samples(NamedTuple):
    """Labelled samples, oldest first."""

    rows: Floats
    targets: Floats
    weights: Floats
    stamps: Ints

    def take(self, which: Any) -> "Samples":
        """Return some of them."""
        return Samples(*(array[which] for array in self))

    def joined(self, later: "Samples") -> "Samples":
        """Return these, and then the `later` ones."""
        pairs: Any = zip(self, later, strict=True)
        return Samples(*(np.concatenate(pair) for pair in pairs))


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
    size = scalar(0, saved=False)  # the most samples that the window holds
    room = scalar(0, saved=False)  # the same, less those that are set aside
    behind = scalar(0, saved=False)  # steps of the journal that the embeddings have yet to follow
    managed = scalar(False, saved=False)  # else the window just slides
    unlabelled = scalar(0, saved=False)
    classes = scalar(0, saved=False)  # the highest code, and one
    classes_stored = scalar(0, saved=False)
    class_counts = scratch(int, "classes")  # empty for continuous targets
    latest = scratch(int, "latest")  # a ring of the slots of the latest stamps, if still there

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = self.room = size
        # Twins share the blocks, and with them this note of which embedding they hold.
        self._embedding, self._in_blocks = 0, [0]

    def saved(self) -> dict[str, Any]:
        """Leave out the room to spare. The last block's empty lanes hold whatever steps made."""
        twin, used = self.copy(), whole_blocks(self.count)
        twin._move(used)  # noqa: SLF001
        twin.blocks[used // LANES - 1 :, :, self.count % LANES or LANES :] = 0
        twin.rows[self.count :] = 0
        return Component.saved(twin)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        count, head, slots = len(self), self.next_slot, len(self.rows)
        is_embedded = slots == LANES * sizes["blocks"] and (
            sizes["embedded"] == sizes["r"] or not slots
        )
        require(is_embedded, "the rows and their embeddings disagree")
        require(count <= min(slots, self.size), "the window's count passes its room")
        require(head < max(count, 1), "the window's next slot and its count disagree")
        require(self.weights[:count].all(), "a stored sample has no weight")
        require(np.isfinite(self.blocks[: count // LANES]).all(), "an embedding is not finite")
        self.detach()

    def _move(self, capacity: int) -> None:
        """Move all that is stored into new arrays."""
        for name, old in zip(Samples._fields, self.samples, strict=True):
            setattr(self, name, resized(old, capacity))
        blocks = empty_blocks(capacity, self.blocks.shape[1])
        used = whole_blocks(self.count) // LANES
        blocks[:used] = self.blocks[:used]
        self.blocks, self._in_blocks = blocks, self._in_blocks.copy()

    def detach(self) -> None:
        """Take a copy of the arrays, so that they can change without a twin's."""
        self._move(len(self.rows))

    def grow(self) -> None:
        """Make room for more samples, which changes no result."""
        self._move(whole_blocks(min(2 * self.count or 1, self.size)))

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
    def until_tick(self) -> int:
        """The number of samples up to the next tick."""
        return TICK_EVERY - self.samples_seen % TICK_EVERY

    @property
    def is_stale(self) -> bool:
        """Whether the embeddings are half made, or were made anew for a twin."""
        return self._in_blocks[0] != self._embedding

    def stored(self) -> Samples:
        """Return a copy of the samples."""
        return self.samples.take(np.argsort(self.stamps[: len(self)]))

    def leave_room(self, others: int) -> None:
        """Grow no further than leaves room for so many samples that are set aside."""
        self.room = max(self.size - others, 1)

    def set_targets(self, targets: Any) -> None:
        """Replace the stored samples' targets, after their coding changed."""
        self.targets[: len(self)] = targets

    def reshape(self, layout: Layout) -> None:
        """Follow a change of columns. `embed` must follow."""
        self.rows = layout.rows(self.rows)

    def resize(self, size: int) -> None:
        """Take a size, and keep the latest samples. `embed` must follow."""
        self.size = size
        self.hold(self.stored().take(slice(-size, None)))

    def hold(self, samples: Samples) -> None:
        """Hold just these samples, in new arrays. `embed` must follow."""
        self.count, self.next_slot = len(samples.rows), 0
        for name, given in zip(Samples._fields, samples, strict=True):
            setattr(self, name, resized(given, whole_blocks(self.count)))

    def fill(self, rows: Floats, targets: Floats, weights: Floats) -> None:
        """Hold these samples, oldest first, as if there had been no others. `embed` must follow."""
        self.samples_seen = len(rows)
        self.hold(Samples(rows, targets, weights, np.arange(len(rows))))

    def clear(self) -> None:
        """Drop all samples, and their arrays. `embed` must follow."""
        self.hold(self.samples.take(slice(0)))

    def embed(self, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Embed the samples afresh."""
        if self.blocks.shape[:2] != (len(self.rows) // LANES, metric.size):
            self.blocks, self._in_blocks = empty_blocks(len(self.rows), metric.size), [-1]
        self._in_blocks[0] = -1
        embed_blocks(self.rows[: whole_blocks(len(self))], scaler, metric, self.blocks)
        self.behind, self._embedding = 0, self._embedding + 1
        self._in_blocks[0] = self._embedding
