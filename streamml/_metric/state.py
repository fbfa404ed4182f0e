"""What the metric's kernels see of a learner. The engine hands them one object with these names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from .._encoder.scaler import Scaler
from .._kernels.random import Random
from .._kernels.state import Floats

if TYPE_CHECKING:
    from .given import Feedback
    from .mahalanobis import MahalanobisMetric
    from .neighborhood import Neighborhood
    from .rules.mining import Miner
    from .steps import Steps
    from .terms.store import TermStore


class Points(Protocol):
    """Embedded points that someone keeps, and that follow the metric's steps."""

    count: int
    behind: int  # the steps of the journal that they have yet to take
    stretch: Floats  # a factor on each coordinate of them all


class Learning(Protocol):
    """The components that a rule reads and writes."""

    scaler: Scaler
    metric: MahalanobisMetric
    terms: TermStore
    steps: Steps
    feedback: Feedback
    miner: Miner
    neighborhood: Neighborhood
    random: Random
    scan_at: int  # the kernel that lets the points catch up

    @property
    def memory(self) -> Points: ...

    @property
    def query(self) -> object: ...
