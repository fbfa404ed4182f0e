"""Concepts that have ended, and are set aside in case they return."""

from typing import Any

import numpy as np

from .._base.checks import require
from .._base.component import Sizes, array
from .._base.tuned import Tuned
from .._kernels.state import Floats, are_equal
from .samples import SampleArrays, Samples

MOST_CONCEPTS: Tuned[int] = 4  # that are set aside; a bound on memory


class Concepts(SampleArrays):
    """Each concept's samples, which count toward the window's size, and its metric."""

    owners = array(int, "slots")  # each sample's concept
    factors = array(float, "concepts factor_rows d")
    usual_errors = array(float, "concepts", low=0, high=1)
    ages = array(int, "concepts")  # of the metrics
    # The present concept's metric from before its errors rose, if there is one. By the time of an
    # alarm, the next concept's samples have bent the live one, which costs a recall 1.8 points.
    calm_factor = array(float, "calm factor_rows d")

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        """Check saved state, and take it. The slots are not the window's."""
        super().restore(saved, {name: sizes[name] for name in ("d", "factor_rows")})
        all_have_samples = are_equal(np.unique(self.owners), np.arange(len(self.ages)))
        require(all_have_samples and self.weights.all(), "a concept has no weight")
        require(len(self.calm_factor) <= 1, "the present concept has several metrics")

    def forget_calm_factor(self) -> None:
        """Note that the present concept, or its metric, is another."""
        self.calm_factor = self.calm_factor[:0].copy()

    def __len__(self) -> int:
        """Return the number of samples."""
        return len(self.rows)

    def of(self, concept: int) -> Samples:
        """Return the samples of one concept."""
        return self.samples.take(self.owners == concept)

    def add(self, samples: Samples, factor: Floats, usual_error: float, age: int) -> None:
        """Set a concept aside. If there are too many, the smallest goes."""
        concept = len(self.ages)
        self.extend(**samples._asdict(), owners=np.full(len(samples.rows), concept))
        self.extend(factors=[factor], usual_errors=[usual_error], ages=[age])
        smallest_first = np.bincount(self.owners).argsort(kind="stable")
        self.keep(np.isin(self.owners, smallest_first[-MOST_CONCEPTS:]))

    def keep(self, which: Any) -> None:
        """Keep some samples, and the concepts that then have any."""
        self.convert("slots", lambda old: old[which])
        remaining, self.owners = np.unique(self.owners, return_inverse=True)
        self.convert("concepts", lambda old: old[remaining])

    def trim(self, most: int) -> None:
        """Keep `most` samples. The largest concepts lose their oldest ones."""
        sizes = np.bincount(self.owners)
        is_kept = np.zeros(len(self), bool)
        room = most
        # Smallest first, so that what one leaves of its even share goes to the larger ones.
        for done, concept in enumerate(sizes.argsort(kind="stable")):
            even_share = room // (len(sizes) - done)
            count = min(sizes[concept], even_share)
            newest_first = np.flatnonzero(self.owners == concept)[::-1]
            is_kept[newest_first[:count]] = True
            room -= count
        self.keep(is_kept)
