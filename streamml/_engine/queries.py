"""Reading queries, and their neighbours out of the kernels' scratch."""

from typing import Any, NamedTuple

import numpy as np

from .._input import reader
from .._input.schema import Cells
from .._kernels.state import Floats, Ints, usable
from .components import Components


class Sample(NamedTuple):
    """A stored sample that a search found. Its stamp is the number of samples learned before it."""

    cells: Cells
    target: Any
    distance: float
    share: float
    stamp: int
    age: int


def read_row(parts: Components, x: Any, argument: str = "x") -> Floats:
    """Read a row that is not learned from. The next call overwrites it."""
    schema = parts.schema
    if schema.read_clean(x):
        return schema.clean_row
    slow = reader.query_reader(schema)
    row = np.array(schema.vector(slow.row(x, argument)), float)
    slow.warn_of_misfit(row)
    return row


def read_rows(parts: Components, X: Any) -> Floats:
    """Read rows that are not learned from."""
    slow = reader.query_reader(parts.schema)
    rows = usable(slow.table(X).encode(parts.schema))
    slow.warn_of_misfit(rows)
    return rows


def votes(parts: Components, row: Floats) -> tuple[Ints, Floats]:
    """Return the window's slots that are nearest to a row, and their shares of the vote."""
    parts.predict(parts.state, row)
    scratch = parts.state.arrays.scratch
    found = scratch.meta["found"][0]
    weights = scratch.votes[0, :found]
    return scratch.nearest[:found].copy(), weights / weights.sum()


def class_shares(parts: Components, row: Floats) -> Floats:
    """Return the share of the vote for each class code."""
    slots, shares = votes(parts, row)
    codes = parts.memory.targets[slots].astype(int)
    return np.minimum(np.bincount(codes, shares, len(parts.targets.labels)), 1.0)


def median(parts: Components, row: Floats) -> float | None:
    """Return the median of the neighbours' targets, if there are any."""
    slots = votes(parts, row)[0]
    return float(np.median(parts.memory.targets[slots])) if len(slots) else None


def samples(parts: Components, row: Floats, slots: Ints, shares: Floats) -> list[Sample]:
    """Describe stored samples, nearest first, with distances measured afresh from their rows."""
    if not len(slots):
        return []
    memory = parts.memory
    distances = parts.metric.lengths(parts.scaler.offsets(row, memory.rows[slots]))
    found = zip(slots.tolist(), distances.tolist(), shares.tolist(), strict=True)
    return [
        Sample(
            parts.schema.cells(memory.rows[slot]),
            parts.targets.decode(memory.targets[slot]),
            distance,
            share,
            int(memory.stamps[slot]),
            memory.samples - int(memory.stamps[slot]),
        )
        for slot, distance, share in sorted(found, key=lambda each: each[1])
    ]
