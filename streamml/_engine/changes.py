"""Following the concept: setting one aside when it ends, and recalling one that returns."""

import functools
import logging
import math

import numpy as np

from .. import _tuning as tuning
from .._change.concepts import Concept
from .._change.monitor import is_severe
from .._kernels.state import TICK_EVERY
from .._memory.samples import Samples
from .._metric import geometry
from .components import Components

_LOG = logging.getLogger("streamml")


def follow(parts: Components, is_tick: bool) -> bool:
    """Look at the latest errors, and change the concept if they call for it. Tell if they did."""
    options, memory, monitor = parts.options, parts.memory, parts.monitor
    since = monitor.update(memory.samples_seen, options.drift_detector, options.seed or 0)
    is_young = parts.metric.age < tuning.YOUTH
    is_due = (
        since
        or not is_tick
        or is_young
        or memory.samples_seen // TICK_EVERY % tuning.RECALL_EVERY == 0
    )
    if parts.concepts.aside and is_due:
        count = since or (tuning.MOST_RECALL if is_tick else monitor.surprised_for)
        count = min(max(count, tuning.FEWEST_RECALL), tuning.MOST_RECALL, len(monitor.log))
        if concept := _returning(parts, count):
            _change(parts, since or count, concept)
            return True
    if since:
        _change(parts, since, None)
    return bool(since)


def _returning(parts: Components, count: int) -> Concept | None:
    """Return the concept that would have predicted the latest samples best, if clearly better."""
    memory = parts.memory
    slots = np.flatnonzero(memory.stamps[: len(memory)] >= memory.samples_seen - count)
    if len(slots) < tuning.FEWEST_RECALL:
        return None
    own = parts.monitor.log[-count:].mean()
    margin = tuning.RECALL_MARGIN / math.sqrt(len(slots))
    if own <= margin:
        return None
    latest = memory.samples.take(slots)
    errors = [_error(parts, concept, latest) for concept in parts.concepts.aside]
    concept = parts.concepts.aside[int(np.argmin(errors))]
    is_back = min(errors) < own - margin and not is_severe(min(errors), concept.usual_error)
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


def _change(parts: Components, since: int, recalled: Concept | None) -> None:
    """Go on with the latest samples, and with those of a recalled concept."""
    memory, metric, concepts = parts.memory, parts.metric, parts.concepts
    start = memory.samples_seen - since
    if parts.spec.managed:
        stored = memory.stored()
        earlier, kept = stored.take(stored.stamps < start), stored.take(stored.stamps >= start)
        if recalled:
            concepts.remove(recalled)
            kept = recalled.samples.joined(kept)
        concepts.add(earlier, metric.factor.copy(), parts.monitor.usual_error, metric.age)
        memory.hold(kept.take(np.argsort(kept.stamps)))
    if recalled:
        metric.set_factor(recalled.factor)
    elif metric.width:
        metric.forget(tuning.FORGOTTEN_AFTER_CHANGE, parts.scaler.is_present())
    metric.age = recalled.age if recalled else 0
    parts.monitor.note_change(since, recalled.usual_error if recalled else None)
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
