"""The window of labelled samples."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field, Sizes, require, unchecked
from .._input.columns import Layout
from .._kernels import state
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import LATEST, TICK_EVERY, Floats
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler
from .blocks import embed_blocks, empty_blocks, whole_blocks
from .concepts import Samples, sample_fields
from .policies import OldestFirst


class SampleMemory(Component):
    """Holds the arrays of `state.Memory`. They grow by doubling, up to the window's size."""

    SAVED = {
        "count": Field("meta.count", int),
        "next_slot": Field("meta.head", int),
        "samples_seen": Field("meta.samples", int),
        "blank_run": Field("meta.blanks", int),
        **sample_fields("slots"),
        "embeddings": unchecked("blocks", f"blocks embedded {LANES}"),
    }
    EDITED = ("meta", "targets")

    def __init__(self, size: int) -> None:
        self.rows, self.blocks = np.zeros((0, 0)), np.zeros((0, 0, LANES))
        self.stamps = np.zeros(0, np.int64)
        self.meta = state.scalars(state.MEMORY, size=size, room=size)
        self.targets, self.weights = np.zeros((2, 0))
        self.latest = self.class_counts = np.zeros(0, np.int64)  # `view` makes them
        self.policy = OldestFirst()
        # Twins share the blocks, and with them this note of which embedding they hold.
        self._embedding, self._in_blocks = 0, [0]

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        count, head, slots = len(self), self.meta["head"][0], len(self.rows)
        is_embedded = slots == LANES * sizes["blocks"] and (
            sizes["embedded"] == sizes["r"] or not slots
        )
        require(is_embedded, "the rows and their embeddings disagree")
        require(count <= min(slots, self.size), "the window's count passes its room")
        require(head < max(count, 1), "the window's next slot and its count disagree")
        require(self.weights[:count].all(), "a stored sample has no weight")
        require(np.isfinite(self.blocks[: count // LANES]).all(), "an embedding is not finite")
        self.detach()

    def detach(self) -> None:
        """Take a copy of the embeddings, so that they can change without a twin's."""
        blocks = empty_blocks(len(self.rows), self.blocks.shape[1])
        blocks[:] = self.blocks
        self.blocks, self._in_blocks = blocks, self._in_blocks.copy()

    def view(self, managed: bool, classes: int) -> state.Memory:
        """Return the kernels' view, with room to count so many classes."""
        count, meta = len(self), self.meta
        self.latest = np.zeros(LATEST, np.int64)
        slots = np.flatnonzero(self.stamps[:count] >= self.samples - LATEST)
        self.latest[self.stamps[slots] % LATEST] = slots
        codes = self.targets[: count if classes else 0].astype(np.int64)
        self.class_counts = np.bincount(codes, minlength=classes).astype(np.int64)
        meta["managed"], meta["classes"] = managed, codes.max(initial=-1) + 1
        meta["unlabelled"] = np.count_nonzero(self.weights[:count] <= state.UNLABELLED)
        meta["classes_stored"] = np.count_nonzero(self.class_counts)
        return state.Memory(*(getattr(self, name) for name in state.Memory._fields))

    def __len__(self) -> int:
        return int(self.meta["count"][0])

    @property
    def size(self) -> int:
        """The most samples that the window holds."""
        return int(self.meta["size"][0])

    @property
    def samples(self) -> int:
        """The number of samples ever stored."""
        return int(self.meta["samples"][0])

    @property
    def until_tick(self) -> int:
        """The number of samples up to the next tick."""
        return TICK_EVERY - self.samples % TICK_EVERY

    @property
    def is_behind(self) -> bool:
        """Whether the embeddings have yet to follow some steps of the journal."""
        return bool(self.meta["behind"][0])

    @property
    def is_stale(self) -> bool:
        """Whether the embeddings are half made, or were made anew for a twin."""
        return self._in_blocks[0] != self._embedding

    def is_cramped(self) -> bool:
        """Tell whether the arrays might overflow before the next tick."""
        size, _, count, _, samples, *_ = self.meta.item()
        return len(self.rows) < min(count + TICK_EVERY - samples % TICK_EVERY, size)

    def stored(self) -> Samples:
        """Return a copy of the samples."""
        everything = Samples(self.rows, self.targets, self.weights, self.stamps)
        return everything.take(np.argsort(self.stamps[: len(self)]))

    def leave_room(self, others: int) -> None:
        """Grow no further than leaves room for so many samples that are set aside."""
        self.meta["room"] = max(self.size - others, 1)

    def set_targets(self, targets: Any) -> None:
        """Replace the stored samples' targets, after their coding changed."""
        self.targets[: len(self)] = targets

    def reshape(self, layout: Layout) -> None:
        """Follow a change of columns. `embed` must follow."""
        self.rows = layout.rows(self.rows)

    def rearrange(self, size: int) -> None:
        """Take a size, and new arrays with room to grow. `embed` must follow."""
        stored, self.meta["size"] = self.stored(), size
        self.hold(stored.take(self.policy.survivors(stored.stamps, size)))

    def hold(self, samples: Samples) -> None:
        """Hold just these samples, in new arrays with room to grow. `embed` must follow."""
        count = len(samples.rows)
        capacity = whole_blocks(min(self.size, max(2 * count, tuning.FIRST_CAPACITY)))
        for name, old in zip(samples._fields, samples, strict=True):
            new = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[:count] = old
            setattr(self, name, new)
        self.meta["count"], self.meta["head"] = count, 0

    def fill(self, rows: Floats, targets: Floats, weights: Floats) -> None:
        """Hold these samples, oldest first, as if there had been no others. `embed` must follow."""
        self.clear()
        self.meta["samples"] = len(rows)
        if len(rows):
            self.hold(Samples(rows, targets, weights, np.arange(len(rows))))

    def clear(self) -> None:
        """Drop all samples, and their arrays. `embed` must follow."""
        for name in Samples._fields:
            setattr(self, name, getattr(self, name)[:0].copy())
        self.meta["count"] = self.meta["head"] = 0

    def embed(self, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Embed the samples afresh."""
        if self.blocks.shape[:2] != (len(self.rows) // LANES, metric.size):
            self.blocks, self._in_blocks = empty_blocks(len(self.rows), metric.size), [-1]
        self._in_blocks[0] = -1
        embed_blocks(self.rows[: whole_blocks(len(self))], scaler, metric, self.blocks)
        self.meta["behind"], self._embedding = 0, self._embedding + 1
        self._in_blocks[0] = self._embedding
