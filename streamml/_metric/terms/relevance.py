"""How much each term says about the stored samples' targets.

Costs are in points of F1 on SMS spam.
"""

import numpy as np

from ..._base.tuned import Tuned
from ..._kernels.state import Floats, Ints

# The weight of how much a term keeps to one class. Removed: -1.1.
CONCENTRATION_WEIGHT: Tuned[float] = 2.0
# The evenly spread uses that each term starts with. Halved: +0.3, on this one set.
CONCENTRATION_PRIOR: Tuned[float] = 4.0
TARGET_BINS: Tuned[int] = 4  # that continuous targets fall into; no set of texts has those


def classes_of(targets: Floats, are_continuous: bool) -> Ints:
    """Number the stored classes from 0. Continuous targets fall into bins of one size."""
    if are_continuous:
        edges = np.quantile(targets, np.arange(1, TARGET_BINS) / TARGET_BINS)
        targets = edges.searchsorted(targets).astype(float)
    return np.unique(targets, return_inverse=True)[1]


def relevance(words: Ints, classes: Ints, size: int, documents: int) -> Floats:
    """Return a weight for each of `size` words, which is 1 for one that no sample has.

    `words` and `classes` have an entry for each use of a word in a document. A weight is the root
    of the inverse document frequency, times a factor for how much the word keeps to few classes.
    """
    uses = np.bincount(words, minlength=size)
    rarity = 1 - np.log1p(uses) / (1 + np.log1p(documents))
    concentration = _concentration(words, classes, size)
    return np.asarray(np.sqrt(rarity) * (1 + CONCENTRATION_WEIGHT * np.sqrt(concentration)))


def _concentration(words: Ints, classes: Ints, size: int) -> Floats:
    """Return 0 for a word that all classes use alike, and up to 1 for one that keeps to one."""
    from scipy import sparse  # which would slow `import streamml`

    class_sizes = np.bincount(classes)
    class_count = np.count_nonzero(class_sizes)
    # A word's rate is its share of a class's words, so small classes count as much as large ones.
    shares = 1 / class_sizes[classes]
    rates = sparse.csr_array((shares, (words, classes)), shape=(size, len(class_sizes)))
    prior = CONCENTRATION_PRIOR / len(words)

    # Simpson's index of rates + prior, multiplied out so that the matrix stays sparse.
    sums = rates.sum(axis=1)
    squares = rates.power(2).sum(axis=1) + 2 * prior * sums + class_count * prior**2
    purity = squares / (sums + class_count * prior) ** 2
    return np.maximum(class_count * purity - 1, 0) / max(class_count - 1, 1)
