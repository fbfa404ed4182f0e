"""Noticing a change of concept or of preference, by a CUSUM test on the errors.

Without the test, the 1,000 rows after a change score 41 points less.
"""

import inspect
import math
from typing import Any

import numpy as np

from .._base.component import Component, array, part, scalar
from .._base.tuned import Tuned
from .._kernels.numba_ext.jit import inline
from .._kernels.state import Floats

# The cumulative sum at which the test fires. At 10: +1.3 points after a change, and -0.3 with late
# labels.
ALARM: Tuned[float] = 16.0
SEVERE_LOSS: Tuned[float] = 0.3  # the share of its accuracy that a model must lose; a definition
SHORTEST_CHANGE: Tuned[int] = 40  # rounds that the errors must last; a guard against bursts
# The most rounds that a delay adds to those. A model adapts meanwhile, and would hide the change.
LONGEST_WAIT: Tuned[int] = 300
USUAL_ERROR_MEMORY: Tuned[int] = 1000  # rounds that the running mean of the errors spans
DETECTOR_ERRORS: Tuned[int] = 1000  # the latest errors that a user's River detector is shown
# An earlier concept is known long before a new one could be. From this sum on, those that are set
# aside are tried once in so many rounds. Both are bounds on the work.
SUSPICION: Tuned[float] = 3.0
RECALL_EVERY: Tuned[int] = 8
# A new concept may be no more than a burst. Up to this age, they are tried on all its samples.
RECALL_AGE: Tuned[int] = 1000  # a bound on the work

_CHANGES_KEPT = 100
_SPANS_KEPT = 256
# The columns of `ChangeMonitor.spans`.
SPAN_COLUMNS = SAMPLES_SEEN, SPAN, SAMPLES_STORED, SAMPLES_ASIDE = range(4)


class ChangeTest(Component):
    """A CUSUM test for errors that stay severely above their usual rate."""

    errors_seen = scalar(0)
    usual_error = scalar(0.0, low=0, high=1)
    excess = scalar(0.0, low=0)  # the cumulative sum
    run = scalar(0)  # the rounds since that was last zero
    delay = scalar(0)  # the longest by which a label of those rounds was late


@inline
def severe_error(usual: float, chance: float) -> float:
    """Return the error rate that is severely above the `usual` one. A guess errs by `chance`."""
    return usual + SEVERE_LOSS * chance * (1 - usual)


@inline
def enter_error(test: ChangeTest, error: float, chance: float, delay: int) -> None:
    """Enter an error in [0, 1], whose label came so many samples late."""
    excess = test.excess + error - severe_error(test.usual_error, chance)
    # The sum is capped at the alarm, so that it falls below it as soon as a burst is over.
    test.excess = max(0.0, min(excess, ALARM))
    if test.excess > 0:
        test.run += 1
        test.delay = max(test.delay, min(delay, LONGEST_WAIT))
    else:
        test.run = 0
        test.delay = 0

    # Errors that are waiting out a delay must not become the usual ones meanwhile.
    if not SHORTEST_CHANGE < test.run < SHORTEST_CHANGE + test.delay:
        test.errors_seen += 1
        test.usual_error += (error - test.usual_error) / min(test.errors_seen, USUAL_ERROR_MEMORY)


@inline
def has_changed(test: ChangeTest) -> bool:
    """Tell whether the test fires.

    Until their labels come, a model repeats its mistakes, and labels that come together may be in
    any order. So only the errors that outlast the delay count toward the shortest change.
    """
    return test.excess >= ALARM and test.run >= SHORTEST_CHANGE + test.delay


@inline
def restart_test(test: ChangeTest) -> None:
    """Begin again. The next error becomes the usual one."""
    test.errors_seen = 0
    test.run = 0
    test.delay = 0
    test.excess = 0.0


