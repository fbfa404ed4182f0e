"""Noticing that the concept has changed, and when it did."""

import inspect
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Sizes, array, part, require, scalar
from .._kernels.numba_ext.jit import inline
from .._kernels.state import TICK_EVERY, WATCH, Floats
from .concepts import Concept
from .cusum import ChangeTest, has_changed, restart_test

_CHANGES_KEPT, _SPANS_KEPT = 100, 256


class ChangeMonitor(Component):
    """Tests the prediction errors for a change, and keeps the history that users see."""

    test: ChangeTest = part()
    errors = array(float, "errors", low=0, high=1)  # a ring, by stamp
    start = scalar(0)  # the stamp from which errors have been above their usual rate
    next_alarm = scalar(0)  # the stamp before which the test is not heard again
    changes = array(int, "changes")  # the stamps at which the concept changed
    spans = array(int, "spans 4")  # samples seen, span, samples stored, and aside

    def __init__(self, has_detector: bool) -> None:
        super().__init__(errors=tuning.MEMORY if has_detector else TICK_EVERY)
        self.test = ChangeTest()

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(len(self.errors), "there is no room for errors")

    def latest(self, samples_seen: int, count: int) -> Floats:
        """Return the latest errors, as far as they are kept."""
        count = min(count, samples_seen, len(self.errors))
        return self.errors.take(np.arange(samples_seen - count, samples_seen), mode="wrap")

    def is_confirmed(self, samples_seen: int, template: Any, seed: int) -> bool:
        """Tell whether a new copy of a River detector, if one is given, sees the change too."""
        self.next_alarm = samples_seen + tuning.SHORTEST_CHANGE
        if template is None:
            return True
        from river import base, drift  # it imports scipy.stats, which would slow `import streamml`

        takes = inspect.signature(type(template)).parameters
        fixed: dict[str, Any] = {"dynamic_cloning": False} if "dynamic_cloning" in takes else {}
        if "seed" in takes and template.seed is None:
            fixed["seed"] = seed
        # The Dummy detector's `clone` would draw a new seed.
        detector = base.Base.clone(template, fixed) if fixed else template.clone()
        errors: Any = self.latest(samples_seen, samples_seen)
        if isinstance(detector, base.BinaryDriftDetector):
            errors = (errors > 0.5) != isinstance(detector, drift.binary.FHDDM)  # which wants hits
        for stamp, error in enumerate(errors.tolist(), samples_seen - len(errors)):
            detector.update(error)
            if detector.drift_detected and stamp >= self.start:
                return True
        return False

    def note_change(self, stamp: int, recalled: Concept | None) -> None:
        """Begin a concept. One that is recalled brings its own usual error."""
        self.changes = np.r_[self.changes[1 - _CHANGES_KEPT :], stamp]
        restart_test(self.test)
        if recalled:
            self.test.usual_error, self.test.errors_seen = recalled.usual_error, recalled.age

    def note_span(self, samples: int, span: int, stored: int, aside: int) -> None:
        """Add to the history of the memory. When that is full, every other point is dropped."""
        if (
            len(self.spans) > 1
            and samples - self.spans[-1, 0] < self.spans[1, 0] - self.spans[0, 0]
        ):
            return
        spans = self.spans[1::2] if len(self.spans) >= _SPANS_KEPT else self.spans
        self.spans = np.concatenate([spans, [[samples, span, stored, aside]]])


@inline
def record_error(monitor: ChangeMonitor, stamp: int, error: float, chance: float) -> int:
    """Record an error, or NaN if it says nothing. A guess has `chance`. Return the work owed."""
    test, is_known = monitor.test, error == error
    monitor.errors[stamp % len(monitor.errors)] = error if is_known else test.usual_error
    if not test.run:
        monitor.start = stamp
    return WATCH * (is_known and has_changed(test, error, chance) and stamp >= monitor.next_alarm)
