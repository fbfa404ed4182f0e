"""Deciding whether two rows match."""

from typing import Any

from . import _features, _options, _values
from ._calibration import Calibration
from ._host import Host
from ._kernels.state import SIMILAR
from ._schema import Cells
from ._stream import deferred_interrupt
from .learners.base import Learner


def _as_row(cells: Cells) -> dict[Any, Any]:
    """Mark the categories of a row that was read, so that it reads the same a second time."""
    return {name: _values.Category(v) if isinstance(v, str) else v for name, v in cells.items()}


class PairClassifier(Host):
    """Tells matches from non-matches, and learns both the distance and where the line is.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        threshold: The probability above which `predict_pair` says True.

    Examples:
        >>> import streamml as sm
        >>> model = sm.PairClassifier()
        >>> for i in range(300):
        ...     a = {"height": 150 + i % 40, "visits": i * 37 % 100}
        ...     gap = 0 if i % 10 == 0 else 5 + i % 17
        ...     b = {"height": a["height"] + gap, "visits": i * 59 % 100}
        ...     model.learn_pair(a, b, similar=gap == 0)
        >>> model.predict_pair({"height": 170, "visits": 3}, {"height": 170, "visits": 80})
        True
    """

    _MUTABLE = Host._MUTABLE | {"threshold"}
    threshold: float

    def __init__(self, learner: Learner | None = None, *, threshold: float = 0.5) -> None:
        self._start(learner, threshold=threshold)
        self._calibration = Calibration()

    def _configure(self, options: dict[str, Any]) -> None:
        _options.real("threshold", options["threshold"], 0, 1)

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn whether two rows match. A known `distance` teaches the learner alone."""
        with self.learner._stream.lock:
            before = self.learner.distance(a, b)
            super().learn_pair(a, b, similar, distance=distance, w=w)
            if distance is None and (weight := _values.weight(w)):
                self._calibration.update(before, _values.similar(similar), weight)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn whether the corresponding rows of `A` and `B` match, as one at a time."""
        if distance is not None:
            return super().learn_pairs(A, B, similar, distance=distance, w=w)
        stream = self.learner._stream
        with stream.lock:
            tables, notes = stream.read_constraints({"A": A, "B": B}, SIMILAR, w)
            verdicts = _features.per_row(_values.similar, similar, len(notes), "similar")
            stream.check_prior(tables)
            with deferred_interrupt() as pressed:
                for i, (verdict, weight) in enumerate(zip(verdicts, notes[:, 2], strict=True)):
                    if pressed:
                        break
                    a, b = (_as_row(table.cells(i)) for table in tables)
                    self.learn_pair(a, b, bool(verdict), w=weight)

    def predict_proba_pair(self, a: Any, b: Any) -> dict[bool, float]:
        """Return the probabilities of no match and of a match, keyed False and True."""
        with self.learner._stream.lock:
            match = self._calibration.probability(self.learner.distance(a, b))
        return {False: 1 - match, True: match}

    def predict_pair(self, a: Any, b: Any) -> bool:
        """Tell whether two rows match."""
        return self.predict_proba_pair(a, b)[True] > self.threshold
