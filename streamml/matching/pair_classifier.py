"""Deciding whether two rows match."""

import contextlib
import copy
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base import checks
from .._base.tuned import Tuned
from .._encoder import frames
from .._encoder.columns import Cells
from .._encoder.encoder import TooManyFeaturesError
from .._encoder.tables import Table
from .._engine.loops import GOAL, KIND, WEIGHT
from .._kernels.state import DISSIMILAR, SIMILAR, Floats
from ..learners import measuring
from ..learners.base import Learner
from . import records, samples
from .base import RecordClassifier
from .calibration import MatchCalibration
from .comparisons import Comparisons, as_matrix, field_of, names_in
from .curve import Curve, first_curve, sigmoid
from .fields import fields_of
from .random_pairs import MATCHES_KEPT

# Before any label, this share of the pairs of random rows count as matches; a guess.
FIRST_MATCH_SHARE: Tuned[float] = 0.2
_DEFAULT_THRESHOLD = 0.5


class PairClassifier(RecordClassifier, saved_as="PairClassifier"):
    """Tells matches from non-matches, and learns both the distance and where the line is.

    It is a River classifier of samples `{"a": row, "b": row}`, whose label is True for a match.
    Rows may be raw records. A field of text, such as a name or a title, is compared in several
    ways, and the learner gets those comparisons in its place. A logistic curve on the distance and
    the comparisons gives the probability.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        threshold: The probability above which a pair is predicted to match.
        false_positive_rate: In place of `threshold`, the share of the non-matches that may be
            predicted to match. The line then follows the latest non-matches.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> pairs = sm.iter_pairs(datasets.ImageSegments(), seed=0)
        >>> score = evaluate.progressive_val_score(pairs, sm.PairClassifier(), metrics.Accuracy())
        >>> round(score.get(), 2)
        0.82
    """

    _MUTABLE = RecordClassifier._MUTABLE | {"threshold", "false_positive_rate"}
    _PART = "_calibration"
    threshold: float
    false_positive_rate: float | None

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        threshold: float = _DEFAULT_THRESHOLD,
        false_positive_rate: float | None = None,
    ) -> None:
        self._start(locals())
        self._calibration = MatchCalibration()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.real("threshold", options["threshold"], 0, 1)
        if options["false_positive_rate"] is None:
            return
        checks.real("false_positive_rate", options["false_positive_rate"], 1e-12, 1)
        if options["threshold"] != _DEFAULT_THRESHOLD:
            raise ValueError("give either threshold= or false_positive_rate=, not both")

    def _reader(self, will_learn: bool = True) -> records.RecordReader:
        return records.RecordReader(self._engine.bound(), will_learn)

    # River's calls.

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn whether the rows of `{"a": row, "b": row}` match."""
        a, b = samples.rows_of(x, samples.PAIR)
        self.learn_pair(a, b, samples.label(y), w=w)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Return the probabilities of no match and of a match, keyed False and True."""
        return self.predict_proba_pair(*samples.rows_of(x, samples.PAIR))

    def predict_one(self, x: Any, **kwargs: Any) -> bool:
        """Tell whether the rows of `{"a": row, "b": row}` match."""
        return self.predict_pair(*samples.rows_of(x, samples.PAIR))

    # Learning.

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn whether two rows match. A known `distance` teaches the learner alone."""
        with self._engine.lock:
            (first, second), compared = self._reader().read(a, b)
            self.learner.learn_pair(first, second, similar, distance=distance, w=w)
            feedback = self._engine.feedback
            if distance is None and feedback[0, WEIGHT]:
                self._calibrate(feedback, [compared], lambda _: (a, b))

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn whether the corresponding rows of `A` and `B` match, as one at a time."""
        if distance is not None:
            super().learn_pairs(A, B, similar, distance=distance, w=w)
            return
        with self._engine.lock:
            (firsts, seconds), compared = self._reader().read_many({"A": A, "B": B})
            tables, feedback = self._read_pairs(firsts, seconds, similar, None, w)
            self._engine.bound().encoder.check_first_rows(tables)
            sources: Sequence[Any] = tables
            if compared and self._calibration.stand_ins.is_collecting:  # the tables lack the text
                sources = [frames.rows_of(A), frames.rows_of(B)]

            waiting = np.flatnonzero(feedback[:, WEIGHT])
            with self._within_limit(tables):
                while len(waiting):  # the calibration keeps up, also should this be interrupted
                    block, waiting = np.split(waiting, [self._calibration.until_renewal])
                    told = feedback[block]
                    self._engine.learn_tables([table.take(block) for table in tables], told)
                    own = [compared[i] for i in block] if compared else []
                    self._calibrate(told, own, _row_getter(sources, block))

    @contextlib.contextmanager
    def _within_limit(self, tables: Sequence[Table]) -> Iterator[None]:
        """Undo the calibration's part too, should a mini-batch pass the limit on features."""
        may_fail = self._engine.bound().encoder.may_pass_limit(tables)
        before = copy.deepcopy(self._calibration) if may_fail else self._calibration
        try:
            with self._engine.within_limit(tables):
                yield
        except TooManyFeaturesError:
            self._calibration = before
            raise

    def _calibrate(
        self,
        feedback: Floats,
        compared: Sequence[Comparisons],
        rows_at: Callable[[int], Sequence[Any]],
    ) -> None:
        """Enter pairs that were just learned, with the distances that they had before."""
        calibration = self._calibration
        verdicts = feedback[:, KIND].astype(int)
        calibration.update(verdicts, np.sqrt(feedback[:, GOAL]), feedback[:, WEIGHT], compared)
        calibration.pairs.renew(self._engine.bound().metric.pair_distances)
        if not calibration.stand_ins.is_collecting:
            return

        latest_matches = np.flatnonzero(verdicts == SIMILAR)[-MATCHES_KEPT:]
        self._keep_matches([rows_at(i) for i in latest_matches.tolist()])
        if calibration.review_stand_ins():
            with warnings.catch_warnings(action="ignore"):  # these are not the user's queries
                self._measure_random_pairs()

    def _keep_matches(self, matches: Sequence[Sequence[Any]]) -> None:
        kinds = self._reader().kinds
        encoder = self._engine.bound().encoder

        def cells(row: Any) -> Cells:
            record = fields_of(row)
            return kinds.cells(encoder.reader().row(row) if record is None else record)

        for a, b in matches:
            with contextlib.suppress(TypeError, ValueError):  # a field that the learner never got
                self._calibration.stand_ins.keep([(cells(a), cells(b))])

    def _measure_random_pairs(self) -> None:
        stand_ins = self._calibration.stand_ins
        reader = self._reader(will_learn=False)
        try:
            pairs = [reader.compare(pair) for pair in stand_ins.draw()]
            if not pairs:
                return
            firsts = [pair.rows[0] for pair in pairs]
            seconds = [pair.rows[1] for pair in pairs]
            distances = self.learner.distances(firsts, seconds)
        except (TypeError, ValueError):  # a field has changed its kind since they were kept
            stand_ins.drop_rows()
            return
        stand_ins.record(distances, [pair.compared for pair in pairs])

    def forget_one(self, x: Any) -> int:
        """Erase a row, whichever member of a pair it was.

        No copy of its values stays, but what it taught the metric and the probabilities does.

        Returns:
            The number of the learner's labelled samples that were this row.
        """
        with self._engine.lock:
            count = super().forget_one(x)
            self._calibration.stand_ins.drop_rows()  # all, so that no other spelling of it stays
            return count

    # Scoring.

    def _curve(self, compared: Sequence[Comparisons]) -> Curve:
        return self._calibration.curve() or first_curve(names_in(compared), self._first_line())

    def _first_line(self) -> float | None:
        """Guess from the learner how far apart matches may be. None if it knows nothing yet."""
        metric = self._engine.bound().metric
        if not metric.encoder.has_features:
            return 1.0 if metric.has_given_prior else None
        near = metric.pair_distances(SIMILAR)
        far = metric.pair_distances(DISSIMILAR)
        if len(near) and len(far):
            return float(np.median(near) + np.median(far)) / 2 or 1.0
        unrelated = metric.unrelated_distances()
        unrelated = unrelated[unrelated > 0]
        return float(np.quantile(unrelated, FIRST_MATCH_SHARE)) if len(unrelated) else 1.0

    def _curve_scores(self, distances: Floats, compared: Sequence[Comparisons]) -> Floats:
        curve = self._curve(compared)
        return curve.scores(distances, as_matrix(curve.names, compared, len(distances)))

    def _is_baseless(self, compared: Comparisons, a: Any, b: Any) -> bool:
        """Tell whether no field has a value on both sides."""
        if compared:
            return False
        has_zeros = self._engine.bound().encoder.is_sparse and not self._reader().kinds.texts
        return not has_zeros and records.have_no_value_in_common(a, b)

    def _blank_score(self) -> float:
        """Return the most log odds of rows that have no value in common, and so never match."""
        if self.false_positive_rate is None:
            return 0.0
        return min(0.0, self._line())

    def _score(self, a: Any, b: Any) -> float:
        """Return the log odds of a match. Hold the lock."""
        rows, compared = self._reader(will_learn=False).read(a, b)
        distances = np.array([self.learner.distance(*rows)])
        score = float(self._curve_scores(distances, [compared])[0])
        most = self._blank_score()
        return most if score > most and self._is_baseless(compared, a, b) else score

    def _scores(self, A: Any, B: Any) -> Floats:
        """Do that for corresponding rows."""
        members, compared = self._reader(will_learn=False).read_many({"A": A, "B": B})
        distances, are_blank = self._engine.ask(measuring.distances, *members)
        scores = self._curve_scores(distances, compared)
        most = self._blank_score()
        if compared:  # they were read one by one
            firsts = frames.rows_of(A)
            seconds = frames.rows_of(B)
            are_blank = np.zeros(len(scores), bool)
            for i in np.flatnonzero(scores > most).tolist():
                are_blank[i] = self._is_baseless(compared[i], firsts[i], seconds[i])
        return np.where(are_blank, np.minimum(scores, most), scores)

    def _line(self) -> float:
        """Return the log odds above which a pair matches."""
        if self.false_positive_rate is not None:
            return self._calibration.line(float(self.false_positive_rate))
        threshold = min(max(self.threshold, 1e-9), 1 - 1e-9)
        return math.log(threshold / (1 - threshold))

    def _are_matches(self, scores: Any) -> Any:
        if self.false_positive_rate is None:
            return sigmoid(scores) > self.threshold
        return scores > self._line()  # in log odds, since probabilities round to 0 and 1

    # Predicting.

    def predict_proba_pair(self, a: Any, b: Any) -> dict[bool, float]:
        """Return the probabilities of no match and of a match, keyed False and True."""
        with self._engine.lock:
            match = float(sigmoid(self._score(a, b)))
        return {False: 1 - match, True: match}

    def predict_pair(self, a: Any, b: Any) -> bool:
        """Tell whether two rows match."""
        with self._engine.lock:
            return bool(self._are_matches(self._score(a, b)))

    def predict_proba_pairs(self, A: Any, B: Any) -> Any:
        """Return those probabilities for the corresponding rows of `A` and `B`.

        The result has a column for False and one for True. It is a frame if `A` is, else an array.
        """
        with self._engine.lock:
            match = sigmoid(self._scores(A, B))
        return frames.table_like(A, np.column_stack([1 - match, match]), [False, True])

    def predict_pairs(self, A: Any, B: Any) -> Any:
        """Tell which corresponding rows match: a series for a frame, else an array."""
        with self._engine.lock:
            return frames.series_like(A, self._are_matches(self._scores(A, B)))

    def most_uncertain(self, A: Any, B: Any, n: int) -> list[int]:
        """Return the positions of the `n` pairs that are most worth asking about, in that order.

        They are those whose probability is nearest to the threshold.
        """
        checks.integer("n", n, 0)
        with self._engine.lock:
            gaps = np.abs(self._scores(A, B) - self._line())
        return list(np.argsort(gaps, kind="stable")[:n].tolist())

    def explain_pair(self, a: Any, b: Any) -> dict[Hashable, float]:
        """Return how much each field counts against a match, largest first.

        The amounts are log odds. They add up to how far the pair falls short of two equal rows.
        """
        with self._engine.lock:
            (first, second), compared = self._reader(will_learn=False).read(a, b)
            cells = self._engine.bound().encoder.reader().row(second, "b")
            (squares,) = self._engine.ask(measuring.explain, first, [cells]).parts
            distances = np.array([self.learner.distance(first, second)])
            curve = self._curve([compared])
        costs = curve.costs(distances, as_matrix(curve.names, [compared], 1))[:, 0]

        # The distance's cost is split as its square is.
        total = sum(squares.values()) or 1.0
        amounts = [(name, costs[0] * square / total) for name, square in squares.items()]
        amounts += zip(curve.names, costs[1:], strict=True)
        by_field: dict[Hashable, float] = {}
        for name, amount in amounts:
            field = field_of(name)
            by_field[field] = by_field.get(field, 0.0) + float(amount)
        return dict(sorted(by_field.items(), key=lambda item: -item[1]))


def _row_getter(sources: Sequence[Any], block: Any) -> Callable[[int], list[Any]]:
    """Make the function that returns the rows of a block's i-th pair, from tables or lists."""

    def rows_at(i: int) -> list[Any]:
        row = int(block[i])
        return [each.cells(row) if isinstance(each, Table) else each[row] for each in sources]

    return rows_at
