"""Pairs of unrelated rows, which stand in for non-matches until real ones come."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np

from .._base.checks import are_distinct, require
from .._base.component import Component, Sizes, array, plain, scalar
from .._base.tuned import Tuned
from .._encoder.columns import Cells, row_key
from .._kernels.state import Floats
from .comparisons import Comparisons, as_matrix, names_in
from .pair_log import Examples

MATCHES_KEPT: Tuned[int] = 64  # to draw rows from; a bound on memory and on the work
# Guards, so that a few non-matches among very many matches do not draw the line alone.
ENOUGH_NON_MATCHES: Tuned[int] = 10
MOST_MATCHES_PER_NON_MATCH: Tuned[int] = 4

Pair = tuple[Cells, Cells]


def are_needed(matches: int, non_matches: int) -> bool:
    """Tell whether so many real non-matches are too few."""
    return non_matches < ENOUGH_NON_MATCHES and matches > MOST_MATCHES_PER_NON_MATCH * non_matches


def _are_pairs_of_rows(pairs: Any) -> bool:
    if type(pairs) is not list:
        return False
    return all(type(pair) is tuple and list(map(type, pair)) == [dict, dict] for pair in pairs)


class RandomPairs(Component):
    """The rows of the latest matches, and how far apart those of different matches are."""

    is_collecting = scalar(True)
    matches: list[Pair] = plain([], _are_pairs_of_rows)
    distances = array(float, "random_pairs", low=0)
    names: list[Hashable] = plain([], are_distinct)  # of the comparisons
    compared = array(float, "random_comparisons random_pairs", low=0, high=1, gaps=True)

    def _restored(self, sizes: Sizes) -> None:
        require(len(self.names) == len(self.compared), "the comparisons and their names disagree")

    def keep(self, matches: Iterable[Pair]) -> None:
        """Keep the rows of some matches, in place of the oldest."""
        self.matches = [*self.matches, *matches][-MATCHES_KEPT:]

    def drop_rows(self) -> None:
        """Forget the rows, and keep what was measured on them."""
        self.matches = []

    def close(self) -> None:
        """Forget everything, and collect no more."""
        self.drop_rows()
        self.record(np.zeros(0), [])
        self.is_collecting = False

    def draw(self) -> list[Pair]:
        """Pair the first row of each match with the second of others.

        Those lie far from it in the stream, where neighbours are often about the same thing.
        """
        count = len(self.matches)
        keys = [set(map(row_key, match)) for match in self.matches]
        pairs = []
        for offset in sorted({count // 3, count // 2} - {0}):
            for own in range(count):
                other = (own + offset) % count
                if keys[own].isdisjoint(keys[other]):  # else all four rows match
                    pairs.append((self.matches[own][0], self.matches[other][1]))
        return pairs

    def record(self, distances: Floats, pairs: Sequence[Comparisons]) -> None:
        """Take the measurements of the pairs that were drawn."""
        names = names_in(pairs)
        compared = as_matrix(names, pairs, len(distances))
        vars(self).update(distances=distances, names=names, compared=compared)

    def examples(self, names: Sequence[Hashable], total_weight: float) -> Examples:
        """Return the measurements, with some comparisons in their order."""
        count = len(self.distances)
        compared = np.full((len(names), count), np.nan)
        for place, name in enumerate(names):
            if name in self.names:
                compared[place] = self.compared[self.names.index(name)]
        return Examples(self.distances, compared, np.full(count, total_weight / max(count, 1)))
