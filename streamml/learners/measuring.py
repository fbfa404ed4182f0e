"""Distances between raw rows, and each feature's part in them."""

from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._encoder import arguments
from .._encoder.columns import Cells
from .._encoder.encoder import Reader
from .._encoder.events import Encoded
from .._encoder.tables import Table
from .._engine.components import Components
from .._kernels.state import Floats

_STAND_IN_ROWS = 256  # from which a throwaway takes its columns


class Explanation(NamedTuple):
    """A row as it was read, and each feature's part in its squared distance to some others."""

    row: Cells
    parts: list[dict[Hashable, float]]


def stand_in(parts: Components, read: Callable[[Reader], Table]) -> Components:
    """Return the components or, before they have columns, a throwaway with those of some rows.

    That lets a new learner answer with its prior, and still be unchanged by questions.
    """
    if parts.encoder.has_features:
        return parts
    throwaway = parts.fresh()
    table = read(throwaway.encoder.reader(will_learn=True))
    throwaway.encoder.check_first_rows([table])
    throwaway.admit([table.cells(i) for i in range(min(len(table), _STAND_IN_ROWS))])
    return throwaway


def distance(parts: Components, a: Any, b: Any) -> float:
    """Return the ordinary distance between two rows."""
    quick = parts.quick
    if quick.read(a):
        vector = quick.row.copy()
        if quick.read(b):
            return parts.metric.length(vector, quick.row)

    parts = stand_in(parts, lambda reader: Table(reader.rows({"a": a, "b": b})))
    vector, document = parts.encoder.encode(a, "a")
    first = Encoded(vector.copy(), document)  # reading the next row would overwrite it
    return parts.metric.distance(first, parts.encoder.encode(b, "b"))


def distances(parts: Components, A: Any, B: Any) -> tuple[Floats, NDArray[np.bool_]]:
    """Return the distances of corresponding rows, and which pairs have no value in common."""
    parts = stand_in(parts, lambda reader: reader.table(A, "A"))
    first = parts.encoder.encode_many(A, "A")
    second = parts.encoder.encode_many(B, "B")
    arguments.same_length(A=first.vectors, B=second.vectors)
    return np.sqrt(parts.metric.squared_distances(first, second)), first.shares_no_value(second)


def ranking(parts: Components, x: Any, candidates: Any) -> list[int]:
    """Return the positions of some rows, nearest to `x` first."""
    parts = stand_in(parts, lambda reader: reader.table(candidates, "candidates"))
    rows = parts.encoder.encode_many(candidates, "candidates")
    squares = parts.metric.squared_distances(parts.encoder.encode(x), rows)
    return squares.argsort(kind="stable").tolist()


def explain(parts: Components, x: Any, others: list[Cells]) -> Explanation:
    """Split the squared distances from a raw row to some that have been read."""
    encoder = parts.encoder
    row = encoder.encode(x)
    by_feature = parts.metric.parts(row, [encoder.encode_cells(cells) for cells in others])
    return Explanation(encoder.decode(row.vector) | dict(row.document), by_feature)
