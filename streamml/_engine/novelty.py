"""How far a row lies from the stored ones."""

import math
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._kernels.state import UNLABELLED, Floats
from .._memory.query import EVERY_ROW
from . import queries
from .components import Components


def remoteness(parts: Components, x: Any) -> tuple[float, bool]:
    """Return a row's distance from its nearest samples, and whether it has something unheard of.

    The distance is a mean. It shrinks for a row that is much nearer to those samples than to the
    bulk of the others, and than to any other class.
    """
    row = queries.ask(parts, x)
    if math.isnan(parts.predict(parts.state, row, EVERY_ROW)):
        return math.nan, False
    query = parts.query
    squares = query.distances.take(query.nearest[: query.near]).tolist()
    distance = (sum(square**0.25 for square in squares) / len(squares)) ** 2
    rank = int(tuning.BULK_QUANTILE * len(parts.memory))
    bulk = math.sqrt(np.partition(query.distances[: len(parts.memory)], rank)[rank])
    ratios = [distance / far for far in (bulk, _to_other_class(parts)) if distance < far]
    return distance * math.prod(ratios) ** tuning.CONTRAST_POWER, _is_unheard_of(parts, row)


def _to_other_class(parts: Components) -> float:
    """Return the distance to the second nearest class, or 0 unless most samples have a class."""
    memory, count = parts.memory, len(parts.memory)
    if parts.targets.continuous or 2 * memory.unlabelled > count:
        return 0.0
    is_labelled, targets = memory.weights[:count] > UNLABELLED, memory.targets[:count]
    squares = np.where(is_labelled, parts.query.distances[:count], np.inf)
    other = squares[targets != targets[squares.argmin()]].min(initial=np.inf)
    return math.sqrt(other) if other < np.inf else 0.0


def _is_unheard_of(parts: Components, row: Floats) -> bool:
    """Tell whether a row has a new category, or a change in a feature that was constant."""
    schema, scaler = parts.schema, parts.scaler
    for name, places in schema.categories.items():
        is_id = name in schema.wary or name in schema.zero_set  # so that no column is usual
        if not is_id and not any(row[place] for place in places.values()):
            return True
    if not scaler.is_constant.any():
        return False
    is_steady = scaler.is_constant & (scaler.first_varied <= scaler.rows_seen - tuning.STEADY_AFTER)
    return bool((is_steady & (np.abs(row - scaler.centre) > 1e-6 * np.abs(row))).any())
