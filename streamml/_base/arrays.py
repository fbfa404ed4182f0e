"""Comparing and resizing arrays."""

from typing import Any

import numpy as np


def are_equal(a: Any, b: Any) -> bool:
    """Tell whether two arrays have the same shape and values.

    `np.array_equal` catches every `Exception`, such as a timeout that a signal's handler raises,
    and then answers False.
    """
    return np.shape(a) == np.shape(b) and bool(np.equal(a, b).all())


def resized(array: Any, length: int) -> Any:
    """Return a copy with so many rows: the first ones, and then zeros."""
    result = np.zeros((length, *array.shape[1:]), array.dtype)
    result[: len(array)] = array[:length]
    return result
