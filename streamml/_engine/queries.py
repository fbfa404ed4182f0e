"""Reading queries, and their neighbours out of the latest search."""

import functools
from typing import Any, NamedTuple

import numpy as np

from .._input.columns import Cells
from .._input.reader import Reader
from .._kernels.state import ADAPTIVE, UNLABELLED, Floats, Ints, usable
from .._terms.store import Document
from .._vote.base import ALL, SCHEMES
from .._vote.class_vote import ClassVote
from . import categories
from .components import Components

_QUERIES = 1024  # in one compiled call, during which no signal is handled


class Sample(NamedTuple):
    """A stored sample that a search found. Its stamp is the number of samples learned before it."""

    cells: Cells
    target: Any
    distance: float
    share: float
    stamp: int
    age: int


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


def ask(parts: Components, x: Any) -> Floats:
    """Read the row that the next prediction is for, and return its columns."""
    row, document = read_row(parts, x)
    if parts.schema.has_terms:
        parts.terms.put([document], is_learned=False)
    return row


def predict_each(parts: Components, X: Any, classes: int) -> tuple[Floats, Floats]:
    """Return what the window would store for each row's prediction, and so many probabilities."""
    rows, documents = read_rows(parts, X)
    found, probabilities = np.empty(len(rows)), np.empty((len(rows), classes))
    own = np.asarray(parts.probabilities)
    step = 1 if documents else _QUERIES
    for start in range(0, len(rows), step):
        if documents:
            parts.terms.put([documents[start]], is_learned=False)
        span = slice(start, start + step)
        parts.predict_many(parts.state, rows[span], found[span], own, probabilities[span])
    return found, probabilities


def votes(parts: Components, row: Floats) -> tuple[Ints, Floats]:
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


def samples(parts: Components, row: Floats, slots: Ints, shares: Floats) -> list[Sample]:
    """Describe stored samples, nearest first, with distances measured afresh from their rows."""
    if not len(slots):
        return []
    memory = parts.memory
    distances = parts.metric.lengths(parts.scaler.offsets(row, memory.rows[slots]))
    if parts.schema.has_terms:
        distances = np.sqrt(distances**2 + parts.query.term_distances[slots])
    documents = parts.terms.documents(memory.stamps[slots])
    found = zip(slots.tolist(), distances.tolist(), shares.tolist(), documents, strict=True)
    return [
        Sample(
            parts.schema.cells(memory.rows[slot]) | document,
            parts.targets.decode(memory.targets[slot])
            if memory.weights[slot] > UNLABELLED
            else None,
            distance,
            share,
            int(memory.stamps[slot]),
            memory.samples_seen - int(memory.stamps[slot]),
        )
        for slot, distance, share, document in sorted(found, key=lambda each: each[1])
    ]
