"""Rows that leave their zeros out, and how to tell them from rows with gaps."""

import math
import sys
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._kernels.state import Floats

MOST_TERMS = 16_384  # that one row may have


class SparseRow(dict[Hashable, Any]):
    """A row whose absent keys are known to be zeros, such as one of a SciPy sparse matrix."""

    width = 0  # of that matrix


class ArrayRow(dict[Hashable, Any]):
    """A row of an array, whose features are its positions."""


def is_count(value: Any, size: Any) -> Any:
    """Tell whether a number could be a count in a row with so many keys, or a share of its length.

    A hasher may have changed its sign.
    """
    return (abs(value) <= 1) | ((value % 1 == 0) & (abs(value) <= 2 + size))


def look_like_counts(rows: Floats) -> bool:
    """Tell whether most rows are like bags of words, TF-IDF or one-hot codes. Zeros are left out.

    Their values are mostly at most 1, and their squares add up to a whole number.
    """
    sizes, lengths = np.count_nonzero(rows, axis=1), (rows**2).sum(axis=1)
    fits = (np.abs(lengths - lengths.round()) <= 1e-5 * lengths)[sizes > 0]
    is_small = 2 * np.count_nonzero(np.abs(rows) > 1) <= sizes.sum()
    return bool(len(fits) and fits.mean() >= tuning.CLEAR_SHARE and is_small)


def looks_like_text(x: Mapping[Any, Any]) -> bool:
    """Tell whether one row, with no other to go by, holds the counts or the TF-IDF of words."""
    kinds = set(map(type, x.values()))
    is_plain = kinds <= {int, float} and all(0 < abs(value) < 2**53 for value in x.values())
    return (
        is_plain
        and all(isinstance(name, str) for name in x)
        and look_like_counts(np.array([list(x.values())], float))
        and (kinds == {int} or math.hypot(*x.values()) < 1.001)
    )


def is_matrix(value: Any) -> bool:
    """Tell whether a value is one of SciPy's sparse matrices or arrays."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def matrix_rows(matrix: Any) -> list[SparseRow]:
    """Return the rows of a sparse matrix. Those of a narrow one have every column."""
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr(copy=True)
    matrix.sum_duplicates()
    if matrix.shape[1] <= tuning.MOST_SPARSE_COLUMNS:
        rows = [SparseRow(enumerate(row)) for row in (matrix * 1).toarray().tolist()]
    else:
        names, values, ends = matrix.indices.tolist(), (matrix.data * 1).tolist(), matrix.indptr
        spans = map(slice, ends[:-1].tolist(), ends[1:].tolist())
        rows = [SparseRow(zip(names[span], values[span], strict=True)) for span in spans]
    for row in rows:
        row.width = matrix.shape[1]
    return rows


def is_sparse_frame(frame: Any) -> bool:
    """Tell whether a pandas frame has sparse columns, as River's text steps make."""
    return any(hasattr(dtype, "fill_value") for dtype in getattr(frame, "dtypes", ()))
