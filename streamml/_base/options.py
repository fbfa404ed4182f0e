"""The options that both online learners have, checked."""

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any

from river import base

from .._kernels.state import DIAGONAL, FULL, LOW_RANK
from . import checks
from .checks import shown

MOST_FULL = 1024  # features, for a full matrix
MOST_REDUCED = 16384  # for a diagonal or a low rank
USUAL_FORGETTING = 5e-5
_KINDS = ["number", "category", "time", "text"]
_DETECTORS = base.DriftDetector, base.BinaryDriftDetector, type(None)


def _is_no_drift(detector: Any) -> bool:
    """Tell whether a detector is the one that turns detection off."""
    if detector is None:
        return False
    from river import drift  # it imports scipy.stats, which would slow `import streamml`

    return isinstance(detector, drift.NoDrift)


@dataclasses.dataclass(frozen=True, eq=False)
class Options:
    """Constructor arguments, which `OnlineITML` explains. An update rule adds its own."""

    standardize: bool
    prior: Any
    rank: int | str | None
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
    absent: str
    output_prefix: str | None
    kinds: dict[Hashable, str] | None
    landmarks: int | None

    def __post_init__(self) -> None:
        checks.flag("standardize", self.standardize)
        checks.window_size(self.window_size)
        checks.real("learning_rate", self.learning_rate)
        checks.real("diagonal_rate", self.diagonal_rate, 0)
        checks.real("forgetting", self.forgetting, 0, 1)
        checks.choice("solver", self.solver, "adaptive", "plain")
        checks.choice("mining", self.mining, "neighbors", "random")
        checks.choice("targets", self.targets, "auto", "classes", "continuous")
        checks.choice("absent", self.absent, "auto", "missing", "zero")
        checks.integer("seed", self.seed, 0, or_none=True)
        checks.bounds(self.similar_within, self.dissimilar_beyond)
        self._check_rank()
        self._check_landmarks()
        self._check_kinds()
        if not isinstance(self.output_prefix, str | None):
            raise TypeError(f"output_prefix must be text or None, not {shown(self.output_prefix)}")
        if not isinstance(self.drift_detector, _DETECTORS):
            raise TypeError(
                f"drift_detector must be a River drift detector, not {shown(self.drift_detector)}; "
                "river.drift.NoDrift() turns detection off"
            )

    def idle(self) -> list[str]:
        """Return a warning for each option that was set, and does nothing beside the others."""
        found = []
        if self.diagonal_rate not in (0, 1):
            if self.geometry == LOW_RANK:
                found.append("diagonal_rate does nothing at a low rank")
            elif not self.adaptive or self.mining == "random":
                found.append("diagonal_rate needs solver='adaptive' and mining='neighbors'")
        if not self.adaptive:
            if self.forgetting not in (0, USUAL_FORGETTING):
                found.append("forgetting does nothing with solver='plain'")
            if self.drift_detector is not None and not _is_no_drift(self.drift_detector):
                found.append("drift_detector does nothing with solver='plain'")
        return found

    def _check_landmarks(self) -> None:
        if self.landmarks is None:
            return
        checks.integer("landmarks", self.landmarks, 2)
        checks.real("landmarks", self.landmarks, 2, self.most_features - 1)
        is_given = not isinstance(self.prior, str | None)
        if is_given or self.whitens:
            raise ValueError("prior is a metric on the features, so landmarks cannot have one")

    def _check_kinds(self) -> None:
        if not isinstance(self.kinds, dict | None):
            raise TypeError(f"kinds must be a dict by feature name, not {shown(self.kinds)}")
        for name, kind in self.declared.items():
            checks.choice(f"kinds[{shown(name)}]", kind, *_KINDS)

    def _check_rank(self) -> None:
        if isinstance(self.rank, str):
            if self.rank != "diagonal":
                raise ValueError(f"rank must be None, an integer or 'diagonal', not {self.rank!r}")
        elif self.rank is not None:
            checks.integer("rank", self.rank)
            checks.real("rank", self.rank, 1, MOST_FULL)
        if self.geometry == LOW_RANK and self.whitens:
            raise ValueError("prior='inverse_covariance' needs rank=None or rank='diagonal'")

    @property
    def geometry(self) -> int:
        """The form of the factor."""
        if self.rank is None:
            return FULL
        return DIAGONAL if self.rank == "diagonal" else LOW_RANK

    @property
    def factor_rows(self) -> int:
        """The rows of the factor while there are no columns."""
        return 1 if self.rank == "diagonal" else int(self.rank or 0)

    @property
    def adaptive(self) -> bool:
        """Whether the additions to the papers' algorithms are on."""
        return self.solver == "adaptive"

    @property
    def detects_changes(self) -> bool:
        """Whether a change of concept or of preference may be acted on."""
        return self.adaptive and not _is_no_drift(self.drift_detector)

    @property
    def reweighs_features(self) -> bool:
        """Whether labelled samples change the weight of each feature's own columns."""
        is_mined = self.adaptive and self.mining == "neighbors"
        return is_mined and self.diagonal_rate > 0 and self.landmarks is None

    @property
    def whitens(self) -> bool:
        """Whether the prior is the inverse covariance."""
        return isinstance(self.prior, str) and self.prior == "inverse_covariance"

    @property
    def declared(self) -> dict[Hashable, str]:
        """The kinds that the user gave."""
        return dict(self.kinds or {})

    @property
    def rate(self) -> float:
        """The factor on every step size."""
        return self.learning_rate

    @property
    def follows_first_row(self) -> bool:
        """Whether an option has a value for each numeric feature, in the first row's order."""
        return False

    def check_features(self, numeric: Sequence[Hashable]) -> None:
        """Refuse the first numeric features, if an option was meant for others."""

    @property
    def limit(self) -> tuple[int, str]:
        """The most features allowed, and what to tell a user who has more."""
        sparse = ". For text, or if a key that is left out means zero, set absent='zero' instead"
        if self.geometry == FULL:
            advice = " for a full matrix; set rank=512 for embeddings, or else rank='diagonal'"
            return MOST_FULL, advice + sparse
        return MOST_REDUCED, " with rank=; reduce them first, by a random projection" + sparse

    @property
    def most_features(self) -> int:
        """The most features allowed."""
        return self.limit[0]

    @property
    def category_room(self) -> int:
        """The columns that all nominal features may add to their first ones."""
        return 512
