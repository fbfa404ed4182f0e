"""Streaming DRIFT: distance metric learning facilitated by disturbances."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from .._kernels.state import Floats
from .._rules.base import Context
from .._rules.drift.rule import DRIFTRule
from .base import Learner


class Instance(NamedTuple):
    """A target neighbour in DRIFT's buffer.

    Attributes:
        x: Its features.
        dual_sum: The sum of its constraints' dual variables; 0 if they are all met with room.
        covariance: The covariance of its Gaussian, in the order and units of `matrix`.
    """

    x: dict[Hashable, float | str]
    dual_sum: float
    covariance: Floats


class OnlineDRIFT(Learner, saved_as="OnlineDRIFT"):
    """Learns a Mahalanobis distance that holds up when target neighbours are disturbed.

    DRIFT is the method's name, and has nothing to do with concept drift. Each target neighbour in
    a buffer of recent constraints has its own Gaussian, from which every step draws it anew.
    It takes the options of `OnlineITML`, except `hindsight`, and these:

    Args:
        solver: "adaptive" preconditions each step by the matrix. "plain" is the paper's stochastic
            gradient step with a projection, which is far slower.
        disturbance: The size of the prior Gaussian. For the adaptive solver, what it adds to an
            expected squared distance, as a share of the median target distance. For the plain one,
            its variance in standardised units. Either is held below the point of collapse.
        kl_weight: The price of narrowing a Gaussian; the paper's lambda 1.
        loss_weight: The price of a violated constraint; the paper's lambda 2.
        refresh_every: The number of constraints between two exact alpha-steps.
        buffer_size: The number of constraints that the alpha-step spans.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets
        >>> learner = sm.OnlineDRIFT()
        >>> for x, y in datasets.ImageSegments().take(500):
        ...     learner.learn_one(x, y)
        >>> hardest = max(learner.instances(), key=lambda instance: instance.dual_sum)
        >>> hardest.dual_sum > 0, hardest.covariance.shape
        (True, (18, 18))
    """

    _RULE = DRIFTRule
    _MUTABLE = Learner._MUTABLE | {"disturbance", "kl_weight", "loss_weight", "refresh_every"}

    def __init__(
        self,
        *,
        standardize: bool = True,
        prior: Any = None,
        rank: int | str | None = None,
        nominal: list[Hashable] | None = None,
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
        disturbance: float = 0.1,
        kl_weight: float = 0.01,
        loss_weight: float = 1.0,
        refresh_every: int = 200,
        buffer_size: int = 256,
        seed: int | None = None,
    ) -> None:
        self._start(locals())

    @property
    def n_constraints(self) -> int:
        """The number of constraints so far, those that could teach nothing included."""
        return self._engine.ask_rule(lambda rule, _: rule.n_constraints)

    def instances(self) -> list[Instance]:
        """Return the buffered target neighbours in order of arrival, as of the last alpha-step."""

        def describe(rule: DRIFTRule, context: Context) -> list[Instance]:
            (points, dual_sums), scale = rule.instances(), 1 / context.scaler.inverse_scale
            return [
                Instance(
                    self._engine.decode(point),
                    dual_sum,
                    rule.gaussians.covariance(dual_sum) * scale * scale[:, None],
                )
                for point, dual_sum in zip(points, dual_sums.tolist(), strict=True)
            ]

        return self._engine.ask_rule(describe)
