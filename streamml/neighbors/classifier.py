"""The kNN classifier."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from .._base import checks
from .._encoder import frames
from ..learners.base import Learner
from .base import KNN, Voting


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
        adaptive_memory: Keep rare classes longer, skip runs of rows without values, and set a
            concept's samples aside until it returns. If False, the window simply slides.
        delay: The number of rows by which targets come late. Learning a sample then ignores the
            latest `delay` samples, which its prediction did not have either. None measures it
            for each row, as the samples that were learned since that row was predicted.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> data, model = datasets.ImageSegments(), sm.KNNClassifier()
        >>> round(evaluate.progressive_val_score(data, model, metrics.Accuracy()).get(), 2)
        0.96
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
        delay: int | None = None,
    ) -> None:
        self._start(locals())

    @property
    def _multiclass(self) -> bool:
        return True

    def _voting(self, options: dict[str, Any]) -> Voting:
        checks.flag("adaptive_vote", options["adaptive_vote"])
        if not options["weighted"]:
            return Voting("classes", "uniform")
        return Voting("classes", "adaptive" if options["adaptive_vote"] else "inverse_distance")

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's class, or return None before any learning."""
        return self._engine.predict_one(x, self._spec)

    def predict_many(self, X: Any) -> Any:
        """Predict each row's class: a series for a frame, else an array."""
        return frames.series_like(X, self._predict_many(X))

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Return each known class's probability. They sum to 1, and `predict_one`'s is highest."""
        with self._engine.lock:
            if self._engine.predict_one(x, self._spec) is not None:
                probabilities = self._engine.serving(self._spec).memory.probabilities()
                if None not in probabilities:
                    return probabilities
            # There is no voter, or some stored rows have no class. A mini-batch deals with both.
            (row,) = self.predict_proba_many([x]).tolist()
            return dict(zip(self.classes, row, strict=True))

    def predict_proba_many(self, X: Any) -> Any:
        """Return the probabilities for each row, with a column for each of `classes`."""
        with self._engine.lock:
            labels = self._engine.serving(self._spec).memory.labels
            predictions, probabilities = self._engine.predict_each(X, self._spec, len(labels))
        has_no_voter = np.isnan(predictions)
        probabilities[has_no_voter] = 1 / max(len(labels), 1)
        if None in labels:  # which a detector stores for a row without a target
            probabilities = np.delete(probabilities, labels.index(None), axis=1) + 1e-300
            probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
        return frames.table_like(X, probabilities, [y for y in labels if y is not None])

    @property
    def classes(self) -> list[Hashable]:
        """The known classes. Those with no stored sample go once classes exceed samples by 256."""
        labels = self._engine.ask(lambda parts: parts.memory.labels)
        return [label for label in labels if label is not None]
