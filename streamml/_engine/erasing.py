"""Erasing a row from every place that holds rows. What it added to sums stays."""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._encoder.columns import Cells, is_given
from .._encoder.landmarks import LANDMARK
from .._kernels.state import DISSIMILAR, SIMILAR, Floats
from .._memory.items.items import ItemStore
from .._memory.samples import Samples
from .._metric.terms.store import Document
from . import maintenance
from .columns import reshape
from .components import Components


def erase(parts: Components, cells: Cells, store: ItemStore | None) -> int:
    """Erase a row, and return the number of samples that were it.

    A `store` holds the other items of an index that the row was removed from.
    """
    schema, memory, scaler = parts.schema, parts.memory, parts.scaler
    unknown = [column for column in schema.unknown(cells) if is_given(cells[column[0]])]
    if any(len(column) != 2 or column[0] not in schema.wary for column in unknown):
        return 0
    row, document = np.array(schema.vector(cells), float), schema.terms(cells)
    is_own = np.array([column[0] != LANDMARK for column in schema.columns], bool)

    def is_equal(rows: Floats) -> Any:
        return ((rows == row) | (np.isnan(rows) & np.isnan(row)))[..., is_own].all(axis=-1)

    def is_other(samples: Samples) -> Any:
        found = is_equal(samples.rows)
        found[found] = [own == document for own in parts.terms.documents(samples.stamps[found])]
        return ~found

    before, stored = len(parts.stamps()), memory.stored()
    kept = stored.take(is_other(stored))
    parts.concepts.keep(is_other(parts.concepts.samples))
    if erased := before - len(kept.rows) - len(parts.concepts):
        memory.hold(kept)
    elif not (store is not None or parts.feedback.rounds or memory.samples_seen > before):
        return 0
    has_lost_class = len(np.unique(kept.targets)) < len(np.unique(stored.targets))
    if has_lost_class and not parts.targets.continuous and not len(parts.backlog.sizes):
        maintenance.prune_classes(parts)
    scaler.erase(is_equal)
    parts.backlog.erase(is_equal)
    parts.feedback.reservoir.erase(is_equal)
    parts.metric.differences = parts.metric.differences[:0]
    parts.rule.drop_constraints(logged_too=True)  # differences do not tell whose they are
    _move_landmarks(parts, is_equal)
    _erase_words(parts, document, bool(erased), store.sparse_cells.values() if store else ())
    _erase_names(parts, cells, row, store)
    if len(scaler.sample) and schema.columns and store is None:
        maintenance.estimate_scales(parts, scaler.sample[:0])
        parts.rule.restart()
    memory.embed(scaler, parts.metric)
    parts.is_bound = False
    return erased


def _move_landmarks(parts: Components, is_equal: Callable[[Floats], Any]) -> None:
    """Move a landmark that is the row to the mean of the nearest others, which is no one's row."""
    kernel = parts.schema.landmarks
    if LANDMARK in parts.schema and (is_gone := is_equal(kernel.rows)).any():
        rows = kernel.rows.copy()
        others = kernel.filled(kernel.rows)[~is_gone]
        nearest = kernel.features(others) @ kernel.features(rows[is_gone])[0]
        others = np.vstack([kernel.centre, others[np.argsort(-nearest)[: tuning.USUAL_NEIGHBORS]]])
        rows[is_gone] = others.mean(axis=0)
        kernel.move_to(rows)
        for holder in parts.memory, parts.concepts, parts.feedback.reservoir:
            holder.rows = parts.schema.lifted(holder.rows.copy())
        parts.scaler.recent = parts.schema.lifted(parts.scaler.recent.copy())
        parts.rule.restart()


def _erase_words(parts: Components, document: Document, was_stored: bool, items: Any) -> None:
    """Drop the documents of samples that are gone, and the row's words that no other row has."""
    terms = parts.terms
    words = document.keys() & terms.vocabulary.keys()
    if not (words or (was_stored and terms.vocabulary)):
        return
    stamps = parts.stamps().tolist()
    documents = terms.documents(stamps)
    for other in itertools.chain(documents, items):
        words = words.difference(other) if not words.isdisjoint(other) else words
    lessons = {word: learned for word, learned in terms.lessons().items() if word not in words}
    terms.hold(dict(zip(stamps, documents, strict=True)), lessons)


def _erase_names(parts: Components, cells: Cells, row: Floats, store: ItemStore | None) -> None:
    """Drop the row's categories and features that no other row has."""
    schema, reservoir = parts.schema, parts.feedback.reservoir
    holders = [parts.memory.stored().rows, parts.scaler.sample, parts.backlog.rows]
    holders += [parts.concepts.rows, reservoir.latest(SIMILAR)[0], reservoir.latest(DISSIMILAR)[0]]
    retired = []
    for name in cells.keys() & schema.kinds.keys():
        places = schema.places[name]
        if name in schema.categories or name in schema.zero_set:
            places = [place for place in places if np.nan_to_num(row[place])]
            is_used = any(np.nan_to_num(rows[..., places]).any() for rows in holders)
            is_used = is_used or (store is not None and any(map(store.uses, places)))
        else:
            is_used = parts.has_items or not all(np.isnan(r[..., places]).all() for r in holders)
        retired += [] if is_used else places
    schema.update(waiting=[c for c in schema.waiting if not np.all(cells.get(c[0]) == c[1])])
    texts = {name: getattr(value, "text", None) for name, value in cells.items()}
    strays = {n: [t for t in own if t != texts.get(n)] for n, own in schema.strays.items()}
    schema.update(strays=strays)
    if retired:
        reshape(parts, schema.change(retired, []))
