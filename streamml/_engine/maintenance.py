"""Handing the work that the compiled loops leave for Python to the parts that it belongs to.

Each function runs inside `Owner.change`.
"""

import functools

from .._kernels.state import GROW, RESCALE, TICK, WATCH, Floats
from .._memory.memory import NeighborSpec
from .components import Components
from .loops import GOAL


def upkeep(parts: Components, due: int, incoming: Floats | None) -> None:
    """Do the work that a loop asked for. `incoming` holds any rows that it will take next."""
    metric = parts.metric
    memory = parts.memory
    version = metric.version
    if due & RESCALE and incoming is not None:
        parts.follow_scales(parts.encoder.review_scales(incoming[0], memory.count))
        parts.encoder.prune_codebook(memory.stored_rows(), incoming)
    if due & GROW:
        memory.grow()
    metric.upkeep(due)

    new_concept = None
    if due & WATCH:
        new_concept = memory.follow_concept()
    if new_concept is not None:
        metric.follow_concept(new_concept.recalled)
    if due & TICK:
        _tick(parts, may_forget=new_concept is None)
    if due & TICK or new_concept is not None:
        memory.share_room()
    if due & (RESCALE | TICK):
        metric.take_factor(memory.weigh_times())

    if new_concept is not None or metric.version != version:
        memory.embed()
    parts.owed = 0


def _tick(parts: Components, may_forget: bool) -> None:
    """Tidy up, as is due every so many samples."""
    memory = parts.memory
    if memory.targets_look_continuous():
        _set_target_kind(parts, "continuous")
    else:
        memory.prune_spare_classes(waiting=parts.encoder.backlog_size)
    if may_forget:
        parts.metric.forget(memory.samples_seen)
    memory.note_tick()


def _set_target_kind(parts: Components, kind: str) -> None:
    convert = functools.partial(parts.memory.set_target_kind, kind)
    parts.encoder.convert_kept_targets(GOAL, convert)


def set_spec(parts: Components, spec: NeighborSpec) -> None:
    """Fit the window to what a model asks of it."""
    memory = parts.memory
    if memory.needs_other_targets(spec):
        _set_target_kind(parts, spec.targets)
    memory.set_spec(spec)


def renew_documents(parts: Components) -> None:
    """Weigh the terms by the stored samples, and drop the documents of those that are gone."""
    memory = parts.memory
    parts.metric.renew_documents(
        live=memory.stamps(),
        stored=memory.window_stamps(),
        targets=memory.coded_targets(),
        continuous=memory.has_continuous_targets,
    )


def successor(parts: Components) -> Components:
    """Return new components with the same features and classes, under the final columns."""
    fresh = parts.fresh()
    fresh.metric.succeed(parts.metric)
    fresh.memory.succeed(parts.memory)
    fresh.follow(fresh.encoder.succeed(parts.encoder))
    return fresh


def drop_rows(parts: Components) -> None:
    """Forget every stored row, and keep what was learned from them."""
    parts.encoder.drop_rows()
    parts.metric.drop_rows()
    parts.memory.drop_rows()
