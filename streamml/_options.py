"""The options of the online learners, checked."""

import dataclasses
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np
from river import base

from . import _prior
from ._kernels.state import DIAGONAL, FULL, LOW_RANK
from ._values import LARGEST, shown

MOST_FULL, MOST_REDUCED, MOST_HINDSIGHT = 1024, 16384, 100


def integer(name: str, value: Any, least: int = 1) -> None:
    """Refuse all but a whole number from `least` up."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {shown(value)}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {shown(value)}")


def real(name: str, value: Any, low: float = 1e-12, high: float = 1e12) -> None:
    """Refuse all but a number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {shown(value)}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {shown(value)}")


def choice(name: str, value: Any, *allowed: str) -> None:
    """Refuse all but one of some words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, not {shown(value)}")


def flag(name: str, value: Any) -> None:
    """Refuse all but True and False."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {shown(value)}")


def bounds(near: Any, far: Any) -> None:
    """Refuse bounds for pairs that are not positive, or are the wrong way round."""
    for name, value in ("similar_within", near), ("dissimilar_beyond", far):
        if value is not None:
            real(name, value, 1 / LARGEST, LARGEST)
    if near is not None and far is not None and near > far:
        raise ValueError(f"similar_within ({near}) must not exceed dissimilar_beyond ({far})")


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """The constructor arguments of either learner; their docstrings explain them."""

    is_drift: bool
    standardize: bool
    prior: _prior.Prior
    rank: int | str | None
    nominal: list[Hashable] | None
    solver: str
    learning_rate: float
    similar_within: float | None
    dissimilar_beyond: float | None
    mining: str
    targets: str
    window_size: int
    diagonal_rate: float
    forgetting: float
    drift_detector: Any
    seed: int | None
    hindsight: bool = False
    refresh_every: int = 1
    buffer_size: int = 1
    disturbance: float = 0.0
    kl_weight: float = 1.0
    loss_weight: float = 1.0

    def __post_init__(self) -> None:
        for name in "standardize", "hindsight":
            flag(name, getattr(self, name))
        for name in "window_size", "refresh_every", "buffer_size":
            integer(name, getattr(self, name))
        real("buffer_size", self.buffer_size, 1, 100_000)
        for name in "learning_rate", "kl_weight", "loss_weight":
            real(name, getattr(self, name))
        for name in "diagonal_rate", "disturbance":
            real(name, getattr(self, name), 0)
        real("forgetting", self.forgetting, 0, 1)
        choice("solver", self.solver, "adaptive", "plain")
        choice("mining", self.mining, "neighbors", "random")
        choice("targets", self.targets, "auto", "classes", "continuous")
        if self.seed is not None:
            integer("seed", self.seed, 0)
        bounds(self.similar_within, self.dissimilar_beyond)
        self._check_rank()
        if self.nominal is not None and not (
            isinstance(self.nominal, list) and all(isinstance(n, Hashable) for n in self.nominal)
        ):
            raise TypeError(f"nominal must be a list of feature names, not {shown(self.nominal)}")
        detectors = (base.DriftDetector, base.BinaryDriftDetector, type(None))
        if not isinstance(self.drift_detector, detectors):
            raise TypeError(
                f"drift_detector must be a River drift detector, not {shown(self.drift_detector)}; "
                "river.drift.NoDrift() turns detection off"
            )

    def _check_rank(self) -> None:
        if isinstance(self.rank, str):
            if self.rank != "diagonal":
                raise ValueError(f"rank must be None, an integer or 'diagonal', not {self.rank!r}")
        elif self.rank is not None:
            integer("rank", self.rank)
            real("rank", self.rank, 1, MOST_FULL)
        if self.geometry == LOW_RANK and self.whitens:
            raise ValueError("prior='inverse_covariance' needs rank=None or rank='diagonal'")
        if self.geometry != FULL and self.is_drift and not self.adaptive:
            raise ValueError("solver='plain' projects a full matrix, so it needs rank=None")

    @property
    def geometry(self) -> int:
        """The form of the factor."""
        return FULL if self.rank is None else DIAGONAL if self.rank == "diagonal" else LOW_RANK

    @property
    def adaptive(self) -> bool:
        """Whether the additions to the papers' algorithms are on."""
        return self.solver == "adaptive"

    @property
    def whitens(self) -> bool:
        """Whether the prior is the inverse covariance."""
        return isinstance(self.prior, str) and self.prior == "inverse_covariance"

    @property
    def limit(self) -> tuple[int, str]:
        """The most features allowed, and what to tell a user who has more."""
        if self.hindsight:
            return MOST_HINDSIGHT, " for hindsight=True, whose moments grow as d^4; turn it off"
        if self.geometry == FULL:
            return MOST_FULL, " for a full matrix; set rank=32 or rank='diagonal'"
        return MOST_REDUCED, " with rank=; reduce them first, by hashing or random projection"

    @property
    def category_room(self) -> int:
        """The columns that all nominal features may add to their first ones."""
        return 28 if self.hindsight else 512
