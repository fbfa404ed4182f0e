"""The kNN regressor."""

from typing import Any

from river import base

from .._base import checks
from .._input import frames
from ..learners.base import Learner
from .base import KNN


class KNNRegressor(KNN, base.MiniBatchRegressor, saved_as="KNNRegressor"):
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

    def _voting(self, options: dict[str, Any]) -> tuple[str, str]:
        method = options["aggregation_method"]
        checks.choice("aggregation_method", method, "weighted_mean", "mean", "median")
        weighted = options["weighted"] and method == "weighted_mean"
        return "continuous", "inverse_distance" if weighted else "uniform"

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's target, or return 0.0 before any learning."""
        return self._engine.predict_one(x, self._spec, self.aggregation_method == "median") or 0.0

    def predict_many(self, X: Any) -> Any:
        """Predict each row's target: a series for a frame, else an array."""
        found = self._engine.predict_many(X, self._spec, self.aggregation_method == "median")
        return frames.series_like(X, [value or 0.0 for value in found])
