"""Questions about the metric: distances, and each feature's part in them."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from .._input import arguments
from .._input.columns import Cells
from .._input.landmarks import LANDMARK
from .._input.reader import Reader
from .._input.tables import Table
from .._kernels.linalg import TINY
from .._kernels.state import Floats
from . import columns, queries
from .components import Components

_STAND_IN_ROWS = 256  # from which a throwaway takes its columns


def stand_in(parts: Components, table: Callable[[Reader], Table]) -> Components:
    """Return the components or, before they have columns, a throwaway with those of some rows.

    That lets a new learner answer with its prior, and still be unchanged by questions.
    """
    if not parts.has_features:
        parts = Components(type(parts.rule), parts.options)
        rows = table(queries.reader(parts, parts.options.limit))
        columns.check_first_rows(parts, [rows])
        columns.admit(parts, [rows.cells(i) for i in range(min(len(rows), _STAND_IN_ROWS))])
    return parts


def distance(parts: Components, a: Any, b: Any, offset: Any = 0.0) -> float:
    """Return the ordinary distance between two rows, after taking an offset from the first."""
    parts = stand_in(parts, lambda slow: Table(slow.rows({"a": a, "b": b})))
    first, document = queries.read_row(parts, a, "a")
    first, (second, other) = first - offset, queries.read_row(parts, b, "b")
    dense = parts.metric.lengths(parts.scaler.offsets(first, second))
    terms = parts.terms.contributions(document, other)
    return math.sqrt(dense**2 + sum(terms.values())) if terms else float(dense)


def _squared(parts: Components, first: Floats, second: Floats, documents: Iterable[Any]) -> Floats:
    squares = parts.metric.lengths(parts.scaler.offsets(first, second)) ** 2
    for i, pair in enumerate(documents):
        squares[i] += sum(parts.terms.contributions(*pair).values())
    return squares


def distances(parts: Components, A: Any, B: Any) -> tuple[Floats, Any]:
    """Return the distances of corresponding rows, and which pairs have no value in common."""
    parts = stand_in(parts, lambda slow: slow.table(A, "A"))
    first, documents = queries.read_rows(parts, A, "A")
    second, others = queries.read_rows(parts, B, "B")
    arguments.same_length(A=first, B=second)
    squares = _squared(parts, first, second, zip(documents, others, strict=True))
    return np.sqrt(squares), np.isnan(first + second).all(axis=1) & (not documents)


def ranking(parts: Components, x: Any, candidates: Any) -> list[int]:
    """Return the positions of some rows, nearest to `x` first."""
    parts = stand_in(parts, lambda slow: slow.table(candidates, "candidates"))
    rows, documents = queries.read_rows(parts, candidates, "candidates")
    row, own = queries.read_row(parts, x)
    squares = _squared(parts, row, rows, ((own, document) for document in documents))
    return squares.argsort(kind="stable").tolist()


def explain(parts: Components, x: Any, others: list[Cells]) -> tuple[Cells, list[dict[Any, float]]]:
    """Return a row as it was read, and each feature's part in its squared distance to others.

    The parts of the columns go by the distance that each feature would make on its own.
    """
    schema, (row, document) = parts.schema, queries.read_row(parts, x)
    z = parts.scaler.offsets(row, np.array([schema.vector(other) for other in others], float))
    alone = parts.metric.parts(z, schema.places)
    if alone.pop(LANDMARK, None) is not None:  # the kernel's own distance is split instead
        squares = (z / parts.scaler.inverse_scale * schema.landmarks.inverse_scale) ** 2
        alone = {name: squares[:, schema.places[name]].sum(axis=1) for name in alone}
    scales = parts.metric.lengths(z) ** 2 / np.maximum(sum(alone.values()), TINY)
    return schema.cells(row) | dict(document), [
        {name: float(squares[i] * scales[i]) for name, squares in alone.items()}
        | parts.terms.contributions(document, schema.terms(other))
        for i, other in enumerate(others)
    ]
