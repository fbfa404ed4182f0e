"""How remote the row of the latest search is, and how that ranks among recent rows."""

import math

import numpy as np

from .._base.component import Component, array, scalar
from .._base.tuned import Tuned
from .._kernels.state import UNLABELLED
from .holdings import Holdings

# The share of the stored rows whose distances count. Halved: the same ROC AUC.
NOVELTY_SHARE: Tuned[float] = 0.1
# In its place, where most rows have labels: so many neighbours, against the distance at a quantile.
NOVELTY_NEIGHBORS: Tuned[int] = 3
BULK_QUANTILE: Tuned[float] = 0.3
# The latest rows that a distance is ranked among.
RANKED_ROWS: Tuned[int] = 500
# The share of their distances that the tail of the scores is fitted to; it moves no rank.
TAIL: Tuned[float] = 0.2


def _is_mostly_unlabelled(memory: Holdings) -> bool:
    return 2 * memory.window.unlabelled > memory.count


def neighbors_that_count(memory: Holdings, asked: int | None) -> int:
    """Return how many of the nearest samples a row is measured by.

    Labelled rows are taken to be ordinary. Among others, a few outliers must not vouch for the
    next, so more count.
    """
    usual = NOVELTY_NEIGHBORS
    if _is_mostly_unlabelled(memory):
        usual = max(usual, int(NOVELTY_SHARE * memory.count))
    return min(asked or usual, memory.count)


def remoteness(memory: Holdings, asked: int | None) -> float:
    """Measure the row by the mean distance of its nearest samples; NaN if there are none.

    Where those are few, it shrinks for a row that is much nearer to them than to the bulk of the
    others, and than to any other class.
    """
    count = neighbors_that_count(memory, asked)
    if not count:
        return math.nan
    bulk = int(BULK_QUANTILE * memory.count)
    squares = np.partition(memory.query.distances[: memory.count], sorted({count - 1, bulk}))
    # The mean of the distances' roots gives the nearest of them more of a say.
    distance = float(np.mean(squares[:count] ** 0.25) ** 2)
    if asked is None and _is_mostly_unlabelled(memory):
        return distance
    references = math.sqrt(squares[bulk]), _to_other_class(memory)
    ratios = [distance / reference for reference in references if distance < reference]
    return distance * math.sqrt(math.prod(ratios))


def _to_other_class(memory: Holdings) -> float:
    """Return the distance to the second nearest class, or 0 unless most samples have a class."""
    if memory.targets.continuous or _is_mostly_unlabelled(memory):
        return 0.0
    count = memory.count
    codes = memory.window.targets[:count]
    is_labelled = memory.window.weights[:count] > UNLABELLED
    squares = np.where(is_labelled, memory.query.distances[:count], np.inf)
    nearest_class = codes[squares.argmin()]
    square = squares[codes != nearest_class].min(initial=np.inf)
    return math.sqrt(square) if square < np.inf else 0.0


class NoveltyScale(Component):
    """The distances at which the latest rows lay from their neighbours, before they were stored."""

    count = scalar(0)
    distances = array(float, "rows", low=0, may_be_empty=False)

    def __init__(self) -> None:
        super().__init__(rows=RANKED_ROWS)

    def note(self, distance: float) -> None:
        """Enter a row's distance, which is NaN if it had no neighbours."""
        if not math.isnan(distance):
            self.distances[self.count % len(self.distances)] = distance
            self.count += 1

    def score(self, distance: float, is_unfamiliar: bool) -> float:
        """Return a distance's rank among the latest. It rises between ranks, and beyond all.

        A filter withholds the rows that it flags, so the highest ranks wear away. Up there, the
        score is at most what an exponential tail gives that is fitted further down.
        """
        if not self.count or math.isnan(distance):
            return 0.0
        latest = np.sort(self.distances[: self.count])
        if is_unfamiliar:
            distance += 2 * latest[-1] or 1.0  # which puts it beyond all others

        rank = int(latest.searchsorted(distance))
        below = latest[rank - 1] if rank else 0.0
        above = latest[rank] if rank < len(latest) else distance + below
        between = (distance - below) / (above - below) if above > below else 0.0
        score = float((rank + between) / (len(latest) + 1))

        tail_start = latest[int((1 - TAIL) * len(latest))]
        tail_middle = latest[int((1 - TAIL / 2) * len(latest))]
        if distance > tail_middle > tail_start:
            halvings = (distance - tail_start) / (tail_middle - tail_start)
            return min(score, float(1 - TAIL * 0.5**halvings))
        return score
