"""What recent pairs and triplets were like, and the pulls toward the prior that they call for."""

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field
from .._kernels import state


def _share(name: str) -> Field:
    return Field(f"meta.{name}", float, low=0, high=1 + 1e-9)


class Pace(Component):
    """Holds the arrays of `state.Pace`."""

    SAVED = {
        "clock": Field("meta.clock", float, low=0),
        "differences_measured": Field("meta.measured", int),
        "overlap": Field("meta.overlap", float, low=0),
        "direction": Field("direction", float, "r", -2, 2),
        "error": _share("error"),
        "similar_seen": Field("meta.similar_seen", int),
        "dissimilar_seen": Field("meta.dissimilar_seen", int),
        "similar_log_distance": Field("meta.similar_log", float, low=-700, high=700),
        "dissimilar_log_distance": Field("meta.dissimilar_log", float, low=-700, high=700),
        "log_volume": Field("meta.volume", float),
        "pull_owed": Field("meta.pull", float, low=0),
        "scarcity": Field("meta.scarcity", float, low=0),
        "last_kind": Field("meta.last_kind", int, low=-1, high=state.EXACT),
        "last_goal": Field("meta.last_goal", float),
        "last_distance": Field("meta.last_distance", float, high=np.inf),
        "last_prior_distance": Field("meta.last_prior", float, high=np.inf),
        "comparisons": Field("meta.compared", int),
        "agreement": _share("agreement"),
        "prior_agreement": _share("prior_agreement"),
        "surprise": Field("meta.surprise", float, low=0),
        "surprise_lead": Field("meta.lead", float),
        "surprise_length": Field("meta.surprised_for", float, low=0),
        "weights_seen": Field("meta.weighed", int),
        "usual_weight": Field("meta.usual_weight", float, low=1e-13, high=1e13),
        "has_warned": Field("meta.has_warned", bool),
        "unit_counts": Field("units.count", int, "3"),
        "unit_log_means": Field("units.log_mean", float, "3", -700, 700),
        "units": Field("units.value", float, "3", low=0),
    }
    EDITED = ("meta",)

    def __init__(self, size: int = 0) -> None:
        self.meta = state.scalars(
            state.PACE, error=tuning.FIRST_ERROR, last_kind=-1, usual_weight=1
        )
        self.units = np.zeros(3, state.UNIT)
        self.direction = np.zeros(size)

    def view(self) -> state.Pace:
        """Return the kernels' view."""
        return state.Pace(self.meta, self.units, self.direction)

    def reshape(self, size: int) -> None:
        """Follow a change of columns."""
        self.direction = np.pad(self.direction[:size], (0, max(size - len(self.direction), 0)))

    def agreement(self) -> tuple[float, float] | tuple[None, None]:
        """Return how often the metric, and the prior, were right in recent comparisons."""
        meta = self.meta[0]
        if not meta["compared"]:
            return None, None
        return float(meta["agreement"]), float(meta["prior_agreement"])

    def take_pull(self) -> float:
        """Return the share of the way to the prior that is owed, and count it as paid.

        After a change of taste, steps are as large as at the start. The metric itself is given up
        only if it has also lost its lead over the prior, since feedback may just have got harder.
        """
        meta = self.meta[0]
        owed, meta["pull"] = float(meta["pull"] * (1 + meta["scarcity"])), 0.0
        if meta["surprise"] >= tuning.TASTE_ALARM:
            if meta["lead"] < tuning.CLEAR_LEAD * meta["surprised_for"]:
                owed += tuning.TASTE_PULL
            meta["error"] = tuning.FIRST_ERROR
            meta["clock"] = meta["surprise"] = meta["lead"] = meta["surprised_for"] = 0
            meta["compared"] = meta["similar_seen"] = meta["dissimilar_seen"] = 0
        return float(-np.expm1(-owed))

    def note_rows(self, width: int, distinct: float) -> None:
        """Pull harder if there are few distinct rows, whose chance structure would be learned."""
        scarcity = (width / distinct / tuning.SCARCITY_UNIT) ** 3 - 1
        self.meta["scarcity"] = np.clip(scarcity, 0, tuning.MOST_SCARCITY)

    def note_volume(self, log_volume: float) -> None:
        """Take the metric's log determinant, relative to the prior's."""
        self.meta["volume"] = log_volume

    def take_warning(self) -> str:
        """Return the warning that learning does harm, which is given once."""
        self.meta["has_warned"], (learned, prior) = True, self.agreement()
        return (
            f"learning is doing harm: the metric agreed with {learned:.0%} of recent feedback, and "
            f"the one that it started from with {prior:.0%}. Check the feedback, or lower "
            "learning_rate"
        )
