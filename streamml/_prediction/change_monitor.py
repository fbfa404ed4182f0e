"""Noticing that the concept has changed, and when it did."""

from typing import Any, Self

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field, Sizes, require
from .._kernels.state import TICK_EVERY, Floats


class ChangeMonitor(Component):
    """Feeds prediction errors to a River drift detector.

    The state is the log of what the detector has been fed. Replaying that rebuilds any detector
    exactly, so a checkpoint does not depend on River's internals.
    """

    SAVED = {
        "latest_errors": Field("errors", float, str(TICK_EVERY), 0, 1),
        "errors_fed": Field("log", float, "fed", 0, 1),
        "alarm_ticks": Field("looks_left", int),
    }

    def __init__(self) -> None:
        self.errors = np.zeros(TICK_EVERY)  # which the loop fills between two ticks
        self.log, self.looks_left = np.zeros(0), 0
        self._failure: Exception | None = None
        self._detector: Any = None

    def copy(self) -> Self:
        twin = super().copy()
        vars(twin)["_detector"] = None  # it cannot be turned back, but the log rebuilds it
        return twin

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(sizes["fed"] <= tuning.LONGEST_ERROR_LOG + TICK_EVERY, "too many errors are logged")

    def _start(self, template: Any) -> None:
        from river import base, drift  # it imports scipy.stats, which would slow `import streamml`

        self._detector = drift.ADWIN() if template is None else template.clone()
        self._binary = isinstance(self._detector, base.BinaryDriftDetector)
        self._feed(self.log)

    def _feed(self, errors: Floats) -> bool:
        detector, alarm = self._detector, False
        for error in (errors > 0.5 if self._binary else errors).tolist():
            detector.update(error)
            if detector.drift_detected:
                alarm = True
        return alarm

    def raise_failure(self) -> None:
        """Raise what the detector raised in `update`, once."""
        failure, self._failure = self._failure, None
        if failure:
            raise failure

    def update(self, template: Any) -> int:
        """Feed the latest errors. If the concept has changed severely, return how long ago.

        A detector that raises starts afresh, since replaying its log would make it raise for ever.
        """
        if len(self.log) >= tuning.LONGEST_ERROR_LOG:
            self.log, self._detector = self.log[-tuning.ERRORS_REPLAYED :], None
        try:
            if self._detector is None:
                self._start(template)
            alarm = self._feed(self.errors)
        except Exception as error:
            self.log, self.looks_left, self._detector, self._failure = self.log[:0], 0, None, error
            return 0
        self.log = np.concatenate([self.log, self.errors])
        if alarm and not self.looks_left:
            self.looks_left = tuning.ALARM_TICKS
        if not self.looks_left:
            return 0
        since, lost = _likeliest_change(self.log[-tuning.ERRORS_REPLAYED :])
        self.looks_left = self.looks_left - 1 if 0 < lost <= tuning.SEVERE_LOSS else 0
        if not self.looks_left:
            # The detector starts again from the change, so that it can see the next one soon.
            self.log, self._detector = self.log[-since:], None
        return since if lost > tuning.SEVERE_LOSS else 0


def _likeliest_change(errors: Floats) -> tuple[int, float]:
    """Return how many samples ago the mean error changed, and the share of accuracy lost."""
    before = np.arange(tuning.FEWEST_ERRORS, len(errors) - tuning.FEWEST_ERRORS + 1)
    after, sums = len(errors) - before, np.cumsum(errors)[before - 1]
    old, new = sums / before, (errors.sum() - sums) / after
    split = np.argmax(np.abs(new - old) * np.sqrt(before * after))
    rise = new[split] - old[split]
    return int(after[split]), float(rise / (1 - old[split])) if rise > 0 else 0.0
