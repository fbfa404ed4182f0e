"""Noticing that the concept has changed, and when it did."""

import inspect
from typing import Any, Self

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field, Sizes, require
from .._kernels import state
from .._kernels.state import TICK_EVERY, Floats


class ChangeMonitor(Component):
    """Feeds prediction errors to a River drift detector, and keeps the history that users see.

    The detector's state is the log of what it has been fed. Replaying that rebuilds any detector
    exactly, so a checkpoint does not depend on River's internals.
    """

    SAVED = {
        "latest_errors": Field("errors", float, str(TICK_EVERY), 0, 1),
        "usual_error": Field("meta.usual", float, low=0, high=1),
        "surprise": Field("meta.surprise", float, low=0),
        "surprise_length": Field("meta.surprised_for", int),
        "errors_fed": Field("log", float, "fed", 0, 1),
        "samples_fed": Field("samples_fed", int),
        "alarm_left": Field("alarm_left", int),
        "changes": Field("changes", int, "changes"),
        "spans": Field("spans", int, "spans 4"),
    }
    EDITED = ("meta",)

    def __init__(self) -> None:
        self.meta, self.errors = state.scalars(state.MONITOR), np.zeros(TICK_EVERY)
        self.log, self.samples_fed, self.alarm_left = np.zeros(0), 0, 0
        self.changes = np.zeros(0, np.int64)  # the stamps at which the concept changed
        self.spans = np.zeros((0, 4), np.int64)  # samples seen, span, samples stored, and aside
        self._detector: Any = None
        self._failure: Exception | None = None

    def copy(self) -> Self:
        twin = super().copy()
        vars(twin)["_detector"] = None  # it cannot be turned back, but the log rebuilds it
        return twin

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(sizes["fed"] <= tuning.LONGEST_ERROR_LOG + TICK_EVERY, "too many errors are logged")

    def view(self) -> state.Monitor:
        """Return the kernels' view."""
        return state.Monitor(self.meta, self.errors)

    @property
    def usual_error(self) -> float:
        """The mean error of the last few hundred predictions."""
        return float(self.meta["usual"][0])

    @property
    def surprised_for(self) -> int:
        """The number of samples for which errors have been severely above their usual rate."""
        return int(self.meta["surprised_for"][0])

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
        self.meta["surprise"] = self.meta["surprised_for"] = 0
        self.meta["usual"] = self.log.mean() if usual_error is None else usual_error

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
