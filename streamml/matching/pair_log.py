"""The latest pairs of each verdict: their distances and comparisons, and none of their values."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import are_distinct, require
from .._base.component import Component, Sizes, array, plain, scalar
from .._base.tuned import Tuned
from .._kernels.state import DISSIMILAR, SIMILAR, Floats, Ints
from .comparisons import Comparisons

PAIRS_LOGGED: Tuned[int] = 2000  # of each verdict; a bound on memory
# Guards, so that rare matches stay calibrated.
SHORTEST_PAIR_MEMORY: Tuned[int] = 200
MATCHES_REMEMBERED: Tuned[int] = 25

LONGEST_WAIT = 64  # pairs that may be logged before a fit takes them in
RENEW_EVERY = 4 * LONGEST_WAIT
_MEMORIES_KEPT = 6  # by then, a pair's weight has faded to a 400th
_DISTANCE, _WEIGHT, _NUMBER = range(3)  # the columns of the log


class Examples(NamedTuple):
    """Pairs of one verdict."""

    distances: Floats
    compared: Floats  # by comparison and then by pair, with NaN for one that could not be made
    weights: Floats

    def joined(self, other: "Examples") -> "Examples":
        """Return these and then some others."""
        return Examples(*(np.concatenate(both, axis=-1) for both in zip(self, other, strict=True)))


class PairLog(Component):
    """A ring for each verdict, so that the order of the verdicts does not matter."""

    count = scalar(0)
    renewed = scalar(0)  # the count at the latest renewal
    seen = array(int, "2")  # by verdict, as the rings are: SIMILAR, then DISSIMILAR
    tally = array(float, "2", low=0)  # the same, halved whenever both are large
    # Each pair's distance before it was learned, its weight, and its number among all, from 1.
    log = array(float, "2 logged 3", low=0)
    places: dict[Any, int] = plain({}, are_distinct)  # of each comparison; a file has a list
    compared = array(float, "comparisons 2 logged", low=0, high=1, gaps=True)

    def __init__(self) -> None:
        super().__init__(logged=PAIRS_LOGGED)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"places": list(self.places)}

    def _restored(self, sizes: Sizes) -> None:
        names = list(self.places)
        require(all(type(name) is tuple and len(name) == 2 for name in names), "a name is no pair")
        require(len(names) == len(self.compared), "the comparisons and their names disagree")
        require(self._size > LONGEST_WAIT, "the log of pairs is too short")
        self.places = {name: place for place, name in enumerate(names)}

    @property
    def _size(self) -> int:
        return int(self.log.shape[1])

    def _slots(self, verdict: int) -> Ints:
        """Return those in one verdict's ring that are in use, newest first."""
        seen = self.seen[verdict]
        return (seen - 1 - np.arange(min(seen, self._size))) % self._size

    # Writing.

    def has_places_for(self, pair: Comparisons) -> bool:
        """Tell whether a pair can be logged without a change of `places`."""
        return self.places.keys() >= pair.keys()

    def append(
        self, verdicts: Ints, distances: Floats, weights: Floats, pairs: Sequence[Comparisons]
    ) -> None:
        """Log pairs, with any comparisons."""
        is_match = verdicts == SIMILAR
        rank_in_verdict = np.where(is_match, np.cumsum(is_match), np.cumsum(~is_match)) - 1
        slots = (self.seen[verdicts] + rank_in_verdict) % self._size
        numbers = self.count + 1 + np.arange(len(slots))
        self.log[verdicts, slots] = np.column_stack([distances, weights, numbers])

        if not pairs:
            self.compared[:, verdicts, slots] = np.nan
        for verdict, slot, pair in zip(verdicts.tolist(), slots.tolist(), pairs, strict=False):
            if not self.has_places_for(pair):
                self._make_places(pair)
            self.compared[:, verdict, slot] = [pair.get(name, np.nan) for name in self.places]

        added = np.bincount(verdicts, minlength=2)
        # One statement, here and below, so that no interruption can split the change.
        vars(self).update(seen=self.seen + added, tally=self.tally + added)
        self.count += len(slots)

    def _make_places(self, pair: Comparisons) -> None:
        """Make room for a pair's comparisons, and drop those that no logged pair has."""
        is_used: Any = ~np.isnan(self.compared).all(axis=(1, 2))
        kept = [name for name, used in zip(self.places, is_used, strict=True) if used]
        names = list(dict.fromkeys([*kept, *pair]))
        added = np.full((len(names) - len(kept), 2, self._size), np.nan)
        compared = np.concatenate([self.compared[is_used], added])
        places = {name: place for place, name in enumerate(names)}
        vars(self).update(places=places, compared=compared)

    def renew(self, distances_now: Callable[[int], Floats]) -> None:
        """Now and then, measure anew the pairs of a verdict that has not come up since."""
        if self.count % RENEW_EVERY or self.count == self.renewed:
            return
        for verdict in SIMILAR, DISSIMILAR:
            slots = self._slots(verdict)
            if len(slots) and self.log[verdict, slots[0], _NUMBER] <= self.count - RENEW_EVERY:
                self._remeasure(verdict, slots, distances_now(verdict)[: len(slots)])
        if self.tally.min() > self._size:
            self.tally = self.tally / 2
        self.renewed = self.count

    def _remeasure(self, verdict: int, slots: Ints, distances: Floats) -> None:
        """Replace the distances of the newest pairs. Older ones are stale, and stop counting."""
        if len(distances):
            self.log[verdict, slots[: len(distances)], _DISTANCE] = distances
            self.log[verdict, slots[len(distances) :], _WEIGHT] = 0

    # Reading, as it was after `count` pairs. That may be up to LONGEST_WAIT pairs ago.

    def logged_since(self, verdict: int, count: int) -> int:
        """Return how many pairs of a verdict have come since then."""
        return int(np.count_nonzero(self.log[verdict, self._slots(verdict), _NUMBER] > count))

    def latest(self, verdict: int, count: int, most: int) -> Examples:
        """Return the latest pairs of a verdict, newest first, with the weights that they had."""
        slots = self._slots(verdict)[self.logged_since(verdict, count) :]
        slots = slots[: self._size - LONGEST_WAIT]  # later pairs may have overwritten the others
        slots = slots[self.log[verdict, slots, _WEIGHT] > 0][:most]
        return Examples(
            distances=self.log[verdict, slots, _DISTANCE],
            compared=self.compared[:, verdict, slots],
            weights=self.log[verdict, slots, _WEIGHT],
        )

    def faded(self, count: int) -> list[Examples]:
        """Return the latest pairs of each verdict, weighted for a fit.

        A verdict counts by how common it has been. Within one, recent pairs count most.
        """
        verdicts = SIMILAR, DISSIMILAR
        tally = (self.tally - [self.logged_since(each, count) for each in verdicts]).clip(1e-9)
        shares = tally / tally.sum()
        memory = self._memory(count, shares.min())
        total_mass = memory * -math.expm1(-count / memory)

        found = [
            self.latest(verdict, count, math.ceil(_MEMORIES_KEPT * memory * shares[verdict]))
            for verdict in verdicts
        ]
        given = np.concatenate([examples.weights for examples in found])
        usual_weight = given.mean() if len(given) else 1.0
        weighted = []
        for examples, share in zip(found, shares, strict=True):
            fading = np.exp(-np.arange(len(examples.weights)) / (memory * share))
            masses = fading * share * total_mass / (fading.sum() or 1.0)
            weighted.append(examples._replace(weights=masses * examples.weights / usual_weight))
        return weighted

    def _memory(self, count: int, rarer_share: float) -> float:
        """Return the number of pairs over which a weight fades to 1/e."""
        if self.places:  # comparisons, unlike distances, do not go stale
            return 2 * PAIRS_LOGGED
        memory = max(SHORTEST_PAIR_MEMORY, MATCHES_REMEMBERED / rarer_share)
        return min(memory, count / 4 + 10)  # a young metric changes fast
