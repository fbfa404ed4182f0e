"""Questions about the metric: distances, and each feature's part in them."""

import math
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._encoder import arguments
from .._encoder.columns import Cells
from .._encoder.landmarks import LANDMARK
from .._encoder.reader import Reader
from .._encoder.tables import Table
from .._kernels.linalg import TINY
from .._kernels.state import DIAGONAL, UNLABELLED, Floats
from . import columns, queries
from .components import Components

_STAND_IN_ROWS = 256  # from which a throwaway takes its columns
_SEARCHED = 1000  # stored samples for the importances, whose time grows as their square
_Features = dict[Hashable, list[int]]  # the places of their columns


def stand_in(parts: Components, table: Callable[[Reader], Table]) -> Components:
    """Return the components or, before they have columns, a throwaway with those of some rows.

    That lets a new learner answer with its prior, and still be unchanged by questions.
    """
    if not parts.has_features:
        parts = Components(type(parts.rule), parts.options)
        rows = table(queries.reader(parts, parts.options.limit))
        columns.check_first_rows(parts, [rows])
        columns.admit(parts, [rows.cells(i) for i in range(min(len(rows), _STAND_IN_ROWS))])
    return parts


def distance(parts: Components, a: Any, b: Any, offset: Any = 0.0) -> float:
    """Return the ordinary distance between two rows, after taking an offset from the first."""
    parts = stand_in(parts, lambda slow: Table(slow.rows({"a": a, "b": b})))
    first, document = queries.read_row(parts, a, "a")
    first, (second, other) = first - offset, queries.read_row(parts, b, "b")
    dense = parts.metric.lengths(parts.scaler.offsets(first, second))
    terms = parts.terms.contributions(document, other)
    return math.sqrt(dense**2 + sum(terms.values())) if terms else float(dense)


def _squared(parts: Components, first: Floats, second: Floats, documents: Iterable[Any]) -> Floats:
    squares = parts.metric.lengths(parts.scaler.offsets(first, second)) ** 2
    for i, pair in enumerate(documents):
        squares[i] += sum(parts.terms.contributions(*pair).values())
    return squares


def distances(parts: Components, A: Any, B: Any) -> tuple[Floats, Any]:
    """Return the distances of corresponding rows, and which pairs have no value in common."""
    parts = stand_in(parts, lambda slow: slow.table(A, "A"))
    first, documents = queries.read_rows(parts, A, "A")
    second, others = queries.read_rows(parts, B, "B")
    arguments.same_length(A=first, B=second)
    squares = _squared(parts, first, second, zip(documents, others, strict=True))
    return np.sqrt(squares), np.isnan(first + second).all(axis=1) & (not documents)


def ranking(parts: Components, x: Any, candidates: Any) -> list[int]:
    """Return the positions of some rows, nearest to `x` first."""
    parts = stand_in(parts, lambda slow: slow.table(candidates, "candidates"))
    rows, documents = queries.read_rows(parts, candidates, "candidates")
    row, own = queries.read_row(parts, x)
    squares = _squared(parts, row, rows, ((own, document) for document in documents))
    return squares.argsort(kind="stable").tolist()


def explain(parts: Components, x: Any, others: list[Cells]) -> tuple[Cells, list[dict[Any, float]]]:
    """Return a row as it was read, and each feature's part in its squared distance to others.

    The parts of the columns go by the distance that each feature would make on its own.
    """
    schema, (row, document) = parts.schema, queries.read_row(parts, x)
    z = parts.scaler.offsets(row, np.array([schema.vector(other) for other in others], float))
    alone = parts.metric.parts(z, schema.places)
    if alone.pop(LANDMARK, None) is not None:  # the kernel's own distance is split instead
        squares = (z / parts.scaler.inverse_scale * schema.landmarks.inverse_scale) ** 2
        alone = {name: squares[:, schema.places[name]].sum(axis=1) for name in alone}
    scales = parts.metric.lengths(z) ** 2 / np.maximum(sum(alone.values()), TINY)
    return schema.cells(row) | dict(document), [
        {name: float(squares[i] * scales[i]) for name, squares in alone.items()}
        | parts.terms.contributions(document, schema.terms(other))
        for i, other in enumerate(others)
    ]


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
