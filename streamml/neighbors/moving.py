"""An index's items together with their Gaussians: teaching them, and finding where they are."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._encoder.events import Batch, Encoded
from .._engine.components import Components
from .._engine.engine import Told
from .._kernels.state import Floats
from .._memory import catalog
from .._memory.catalog import ItemStore, Moves
from .._metric.moves import ItemGaussians, Member, Said
from ..learners import outputs


def moves_of(gaussians: ItemGaussians) -> Moves | None:
    """Return what a search needs to know of the moves, if there are any."""
    if not gaussians.ids:
        return None
    return Moves(gaussians.shifts, gaussians.ids, gaussians.means.trust)


def encoded(parts: Components, store: ItemStore, slot: int) -> Encoded:
    """Return an item as its features have it."""
    document = {} if parts.metric.is_dense else parts.encoder.encode(store.cells(slot)).document
    return Encoded(store.rows[slot], document)


def learn(
    parts: Components,
    store: ItemStore,
    gaussians: ItemGaussians,
    rows: Sequence[Any],
    ids: Sequence[Hashable],
    told: Told,
) -> None:
    """Move the items of an answer that the metric has just learned. An id may be None."""
    members: list[Member] = []
    for row, item_id in zip(rows, ids, strict=True):
        if item_id is None:
            vector, document = parts.encoder.encode(row)
            offset = 0.0 if members else parts.metric.query_offset(told.role)
            members.append(Member(None, Encoded(vector - offset, document)))
        else:
            members.append(Member(item_id, encoded(parts, store, store.slots[item_id])))

    said = Said(told.kind, told.goal, parts.metric.relative_weight(told.weight))
    moving = [*ids, *gaussians.may_move(parts.metric)]
    slots = [store.slots[item_id] for item_id in moving if item_id is not None]
    store.search.note_change(np.array(slots, np.int64))
    gaussians.learn(said, members, parts.metric)


def positions(
    parts: Components, store: ItemStore, gaussians: ItemGaussians, slots: Sequence[int]
) -> Floats:
    """Return the vectors of some items, where they have moved to."""
    rows = catalog.positions(store, parts.encoder, moves_of(gaussians))
    return np.asarray(rows[np.array(slots, np.int64)], float)


def embedding(
    parts: Components, store: ItemStore, gaussians: ItemGaussians, slots: Sequence[int]
) -> Any:
    """Return some items where Euclidean distances are the index's own."""
    documents = [] if parts.metric.is_dense else [encoded(parts, store, s).document for s in slots]
    return outputs.as_array(parts, Batch(positions(parts, store, gaussians, slots), documents))
