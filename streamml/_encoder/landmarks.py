"""Nystrom features: columns whose distances are those in an RBF kernel's space.

They are the coordinates of one more vector, which follows from a row's own columns. Those stay, so
that rows can be read back, but count for nothing in the metric.
"""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from .._base.checks import LARGEST, require
from .._base.component import Component, Sizes, array, rows_field
from .._kernels.state import Floats, Ints

LANDMARK = "(landmark)"  # the name of that vector
_LEAST_EIGENVALUE = 1e-8  # a direction with less comes from landmarks that nearly coincide


def squared_distances(z: Floats, points: Floats) -> Floats:
    """Return the squared distances between two sets of rows. Each depends on its two alone."""
    from scipy.spatial.distance import cdist  # at the top, it would slow `import streamml`

    return cdist(z, points, "sqeuclidean")


def rbf(z: Floats, points: Floats) -> Floats:
    """Return the kernel between two sets of scaled rows."""
    return np.exp(-squared_distances(z, points))


class Landmarks(Component):
    """Some rows, and the kernel around them. Columns that come later take no part in it.

    The features of a row x are K^(-1/2) k(x), where K is the kernel among the landmarks, and k(x)
    that between x and each of them.
    """

    rows = rows_field("landmarks d")
    centre = array(float, "d", fill=0)
    inverse_scale = array(float, "d", low=0, fill=0)  # which includes the kernel's width
    whitening = array(float, "landmarks landmarks")  # K^(-1/2)

    def settle(self, rows: Floats, count: int, inverse_scale: Floats) -> None:
        """Fit the kernel to some distinct rows, and take `count` of them as the landmarks.

        The kernel is exp(-d / median d), where d is the squared distance between scaled rows.
        """
        n_values = (~np.isnan(rows)).sum(axis=0)
        self.centre = np.nansum(rows, axis=0) / np.maximum(n_values, 1)
        self.inverse_scale = inverse_scale
        scaled = self._scaled(rows)
        squares = squared_distances(scaled, scaled)
        median = np.median(squares[squares > 0]) if squares.any() else 1
        self.inverse_scale = inverse_scale / np.sqrt(median)
        evenly_spaced = np.arange(count) * len(rows) // count
        self.move_to(rows[evenly_spaced])

    def move_to(self, rows: Floats) -> None:
        """Keep the kernel, and take other landmarks."""
        scaled = self._scaled(rows)
        eigenvalues, eigenvectors = np.linalg.eigh(rbf(scaled, scaled))
        is_kept = eigenvalues > _LEAST_EIGENVALUE
        inverse_roots = np.zeros(len(eigenvalues))
        inverse_roots[is_kept] = 1 / np.sqrt(eigenvalues[is_kept])
        self.rows = rows
        self.whitening = (eigenvectors * inverse_roots) @ eigenvectors.T

    def filled(self, rows: Floats) -> Floats:
        """Return rows whose gaps stand at the centre."""
        return np.where(np.isnan(rows), self.centre, rows)

    def _scaled(self, rows: Floats) -> Floats:
        return (self.filled(rows) - self.centre) * self.inverse_scale

    def features(self, rows: Floats) -> Floats:
        """Return the Nystrom features of rows. Those of one do not depend on the others."""
        kernel = rbf(self._scaled(rows), self._scaled(self.rows))
        # A matrix product would round a row differently in batches of different sizes.
        return np.vecdot(kernel[:, None], self.whitening)


class Backlog(Component):
    """The samples and constraints that came before the landmarks. Each is one *entry*."""

    rows = rows_field("backlog_rows d")  # those of all the entries, one after another
    sizes = array(int, "backlog_entries")  # a constraint's number of rows, or 0 for a sample
    feedback = array(float, "backlog_entries 4", low=-(LARGEST**2), high=LARGEST**2, edited=True)
    identities = array(int, "backlog_entries 2", low=-1, high=2**63)  # a sample's digest first

    def _restored(self, sizes: Sizes) -> None:
        require(self._row_counts().sum() == len(self.rows), "the backlog and its rows disagree")

    def _row_counts(self) -> Ints:
        """Return the number of rows of each entry."""
        return np.maximum(self.sizes, 1)

    def entries(self) -> Iterator[tuple[Floats, Floats, Ints | None]]:
        """Yield each entry's rows, its feedback, and its identity if it is a sample."""
        ends = np.cumsum(self._row_counts())
        rows = np.split(self.rows, ends[:-1])
        for i, size in enumerate(self.sizes.tolist()):
            yield rows[i], self.feedback[i], None if size else self.identities[i]

    def digests(self) -> tuple[NDArray[np.bool_], Ints]:
        """Tell which rows are samples, and return the digest of each row's entry."""
        counts = self._row_counts()
        return np.repeat(self.sizes == 0, counts), np.repeat(self.identities[:, 0], counts)

    def erase(self, is_gone: NDArray[np.bool_] | slice) -> None:
        """Drop each entry that has a row which `is_gone`."""
        entries = np.arange(len(self.sizes))
        entry_of_row = np.repeat(entries, self._row_counts())
        is_kept = ~np.isin(entries, entry_of_row[is_gone])
        self.rows = self.rows[is_kept[entry_of_row]]
        self.convert("backlog_entries", lambda old: old[is_kept])
