"""Reading queries, and their neighbours out of the latest search."""

import functools
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._encoder.reader import Reader
from .._encoder.tables import Table
from .._kernels.state import UNLABELLED, Floats, Ints, usable
from .._memory.votes.class_vote import ClassVote
from .._memory.votes.voters import ADAPTIVE, ALL, SCHEMES
from .._metric.terms.store import Document
from . import categories
from .components import Components

_QUERIES = 1024  # in one compiled call, during which no signal is handled


class Neighbor(NamedTuple):
    """One of the stored samples behind a prediction.

    Attributes:
        x: Its features, without the missing ones.
        y: Its target.
        distance: Its distance from the query, under the current metric.
        weight: Its share of the prediction. A class's shares add up to its probability, among the
            classes that have a voter. In the regressor's local fit a share can be negative.
        age: The number of samples learned since, counting itself.
    """

    x: dict[Hashable, Any]
    y: Any
    distance: float
    weight: float
    age: int


Neighbor.__module__ = "streamml.neighbors.base"  # the path that pickles hold


def reader(parts: Components, limit: tuple[int, str] | None = None) -> Reader:
    """Return a reader for the rows of one call: queries, unless there is a `limit`."""
    return Reader(parts.schema, functools.cache(functools.partial(categories.held, parts)), limit)


def read_row(parts: Components, x: Any, argument: str = "x") -> tuple[Floats, Document]:
    """Return the columns and the terms of a row. The next call overwrites the columns."""
    schema = parts.schema
    if schema.quick.read(x, []):
        return schema.quick.row, {}
    cells = reader(parts).row(x, argument)
    return np.array(schema.vector(cells), float), schema.terms(cells)


def read_rows(parts: Components, X: Any, argument: str = "X") -> tuple[Floats, list[Document]]:
    """Return the columns of rows, and their terms if the model has any."""
    table = reader(parts).table(X, argument)
    return usable(table.encode(parts.schema), float), table.documents(parts.schema)


def read_query(parts: Components, x: Any) -> Floats:
    """Read the row that the next prediction is for, and return its columns."""
    row, document = read_row(parts, x)
    if parts.schema.has_terms:
        parts.terms.put([document], is_learned=False)
    return row


def predict_each(parts: Components, X: Any, classes: int) -> tuple[Floats, Floats]:
    """Return what the window would store for each row's prediction, and so many probabilities."""
    rows, documents = read_rows(parts, X)
    found, probabilities = np.empty(len(rows)), np.empty((len(rows), classes))
    step = 1 if documents else _QUERIES
    for start in range(0, len(rows), step):
        if documents:
            parts.terms.put([documents[start]], is_learned=False)
        span = slice(start, start + step)
        parts.predict_many(parts.state, rows[span], found[span], probabilities[span])
    return found, probabilities


def _votes(parts: Components, row: Floats) -> tuple[Ints, Floats]:
    """Return the slots that a prediction rests on, and their shares of it, which sum to one.

    A class's probability is split among its voters, by the weight that the schemes give each.
    """
    parts.predict(parts.state, row, 0)
    vote, found = parts.vote, parts.vote.found
    voters = parts.query.nearest[:found]
    slots, first, places = np.unique(voters, return_index=True, return_inverse=True)
    order, shares = np.argsort(first), vote.shares[:found]  # as found, so ties stay settled
    if isinstance(vote, ClassVote) and vote.weighting == ADAPTIVE:
        weights = np.maximum(vote.weights[:SCHEMES], 0) + 0.01 * (np.arange(SCHEMES) == ALL)
        shares = weights @ vote.schemes[:, :found] + 1e-9 * vote.closeness[:found]
    slots, shares = slots[order], np.bincount(places, shares)[order]
    if isinstance(vote, ClassVote) and found:
        codes = parts.memory.targets[slots].astype(int)
        shares *= vote.probabilities[codes] / np.maximum(np.bincount(codes, shares)[codes], 1e-300)
    return slots, shares / shares.sum()


def nearest(parts: Components, row: Floats, count: int, delay: int) -> Ints:
    """Return any number of the nearest slots."""
    parts.predict(parts.state, row, delay)
    query, stored = parts.query, len(parts.memory)
    if min(count, stored) <= query.near:
        return np.array(query.nearest[: min(count, query.near)])
    slots = np.lexsort((-parts.memory.stamps[:stored], query.distances[:stored]))[:count]
    return slots[query.distances[slots] < np.inf]


def voters(parts: Components, x: Any, count: int | None) -> list[Neighbor]:
    """Return the samples that a prediction rests on, or the `count` nearest."""
    slots, shares = _votes(parts, row := read_query(parts, x))
    if count is not None:
        by_slot: Any = np.bincount(slots, shares, len(parts.memory))
        shares = by_slot[slots := nearest(parts, row, count, 0)]
    return described(parts, row, slots, shares)


def described(parts: Components, row: Floats, slots: Ints, shares: Any) -> list[Neighbor]:
    """Describe stored samples, nearest first, with distances measured afresh from their rows."""
    samples, found = parts.memory.samples.take(slots), []
    distances = parts.metric.lengths(parts.scaler.offsets(row, samples.rows))
    if parts.schema.has_terms:
        distances = np.sqrt(distances**2 + parts.query.term_distances[slots])
    shares, ages = np.broadcast_to(shares, len(slots)), parts.memory.samples_seen - samples.stamps
    for i, document in enumerate(parts.terms.documents(samples.stamps)):
        x = parts.schema.cells(samples.rows[i]) | document
        y = parts.targets.decode(samples.targets[i]) if samples.weights[i] > UNLABELLED else None
        found.append(Neighbor(x, y, float(distances[i]), float(shares[i]), int(ages[i])))
    return sorted(found, key=lambda neighbor: neighbor.distance)


def read_for_search(parts: Components, X: Any, is_single: bool = False) -> tuple[Floats, list[Any]]:
    """Return the columns and the sparse cells of a mini-batch, or of a single row as one."""
    if is_single and parts.schema.quick.read(X):
        return parts.schema.quick.row[None].copy(), []
    table = Table([reader(parts).row(X)]) if is_single else reader(parts).table(X)
    return table.encode(parts.schema), table.sparse_cells(parts.schema)
