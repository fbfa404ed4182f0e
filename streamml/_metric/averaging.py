"""The weighted mean of several learners' metrics."""

import math
from collections.abc import Hashable, Sequence

import numpy as np

from .._encoder.events import Pooling
from .._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats
from . import geometry
from .metric import Metric


def mean_factor(
    merged: Metric, sources: Sequence[Metric], shares: Floats, pooling: Pooling, is_harmonic: bool
) -> Floats:
    """Return the factor of the mean matrix. Each column is averaged over those that know it."""
    shape = merged.dense.geometry
    factors = []
    for source, layout, weights in zip(sources, pooling.layouts, pooling.weights, strict=True):
        in_own_units = source.dense.factor * source.encoder.scaler.inverse_scale
        known = layout.values(in_own_units, 0.0) * (weights > 0)
        factors.append(known / merged.encoder.scaler.inverse_scale)

    # Stacked, the weighted factors are one factor of the weighted sum of the matrices.
    pairs = list(zip(factors, pooling.weights, strict=True))
    if is_harmonic and shape != LOW_RANK:
        stacked = np.vstack([_weighted_inverse(shape, *pair) for pair in pairs])
        exponent = -0.5
    else:
        stacked = np.vstack([factor * np.sqrt(weights) for factor, weights in pairs])
        exponent = 0.5

    if shape == FULL:
        return geometry.power(stacked.T @ stacked, exponent)
    if shape == DIAGONAL:
        return np.asarray((stacked**2).sum(axis=0, keepdims=True) ** exponent)
    heaviest = factors[int(shares.argmax())]
    return geometry.turned(_truncated(stacked, len(heaviest)), like=heaviest)


def _weighted_inverse(shape: int, factor: Floats, weights: Floats) -> Floats:
    """Return a factor of the weighted inverse matrix, on the columns that have a weight."""
    known = np.flatnonzero(weights)
    block = factor[:, known]
    inverse = 1 / block if shape == DIAGONAL else np.linalg.pinv(block).T
    root = np.zeros_like(factor)
    root[:, known] = inverse * np.sqrt(weights[known])
    return root


def _truncated(factor: Floats, rank: int) -> Floats:
    """Return the factor, with `rank` rows, of the nearest matrix of that rank."""
    _, values, axes = np.linalg.svd(factor, full_matrices=False)
    leading = values[:rank, None] * axes[:rank]
    return np.pad(leading, [(0, rank - len(leading)), (0, 0)])


def mean_gain(sources: Sequence[Metric], shares: Floats) -> float:
    """Return the geometric mean of the terms' weights against the columns."""
    return math.exp(shares @ np.log([source.terms.gain for source in sources]))


def mean_lessons(sources: Sequence[Metric], shares: Floats) -> dict[Hashable, Floats]:
    """Average what was learned about each term, over the learners that know it."""
    totals: dict[Hashable, Floats] = {}
    masses: dict[Hashable, float] = {}
    for source, share in zip(sources, shares.tolist(), strict=True):
        for name, lesson in source.terms.lessons().items():
            totals[name] = totals.get(name, 0.0) + share * lesson
            masses[name] = masses.get(name, 0.0) + share
    return {name: total / masses[name] for name, total in totals.items()}
