"""A metric as plain arrays, and as the prior that a learner starts from."""

import dataclasses
from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._kernels.state import Floats
from .landmarks import rbf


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


NAMED = ("identity", "inverse_covariance")
Prior = str | Floats | Projection | None


def _as_floats(value: Any, argument: str) -> Floats:
    try:
        return np.array(value, float)
    except (TypeError, ValueError):
        raise TypeError(f"{argument} must be a square matrix, not {shown(value)}") from None


def checked_matrix(value: Any, argument: str, *, definite: bool = True) -> Floats:
    """Return a copy of a symmetric positive definite, or semidefinite, matrix."""
    matrix = _as_floats(value, argument)
    if matrix.ndim != 2 or not 0 < len(matrix) == matrix.shape[1] or not np.isfinite(matrix).all():
        raise ValueError(f"{argument} must be a finite square matrix; its shape is {matrix.shape}")
    scale = np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), 1.0))
    unitless = matrix / np.outer(scale, scale)
    if not np.allclose(unitless, unitless.T, rtol=0, atol=1e-6):
        raise ValueError(f"{argument} must be symmetric")
    if np.linalg.eigvalsh(unitless)[0] <= (1e-14 if definite else -1e-9):
        kind = "definite; add a small multiple of the identity" if definite else "semidefinite"
        raise ValueError(f"{argument} must be positive {kind}")
    return (matrix + matrix.T) / 2


def frozen(prior: Any) -> Prior:
    """Check a `prior=` and turn a model into plain arrays, which River's clone does not reset."""
    prior = getattr(prior, "learner", prior)
    if getattr(prior, "landmarks", None) is not None:
        raise ValueError("prior must be linear in the features, so it cannot have landmarks")
    if isinstance(prior, Projection):
        shape = np.shape(prior.components)
        if shape[-1:] != (len(prior.features),) or not np.isfinite(prior.components).all():
            raise ValueError("prior must have finite components, with a column for each feature")
        return prior
    if prior is None or isinstance(prior, str):
        if prior not in (None, *NAMED):
            raise ValueError(f"prior must be one of {NAMED}, a matrix or a model, not {prior!r}")
        return prior
    if hasattr(prior, "export"):
        projection: Projection = getattr(prior, "_as_prior", prior.export)()
        if not projection.features:
            raise ValueError("prior is a model that has not learned anything")
        return projection
    return _from_array(prior)


def _from_array(prior: Any) -> Floats | Projection:
    """Take a flat array as the matrix's diagonal, and a wide one as the map to fewer outputs."""
    values: Any = _as_floats(prior, "prior")
    is_named = nw.dependencies.is_pandas_series(prior) or nw.dependencies.is_pandas_dataframe(prior)
    if getattr(prior, "ndim", None) == 1:
        if not (len(values) and np.isfinite(values).all() and (values > 0).all()):
            raise ValueError("prior must be positive and finite, if it is a diagonal")
        values = np.sqrt(values)
    elif values.ndim == 2 and 0 < len(values) < values.shape[1]:
        if not np.isfinite(values).all() or not values.any():
            raise ValueError("prior must be finite, and not all zeros")
    elif is_named:
        values = np.linalg.cholesky(checked_matrix(values, "prior")).T
    else:
        return checked_matrix(values, "prior")
    zeros = np.zeros(values.shape[-1])
    return Projection(list(prior.keys() if is_named else range(len(zeros))), values, zeros, zeros)


def names_of(prior: Prior) -> list[Hashable] | None:
    """Return the names that a given prior carries. Positions 0, 1, 2... are not names."""
    if isinstance(prior, Projection) and prior.features != list(range(len(prior.features))):
        return prior.features
    return None


def size_of(prior: Prior) -> int:
    """Return the number of columns of a given prior, or 0 for a named one."""
    if isinstance(prior, Projection):
        return len(prior.features)
    return len(prior) if isinstance(prior, np.ndarray) else 0


def constant_in(prior: Prior) -> list[int]:
    """Return the columns of a given prior whose features never varied."""
    constant = set(getattr(prior, "constant", ()))
    return [j for j, name in enumerate(getattr(prior, "features", ())) if name in constant]
