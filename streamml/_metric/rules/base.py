"""What the engine asks of an update rule."""

import abc
from collections.abc import Callable
from typing import Any, ClassVar

from ..._base.component import Component, scalar
from ..._base.options import Options
from ..._kernels.state import State


class UpdateRule(Component, abc.ABC):
    """Turns a constraint into a step. The compiled half is `given_round` and `mined_round`.

    Those take the state, the rule, a constraint, and the rows of its candidates or its positive.
    They return the work that Python now owes. A rule is made from its options.
    """

    OPTIONS: ClassVar[type[Options]]
    MINED_FACTOR: ClassVar[float] = 1.0
    SUITS_ADDITIVE: ClassVar[bool] = True  # whether the vote may have an additive model
    MERGES_INVERSES: ClassVar[bool]  # whether steps add up in the inverse of the matrix
    given_round: Callable[..., int]
    mined_round: Callable[..., int]

    rounds = scalar(0)  # the constraints so far, those that could teach nothing included

    def configure(self, options: Any) -> None:
        """Put changed options into effect for the compiled half."""

    @abc.abstractmethod
    def rebuild(self, parts: State) -> None:
        """Follow a metric whose arrays were replaced."""

    @abc.abstractmethod
    def upkeep(self, due: int, parts: State) -> None:
        """Do the work among the flags `due` that is this rule's."""

    def restart(self) -> None:
        """Note that the metric changed other than by one of this rule's steps."""

    def drop_constraints(self, logged_too: bool = False) -> None:
        """Forget the constraints that later steps would use, and perhaps those that are logged."""

    def follow_pull(self, share: float, log_volume: float) -> None:
        """Note a pull toward the prior: see `MahalanobisMetric.pull`."""
