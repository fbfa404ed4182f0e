"""An index's items together with their Gaussians: teaching them, and finding where they are."""

from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .._encoder.events import Batch, Encoded
from .._engine.components import Components
from .._engine.engine import Told
from .._kernels.state import CHOICE, Floats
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


def can_move_any(ids: Sequence[Hashable], told: Told) -> bool:
    """Tell whether an answer names an item, and does not merely set one against itself."""
    if all(item_id is None for item_id in ids):
        return False
    has_one_item_twice = ids[-1] is not None and ids[-1] == ids[-2]
    return told.kind == CHOICE or not has_one_item_twice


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
    vectors = positions(parts, store, gaussians, slots)
    if parts.metric.is_dense:
        return outputs.as_array(parts, Batch(vectors, []))

    # The learner knows only the terms that feedback has had. The others come from all the items,
    # so that the columns do not depend on which were asked for.
    documents = [encoded(parts, store, slot).document for slot in slots]
    return outputs.as_array(parts, Batch(vectors, documents), _terms_of_each(store))


def _terms_of_each(store: ItemStore) -> Iterator[list[Hashable]]:
    """Yield each item's terms: those of its sparse cells that are not categories."""
    for slot in range(store.count):
        cells = store.sparse_cells.get(slot, {})
        yield [name for name, value in cells.items() if not isinstance(value, str)]
