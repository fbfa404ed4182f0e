"""Nystrom features: columns whose distances are those in an RBF kernel's space.

They are the coordinates of one more vector, which follows from a row's own columns. Those stay, so
that rows can be read back, but count for nothing in the metric.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.checks import LARGEST, require
from .._base.component import Component, Sizes, array, rows_field
from .._kernels.state import Floats

LANDMARK = "(landmark)"  # the name of that vector


def squared_distances(z: Floats, points: Floats) -> Floats:
    """Return those between two sets of rows. Each depends on its two rows alone."""
    from scipy.spatial.distance import cdist  # which would slow `import streamml`

    return cdist(z, points, "sqeuclidean")


def rbf(z: Floats, points: Floats) -> Floats:
    """Return the kernel between two sets of scaled rows."""
    return np.exp(-squared_distances(z, points))


class Landmarks(Component):
    """Some rows, and the kernel around them. Columns that come later take no part in it."""

    rows = rows_field("landmarks d")
    centre = array(float, "d", fill=0)
    inverse_scale = array(float, "d", low=0, fill=0)  # which includes the kernel's width
    whitening = array(float, "landmarks landmarks")

    def settle(self, rows: Floats, count: int, inverse_scale: Floats) -> None:
        """Take so many of some distinct rows. The kernel is exp(-d / median d) on scaled rows."""
        self.centre = np.nansum(rows, axis=0) / np.maximum((rows == rows).sum(axis=0), 1)
        self.inverse_scale = inverse_scale
        squares = squared_distances(self._scaled(rows), self._scaled(rows))
        median = np.median(squares[squares > 0]) if squares.any() else 1
        self.inverse_scale = inverse_scale / np.sqrt(median)
        self.move_to(rows[np.arange(count) * len(rows) // count])

    def move_to(self, rows: Floats) -> None:
        """Keep the kernel, and take other landmarks."""
        values, vectors = np.linalg.eigh(rbf(self._scaled(rows), self._scaled(rows)))
        roots = np.where(values > 1e-8, 1 / np.sqrt(np.maximum(values, 1e-8)), 0)
        self.rows, self.whitening = rows, (vectors * roots) @ vectors.T

    def filled(self, rows: Floats) -> Floats:
        """Return rows whose gaps stand at the centre."""
        return np.where(rows == rows, rows, self.centre)

    def _scaled(self, rows: Floats) -> Floats:
        return (self.filled(rows) - self.centre) * self.inverse_scale

    def features(self, rows: Floats) -> Floats:
        """Return the Nystrom features of rows. Those of one do not depend on the others."""
        return np.vecdot(rbf(self._scaled(rows), self._scaled(self.rows))[:, None], self.whitening)


class Backlog(Component):
    """The samples and constraints that came before the landmarks, one after another."""

    rows = rows_field("backlog_rows d")
    sizes = array(int, "told")  # the number of rows of each; 0 stands for a sample's one
    feedback = array(float, "told 4", low=-(LARGEST**2), high=LARGEST**2, edited=True)

    def _restored(self, sizes: Sizes) -> None:
        require(self.sizes.clip(1).sum() == len(self.rows), "the backlog and its rows disagree")

    def entries(self) -> Iterator[tuple[bool, Floats, Floats]]:
        """Yield whether each is a sample, its rows, and its feedback."""
        each = np.split(self.rows, np.cumsum(self.sizes.clip(1))[:-1])
        return zip((self.sizes == 0).tolist(), each, self.feedback, strict=False)

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Drop all that has some rows."""
        told = np.repeat(np.arange(len(self.sizes)), self.sizes.clip(1))
        is_kept = ~np.isin(np.arange(len(self.sizes)), told[is_gone(self.rows)])
        self.rows = self.rows[is_kept[told]]
        self.convert("told", lambda old: old[is_kept])
