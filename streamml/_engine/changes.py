"""Following the concept: setting one aside when it ends, and recalling one that returns."""

import functools
import logging
import math

import numpy as np

from .. import _tuning as tuning
from .._change.concepts import Concept
from .._change.cusum import severe_error
from .._kernels.state import TICK_EVERY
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
    is_open = parts.concepts.aside and (is_alarm or parts.metric.age < tuning.MEMORY)
    recalled = _returning(parts) if is_open else None
    if is_alarm or recalled:
        _change(parts, monitor.start if is_alarm else seen - tuning.SHORTEST_CHANGE, recalled)
    return bool(is_alarm or recalled)


def _raise(error: Exception) -> None:
    raise error


def _returning(parts: Components) -> Concept | None:
    """Return the concept that would have predicted the latest samples best, if clearly better."""
    memory, count = parts.memory, tuning.SHORTEST_CHANGE
    slots = np.flatnonzero(memory.stamps[: len(memory)] >= memory.samples_seen - count)
    own = parts.monitor.latest(memory.samples_seen, count).mean()
    margin = tuning.RECALL_MARGIN / math.sqrt(len(slots) or 1)
    if own <= margin:
        return None
    latest = memory.samples.take(slots)
    errors = [_error(parts, concept, latest) for concept in parts.concepts.aside]
    concept = parts.concepts.aside[int(np.argmin(errors))]
    is_back = min(errors) < min(own - margin, severe_error(concept.usual_error, 1.0))
    return concept if is_back else None


def _error(parts: Components, concept: Concept, latest: Samples) -> float:
    """Return the mean error of a plain vote among a concept's samples, under its own metric."""
    stored, asked = (
        geometry.apply(parts.metric.geometry, concept.factor, parts.scaler.standardise(rows))
        for rows in (concept.rows, latest.rows)
    )
    distances = (-2 * asked) @ stored.T
    distances += np.einsum("ij,ij->i", stored, stored)
    if parts.schema.has_terms:
        distances += parts.terms.distances(latest.stamps, concept.stamps)
    count = min(tuning.USUAL_NEIGHBORS, len(stored))
    votes = concept.targets[np.argpartition(distances, count - 1, axis=1)[:, :count]]
    if parts.targets.kind == "continuous":
        misses = np.abs(votes.mean(axis=1) - latest.targets)
        return float(np.mean(misses / np.maximum(misses + parts.targets.spread, 1e-300)))
    winners = (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)
    return float(np.mean(votes[np.arange(len(votes)), winners] != latest.targets))


def _change(parts: Components, start: int, recalled: Concept | None) -> None:
    """Go on with the latest samples, and with those of a recalled concept."""
    memory, metric, concepts = parts.memory, parts.metric, parts.concepts
    if parts.spec.managed:
        stored = memory.stored()
        earlier, kept = stored.take(stored.stamps < start), stored.take(stored.stamps >= start)
        if recalled:
            concepts.remove(recalled)
            kept = recalled.samples.joined(kept)
        concepts.add(earlier, metric.factor.copy(), parts.monitor.test.usual_error, metric.age)
        memory.hold(kept.take(np.argsort(kept.stamps)))
    if recalled:
        metric.set_factor(recalled.factor)
    elif metric.width:
        metric.forget(-math.expm1(-tuning.CHANGE_PULL), parts.scaler.is_present())
    metric.age = recalled.age if recalled else 0
    parts.monitor.note_change(start, recalled)
    parts.vote.start_concept()
    parts.rule.drop_constraints()
    parts.feedback.reservoir.clear()
    parts.rule.restart()
    parts.is_bound = False
    what = "an earlier concept returned" if recalled else "the concept changed"
    parts.notices.append(functools.partial(_LOG.info, "%s at sample %d", what, start))


def share_room(parts: Components) -> None:
    """Let the window grow at the cost of what is set aside, down to the share that this keeps."""
    memory, concepts = parts.memory, parts.concepts
    if concepts.aside:
        spare = memory.size - len(memory)
        most = min(max(spare - TICK_EVERY, int(tuning.ASIDE_SHARE * memory.size)), spare)
        if len(concepts) > most or not parts.spec.managed:
            concepts.trim(most * parts.spec.managed)
    memory.leave_room(len(concepts))
