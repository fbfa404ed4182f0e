"""Streaming DRIFT: distance metric learning facilitated by disturbances."""

from collections.abc import Hashable
from typing import Any, NamedTuple, cast

from .._kernels.state import Floats
from .._metric.rules.buffer import DRIFT
from .._metric.rules.drift import AdaptiveDRIFT
from .._metric.rules.drift_options import DRIFTOptions, frozen_noise
from .._metric.rules.plain_drift import PlainDRIFT
from .base import Learner


class Instance(NamedTuple):
    """An item of an index, or a target neighbour in DRIFT's buffer, with its Gaussian.

    Attributes:
        x: Its features.
        dual_sum: The sum of its constraints' dual variables; 0 if they are all met with room.
        covariance: The covariance of its Gaussian, in the order and units of `matrix`.
        shift: How far feedback has moved it from where its features put it, under the learned
            distance. Only an index's items move.

    Examples:
        >>> import streamml as sm
        >>> learner = sm.OnlineDRIFT()
        >>> learner.learn_triplet({"a": 0, "b": 0}, {"a": 1, "b": 5}, {"a": 4, "b": 1})
        >>> (instance,) = learner.instances()
        >>> instance.x, instance.covariance.shape
        ({'a': 1.0, 'b': 5.0}, (2, 2))
    """

    x: dict[Hashable, Any]
    dual_sum: float
    covariance: Floats
    shift: float = 0.0


class OnlineDRIFT(Learner, saved_as="OnlineDRIFT"):
    """Learns a Mahalanobis distance that holds up when target neighbours are disturbed.

    The method is that of Ye, Zhan, Si and Jiang, "Learning Mahalanobis Distance Metric: Considering
    Instance Disturbance Helps", IJCAI 2017. Its name has nothing to do with concept drift. Each
    target neighbour in a buffer of recent constraints has its own Gaussian, from which every step
    draws it anew.

    It takes the options of `OnlineITML`, except `hindsight`, and these:

    Args:
        solver: "adaptive" preconditions each step by the matrix. "plain" is the paper's stochastic
            gradient step with a projection, which is far slower.
        disturbance: The size of the prior Gaussian. For the adaptive solver, what it adds to an
            expected squared distance, as a share of the median one to a target. For the plain
            one, its variance in standardised units. Either is capped, so that the best matrix is
            not zero. None means 1 for the triplets that the adaptive solver mines, 0.03 for those
            that it is given, and 0.1 for the plain solver.
        kl_weight: The price of narrowing a Gaussian; the paper's lambda 1. None means 1 for the
            adaptive solver, or 10 with `noise`, and 0.01 for the plain one.
        loss_weight: The price of a violated constraint; the paper's lambda 2. A higher one narrows
            the Gaussians further, and makes the steps larger.
        refresh_every: The number of constraints between two alpha-steps over the whole buffer.
            The adaptive solver also takes one for each constraint as it arrives.
        buffer_size: The number of constraints that the alpha-step spans.
        noise: Each feature's known measurement error, as a standard deviation in its own units: a
            dict by name, or an array in the order of the first row's numeric features. It is then
            the prior Gaussian, in place of `disturbance`. A feature that is left out has no error.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> model = sm.KNNClassifier(sm.OnlineDRIFT())
        >>> evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
        Accuracy: 95...%
        >>> max(model.learner.instances(), key=lambda each: each.dual_sum).covariance.shape
        (18, 18)
    """

    _OPTIONS = DRIFTOptions
    _SOLVERS = {"adaptive": AdaptiveDRIFT, "plain": PlainDRIFT}
    _MUTABLE = Learner._MUTABLE | {"disturbance", "kl_weight", "loss_weight", "refresh_every"}

    def __init__(
        self,
        *,
        standardize: bool = True,
        prior: Any = None,
        rank: int | str | None = None,
        solver: str = "adaptive",
        learning_rate: float = 1.0,
        similar_within: float | None = None,
        dissimilar_beyond: float | None = None,
        mining: str = "neighbors",
        targets: str = "auto",
        window_size: int = 1000,
        diagonal_rate: float = 1.0,
        forgetting: float = 5e-5,
        drift_detector: Any = None,
        disturbance: float | None = None,
        kl_weight: float | None = None,
        loss_weight: float = 1.0,
        refresh_every: int = 200,
        buffer_size: int = 256,
        seed: int | None = None,
        noise: Any = None,
        absent: str = "auto",
        output_prefix: str | None = None,
        kinds: dict[Hashable, str] | None = None,
        landmarks: int | None = None,
    ) -> None:
        noise = frozen_noise(noise)
        self._start(locals())

    def instances(self) -> list[Instance]:
        """Return the buffered target neighbours in order of arrival, with their Gaussians."""
        with self._engine.lock:
            parts = self._engine.bound()
            found = cast(DRIFT, parts.metric.solver).targets(parts.metric.surroundings())
            return [
                Instance(parts.encoder.decode(vector), dual_sum, covariance)
                for vector, dual_sum, covariance in found
            ]
