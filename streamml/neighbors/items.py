"""Adding an index's items, whose scales the learner takes whatever their order."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._encoder.tables import Table
from .._engine.components import Components
from .._engine.engine import Engine, new_feedback
from .._kernels.state import OBSERVED
from .._memory import catalog
from .._memory.catalog import ItemStore


def put(
    engine: Engine, store: ItemStore, ids: list[Hashable], table: Table, payloads: Sequence[Any]
) -> None:
    """Give items their columns, for good, and store them."""
    encoder = engine.settled().encoder
    encoder.check_first_rows([table])
    if not encoder.has_items:
        engine.change(lambda parts: parts.encoder.expect_items())
    rows_before = encoder.rows_seen
    engine.learn_tables([table], new_feedback(len(table), OBSERVED))
    if not store.last_stamp:  # these are its first items
        store.rows_before = rows_before
    catalog.put(store, engine.bound().encoder, ids, table, payloads)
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
