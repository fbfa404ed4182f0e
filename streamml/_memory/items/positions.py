"""Items where feedback has moved them."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._kernels.state import Floats, Ints

# Takes some ids, and returns which of them have moved, and by how much.
Shifts = Callable[[Sequence[Hashable]], tuple[Ints, Floats]]


class Moves(NamedTuple):
    """How the items have moved."""

    shifts: Shifts
    ids: Sequence[Hashable]  # of all that have
    scale: float  # a factor on all the shifts, so that a change of it moves them all


class Positions:
    """Stands in for the array of the items' rows, and adds the shifts to those that are taken."""

    def __init__(self, rows: Any, ids: Sequence[Hashable], shifts: Shifts, centre: Floats) -> None:
        self.shape = rows.shape
        self._rows = rows
        self._ids = ids
        self._shifts = shifts
        self._centre = centre

    def __len__(self) -> int:
        return len(self._rows)

    def __getitem__(self, slots: Ints) -> Any:
        rows = self._rows[slots]
        moved, shifts = self._shifts([self._ids[slot] for slot in slots.tolist()])
        if len(moved):
            rows = rows.astype(float, copy=False)
            own = rows[moved]
            rows[moved] = np.where(np.isnan(own), self._centre, own) + shifts  # a gap moves too
        return rows
