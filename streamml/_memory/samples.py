"""The window of labelled samples."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST
from .._base.component import Field, Sizes, require, unchecked
from .._input.schema import Layout
from .._kernels import state
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import TICK_EVERY, Floats, Ints
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler, rows_field
from .embedded_rows import EmbeddedRows, empty_blocks, whole_blocks
from .policies import SlidingWindow

_BY_SLOT = "rows", "targets", "weights", "stamps"


class SampleMemory(EmbeddedRows):
    """Holds the arrays of `state.Memory`. They grow by doubling, up to the window's size."""

    SAVED = {
        "count": Field("meta.count", int),
        "next_slot": Field("meta.head", int),
        "samples_seen": Field("meta.samples", int),
        "rows": rows_field("rows", "slots d"),
        "embeddings": unchecked("blocks", f"blocks embedded {LANES}"),
        "targets": Field("targets", float, "slots", -LARGEST, LARGEST),
        "weights": Field("weights", float, "slots", 0, 1e12),
        "stamps": Field("stamps", int, "slots"),
    }
    EDITED = ("meta", "targets")

    def __init__(self, size: int) -> None:
        super().__init__()
        self.meta = state.scalars(state.MEMORY, size=size)
        self.targets, self.weights = np.zeros((2, 0))
        self.policy = SlidingWindow()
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
        is_next = head < count if count == self.size else head == count
        require(is_next, "the window's next slot and its count disagree")
        stamps = self.stamps[:count]
        is_dated = len(np.unique(stamps)) == count and (stamps < self.samples).all()
        require(is_dated, "the samples' stamps repeat, or lie in the future")
        require(self.weights[:count].all(), "a stored sample has no weight")
        require(np.isfinite(self.blocks[: count // LANES]).all(), "an embedding is not finite")
        self.detach()

    def detach(self) -> None:
        """Take a copy of the embeddings, so that they can change without a twin's."""
        blocks = empty_blocks(len(self.rows), self.blocks.shape[1])
        blocks[:] = self.blocks
        self.blocks, self._in_blocks = blocks, self._in_blocks.copy()

    def view(self) -> state.Memory:
        """Return the kernels' view."""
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
        size, count, _, samples, _ = self.meta.item()
        return len(self.rows) < min(count + TICK_EVERY - samples % TICK_EVERY, size)

    def oldest_first(self) -> Ints:
        """Return the slots in order of arrival."""
        return np.argsort(self.stamps[: len(self)])

    def set_targets(self, targets: Any) -> None:
        """Replace the stored samples' targets, after their coding changed."""
        self.targets[: len(self)] = targets

    def reshape(self, layout: Layout) -> None:
        """Follow a change of columns. `embed` must follow."""
        self.rows = layout.rows(self.rows)

    def rearrange(self, size: int, most: int) -> None:
        """Keep `most` samples, in new arrays with room to grow. `embed` must follow."""
        kept = self.policy.survivors(self.stamps[: len(self)], min(most, size))
        capacity = whole_blocks(min(size, max(2 * len(kept), tuning.FIRST_CAPACITY)))
        for name in _BY_SLOT:
            old = getattr(self, name)
            new = np.zeros((capacity, *old.shape[1:]), old.dtype)
            new[: len(kept)] = old[kept]
            setattr(self, name, new)
        meta = self.meta
        meta["size"], meta["count"], meta["head"] = size, len(kept), len(kept) % size

    def fill(self, rows: Floats, targets: Floats, weights: Floats) -> None:
        """Hold these samples, oldest first, as if there had been no others. `embed` must follow."""
        self.rows, self.targets, self.weights = rows, targets, weights
        self.stamps, self.meta["head"] = np.arange(len(rows)), 0
        self.meta["count"] = self.meta["samples"] = len(rows)
        if len(rows):
            self.rearrange(self.size, self.size)

    def clear(self) -> None:
        """Drop all samples, and their arrays. `embed` must follow."""
        for name in _BY_SLOT:
            setattr(self, name, getattr(self, name)[:0].copy())
        self.meta["count"] = self.meta["head"] = 0

    def embed(self, scaler: Scaler, metric: MahalanobisMetric) -> None:
        """Embed the samples afresh."""
        if self.fit_blocks(metric.size):
            self._in_blocks = [-1]
        self._in_blocks[0] = -1
        self.embed_slots(scaler, metric, 0, len(self))
        self.meta["behind"], self._embedding = 0, self._embedding + 1
        self._in_blocks[0] = self._embedding
