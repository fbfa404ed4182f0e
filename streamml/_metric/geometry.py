"""Linear algebra on a factor L, where the matrix is L'L. A diagonal factor is one row."""

import numpy as np
from numpy.typing import NDArray

from .._base.tuned import Tuned
from .._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats

# Guards against a collapse while mining on long streams.
EIGENVALUE_CEILING: Tuned[float] = 1e3  # relative to the prior's
EVENING: Tuned[float] = 0.3  # mined steps favour a low rank's strongest direction, until it is all

_WIDEST_RANGE = 1e8  # between a factor's largest and smallest singular values


def dense(geometry: int, factor: Floats) -> Floats:
    """Return L as an (r, d) matrix."""
    return np.diag(factor[0]) if geometry == DIAGONAL else factor


def apply(geometry: int, factor: Floats, z: Floats) -> Floats:
    """Return L z for each row of `z`."""
    return z * factor[0] if geometry == DIAGONAL else z @ factor.T


def squared_lengths(geometry: int, factor: Floats, z: Floats) -> Floats:
    """Return |L z|^2 for each row of `z`."""
    images = apply(geometry, factor, z)
    return np.einsum("...i,...i->...", images, images)


def compose(values: Floats, vectors: Floats) -> Floats:
    """Return the symmetric matrix with these eigenvalues, and eigenvectors as columns."""
    return (vectors * values) @ vectors.T


def power(matrix: Floats, exponent: float) -> Floats:
    """Return a symmetric matrix's power, with eigenvalues raised to where rounding blurs them."""
    values, vectors = np.linalg.eigh(matrix)
    floor = max(values[-1], 1e-280) / _WIDEST_RANGE**2 if len(values) else 0.0
    return compose(np.maximum(values, floor) ** exponent, vectors)


def whitening(covariance: Floats) -> Floats:
    """Return a factor of the inverse covariance, accurately whatever the features' units."""
    scale = np.sqrt(covariance.diagonal())
    return power(covariance / np.outer(scale, scale), -0.5) / scale


def symmetric(factor: Floats) -> Floats:
    """Return the symmetric factor of the same matrix, which does not turn between updates."""
    _, values, axes = np.linalg.svd(factor, full_matrices=False)
    return compose(values, axes.T)


def spectrum(geometry: int, factor: Floats) -> tuple[Floats, Floats]:
    """Return the matrix's eigenvalues, and its eigenvectors as rows (none if it is diagonal)."""
    if geometry == DIAGONAL:
        return factor[0] ** 2, np.empty((0, factor.shape[1]))
    if geometry == FULL:
        values, vectors = np.linalg.eigh(factor.T @ factor)
        return np.maximum(values, 0), np.ascontiguousarray(vectors.T)
    _, values, axes = np.linalg.svd(factor, full_matrices=False)
    return values**2, np.ascontiguousarray(axes)


def truncated(matrix: Floats, rank: int) -> Floats:
    """Return the factor, with `rank` rows, of the nearest matrix of that rank."""
    values, vectors = np.linalg.eigh(matrix)
    rows = (vectors * np.sqrt(np.maximum(values, 0))).T[::-1][:rank]
    return np.vstack([rows, np.zeros((rank - len(rows), len(matrix)))])


def turned(factor: Floats, like: Floats) -> Floats:
    """Return the factor of the same matrix that is nearest to `like`, as are its outputs."""
    left, _, right = np.linalg.svd(like @ factor.T)
    return np.asarray(left @ right @ factor)


def principal_factor(z: Floats, like: Floats) -> Floats:
    """Return a factor, near `like`, that projects on the principal axes of some centred rows.

    If they are too few, it keeps directions of `like` as well.
    """
    rank = len(like)
    if len(z) > z.shape[1]:
        axes = truncated(z.T @ z, rank)
    else:  # the smaller of the two Gram matrices gives the same axes
        axes = (np.linalg.eigh(z @ z.T)[1].T[::-1] @ z)[:rank]
    lengths = np.linalg.norm(axes, axis=1)
    axes = axes[lengths > 1e-6 * lengths.max(initial=0)]
    basis = np.linalg.qr(np.vstack([axes, like])[:rank].T)[0].T
    return turned(np.pad(basis, [(0, rank - len(basis)), (0, 0)]), like)


def rescaled(geometry: int, factor: Floats, varying: NDArray[np.bool_], scale: float) -> Floats:
    """Scale the part of a factor that steps on the `varying` columns can reach."""
    if geometry != FULL or varying.all():
        return factor * np.where(varying, scale, 1.0)
    reach = np.linalg.qr(factor[:, varying])[0]
    return factor + (scale - 1) * reach @ (reach.T @ factor)


