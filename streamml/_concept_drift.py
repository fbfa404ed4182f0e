"""Noticing that the concept has changed, and when it did."""

from typing import Any

import numpy as np

from ._kernels.state import Floats

_LONGEST_LOG, _REPLAYED = 4096, 1024
_FEWEST = 16  # errors on each side of a change
_SEVERE = 0.3  # the share of its accuracy that a model must lose for the window to be cut
_LOOKS = 3  # ticks for which an alarm stands, since it may come before the loss shows in full


class Watch:
    """Feeds prediction errors to a River drift detector.

    The state is the log of what the detector has been fed. Replaying that rebuilds any detector
    exactly, so a checkpoint does not depend on River's internals.
    """

    def __init__(self) -> None:
        self.log, self.looks_left = np.zeros(0), 0
        self._detector: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {"log": self.log, "looks_left": self.looks_left}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _detector=None)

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

    def update(self, errors: Floats, template: Any) -> int | None:
        """If the concept has changed severely, return how many samples ago."""
        if len(self.log) >= _LONGEST_LOG:
            self.log, self._detector = self.log[-_REPLAYED:], None
        if self._detector is None:
            self._start(template)
        self.log = np.concatenate([self.log, errors])
        if self._feed(errors) and not self.looks_left:
            self.looks_left = _LOOKS
        if not self.looks_left:
            return None
        since, lost = _likeliest_change(self.log[-_REPLAYED:])
        self.looks_left = self.looks_left - 1 if 0 < lost <= _SEVERE else 0
        if not self.looks_left:
            # The detector starts again from the change, so that it can see the next one soon.
            self.log, self._detector = self.log[-since:], None
        return since if lost > _SEVERE else None


def _likeliest_change(errors: Floats) -> tuple[int, float]:
    """Return how many samples ago the mean error changed, and the share of accuracy lost."""
    before = np.arange(_FEWEST, len(errors) - _FEWEST + 1)
    after, sums = len(errors) - before, np.cumsum(errors)[before - 1]
    old, new = sums / before, (errors.sum() - sums) / after
    split = np.argmax(np.abs(new - old) * np.sqrt(before * after))
    rise = new[split] - old[split]
    return int(after[split]), float(rise / (1 - old[split])) if rise > 0 else 0.0
