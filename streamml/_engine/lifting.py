"""Settling the landmarks, and what a learner is told until then.

It learns a linear metric meanwhile. Then it starts again in the kernel's space, and is told it all
once more.
"""

import numpy as np

from .. import _tuning as tuning
from .._input.columns import Layout
from .._input.landmarks import LANDMARK, Landmarks
from .._kernels.state import Floats
from .._metric import statistics
from .._vote.choice import new_vote
from .columns import reshape
from .components import Components


def rows_wanted(parts: Components) -> int:
    """Return the number of distinct rows that the landmarks are taken from."""
    return max(tuning.SCALE_SAMPLE, 2 * (parts.options.landmarks or 0))


def is_waiting(parts: Components) -> bool:
    """Tell whether there are to be landmarks, and they have not settled."""
    return parts.options.landmarks is not None and LANDMARK not in parts.schema


def keep(parts: Components, is_sample: bool, members: Floats, feedback: Floats) -> None:
    """Put a sample or a constraint in the backlog."""
    parts.backlog.add(is_sample, members, feedback)


def are_due(parts: Components) -> bool:
    """Tell whether there are enough distinct rows, or so many others that no more will come."""
    rows, wanted = parts.backlog.rows, rows_wanted(parts)
    if len(rows) < wanted or not parts.schema.columns:
        return False
    return len(rows) >= tuning.LANDMARK_PATIENCE * wanted or len(_distinct(rows)) >= wanted


def _distinct(rows: Floats) -> Floats:
    return rows[sorted({row.tobytes(): i for i, row in reversed(list(enumerate(rows)))}.values())]


def started_again(parts: Components) -> Components:
    """Return new components with the same features and classes, and with landmarks."""
    fresh, rows = Components(type(parts.rule), parts.options), _distinct(parts.backlog.rows)
    fresh.schema, fresh.spec, fresh.targets = parts.schema.copy(), parts.spec, parts.targets.copy()
    fresh.has_items = parts.has_items
    fresh.has_text_outputs = parts.has_text_outputs
    fresh.candidates = parts.candidates
    fresh.memory.resize(parts.memory.size)
    fresh.vote = new_vote(parts.targets.kind, 0)
    scale = statistics.centre_and_scale(statistics.without_outliers(rows))[1]
    inverse_scale = np.where(
        parts.scaler.is_fixed, parts.scaler.inverse_scale, 1 / np.where(scale, scale, np.inf)
    )
    inverse_scale = np.where(
        parts.scaler.is_shared | (parts.scaler.groups != 0),
        parts.scaler.inverse_scale,
        inverse_scale,
    )
    count = min(parts.options.landmarks or 0, len(rows))
    fresh.schema.landmarks = Landmarks.around(rows, count, inverse_scale)
    layout = fresh.schema.change([], [(LANDMARK, j, count) for j in range(count)])
    first = fresh.schema.lifted(layout.rows(rows[:1]))[0]
    everything = Layout(np.zeros(0, np.int64), fresh.schema.columns, [])
    reshape(fresh, everything, first, [], False)
    return fresh


def relift(parts: Components) -> None:
    """Work out the Nystrom features of every stored row anew, after the landmarks changed."""

    def lifted(rows: Floats) -> Floats:
        return parts.schema.lifted(rows.copy())

    parts.memory.rows, parts.scaler.recent = lifted(parts.memory.rows), lifted(parts.scaler.recent)
    parts.feedback.reservoir.rows = lifted(parts.feedback.reservoir.rows)
    parts.concepts.convert(rows=lifted)
    parts.rule.restart()
