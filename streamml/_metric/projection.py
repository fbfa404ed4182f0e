"""A learned metric as plain arrays."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._kernels.state import Floats


@dataclasses.dataclass(frozen=True, eq=False)
class Projection:
    """A snapshot of a metric: `X @ components.T + offset` has its distances as Euclidean ones.

    Get one from `learner.export()`. It is also a valid `prior=`.

    Attributes:
        features: The columns of X, in order. A category's column is named "feature=value" and
            holds 0 or 1.
        components: One row for each output, in the features' own units.
        offset: One value for each output. It centres them, and does not affect distances.
        center: The value to put in each column where a feature is missing.
        constant: The features that never varied. As a prior, it leaves their scales to be learned.
    """

    features: list[Hashable]
    components: Floats
    offset: Floats
    center: Floats
    constant: tuple[Hashable, ...] = ()

    @property
    def matrix(self) -> Floats:
        """The Mahalanobis matrix, which SciPy and scikit-learn call `VI`."""
        return (
            np.diag(self.components**2)
            if self._is_diagonal
            else self.components.T @ self.components
        )

    @property
    def _is_diagonal(self) -> bool:
        """Whether `components` is only a diagonal, as in the prior from a diagonal learner."""
        return np.ndim(self.components) == 1

    def transform(self, X: Any) -> Floats:
        """Project an array whose columns are `features`. NaN stands for a missing value."""
        X = np.asarray(X, float)
        if X.shape[-1:] != (len(self.features),):
            raise ValueError(f"X must have {len(self.features)} columns, not shape {X.shape}")
        X = self._inputs(np.where(np.isnan(X), self.center, X))
        return (X * self.components if self._is_diagonal else X @ self.components.T) + self.offset

    def _inputs(self, X: Floats) -> Floats:
        return X

    def __repr__(self) -> str:
        return f"Projection({len(self.features)} features to {len(self.components)} outputs)"


Projection.__module__ = "streamml"  # the path that pickles hold


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class KernelProjection(Projection):
    """The same for a learner with landmarks, where `components` maps a row's kernel values.

    Those are `exp(-|(x - landmark) * inverse_scale|^2)`, one for each row of `landmarks`.
    """

    landmarks: Floats
    inverse_scale: Floats

    def _inputs(self, X: Floats) -> Floats:
        z, points = ((rows - self.center) * self.inverse_scale for rows in (X, self.landmarks))
        squares = (z**2).sum(axis=-1, keepdims=True) - 2 * z @ points.T + (points**2).sum(axis=1)
        return np.exp(-np.maximum(squares, 0))
