"""Erasing a row from every place that holds rows. What it added to sums stays."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._index.items import ItemStore
from .._input.columns import Cells, is_given
from .._input.landmarks import LANDMARK
from .._kernels.state import Floats
from .._memory.samples import Samples
from .._terms.store import Document
from . import lifting, maintenance
from .columns import reshape
from .components import Components


def _equals(row: Floats, parts: Components) -> Callable[[Floats], Any]:
    """Return the test for stored rows that are equal to one."""
    own = np.array([column[0] != LANDMARK for column in parts.schema.columns], bool)
    return lambda rows: ((rows == row) | (np.isnan(rows) & np.isnan(row)))[..., own].all(axis=-1)


def erase(parts: Components, cells: Cells, erased: list[int], store: ItemStore | None) -> None:
    """Erase a row, and list the stamps of the samples that were it.

    A `store` holds the other items of an index that the row was removed from.
    """
    schema, memory, scaler = parts.schema, parts.memory, parts.scaler
    if any(
        len(column) != 2 or column[0] not in schema.wary
        for column in schema.unknown(cells)
        if is_given(cells[column[0]])
    ):
        return
    row, document = np.array(schema.vector(cells), float), schema.terms(cells)
    is_equal = _equals(row, parts)

    def without(samples: Samples) -> Samples:
        found = np.flatnonzero(is_equal(samples.rows))
        found = (
            found[[own == document for own in parts.terms.documents(samples.stamps[found])]]
            if len(found)
            else found
        )
        erased.extend(samples.stamps[found].tolist())
        return samples.take(np.delete(np.arange(len(samples.rows)), found))

    stored, labels = without(memory.stored()), len(set(memory.targets[: len(memory)].tolist()))
    parts.concepts.aside = tuple(c.changed(without(c.samples)) for c in parts.concepts.aside)
    parts.concepts.trim(len(parts.concepts))
    if not (erased or store or parts.feedback.rounds or memory.samples_seen > len(parts.stamps())):
        return
    if erased:
        memory.hold(stored)
    if (
        not parts.targets.continuous
        and len(set(stored.targets.tolist())) < labels
        and not len(parts.backlog.sizes)
    ):
        maintenance.prune_classes(parts)
    scaler.erase(is_equal)
    parts.backlog.erase(is_equal)
    parts.feedback.reservoir.erase(is_equal)
    parts.metric.differences = parts.metric.differences[:0]
    parts.rule.erase()  # it keeps differences of rows, which do not tell whose they are
    _move_landmarks(parts, is_equal)
    _erase_words(parts, document, bool(erased), store)
    _erase_names(parts, cells, row, store)
    if len(scaler.sample) and schema.columns and not store:
        maintenance.estimate_scales(parts, scaler.sample[:0])
        parts.rule.restart()
    memory.embed(scaler, parts.metric)
    parts.is_bound = False


def _move_landmarks(parts: Components, is_equal: Callable[[Floats], Any]) -> None:
    """Move a landmark that is the row to the mean of the nearest others, which is no one's row."""
    kernel = parts.schema.landmarks
    if LANDMARK in parts.schema and (is_gone := is_equal(kernel.rows)).any():
        rows = kernel.rows.copy()
        others = np.where(np.isnan(kernel.rows), kernel.centre, kernel.rows)[~is_gone]
        nearest = kernel.features(others) @ kernel.features(rows[is_gone])[0]
        others = np.vstack([kernel.centre, others[np.argsort(-nearest)[: tuning.USUAL_NEIGHBORS]]])
        rows[is_gone] = others.mean(axis=0)
        parts.schema.landmarks = kernel.with_rows(rows)
        lifting.relift(parts)


def _erase_words(
    parts: Components, document: Document, was_stored: bool, store: ItemStore | None
) -> None:
    """Drop the documents of samples that are gone, and the row's words that no other row has."""
    terms = parts.terms
    if not (words := document.keys() & terms.vocabulary.keys()) and not (
        was_stored and terms.vocabulary
    ):
        return
    stamps = parts.stamps().tolist()
    documents = terms.documents(stamps)
    for other in itertools.chain(documents, store.sparse_cells.values() if store else ()):
        words = words.difference(other) if not words.isdisjoint(other) else words
    lessons = {word: learned for word, learned in terms.lessons().items() if word not in words}
    terms.hold(dict(zip(stamps, documents, strict=True)), lessons)


def _erase_names(parts: Components, cells: Cells, row: Floats, store: ItemStore | None) -> None:
    """Drop the row's categories and features that no other row has."""
    schema, reservoir = parts.schema, parts.feedback.reservoir
    holders = [parts.memory.stored().rows, parts.scaler.sample, parts.backlog.rows]
    holders += [c.rows for c in parts.concepts.aside]
    holders += [
        reservoir.latest(verdict)[0].reshape(-1, len(row)) for verdict in range(2 * bool(len(row)))
    ]
    retired = []
    for name in cells.keys() & schema.kinds.keys():
        places = schema.places[name]
        if name in schema.categories or name in schema.zero_set:
            places = [place for place in places if np.nan_to_num(row[place])]
            is_used = any(np.nan_to_num(rows[:, places]).any() for rows in holders)
            is_used = is_used or (store is not None and any(map(store.uses, places)))
        else:
            is_used = parts.has_items or not all(
                np.isnan(rows[:, places]).all() for rows in holders
            )
        retired += [] if is_used else places
    schema.update(waiting=[c for c in schema.waiting if not np.all(cells.get(c[0]) == c[1])])
    texts = {name: getattr(value, "text", None) for name, value in cells.items()}
    schema.update(
        strays={n: [t for t in own if t != texts.get(n)] for n, own in schema.strays.items()}
    )
    if retired:
        reshape(parts, schema.change(retired, []), row[:0], [], False)
