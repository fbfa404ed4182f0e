"""Settling the landmarks, and what a learner is told until then.

It learns a linear metric meanwhile. Then it starts again in the kernel's space, and is told it all
once more.
"""

import numpy as np

from .. import _tuning as tuning
from .._encoder import statistics
from .._encoder.columns import Layout
from .._encoder.landmarks import LANDMARK
from .._kernels.state import Floats
from .columns import reshape
from .components import Components


def _rows_wanted(parts: Components) -> int:
    """Return the number of distinct rows that the landmarks are taken from."""
    return max(tuning.SCALE_SAMPLE, 2 * (parts.options.landmarks or 0))


def is_waiting(parts: Components) -> bool:
    """Tell whether there are to be landmarks, and they have not settled."""
    return parts.options.landmarks is not None and LANDMARK not in parts.schema


def keep(parts: Components, members: Floats, feedback: Floats, is_sample: bool) -> None:
    """Put a sample or a constraint in the backlog."""
    parts.backlog.extend(rows=members, feedback=[feedback], sizes=[len(members) * (not is_sample)])


def are_due(parts: Components) -> bool:
    """Tell whether there are enough distinct rows, or so many others that no more will come."""
    rows, wanted = parts.backlog.rows, _rows_wanted(parts)
    if len(rows) < wanted or not parts.schema.columns:
        return False
    return len(rows) >= tuning.LANDMARK_PATIENCE * wanted or len(_distinct(rows)) >= wanted


def _distinct(rows: Floats) -> Floats:
    return rows[sorted({row.tobytes(): i for i, row in reversed(list(enumerate(rows)))}.values())]


def started_again(parts: Components) -> Components:
    """Return new components with the same features and classes, and with landmarks."""
    fresh, rows = Components(type(parts.rule), parts.options), _distinct(parts.backlog.rows)
    fresh.schema, fresh.spec, fresh.targets = parts.schema.copy(), parts.spec, parts.targets.copy()
    fresh.has_items, fresh.has_text_outputs = parts.has_items, parts.has_text_outputs
    fresh.candidates, fresh.memory.size = parts.candidates, parts.memory.size
    fresh.start_vote()
    scale, scaler = statistics.centre_and_scale(statistics.without_outliers(rows))[1], parts.scaler
    is_set = scaler.is_fixed | scaler.is_shared | (scaler.groups != 0)
    inverse_scale = np.where(is_set, scaler.inverse_scale, 1 / np.where(scale, scale, np.inf))
    count = min(parts.options.landmarks or 0, len(rows))
    fresh.schema.landmarks.settle(rows, count, inverse_scale)
    layout = fresh.schema.change([], [(LANDMARK, j, count) for j in range(count)])
    reshape(fresh, Layout([], layout.columns), fresh.schema.lifted(layout.rows(rows[:1]))[0])
    return fresh
