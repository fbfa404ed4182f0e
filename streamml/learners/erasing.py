"""Erasing rows from every part that holds rows. What they added to sums stays."""

import functools
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._encoder import digest
from .._encoder.columns import Cells
from .._encoder.encoder import Erasure, Identity
from .._engine.components import Components
from .._engine.engine import Engine
from .._engine.loops import GOAL
from .._kernels.state import Floats
from .._memory.catalog import ItemStore


def forget(engine: Engine, x: Any) -> int:
    """Erase a raw row, and return the number of samples that were it."""
    with engine.lock:
        with warnings.catch_warnings(action="ignore"):  # it is no query, whatever it lacks
            identity = engine.settled().encoder.identify(x)
        return engine.change(_erase_row, identity, digest.features_of(x))


def forget_items(
    engine: Engine, store: ItemStore, vectors: Floats, sparse_cells: Sequence[Cells]
) -> None:
    """Erase rows that an index's `store` has just stopped holding."""
    engine.settled()
    engine.change(_erase_items, store, vectors.astype(float), sparse_cells)


def _erase_row(parts: Components, identity: Identity, features: Any) -> int:
    memory = parts.memory
    has_met_other_rows = parts.encoder.rows_seen > memory.count + len(memory.concepts)
    may_have_traces = has_met_other_rows or parts.metric.has_had_feedback
    may_have_traces |= memory.has_dropped_samples
    vectors, documents = memory.erase([identity])
    count = len(vectors)
    if count or may_have_traces:
        # Other copies have been through the same changes of columns as the samples.
        distinct = {row.tobytes(): row for row in [identity.vector, *vectors]}
        vectors = np.array(list(distinct.values()))
        erasure = parts.encoder.gather(vectors, [identity.document, *documents], [features])
        _erase_traces(parts, [identity], erasure, None, was_stored=count > 0)
    return count


def _erase_items(
    parts: Components, store: ItemStore, vectors: Floats, sparse_cells: Sequence[Cells]
) -> None:
    encoder = parts.encoder
    identities = []
    if parts.memory.samples_seen:  # seldom so for an index, and a pass for each item
        pairs = zip(vectors, sparse_cells, strict=True)
        identities = [encoder.identify_decoded(encoder.decode(row) | cells) for row, cells in pairs]
    samples, _ = parts.memory.erase(identities)
    erasure = encoder.gather(
        vectors, documents=sparse_cells, features=sparse_cells, is_decoded=True
    )
    _erase_traces(parts, identities, erasure, store, was_stored=len(samples) > 0)


def _erase_traces(
    parts: Components,
    identities: Sequence[Identity],
    erasure: Erasure,
    store: ItemStore | None,
    was_stored: bool,
) -> None:
    """Erase all but the samples, which are gone by now."""
    encoder = parts.encoder
    metric = parts.metric
    memory = parts.memory
    encoder.erase(identities, erasure)
    metric.erase(erasure)
    if was_stored and not memory.has_continuous_targets:
        encoder.convert_kept_targets(GOAL, memory.prune_classes)

    remaining = functools.partial(_remaining, parts, store)
    if encoder.erase_from_landmarks(erasure, remaining()):
        metric.rederive_vectors()
        memory.rederive_vectors()
    recentred = encoder.erase_from_centres(erasure, remaining())
    if recentred is not None:
        parts.follow_scales(recentred)

    item_terms = () if store is None else store.sparse_cells.values()
    metric.erase_words(erasure.document, memory.stamps(), item_terms, was_stored)
    parts.follow(encoder.erase_names(erasure, remaining()))
    if store is None:  # an index takes its scales from its items
        _rescale(parts)
    memory.embed()


def _remaining(parts: Components, store: ItemStore | None) -> list[Floats]:
    """Return the vectors that are still kept outside the encoder."""
    stored = parts.memory.stored_rows()
    vectors = [stored.in_use, stored.set_aside, *parts.metric.kept_vectors()]
    return vectors if store is None else [*vectors, store.rows[: store.count]]


def _rescale(parts: Components) -> None:
    change = parts.encoder.rescale_without_erased(parts.memory.count)
    if change is not None:
        parts.follow_scales(change)
        parts.metric.restart_solver()
