"""Following the concept: setting one aside when it ends, and recalling one that returns."""

import functools
import logging
import math
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._kernels.state import TICK_EVERY
from .._memory.change import severe_error
from .._memory.samples import Samples
from .._metric import geometry
from .components import Components

_LOG = logging.getLogger("streamml")


def follow(parts: Components, is_alarm: bool) -> bool:
    """Change the concept after an alarm, or recall one while the present one is young.

    Tell if either happened.
    """
    options, monitor, seen = parts.options, parts.monitor, parts.memory.samples_seen
    if is_alarm:
        try:
            is_alarm = monitor.is_confirmed(seen, options.drift_detector, options.seed or 0)
        except Exception as error:  # undoing this upkeep would have it raise for ever
            is_alarm = False
            parts.notices.append(functools.partial(_raise, error))
    is_open = len(parts.concepts) and (is_alarm or parts.metric.age < tuning.MEMORY)
    recalled = _returning(parts) if is_open else None
    if has_changed := is_alarm or recalled is not None:
        _change(parts, monitor.start if is_alarm else seen - tuning.SHORTEST_CHANGE, recalled)
    return has_changed


def _raise(error: Exception) -> None:
    raise error


def _returning(parts: Components) -> int | None:
    """Return the concept that would have predicted the latest samples best, if clearly better."""
    memory, count = parts.memory, tuning.SHORTEST_CHANGE
    slots = np.flatnonzero(memory.stamps[: len(memory)] >= memory.samples_seen - count)
    own = parts.monitor.latest(memory.samples_seen, count).mean()
    margin = tuning.RECALL_MARGIN / math.sqrt(len(slots) or 1)
    if own <= margin:
        return None
    latest = memory.samples.take(slots)
    errors = [_error(parts, concept, latest) for concept in range(len(parts.concepts.ages))]
    usual = parts.concepts.usual_errors[best := int(np.argmin(errors))]
    return best if min(errors) < min(own - margin, severe_error(usual, 1.0)) else None


def _error(parts: Components, concept: int, latest: Samples) -> float:
    """Return the mean error of a plain vote among a concept's samples, under its own metric."""
    aside, factor = parts.concepts.of(concept), parts.concepts.factors[concept]
    stored = geometry.apply(parts.metric.geometry, factor, parts.scaler.standardise(aside.rows))
    asked = geometry.apply(parts.metric.geometry, factor, parts.scaler.standardise(latest.rows))
    distances = (-2 * asked) @ stored.T
    distances += np.einsum("ij,ij->i", stored, stored)
    if parts.schema.has_terms:
        distances += parts.terms.distances(latest.stamps, aside.stamps)
    count = min(tuning.USUAL_NEIGHBORS, len(stored))
    votes = aside.targets[np.argpartition(distances, count - 1, axis=1)[:, :count]]
    if parts.targets.continuous:
        misses = np.abs(votes.mean(axis=1) - latest.targets)
        return float(np.mean(misses / np.maximum(misses + parts.targets.spread, 1e-300)))
    winners = (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)
    return float(np.mean(votes[np.arange(len(votes)), winners] != latest.targets))


def _change(parts: Components, start: int, recalled: int | None) -> None:
    """Go on with the latest samples, and with the samples and the metric of a recalled concept."""
    memory, metric, concepts, test = parts.memory, parts.metric, parts.concepts, parts.monitor.test
    stored, ended = memory.stored(), (metric.factor.copy(), test.usual_error, metric.age)
    kept, metric.age = stored.take(stored.stamps >= start), 0
    parts.monitor.note_change(start)
    if recalled is not None:
        pairs: Any = zip(concepts.of(recalled), kept, strict=True)
        kept = Samples(*(np.concatenate(pair) for pair in pairs))
        metric.set_factor(concepts.factors[recalled])
        test.usual_error = concepts.usual_errors[recalled]
        test.errors_seen = metric.age = concepts.ages[recalled]
        concepts.keep(concepts.owners != recalled)
    elif metric.width:
        metric.forget(-math.expm1(-tuning.CHANGE_PULL), parts.scaler.is_present())
    if parts.spec.managed:
        concepts.add(stored.take(stored.stamps < start), *ended)
        memory.hold(kept.take(np.argsort(kept.stamps)))
    parts.additive.clear()
    parts.rule.drop_constraints()
    parts.feedback.reservoir.clear()
    parts.rule.restart()
    parts.is_bound = False
    what = "the concept changed" if recalled is None else "an earlier concept returned"
    parts.notices.append(functools.partial(_LOG.info, "%s at sample %d", what, start))


def share_room(parts: Components) -> None:
    """Let the window grow at the cost of what is set aside, down to the share that this keeps."""
    memory, concepts = parts.memory, parts.concepts
    if len(concepts):
        spare = memory.size - len(memory)
        most = min(max(spare - TICK_EVERY, int(tuning.ASIDE_SHARE * memory.size)), spare)
        if len(concepts) > most or not parts.spec.managed:
            concepts.trim(most * parts.spec.managed)
    memory.room = max(memory.size - len(concepts), 1)
