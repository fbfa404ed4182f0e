"""The metric that a learner starts from."""

from collections.abc import Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._kernels.state import DIAGONAL, FULL, Floats
from . import geometry as _geometry
from .projection import KernelProjection, Projection

NAMED = ("identity", "inverse_covariance")
Prior = str | Floats | Projection | None


def checked_matrix(value: Any, argument: str, *, definite: bool = True) -> Floats:
    """Return a copy of a symmetric positive definite, or semidefinite, matrix."""
    try:
        matrix = np.array(value, float)
    except (TypeError, ValueError):
        raise TypeError(f"{argument} must be a square matrix, not {shown(value)}") from None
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
    if prior is None:
        return prior
    if isinstance(prior, KernelProjection) or getattr(
        getattr(prior, "learner", prior), "landmarks", None
    ):
        raise ValueError("prior must be linear in the features, so it cannot have landmarks")
    if isinstance(prior, Projection):
        shape = np.shape(prior.components)
        if shape[-1:] != (len(prior.features),) or not np.isfinite(prior.components).all():
            raise ValueError("prior must have finite components, with a column for each feature")
        return prior
    if isinstance(prior, str):
        if prior not in NAMED:
            raise ValueError(f"prior must be one of {NAMED}, a matrix or a model, not {prior!r}")
        return prior
    prior = getattr(prior, "learner", prior)
    if hasattr(prior, "export"):
        projection: Projection = getattr(prior, "_as_prior", prior.export)()
        if not projection.features:
            raise ValueError("prior is a model that has not learned anything")
        return projection
    if _is_flat(prior):
        return _diagonal(prior)
    if _is_wide(prior):
        return _components(prior)
    matrix = checked_matrix(prior, "prior")
    if nw.dependencies.is_pandas_dataframe(prior):
        zeros = np.zeros(len(matrix))
        components = np.linalg.cholesky(matrix).T.astype(float)
        return Projection(list(prior.columns), components, zeros, zeros)
    return matrix


def _is_flat(value: Any) -> bool:
    return getattr(value, "ndim", None) == 1


def _diagonal(value: Any) -> Prior:
    """Take a flat array or a pandas Series as the diagonal of the matrix."""
    diagonal = np.array(value, float)
    if not (len(diagonal) and np.isfinite(diagonal).all() and (diagonal > 0).all()):
        raise ValueError("prior must be positive and finite, if it is a diagonal")
    is_named, zeros = nw.dependencies.is_pandas_series(value), np.zeros(len(diagonal))
    names = list(value.index if is_named else range(len(zeros)))
    return Projection(names, np.sqrt(diagonal), zeros, zeros)


def _is_wide(value: Any) -> bool:
    try:
        rows, columns = np.shape(value)
    except ValueError:
        return False
    return bool(0 < rows < columns)


def _components(value: Any) -> Prior:
    """Take an r x d matrix as the map to r outputs."""
    components = np.array(value, float)
    if not np.isfinite(components).all() or not components.any():
        raise ValueError("prior must be finite, and not all zeros")
    is_named, zeros = nw.dependencies.is_pandas_dataframe(value), np.zeros(components.shape[1])
    return Projection(
        list(value.columns if is_named else range(len(zeros))), components, zeros, zeros
    )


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
    if not isinstance(prior, Projection):
        return []
    constant = set(prior.constant)
    return [j for j, name in enumerate(prior.features) if name in constant]


def standardised(prior: Floats | Projection, geometry: int, rank: int) -> tuple[Floats, Floats]:
    """Split a given prior into inverse scales, and a factor on the standardised columns."""
    rows = prior.components if isinstance(prior, Projection) else np.linalg.cholesky(prior).T
    if rows.ndim == 1 and geometry != DIAGONAL:
        rows = np.diag(rows) if geometry == FULL else random_columns(rank, len(rows), [0]) * rows
    inverse_scale = np.linalg.norm(np.atleast_2d(rows), axis=0)
    # A fitted model may ignore a feature, and a LogDet step cannot revive a weight of zero.
    inverse_scale = np.where(
        inverse_scale > 0, inverse_scale, 1e-6 * inverse_scale[inverse_scale > 0].min(initial=1.0)
    )
    if geometry == DIAGONAL:
        return inverse_scale, np.ones((1, len(inverse_scale)))
    rows = rows / inverse_scale
    if geometry != FULL and len(rows) == rank:
        return inverse_scale, rows
    matrix = rows.T @ rows
    if geometry != FULL:
        return inverse_scale, _geometry.truncated(matrix, rank)
    values, vectors = np.linalg.eigh(matrix)
    if values[0] < 1e-14:
        values = np.maximum(values, 1e-4)
    return inverse_scale, _geometry.compose(np.sqrt(values), vectors)


def random_columns(rank: int, count: int, seed: list[int]) -> Floats:
    """Return columns of a low-rank factor that keeps distances on average."""
    drawn = np.random.default_rng(seed).normal(size=(rank, count))
    left, _, axes = np.linalg.svd(drawn, full_matrices=False)
    return left @ axes * np.sqrt(max(count / rank, 1))
