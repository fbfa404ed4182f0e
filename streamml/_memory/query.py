"""The search of the window for one row."""

from .._base.component import Component, Sizes, scalar, scratch
from .._kernels.numba_ext.simd import LANES

EVERY_ROW = -1  # as a delay: rows without a target are searched too


class Query(Component):
    """The latest search, which learning the same row next need not repeat."""

    # What it was made for.
    version = scalar(-1, saved=False)
    samples_seen = scalar(0, saved=False)
    delay = scalar(0, saved=False)
    row = scratch(float, "d")
    # What it found.
    standardised = scratch(float, "d")
    point = scratch(float, "r")
    distances = scratch(float, "slots")
    term_distances = scratch(float, "term_slots")  # their part of those; empty without terms
    near = scalar(0, saved=False)
    nearest = scratch(int, "voters")  # so many in order, and then any that the vote adds
    shortlist = scratch(float, f"{6 * LANES}")  # the distances that it ranks
    shortlist_slots = scratch(int, f"{6 * LANES}")
    lanes = scratch(float, f"2 {LANES}")

    def allocate(self, sizes: Sizes) -> None:
        super().allocate(sizes)
        self.version = -1
