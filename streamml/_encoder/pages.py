"""The quick way to read a page of results."""

from typing import Any, NamedTuple

import numpy as np

from .._kernels.state import Floats
from .overlap import may_be_apart
from .quick import QuickReader


class Page(NamedTuple):
    """A query's vector, then those of the `good` rows that were clicked, then the others'."""

    vectors: Floats
    good: int


def read_page(quick: QuickReader, query: Any, shown: Any, clicked: Any) -> Page | None:
    """Read a page that has something to teach, unless any of it needs a closer look."""
    results = quick.read_many(shown, will_learn=True)
    chosen = quick.read_many(clicked)
    if results is None or chosen is None or len(results) < 2:
        return None
    if not quick.read(query, will_learn=True):
        return None
    if type(shown) is not np.ndarray and may_be_apart([query, *shown]):
        return None

    keys = [row.tobytes() for row in results + 0.0]  # which makes -0.0 equal to 0.0
    wanted = {row.tobytes() for row in chosen + 0.0}
    if not wanted or not wanted.issubset(keys):
        return None
    good = [i for i, key in enumerate(keys) if key in wanted]
    others = [i for i, key in enumerate(keys) if key not in wanted]
    return Page(np.concatenate([quick.sample[0], results[good + others]]), len(good))
