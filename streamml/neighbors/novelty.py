"""Turning a distance into a score of novelty, while the distances keep changing."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Sizes, array, require, scalar


class NoveltyScale(Component):
    """The distances at which the latest rows lay from their neighbours, before they were stored."""

    count = scalar(0)
    distances = array(float, "rows", low=0)

    def __init__(self) -> None:
        super().__init__(rows=tuning.NOVELTY_MEMORY)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(len(self.distances), "there is no room for distances")

    def note(self, distance: float) -> None:
        """Enter a row's distance, which is NaN if it had no neighbours."""
        if distance == distance:
            self.distances[self.count % len(self.distances)] = distance
            self.count += 1

    def score(self, distance: float, is_unheard_of: bool) -> float:
        """Return a distance's rank among the latest. It rises between ranks, and beyond all."""
        latest = np.sort(self.distances[: self.count])
        if not self.count or distance != distance:
            return 0.0
        distance += (2 * latest[-1] or 1.0) * is_unheard_of
        rank = int(latest.searchsorted(distance))
        low = latest[rank - 1] if rank else 0.0
        high = latest[rank] if rank < len(latest) else distance + low
        part = (distance - low) / (high - low) if high > low else 0.0
        return float((rank + part) / (len(latest) + 1))
