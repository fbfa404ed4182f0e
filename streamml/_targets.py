"""The targets of labelled samples: class labels, which kernels see as codes, or numbers."""

from collections.abc import Hashable
from typing import Any

import numpy as np

from . import _values
from ._window import Window

_SPARE_CLASSES = 256  # classes remembered beyond those in the window


class Targets:
    """The table of class labels, and the rule that tells them from continuous targets."""

    def __init__(self, kind: str) -> None:
        self.kind = kind  # "auto" counts as classes until `upkeep` finds otherwise
        self.labels: list[Hashable] = []
        self.codes: dict[Hashable, float] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {"kind": self.kind, "labels": self.labels}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.kind = state["kind"]
        self._list(state["labels"])

    def _list(self, labels: list[Hashable]) -> None:
        self.labels = labels
        self.codes = {label: float(code) for code, label in enumerate(labels)}

    def read(self, y: Any, kind: str | None = None) -> Any:
        """Check a target, as one of the present kind or of `kind`."""
        if (kind or self.kind) == "continuous":
            return _values.number(_values.label(y), "y")
        return _values.label(y)

    def encode(self, y: Any) -> float:
        """Return what the window stores for a checked target."""
        if self.kind == "continuous":
            return _values.number(y, "y")
        if y not in self.codes:
            self.codes[y] = float(len(self.labels))
            self.labels.append(y)
        return self.codes[y]

    def decode(self, stored: float) -> Any:
        """Return the target that the window stores as `stored`."""
        return float(stored) if self.kind == "continuous" else self.labels[int(stored)]

    def become(self, kind: str, window: Window) -> None:
        """Change the kind, and convert the window's targets."""
        targets = [self.read(self.decode(t), kind) for t in window.targets[: len(window)]]
        if "continuous" in (kind, self.kind):
            self._list([])
        self.kind = kind
        window.targets[: len(window)] = [self.encode(target) for target in targets]
        if kind == "continuous" and targets:
            median = np.median(targets)
            window.meta["target_mean"] = median
            window.meta["target_spread"] = np.median(np.abs(np.array(targets) - median))

    def upkeep(self, window: Window) -> bool:
        """Forget surplus classes that left the window; tell if the targets proved continuous."""
        if self.kind == "auto" and len(self.labels) > 32 and self._look_continuous(window):
            self.become("continuous", window)
            return True
        if len(self.labels) > len(window) + _SPARE_CLASSES:
            present, codes = np.unique(window.targets[: len(window)], return_inverse=True)
            self._list([self.labels[int(code)] for code in present])
            window.targets[: len(window)] = codes
        return False

    def _look_continuous(self, window: Window) -> bool:
        """Floats, not all whole, and with nine in ten distinct or over 200 distinct."""
        labels: list[Any] = self.labels
        return (
            len(labels) > min(0.9 * window.samples, 200)
            and all(isinstance(y, (float, int, np.number)) for y in labels)
            and all(abs(y) <= _values.LARGEST for y in labels)
            and any(y % 1 for y in labels)
        )
