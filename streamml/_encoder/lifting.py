"""Settling the landmarks, and keeping them out of the other parts' sight.

A learner with `landmarks=` learns a linear metric while a backlog of its rows builds up. Then it
starts again with the kernel's features as further columns, and is taught the backlog once more.
The rows' own columns stay, so that rows can be read back, but are scaled to nothing.
"""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray

from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import statistics
from .columns import Layout
from .landmarks import LANDMARK
from .prior import Projection
from .scaler import Scaler
from .schema import Schema

# The distinct rows that landmarks are taken from, unless twice their number is more. Documented.
LANDMARK_ROWS: Tuned[int] = 256
# Times the rows wanted, after which the landmarks settle anyway; a bound on memory.
LANDMARK_PATIENCE: Tuned[int] = 8
# An erased landmark moves to the mean of so many others and the centre; a guard.
LANDMARK_STAND_INS: Tuned[int] = 5
_MUTED = 1e-60  # the inverse scale of a column that only the kernel reads


def is_lifted(schema: Schema) -> bool:
    """Tell whether the landmarks have settled."""
    return LANDMARK in schema


def own_places(schema: Schema) -> dict[Hashable, list[int]]:
    """Return the places of the columns of each of the user's features."""
    return {name: places for name, places in schema.places.items() if name != LANDMARK}


def is_own_column(schema: Schema) -> NDArray[np.bool_]:
    """Tell which columns belong to the user's features."""
    return np.array([column[0] != LANDMARK for column in schema.columns], bool)


def measured_columns(schema: Schema) -> slice:
    """Return the columns that count in a distance."""
    return schema.spans.get(LANDMARK, slice(None))


def have_enough(backlog: Floats, landmarks: int) -> bool:
    """Tell whether there are enough distinct rows, or so many others that no more will come."""
    wanted = max(LANDMARK_ROWS, 2 * landmarks)
    if len(backlog) < wanted:
        return False
    if len(backlog) >= LANDMARK_PATIENCE * wanted:
        return True
    return len(_distinct(backlog)) >= wanted


def _distinct(rows: Floats) -> Floats:
    """Return the first of each set of equal rows, in their order."""
    firsts: dict[bytes, int] = {}
    for i, row in enumerate(rows):
        firsts.setdefault(row.tobytes(), i)
    return rows[list(firsts.values())]


def settle(schema: Schema, scaler: Scaler, backlog: Floats, landmarks: int) -> Floats:
    """Choose landmarks among the backlog, and give them columns. Return its first row, lifted."""
    rows = _distinct(backlog)
    _, scale = statistics.centre_and_scale(statistics.without_outliers(rows))
    estimated = 1 / np.where(scale, scale, np.inf)  # a constant column takes no part
    # Categories, embeddings, vectors and times keep the scales that their own rules gave them.
    has_own_rule = scaler.is_fixed | scaler.is_shared | (scaler.groups != 0)
    inverse_scale = np.where(has_own_rule, scaler.inverse_scale, estimated)
    count = min(landmarks, len(rows))
    schema.landmarks.settle(rows, count, inverse_scale)
    layout = schema.change([], [(LANDMARK, j, count) for j in range(count)])
    return schema.lifted(layout.rows(rows[:1]))[0]


def fix_scales(scaler: Scaler, layout: Layout) -> None:
    """Leave the kernel's new columns as they are, and mute all other new ones."""
    for place, column in layout.new.items():
        scaler.inverse_scale[place] = 1.0 if column[0] == LANDMARK else _MUTED
        scaler.is_fixed[place] = True


def move_landmarks(schema: Schema, is_gone: NDArray[np.bool_]) -> None:
    """Move the landmarks that are one row to the mean of the nearest others: no one's row."""
    kernel = schema.landmarks
    others = kernel.filled(kernel.rows)[~is_gone]
    similarities = kernel.features(others) @ kernel.features(kernel.rows[is_gone])[0]
    nearest = others[np.argsort(-similarities)[:LANDMARK_STAND_INS]]
    rows = kernel.rows.copy()
    rows[is_gone] = np.vstack([kernel.centre, nearest]).mean(axis=0)
    kernel.move_to(rows)


def kernel_parts(schema: Schema, scaler: Scaler, z: Floats) -> dict[Hashable, Floats]:
    """Split the squared distances inside the kernel by feature, for standardised differences."""
    squares = (z / scaler.inverse_scale * schema.landmarks.inverse_scale) ** 2
    return {name: squares[:, places].sum(axis=1) for name, places in own_places(schema).items()}


def projection(schema: Schema, names: list[Hashable], factor: Floats, offset: Floats) -> Projection:
    """Return a map of the columns as one of a row's kernel values."""
    kernel = schema.landmarks
    is_own = is_own_column(schema)
    return Projection(
        features=names,
        components=factor[:, measured_columns(schema)] @ kernel.whitening,
        offset=offset,
        center=kernel.centre[is_own],
        landmarks=kernel.filled(kernel.rows)[:, is_own],
        inverse_scale=kernel.inverse_scale[is_own],
    )
