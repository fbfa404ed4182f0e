"""Taking the scales from the items that an index holds, whatever the order in which they came."""

import numpy as np

from .. import _tuning as tuning
from .._index.items import ItemStore
from .components import Components


def take_first_items(parts: Components) -> None:
    """Keep every column from now on."""
    parts.has_items = True


def own_scales(parts: Components) -> bool:
    """Tell whether the scales are the items', so that no row that passes may change them."""
    return parts.has_items and len(parts.memory) <= parts.items_in_scales


def are_scales_due(parts: Components, store: ItemStore) -> bool:
    """Tell whether to estimate anew. A trained learner's scales stand while its rows were more."""
    if store.count < max(store.rows_before, len(parts.memory), 1) or not parts.metric.width:
        return False
    is_dear = parts.metric.seeks_components(parts.options)
    share = 0.5 if is_dear else tuning.ITEM_SHARE
    return store.changes >= share * store.count


def estimate_scales(parts: Components, store: ItemStore) -> None:
    """Renew the scales, and any prior that follows the data, from a sample of the items."""
    metric, scaler, options = parts.metric, parts.scaler, parts.options
    if parts.rule.n_constraints > tuning.STEP_DECAY:
        metric.settle_prior()
    size = max(tuning.MEMORY, tuning.ITEM_VALUES // metric.width)
    size = tuning.RESCALE_EVERY if metric.seeks_components(options) else size
    store.align(parts.schema)
    slots = np.random.default_rng(0).choice(store.count, min(size, store.count), replace=False)
    z, moved, rescaled = scaler.estimate_from(store.rows[slots].astype(float))
    if metric.follow_items(z, moved, options) or rescaled:
        parts.rule.restart()
    parts.memory.embed(scaler, metric)
    parts.is_bound, parts.items_in_scales = False, store.count
