"""Following the concept: setting one aside when it ends, and recalling one that returns."""

import functools
import logging
import math
from typing import NamedTuple

import numpy as np

from .._base.tuned import Tuned
from .._kernels.state import TICK_EVERY
from .._metric.metric import Snapshot, Stamped
from .change import SUSPICION, is_alarm, is_on_trial, is_suspicious, severe_error
from .holdings import Holdings
from .samples import Samples, joined

# Earlier concepts are tried on at most so many of the latest samples, by a plain vote.
RECALL_SAMPLES: Tuned[int] = 40
RECALL_NEIGHBORS: Tuned[int] = 5
# It must be better by this, over the root of the samples tried; a guard against chance.
RECALL_MARGIN: Tuned[float] = 1.5
# The share of the window that earlier concepts may keep; a bound on memory.
ASIDE_SHARE: Tuned[float] = 0.2

_LOG = logging.getLogger("streamml")


class ConceptChange(NamedTuple):
    """The memory has gone on to another concept, and the metric must follow."""

    recalled: Snapshot | None  # the metric of an earlier concept that has returned


def follow(memory: Holdings) -> ConceptChange | None:
    """Change the concept after an alarm, or recall one as errors rise or the present is young."""
    monitor = memory.monitor
    stamp = memory.samples_seen - 1
    has_ended = is_alarm(monitor, stamp) and _is_confirmed(memory)
    is_rising = is_suspicious(monitor.test)
    is_young = is_on_trial(stamp, memory.metric.dense.age)
    may_recall = len(memory.concepts) > 0 and (has_ended or is_rising or is_young)
    if not has_ended and not may_recall:
        return None

    count = min(monitor.test.run, RECALL_SAMPLES) if is_rising else RECALL_SAMPLES
    slots = np.flatnonzero(memory.window_stamps() >= memory.samples_seen - count)
    latest = memory.window.samples.take(slots)
    if _is_one_class(memory, latest):
        return None
    if not has_ended and not is_young and not _has_clearly_risen(memory, count):
        return None
    recalled = _returning(memory, latest, count) if may_recall else None
    if has_ended or (is_rising and recalled is not None):
        return _change(memory, monitor.start, recalled)
    if recalled is not None:
        return _change(memory, memory.samples_seen - count, recalled)
    return None


def _has_clearly_risen(memory: Holdings, count: int) -> bool:
    """Tell whether the latest errors are more than a noisy concept's run of bad luck.

    Such a run is picked for its errors, so any other concept would look better on it.
    """
    own_error = memory.monitor.latest(memory.samples_seen, count).mean()
    return bool(own_error > memory.monitor.test.usual_error + _margin(count))


def _margin(samples: int) -> float:
    return RECALL_MARGIN / math.sqrt(samples or 1)


def _is_one_class(memory: Holdings, latest: Samples) -> bool:
    """Tell whether samples may be part of a batch that is sorted by label, and so show nothing."""
    return not memory.targets.continuous and len(np.unique(latest.targets)) == 1


def _is_confirmed(memory: Holdings) -> bool:
    """Tell whether the user's own detector, if there is one, agrees with an alarm."""
    options = memory.options
    seed = options.seed or 0
    try:
        return memory.monitor.is_confirmed(memory.samples_seen, options.drift_detector, seed)
    except Exception as error:
        # Undoing this upkeep would leave it owed, and have it raise for ever.
        memory.context.defer(functools.partial(_raise, error))
        return False


def _raise(error: Exception) -> None:
    raise error


def _returning(memory: Holdings, latest: Samples, count: int) -> int | None:
    """Return the concept that would have predicted the latest samples best, if clearly better."""
    own_error = memory.monitor.latest(memory.samples_seen, count).mean()
    margin = _margin(len(latest.rows))
    if own_error <= margin:
        return None
    errors = [_error(memory, concept, latest) for concept in range(len(memory.concepts.ages))]
    best = int(np.argmin(errors))
    is_clearly_better = errors[best] < own_error - margin
    is_as_before = errors[best] < severe_error(memory.concepts.usual_errors[best], 1.0)
    return best if is_clearly_better and is_as_before else None


def _error(memory: Holdings, concept: int, latest: Samples) -> float:
    """Return the mean error of a plain vote among a concept's samples, under its own metric."""
    aside = memory.concepts.of(concept)
    remoteness = memory.metric.remoteness_under(
        memory.concepts.factors[concept],
        asked=Stamped(latest.rows, latest.stamps),
        stored=Stamped(aside.rows, aside.stamps),
    )
    count = min(RECALL_NEIGHBORS, len(aside.rows))
    nearest = np.argpartition(remoteness, count - 1, axis=1)[:, :count]
    votes = aside.targets[nearest]
    if memory.targets.continuous:
        misses = np.abs(votes.mean(axis=1) - latest.targets)
        return float(np.mean(misses / np.maximum(misses + memory.targets.spread, 1e-300)))
    support = (votes[:, :, None] == votes[:, None]).sum(axis=2)
    winners = votes[np.arange(len(votes)), support.argmax(axis=1)]
    return float(np.mean(winners != latest.targets))


def _change(memory: Holdings, start: int, recalled: int | None) -> ConceptChange:
    """Go on with the samples from the stamp `start`, and with those of any recalled concept."""
    concepts = memory.concepts
    test = memory.monitor.test
    stored = memory.window.stored()
    kept = stored.take(stored.stamps >= start)
    ended = stored.take(stored.stamps < start)
    ended_metric = memory.metric.snapshot()
    ended_factor = concepts.calm_factor[0] if len(concepts.calm_factor) else ended_metric.factor
    concepts.forget_calm_factor()
    ended_error = test.usual_error
    memory.monitor.note_change(start)

    snapshot = None
    if recalled is not None:
        kept = joined(concepts.of(recalled), kept)
        snapshot = Snapshot(concepts.factors[recalled], int(concepts.ages[recalled]))
        test.usual_error = concepts.usual_errors[recalled]
        test.errors_seen = snapshot.age
        concepts.keep(concepts.owners != recalled)
    if memory.spec.managed:
        concepts.add(ended, ended_factor, ended_error, ended_metric.age)
        memory.window.hold(kept.take(np.argsort(kept.stamps)))
    memory.additive.clear()
    memory.context.is_bound = False

    what = "the concept changed" if recalled is None else "an earlier concept returned"
    memory.context.defer(functools.partial(_LOG.info, "%s at sample %d", what, start))
    return ConceptChange(snapshot)


def keep_calm_metric(memory: Holdings) -> None:
    """Keep the metric to set aside with the present concept, unless that may have ended."""
    may_set_aside = memory.spec.managed and memory.options.adaptive
    if may_set_aside and memory.monitor.test.excess < SUSPICION:
        memory.concepts.calm_factor = memory.metric.snapshot().factor[None]


def share_room(memory: Holdings) -> None:
    """Let the window grow at the cost of what is set aside, down to the share that this keeps."""
    window = memory.window
    concepts = memory.concepts
    if len(concepts):
        most_aside = 0
        if memory.spec.managed:
            spare = window.size - window.count
            until_next_tick = spare - TICK_EVERY
            most_aside = min(max(until_next_tick, int(ASIDE_SHARE * window.size)), spare)
        if len(concepts) > most_aside:
            concepts.trim(most_aside)
    window.room = room_left(memory)
    memory.monitor.may_recall = len(concepts) > 0


def room_left(memory: Holdings) -> int:
    """Return how many samples the window may hold, beside those that are set aside."""
    return max(memory.window.size - len(memory.concepts), 1)
