"""Deciding whether two rows match."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base import checks
from .._encoder import frames
from .._engine.loops import GOAL, KIND, WEIGHT
from .._kernels.state import Floats
from ..learners import measuring
from ..learners.base import Learner
from ..learners.model import LearnerModel
from . import records
from .calibration import MatchCalibration, sigmoid
from .comparisons import Comparisons


class PairClassifier(LearnerModel, saved_as="PairClassifier"):
    """Tells matches from non-matches, and learns both the distance and where the line is.

    Rows may be raw records. A field of text, such as a name or a title, is compared in several
    ways, and the learner gets those comparisons in its place.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        threshold: The probability above which `predict_pair` says True.

    Examples:
        >>> import itertools, streamml as sm
        >>> from river import datasets, metrics
        >>> model, auc = sm.PairClassifier(), metrics.ROCAUC()
        >>> for (a, kind), (b, other) in itertools.pairwise(datasets.ImageSegments()):
        ...     auc.update(kind == other, model.predict_proba_pair(a, b))
        ...     model.learn_pair(a, b, similar=kind == other)
        >>> print(round(auc.get(), 2))
        0.89
    """

    _MUTABLE = LearnerModel._MUTABLE | {"threshold"}
    _PART = "_calibration"
    threshold: float

    def __init__(self, learner: Learner | None = None, *, threshold: float = 0.5) -> None:
        self._start(locals())
        self._calibration = MatchCalibration()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.real("threshold", options["threshold"], 0, 1)

    def _reader(self, will_learn: bool = True) -> records.RecordReader:
        return records.RecordReader(self._engine.bound(), will_learn)

    def _note(self, feedback: Floats, compared: Sequence[Comparisons]) -> None:
        """Enter pairs that were just learned, with the distances that they had before."""
        verdicts, distances = feedback[:, KIND].astype(int), np.sqrt(feedback[:, GOAL])
        self._calibration.update(verdicts, distances, feedback[:, WEIGHT], compared)
        self._calibration.renew(self._distances_now)

    def _distances_now(self, verdict: int) -> Floats:
        """Return the distances that the latest pairs of a verdict have now, newest first."""
        return self._engine.bound().metric.pair_distances(verdict)

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn whether two rows match. A known `distance` teaches the learner alone."""
        with self._engine.lock:
            (a, b), compared = self._reader().read(a, b)
            super().learn_pair(a, b, similar, distance=distance, w=w)
            if distance is None and self._engine.feedback[0, WEIGHT]:
                self._note(self._engine.feedback, [compared])

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn whether the corresponding rows of `A` and `B` match, as one at a time."""
        with self._engine.lock:
            (A, B), compared = self._reader().read_many({"A": A, "B": B})
            if distance is not None:
                return super().learn_pairs(A, B, similar, distance=distance, w=w)
            tables, feedback = self._read_pairs(A, B, similar, None, w)
            live = np.flatnonzero(feedback[:, WEIGHT])
            self._engine.bound().encoder.check_first_rows(tables)
            with self._engine.within_limit(tables):
                while len(live):  # the calibration keeps up, also should this be interrupted
                    block, live = np.split(live, [self._calibration.until_renewal])
                    told = feedback[block]
                    self._engine.learn_tables([table.take(block) for table in tables], told)
                    self._note(told, [compared[i] for i in block] if compared else [])

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Teach the learner that `anchor` is nearer to `positive` than to `negative`."""
        with self._engine.lock:
            super().learn_triplet(*self._reader().read(anchor, positive, negative)[0], w=w)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from the triplets of corresponding anchors, positives and negatives."""
        with self._engine.lock:
            members = self._reader().read_many({"A": A, "P": P, "N": N})[0]
            super().learn_triplets(*members, w=w)

    def _is_baseless(self, score: float, compared: Comparisons, a: Any, b: Any) -> bool:
        """Tell whether a pair would match although no field has a value on both sides."""
        if score <= 0 or compared:
            return False
        has_zeros = self._engine.bound().encoder.is_sparse and not self._reader().texts
        return not has_zeros and records.have_nothing_in_common(a, b)

    def _scores(self, A: Any, B: Any) -> Floats:
        """Return log odds. Rows that have no field in common are at most as likely as not."""
        with self._engine.lock:
            rows, compared = self._reader(will_learn=False).read_many({"A": A, "B": B})
            distances, are_blank = self._engine.ask(measuring.distances, *rows)
            scores = self._calibration.scores(distances, compared)
            if compared:  # they were read one by one
                pairs = zip(scores, compared, frames.rows_of(A), frames.rows_of(B), strict=True)
                are_blank = np.array([self._is_baseless(*pair) for pair in pairs])
            return np.where(are_blank, np.minimum(scores, 0), scores)

    def predict_proba_pair(self, a: Any, b: Any) -> dict[bool, float]:
        """Return the probabilities of no match and of a match, keyed False and True."""
        with self._engine.lock:
            rows, compared = self._reader(will_learn=False).read(a, b)
            distance = np.array([self.learner.distance(*rows)])
            score = self._calibration.scores(distance, [compared])[0]
            if self._is_baseless(score, compared, a, b):
                score = 0.0
        return {False: 1 - (match := float(sigmoid(score))), True: match}

    def predict_pair(self, a: Any, b: Any) -> bool:
        """Tell whether two rows match."""
        return self.predict_proba_pair(a, b)[True] > self.threshold

    def predict_proba_pairs(self, A: Any, B: Any) -> Any:
        """Return those probabilities for the corresponding rows of `A` and `B`.

        The result has a column for False and one for True. It is a frame if `A` is, else an array.
        """
        match = sigmoid(self._scores(A, B))
        return frames.table_like(A, np.column_stack([1 - match, match]), [False, True])

    def predict_pairs(self, A: Any, B: Any) -> Any:
        """Tell which corresponding rows match: a series for a frame, else an array."""
        return frames.series_like(A, sigmoid(self._scores(A, B)) > self.threshold)

    def most_uncertain(self, A: Any, B: Any, n: int) -> list[int]:
        """Return the positions of the `n` pairs that are most worth asking about, in that order.

        They are those whose probability is nearest to `threshold`.
        """
        checks.integer("n", n, 0)
        line = np.clip(self.threshold, 1e-9, 1 - 1e-9)
        gaps = np.abs(self._scores(A, B) - np.log(line / (1 - line)))
        return list(np.argsort(gaps, kind="stable")[:n].tolist())

    def explain_pair(self, a: Any, b: Any) -> dict[Hashable, float]:
        """Return how much each field counts against a match, largest first.

        The amounts are log odds. They add up to how far the pair falls short of two equal rows.
        """
        with self._engine.lock:
            (a, b), compared = self._reader(will_learn=False).read(a, b)
            other = self._engine.bound().encoder.reader().row(b, "b")
            parts = self._engine.ask(measuring.explain, a, [other])[1][0]
            distance = np.array([self.learner.distance(a, b)])
            _, names, (costs,) = self._calibration.costs(distance, [compared])
        total = sum(parts.values()) or 1.0
        amounts = [(name, costs[0] * part / total) for name, part in parts.items()]
        found: dict[Hashable, float] = {}
        for name, amount in *amounts, *zip(names, costs[1:], strict=True):
            field = records.field_of(name)
            found[field] = found.get(field, 0.0) + float(amount)
        return dict(sorted(found.items(), key=lambda item: -item[1]))
