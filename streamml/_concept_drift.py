"""Noticing that the concept has changed, and when it did."""

from typing import Any

import numpy as np

from ._kernels.state import Floats

_LONGEST_LOG, _REPLAYED = 4096, 1024
_FEWEST = 16  # errors on each side of a change


class Watch:
    """Feeds prediction errors to a River drift detector.

    The state is the log of what the detector has been fed. Replaying that rebuilds any detector
    exactly, so a checkpoint does not depend on River's internals.
    """

    def __init__(self) -> None:
        self.log = np.zeros(0)
        self._detector: Any = None

    def __getstate__(self) -> dict[str, Any]:
        return {"log": self.log}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.log, self._detector = state["log"], None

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

    def update(self, errors: Floats, template: Any) -> tuple[int, float] | None:
        """If errors have risen, return how many samples ago, and the share of accuracy lost."""
        if len(self.log) >= _LONGEST_LOG:
            self.log, self._detector = self.log[-_REPLAYED:], None
        if self._detector is None:
            self._start(template)
        self.log = np.concatenate([self.log, errors])
        if not self._feed(errors):
            return None
        log = self.log[-_REPLAYED:]
        before = np.arange(_FEWEST, len(log) - _FEWEST + 1)
        after, sums = len(log) - before, np.cumsum(log)[before - 1]
        old, new = sums / before, (log.sum() - sums) / after
        split = np.argmax(np.abs(new - old) * np.sqrt(before * after))
        # The detector starts again from the change, so that it can see the next one soon.
        self.log, self._detector = log[before[split] :], None
        if new[split] <= old[split]:
            return None
        return int(after[split]), float((new[split] - old[split]) / (1 - old[split]))
