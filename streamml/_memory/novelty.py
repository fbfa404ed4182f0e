"""How remote the row of the latest search is, and how that ranks among recent rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array, scalar
from .._base.tuned import Tuned
from .._encoder.columns import Cells
from .._kernels.state import UNLABELLED, Floats, Ints
from .holdings import Holdings

# The share of the stored rows whose distances count. Halved: the same ROC AUC.
NOVELTY_SHARE: Tuned[float] = 0.1
# In its place, where most rows have labels. With a tenth: -0.11 of ROC AUC on unseen classes.
NOVELTY_NEIGHBORS: Tuned[int] = 3
# Their distance is then set against that at this quantile, and that of the next class. Without
# both: -0.013.
BULK_QUANTILE: Tuned[float] = 0.3
# The latest rows that a row is ranked among.
RANKED_ROWS: Tuned[int] = 500
# A row that is not learned joins them after this share of their number has come. That is how long
# a lasting change raises alarms.
WAITING_SHARE: Tuned[float] = 0.5
# The factor within which the chances of two signs count as equal. They fall while a filter
# withholds a sign, and the later rows must not outrank the earlier ones for that.
EQUAL_CHANCES: Tuned[float] = 2.0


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


def remoteness(memory: Holdings, asked: int | None, is_stored: bool = False) -> float:
    """Measure the row by the mean distance of its nearest samples; NaN if there are none.

    Among labelled samples, it shrinks for a row that is much nearer to those than to the bulk of
    the others, and than to any other class. A row that `is_stored` is not its own neighbour.
    """
    first = int(is_stored)
    stop = min(first + neighbors_that_count(memory, asked), memory.count)
    if stop <= first:
        return math.nan
    bulk = int(BULK_QUANTILE * memory.count)
    squares = np.partition(memory.query.distances[: memory.count], sorted({stop - 1, bulk}))
    nearest = np.sort(squares[:stop])[first:]
    # The mean of the distances' roots gives the nearest of them more of a say.
    distance = float(np.mean(nearest**0.25) ** 2)
    if _is_mostly_unlabelled(memory):
        return distance
    references = math.sqrt(squares[bulk]), _to_other_class(memory)
    ratios = [distance / reference for reference in references if distance < reference]
    return distance * math.sqrt(math.prod(ratios))


def _to_other_class(memory: Holdings) -> float:
    """Return the distance to the second nearest class, or 0 if there is none."""
    if memory.targets.continuous:
        return 0.0
    count = memory.count
    codes = memory.window.targets[:count]
    is_labelled = memory.window.weights[:count] > UNLABELLED
    squares = np.where(is_labelled, memory.query.distances[:count], np.inf)
    nearest_class = codes[squares.argmin()]
    square = squares[codes != nearest_class].min(initial=np.inf)
    return math.sqrt(square) if square < np.inf else 0.0


def _latest_slots(memory: Holdings, count: int) -> Ints:
    return memory.window_stamps().argsort(kind="stable")[-count:]


def latest_vectors(memory: Holdings, count: int) -> Floats:
    """Return the vectors of so many of the latest samples, oldest first."""
    return memory.window.rows[_latest_slots(memory, count)]


def latest_rows(memory: Holdings, count: int) -> Iterator[Cells]:
    """Yield the features of so many of the latest samples, oldest first."""
    samples = memory.window.samples.take(_latest_slots(memory, count))
    documents = memory.metric.documents(samples.stamps)
    for vector, document in zip(samples.rows, documents, strict=True):
        yield memory.encoder.decode(vector) | document


class Oddness(NamedTuple):
    """What a row is ranked by."""

    distance: float  # NaN if no row is stored
    chance: float  # of its rarest sign; 1 if it has none


class Ranks(Component):
    """How odd the latest rows were when they came, whether or not they were then learned.

    A filter withholds the rows that it flags. Among learned rows alone the top ranks would wear
    away, and after a change every row would be flagged for good. So a row that is only scored
    counts too. It waits first, so that a burst of odd rows does not at once excuse itself.
    """

    rows_seen = scalar(0)  # scored or learned; a row that was both counts once
    unlearned = scalar(0)  # those of them that have come since the last one was learned
    count = scalar(0)  # those that have entered the ring
    distances = array(float, "rows", low=0, may_be_empty=False, edited=True)
    chances = array(float, "rows", low=0, high=1, edited=True)
    # The rows that wait, oldest first.
    waiting = array(float, "waiting 2", low=0)  # their oddness
    digests = array(int, "waiting", high=2**63 - 1)
    arrivals = array(int, "waiting")  # in `rows_seen`

    def __init__(self) -> None:
        super().__init__(rows=RANKED_ROWS)

    def _restored(self, sizes: Sizes) -> None:
        require(self.arrivals.max(initial=0) <= self.rows_seen, "a row came after the last one")

    def is_latest(self, digest: int) -> bool:
        """Tell whether a row is the one that has just been scored."""
        if not len(self.digests):
            return False
        return bool(self.digests[-1] == digest and self.arrivals[-1] == self.rows_seen)

    def note_scored(self, oddness: Oddness, digest: int) -> None:
        """Let a row wait. Asking about it again at once, as a filter does, changes nothing."""
        if math.isnan(oddness.distance) or self.is_latest(digest):
            return
        self._advance()
        self.unlearned += 1
        self.extend(waiting=[oddness], digests=[digest], arrivals=[self.rows_seen])

    def note_learned(self, oddness: Oddness, digest: int) -> None:
        """Enter a row at once. If it was scored, it waits no more."""
        if math.isnan(oddness.distance):
            return
        places = np.flatnonzero(self.digests == digest)
        if len(places):
            stays = np.arange(len(self.digests)) != places[-1]
            self.convert("waiting", lambda entries: entries[stays])
        else:
            self._advance()
        self.unlearned = 0
        self.enter(oddness)

    def _advance(self) -> None:
        """Count a row, and enter those that have waited long enough."""
        self.rows_seen += 1
        wait = WAITING_SHARE * min(self.count, len(self.distances))
        due = int(self.arrivals.searchsorted(self.rows_seen - wait))
        if due:
            for distance, chance in self.waiting[:due].tolist():
                self.enter(Oddness(distance, chance))
            self.convert("waiting", lambda entries: entries[due:])

    def enter(self, oddness: Oddness) -> None:
        """Put a row in the ring, in place of the oldest."""
        slot = self.count % len(self.distances)
        self.distances[slot] = oddness.distance
        self.chances[slot] = oddness.chance
        self.count += 1

    def erase_digests(self) -> None:
        """Let the waiting rows be known no more."""
        self.digests = np.zeros_like(self.digests)

    def score(self, oddness: Oddness) -> float:
        """Return the share of the ranked rows that were less odd, by distance and by signs."""
        if not self.count or math.isnan(oddness.distance):
            return 0.0
        order = self.distances[: self.count].argsort(kind="stable")
        chances = self.chances[order]
        rank = _rank(self.distances[order], oddness.distance)
        score = _share_less_odd(rank, chances, 1 - rank)
        if oddness.chance < 1:
            by_sign = _share_less_odd(1 - oddness.chance, chances, EQUAL_CHANCES * oddness.chance)
            score = max(score, by_sign)
        return score


def _rank(ordered: Floats, distance: float) -> float:
    """Return the share of distances below one. It rises between them, and beyond all."""
    place = int(ordered.searchsorted(distance))
    below = ordered[place - 1] if place else 0.0
    above = ordered[place] if place < len(ordered) else distance + below
    between = (distance - below) / (above - below) if above > below else 0.0
    return float((place + between) / (len(ordered) + 1))


def _share_less_odd(share: float, chances: Floats, rare: float) -> float:
    """Take out of a share of the nearest rows those that had a sign with a chance up to `rare`.

    The `chances` are in the order of the rows' distances.
    """
    places = len(chances) + 1
    nearest = chances[: int(share * places)]
    had_rare_sign = int(np.count_nonzero(nearest[nearest < 1] <= rare))
    return max(share - had_rare_sign / places, 0.0)
