"""Scoring how novel a row is, while the distances keep changing."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from river import base

from .._base import checks
from .._base.component import Component, part
from .._encoder import arguments, frames, unfamiliar
from .._encoder.columns import Cells
from .._encoder.encoder import TooManyFeaturesError
from .._encoder.events import Encoded
from .._encoder.unfamiliar import Reading, Sightings
from .._encoder.values import is_gap
from .._engine.components import Components
from .._kernels.state import Floats
from .._memory import novelty
from .._memory.memory import EVERY_ROW, Neighbor, NeighborSpec
from .._memory.novelty import Oddness, Ranks
from ..learners import measuring
from ..learners.base import Learner
from ..learners.model import WindowModel
from . import debugging


class _History(Component):
    """What a detector keeps beside its learner."""

    ranks: Ranks = part(Ranks)
    sightings: Sightings = part(Sightings)


class _Findings(NamedTuple):
    """All that is found out about one row."""

    reading: Reading
    digest: int  # by which the row is known when it comes again
    vector: Floats  # that was searched for
    oddness: Oddness


class KNNAnomalyDetector(WindowModel, base.AnomalyDetector, saved_as="KNNAnomalyDetector"):
    """Scores a row by its distance from the nearest stored rows.

    A score is the share of recent rows that were less odd, so about one ordinary row in a hundred
    scores over 0.99. A first gap, a new category, a word among numbers and a jump in a rising
    number are odd too. Labels, pairs and triplets teach the distance.

    A row that is scored and not learned joins the recent rows some 250 rows later. So scores keep
    their meaning inside River's filters, which withhold the rows that they flag.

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
        >>> grass = [x for x, kind in images if kind == "grass"]
        >>> print(detector.score_many(grass[:200]).mean().round(2))
        0.99
    """

    _MUTABLE = WindowModel._MUTABLE | {"n_neighbors", "window_size"}
    _PART = "_history"
    n_neighbors: int | None

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        n_neighbors: int | None = None,
        window_size: int = 2000,
    ) -> None:
        self._start(locals())
        self._history = _History()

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

    # Learning.

    def learn_one(self, x: Any, y: Any = None, w: float = 1.0) -> None:
        """Store a row as an ordinary one. If it has a target, also learn the distance from it.

        `w` weighs what the target teaches. A stored row counts once, and `w=0` skips the row.
        """
        w = arguments.weight(w)
        with self._engine.lock:
            self._learn(x, None if is_gap(y) else y, w)

    def _learn(self, x: Any, y: Any, w: float, given: Any = None) -> None:
        if not w:
            self._store(x, y, w)  # which checks the row, and does no more
            return
        findings = self._examine(x)
        kinds_before = self._engine.bound().encoder.schema.kinds
        self._store(x, y, w, given)
        kinds = self._engine.bound().encoder.schema.kinds
        new_features = [] if kinds is kinds_before else _changed(kinds_before, kinds)
        self._history.ranks.note_learned(findings.oddness, findings.digest)
        self._history.sightings.note(findings.reading, new_features)

    def learn_many(self, X: Any, y: Any = None, w: Any = 1.0) -> None:
        """Learn from rows, with the same result as one at a time. A target may be None."""
        with self._engine.lock:
            arguments.check_order(X, y=y, w=w)
            table = self._engine.reader().table(X)
            targets = [None] * len(table) if y is None else arguments.sequence(y, len(table), "y")
            targets = self._engine.settled().memory.read_targets(targets, self._spec, gaps=True)
            weights = arguments.per_row(arguments.weight, w, len(table), "w").tolist()
            before = self._history.copy()
            try:
                with self._engine.within_limit([table]):
                    for i, given in enumerate(frames.rows_of(X)):
                        self._learn(table.cells(i), targets[i], weights[i], given)
            except TooManyFeaturesError:  # for which the learner has gone back too
                self._history = before
                raise

    def forget_one(self, x: Any) -> int:
        """Erase the stored samples that were given as `x`, and return how many there were.

        No copy or hash of the row stays, but what it taught the metric does.
        """
        with self._engine.lock:
            erased = super().forget_one(x)
            parts = self._engine.settled()
            with warnings.catch_warnings(action="ignore"):  # it is no query, whatever it lacks
                cells = parts.encoder.read_erased(x)
            remaining = novelty.latest_rows(parts.memory, parts.memory.count)
            self._history.sightings.erase(cells, remaining, parts.encoder.schema.kinds)
            self._history.ranks.erase_digests()
            return erased

    # Scoring.

    def score_one(self, x: Any) -> float:
        """Return how novel a row is, from 0 to 1. It is 0 until two rows have been learned.

        The row will count among the recent ones. Scoring it again at once changes nothing.
        """
        with self._engine.lock:
            findings = self._examine(x)
            ranks = self._history.ranks
            ranks.note_scored(findings.oddness, findings.digest)
            return ranks.score(findings.oddness)

    def score_many(self, X: Any) -> Any:
        """Score each row, as one at a time: a series for a frame, else an array."""
        with self._engine.lock:
            self._catch_up()
            before = self._history.ranks.copy()
            try:
                scores = arguments.each(self.score_one, frames.rows_of(X), "X")
            except BaseException:
                self._history.ranks = before
                raise
        return frames.series_like(X, scores)

    def neighbors_one(self, x: Any) -> list[Neighbor]:
        """Return the stored rows that the score of `x` rests on, nearest first."""
        with self._engine.lock:
            return self._neighbors(self._examine(x))

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the features of `x`, the oddest first, beside the nearest row's.

        A share is a feature's part in the squared distances that the score rests on. The row does
        not count as scored.
        """
        with self._engine.lock:
            findings = self._examine(x)
            neighbors = self._neighbors(findings)
            if not neighbors:
                return "No rows have been learned yet."
            cells, signs = findings.reading
            parts = self._engine.serving(self._spec)
            # As it was searched for, or a clock that has only moved on would get a share.
            searched = Encoded(findings.vector, parts.encoder.encode_cells(cells).document)
            others = [parts.encoder.encode_cells(neighbor.x) for neighbor in neighbors]
            chance = self._history.sightings.chance
            report = debugging.NoveltyReport(
                explanation=measuring.Explanation(cells, parts.metric.parts(searched, others)),
                nearest=neighbors[0],
                signs={name: debugging.Sign(s, chance(name, s)) for name, s in signs.items()},
                score=self._history.ranks.score(findings.oddness),
            )
        return debugging.novelty_text(report, decimals)

    # Examining a row. Hold the lock.

    def _examine(self, x: Any) -> _Findings:
        """Read a row, and search all the stored rows for it."""
        self._catch_up()
        parts = self._engine.serving(self._spec)
        encoder = parts.encoder
        ranks = self._history.ranks
        sightings = self._history.sightings

        cells, signs = unfamiliar.read(encoder, x)
        row = encoder.encode_cells(cells)
        digest = _digest(cells, row)
        vector = row.vector
        if encoder.has_clocks:
            latest = novelty.latest_vectors(parts.memory, unfamiliar.RISES_FROM_ROWS)
            rows_since = ranks.unlearned if ranks.is_latest(digest) else ranks.unlearned + 1
            vector, jumped = unfamiliar.without_rises(encoder, vector, latest, rows_since)
            signs |= dict.fromkeys(jumped, unfamiliar.JUMP)
        new = sightings.new_categories(cells) + unfamiliar.no_longer_constant(encoder, row.vector)
        signs = dict.fromkeys(new, unfamiliar.NEW) | signs

        _search(parts, Encoded(vector, row.document))
        distance = novelty.remoteness(parts.memory, self.n_neighbors)
        chance = min((sightings.chance(*sign) for sign in signs.items()), default=1.0)
        return _Findings(Reading(cells, signs), digest, vector, Oddness(distance, chance))

    def _neighbors(self, findings: _Findings) -> list[Neighbor]:
        """Return the neighbours of the row that was last examined."""
        memory = self._engine.serving(self._spec).memory
        count = novelty.neighbors_that_count(memory, self.n_neighbors)
        return memory.nearest(findings.vector, count)

    def _catch_up(self) -> None:
        """Make a history of the stored rows, if they were learned without one.

        That is so for a learner that was taught or merged before the detector got it.
        """
        if self._history.sightings.rows_seen:
            return
        parts = self._engine.serving(self._spec)
        if not parts.memory.count:
            return
        history = self._history.copy()
        for cells in novelty.latest_rows(parts.memory, parts.memory.count):
            new = dict.fromkeys(history.sightings.new_categories(cells), unfamiliar.NEW)
            missing = dict.fromkeys(unfamiliar.missing(parts.encoder, cells), unfamiliar.MISSING)
            history.sightings.note(Reading(cells, new | missing), [])
        if not history.ranks.count and parts.memory.count > 1:
            for cells in novelty.latest_rows(parts.memory, novelty.RANKED_ROWS):
                _search(parts, parts.encoder.encode_cells(cells))
                distance = novelty.remoteness(parts.memory, self.n_neighbors, is_stored=True)
                history.ranks.enter(Oddness(distance, chance=1.0))
        self._history = history


def _search(parts: Components, row: Encoded) -> None:
    """Search all the stored rows for one. The memory keeps the result."""
    parts.metric.put_query(row.document)
    parts.search(row.vector, EVERY_ROW)


def _digest(cells: Cells, row: Encoded) -> int:
    """Return a hash of a row, whatever the order of its keys."""
    categories = sorted(unfamiliar.value_keys(cells).values())
    terms = sorted(map(repr, row.document.items()))
    return unfamiliar.hashed(row.vector.tobytes() + repr((categories, terms)).encode())


def _changed(before: Mapping[Hashable, str], after: Mapping[Hashable, str]) -> list[Hashable]:
    """Return the features that are new, or of another kind."""
    return [name for name, kind in after.items() if before.get(name) != kind]
