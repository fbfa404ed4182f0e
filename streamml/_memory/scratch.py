"""Working memory of the compiled loops."""

import numpy as np

from .._base.component import Component, Sizes, scalar, scratch
from .._kernels.numba_ext.simd import LANES
from .._kernels.state import BALLOTS


class Scratch(Component):
    """Nothing in it affects a later result, and it is never saved."""

    # What the search below was made for, and what it found.
    version = scalar(-1, saved=False)
    samples_seen = scalar(0, saved=False)
    near = scalar(0, saved=False)
    found = scalar(0, saved=False)
    mined_count = scalar(0, saved=False)
    prediction = scalar(0.0, saved=False)
    density = scalar(0.0, saved=False)
    spread = scalar(0.0, saved=False)
    asked = scratch(float, "d")
    point = scratch(float, "r")  # the embedded query
    distances = scratch(float, "slots")
    term_distances = scratch(float, "term_slots")  # their part of those; empty without terms
    masked = scratch(float, "2 slots")
    nearest = scratch(int, "voters")  # the nearest in order, and then the nearest of each span
    shortlist = scratch(float, f"{6 * LANES}")  # the distances that a search ranks
    shortlist_slots = scratch(int, f"{6 * LANES}")
    latest = scratch(float, "span")  # the distances of the latest samples, newest first
    newest_first = scratch(int, "span")  # falling numbers, to settle their ties
    closeness = scratch(float, "voters")
    ballots = scratch(float, f"{BALLOTS} voters")
    shares = scratch(float, "voters")  # their weights in the last prediction
    scores = scratch(float, "scored scores")
    chances = scratch(float, "classes")
    offsets = scratch(float, "fitted r")  # of the neighbours in a local fit
    square = scratch(float, "2 unknowns unknowns")  # for linear systems
    column = scratch(float, "unknowns")
    mined = scratch(int, "mined")
    pulls = scratch(float, "mined")
    wide = scratch(float, "wide")
    lanes = scratch(float, f"2 {LANES}")

    def allocate(self, sizes: Sizes) -> None:
        super().allocate(sizes)
        self.version, self.newest_first = -1, -np.arange(len(self.latest))
