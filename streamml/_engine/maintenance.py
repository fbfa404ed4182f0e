"""The work that the compiled loops hand back to Python, and other changes that span components.

Each function runs inside `Owner.change`. One that replaces an array clears `is_bound`.
"""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._encoder.columns import Cells
from .._kernels.state import (
    DIAGONAL,
    GROW,
    RESCALE,
    RESTART,
    REVIEW,
    SLOW_DOWN,
    TICK,
    TICK_EVERY,
    WATCH,
    Floats,
)
from .._memory.samples import whole_blocks
from .._memory.votes.number_vote import NumberVote
from .._memory.votes.voters import NeighborSpec
from .._metric import geometry
from . import categories, changes
from .components import Components
from .loops import GOAL

_SHARED = (
    "two models teach one learner the same sample, so the second has seen its label before it "
    "predicts; give each model its own learner, as with learner.clone()"
)


def upkeep(parts: Components, due: int, incoming: Any) -> None:
    """Do the work that a loop asked for. `incoming` holds any rows that it will take next."""
    metric, version = parts.metric, parts.metric.version
    if due & RESCALE:
        _rescale(parts, incoming[0])
    if due & SLOW_DOWN and (share := parts.feedback.schedule.slow_down()) < 1 and metric.width:
        parts.rule.shrink(metric, share)
    if due & RESTART:
        metric.set_factor(metric.start)
        parts.feedback.restart(parts.rule.rounds)
        parts.rule.drop_constraints()
        parts.rule.restart()
        parts.is_bound = False
    if due & REVIEW:
        _review(parts)
    if due & GROW:
        _grow(parts)
    if due & ~(TICK | WATCH):
        parts.rule.upkeep(due, parts)
    moved = False
    if due & (TICK | WATCH):
        if parts.options.adaptive and parts.has_features:
            moved = changes.follow(parts, bool(due & WATCH))
        if due & TICK:
            _tick(parts, moved)
        changes.share_room(parts)
    if moved or metric.version != version:
        parts.memory.embed(parts.scaler, metric)
    parts.owed = 0


def _review(parts: Components) -> None:
    """Make room for more pairs, and give the warnings that feedback calls for."""
    feedback = parts.feedback
    parts.is_bound &= not feedback.make_room()
    if warning := feedback.agreement.take_warning():
        parts.warn(warning)


def _rescale(parts: Components, incoming: Floats) -> None:
    categories.warn_of_unseen_names(parts)
    ring = parts.scaler.recent
    if parts.schema.columns:
        estimate_scales(parts, incoming)
    else:
        parts.scaler.wait(max(len(incoming), min(parts.scaler.rows_seen, tuning.RESCALE_EVERY)))
    parts.is_bound &= parts.scaler.recent is ring


def estimate_scales(parts: Components, rows: Floats, are_items: bool = False) -> None:
    """Renew the scales and what depends on them, with incoming rows or from an index's items.

    The factor stays as it is in standardised terms, so what was learned survives a rescaling.
    """
    scaler, metric, options, factor = parts.scaler, parts.metric, parts.options, None
    # No row that passes may change the scales or the prior that items have set.
    is_free = are_items or not parts.has_items or len(parts.memory) > parts.items_in_scales
    z, moved, rescaled = scaler.replace(rows) if are_items else scaler.estimate(rows, not is_free)
    is_young = are_items or scaler.rows_seen < tuning.MEMORY
    metric.is_prior_settled |= parts.rule.rounds > tuning.STEP_DECAY
    if is_free and metric.seeks_components(options):
        factor = metric.turn_prior(z)
        metric.is_prior_settled = not are_items and scaler.rows_seen >= tuning.RESCALE_EVERY
    elif is_free and is_young and options.whitens:
        factor = metric.whiten(z)
    elif not (are_items or (is_young and options.adaptive)):
        factor = geometry.repaired(metric.geometry, metric.factor, metric.start)
    if factor is not None or moved:
        metric.set_factor(metric.factor if factor is None else factor)
    if factor is not None:
        parts.rule.restart()
    elif rescaled:
        parts.rule.follow_rescaling()
    if are_items or len(z) >= min(scaler.rows_seen, tuning.FEWEST_VALUES):
        metric.measure_differences(z)
    if len(z):
        parts.additive.place_knots(z)


def _tick(parts: Components, has_changed: bool) -> None:
    """Tidy up."""
    memory, concepts = parts.memory, parts.concepts
    held = len(memory) + len(concepts) + len(parts.backlog.sizes)
    if parts.targets.look_continuous(memory.samples_seen):
        _set_target_kind(parts, "continuous")
    elif len(parts.targets.labels) > held + tuning.SPARE_CLASSES:
        prune_classes(parts)
    if parts.options.adaptive and parts.schema.columns and not has_changed:
        _forget(parts)
    parts.monitor.note_span(memory.samples_seen, parts.span, len(memory), len(concepts))


