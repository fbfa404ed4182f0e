"""Adding an index's items, whose scales the learner takes whatever their order."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._encoder.tables import Table
from .._kernels.state import OBSERVED
from .._memory.items.items import ItemStore
from . import columns, maintenance
from .components import Components
from .engine import Engine, new_feedback


def put(engine: Engine, store: ItemStore, ids: list[Any], table: Table, payloads: Any) -> None:
    """Give items their columns, for good, and store them."""
    columns.check_first_rows(engine.settled(), [table])
    if not engine.bound().has_items:
        engine.change(setattr, "has_items", True)
    rows_seen = engine.bound().scaler.rows_seen
    engine.learn_tables([table], new_feedback(len(table), OBSERVED))
    store.rows_before = store.rows_before if store.last_stamp else rows_seen
    store.align(schema := engine.bound().schema)
    store.put(ids, table.encode(schema), table.sparse_cells(schema), payloads)
    rescale(engine, store)


def rescale(engine: Engine, store: ItemStore) -> None:
    """Estimate anew if enough have changed. A learner's scales stand while its rows were more."""
    parts = engine.settled()
    are_enough = store.count >= max(store.rows_before, len(parts.memory), 1)
    share = 0.5 if parts.metric.seeks_components(parts.options) else tuning.ITEM_SHARE
    if are_enough and parts.metric.width and store.changes >= share * store.count:
        engine.change(_estimate_scales, store, rebind=True)
        store.changes = 0


def _estimate_scales(parts: Components, store: ItemStore) -> None:
    """Renew the scales, and any prior that follows the data, from a sample of the items."""
    metric = parts.metric
    size = max(tuning.MEMORY, tuning.ITEM_VALUES // metric.width)
    size = tuning.RESCALE_EVERY if metric.seeks_components(parts.options) else size
    store.align(parts.schema)
    slots = np.random.default_rng(0).choice(store.count, min(size, store.count), replace=False)
    maintenance.estimate_scales(parts, store.rows[slots].astype(float), are_items=True)
    parts.memory.embed(parts.scaler, metric)
    parts.items_in_scales = store.count
