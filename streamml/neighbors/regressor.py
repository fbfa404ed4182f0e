"""The kNN regressor."""

import math
from typing import Any

from river import base

from .._base import checks
from .._encoder import frames
from ..learners.base import Learner
from .base import KNN, Voting

_WEIGHTINGS = {
    "local_fit": "adaptive",
    "weighted_mean": "inverse_distance",
    "mean": "uniform",
    "median": "median",
}


class KNNRegressor(KNN, base.MiniBatchRegressor, saved_as="KNNRegressor"):
    """Predicts a number from the nearest recent samples, under a distance that it learns from them.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
        n_neighbors: The number of nearest samples that a prediction comes from. None lets
            "local_fit" draw on up to 52, and means 5 for the other methods.
        window_size: The most samples kept, those that are set aside included.
        weighted: If False, "local_fit" and "weighted_mean" are the plain mean.
        aggregation_method: "local_fit" learns a mixture of local means and fits, which follows
            slopes among the stored samples. "weighted_mean" by inverse distance, "mean" and
            "median" are River's.
        adaptive_memory: Skip runs of rows without values, and set a concept's samples aside until
            it returns. If False, the window simply slides.
        delay: The number of rows by which targets come late. Learning a sample then ignores the
            latest `delay` samples, which its prediction did not have either. None measures it
            for each row, as the samples that were learned since that row was predicted.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> data, model = datasets.TrumpApproval(), sm.KNNRegressor()
        >>> round(evaluate.progressive_val_score(data, model, metrics.MAE()).get(), 1)
        0.2
    """

    _MUTABLE = KNN._MUTABLE | {"aggregation_method"}
    aggregation_method: str

    def __init__(
        self,
        learner: Learner | None = None,
        *,
        n_neighbors: int | None = None,
        window_size: int = 5000,
        weighted: bool = True,
        aggregation_method: str = "local_fit",
        adaptive_memory: bool = True,
        delay: int | None = None,
    ) -> None:
        self._start(locals())

    def _voting(self, options: dict[str, Any]) -> Voting:
        method = options["aggregation_method"]
        checks.choice("aggregation_method", method, *_WEIGHTINGS)
        if not options["weighted"] and method != "median":
            return Voting("continuous", "uniform")
        return Voting("continuous", _WEIGHTINGS[method])

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's target, or return 0.0 before any learning."""
        return self._engine.predict_one(x, self._spec) or 0.0

    def predict_many(self, X: Any) -> Any:
        """Predict each row's target: a series for a frame, else an array."""
        return frames.series_like(X, [y or 0.0 for y in self._predict_many(X)])

    def predict_interval_one(self, x: Any, confidence: float = 0.9) -> tuple[float, float]:
        """Return the bounds within which a row's target should lie, with this confidence.

        They come from recent errors on similar predictions, each relative to how much its
        neighbours disagreed. They are infinite until 2 / (1 - confidence) errors are known.
        """
        checks.real("confidence", confidence, 0, 1)
        with self._engine.lock:
            if self._engine.predict_one(x, self._spec) is None:
                return -math.inf, math.inf
            return self._engine.serving(self._spec).memory.interval(float(confidence))
