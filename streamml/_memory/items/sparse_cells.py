"""What items' sparse cells add to their distances: terms, and categories without a column."""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from ..._encoder.columns import Cells
from ..._kernels.state import Floats
from ..._metric.terms.store import NO_TERMS, TermStore

_APART = 2.0  # the squared distance of two categories that have columns, under the prior


def _terms(cells: Cells) -> dict[Hashable, float]:
    return {name: value for name, value in cells.items() if not isinstance(value, str)}


def _categories(cells: Cells) -> dict[Hashable, str]:
    return {name: value for name, value in cells.items() if isinstance(value, str)}


def category_distance(a: Cells, b: Cells) -> float:
    """Return what the categories in two rows' sparse cells add to their squared distance."""
    differing = [name for name, value in _categories(a).items() if b.get(name, value) != value]
    return _APART * len(differing)


class SparseCells:
    """The sparse cells of some items, arranged for search."""

    def __init__(self, by_slot: Mapping[int, Cells], slots: Sequence[int]) -> None:
        items = [by_slot.get(slot, {}) for slot in slots]
        self._arrange_terms(items)
        self._arrange_categories(items)

    def _arrange_terms(self, items: list[Cells]) -> None:
        """Make a sparse matrix with a row for each item, and name its columns."""
        from scipy import sparse  # which would slow `import streamml`

        documents = [_terms(cells) or {NO_TERMS: 1.0} for cells in items]
        places: dict[Hashable, int] = {}
        columns = [places.setdefault(name, len(places)) for terms in documents for name in terms]
        values = [value for terms in documents for value in terms.values()]
        starts = np.cumsum([0, *map(len, documents)])
        self._matrix = sparse.csr_array((values, columns, starts))
        self._names = list(places)

    def _arrange_categories(self, items: list[Cells]) -> None:
        """List the items that have each category of a feature, and those that have any."""
        self._by_category: dict[Hashable, dict[str, list[int]]] = {}
        for item, cells in enumerate(items):
            for name, category in _categories(cells).items():
                self._by_category.setdefault(name, {}).setdefault(category, []).append(item)
        self._by_feature = {
            name: np.hstack(list(holders.values())) for name, holders in self._by_category.items()
        }

    def distances(self, query: Cells, terms: TermStore) -> Floats:
        """Return the sparse cells' part of every item's squared distance."""
        found = np.zeros(self._matrix.shape[0])
        for name in self._by_feature.keys() & query.keys():
            alike = self._by_category[name].get(query[name], [])
            found[self._by_feature[name]] += _APART
            found[alike] -= _APART
        if terms.vocabulary:
            found += terms.distances_to(_terms(query), self._names, self._matrix)
        return found
