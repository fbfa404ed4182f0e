"""What a learner has been told, for as long as it may have to be told again."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from .._base.component import Component, Sizes, array, require
from .._kernels.state import Floats
from .._metric.scaler import rows_field


class Backlog(Component):
    """The rows of samples and constraints, one after another."""

    rows = rows_field("backlog_rows d")
    sizes = array(int, "told")  # the number of rows of each; 0 stands for a sample's one
    feedback = array(float, "told 4", low=-(LARGEST**2), high=LARGEST**2)

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(self.sizes.clip(1).sum() == len(self.rows), "the backlog and its rows disagree")

    def add(self, is_sample: bool, members: Floats, feedback: Floats) -> None:
        """Keep a sample or a constraint."""
        self.sizes = np.r_[self.sizes, 0 if is_sample else len(members)]
        self.rows = np.vstack([self.rows, members])
        self.feedback = np.vstack([self.feedback, feedback])

    def entries(self) -> Iterator[tuple[bool, Floats, Floats]]:
        """Yield what `add` was given."""
        each = np.split(self.rows, np.cumsum(self.sizes.clip(1))[:-1])
        return zip((self.sizes == 0).tolist(), each, self.feedback, strict=False)

    def erase(self, is_gone: Callable[[Floats], Any]) -> None:
        """Drop all that has some rows."""
        told = np.repeat(np.arange(len(self.sizes)), self.sizes.clip(1))
        is_kept = ~np.isin(np.arange(len(self.sizes)), told[is_gone(self.rows)])
        self.rows = self.rows[is_kept[told]]
        self.sizes = self.sizes[is_kept]
        self.feedback = self.feedback[is_kept]
