"""The kNN regressor."""

import statistics
from typing import Any

from river import base

from .. import _options
from .._kernels.state import INVERSE_DISTANCE, UNIFORM, Floats
from .._stream import Stream
from ..learners.base import Learner
from .base import KNN


class KNNRegressor(KNN, base.MiniBatchRegressor):
    """Predicts a number from the nearest recent samples, under a distance that it learns from them.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        n_neighbors: The number of samples that a prediction comes from.
        window_size: The most samples kept. The window is cut short after concept drift.
        weighted: If False, "weighted_mean" is the plain mean.
        aggregation_method: "weighted_mean" by inverse distance, "mean" or "median", as in River.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> data, model = datasets.TrumpApproval(), sm.KNNRegressor()
        >>> evaluate.progressive_val_score(data, model, metrics.MAE()).get() < 0.3
        True
    """

    _MUTABLE = KNN._MUTABLE | {"aggregation_method"}
    aggregation_method: str

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        n_neighbors: int = 5,
        window_size: int = 1000,
        weighted: bool = True,
        aggregation_method: str = "weighted_mean",
    ) -> None:
        self._start(
            learner,
            n_neighbors=n_neighbors,
            window_size=window_size,
            weighted=weighted,
            aggregation_method=aggregation_method,
        )

    def _voting(self, options: dict[str, Any]) -> tuple[str, int]:
        method = options["aggregation_method"]
        _options.choice("aggregation_method", method, "weighted_mean", "mean", "median")
        weighted = options["weighted"] and method == "weighted_mean"
        return "continuous", INVERSE_DISTANCE if weighted else UNIFORM

    def _predict(self, stream: Stream, row: Floats) -> float:
        mean = stream.predict(stream.state, row)
        if mean != mean:
            return 0.0
        if self.aggregation_method != "median":
            return mean
        return float(statistics.median(stream.window.targets[stream.votes(row)[0]].tolist()))
