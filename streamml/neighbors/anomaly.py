"""Scoring how novel a row is, while the distances keep changing."""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from river import base

from .._base import checks
from .._encoder import arguments, frames
from .._encoder.values import is_gap
from .._engine.components import Components
from .._kernels.state import Floats
from .._memory import novelty
from .._memory.memory import EVERY_ROW, Neighbor, NeighborSpec
from ..learners import measuring
from ..learners.base import Learner
from ..learners.model import WindowModel
from . import debugging


class _Oddness(NamedTuple):
    """What a score rests on."""

    distance: float  # NaN if no row is stored
    unfamiliar: list[Hashable]  # the features whose values are new in kind


def _search(parts: Components, x: Any) -> Floats:
    """Search all the stored rows for one, and return the vector that was searched for."""
    row = parts.memory.without_clock_advance(parts.read_query(x))
    parts.search(row, EVERY_ROW)
    return row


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
        self._scale = novelty.NoveltyScale()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.integer("n_neighbors", options["n_neighbors"], or_none=True)
        checks.window_size(options["window_size"])
        self._spec = NeighborSpec(
            targets=options["learner"].targets,
            window_size=int(options["window_size"]),
            neighbors=novelty.NOVELTY_NEIGHBORS,
            weighting="uniform",
            managed=False,
        )

    def learn_one(self, x: Any, y: Any = None, w: float = 1.0) -> None:
        """Store a row as an ordinary one. If it has a target, also learn the distance from it."""
        with self._engine.lock:
            distance = self._oddness(x).distance
            self._store(x, None if is_gap(y) else y, w)
            if arguments.weight(w):
                self._scale.note(distance)

    def _oddness(self, x: Any) -> _Oddness:
        """Measure a row. Hold the lock."""
        parts = self._engine.serving(self._spec)
        row = _search(parts, x)
        distance = parts.memory.remoteness(self.n_neighbors)
        if math.isnan(distance):
            return _Oddness(distance, [])
        return _Oddness(distance, parts.encoder.unfamiliar(row))

    def learn_many(self, X: Any, y: Any = None, w: Any = 1.0) -> None:
        """Learn from rows, with the same result as one at a time. A target may be None."""
        with self._engine.lock:
            arguments.check_order(X, y=y)
            table = self._engine.reader().table(X)
            targets = [None] * len(table) if y is None else arguments.sequence(y, len(table), "y")
            targets = self._engine.settled().memory.read_targets(targets, self._spec, gaps=True)
            weights = arguments.per_row(arguments.weight, w, len(table), "w").tolist()
            with self._engine.within_limit([table]):
                for i, target in enumerate(targets):
                    self.learn_one(table.cells(i), target, weights[i])

    def score_one(self, x: Any) -> float:
        """Return how novel a row is, from 0 to 1. It is 0 until two rows have been learned."""
        with self._engine.lock:
            oddness = self._oddness(x)
            return self._scale.score(oddness.distance, bool(oddness.unfamiliar))

    def score_many(self, X: Any) -> Any:
        """Score each row: a series for a frame, else an array."""
        with self._engine.lock:
            return frames.series_like(X, arguments.each(self.score_one, frames.rows_of(X), "X"))

    def neighbors_one(self, x: Any) -> list[Neighbor]:
        """Return the stored rows that the score of `x` rests on, nearest first."""
        with self._engine.lock:
            parts = self._engine.serving(self._spec)
            return parts.memory.surroundings(_search(parts, x), self.n_neighbors)

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the features of `x`, the oddest first, beside the nearest row's.

        A share is a feature's part in the squared distances that the score rests on.
        """
        with self._engine.lock:
            neighbors = self.neighbors_one(x)
            if not neighbors:
                return "No rows have been learned yet."
            report = debugging.NoveltyReport(
                explanation=self._engine.ask(measuring.explain, x, [each.x for each in neighbors]),
                nearest=neighbors[0],
                unfamiliar=self._oddness(x).unfamiliar,
                score=self.score_one(x),
            )
        return debugging.novelty_text(report, decimals)
