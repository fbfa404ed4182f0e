"""Deciding whether two rows match."""

from typing import Any

from .._base import checks
from .._base.component import require_keys
from .._input import arguments, values
from .._input.columns import Cells
from .._kernels.state import SIMILAR
from .._prediction.calibration import MatchCalibration
from ..learners.base import Learner
from ..learners.model import LearnerModel


def _as_row(cells: Cells) -> dict[Any, Any]:
    """Mark the categories of a row that was read, so that it reads the same a second time."""
    return {name: values.Category(v) if isinstance(v, str) else v for name, v in cells.items()}


class PairClassifier(LearnerModel, saved_as="PairClassifier"):
    """Tells matches from non-matches, and learns both the distance and where the line is.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        threshold: The probability above which `predict_pair` says True.

    Examples:
        >>> import streamml as sm
        >>> model = sm.PairClassifier()
        >>> for i in range(1000):
        ...     a = {"height": 150 + i % 40, "visits": i * 37 % 100}
        ...     gap = 0 if i % 10 == 0 else 5 + i % 17
        ...     b = {"height": a["height"] + gap, "visits": i * 59 % 100}
        ...     model.learn_pair(a, b, similar=gap == 0)
        >>> model.predict_pair({"height": 170, "visits": 3}, {"height": 170, "visits": 80})
        True
    """

    _MUTABLE = LearnerModel._MUTABLE | {"threshold"}
    _OWN = LearnerModel._OWN | {"_calibration"}
    threshold: float

    def __init__(self, learner: Learner | None = None, *, threshold: float = 0.5) -> None:
        self._start(learner, threshold=threshold)
        self._calibration = MatchCalibration()

    def _configure(self, options: dict[str, Any]) -> None:
        checks.real("threshold", options["threshold"], 0, 1)

    def _learned(self) -> dict[str, Any]:
        return {"calibration": self._calibration.saved()}

    def _restore(self, learned: dict[str, Any]) -> None:
        require_keys(learned, ["calibration"], "the matcher")
        self._calibration.restore(learned["calibration"], {})

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn whether two rows match. A known `distance` teaches the learner alone."""
        with self._engine.lock:
            before = self.learner.distance(a, b)
            super().learn_pair(a, b, similar, distance=distance, w=w)
            if distance is None and (weight := values.weight(w)):
                self._calibration.update(before, values.similar(similar), weight)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn whether the corresponding rows of `A` and `B` match, as one at a time."""
        if distance is not None:
            return super().learn_pairs(A, B, similar, distance=distance, w=w)
        with self._engine.lock:
            tables, feedback = self._engine.read_constraints({"A": A, "B": B}, SIMILAR, w)
            verdicts = arguments.per_row(values.similar, similar, len(feedback), "similar")
            self._engine.check_first_rows(tables)
            for i, (verdict, weight) in enumerate(zip(verdicts, feedback[:, 2], strict=True)):
                a, b = (_as_row(table.cells(i)) for table in tables)
                self.learn_pair(a, b, bool(verdict), w=weight)

    def predict_proba_pair(self, a: Any, b: Any) -> dict[bool, float]:
        """Return the probabilities of no match and of a match, keyed False and True."""
        with self._engine.lock:
            match = self._calibration.probability(self.learner.distance(a, b))
        return {False: 1 - match, True: match}

    def predict_pair(self, a: Any, b: Any) -> bool:
        """Tell whether two rows match."""
        return self.predict_proba_pair(a, b)[True] > self.threshold
