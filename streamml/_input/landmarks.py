"""Nystrom features: columns whose distances are those in an RBF kernel's space.

They are the coordinates of one more vector, which follows from a row's own columns. Those stay, so
that rows can be read back, but count for nothing in the metric.
"""

import math
from typing import Self

import numpy as np

from .._base.checks import LARGEST
from .._base.component import Component, array
from .._kernels.linalg import dot
from .._kernels.numba_ext.jit import kernel
from .._kernels.state import Floats, usable
from .columns import Layout

LANDMARK = "(landmark)"  # of that vector


@kernel
def _lift(z: Floats, landmarks: Floats, whitening: Floats, near: Floats, out: Floats) -> None:
    """Go row by row, so that a row's features do not depend on the rows beside it."""
    for i in range(len(z)):
        for j in range(len(landmarks)):
            square = 0.0
            for k in range(z.shape[1]):
                square += (z[i, k] - landmarks[j, k]) ** 2
            near[j] = math.exp(-square)
        for j in range(len(landmarks)):
            out[i, j] = dot(whitening[j], near)


class Landmarks(Component):
    """Some rows, and the kernel around them. It is replaced, and never changed."""

    rows = array(float, "landmarks d", low=-LARGEST, high=LARGEST, gaps=True)
    centre = array(float, "d")
    inverse_scale = array(float, "d", low=0)  # which includes the kernel's width
    whitening = array(float, "landmarks landmarks")

    @classmethod
    def around(cls, rows: Floats, count: int, inverse_scale: Floats) -> Self:
        """Take so many of some distinct rows. The kernel is exp(-d / median d) on scaled rows."""
        from scipy.spatial.distance import pdist  # which would slow `import streamml`

        new, is_given = cls(), rows == rows
        new.centre = np.nansum(rows, axis=0) / np.maximum(is_given.sum(axis=0), 1)
        new.inverse_scale = inverse_scale
        squares = pdist(new._scaled(rows), "sqeuclidean")  # noqa: SLF001
        new.inverse_scale = inverse_scale / np.sqrt(
            np.median(squares[squares > 0]) if squares.any() else 1
        )
        return new.with_rows(rows[np.arange(count) * len(rows) // count])

    def with_rows(self, rows: Floats) -> Self:
        """Return the same kernel, through other landmarks."""
        new, z = self.copy(), self._scaled(rows)
        values, vectors = np.linalg.eigh(np.exp(-((z[:, None] - z) ** 2).sum(axis=2)))
        roots = np.where(values > 1e-8, 1 / np.sqrt(np.maximum(values, 1e-8)), 0)
        new.rows, new.whitening = rows, (vectors * roots) @ vectors.T
        return new

    def reshaped(self, layout: Layout) -> Self:
        """Follow a change of columns. New ones take no part in the kernel."""
        new = self.copy()
        new.rows, new.centre = layout.rows(self.rows), layout.values(self.centre, 0)
        new.inverse_scale = layout.values(self.inverse_scale, 0)
        return new

    def _scaled(self, rows: Floats) -> Floats:
        return np.asarray(np.where(rows == rows, rows - self.centre, 0) * self.inverse_scale)

    def features(self, rows: Floats) -> Floats:
        """Return the Nystrom features of rows."""
        out = np.empty((len(rows), len(self.rows)))
        z = self._scaled(rows)
        points = self._scaled(self.rows)
        _lift(usable(z), usable(points), self.whitening, np.empty(len(points)), out)
        return out
