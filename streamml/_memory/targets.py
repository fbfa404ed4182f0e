"""The targets of labelled samples: class labels, which kernels see as codes, or numbers."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._base.checks import LARGEST, are_distinct, require
from .._base.component import Component, Sizes, plain, scalar
from .._base.tuned import Tuned
from .._encoder import arguments
from .._kernels.state import UNLABELLED, Floats, Ints
from .samples import SampleMemory

# Numbers count as continuous targets once their distinct values pass this share of the samples, or
# this count. Both are definitions.
DISTINCT_SHARE: Tuned[float] = 0.9
MOST_DISTINCT: Tuned[int] = 200
FEWEST_DISTINCT: Tuned[int] = 32  # up to so many are always classes; a guard for the first samples
# Whole numbers may be the numbers of classes. They are amounts if a feature follows their order by
# so many standard errors, or if so many are stored and they hardly ever repeat. Both are guards.
CLEAR_TREND: Tuned[float] = 5.0
MOST_UNREPEATED: Tuned[int] = 900


class Targets(Component):
    """The table of class labels, or the mean and spread of continuous targets."""

    kind = plain("auto", lambda kind: kind in ("auto", "classes", "continuous"))
    labels: list[Hashable] = plain([], are_distinct)  # a label's code is its place here
    mean = scalar(0.0)
    spread = scalar(0.0, low=0)  # the mean absolute deviation
    continuous = scalar(False, saved=False)  # the kind, as kernels can read it

    def __init__(self, kind: str) -> None:
        super().__init__()
        self.reset(kind)

    def reset(self, kind: str) -> None:
        """Forget the labels. "auto" counts as classes until `look_continuous` says otherwise."""
        self.kind = kind
        self.continuous = kind == "continuous"
        self._set_labels([])

    def _restored(self, sizes: Sizes) -> None:
        self.continuous = self.kind == "continuous"
        require(not (self.labels and self.continuous), "continuous targets have labels")
        self._set_labels(self.labels)

    def _set_labels(self, labels: list[Hashable]) -> None:
        self.labels = labels
        self.codes = {label: float(code) for code, label in enumerate(labels)}

    def add(self, labels: Iterable[Any]) -> None:
        """Give codes to any new labels."""
        if not self.continuous:
            distinct = dict.fromkeys([*self.labels, *labels])
            self._set_labels(list(distinct))

    def keep(self, codes: Floats) -> None:
        """Forget all classes but these, whose places become their codes."""
        self._set_labels([self.labels[int(code)] for code in codes])

    def read(self, y: Any, kind: str | None = None) -> Any:
        """Check a target, as one of the present kind or of `kind`, and return it."""
        label = arguments.label(y)
        if (kind or self.kind) == "continuous":
            return arguments.number(label, "y")
        return label

    def encode(self, y: Any) -> float:
        """Return what the window stores for a checked target, or for None if there is none."""
        if self.kind != "continuous":
            return self.codes[y]
        return self.mean if y is None else arguments.number(y, "y")

    def decode(self, stored: float) -> Any:
        """Return the target that the window stores as `stored`."""
        if self.kind == "continuous":
            return float(stored)
        return self.labels[int(stored)]

    def become(self, kind: str, memory: SampleMemory) -> None:
        """Change the kind, and convert the stored targets."""
        given = [self.decode(stored) for stored in memory.targets[: len(memory)]]
        targets = [None if y is None else self.read(y, kind) for y in given]
        if "continuous" in (kind, self.kind):
            self.reset(kind)
        self.kind = kind
        self.add(targets)
        memory.targets[: len(memory)] = [self.encode(target) for target in targets]

        known = [y for y in targets if y is not None]
        if kind == "continuous" and known:
            # Start from medians, which a wild target cannot spoil.
            median = np.median(known)
            self.mean = median
            self.spread = np.median(np.abs(np.array(known) - median))

    def look_continuous(self, memory: SampleMemory) -> bool:
        """Tell whether "auto" targets are numbers that measure something, and name no classes."""
        if self.kind != "auto":
            return False
        labels: list[Any] = [y for y in self.labels if y is not None]
        if len(labels) <= FEWEST_DISTINCT:
            return False
        if not all(isinstance(y, (float, int, np.number)) for y in labels):
            return False
        if max(map(abs, labels)) > LARGEST:
            return False
        if any(y % 1 for y in labels):
            return len(labels) > min(DISTINCT_SHARE * memory.samples_seen, MOST_DISTINCT)
        # Each look is another chance to err, so they come at doubling intervals.
        return memory.samples_seen.bit_count() == 1 and self._are_amounts(labels, memory)

    def _are_amounts(self, labels: list[Any], memory: SampleMemory) -> bool:
        """Tell whole amounts, such as prices, from the numbers of classes."""
        are_counted_off = np.mean(np.diff(np.array(labels, float)) == 1) > 0.5
        if are_counted_off:  # as ids are, and those rise with any clock
            return False
        stored = memory.samples.take(slice(len(memory)))
        stored = stored.take(stored.weights > UNLABELLED)
        numbers = np.array([self.decode(code) for code in stored.targets], float)
        distinct, ranks = np.unique(numbers, return_inverse=True)
        if len(distinct) > max(DISTINCT_SHARE * len(numbers), MOST_UNREPEATED):
            return True  # as classes they would teach nothing
        return len(distinct) > FEWEST_DISTINCT and _trend(stored.rows, ranks) > CLEAR_TREND


def _trend(rows: Floats, ranks: Ints) -> float:
    """Return the largest correlation of the classes' ranks with their means in any column.

    It is in standard errors, as they are for classes that are numbered at random.
    """
    counts = np.bincount(ranks)
    is_given = ~np.isnan(rows)
    centre = np.nansum(rows, axis=0) / np.maximum(is_given.sum(axis=0), 1)
    means = np.zeros((len(counts), rows.shape[1]))
    np.add.at(means, ranks, np.where(is_given, rows - centre, 0.0) / counts[ranks, None])
    means -= means.mean(axis=0)
    order = np.arange(len(counts)) - (len(counts) - 1) / 2
    errors = np.linalg.norm(means, axis=0) * order.std()
    return float((np.abs(order @ means) / np.maximum(errors, 1e-300)).max(initial=0))
