"""Estimates of centre, scale and typical distance that one wild value does not upset."""

import math
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._kernels.state import Floats


def without_outliers(rows: Floats) -> Floats:
    """Return `rows` with its wild values marked as missing."""
    columns = np.arange(rows.shape[1])
    present = (rows == rows).sum(axis=0)
    median = np.sort(rows, axis=0)[np.maximum(present - 1, 0) // 2, columns]
    deviations = np.abs(rows - median)
    # Zeros are left out of the percentile, or every value of a sparse feature would be wild.
    zeros = (deviations == 0).sum(axis=0)
    place = zeros + (tuning.OUTLIER_QUANTILE * np.maximum(present - zeros - 1, 0)).astype(int)
    usual = np.sort(deviations, axis=0)[np.minimum(place, len(rows) - 1), columns]
    return np.where(deviations > tuning.OUTLIER_FACTOR * usual, np.nan, rows)


def centre_and_scale(rows: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean (NaN if it is empty) and scale (0 if it does not vary).

    The scale is the standard deviation, or a sixth of the range if that is more: a rare flag or a
    heavy tail would otherwise outweigh all the other features whenever it shows.
    """
    present = rows == rows
    count = np.maximum(present.sum(axis=0), 1)
    low, high = np.fmin.reduce(rows, axis=0), np.fmax.reduce(rows, axis=0)
    mean = low + np.where(present, rows - low, 0).sum(axis=0) / count
    deviation = np.sqrt((np.where(present, rows - mean, 0) ** 2).sum(axis=0) / count)
    scale = np.maximum(deviation, (high - low) / tuning.RANGE_IN_SCALES)
    # Differences at the level of rounding are not worth magnifying.
    return mean, np.where(high > low, np.maximum(scale, 1e-12 * np.abs(mean) + 1e-30), 0.0)


def have_constant_length(rows: Floats) -> bool:
    """Tell whether rows are dense and of one length, as normalised embeddings are.

    One large and steady column, a sine with its cosine, or one-hot codes would also fix the length,
    but those have few coordinates that matter, or many zeros.
    """
    rows = rows[~np.isnan(rows).any(axis=1)]
    if len(rows) < 2 or np.count_nonzero(rows) <= rows.size / 2:
        return False
    lengths = (rows**2).sum(axis=1)  # a few odd rows must not decide
    usual_first = np.abs(lengths - np.median(lengths)).argsort()
    rows = rows[usual_first[: math.ceil(tuning.CLEAR_SHARE * len(rows))]]
    squares, variances = rows**2, rows.var(axis=0)
    is_steady = squares.sum(axis=1).var() < tuning.LENGTH_TOLERANCE**2 * squares.var(axis=0).sum()
    is_spread = variances.sum() ** 2 > tuning.FEWEST_COORDINATES * variances @ variances
    return bool(is_steady and is_spread)


def are_rising(rows: Floats) -> Any:
    """Tell which columns nearly always rise from one row to the next, where they change."""
    steps = np.diff(rows, axis=0)
    rises, falls = (steps > 0).sum(axis=0), (steps < 0).sum(axis=0)
    return (rises > 0) & (rises >= tuning.CLEAR_SHARE * (rises + falls))
