"""The targets of labelled samples: class labels, which kernels see as codes, or numbers."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST, are_distinct, require
from .._base.component import Component, Sizes, plain, scalar
from .._encoder import arguments
from .._kernels.state import Floats
from .samples import SampleMemory


class Targets(Component):
    """The table of class labels, or the mean and spread of continuous targets."""

    kind = plain("auto", lambda kind: kind in ("auto", "classes", "continuous"))
    labels: list[Hashable] = plain([], are_distinct)
    mean = scalar(0.0)
    spread = scalar(0.0, low=0)  # the mean absolute deviation
    continuous = scalar(False, saved=False)

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.reset(kind)

    def reset(self, kind: str) -> None:
        """Forget the labels. "auto" counts as classes until `look_continuous` says otherwise."""
        self.kind, self.continuous = kind, kind == "continuous"
        self._list([])

    def _restored(self, sizes: Sizes) -> None:
        self.continuous = self.kind == "continuous"
        require(not (self.labels and self.continuous), "continuous targets have labels")
        self._list(self.labels)

    def _list(self, labels: list[Hashable]) -> None:
        self.labels = labels
        self.codes = {label: float(code) for code, label in enumerate(labels)}

    def add(self, labels: Iterable[Any]) -> None:
        """Give codes to any new labels."""
        if not self.continuous:
            self._list(list(dict.fromkeys([*self.labels, *labels])))

    def read(self, y: Any, kind: str | None = None) -> Any:
        """Check a target, as one of the present kind or of `kind`."""
        if (kind or self.kind) == "continuous":
            return arguments.number(arguments.label(y), "y")
        return arguments.label(y)

    def encode(self, y: Any) -> float:
        """Return what the window stores for a checked target, or for None if there is none."""
        if self.kind == "continuous":
            return self.mean if y is None else arguments.number(y, "y")
        return self.codes[y]

    def decode(self, stored: float) -> Any:
        """Return the target that the window stores as `stored`."""
        return float(stored) if self.kind == "continuous" else self.labels[int(stored)]

    def become(self, kind: str, memory: SampleMemory) -> None:
        """Change the kind, and convert the stored targets."""
        given = [self.decode(stored) for stored in memory.targets[: len(memory)]]
        targets = [None if y is None else self.read(y, kind) for y in given]
        if "continuous" in (kind, self.kind):
            self.reset(kind)
        self.kind = kind
        self.add(targets)
        memory.targets[: len(memory)] = [self.encode(target) for target in targets]
        if kind == "continuous" and (targets := [y for y in targets if y is not None]):
            self.mean = median = np.median(targets)
            self.spread = np.median(np.abs(np.array(targets) - median))

    def keep(self, codes: Floats) -> None:
        """Forget all classes but these, whose places become their codes."""
        self._list([self.labels[int(code)] for code in codes])

    def look_continuous(self, samples: int) -> bool:
        """Tell whether "auto" targets are numbers, not all whole, that seldom repeat."""
        labels: list[Any] = [y for y in self.labels if y is not None] if self.kind == "auto" else []
        enough = min(tuning.DISTINCT_SHARE * samples, tuning.MOST_DISTINCT)
        are_many = len(labels) > max(enough, tuning.FEWEST_VALUES)
        are_numbers = are_many and all(isinstance(y, (float, int, np.number)) for y in labels)
        return are_numbers and max(map(abs, labels)) <= LARGEST and any(y % 1 for y in labels)
