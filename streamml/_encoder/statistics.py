"""Estimates of each column's centre and scale that one wild value does not upset.

A cost is what `benchmarks/ablate.py` measures, in points of accuracy on streams and on tables.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._base.tuned import Tuned
from .._kernels.state import Floats

# An outlier lies this many times farther from its column's median than a quantile of the
# deviations. Halved, with the scaler's sample, stride and tolerance: -0.05, -0.19.
OUTLIER_FACTOR: Tuned[int] = 20
OUTLIER_QUANTILE: Tuned[float] = 0.98  # that quantile; a guard
# The most scales that a column's range may span. Removed: -0.08, -0.05.
RANGE_IN_SCALES: Tuned[int] = 6

# These define normalised embeddings. Among the share of the rows whose length is most usual, the
# squared length varies by less than the tolerance times what independent coordinates would make
# it, and more than so many coordinates have a say in it.
USUAL_LENGTH_SHARE: Tuned[float] = 0.8
LENGTH_TOLERANCE: Tuned[float] = 0.1
FEWEST_COORDINATES: Tuned[int] = 8

RISING_SHARE: Tuned[float] = 0.8  # of a rising column's changes that are rises; a definition


def without_outliers(rows: Floats) -> Floats:
    """Return `rows` with its outliers marked as missing."""
    # NaN sorts last, so a quantile's place follows from the number of values in its column.
    columns = np.arange(rows.shape[1])
    n_values = (~np.isnan(rows)).sum(axis=0)
    middle = np.maximum(n_values - 1, 0) // 2
    median = np.sort(rows, axis=0)[middle, columns]
    deviations = np.abs(rows - median)

    # Deviations of zero are left out, or every value of a sparse feature would be an outlier.
    n_zeros = (deviations == 0).sum(axis=0)
    last_rank = np.maximum(n_values - n_zeros - 1, 0)
    place = n_zeros + (OUTLIER_QUANTILE * last_rank).astype(int)
    usual_deviation = np.sort(deviations, axis=0)[np.minimum(place, len(rows) - 1), columns]
    return np.where(deviations > OUTLIER_FACTOR * usual_deviation, np.nan, rows)


def centre_and_scale(rows: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean (NaN if it is empty) and scale (0 if it does not vary).

    The scale is the standard deviation, or a sixth of the range if that is more: a rare flag or a
    heavy tail would otherwise outweigh all the other features whenever it shows.
    """
    is_given = ~np.isnan(rows)
    count = np.maximum(is_given.sum(axis=0), 1)
    low = np.fmin.reduce(rows, axis=0)
    high = np.fmax.reduce(rows, axis=0)
    # Summed from the least value, so that a constant column's mean is exactly its value.
    mean = low + np.where(is_given, rows - low, 0).sum(axis=0) / count
    squares = np.where(is_given, rows - mean, 0) ** 2
    deviation = np.sqrt(squares.sum(axis=0) / count)
    scale = np.maximum(deviation, (high - low) / RANGE_IN_SCALES)
    # Differences at the level of rounding are not worth magnifying.
    scale = np.maximum(scale, 1e-12 * np.abs(mean) + 1e-30)
    return mean, np.where(high > low, scale, 0.0)


def have_constant_length(rows: Floats) -> bool:
    """Tell whether rows are dense and of one length, as normalised embeddings are.

    One large and steady column, a sine with its cosine, or one-hot codes would also fix the length,
    but those have few coordinates that matter, or many zeros.
    """
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < 2 or np.count_nonzero(rows) <= rows.size / 2:
        return False

    # A few odd rows must not decide.
    lengths = (rows**2).sum(axis=1)
    usual_first = np.abs(lengths - np.median(lengths)).argsort()
    rows = rows[usual_first[: math.ceil(USUAL_LENGTH_SHARE * len(rows))]]

    squares = rows**2
    length_variance = squares.sum(axis=1).var()
    variance_if_independent = squares.var(axis=0).sum()
    is_steady = length_variance < LENGTH_TOLERANCE**2 * variance_if_independent
    # The effective number of coordinates is (Σ v)² / Σ v², over their variances v.
    variances = rows.var(axis=0)
    is_spread = variances.sum() ** 2 > FEWEST_COORDINATES * variances @ variances
    return bool(is_steady and is_spread)


def are_rising(rows: Floats) -> NDArray[np.bool_]:
    """Tell which columns nearly always rise from one row to the next, where they change."""
    steps = np.diff(rows, axis=0)
    rises = (steps > 0).sum(axis=0)
    falls = (steps < 0).sum(axis=0)
    return (rises > 0) & (rises >= RISING_SHARE * (rises + falls))
