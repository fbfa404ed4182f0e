"""Adding an index's items, whose scales the learner takes whatever their order."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._encoder.columns import Cells
from .._encoder.encoder import Encoder
from .._encoder.tables import Table
from .._engine.components import Components
from .._engine.engine import Engine, new_feedback
from .._kernels.state import OBSERVED, Floats
from .._memory import catalog
from .._memory.catalog import ItemStore
from ..learners import erasing


def put(
    engine: Engine, store: ItemStore, ids: list[Hashable], table: Table, payloads: Sequence[Any]
) -> None:
    """Give items their columns, for good, and store them. Erase the rows that they replace."""
    encoder = engine.settled().encoder
    encoder.check_first_rows([table])
    if not encoder.has_items:
        engine.change(lambda parts: parts.encoder.expect_items())
    rows_before = encoder.rows_seen
    engine.learn_tables([table], new_feedback(len(table), OBSERVED))
    if not store.last_stamp:  # these are its first items
        store.rows_before = rows_before
    encoder = engine.bound().encoder
    owners, vectors, cells = _giving_way(store, encoder, ids, table)
    catalog.put(store, encoder, ids, table, payloads)
    if owners:
        new_vectors, new_cells = catalog.held(store, encoder, owners)
        is_same = (vectors == new_vectors) | (np.isnan(vectors) & np.isnan(new_vectors))
        has_other_cells = [old != new for old, new in zip(cells, new_cells, strict=True)]
        changed = np.flatnonzero(~is_same.all(axis=1) | has_other_cells)
        if len(changed):
            erasing.forget_items(engine, store, vectors[changed], [cells[i] for i in changed])
    rescale(engine, store)


def _giving_way(
    store: ItemStore, encoder: Encoder, ids: list[Hashable], table: Table
) -> tuple[list[Hashable], Floats, list[Cells]]:
    """Return the ids, vectors and sparse cells of the rows that a table's own will replace."""
    last = {item_id: i for i, item_id in enumerate(ids)}
    owners = [item_id for item_id in last if item_id in store.slots]
    vectors, cells = catalog.held(store, encoder, owners)
    if len(last) < len(ids):  # of rows with one id, the last stands
        earlier = [i for i, item_id in enumerate(ids) if i < last[item_id]]
        overruled = table.take(np.array(earlier))
        owners += [ids[i] for i in earlier]
        vectors = np.vstack([vectors, overruled.encode(encoder.schema)])
        cells += overruled.sparse_cells(encoder.schema) or [{} for _ in earlier]
    return owners, vectors, cells


def remove(engine: Engine, store: ItemStore, slot: int) -> None:
    """Remove an item, and erase its row."""
    vectors, cells = catalog.held(store, engine.settled().encoder, [store.ids[slot]])
    store.remove(slot)
    erasing.forget_items(engine, store, vectors, cells)
    rescale(engine, store)


def rescale(engine: Engine, store: ItemStore) -> None:
    """Estimate the scales anew, if enough items have changed."""
    parts = engine.settled()
    if catalog.must_rescale(store, parts.metric, parts.memory.count):
        engine.change(_scale_to_items, store)
        store.changes = 0


def _scale_to_items(parts: Components, store: ItemStore) -> None:
    sample = catalog.scale_sample(store, parts.metric)
    parts.follow_scales(parts.encoder.scale_to_items(sample, store.count))
    parts.memory.embed()
