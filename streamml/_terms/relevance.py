"""How much each term should count, from the labelled samples that have it."""

import numpy as np

from .. import _tuning as tuning
from .._kernels.state import Floats, Ints


def classes_of(targets: Floats, are_continuous: bool) -> Ints:
    """Number the stored classes from 0. Continuous targets fall into bins of one size."""
    if are_continuous:
        edges = np.quantile(targets, np.arange(1, tuning.TARGET_BINS) / tuning.TARGET_BINS)
        targets = edges.searchsorted(targets).astype(float)
    return np.unique(targets, return_inverse=True)[1]


def relevance(words: Ints, classes: Ints, size: int, documents: int) -> Floats:
    """Return a weight for each of `size` words, which is 1 for one that no sample has.

    `words` and `classes` have an entry for each use of a word in a document. A weight is the root
    of the inverse document frequency, times a factor for how much the word keeps to few classes,
    where all classes count alike.
    """
    from scipy import sparse  # which would slow `import streamml`

    sizes, uses = np.bincount(classes), np.bincount(words, minlength=size)
    rates = sparse.csr_array((1 / sizes[classes], (words, classes)), shape=(size, len(sizes)))
    count, even = np.count_nonzero(sizes), tuning.CONCENTRATION_PRIOR / len(words)
    sums, squares = rates.sum(axis=1), rates.power(2).sum(axis=1)
    purity = (squares + 2 * even * sums + count * even**2) / (sums + count * even) ** 2
    concentration = np.maximum(count * purity - 1, 0) / max(count - 1, 1)
    rarity = 1 - np.log1p(uses) / (1 + np.log1p(documents))
    return np.asarray(np.sqrt(rarity) * (1 + tuning.CONCENTRATION_WEIGHT * np.sqrt(concentration)))