class ChangeMonitor(Component):
    """Tests the prediction errors for a change, and keeps the history that users see."""

    test: ChangeTest = part(ChangeTest)
    errors = array(float, "errors", low=0, high=1, may_be_empty=False)  # a ring, by stamp
    start = scalar(0)  # the stamp from which errors have been above their usual rate
    next_alarm = scalar(0)  # the stamp before which the test is not heard again
    changes = array(int, "changes")  # the stamps at which the concept changed
    spans = array(int, f"spans {len(SPAN_COLUMNS)}")  # the memory's history
    may_recall = scalar(False, saved=False)  # whether any concept is set aside

    def __init__(self, has_detector: bool) -> None:
        super().__init__(errors=DETECTOR_ERRORS if has_detector else SHORTEST_CHANGE)

    def latest(self, samples_seen: int, count: int) -> Floats:
        """Return the latest errors, oldest first, as far as they are kept."""
        count = min(count, samples_seen, len(self.errors))
        stamps = np.arange(samples_seen - count, samples_seen)
        return self.errors.take(stamps, mode="wrap")

    def is_confirmed(self, samples_seen: int, template: Any, seed: int) -> bool:
        """Tell whether a new copy of a River detector, if one is given, sees the change too."""
        self.next_alarm = samples_seen + SHORTEST_CHANGE
        if template is None:
            return True
        detector = _new_detector(template, seed)
        inputs = _detector_inputs(detector, self.latest(samples_seen, samples_seen))
        for stamp, value in enumerate(inputs, samples_seen - len(inputs)):
            detector.update(value)
            if detector.drift_detected and stamp >= self.start:
                return True
        return False

    def note_change(self, stamp: int) -> None:
        """Begin a concept."""
        self.changes = np.append(self.changes, stamp)[-_CHANGES_KEPT:]
        restart_test(self.test)

    def note_span(self, samples: int, span: int, stored: int, aside: int) -> None:
        """Add an entry to the memory's history, if one is due.

        The entries are evenly spaced. When the history is full, every other one is dropped.
        """
        noted_at = self.spans[:, SAMPLES_SEEN]
        if len(noted_at) >= 2 and samples - noted_at[-1] < noted_at[1] - noted_at[0]:
            return
        kept = self.spans[1::2] if len(noted_at) >= _SPANS_KEPT else self.spans
        self.spans = np.concatenate([kept, [[samples, span, stored, aside]]])


def _new_detector(template: Any, seed: int) -> Any:
    """Return an untaught copy of a River detector, which gives the same answer in every run."""
    from river import base

    parameters = inspect.signature(type(template)).parameters
    fixed: dict[str, Any] = {}
    if "dynamic_cloning" in parameters:
        fixed["dynamic_cloning"] = False
    if "seed" in parameters and template.seed is None:
        fixed["seed"] = seed
    if fixed:
        return base.Base.clone(template, fixed)  # the Dummy detector's own would draw a new seed
    return template.clone()


def _detector_inputs(detector: Any, errors: Floats) -> list[Any]:
    """Return errors as a River detector takes them."""
    from river import base, drift  # it imports scipy.stats, which would slow `import streamml`

    if not isinstance(detector, base.BinaryDriftDetector):
        return errors.tolist()
    is_wrong = errors > 0.5
    if isinstance(detector, drift.binary.FHDDM):  # which counts hits
        return (~is_wrong).tolist()
    return is_wrong.tolist()


@inline
def is_alarm(monitor: ChangeMonitor, stamp: int) -> bool:
    """Tell whether the test fires at a sample, and is to be heard."""
    return has_changed(monitor.test) and stamp >= monitor.next_alarm


@inline
def is_suspicious(test: ChangeTest) -> bool:
    """Tell whether errors have begun to rise, and it is time to try the earlier concepts."""
    is_due = test.run % RECALL_EVERY == 0 and test.run <= SHORTEST_CHANGE + test.delay
    return is_due and test.excess >= SUSPICION


@inline
def is_on_trial(stamp: int, age: int) -> bool:
    """Tell whether a concept of some age is young, and it is time to try the earlier ones."""
    return age < RECALL_AGE and (stamp + 1) % SHORTEST_CHANGE == 0


@inline
def record_error(
    monitor: ChangeMonitor, stamp: int, error: float, chance: float, delay: int
) -> None:
    """Record a sample's error, or NaN if it has none."""
    test = monitor.test
    is_known = not math.isnan(error)
    monitor.errors[stamp % len(monitor.errors)] = error if is_known else test.usual_error
    if not test.run:
        monitor.start = stamp
    if is_known:
        enter_error(test, error, chance, delay)


@inline
def must_watch(monitor: ChangeMonitor, stamp: int, age: int) -> bool:
    """Tell whether the concept, which has some age, may have changed with a sample."""
    if is_alarm(monitor, stamp):
        return True
    return monitor.may_recall and (is_suspicious(monitor.test) or is_on_trial(stamp, age))
