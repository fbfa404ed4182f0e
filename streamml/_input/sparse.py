"""Rows that leave their zeros out, and how to tell them from rows with gaps."""

import math
import sys
from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

from .. import _tuning as tuning

MOST_TERMS = 16_384  # that one row may have


class SparseRow(dict[Hashable, Any]):
    """A row whose absent keys are known to be zeros, such as one of a SciPy sparse matrix."""


def is_count(value: float) -> bool:
    """Tell whether a number could be a term's count, or its share of a row's length.

    A hasher may have changed its sign.
    """
    return value != 0 and (abs(value) <= 1 or value % 1 == 0)


def look_like_counts(rows: Iterable[Collection[float]]) -> bool:
    """Tell whether rows of values are like those of bags of words, TF-IDF or one-hot codes.

    Those are never zero and mostly at most 1, and each row's squares add up to a whole number.
    """
    total = small = 0
    for row in rows:
        length = math.hypot(*row) ** 2
        if not all(map(is_count, row)) or abs(length - round(length)) > 1e-5 * length:
            return False
        total, small = total + len(row), small + sum(abs(value) <= 1 for value in row)
    return 0 < total <= 2 * small


def looks_like_text(x: Mapping[Any, Any]) -> bool:
    """Tell whether one row, with no other to go by, holds the counts or the TF-IDF of words."""
    kinds = set(map(type, x.values()))
    is_plain = kinds <= {int, float} and all(abs(value) < 2**53 for value in x.values())
    return (
        is_plain
        and all(isinstance(name, str) for name in x)
        and look_like_counts([x.values()])
        and (kinds == {int} or math.hypot(*x.values()) < 1.001)
    )


def is_matrix(value: Any) -> bool:
    """Tell whether a value is one of SciPy's sparse matrices or arrays."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(value)


def matrix_rows(matrix: Any) -> list[SparseRow]:
    """Return the rows of a sparse matrix. Those of a narrow one have every column."""
    matrix = (matrix.reshape(1, -1) if matrix.ndim == 1 else matrix).tocsr(copy=True)
    if matrix.shape[1] <= tuning.MOST_SPARSE_COLUMNS:
        return [SparseRow(enumerate(row)) for row in (matrix * 1).toarray().tolist()]
    matrix.sum_duplicates()
    names, values, ends = matrix.indices.tolist(), (matrix.data * 1).tolist(), matrix.indptr
    spans = map(slice, ends[:-1].tolist(), ends[1:].tolist())
    return [SparseRow(zip(names[span], values[span], strict=True)) for span in spans]


def is_sparse_frame(frame: Any) -> bool:
    """Tell whether a pandas frame has sparse columns, as River's text steps make."""
    return any(hasattr(dtype, "fill_value") for dtype in getattr(frame, "dtypes", ()))


def frame_rows(frame: Any) -> list[SparseRow]:
    """Return the rows of such a frame. A sparse column's fill value of 0 or NaN is left out."""
    rows = [SparseRow() for _ in range(len(frame))]
    for name, column in frame.items():
        array, fill = column.array, getattr(column.dtype, "fill_value", True)
        if fill == 0 or fill != fill:
            cells = zip(array.sp_index.indices.tolist(), array.sp_values.tolist(), strict=True)
        else:
            cells = zip(range(len(frame)), column.tolist(), strict=True)
        for i, value in cells:
            rows[i][name] = value
    return rows
