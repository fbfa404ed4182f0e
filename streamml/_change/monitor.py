"""Noticing that the concept has changed, and when it did."""

import inspect
from typing import Any, Self

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, array, scalar
from .._kernels.numba_ext.jit import inline
from .._kernels.state import TICK_EVERY, WATCH, Floats


class ChangeMonitor(Component):
    """Feeds prediction errors to a River drift detector, and keeps the history that users see.

    The detector's state is the log of what it has been fed. Replaying that rebuilds any detector
    exactly, so a checkpoint does not depend on River's internals.
    """

    errors = array(float, f"{TICK_EVERY}", low=0, high=1)  # that of stamp s at s % TICK_EVERY
    usual_error = scalar(0.0, low=0, high=1)  # the mean of the last few hundred
    surprise = scalar(0.0, low=0)
    surprised_for = scalar(0)  # samples for which errors have been severely above their usual rate
    log = array(float, "fed", low=0, high=1)
    samples_fed = scalar(0)
    alarm_left = scalar(0)
    changes = array(int, "changes")  # the stamps at which the concept changed
    spans = array(int, "spans 4")  # samples seen, span, samples stored, and aside

    def __init__(self) -> None:
        super().__init__()
        self._detector: Any = None
        self._failure: Exception | None = None

    def copy(self) -> Self:
        twin = super().copy()
        vars(twin)["_detector"] = None  # it cannot be turned back, but the log rebuilds it
        return twin

    def _start(self, template: Any, seed: int) -> None:
        from river import base, drift  # it imports scipy.stats, which would slow `import streamml`

        if template is None:  # which is much quicker to make than to clone
            self._detector, self._is_binary = drift.ADWIN(), False
            self._feed(self.log)
            return
        takes = inspect.signature(type(template)).parameters
        fixed: dict[str, Any] = {"dynamic_cloning": False} if "dynamic_cloning" in takes else {}
        if "seed" in takes and template.seed is None:
            fixed["seed"] = seed
        # The Dummy detector's `clone` would draw a new seed.
        self._detector = base.Base.clone(template, fixed) if fixed else template.clone()
        self._is_binary = isinstance(self._detector, base.BinaryDriftDetector)
        self._wants_hits = isinstance(self._detector, drift.binary.FHDDM)
        self._feed(self.log)

    def _feed(self, errors: Floats) -> bool:
        detector, alarm = self._detector, False
        for value in ((errors > 0.5) != self._wants_hits if self._is_binary else errors).tolist():
            detector.update(value)
            if detector.drift_detected:
                alarm = True
        return alarm

    def raise_failure(self) -> None:
        """Raise what the detector raised in `update`, once."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def update(self, samples: int, template: Any, seed: int) -> int:
        """Feed the new errors. If the concept has changed severely, return how long ago.

        A detector that raises starts afresh, since replaying its log would make it raise for ever.
        """
        count, self.samples_fed = min(samples - self.samples_fed, TICK_EVERY), samples
        errors = self.errors.take(np.arange(samples - count, samples), mode="wrap")
        if len(self.log) >= tuning.LONGEST_ERROR_LOG:
            self.log, self._detector = self.log[-tuning.ERRORS_REPLAYED :], None
        try:
            if self._detector is None:
                self._start(template, seed)
            alarm = self._feed(errors)
        except Exception as error:
            self.log, self.alarm_left, self._detector, self._failure = self.log[:0], 0, None, error
            return 0
        self.log = np.concatenate([self.log, errors])
        if not (alarm or self.alarm_left) or len(self.log) < 2 * tuning.FEWEST_ERRORS:
            return 0
        self.alarm_left = (
            max(self.alarm_left - len(errors), 0) if self.alarm_left else tuning.ALARM_SAMPLES
        )
        since, before, after = _likeliest_change(self.log[-tuning.ERRORS_REPLAYED :])
        lasting = min(after, self.log[-tuning.STILL_FAILING :].mean())
        if is_severe(lasting, before):
            self.alarm_left = max(self.alarm_left, 1)  # it stands until this is settled
            return since if since >= tuning.SHORTEST_CHANGE else 0
        if after <= before and is_severe(self.log[-tuning.STILL_FAILING :].mean(), after):
            self.log, self._detector = self.log[-since:], None  # an older gain hides a new loss
        elif after <= before or not self.alarm_left:
            self._restart(since)
        return 0

    def _restart(self, errors_kept: int) -> None:
        """Start the detector again from a change, so that it can see the next one soon."""
        self.log = self.log[len(self.log) - errors_kept :]
        self.alarm_left, self._detector = 0, None

    def note_change(self, since: int, usual_error: float | None = None) -> None:
        """Begin a concept. One that is recalled brings its own usual error."""
        self.changes = np.r_[self.changes[1 - tuning.CHANGES_KEPT :], self.samples_fed - since]
        self._restart(min(since, len(self.log)) if usual_error is None else 0)
        self.surprise = self.surprised_for = 0
        self.usual_error = self.log.mean() if usual_error is None else usual_error

    def note_span(self, samples: int, span: int, stored: int, aside: int) -> None:
        """Add to the history of the memory. When that is full, every other point is dropped."""
        if (
            len(self.spans) > 1
            and samples - self.spans[-1, 0] < self.spans[1, 0] - self.spans[0, 0]
        ):
            return
        spans = self.spans[1::2] if len(self.spans) >= tuning.SPANS_KEPT else self.spans
        self.spans = np.concatenate([spans, [[samples, span, stored, aside]]])


def is_severe(error: float, usual: float) -> bool:
    """Tell whether an error rate loses a severe share of the usual accuracy."""
    return bool(error - usual > tuning.SEVERE_LOSS * (1 - usual))


def _likeliest_change(errors: Floats) -> tuple[int, float, float]:
    """Return how many samples ago the mean error changed, and the means before and after."""
    before = np.arange(tuning.FEWEST_ERRORS, len(errors) - tuning.FEWEST_ERRORS + 1)
    after, sums = len(errors) - before, np.cumsum(errors)[before - 1]
    old, new = sums / before, (errors.sum() - sums) / after
    split = np.argmax(np.abs(new - old) * np.sqrt(before * after))
    return int(after[split]), float(old[split]), float(new[split])


@inline
def record_error(monitor: ChangeMonitor, stamp: int, age: int, error: float) -> int:
    """Record an error, where NaN means that the sample says nothing. Return the work owed."""
    if error != error:
        monitor.errors[stamp % TICK_EVERY] = monitor.usual_error
        return 0
    monitor.errors[stamp % TICK_EVERY] = error
    excess = error - monitor.usual_error - tuning.SEVERE_LOSS * (1 - monitor.usual_error)
    monitor.surprise = max(0.0, min(monitor.surprise + excess, tuning.MOST_SURPRISE))
    monitor.surprised_for = monitor.surprised_for + 1 if monitor.surprise > 0 else 0
    monitor.usual_error += (error - monitor.usual_error) / min(age + 1, tuning.ERROR_MEMORY)
    return WATCH if monitor.surprise > tuning.ALERT and stamp % tuning.WATCH_EVERY == 0 else 0


@inline
def is_burst(monitor: ChangeMonitor) -> bool:
    """Tell whether errors have surged, but not yet for long enough to trust the labels."""
    return monitor.surprise > tuning.BURST and monitor.surprised_for < tuning.SHORTEST_CHANGE
