"""How the nearest samples become a prediction. See also `_kernels/votes.py`."""

import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._base.component import MOST_COUNTED, Component, Field, Sizes, require, require_keys
from .._kernels import class_vote, local_fit, state
from .._kernels.state import BINS, Floats

_WEIGHTINGS = {
    "uniform": state.UNIFORM,
    "inverse_distance": state.INVERSE_DISTANCE,
    "adaptive": state.ADAPTIVE,
    "median": state.MEDIAN,
}
_SPEC_KEYS = "targets", "window_size", "neighbors", "weighting", "managed"


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = tuning.USUAL_NEIGHBORS  # 0 lets the adaptive vote choose
    weighting: str = "inverse_distance"
    managed: bool = True  # else the window just slides

    def saved(self) -> dict[str, Any]:
        """Return the spec as plain data."""
        return dict(zip(_SPEC_KEYS, self, strict=True))

    @classmethod
    def restored(cls, saved: Any) -> "NeighborSpec":
        """Check a saved spec, and return it."""
        require_keys(saved, _SPEC_KEYS, "the window's settings")
        Field("managed", bool).check("managed", saved["managed"], {})
        for key, least in ("window_size", 1), ("neighbors", saved["weighting"] != "adaptive"):
            Field(key, int, low=least, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        require(saved["weighting"] in _WEIGHTINGS, "the weighting is unknown")
        return cls(*(saved[key] for key in _SPEC_KEYS))


class Vote(Component):
    """The base of the votes, which hold the arrays of `state.Vote`."""

    SAVED = {
        "graded": Field("meta.graded", int),
        "score": Field("meta.score", float, low=0),
        "span": Field("meta.span", int),
        "short_span_loss": Field("meta.short_loss", float),
        "long_span_loss": Field("meta.long_loss", float),
        "whole_window_loss": Field("meta.whole_loss", float),
        "weights": Field("weights", float, "scores"),
        "gradient": Field("gradient", float, "scores"),
        "hessian": Field("hessian", float, "scores scores"),
    }
    EDITED = ("meta",)
    FIRST_WEIGHTS: ClassVar[tuple[float, ...]]
    decide: Callable[..., float]
    grade: Callable[..., float]

    def __init__(self) -> None:
        self.meta = state.scalars(state.VOTE)
        self.first_weights = np.array(self.FIRST_WEIGHTS)
        self.weights, self.gradient = self.first_weights.copy(), np.zeros(len(self.FIRST_WEIGHTS))
        self.hessian = np.zeros((len(self.weights),) * 2)
        self.table, self.bins = np.zeros((0, 4)), np.zeros((BINS, 3))

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes | {"scores": len(self.weights)})

    def view(self, spec: NeighborSpec, capacity: int) -> state.Vote:
        """Return the kernels' view, for a window with so many slots."""
        self.meta["weighting"], self.meta["spans"] = _WEIGHTINGS[spec.weighting], not spec.neighbors
        self.meta["neighbors"] = min(spec.neighbors or tuning.CANDIDATES, max(capacity, 1))
        return state.Vote(*(getattr(self, name) for name in state.Vote._fields))

    def make_room(self, classes: int) -> int:
        """Be ready for so many classes and a tick's worth more. Return the room for them."""
        return 0

    def keep_classes(self, codes: Floats) -> None:
        """Follow the targets, which have forgotten all other classes."""

    @property
    def is_learned(self) -> bool:
        """Whether the ballots decide, and not a fixed vote."""
        return bool(self.meta["weighting"][0] == state.ADAPTIVE and not self.meta["inherited"][0])

    @property
    def voters(self) -> int:
        """The most samples that take part in a prediction."""
        recent = tuning.SHORT_VOTERS + tuning.LONG_VOTERS
        return int(self.meta["neighbors"][0] + recent * self.meta["spans"][0])

    @property
    def score(self) -> float | None:
        """The recent accuracy or mean absolute error."""
        return float(self.meta["score"][0]) if self.meta["graded"][0] else None

    @property
    def span(self) -> int:
        """The number of latest samples that have lately predicted best, or 0 for all."""
        return int(self.meta["span"][0] * self.meta["spans"][0])


class ClassVote(Vote):
    """The vote on classes."""

    SAVED = Vote.SAVED | {
        "inherited_vote": Field("meta.inherited", int, high=9),  # used until the next sample
        "log_density": Field("meta.density", float),
        "class_terms": Field("table", float, "classes 4"),
        "reliability": Field("bins", float, f"{BINS} 3", low=0),
    }
    FIRST_WEIGHTS = tuning.FIRST_CLASS_WEIGHTS
    decide, grade = staticmethod(class_vote.decide_class), staticmethod(class_vote.grade_class)

    def saved(self) -> dict[str, Any]:
        used = np.flatnonzero(self.table.any(axis=1)).max(initial=-1) + 1  # the rest is spare room
        return super().saved() | {"class_terms": self.table[:used].copy()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require((self.table[:, 2:] >= 0).all(), "a sum of squares is negative")

    def make_room(self, classes: int) -> int:
        if len(self.table) < classes + state.TICK_EVERY:
            rows = classes + classes // 4 + 2 * state.TICK_EVERY
            self.table = np.pad(self.table, [(0, rows - len(self.table)), (0, 0)])
        return len(self.table)

    def keep_classes(self, codes: Floats) -> None:
        self.table = self.table[codes.astype(int)]


class NumberVote(Vote):
    """The vote on continuous targets, and its latest residuals."""

    SAVED = Vote.SAVED | {
        "usual_miss": Field("meta.spread", float, low=0),
        "residuals": Field("table", float, f"{tuning.RESIDUALS_KEPT} 2"),
    }
    FIRST_WEIGHTS = tuning.FIRST_FIT_WEIGHTS
    decide, grade = staticmethod(local_fit.decide_number), staticmethod(local_fit.grade_number)

    def __init__(self) -> None:
        super().__init__()
        # Each residual over its prediction's spread, and that prediction.
        self.table = np.zeros((tuning.RESIDUALS_KEPT, 2))

    def interval(self, prediction: float, confidence: float) -> tuple[float, float]:
        """Return the conformal bounds on the next residual, which are infinite without enough.

        They come from the residuals of the most similar predictions.
        """
        residuals, predictions = self.table[: self.meta["graded"][0]].T
        count = max(tuning.RESIDUALS_USED, round(20 / max(1 - confidence, 1e-9)))
        if count < len(residuals):
            residuals = residuals[np.abs(predictions - prediction).argpartition(count)[:count]]
        rank = math.floor((len(residuals) + 1) * (1 - confidence) / 2 + 1e-9)
        if rank < 1:
            return -math.inf, math.inf
        low, high = np.partition(residuals, [rank - 1, -rank])[[rank - 1, -rank]].tolist()
        return min(low, 0.0), max(high, 0.0)


def vote_class(targets: str) -> type[Vote]:
    """Return the vote for a kind of targets."""
    return NumberVote if targets == "continuous" else ClassVote
