"""The kNN classifier."""

from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from .. import _features, _options
from .._kernels.state import ADAPTIVE, INVERSE_DISTANCE, UNIFORM, Floats
from .._stream import Stream
from ..learners.base import Learner
from .base import KNN


class KNNClassifier(KNN, base.MiniBatchClassifier):
    """Classifies by the nearest recent samples, under a distance that it learns from them.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        n_neighbors: The number of samples that vote.
        window_size: The most samples kept. The window is cut short after concept drift.
        weighted: Weigh each vote by the neighbour's closeness.
        adaptive_vote: Let the stream choose how steeply a vote falls with distance, and with age.
            If False, weights are inverse distances, as in River.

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
        n_neighbors: int = 5,
        window_size: int = 1000,
        weighted: bool = True,
        adaptive_vote: bool = True,
    ) -> None:
        self._start(
            learner,
            n_neighbors=n_neighbors,
            window_size=window_size,
            weighted=weighted,
            adaptive_vote=adaptive_vote,
        )

    @property
    def _multiclass(self) -> bool:
        return True

    def _voting(self, options: dict[str, Any]) -> tuple[str, int]:
        _options.flag("adaptive_vote", options["adaptive_vote"])
        weighted = ADAPTIVE if options["adaptive_vote"] else INVERSE_DISTANCE
        return "classes", weighted if options["weighted"] else UNIFORM

    def _predict(self, stream: Stream, row: Floats) -> Any:
        code = stream.predict(stream.state, row)
        return stream.targets.labels[int(code)] if code == code else None

    @staticmethod
    def _shares(stream: Stream, row: Floats) -> Floats:
        slots, shares = stream.votes(row)
        codes = stream.window.targets[slots].astype(int)
        return np.minimum(np.bincount(codes, shares, len(stream.targets.labels)), 1.0)

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Return each known class's share of the vote."""
        stream = self.learner._stream
        with stream.lock:
            shares = self._shares(stream, self._ready(stream).query(x))
            return dict(zip(stream.targets.labels, shares.tolist(), strict=True))

    def predict_proba_many(self, X: Any) -> Any:
        """Return the shares for each row, with a column for each of `classes`."""
        stream = self.learner._stream
        with stream.lock:
            rows, labels = self._ready(stream).queries(X), stream.targets.labels
            shares = np.array([self._shares(stream, row) for row in rows])
            return _features.table_like(X, shares.reshape(len(rows), len(labels)), labels)

    @property
    def classes(self) -> list[Hashable]:
        """The known classes. Those that left the window go once there are over 256 to spare."""
        return list(self.learner._stream.targets.labels)
