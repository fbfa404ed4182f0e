"""Rows out of the frame or sparse matrix that they came in, and results back into it."""

import itertools
import math
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals
import narwhals.stable.v2 as nw
import numpy as np

from .._base.tuned import Tuned
from .._kernels.state import Floats
from .values import EXACT_INTEGERS, declared, is_gap, type_and_shape

MOST_TERMS = 16_384  # that one row may have
# A sparse matrix with at most so many columns is read with all its zeros; a bound on time.
WIDEST_DENSE_MATRIX: Tuned[int] = 128
# The share of rows that must look like counts for all to be taken as such; a definition.
COUNT_LIKE_SHARE: Tuned[float] = 0.8


class SparseRow(dict[Hashable, Any]):
    """A row whose absent keys are known to be zeros, such as one of a SciPy sparse matrix."""

    width = 0  # of that matrix


class ArrayRow(dict[Hashable, Any]):
    """A row of an array, whose features are its positions."""


class FrameRow(dict[Hashable, Any]):
    """A row of a data frame, whose features have an order."""


def matrix_width_of(row: object) -> int:
    """Return the width of the sparse matrix that a row came from, or 0 if it came from none."""
    return row.width if isinstance(row, SparseRow) else 0


# Telling counts of words from measurements


def is_count(value: Any, size: Any) -> Any:
    """Tell whether a number could be a count in a row with `size` keys, or a share of its length.

    A hasher may have changed its sign. Both arguments may be arrays.
    """
    is_share = abs(value) <= 1
    is_small_integer = (value % 1 == 0) & (abs(value) <= 2 + size)
    return is_share | is_small_integer


def look_like_counts(rows: Floats) -> bool:
    """Tell whether most rows are like bags of words, TF-IDF or one-hot codes. Zeros are left out.

    Their values are mostly at most 1, and their squares add up to a whole number.
    """
    sizes = np.count_nonzero(rows, axis=1)
    if not sizes.any():
        return False
    squared_lengths = (rows**2).sum(axis=1)
    is_whole = np.abs(squared_lengths - squared_lengths.round()) <= 1e-5 * squared_lengths
    are_mostly_whole = is_whole[sizes > 0].mean() >= COUNT_LIKE_SHARE
    are_mostly_small = 2 * np.count_nonzero(np.abs(rows) > 1) <= sizes.sum()
    return bool(are_mostly_whole and are_mostly_small)


def looks_like_text(x: Mapping[Any, Any]) -> bool:
    """Tell whether one row, with no other to go by, holds the counts or the TF-IDF of words."""
    types = set(map(type, x.values()))
    if not types <= {int, float} or not all(isinstance(name, str) for name in x):
        return False
    values = list(x.values())
    if not all(0 < abs(value) < EXACT_INTEGERS for value in values):
        return False
    if not look_like_counts(np.array([values], float)):
        return False
    return types == {int} or math.hypot(*values) < 1.001  # TF-IDF has a length of one


# Rows out of their containers


def is_matrix(value: object) -> bool:
    """Tell whether a value is one of SciPy's sparse matrices or arrays."""
    sparse = sys.modules.get("scipy.sparse")  # it is slow to import, and loaded if anyone has one
    return sparse is not None and sparse.issparse(value)


def matrix_rows(matrix: Any) -> list[SparseRow]:
    """Return the rows of a sparse matrix. Those of a narrow one have every column."""
    if matrix.ndim == 1:
        matrix = matrix.reshape(1, -1)
    matrix = matrix.tocsr(copy=True)
    matrix.sum_duplicates()
    if matrix.dtype == bool:
        matrix = matrix.astype(int)  # flags would be read as categories
    width = matrix.shape[1]
    if width <= WIDEST_DENSE_MATRIX:
        rows = [SparseRow(enumerate(row)) for row in matrix.toarray().tolist()]
    else:
        names = matrix.indices.tolist()
        values = matrix.data.tolist()
        rows = [
            SparseRow(zip(names[start:stop], values[start:stop], strict=True))
            for start, stop in itertools.pairwise(matrix.indptr.tolist())
        ]
    for row in rows:
        row.width = width
    return rows


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return any library's eager frame under one interface, or None for anything else."""
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow is not None and isinstance(X, pyarrow.RecordBatch):
        X = pyarrow.Table.from_batches([X])
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _is_sparse_type(dtype: object) -> bool:
    """Tell whether a column leaves out its zeros. One that leaves out NaN is like any with gaps."""
    pandas = nw.dependencies.get_pandas()
    if pandas is None or not isinstance(dtype, pandas.SparseDtype):
        return False
    return not is_gap(dtype.fill_value) and dtype.fill_value == 0


def is_sparse_frame(frame: nw.DataFrame[Any]) -> bool:
    """Tell whether a frame has pandas' sparse columns, as River's text steps make."""
    if not frame.implementation.is_pandas_like():
        return False
    return any(map(_is_sparse_type, frame.to_native().dtypes))


