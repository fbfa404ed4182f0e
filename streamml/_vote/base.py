"""What a model asks of the window, and what the votes on classes and on numbers both keep."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from .. import _tuning as tuning
from .._base.component import (
    MOST_COUNTED,
    Component,
    Numeric,
    Sizes,
    array,
    is_flag,
    require_keys,
    scalar,
)
from .._kernels import state
from .._kernels.state import BINS, Floats

_WEIGHTINGS = {
    "uniform": state.UNIFORM,
    "inverse_distance": state.INVERSE_DISTANCE,
    "adaptive": state.ADAPTIVE,
    "median": state.MEDIAN,
}


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = tuning.USUAL_NEIGHBORS  # 0 lets the adaptive vote choose
    weighting: str = "inverse_distance"
    managed: bool = True  # else the window just slides

    @staticmethod
    def is_sound(saved: Any) -> bool:
        """Check a saved spec."""
        require_keys(saved, NeighborSpec._fields, "the window's settings")
        for key, least in ("window_size", 1), ("neighbors", saved["weighting"] != "adaptive"):
            Numeric(int, low=least, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        return saved["weighting"] in _WEIGHTINGS and is_flag(saved["managed"])


class Vote(Component):
    """The base of the votes."""

    graded = scalar(0)
    score = scalar(0.0, low=0)  # the recent accuracy or mean absolute error
    span = scalar(0)  # the latest samples that have lately predicted best, or 0 for all
    short_loss = scalar(0.0)
    long_loss = scalar(0.0)
    whole_loss = scalar(0.0)
    weights = array(float, "scores")
    gradient = array(float, "scores")  # since the last Newton step
    hessian = array(float, "scores scores")  # its lower triangle
    first_weights = array(float, "scores", saved=False)
    weighting = scalar(0, saved=False)
    neighbors = scalar(0, saved=False)
    spans = scalar(False, saved=False)  # whether the latest samples have voters of their own
    inherited = scalar(0, high=9)  # format 1's vote, which is used until the next sample
    bins = array(float, f"{BINS} 3", low=0)  # the count, the chances given, and the hits

    FIRST_WEIGHTS: ClassVar[tuple[float, ...]]
    decide: Callable[..., float]
    grade: Callable[..., float]

    def __init__(self) -> None:
        super().__init__(scores=len(self.FIRST_WEIGHTS), residuals=tuning.RESIDUALS_KEPT)
        self.first_weights[:] = self.weights[:] = self.FIRST_WEIGHTS

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes | {"scores": len(self.weights)})

    def serve(self, spec: NeighborSpec, capacity: int) -> None:
        """Vote as a model asks, in a window with so many slots."""
        self.weighting, self.spans = _WEIGHTINGS[spec.weighting], not spec.neighbors
        self.neighbors = min(spec.neighbors or tuning.CANDIDATES, max(capacity, 1))

    def make_room(self, classes: int) -> int:
        """Be ready for so many classes and a tick's worth more. Return the room for them."""
        return 0

    def keep_classes(self, codes: Floats) -> None:
        """Follow the targets, which have forgotten all other classes."""

    @property
    def is_learned(self) -> bool:
        """Whether the ballots decide, and not a fixed vote."""
        return bool(self.weighting == state.ADAPTIVE and not self.inherited)

    @property
    def voters(self) -> int:
        """The most samples that take part in a prediction."""
        recent = tuning.SHORT_VOTERS + tuning.LONG_VOTERS
        return int(self.neighbors + recent * self.spans)
