"""How far a row lies from the stored ones, as a score that holds while the distances change."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, array, scalar
from .._engine import queries
from .._engine.components import Components
from .._engine.queries import Neighbor
from .._input.values import TIME
from .._kernels.state import UNLABELLED, Floats
from .._memory.scan import EVERY_ROW

_TAIL = 0.2  # the share of the distances that the tail is fitted to


class NoveltyScale(Component):
    """The distances at which the latest rows lay from their neighbours, before they were stored."""

    count = scalar(0)
    distances = array(float, "rows", low=0, may_be_empty=False)

    def __init__(self) -> None:
        super().__init__(rows=tuning.MEMORY // 2)

    def note(self, distance: float) -> None:
        """Enter a row's distance, which is NaN if it had no neighbours."""
        if distance == distance:
            self.distances[self.count % len(self.distances)] = distance
            self.count += 1

    def score(self, distance: float, is_unheard_of: bool) -> float:
        """Return a distance's rank among the latest. It rises between ranks, and beyond all.

        A filter withholds the rows that it flags, so the highest ranks wear away. Up there, the
        score is at most what an exponential tail gives that is fitted further down.
        """
        latest = np.sort(self.distances[: self.count])
        if not self.count or distance != distance:
            return 0.0
        distance += (2 * latest[-1] or 1.0) * is_unheard_of
        rank = int(latest.searchsorted(distance))
        low = latest[rank - 1] if rank else 0.0
        high = latest[rank] if rank < len(latest) else distance + low
        part = (distance - low) / (high - low) if high > low else 0.0
        score = float((rank + part) / (len(latest) + 1))
        start, halved = (latest[int((1 - _TAIL * share) * len(latest))] for share in (1, 0.5))
        if distance > halved > start:
            return min(score, float(1 - _TAIL * 0.5 ** ((distance - start) / (halved - start))))
        return score


def _search(parts: Components, x: Any, count: int | None) -> tuple[Floats, int]:
    """Search for a row. Return it as it was searched for, and how many of the nearest count.

    Labelled rows are taken to be ordinary. Among others, a few outliers must not vouch for the
    next, so more count. A column that only ever rises is held at its latest value, as a clock that
    has moved on is no news.
    """
    memory, row = parts.memory, queries.read_query(parts, x).copy()
    if (clocks := parts.scaler.is_rising).any() and len(memory):
        latest = memory.rows[memory.stamps[: len(memory)].argmax()]
        row = parts.schema.lifted(np.where(clocks & (row > latest), latest, row))
    parts.predict(parts.state, row, EVERY_ROW)
    usual = tuning.NOVELTY_NEIGHBORS
    if 2 * memory.unlabelled > len(memory):
        usual = max(usual, int(tuning.NOVELTY_SHARE * len(memory)))
    return row, min(count or usual, len(memory))


def surroundings(parts: Components, x: Any, count: int | None) -> list[Neighbor]:
    """Return the samples that count, with equal shares."""
    row, count = _search(parts, x, count)
    slots = queries.nearest(parts, row, count, EVERY_ROW)
    return queries.described(parts, row, slots, 1 / max(len(slots), 1))


def remoteness(parts: Components, x: Any, count: int | None) -> tuple[float, list[Hashable]]:
    """Measure a row by the mean distance of its nearest samples, and name its new features.

    Where those are few, it shrinks for a row that is much nearer to them than to the bulk of the
    others, and than to any other class.
    """
    is_few = count is not None or 2 * parts.memory.unlabelled <= len(parts.memory)
    row, count = _search(parts, x, count)
    if not count:
        return math.nan, []
    rank = int(tuning.BULK_QUANTILE * len(parts.memory))
    squares = np.partition(parts.query.distances[: len(parts.memory)], sorted({count - 1, rank}))
    distance = float(np.mean(squares[:count] ** 0.25) ** 2)
    others = (math.sqrt(squares[rank]), _to_other_class(parts)) if is_few else ()
    ratios = [distance / far for far in others if distance < far]
    return distance * math.sqrt(math.prod(ratios)), _unheard_of(parts, row)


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
        is_old = scaler.first_varied <= scaler.rows_seen - tuning.JUDGED_AFTER
        has_moved = is_old & scaler.is_constant & (np.abs(row - scaler.centre) > 1e-6 * np.abs(row))
        found += [schema.columns[j][0] for j in np.flatnonzero(has_moved)]
    return [name for name in dict.fromkeys(found) if schema.kinds.get(name, TIME) != TIME]
