"""Noticing a change of concept or of preference, and keeping earlier concepts for their return."""

import inspect
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import require
from .._base.component import Component, Sizes, array, part, scalar
from .._kernels.numba_ext.jit import inline
from .._kernels.state import WATCH, Floats, are_equal
from .samples import SampleArrays, Samples

_CHANGES_KEPT, _SPANS_KEPT = 100, 256


class ChangeTest(Component):
    """A CUSUM test for errors that stay severely above their usual rate."""

    errors_seen = scalar(0)
    usual_error = scalar(0.0, low=0, high=1)
    excess = scalar(0.0, low=0)  # the cumulative sum
    run = scalar(0)  # the errors since that was last zero


@inline
def severe_error(usual: float, chance: float) -> float:
    """Return the error rate that is severely above the usual one. Guessing has that of `chance`."""
    return usual + tuning.SEVERE_LOSS * chance * (1 - usual)


@inline
def has_changed(test: ChangeTest, error: float, chance: float) -> bool:
    """Enter an error in [0, 1], and tell whether the test fires.

    The sum is capped, so it leaves the cap as soon as a burst is over.
    """
    excess = test.excess + error - severe_error(test.usual_error, chance)
    test.excess = max(0.0, min(excess, tuning.ALARM))
    test.run = test.run + 1 if test.excess > 0 else 0
    test.errors_seen += 1
    test.usual_error += (error - test.usual_error) / min(test.errors_seen, tuning.MEMORY)
    return test.excess >= tuning.ALARM and test.run >= tuning.SHORTEST_CHANGE


@inline
def restart_test(test: ChangeTest) -> None:
    """Begin again, with no usual error."""
    test.errors_seen = test.run = 0
    test.excess = 0.0


class ChangeMonitor(Component):
    """Tests the prediction errors for a change, and keeps the history that users see."""

    test: ChangeTest = part(ChangeTest)
    errors = array(float, "errors", low=0, high=1, may_be_empty=False)  # a ring, by stamp
    start = scalar(0)  # the stamp from which errors have been above their usual rate
    next_alarm = scalar(0)  # the stamp before which the test is not heard again
    changes = array(int, "changes")  # the stamps at which the concept changed
    spans = array(int, "spans 4")  # samples seen, span, samples stored, and aside

    def __init__(self, has_detector: bool) -> None:
        super().__init__(errors=tuning.MEMORY if has_detector else tuning.SHORTEST_CHANGE)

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

    def note_change(self, stamp: int) -> None:
        """Begin a concept."""
        self.changes = np.r_[self.changes[1 - _CHANGES_KEPT :], stamp]
        restart_test(self.test)

    def note_span(self, samples: int, span: int, stored: int, aside: int) -> None:
        """Add to the history of the memory. When that is full, every other point is dropped."""
        noted = self.spans[:, 0]
        if len(noted) < 2 or samples - noted[-1] >= noted[1] - noted[0]:
            spans = self.spans[1::2] if len(noted) >= _SPANS_KEPT else self.spans
            self.spans = np.concatenate([spans, [[samples, span, stored, aside]]])


@inline
def record_error(monitor: ChangeMonitor, stamp: int, error: float, chance: float) -> int:
    """Record an error, or NaN if it says nothing. A guess has `chance`. Return the work owed."""
    test, is_known = monitor.test, error == error
    monitor.errors[stamp % len(monitor.errors)] = error if is_known else test.usual_error
    if not test.run:
        monitor.start = stamp
    return WATCH * (is_known and has_changed(test, error, chance) and stamp >= monitor.next_alarm)


class Concepts(SampleArrays):
    """Their samples, which count toward the window's size, and how each was predicted."""

    owners = array(int, "slots")  # each sample's concept
    factors = array(float, "concepts factor_rows d")
    usual_errors = array(float, "concepts", low=0, high=1)
    ages = array(int, "concepts")  # the metrics'

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, {name: sizes[name] for name in ("d", "factor_rows")})
        is_whole = are_equal(np.unique(self.owners), np.arange(len(self.ages)))
        require(is_whole and self.weights.all(), "a concept has no weight")

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.rows)

    def of(self, concept: int) -> Samples:
        """Return the samples of one concept."""
        return self.samples.take(self.owners == concept)

    def add(self, samples: Samples, factor: Floats, usual_error: float, age: int) -> None:
        """Set a concept aside. If there are too many, the smallest goes."""
        self.extend(**samples._asdict(), owners=np.full(len(samples.rows), len(self.ages)))
        self.extend(factors=[factor], usual_errors=[usual_error], ages=[age])
        by_size = np.bincount(self.owners).argsort(kind="stable")
        self.keep(np.isin(self.owners, by_size[-tuning.MOST_CONCEPTS :]))

    def keep(self, which: Any) -> None:
        """Keep some samples, and the concepts that then have any."""
        self.convert("slots", lambda old: old[which])
        used, self.owners = np.unique(self.owners, return_inverse=True)
        self.convert("concepts", lambda old: old[used])

    def trim(self, most: int) -> None:
        """Keep `most` samples. The largest concepts lose their oldest ones."""
        sizes, is_kept = np.bincount(self.owners), np.zeros(len(self), bool)
        for done, concept in enumerate(sizes.argsort(kind="stable")):
            count = min(sizes[concept], most // (len(sizes) - done))
            is_kept[np.flatnonzero(self.owners == concept)[::-1][:count]] = True
            most -= count
        self.keep(is_kept)
