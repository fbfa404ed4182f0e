"""Turning a distance into a score of novelty, while the distances keep changing."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Sizes, array, require, scalar

_TAIL = 0.2  # the share of the distances that the tail is fitted to


class NoveltyScale(Component):
    """The distances at which the latest rows lay from their neighbours, before they were stored."""

    count = scalar(0)
    distances = array(float, "rows", low=0)

    def __init__(self) -> None:
        super().__init__(rows=tuning.MEMORY // 2)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(len(self.distances), "there is no room for distances")

    def note(self, distance: float) -> None:
        """Enter a row's distance, which is NaN if it had no neighbours."""
        if distance == distance:
            self.distances[self.count % len(self.distances)] = distance
            self.count += 1

    def score(self, distance: float, is_unheard_of: bool) -> float:
        """Return a distance's rank among the latest. It rises between ranks, and beyond all.

        A filter withholds the rows that it flags, so the highest ranks wear away. Up there, the
        score is at most what an exponential tail gives that is fitted further down.
        """
        latest = np.sort(self.distances[: self.count])
        if not self.count or distance != distance:
            return 0.0
        distance += (2 * latest[-1] or 1.0) * is_unheard_of
        rank = int(latest.searchsorted(distance))
        low = latest[rank - 1] if rank else 0.0
        high = latest[rank] if rank < len(latest) else distance + low
        part = (distance - low) / (high - low) if high > low else 0.0
        score = float((rank + part) / (len(latest) + 1))
        start, halved = (latest[int((1 - _TAIL * share) * len(latest))] for share in (1, 0.5))
        if distance > halved > start:
            return min(score, float(1 - _TAIL * 0.5 ** ((distance - start) / (halved - start))))
        return score
