"""Erasing a row from every part that holds rows. What it added to sums stays."""

import warnings
from typing import Any

from .._encoder.columns import Cells
from .._encoder.encoder import Erasure, Remaining
from .._engine.components import Components
from .._engine.engine import Engine
from .._memory.catalog import ItemStore


def forget(engine: Engine, x: Any, store: ItemStore | None = None) -> int:
    """Erase a raw row, and return the number of samples that were it.

    A `store` holds the other items of an index that the row was removed from.
    """
    with engine.lock:
        with warnings.catch_warnings(action="ignore"):  # it is no query, whatever it lacks
            cells = engine.settled().encoder.reader().row(x)
        return engine.change(_erase, cells, store)


def _erase(parts: Components, cells: Cells, store: ItemStore | None) -> int:
    row = parts.encoder.recognise(cells)
    if row is None:
        return 0
    erased = parts.memory.erase(row)
    may_have_traces = parts.metric.has_had_feedback or parts.memory.has_dropped_samples
    if erased or may_have_traces or store is not None:
        _erase_vectors(parts, row)
        _erase_names(parts, row, store, was_stored=erased > 0)
        if store is None:  # an index takes its scales from its items
            _rescale(parts)
        parts.memory.embed()
    return erased


def _erase_vectors(parts: Components, row: Erasure) -> None:
    must_rederive = parts.encoder.erase(row)
    parts.metric.erase(row)
    if must_rederive:
        parts.metric.rederive_vectors()
        parts.memory.rederive_vectors()


def _erase_names(
    parts: Components, row: Erasure, store: ItemStore | None, was_stored: bool
) -> None:
    """Drop the terms, categories and features that no other row has."""
    stored = parts.memory.stored_rows()
    item_terms = () if store is None else store.sparse_cells.values()
    parts.metric.erase_words(row.document, stored.stamps, item_terms, was_stored)
    vectors = [stored.in_use, stored.set_aside, *parts.metric.kept_vectors()]
    remaining = Remaining(vectors, None if store is None else store.uses)
    parts.follow(parts.encoder.erase_names(row, remaining))


def _rescale(parts: Components) -> None:
    change = parts.encoder.rescale_without_erased(parts.memory.count)
    if change is not None:
        parts.follow_scales(change)
        parts.metric.restart_solver()
