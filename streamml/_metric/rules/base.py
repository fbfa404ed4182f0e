"""What the engine asks of a solver."""

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from ..._base.component import Component, scalar
from ..._base.options import Options
from ..._encoder.columns import Column
from ..._encoder.scaler import Scaler
from ..._kernels.random import Random
from ..._kernels.state import Floats
from ..mahalanobis import MahalanobisMetric

if TYPE_CHECKING:
    from ..feedback.candidates import Answer
    from ..state import Learning
    from .mining import Triplet


class Surroundings(NamedTuple):
    """What a solver's work in Python may use."""

    metric: MahalanobisMetric
    scaler: Scaler
    columns: Sequence[Column]
    measured: slice  # those that count in a distance. With landmarks, a row's own do not
    random: Random
    warn: Callable[[str], None]


class Solver(Component, abc.ABC):
    """Puts some rules together. It is chosen once, and compiled into the loops.

    Its compiled half is three functions. Those for rounds return the work that Python now owes.

    Attributes:
        given_round: Learns from an answer whose candidates are posed, with its rows.
        mining_weight: Returns the weight of the steps on a labelled sample, or zero to skip it.
        mined_round: Learns from a triplet of the neighbourhood, with all the stored rows.
    """

    MINED_FACTOR: ClassVar[float] = 1.0  # on the size of mined steps
    SUITS_ADDITIVE: ClassVar[bool] = True  # whether the vote may have an additive model
    MERGES_INVERSES: ClassVar[bool]  # whether steps add up in the inverse of the matrix
    TAKES_PAGES: ClassVar[bool]  # else a page must come as triplets

    given_round: "Callable[[Learning, Any, Answer, Floats, Floats], int]"
    mining_weight: "Callable[[Learning, float], float]"
    mined_round: "Callable[[Learning, Any, Triplet, Floats], int]"

    rounds = scalar(0)  # the constraints so far, those that could teach nothing included

    def __init__(self, options: Options, **sizes: int) -> None:
        super().__init__(**sizes)

    def configure(self, options: Any) -> None:
        """Put changed options into effect."""

    @abc.abstractmethod
    def rebuild(self, around: Surroundings) -> None:
        """Follow a metric whose arrays were replaced."""

    @abc.abstractmethod
    def upkeep(self, due: int, around: Surroundings) -> None:
        """Do the work among the flags `due` that is this solver's."""

    def restart(self) -> None:
        """Note that the metric changed other than by one of this solver's steps."""

    def follow_rescaling(self) -> None:
        """Note that the features' scales changed, while the factor stayed."""

    def shrink(self, metric: MahalanobisMetric, share: float) -> None:
        """Keep a share of all the steps so far: see `MahalanobisMetric.shrink`."""
        metric.shrink(share)

    def drop_constraints(self, logged_too: bool = False) -> None:
        """Forget the constraints that later steps would use, and perhaps those that are logged."""
