"""Distances in what an index's columns cannot hold: terms, and categories without a column."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from .._input.columns import Cells
from .._kernels.state import Floats
from .._terms.store import NO_TERMS, TermStore

_APART = 2.0  # the squared distance of two categories that have columns, under the prior


def _terms(cells: Cells) -> dict[Hashable, float]:
    return {name: value for name, value in cells.items() if not isinstance(value, str)}


def category_distance(a: Cells, b: Cells) -> float:
    """Return what the categories in two rows' sparse cells add to their squared distance."""
    return _APART * sum(isinstance(v, str) and b.get(name, v) != v for name, v in a.items())


class SparseCells:
    """The sparse cells of some items, arranged for search."""

    def __init__(self, by_slot: Mapping[int, Cells], slots: Sequence[int]) -> None:
        from scipy import sparse  # which would slow `import streamml`

        each = [by_slot.get(slot, {}) for slot in slots]
        places: dict[Hashable, int] = {}
        every = [_terms(cells) or {NO_TERMS: 1.0} for cells in each]
        words = [places.setdefault(name, len(places)) for terms in every for name in terms]
        values = [value for terms in every for value in terms.values()]
        self._matrix = sparse.csr_array((values, words, np.cumsum([0, *map(len, every)])))
        self._names = list(places)
        self._categories: dict[Hashable, dict[str, list[int]]] = {}
        for slot, cells in enumerate(each):
            for name, value in cells.items():
                if isinstance(value, str):
                    self._categories.setdefault(name, {}).setdefault(value, []).append(slot)
        self._holders = {n: np.hstack([*own.values()]) for n, own in self._categories.items()}

    def distances(self, query: Cells, terms: TermStore) -> Floats:
        """Return the sparse cells' part of every item's squared distance."""
        found = np.zeros(self._matrix.shape[0])
        for name in self._holders.keys() & query.keys():
            found[self._holders[name]] += _APART
            found[self._categories[name].get(query[name], [])] -= _APART
        if terms.vocabulary:
            found += terms.distances_to(_terms(query), self._names, self._matrix)
        return found
