"""How the nearest samples become a prediction. `_kernels/votes.py` has the compiled halves."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._base.component import MOST_COUNTED, Component, Field, require, require_keys
from .._kernels import state
from .._kernels import votes as kernels

_WEIGHTINGS = {
    "uniform": state.UNIFORM,
    "inverse_distance": state.INVERSE_DISTANCE,
    "adaptive": state.ADAPTIVE,
}
_SPEC_KEYS = "targets", "window_size", "neighbors", "weighting"


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = 5
    weighting: str = "adaptive"

    def saved(self) -> dict[str, Any]:
        """Return the spec as plain data."""
        return dict(zip(_SPEC_KEYS, self, strict=True))

    @classmethod
    def restored(cls, saved: Any) -> "NeighborSpec":
        """Check a saved spec, and return it."""
        require_keys(saved, _SPEC_KEYS, "the window's settings")
        for key in "window_size", "neighbors":
            Field(key, int, low=1, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        require(saved["weighting"] in _WEIGHTINGS, "the weighting is unknown")
        return cls(*(saved[key] for key in _SPEC_KEYS))


class Vote(Component):
    """The base of the votes, which hold the arrays of `state.Vote`."""

    decide: Callable[..., float]
    grade: Callable[..., float]
    scores = np.zeros(0)

    def view(self, spec: NeighborSpec) -> state.Vote:
        """Return the kernels' view."""
        weighting = _WEIGHTINGS[spec.weighting]
        return state.Vote(state.scalars(state.VOTE, weighting=weighting), self.scores)


class ClassVote(Vote):
    """The heaviest class, under the weighting that has lately been right most often."""

    SAVED = {"scores": Field("scores", float, str(state.WEIGHTINGS), low=0)}
    decide, grade = staticmethod(kernels.decide_class), staticmethod(kernels.grade_class)

    def __init__(self) -> None:
        self.scores = np.zeros(state.WEIGHTINGS)


class MeanVote(Vote):
    """The weighted mean of continuous targets."""

    decide, grade = staticmethod(kernels.decide_mean), staticmethod(kernels.grade_mean)


def vote_class(targets: str) -> type[Vote]:
    """Return the vote for a kind of targets."""
    return MeanVote if targets == "continuous" else ClassVote