def forget(geometry: int, factor: Floats, prior: Floats, shares: Floats) -> Floats:
    """Move each feature's part of the matrix toward the prior, by its share of the way.

    A full factor comes back symmetric, so that its rows line up with the features again. At low
    rank the subspace stays, and the weights within it even out.
    """
    if geometry == DIAGONAL:
        weights = (1 - shares) * factor**2 + shares * prior**2
        return np.sqrt(np.minimum(weights, EIGENVALUE_CEILING * prior**2))
    if geometry == LOW_RANK:
        left, values, axes = np.linalg.svd(factor, full_matrices=False)
        share = max(shares.max(), EVENING)
        return (left * np.sqrt((1 - share) * values**2 + share * np.mean(values**2))) @ axes
    kept = factor * np.sqrt(1 - shares)
    added = prior * np.sqrt(shares)
    values, vectors = np.linalg.eigh(kept.T @ kept + added.T @ added)
    ceiling = EIGENVALUE_CEILING * np.abs(prior).sum(axis=1).max() ** 2
    floor = min(values[-1], ceiling) / _WIDEST_RANGE**1.75
    return compose(np.sqrt(np.clip(values, floor, ceiling)), vectors)


def _is_diagonal(factor: Floats) -> bool:
    """Tell whether a square factor is diagonal and regular, as most priors are."""
    return bool(np.count_nonzero(factor) == len(factor) and factor.diagonal().all())


def _relative(factor: Floats, prior: Floats) -> Floats:
    """Return a square factor in the coordinates in which the prior is the identity."""
    if _is_diagonal(prior):
        return factor / prior.diagonal()
    return np.asarray(np.linalg.solve(prior.T, factor.T).T)


def _mixed_root(relative: Floats, share: float) -> Floats:
    """Return the Cholesky factor of share·I + (1 - share)·RRᵀ."""
    mixed = (1 - share) * (relative @ relative.T)
    # The second term keeps it definite, should rounding swamp the first.
    mixed[np.diag_indices_from(mixed)] += share + 1e-15 * mixed.trace()
    return np.asarray(np.linalg.cholesky(mixed))


def shrunk(geometry: int, factor: Floats, prior: Floats, share: float) -> Floats:
    """Return the factor whose matrix has the inverse share·A⁻¹ + (1 - share)·prior⁻¹.

    With R = L·prior⁻¹, that matrix is Lᵀ(share·I + (1 - share)·RRᵀ)⁻¹L, so A is never inverted. A
    low-rank matrix has no inverse, and its factor moves in a straight line instead.
    """
    if geometry == LOW_RANK:
        return share * factor + (1 - share) * turned(prior, factor)
    if geometry == DIAGONAL:
        return factor / np.sqrt(share + (1 - share) * (factor / prior) ** 2)
    root = _mixed_root(_relative(factor, prior), share)
    return np.asarray(np.linalg.solve(root, factor))


def log_determinant(geometry: int, factor: Floats) -> float:
    """Return ln det A, for a full or a diagonal matrix."""
    if geometry == DIAGONAL:
        return 2 * float(np.log(factor).sum())
    if _is_diagonal(factor):
        return 2 * float(np.log(np.abs(factor.diagonal())).sum())
    return 2 * float(np.linalg.slogdet(factor)[1])


def _is_well_conditioned(factor: Floats) -> bool:
    """Tell, in a tenth of an SVD's time, whether the singular values span less than a million."""
    matrix = factor.T @ factor
    matrix[np.diag_indices_from(matrix)] -= 1e-12 * matrix.trace()
    try:
        np.linalg.cholesky(matrix)
    except np.linalg.LinAlgError:
        return False
    return True


def repaired(geometry: int, factor: Floats, prior: Floats) -> Floats | None:
    """Return a factor that is safe from underflow and overflow, or None if this one is."""
    size = np.abs(factor).max()
    usual = np.abs(prior).max()
    if not size > 0 or not np.isfinite(size):
        return prior.copy()
    if not 1e-20 < size / usual < 1e20:
        return factor * (usual / size)
    if geometry == DIAGONAL:
        if factor.min() >= size / _WIDEST_RANGE**2:
            return None
        return np.maximum(factor, 10 * size / _WIDEST_RANGE**2)
    if geometry == LOW_RANK or _is_well_conditioned(factor):
        return None
    left, values, axes = np.linalg.svd(factor)
    if values[-1] * _WIDEST_RANGE >= values[0]:
        return None
    return (left * np.maximum(values, 10 * values[0] / _WIDEST_RANGE)) @ axes


def is_regular(factor: Floats) -> bool:
    """Tell whether a square factor can be inverted."""
    return bool(np.linalg.slogdet(factor)[0])


def divergence(matrix: Floats, origin: Floats) -> float:
    """Return the LogDet divergence D(A, L'L), which is infinite for a singular A."""
    if not is_regular(origin.T):
        return np.inf
    whitened = np.linalg.solve(origin.T, np.linalg.solve(origin.T, matrix).T)
    values = np.linalg.eigvalsh(whitened)
    if values[0] <= 1e-15 * values[-1]:
        return np.inf
    return float(np.sum(values - 1 - np.log(values)))
