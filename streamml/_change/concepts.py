"""Earlier concepts, set aside with their metrics so that they can come back."""

from collections.abc import Callable
from typing import Any, Self

from .. import _tuning as tuning
from .._base.component import Component, Sizes, array, require, require_keys, scalar
from .._kernels.state import Floats
from .._memory.samples import SampleArrays, Samples


class Concept(SampleArrays):
    """The samples of an earlier concept, and how it was predicted. It is never changed."""

    factor = array(float, "factor_rows d")
    usual_error = scalar(0.0, low=0, high=1)
    age = scalar(0)  # the metric's

    def changed(self, samples: Samples | None = None, **fields: Any) -> Self:
        """Return a twin with other samples or fields."""
        twin = self.copy()
        for name, value in ((samples._asdict() if samples else {}) | fields).items():
            setattr(twin, name, value)
        return twin


class Concepts(Component):
    """The concepts that are set aside. Their samples count toward the window's size."""

    aside: tuple[Concept, ...] = ()

    def saved(self) -> dict[str, Any]:
        return {"concepts": [concept.saved() for concept in self.aside]}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        require_keys(saved, ["concepts"], "the concepts")
        require(type(saved["concepts"]) is list, "the concepts are no list")
        self.aside = tuple(Concept() for _ in saved["concepts"])
        for concept, state in zip(self.aside, saved["concepts"], strict=True):
            concept.restore(state, {name: sizes[name] for name in ("d", "factor_rows")})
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