def prune_classes(parts: Components) -> None:
    """Forget the classes that no sample has."""
    stored, aside = parts.memory.targets[: len(parts.memory)], parts.concepts.targets
    codes = np.unique(np.r_[stored, aside])
    parts.targets.keep(codes)
    parts.additive.keep_classes(codes.astype(int))
    stored[:], aside[:] = codes.searchsorted(stored), codes.searchsorted(aside)
    parts.is_bound = False


def _forget(parts: Components) -> None:
    """Forget a little and restore the metric's scale, if that is due."""
    options, metric, ticks = parts.options, parts.metric, parts.memory.samples_seen // TICK_EVERY
    # Work that is cubic in the embedding's size waits until it is cheap per sample.
    period = max(tuning.FORGET_EVERY, 0 if metric.geometry == DIAGONAL else metric.size // 32)
    if ticks % period == 0 and (options.mining == "neighbors" or options.forgetting):
        share = 1 - (1 - options.forgetting) ** (period * TICK_EVERY)
        metric.forget(share, parts.scaler.is_present())
        parts.rule.restart()


def _set_target_kind(parts: Components, kind: str) -> None:
    backlog, is_sample = parts.backlog.feedback, parts.backlog.sizes == 0
    told = list(map(parts.targets.decode, backlog[is_sample, GOAL]))
    parts.targets.become(kind, parts.memory)
    parts.targets.add(told)
    backlog[is_sample, GOAL] = list(map(parts.targets.encode, told))
    if parts.targets.continuous != isinstance(parts.vote, NumberVote):
        parts.start_vote()
        parts.concepts.trim(0)
    parts.is_bound = False


def renew_terms(parts: Components) -> None:
    """Weigh the terms anew, index the documents that are still in use, and make room for more."""
    stored = parts.memory.samples.take(slice(len(parts.memory)))
    parts.terms.renew(parts.stamps(), stored.stamps, stored.targets, parts.targets.continuous)
    parts.is_bound = False


def _warn_of_idle_bounds(parts: Components) -> None:
    """Warn if labelled samples are the first thing that a learner with bounds for pairs gets."""
    options = parts.options
    has_bounds = options.similar_within is not None or options.dissimilar_beyond is not None
    if has_bounds and options.mining == "neighbors" and not parts.scaler.rows_seen:
        parts.warn(
            "similar_within and dissimilar_beyond bound pairs, and do nothing for the triplets "
            "that are mined from labelled samples; mining='random' makes pairs of those"
        )


def _grow(parts: Components) -> None:
    """Make room for more samples, which changes no result."""
    _warn_of_idle_bounds(parts)
    is_first, parts.is_bound = not len(parts.memory.rows), False
    parts.memory.move(whole_blocks(min(2 * len(parts.memory) or 1, parts.memory.size)))
    if is_first:
        parts.memory.embed(parts.scaler, parts.metric)


def set_spec(parts: Components, spec: NeighborSpec, incoming: Cells | None = None) -> None:
    """Fit the window to what a model asks of it, and drop the samples that are too many."""
    if incoming and parts.has_served and len(parts.memory):
        newest = parts.memory.rows[parts.memory.stamps[: len(parts.memory)].argmax()]
        if np.allclose(newest, parts.schema.vector(incoming), 0, 0, equal_nan=True):
            parts.warn(_SHARED)
    parts.has_served |= incoming is not None
    if spec.targets not in (parts.targets.kind, "auto"):
        _set_target_kind(parts, spec.targets)
    is_other, parts.spec, parts.is_bound = spec != parts.spec, spec, False
    if spec.window_size != parts.memory.size:
        parts.memory.size = spec.window_size
        parts.memory.hold(parts.memory.stored().take(slice(-spec.window_size, None)))
        parts.memory.embed(parts.scaler, parts.metric)
    if is_other:
        changes.share_room(parts)


def rebuild(parts: Components) -> None:
    """Bring every part in line with a metric whose arrays were replaced."""
    parts.memory.embed(parts.scaler, parts.metric)
    parts.rule.rebuild(parts)
    parts.is_bound = False


def drop_rows(parts: Components) -> None:
    """Forget every stored row, and keep what was learned from them."""
    parts.scaler.drop_sample()
    parts.metric.differences = parts.metric.differences[:0]
    parts.metric.is_prior_settled |= parts.scaler.rows_seen > 0
    parts.memory.hold(parts.memory.samples.take(slice(0)))
    parts.concepts.trim(0)
    if parts.schema.has_terms:
        parts.terms.hold({}, parts.terms.lessons())
    parts.rule.drop_constraints()
    parts.feedback.drop_rows()
    parts.backlog.erase(lambda rows: slice(None))
    rebuild(parts)
