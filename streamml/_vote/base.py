"""What a model asks of the window, and what the votes on classes and on numbers both keep."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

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
    scratch,
)
from .._input.columns import Layout
from .._kernels import state
from .._kernels.state import Floats
from .._memory.blocks import whole_blocks

_WEIGHTINGS = {
    "uniform": state.UNIFORM,
    "inverse_distance": state.INVERSE_DISTANCE,
    "adaptive": state.ADAPTIVE,
    "median": state.MEDIAN,
}

# A scheme is one way to weigh the voters: the nearest few, all, the freshest, or the latest span's.
NEAREST, ALL, FRESH, RECENT, SCHEMES = range(5)


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = tuning.USUAL_NEIGHBORS  # 0 lets the adaptive vote choose
    weighting: str = "inverse_distance"
    managed: bool = True  # else the window just slides
    delay: int = 0  # the samples by which labels come late

    @staticmethod
    def is_sound(saved: Any) -> bool:
        """Check a saved spec."""
        require_keys(saved, NeighborSpec._fields, "the window's settings")
        for key, least in (
            ("window_size", 1),
            ("neighbors", saved["weighting"] != "adaptive"),
            ("delay", 0),
        ):
            Numeric(int, low=least, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        is_in_window = saved["delay"] < saved["window_size"]
        return is_in_window and saved["weighting"] in _WEIGHTINGS and is_flag(saved["managed"])


class Vote(Component):
    """The base of the votes.

    The compiled half is two functions. `decide(state)` predicts from the voters that were found,
    and leaves their shares or schemes. `grade(state, prediction, target, weight)` learns from the
    outcome, and returns an error in [0, 1].
    """

    graded = scalar(0)
    score = scalar(0.0, low=0)  # the recent accuracy or mean absolute error
    recent_loss = scalar(0.0)  # of the scheme among the latest samples
    whole_loss = scalar(0.0)  # of that among all
    weights = array(float, "scores")
    gradient = array(float, "scores")  # since the last Newton step
    hessian = array(float, "scores scores")  # its lower triangle
    first_weights = array(float, "scores", saved=False)
    weighting = scalar(0, saved=False)
    neighbors = scalar(0, saved=False)
    delay = scalar(0, saved=False)
    recent_voters = scalar(0, saved=False)  # that the latest samples add to those
    # The last prediction.
    prediction = scalar(0.0, saved=False)
    found = scalar(0, saved=False)
    closeness = scratch(float, "voters")
    schemes = scratch(float, f"{SCHEMES} voters")
    shares = scratch(float, "voters")
    latest = scratch(float, "span")  # the distances of the latest samples, newest first
    newest_first = scratch(int, "span")  # falling numbers, to settle their ties
    square = scratch(float, "scores scores")  # for Newton's steps
    column = scratch(float, "scores")

    FIRST_WEIGHTS: ClassVar[tuple[float, ...]]
    decide: Callable[..., float]
    grade: Callable[..., float]

    def __init__(self, **sizes: int) -> None:
        super().__init__(scores=len(self.FIRST_WEIGHTS), **sizes)
        self.first_weights[:] = self.weights[:] = self.FIRST_WEIGHTS

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes | {"scores": len(self.weights)})

    def serve(self, spec: NeighborSpec, slots: int, classes: int) -> Sizes:
        """Vote as a model asks, among so many slots and classes. Return what `allocate` needs."""
        self.weighting, self.delay = _WEIGHTINGS[spec.weighting], spec.delay
        self.neighbors = min(spec.neighbors or tuning.CANDIDATES, max(slots, 1))
        self.recent_voters = 0 if spec.neighbors else tuning.RECENT_VOTERS
        span = whole_blocks(tuning.RECENT_SPAN) if self.recent_voters else 0
        return {
            "scores": len(self.weights),
            "voters": self.neighbors + self.recent_voters,
            "span": span,
            "latest": 1 << (span + spec.delay).bit_length() if span else 1,
            "classes": 0,
        }

    def model_classes(self, count: int) -> None:
        """Have an additive model of so many classes, if this kind of vote takes one."""

    def allocate(self, sizes: Sizes) -> None:
        super().allocate(sizes)
        self.newest_first -= np.arange(len(self.latest))

    def keep_classes(self, codes: Floats) -> None:
        """Follow the targets, which have forgotten all other classes."""

    def reshape(self, layout: Layout) -> None:
        """Follow a change of columns."""

    def follow_scales(self, z: Floats) -> None:
        """Take a new sample of standardised rows."""

    def start_concept(self) -> None:
        """Forget what held for the last concept alone."""
