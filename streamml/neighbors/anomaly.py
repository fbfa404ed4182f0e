"""Scoring how novel a row is, while the distances keep changing."""

import collections
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from .. import _tuning as tuning
from .._base import checks
from .._base.component import Component, array, scalar
from .._encoder import arguments, frames, values
from .._encoder.values import TIME
from .._engine import queries
from .._engine.components import Components
from .._engine.measuring import explain
from .._engine.queries import Neighbor
from .._kernels.state import UNLABELLED, Floats
from .._memory.scan import EVERY_ROW
from .._memory.votes.voters import NeighborSpec
from ..learners.base import Learner
from ..learners.model import WindowModel
from .base import spelled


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
        start, halved = (latest[int((1 - tuning.TAIL * share) * len(latest))] for share in (1, 0.5))
        if distance > halved > start:
            return min(
                score, float(1 - tuning.TAIL * 0.5 ** ((distance - start) / (halved - start)))
            )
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


class KNNAnomalyDetector(WindowModel, base.AnomalyDetector, saved_as="KNNAnomalyDetector"):
    """Scores a row by its distance from the nearest stored rows.

    A score is the share of recently learned rows that lay nearer to their own neighbours, so about
    one ordinary row in a hundred scores over 0.99. Labels, pairs and triplets teach the distance.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        n_neighbors: The number of nearest rows whose distances count. None means a tenth of the
            stored rows, so that outliers among them do no harm, or 3 if most have labels.
        window_size: The most rows kept.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets
        >>> detector, images = sm.KNNAnomalyDetector(), list(datasets.ImageSegments())
        >>> detector.learn_many([x for x, kind in images if kind != "grass"])
        >>> print(detector.score_many([x for x, kind in images if kind == "grass"]).mean().round(2))
        0.99
    """

    _MUTABLE = WindowModel._MUTABLE | {"n_neighbors", "window_size"}
    _PART = "_scale"
    n_neighbors: int | None

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        n_neighbors: int | None = None,
        window_size: int = 2000,
    ) -> None:
        self._start(locals())
        self._scale = NoveltyScale()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.integer("n_neighbors", options["n_neighbors"], or_none=True)
        checks.integer("window_size", options["window_size"])
        size, neighbors = int(options["window_size"]), tuning.NOVELTY_NEIGHBORS
        self._spec = NeighborSpec(options["learner"].targets, size, neighbors, "uniform", False)

    def learn_one(self, x: Any, y: Any = None) -> None:
        """Store a row as an ordinary one. If it has a target, also learn the distance from it."""
        with self._engine.lock:
            distance = self._remoteness(x)[0]
            self._store(x, None if values.is_gap(y) else y)
            self._scale.note(distance)

    def _remoteness(self, x: Any) -> tuple[float, list[Hashable]]:
        return self._engine.ask(remoteness, x, self.n_neighbors, spec=self._spec)

    def learn_many(self, X: Any, y: Any = None) -> None:
        """Learn from rows, with the same result as one at a time. A target may be None."""
        with self._engine.lock:
            table = self._engine.reader().table(X)
            targets = [None] * len(table) if y is None else arguments.sequence(y, len(table), "y")
            targets = self._engine.read_targets(targets, self._spec, gaps=True)
            with self._engine.within_limit([table]):
                for i, target in enumerate(targets):
                    self.learn_one(table.cells(i), target)

    def score_one(self, x: Any) -> float:
        """Return how novel a row is, from 0 to 1. It is 0 until two rows have been learned."""
        with self._engine.lock:
            distance, unheard_of = self._remoteness(x)
            return self._scale.score(distance, bool(unheard_of))

    def score_many(self, X: Any) -> Any:
        """Score each row: a series for a frame, else an array."""
        with self._engine.lock:
            return frames.series_like(X, arguments.each(self.score_one, frames.rows_of(X), "X"))

    def neighbors_one(self, x: Any) -> list[Neighbor]:
        """Return the stored rows that the score of `x` rests on, nearest first."""
        return self._engine.ask(surroundings, x, self.n_neighbors, spec=self._spec)

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the features of `x`, the oddest first, beside the nearest row's.

        A share is a feature's part in the squared distances that the score rests on.
        """
        from river.utils.pretty import print_table

        with self._engine.lock:
            if not (neighbors := self.neighbors_one(x)):
                return "No rows have been learned yet."
            row, parts = self._engine.ask(explain, x, [neighbor.x for neighbor in neighbors])
            new = self._remoteness(x)[1]
            score = self.score_one(x)
        shares: collections.Counter[Any] = collections.Counter()
        for part in parts:
            shares.update(part)
        names = [name for name in dict.fromkeys([*new, *dict(shares.most_common())]) if name in row]
        total = sum(shares.values()) or 1.0
        columns = [list(map(str, names))]
        for own in row, neighbors[0].x:
            columns.append([spelled(own.get(name, "?"), decimals) for name in names])
        columns.append(["new" if name in new else f"{shares[name] / total:.0%}" for name in names])
        table = print_table(["Name", "Value", "Nearest", "Share"], columns)
        return f"{table}\n\nScore: {spelled(score, decimals)}"
