"""A learned metric as plain arrays."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import numpy as np

from .._input.landmarks import rbf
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
        landmarks: None, or the rows of a learner with `landmarks=`. Then `components` maps a row's
            kernel values, which are `exp(-|(x - landmark) * inverse_scale|^2)`.
        inverse_scale: One value for each feature, if there are landmarks.
    """

    features: list[Hashable]
    components: Floats
    offset: Floats
    center: Floats
    constant: tuple[Hashable, ...] = ()
    landmarks: Floats | None = None
    inverse_scale: Floats | None = None

    @property
    def matrix(self) -> Floats:
        """The Mahalanobis matrix, which SciPy and scikit-learn call `VI`."""
        rows = np.diag(self.components) if self._is_diagonal else self.components
        return rows.T @ rows

    @property
    def _is_diagonal(self) -> bool:
        """Whether `components` is only a diagonal, as in the prior from a diagonal learner."""
        return np.ndim(self.components) == 1

    def transform(self, X: Any) -> Floats:
        """Project an array whose columns are `features`. NaN stands for a missing value."""
        X = np.asarray(X, float)
        if X.shape[-1:] != (len(self.features),):
            raise ValueError(f"X must have {len(self.features)} columns, not shape {X.shape}")
        X = np.where(np.isnan(X), self.center, X)
        if self.landmarks is not None and self.inverse_scale is not None:
            z, points = ((rows - self.center) * self.inverse_scale for rows in (X, self.landmarks))
            X = rbf(z.reshape(-1, z.shape[-1]), points).reshape(*z.shape[:-1], len(points))
        return (X * self.components if self._is_diagonal else X @ self.components.T) + self.offset

    def __repr__(self) -> str:
        return f"Projection({len(self.features)} features to {len(self.components)} outputs)"


Projection.__module__ = "streamml"  # the path that pickles hold
