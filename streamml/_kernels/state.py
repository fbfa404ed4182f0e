"""The types, codes and arrays that all compiled code shares with its callers.

In shapes, d is the number of columns and r the size of an embedded point. Distances are squared.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]

# Geometries of the factor L.
FULL, LOW_RANK, DIAGONAL = range(3)
# Kinds of constraint. MINED is a triplet from the window. CHOICE has any number of candidates, of
# which some are good. OBSERVED only informs the scaling.
SIMILAR, DISSIMILAR, EXACT, TRIPLET, MINED, CHOICE, OBSERVED = range(7)
# What the first row of a constraint is to an index: an item, or a query that is taken as it is, has
# the queries' mean moved onto the items', or has any offset from the chosen items taken off.
ITEM, QUERY, CENTRED_QUERY, ALIGNED_QUERY = range(4)
# Work that a kernel hands back to Python, as bit flags. RESCALE and GROW come before a row.
RESCALE, TICK, REFRESH, FOLD, PROJECT = (1 << bit for bit in range(5))
SLOW_DOWN, REVIEW, WATCH, GROW, RESTART = (1 << bit for bit in range(5, 10))

TICK_EVERY = 128  # labelled samples between two TICKs
FOLD_EVERY = 1024  # logged rounds between two FOLDs
JOURNAL = 4  # steps that the metric remembers, for the window to catch up on
UNLABELLED = 1e-100  # the weight of a stored row that has no target


def usable(array: ArrayLike, kind: DTypeLike | None = None) -> NDArray[Any]:
    """Return an array as kernels expect it, contiguous and writable; copy it only if need be."""
    return np.require(array, kind, requirements=["C", "A", "W"])


def are_equal(a: ArrayLike, b: ArrayLike) -> bool:
    """Tell whether two arrays have the same shape and values.

    `np.array_equal` catches every `Exception`, such as a timeout that a signal's handler raises,
    and then answers False.
    """
    return np.shape(a) == np.shape(b) and bool(np.equal(a, b).all())


def resized(array: NDArray[Any], length: int) -> NDArray[Any]:
    """Return a copy with so many rows: the first ones, and then zeros."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array[:length]
    return result
