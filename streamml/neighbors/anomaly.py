"""Scoring how novel a row is."""

import collections
from collections.abc import Hashable
from typing import Any

from river import base

from .. import _tuning as tuning
from .._base import checks
from .._engine.measuring import explain
from .._engine.queries import Neighbor
from .._input import arguments, frames, values
from .._vote.voters import NeighborSpec
from ..learners.base import Learner
from ..learners.model import WindowModel
from .base import spelled
from .novelty import NoveltyScale, remoteness, surroundings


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
        >>> detector = sm.KNNAnomalyDetector()
        >>> for i in range(200):
        ...     detector.learn_one({"heat": 20 + i * 37 % 101 / 20, "door": "shut"})
        >>> detector.score_one({"heat": 22, "door": "shut"}) < 0.9
        True
        >>> detector.score_one({"heat": 22, "door": "open"}) > 0.99
        True
    """

    _MUTABLE = WindowModel._MUTABLE | {"n_neighbors", "window_size"}
    _OWN = WindowModel._OWN | {"_scale"}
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
        if options["n_neighbors"] is not None:
            checks.integer("n_neighbors", options["n_neighbors"])
        checks.integer("window_size", options["window_size"])
        size, neighbors = int(options["window_size"]), tuning.NOVELTY_NEIGHBORS
        self._spec = NeighborSpec(options["learner"].targets, size, neighbors, "uniform", False)

    def _learned(self) -> dict[str, Any]:
        return self._scale.saved()

    def _restore(self, learned: dict[str, Any]) -> None:
        self._scale.restore(learned, {})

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
