"""Earlier concepts, set aside with their metrics so that they can come back."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST
from .._base.component import Component, Field, Sizes, require
from .._kernels.state import Floats, Ints
from .._metric.scaler import rows_field


class Samples(NamedTuple):
    """Labelled samples, oldest first."""

    rows: Floats
    targets: Floats
    weights: Floats
    stamps: Ints

    def take(self, which: Any) -> "Samples":
        """Return some of them."""
        return Samples(*(array[which] for array in self))

    def joined(self, later: "Samples") -> "Samples":
        """Return these, and then the `later` ones."""
        pairs: Any = zip(self, later, strict=True)
        return Samples(*(np.concatenate(pair) for pair in pairs))


def sample_fields(length: str) -> dict[str, Field]:
    """Describe the saved arrays of samples."""
    return {
        "rows": rows_field("rows", f"{length} d"),
        "targets": Field("targets", float, length, -LARGEST, LARGEST),
        "weights": Field("weights", float, length, 0, 1e12),
        "stamps": Field("stamps", int, length),
    }


class Concept(Component):
    """The samples of an earlier concept, and how it was predicted. It is never changed."""

    SAVED = sample_fields("aside") | {
        "factor": Field("factor", float, "factor_rows d"),
        "usual_error": Field("usual_error", float, low=0, high=1),
        "age": Field("age", int),
    }
    rows: Floats
    targets: Floats
    weights: Floats
    stamps: Ints
    factor: Floats
    usual_error: float
    age: int  # the metric's

    def changed(self, samples: Samples | None = None, **fields: Any) -> Self:
        """Return a twin with other samples or fields."""
        twin = self.copy()
        vars(twin).update(samples._asdict() if samples else {}, **fields)
        return twin

    @property
    def samples(self) -> Samples:
        """Its samples."""
        return Samples(self.rows, self.targets, self.weights, self.stamps)


class Concepts(Component):
    """The concepts that are set aside. Their samples count toward the window's size."""

    OTHER_KEYS = ("concepts",)

    def __init__(self) -> None:
        self.aside: tuple[Concept, ...] = ()

    def saved(self) -> dict[str, Any]:
        return {"concepts": [concept.saved() for concept in self.aside]}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        listed = saved["concepts"]
        require(type(listed) is list and len(listed) <= tuning.MOST_CONCEPTS, "too many concepts")
        self.aside = tuple(Concept() for _ in listed)
        for concept, state in zip(self.aside, listed, strict=True):
            concept.restore(state, dict(sizes))
            require(len(concept.rows) and concept.weights.all(), "a concept has no weight")

    def __len__(self) -> int:
        """Return the number of samples."""
        return sum(len(concept.rows) for concept in self.aside)

    def add(self, samples: Samples, factor: Floats, usual_error: float, age: int) -> None:
        """Set a concept aside. If there are too many, the smallest goes."""
        if len(samples.rows):
            new = Concept().changed(samples, factor=factor, usual_error=usual_error, age=age)
            by_size = sorted([*self.aside, new], key=lambda concept: len(concept.rows))
            self.aside = tuple(by_size[-tuning.MOST_CONCEPTS :])

    def remove(self, concept: Concept) -> None:
        """Give up a concept that is in use again."""
        self.aside = tuple(other for other in self.aside if other is not concept)

    def trim(self, most: int) -> None:
        """Keep `most` samples. The largest concepts lose their oldest ones."""
        kept, left = [], len(self.aside)
        for concept in sorted(self.aside, key=lambda concept: len(concept.rows)):
            count = min(len(concept.rows), most // left)
            most, left = most - count, left - 1
            if count:
                kept.append(concept.changed(concept.samples.take(slice(-count, None))))
        self.aside = tuple(kept)

    def convert(self, **conversions: Callable[[Any], Any]) -> None:
        """Follow a change of columns or of codes, by a function for each field that it affects."""
        self.aside = tuple(
            concept.changed(**{name: f(getattr(concept, name)) for name, f in conversions.items()})
            for concept in self.aside
        )
