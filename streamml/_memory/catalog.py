"""An index's items under a learner's encoder and metric.

The items belong to the index and not to the learner, which several indexes may share. So they
follow the columns when they are next used, and not at each change.
"""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base.tuned import Tuned
from .._encoder.columns import Cells
from .._encoder.encoder import Encoder
from .._encoder.tables import Table
from .._kernels.state import Floats
from .._metric.metric import Metric
from .items.items import ItemStore as ItemStore
from .items.positions import Moves as Moves
from .items.positions import Positions
from .items.search import Items
from .items.search import Wanted as Wanted
from .items.sparse_cells import category_distance

# All of these are bounds on the work. The scales are estimated anew once a share of the items has
# changed, from a sample with so many values and at least so many rows.
ITEM_SHARE: Tuned[float] = 1 / 32
ITEM_VALUES: Tuned[int] = 2**17
FEWEST_ITEM_ROWS: Tuned[int] = 1000
# The same while principal components are sought, which costs more.
COMPONENT_ITEM_SHARE: Tuned[float] = 0.5
COMPONENT_ITEM_ROWS: Tuned[int] = 4096


def align(store: ItemStore, encoder: Encoder) -> None:
    """Complete any change that was cut short, and follow the encoder's columns."""
    store.finished().align(encoder.schema)


def restore(store: ItemStore, saved: dict[str, Any], encoder: Encoder) -> None:
    """Check saved items, and take them."""
    store.restore_under(saved, encoder.schema)


def put(
    store: ItemStore, encoder: Encoder, ids: list[Hashable], table: Table, payloads: Sequence[Any]
) -> None:
    """Add or replace items. What the encoder has no column for is kept beside their vectors."""
    schema = encoder.schema
    store.align(schema)
    store.put(ids, table.encode(schema), table.sparse_cells(schema), payloads)


def positions(store: ItemStore, encoder: Encoder, moves: Moves | None) -> Any:
    """Return what gives the items' vectors for some slots, after any moves."""
    store.align(encoder.schema)
    rows = store.rows[: store.count]
    if moves is None:
        return rows
    return Positions(rows, store.ids, moves.shifts, encoder.scaler.centre)


def searched(store: ItemStore, metric: Metric, moves: Moves | None = None) -> Items:
    """Return the items as they are searched under a metric."""
    encoder = metric.encoder
    rows = positions(store, encoder, moves)
    if moves is not None:
        # A moved item's gaps stand at the centre, so they move with that too.
        basis = moves.scale, encoder.scaler.centre.tobytes()
        if store.search.moves_basis != basis:
            store.search.note_change(np.array([store.slots[i] for i in moves.ids], np.int64))
            store.search.moves_basis = basis
    stamps = store.stamps[: store.count]
    return Items(rows, stamps, store.sparse_cells, encoder.scaler, metric.dense, metric.terms)


def beyond_columns(first: list[Cells], second: list[Cells]) -> float:
    """Return what categories without a column add to the squared distance of two single rows."""
    if not first or not second:
        return 0.0
    return category_distance(first[0], second[0])


def must_rescale(store: ItemStore, metric: Metric, samples: int) -> bool:
    """Tell whether enough items have changed. A learner's scales stand while its rows were more."""
    if not metric.encoder.width or store.count < max(store.rows_before, samples, 1):
        return False
    share = COMPONENT_ITEM_SHARE if metric.seeks_components else ITEM_SHARE
    return store.changes >= share * store.count


def scale_sample(store: ItemStore, metric: Metric) -> Floats:
    """Return the vectors that the scales are estimated from, whatever order the items came in."""
    if metric.seeks_components:
        wanted = COMPONENT_ITEM_ROWS
    else:
        wanted = max(FEWEST_ITEM_ROWS, ITEM_VALUES // metric.encoder.width)
    store.align(metric.encoder.schema)
    slots = np.random.default_rng(0).choice(store.count, min(wanted, store.count), replace=False)
    return store.rows[slots].astype(float)
