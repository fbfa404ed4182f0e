"""What the engine asks of an update rule."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from .._base.component import Component
from .._base.options import Options
from .._input.columns import Column, Layout
from .._kernels.random import Random
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler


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
    MINED_FACTOR: ClassVar[float] = 1.0
    SUITS_ADDITIVE: ClassVar[bool] = True  # whether the vote may have an additive model
    MERGES_INVERSES: ClassVar[bool]  # whether steps add up in the inverse of the matrix

    # Compiled: (state, its own, constraint, the rows of the candidates that were given) -> work
    # owed.
    given_round: Callable[..., int]

    def __init__(self, options: Any) -> None:
        """Start with no constraint seen."""
        super().__init__()

    @abc.abstractmethod
    def mined_round(self, options: Options) -> Callable[..., int]:
        """Return the compiled function (state, its own, constraint, positive) -> work owed."""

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

    def erase(self) -> None:
        """Forget those, and any that are logged."""
        self.drop_constraints()

    def follow_pull(self, share: float, log_volume: float) -> None:
        """Note a pull toward the prior: see `MahalanobisMetric.pull`."""

    @property
    @abc.abstractmethod
    def n_constraints(self) -> int:
        """The number of constraints so far, those that could teach nothing included."""
