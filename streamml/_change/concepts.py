"""Earlier concepts, set aside with their metrics so that they can come back."""

from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import require
from .._base.component import Sizes, array
from .._kernels.state import Floats, are_equal
from .._memory.samples import SampleArrays, Samples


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
