"""Rows out of the container that they came in, and results back into it."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._kernels.state import Floats
from . import sparse
from .sparse import SparseRow
from .values import declared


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
        kind = SparseRow if sparse.is_sparse_frame(X) else dict
        rows: list[dict[Hashable, Any]] = [kind() for _ in range(len(frame))]
        for column in frame.iter_columns():
            for i, value in _cells(column):
                rows[i][column.name] = value
        return rows
    if sparse.is_matrix(X) and X.ndim == 2:
        return sparse.matrix_rows(X)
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


def sparse_like(
    X: Any,
    values: Floats,
    names: Sequence[Hashable],
    documents: Sequence[Mapping[Hashable, float]],
    vocabulary: Sequence[Hashable],
) -> Any:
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
