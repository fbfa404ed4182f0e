"""How far a row lies from the stored ones."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._input.values import TIME
from .._kernels.state import UNLABELLED, Floats
from .._memory.query import EVERY_ROW
from . import queries
from .components import Components


class Remoteness(NamedTuple):
    """A row's distance from its nearest samples, and its features that are new or newly changed."""

    distance: float
    unheard_of: list[Hashable]


def neighbours(parts: Components, x: Any, count: int | None) -> tuple[Floats, int]:
    """Search for a row. Return it as it was searched for, and how many of the nearest count.

    Labelled rows are taken to be ordinary. Among others, a few outliers must not vouch for the
    next, so more count. A column that only ever rises is held at its latest value, as a clock that
    has moved on is no news.
    """
    memory, row = parts.memory, queries.ask(parts, x).copy()
    if (clocks := parts.scaler.is_rising).any() and len(memory):
        latest = memory.rows[memory.stamps[: len(memory)].argmax()]
        row = parts.schema.lifted(np.where(clocks & (row > latest), latest, row))
    parts.predict(parts.state, row, EVERY_ROW)
    usual = tuning.NOVELTY_NEIGHBORS
    if 2 * memory.unlabelled > len(memory):
        usual = max(usual, int(tuning.NOVELTY_SHARE * len(memory)))
    return row, min(count or usual, len(memory))


def remoteness(parts: Components, x: Any, count: int | None) -> Remoteness:
    """Measure a row by the mean distance of its nearest samples.

    Where those are few, it shrinks for a row that is much nearer to them than to the bulk of the
    others, and than to any other class.
    """
    is_few = count is not None or 2 * parts.memory.unlabelled <= len(parts.memory)
    row, count = neighbours(parts, x, count)
    if not count:
        return Remoteness(math.nan, [])
    rank = int(tuning.BULK_QUANTILE * len(parts.memory))
    squares = np.partition(parts.query.distances[: len(parts.memory)], sorted({count - 1, rank}))
    distance = float(np.mean(squares[:count] ** 0.25) ** 2)
    others = (math.sqrt(squares[rank]), _to_other_class(parts)) if is_few else ()
    ratios = [distance / far for far in others if distance < far]
    return Remoteness(distance * math.sqrt(math.prod(ratios)), _unheard_of(parts, row))


def _to_other_class(parts: Components) -> float:
    """Return the distance to the second nearest class, or 0 unless most samples have a class."""
    memory, count = parts.memory, len(parts.memory)
    if parts.targets.continuous or 2 * memory.unlabelled > count:
        return 0.0
    is_labelled, targets = memory.weights[:count] > UNLABELLED, memory.targets[:count]
    squares = np.where(is_labelled, parts.query.distances[:count], np.inf)
    other = squares[targets != targets[squares.argmin()]].min(initial=np.inf)
    return math.sqrt(other) if other < np.inf else 0.0


def _unheard_of(parts: Components, row: Floats) -> list[Hashable]:
    """Return the features that have a new category, or a change after having been constant."""
    schema, scaler = parts.schema, parts.scaler
    if scaler.rows_seen < tuning.JUDGED_AFTER:
        return []
    found = [
        name
        for name, places in schema.categories.items()
        if name not in schema.wary and name not in schema.zero_set  # else no column is usual
        if not any(row[place] for place in places.values())
    ]
    if scaler.is_constant.any():
        is_steady = scaler.is_constant & (
            scaler.first_varied <= scaler.rows_seen - tuning.JUDGED_AFTER
        )
        has_moved = is_steady & (np.abs(row - scaler.centre) > 1e-6 * np.abs(row))
        found += [schema.columns[j][0] for j in np.flatnonzero(has_moved)]
    return [name for name in dict.fromkeys(found) if schema.kinds.get(name, TIME) != TIME]
