"""The kNN classifier."""

from collections.abc import Hashable
from typing import Any

from river import base

from .._base import checks
from .._input import frames
from ..learners.base import Learner
from .base import KNN


class KNNClassifier(KNN, base.MiniBatchClassifier, saved_as="KNNClassifier"):
    """Classifies by the nearest recent samples, under a distance that it learns from them.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        n_neighbors: The number of nearest samples that vote. None lets the adaptive vote draw on
            up to 52, and means 5 for a fixed vote.
        window_size: The most samples kept, those that are set aside included.
        weighted: If False, all votes count alike, and nothing about them is learned.
        adaptive_vote: Learn how the votes count, which also calibrates the probabilities. If False,
            weights are inverse distances, as in River.
        adaptive_memory: Spare rare classes, pass over outages, and set a concept's samples aside
            until it returns. If False, the window simply slides.
        delay: The number of rows by which targets come late. Each sample is then learned as if the
            latest so many were absent, as they were when it was predicted.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> data, model = datasets.ImageSegments(), sm.KNNClassifier()
        >>> evaluate.progressive_val_score(data, model, metrics.Accuracy()).get() > 0.94
        True
    """

    _MUTABLE = KNN._MUTABLE | {"adaptive_vote"}

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        n_neighbors: int | None = None,
        window_size: int = 5000,
        weighted: bool = True,
        adaptive_vote: bool = True,
        adaptive_memory: bool = True,
        delay: int = 0,
    ) -> None:
        self._start(
            learner,
            n_neighbors=n_neighbors,
            window_size=window_size,
            weighted=weighted,
            adaptive_vote=adaptive_vote,
            adaptive_memory=adaptive_memory,
            delay=delay,
        )

    @property
    def _multiclass(self) -> bool:
        return True

    def _voting(self, options: dict[str, Any]) -> tuple[str, str]:
        checks.flag("adaptive_vote", options["adaptive_vote"])
        weighted = "adaptive" if options["adaptive_vote"] else "inverse_distance"
        return "classes", weighted if options["weighted"] else "uniform"

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's class, or return None before any learning."""
        return self._engine.predict_one(x, self._spec)

    def predict_many(self, X: Any) -> Any:
        """Predict each row's class: a series for a frame, else an array."""
        return frames.series_like(X, self._engine.predict_many(X, self._spec))

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Return each known class's probability. They sum to 1, and `predict_one`'s is highest."""
        return self._engine.probabilities_one(x, self._spec)

    def predict_proba_many(self, X: Any) -> Any:
        """Return the probabilities for each row, with a column for each of `classes`."""
        return self._engine.probabilities_many(X, self._spec)

    @property
    def classes(self) -> list[Hashable]:
        """The known classes. Those that left the window go once there are over 256 to spare."""
        return self._engine.classes()
