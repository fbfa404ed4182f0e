"""Rows out of the frame or sparse matrix that they came in, and results back into it."""

import math
import sys
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .. import _tuning as tuning
from .._kernels.state import Floats
from .values import declared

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
    are_words = is_plain and all(isinstance(name, str) for name in x)
    are_counts = are_words and look_like_counts(np.array([list(x.values())], float))
    return are_counts and (kinds == {int} or math.hypot(*x.values()) < 1.001)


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


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return any library's eager frame under one interface, or None for anything else."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def _cells(column: Any) -> Iterable[tuple[int, Any]]:
    """Return a column's values by row. A sparse one's fill value of 0 or NaN is left out."""
    array = getattr(column.to_native(), "array", None)
    if (fill := getattr(array, "fill_value", True)) == 0 or fill != fill:
        return zip(array.sp_index.indices.tolist(), array.sp_values.tolist(), strict=True)  # type: ignore[union-attr]
    is_categorical = column.dtype in (nw.Categorical, nw.Enum)
    return enumerate(map(declared, column.to_list()) if is_categorical else column.to_list())


def rows_of(X: Any, argument: str = "X") -> Sequence[Any]:
    """Return the rows of a mini-batch, unchecked. Cells of categorical columns are marked."""
    if (frame := as_frame(X)) is not None:
        kind = SparseRow if is_sparse_frame(X) else dict
        rows: list[dict[Hashable, Any]] = [kind() for _ in range(len(frame))]
        for column in frame.iter_columns():
            for i, value in _cells(column):
                rows[i][column.name] = value
        return rows
    if is_matrix(X) and X.ndim == 2:
        return matrix_rows(X)
    if isinstance(X, np.ndarray) and X.ndim == 2:
        return list(np.asarray(X) if isinstance(X, np.matrix) else X)
    if not isinstance(X, (list, tuple)):
        raise TypeError(
            f"{argument} must be an eager data frame, a 2-D array or a list of dicts, "
            f"not {type(X).__name__} {getattr(X, 'shape', '')}".rstrip()
        )
    return X


def numbers_in(frame: nw.DataFrame[Any]) -> Floats | None:
    """Return a frame as an array, if all its columns are numbers."""
    kinds = frame.schema.dtypes()
    if not (kinds and all(kind.is_float() or kind.is_integer() for kind in kinds)):
        return None
    if frame.implementation.is_pandas_like():
        return np.asarray(frame.to_native().to_numpy(dtype=float, na_value=np.nan))
    return np.asarray(frame.to_numpy(), float)


class TextKeyed(dict[Hashable, float]):
    """Outputs that are named "0", "1" and so on, and can be looked up by 0, 1 and so on too."""

    def __missing__(self, key: Hashable) -> float:
        if isinstance(key, str):
            raise KeyError(key)
        return self[str(key)]


def needs_text_names(X: Any) -> bool:
    """Tell whether X is a frame whose columns can be named by text alone."""
    return (frame := as_frame(X)) is not None and not frame.implementation.is_pandas_like()


def table_like(X: Any, values: Floats, names: Sequence[Hashable]) -> Any:
    """Return `values` as the same kind of frame as X, with its index; else as an array."""
    if (frame := as_frame(X)) is None:
        return values
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.DataFrame(values, index=X.index, columns=list(names))
    columns = {str(name): values[:, j] for j, name in enumerate(names)}
    return nw.from_dict(columns, backend=library).to_native()


def sparse_like(X: Any, values: Floats, names: Any, documents: Any, vocabulary: Any) -> Any:
    """Return `values` with terms beside them.

    A frame gets a column for each term that it has. Anything else becomes a sparse array with a
    column for each term of the vocabulary.
    """
    import scipy.sparse  # which would slow `import streamml`

    if is_frame := as_frame(X) is not None:
        vocabulary = list(dict.fromkeys(name for document in documents for name in document))
    places = {name: j for j, name in enumerate(vocabulary)}
    terms = scipy.sparse.lil_array((len(documents), len(places)))
    for i, document in enumerate(documents):
        for name in places.keys() & document.keys():
            terms[i, places[name]] = document[name]
    if is_frame:
        return table_like(X, np.hstack([values, terms.toarray()]), [*names, *vocabulary])
    return scipy.sparse.hstack([scipy.sparse.csr_array(values), terms], format="csr")


def series_like(X: Any, values: Any) -> Any:
    """Return one value for each row of X, as a series of its library; else as an array."""
    if (frame := as_frame(X)) is None:
        if isinstance(values, np.ndarray):
            return values
        kinds = set(map(type, values))
        if len(kinds) == 1 and np.isscalar(values[0]):
            return np.array(values)
        return np.fromiter(values, object, len(values))
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.Series(values, index=X.index)
    return nw.new_series("", values, backend=library).to_native()