def _column_values(column: narwhals.Series[Any]) -> Iterable[tuple[int, Any]]:
    """Return a column's values by row. A sparse one's zeros are left out."""
    native = column.to_native()
    if column.implementation.is_pandas_like() and _is_sparse_type(native.dtype):
        stored = native.array
        return zip(stored.sp_index.indices.tolist(), stored.sp_values.tolist(), strict=True)
    if column.dtype in (nw.Categorical, nw.Enum):
        return enumerate(map(declared, column.to_list()))
    return enumerate(column.to_list())


def _frame_rows(frame: nw.DataFrame[Any]) -> list[dict[Hashable, Any]]:
    row_type = SparseRow if is_sparse_frame(frame) else FrameRow
    rows: list[dict[Hashable, Any]] = [row_type() for _ in range(len(frame))]
    for column in frame.iter_columns():
        name = column.name
        for i, value in _column_values(column):
            rows[i][name] = value
    return rows


def rows_of(X: Any, argument: str = "X") -> Sequence[Any]:
    """Return the rows of a mini-batch, unchecked. Values of categorical columns are marked."""
    if (frame := as_frame(X)) is not None:
        return _frame_rows(frame)
    if is_matrix(X) and X.ndim == 2:
        return matrix_rows(X)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        # The rows of an `np.matrix` would have two axes. A masked array must keep its mask.
        return list(np.asarray(X) if isinstance(X, np.matrix) else X)
    if not isinstance(X, (list, tuple)):
        raise TypeError(
            f"{argument} must be an eager data frame, a 2-D array or a list of dicts, "
            f"not {type_and_shape(X)}"
        )
    return X


def numbers_in(frame: nw.DataFrame[Any]) -> Floats | None:
    """Return a frame as an array, if all its columns are numbers."""
    dtypes = frame.schema.dtypes()
    if not dtypes or not all(dtype.is_float() or dtype.is_integer() for dtype in dtypes):
        return None
    if frame.implementation.is_pandas_like():  # whose nullable columns need to be told of NaN
        return np.asarray(frame.to_native().to_numpy(dtype=float, na_value=np.nan))
    if nw.Int128 in dtypes or nw.UInt128 in dtypes:  # which NumPy has no type for
        frame = frame.select(nw.all().cast(nw.Float64))
    return np.asarray(frame.to_numpy(), float)


# Results in the container that the rows came in


class TextKeyed(dict[Hashable, float]):
    """Outputs that are named "0", "1" and so on, and can be looked up by 0, 1 and so on too."""

    def __missing__(self, key: Hashable) -> float:
        if isinstance(key, str):
            raise KeyError(key)
        return self[str(key)]


def needs_text_names(X: object) -> bool:
    """Tell whether X is a frame whose columns can be named by text alone."""
    frame = as_frame(X)
    return frame is not None and not frame.implementation.is_pandas_like()


def table_like(X: Any, values: Floats, names: Sequence[Hashable]) -> Any:
    """Return `values` as the same kind of frame as X, with its index; else as an array."""
    frame = as_frame(X)
    if frame is None:
        return values
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.DataFrame(values, index=X.index, columns=list(names))
    columns = {str(name): values[:, j] for j, name in enumerate(names)}
    return nw.from_dict(columns, backend=library).to_native()


def sparse_like(
    X: object,
    values: Floats,
    names: Iterable[Hashable],
    documents: Sequence[Mapping[Hashable, float]],
    vocabulary: Iterable[Hashable],
) -> Any:
    """Return `values` with the terms of the `documents` beside them.

    A frame gets a column for each term that it has. Anything else becomes a sparse array with a
    column for each term of the vocabulary.
    """
    import scipy.sparse  # at the top, it would slow `import streamml`

    is_frame = as_frame(X) is not None
    if is_frame:
        vocabulary = dict.fromkeys(itertools.chain.from_iterable(documents))
    places = {term: place for place, term in enumerate(vocabulary)}
    terms = scipy.sparse.lil_array((len(documents), len(places)))
    for i, document in enumerate(documents):
        for term in places.keys() & document.keys():
            terms[i, places[term]] = document[term]
    if is_frame:
        return table_like(X, np.hstack([values, terms.toarray()]), [*names, *places])
    return scipy.sparse.hstack([scipy.sparse.csr_array(values), terms], format="csr")


def series_like(X: Any, values: Any) -> Any:
    """Return one value for each row of X, as a series of its library; else as an array."""
    frame = as_frame(X)
    if frame is None:
        return values if isinstance(values, np.ndarray) else _flat_array(values)
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.Series(values, index=X.index)
    return nw.new_series("", values, backend=library).to_native()


def _flat_array(values: Sequence[Any]) -> Any:
    """Return labels as an array. Left to itself, NumPy would unpack tuples and unify types."""
    have_one_type = len(set(map(type, values))) == 1
    if have_one_type and np.isscalar(values[0]):
        return np.array(values)
    return np.fromiter(values, object, len(values))
