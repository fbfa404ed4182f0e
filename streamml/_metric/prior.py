"""The metric that a learner starts from."""

import numpy as np

from .._encoder.prior import Projection
from .._kernels.state import DIAGONAL, FULL, Floats
from . import geometry as _geometry


def standardised(prior: Floats | Projection, geometry: int, rank: int) -> tuple[Floats, Floats]:
    """Split a given prior into inverse scales, and a factor on the standardised columns."""
    rows = prior.components if isinstance(prior, Projection) else np.linalg.cholesky(prior).T
    if rows.ndim == 1 and geometry != DIAGONAL:
        rows = np.diag(rows) if geometry == FULL else random_columns(rank, len(rows), [0]) * rows
    inverse_scale = np.linalg.norm(np.atleast_2d(rows), axis=0)
    # A fitted model may ignore a feature, and a LogDet step cannot revive a weight of zero.
    inverse_scale[inverse_scale == 0] = 1e-6 * inverse_scale[inverse_scale > 0].min(initial=1.0)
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


def percentile_bounds(distances: Floats) -> list[float]:
    """Return the 5th, 50th and 95th percentiles of the distances that are not zero, if any is."""
    positive = distances[distances > 1e-200]
    return list(np.quantile(positive, [0.05, 0.5, 0.95]).tolist()) if len(positive) else []


def shrunk_covariance(z: Floats) -> Floats:
    """Return the covariance of centred rows, moved toward its diagonal while they are few."""
    covariance = z.T @ z / len(z)
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0)
    share = max(min(z.shape[1] / len(z), 1.0) ** 2, 1e-4)
    covariance *= 1 - share
    np.fill_diagonal(covariance, variances)
    return covariance
