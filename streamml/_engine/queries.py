"""Reading queries, and their neighbours out of the kernels' scratch."""

import math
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
    """Return the slots that a prediction rests on, and their shares of it, which sum to one.

    A class's chance is split among its voters, by the weight that the ballots give each.
    """
    parts.predict(parts.state, row)
    scratch = parts.state.arrays.scratch
    found = scratch.meta["found"][0]
    slots, first, places = np.unique(
        scratch.nearest[:found], return_index=True, return_inverse=True
    )
    order = np.argsort(first)  # as they were found, so ties stay settled
    slots, shares = slots[order], np.bincount(places, scratch.shares[:found])[order]
    if parts.class_room and found:
        codes = parts.memory.targets[slots].astype(int)
        shares = (
            shares / np.maximum(np.bincount(codes, shares)[codes], 1e-300) * scratch.chances[codes]
        )
    return slots, shares / shares.sum()


def nearest(parts: Components, row: Floats, count: int) -> Ints:
    """Return any number of the nearest slots."""
    parts.predict(parts.state, row)
    scratch, stored = parts.state.arrays.scratch, len(parts.memory)
    if min(count, stored) <= (near := scratch.meta["near"][0]):
        return np.array(scratch.nearest[: min(count, near)])
    return np.lexsort((-parts.memory.stamps[:stored], scratch.distances[:stored]))[:count]


def chances(parts: Components, row: Floats) -> Floats:
    """Return each known class's chance. The next call overwrites it."""
    count = len(parts.targets.labels)
    is_empty = math.isnan(parts.predict(parts.state, row))
    return (
        np.full(count, 1 / max(count, 1))
        if is_empty
        else parts.state.arrays.scratch.chances[:count]
    )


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
