"""Each feature's share in which rows are near, by shuffling it among the stored samples."""

import math
from collections.abc import Hashable

import numpy as np

from .._kernels.state import UNLABELLED, Floats
from .holdings import Holdings

_FEWEST_SHUFFLED = 11  # labelled samples; fewer say nothing
_MOST_SHUFFLED = 1000  # since the time grows as their square


def importances(memory: Holdings) -> dict[Hashable, float]:
    """Return shares that sum to one.

    The metric's weights alone can mislead: neighbours never differ in a category that is far enough
    apart, so its weight stays as it was. Labelled samples tell what a feature is worth, and the
    weights settle what lies within the noise of that.
    """
    by_weight = _shares(memory.metric.spreads())
    features = memory.encoder.places()
    losses = _losses_by_shuffling(memory, features)
    if losses is None:
        return by_weight
    standard_errors = losses.std(axis=0) / np.sqrt(len(losses))
    sure_losses = np.maximum(losses.mean(axis=0) - standard_errors, 0).tolist()
    noise = float(standard_errors.mean()) or 1e-9
    amounts = {}
    for name, loss in zip(features, sure_losses, strict=True):
        amounts[name] = loss + noise * by_weight[name]
    return _shares(amounts)


def _shares(amounts: dict[Hashable, float]) -> dict[Hashable, float]:
    total = sum(amounts.values())
    if not total:
        return {name: 1 / len(amounts) for name in amounts}
    return {name: amount / total for name, amount in amounts.items()}


def _losses_by_shuffling(memory: Holdings, features: dict[Hashable, list[int]]) -> Floats | None:
    """Return how much farther the neighbours' targets lie from a row's, if a feature is shuffled.

    There is a row for each of the latest samples, and a column for each feature. None means that
    shuffling columns can tell nothing.
    """
    metric = memory.metric
    if not features or not metric.is_dense:
        return None
    stored = memory.window.stored()
    labelled = stored.take(stored.weights > UNLABELLED)
    samples = labelled.take(slice(-min(memory.span, _MOST_SHUFFLED), None))
    count = len(samples.rows)
    if count < _FEWEST_SHUFFLED:
        return None

    gaps = _target_gaps(samples.targets, memory.targets.continuous)
    points = metric.points(samples.rows)
    # Squared distances, less each row's own squared length, which changes no ranking.
    squares = (points**2).sum(axis=1) - 2 * points @ points.T
    np.fill_diagonal(squares, np.inf)

    donors = samples.rows[np.random.default_rng(0).integers(count, size=count)]
    pulled_back = metric.pulled_back(points)
    losses = []
    for places in features.values():
        moves = memory.encoder.swap_moves(samples.rows, donors, places)
        moved = np.flatnonzero(moves.any(axis=0))
        shuffled_squares = squares - 2 * moves[:, moved] @ pulled_back[:, moved].T
        losses.append(_neighbor_gaps(shuffled_squares, gaps))
    return np.array(losses).T - _neighbor_gaps(squares, gaps)[:, None]


def _target_gaps(targets: Floats, are_continuous: bool) -> Floats:
    """Return how far each two targets lie apart, from 0 to 1."""
    if are_continuous:  # by rank, so that a wild one does not decide
        targets = np.sort(targets).searchsorted(targets) / len(targets)
    return np.minimum(np.abs(targets[:, None] - targets), 1)


def _neighbor_gaps(squares: Floats, gaps: Floats) -> Floats:
    """Return the mean gap between each sample's target and those of its nearest others."""
    neighbors = math.isqrt(len(squares)) // 2
    nearest = squares.argpartition(neighbors, axis=1)[:, :neighbors]
    return np.asarray(np.take_along_axis(gaps, nearest, axis=1).mean(axis=1))
