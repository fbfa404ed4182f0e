"""How much each feature matters to which rows are near."""

import math
from collections.abc import Hashable

import numpy as np

from .. import _tuning as tuning
from .._input.landmarks import LANDMARK
from .._kernels.state import DIAGONAL, UNLABELLED, Floats
from .components import Components

_Features = dict[Hashable, list[int]]  # the places of their columns
_SEARCHED = 1000  # stored samples; the time grows as their square


def importances(parts: Components) -> dict[Hashable, float]:
    """Return shares that sum to one.

    The metric's weights alone can mislead: neighbours never differ in a category that is far enough
    apart, so its weight stays as it was. Labelled samples tell what a feature is worth, and the
    weights settle what lies within the noise of that.
    """
    features = {name: own for name, own in parts.schema.places.items() if name != LANDMARK}
    spreads = _kernel_spreads if LANDMARK in parts.schema else _spreads
    shares = _shares(spreads(parts, features) | parts.terms.shares())
    if parts.schema.has_terms or len(losses := _shuffled(parts, features)) < 2:
        return shares
    errors = losses.std(axis=0) / np.sqrt(len(losses))
    gains = np.maximum(losses.mean(axis=0) - errors, 0).tolist()
    noise = float(errors.mean()) or 1e-9
    pairs = zip(features, gains, strict=True)
    return _shares({name: gain + noise * shares[name] for name, gain in pairs})


def _shares(amounts: dict[Hashable, float]) -> dict[Hashable, float]:
    total = sum(amounts.values())
    return {name: amount / total if total else 1 / len(amounts) for name, amount in amounts.items()}


def _spreads(parts: Components, features: _Features) -> dict[Hashable, float]:
    """Return the mean squared distance from the centre that each feature makes."""
    scaler, metric = parts.scaler, parts.metric
    columns = (metric.factor**2).sum(axis=0) * scaler.variances()
    found = {name: float(columns[places].sum()) for name, places in features.items()}
    for name in parts.schema.categories:  # whose columns are far from independent
        rows = scaler.sample[~np.isnan(scaler.sample[:, features[name][0]])]
        if len(rows) > 1:
            z = scaler.offsets(rows, rows.mean(axis=0))
            found[name] = float(metric.parts(z, {name: features[name]})[name].mean())
    return found


def _moves(parts: Components, rows: Floats, donors: Floats, places: list[int]) -> Floats:
    """Return how rows move, standardised, if they take some of their columns from others."""
    changed = rows.copy()
    changed[:, places] = donors[:, places]
    return parts.scaler.offsets(parts.schema.lifted(changed), rows)


def _kernel_spreads(parts: Components, features: _Features) -> dict[Hashable, float]:
    """Return the mean squared distance by which rows move, if they swap a feature."""
    rows = parts.scaler.sample
    donors = np.roll(rows, len(rows) // 2, 0)
    moves = ((name, _moves(parts, rows, donors, own)) for name, own in features.items())
    return {name: float((parts.metric.lengths(z) ** 2).sum()) for name, z in moves}


def _shuffled(parts: Components, features: _Features) -> Floats:
    """Return how much farther the neighbours' targets lie from a row's, if a feature is shuffled.

    There is a row for each of the latest samples, and a column for each feature.
    """
    stored, metric = parts.memory.stored(), parts.metric
    stored = stored.take(stored.weights > UNLABELLED).take(slice(-min(parts.span, _SEARCHED), None))
    if len(stored.rows) <= 2 * tuning.USUAL_NEIGHBORS or not features:
        return np.zeros((0, 0))
    z = parts.scaler.standardise(stored.rows)
    targets = stored.targets
    points, neighbours = metric.embed(z), math.isqrt(len(z)) // 2
    if parts.targets.continuous:  # by rank, so that a wild one does not decide
        targets = np.sort(targets).searchsorted(targets) / len(targets)
    gaps = np.minimum(np.abs(targets[:, None] - targets), 1)
    donors = np.random.default_rng(0).integers(len(z), size=len(z))
    squares = (points**2).sum(axis=1) - 2 * points @ points.T
    np.fill_diagonal(squares, np.inf)

    def losses(squares: Floats) -> Floats:
        nearest = squares.argpartition(neighbours, axis=1)[:, :neighbours]
        return np.asarray(np.take_along_axis(gaps, nearest, axis=1).mean(axis=1))

    pulls = points * metric.factor if metric.geometry == DIAGONAL else points @ metric.factor
    found = []
    for places in features.values():
        moves = _moves(parts, stored.rows, stored.rows[donors], places)
        moved = np.flatnonzero(moves.any(axis=0))
        found.append(losses(squares - 2 * moves[:, moved] @ pulls[:, moved].T))
    return np.array(found).T - losses(squares)[:, None]
