"""Results in the container that the rows came in."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._kernels.state import Floats


def table_like(X: Any, values: Floats, names: Sequence[Hashable]) -> Any:
    """Return `values` as the same kind of frame as X, with its index; else as an array."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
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
    from scipy import sparse

    is_frame = isinstance(nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame)
    if is_frame:
        vocabulary = list(dict.fromkeys(name for document in documents for name in document))
    places = {name: j for j, name in enumerate(vocabulary)}
    terms = sparse.lil_array((len(documents), len(places)))
    for i, document in enumerate(documents):
        for name in places.keys() & document.keys():
            terms[i, places[name]] = document[name]
    if is_frame:
        return table_like(X, np.hstack([values, terms.toarray()]), [*names, *vocabulary])
    return sparse.hstack([sparse.csr_array(values), terms], format="csr")


def series_like(X: Any, values: list[Any]) -> Any:
    """Return one value for each row of X, as a series of its library; else as an array."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if not isinstance(frame, nw.DataFrame):
        kinds = set(map(type, values))
        if len(kinds) == 1 and np.isscalar(values[0]):
            return np.array(values)
        return np.fromiter(values, object, len(values))
    library = nw.get_native_namespace(frame)
    if frame.implementation.is_pandas_like():
        return library.Series(values, index=X.index)
    return nw.new_series("", values, backend=library).to_native()
