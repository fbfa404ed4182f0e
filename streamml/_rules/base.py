"""What the engine asks of an update rule."""

import abc
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._base.arrays import are_equal
from .._base.component import Component
from .._base.options import Options
from .._input.columns import Column, Layout
from .._kernels.random import Random
from .._kernels.state import FULL, LOW_RANK, Floats
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler
from .steps import Settings


class Context(NamedTuple):
    """What a rule's Python half may read. It changes the factor through the metric."""

    options: Any
    scaler: Scaler
    metric: MahalanobisMetric
    random: Random
    columns: list[Column]
    warn: Callable[[str], None]  # which waits until the model is whole again


class UpdateRule(Component, abc.ABC):
    """Turns a constraint into a step. The compiled half is `given_round` and `mined_round`."""

    OPTIONS: ClassVar[type[Options]]
    GOAL_RATES: ClassVar[dict[str, float]]
    GIVEN_FACTOR: ClassVar[float] = 1.0
    MINED_FACTOR: ClassVar[float] = 1.0
    MERGES_INVERSES: ClassVar[bool]  # whether steps add up in the inverse of the matrix

    # Compiled: (state, view, constraint, positive, whether a unit was renewed) -> work owed.
    given_round: Callable[..., int]

    def __init__(self, options: Any) -> None:
        """Start with no constraint seen."""
        super().__init__()

    @abc.abstractmethod
    def mined_round(self, options: Options) -> Callable[..., int]:
        """Return the compiled function (state, view, constraint, positive) -> work owed."""

    @abc.abstractmethod
    def compiled_state(self, options: Any) -> Component:
        """Return what the compiled half works on."""

    @abc.abstractmethod
    def reshape(self, layout: Layout, metric: MahalanobisMetric) -> None:
        """Follow a change of columns. `rebuild` must follow."""

    @abc.abstractmethod
    def rebuild(self, context: Context) -> None:
        """Follow a metric whose arrays were replaced."""

    @abc.abstractmethod
    def upkeep(self, due: int, context: Context) -> None:
        """Do the work among the flags `due` that is this rule's."""

    def restart(self) -> None:
        """Note that the metric changed other than by one of this rule's steps."""

    def drop_constraints(self) -> None:
        """Forget the constraints that later steps would use."""

    def follow_pull(self, share: float, log_volume: float) -> None:
        """Note a pull toward the prior: see `MahalanobisMetric.pull`."""

    @property
    @abc.abstractmethod
    def n_constraints(self) -> int:
        """The number of constraints so far, those that could teach nothing included."""

    def settings(self, options: Options, prior: Floats) -> Settings:
        """Return the step sizes and bounds, for a metric whose prior has this factor."""
        geometry = options.geometry
        rates = {
            name: rate * tuning.GOAL_FACTOR[geometry] for name, rate in self.GOAL_RATES.items()
        }
        rates["triplet_rate"] = tuning.TRIPLET_RATE * self.GIVEN_FACTOR
        rates["similar_rate"] = tuning.SIMILAR_RATE * self.GIVEN_FACTOR
        rates["dissimilar_rate"] = tuning.DISSIMILAR_RATE * self.GIVEN_FACTOR
        rates["mined_rate"] = tuning.MINED_RATE[geometry] * self.MINED_FACTOR
        rates["diagonal_rate"] = options.diagonal_rate
        if geometry == LOW_RANK:  # a step moves one direction, which counts for less among many
            boost = math.sqrt(prior.shape[1] / tuning.LOW_RANK_WIDTH)
            rates["mined_rate"] *= min(max(boost, tuning.LOW_RANK_LEAST), tuning.LOW_RANK_MOST)
            rates["diagonal_rate"] = 0.0
        is_identity = geometry == FULL and are_equal(prior, np.eye(len(prior)))
        settings, values = (
            Settings(),
            dict(
                adaptive=options.adaptive,
                identity_prior=is_identity and not options.whitens,
                mined_ratio=tuning.MINED_RATIO[geometry] if options.adaptive else 1.0,
                near=(options.similar_within or 0) ** 2,
                far=(options.dissimilar_beyond or 0) ** 2,
                **{
                    name: options.learning_rate * (rate if options.adaptive else 1.0)
                    for name, rate in rates.items()
                },
            ),
        )
        for name, value in values.items():
            setattr(settings, name, value)
        return settings
