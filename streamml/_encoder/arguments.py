"""Arguments that have one value for each row: labels, weights, verdicts and ids."""

import collections
from collections.abc import Callable, Hashable, Iterable, KeysView, Sequence, Sized, ValuesView
from typing import Any, Protocol, TypeVar, runtime_checkable

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from .values import BOOLEANS, as_float, from_columnar, is_gap, n_axes, type_and_shape

_T = TypeVar("_T")


@runtime_checkable
class _Array(Protocol):
    """An array, a tensor or an index of any library."""

    def tolist(self) -> Any: ...


def placed(error: Exception, place: str) -> Exception:
    """Return an error about a value again, with where that value is."""
    message = f"{place}{error}"
    return TypeError(message) if isinstance(error, TypeError) else ValueError(message)


def each(read: Callable[[Any], _T], items: Iterable[Any], argument: str) -> list[_T]:
    """Read every item, and name the row in an error."""
    results: list[_T] = []
    try:
        for item in items:
            results.append(read(item))
    except (TypeError, ValueError) as error:
        raise placed(error, f"row {len(results)} of {argument}: ") from None
    return results


def _as_series(values: Any) -> nw.Series[Any] | None:
    """Return any library's series under one interface, or None for anything else."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def listed(values: Any) -> list[Any]:
    """Return the values of any collection as Python's own."""
    if isinstance(values, np.ndarray):
        has_times = values.dtype.kind in "mM"  # of whose nanoseconds `tolist` makes integers
        return list(values if has_times else values.tolist())
    if (series := _as_series(values)) is not None:
        return series.to_list()
    if isinstance(values, _Array):
        return list(values.tolist())
    return list(values)


def sequence(values: Any, length: int, argument: str) -> Sequence[Any]:
    """Read an argument that has one value for each row."""
    values = from_columnar(values)
    is_ordered = isinstance(values, (KeysView, ValuesView, collections.deque))
    if is_ordered or n_axes(values) == 1 or _as_series(values) is not None:
        values = listed(values)
    if not isinstance(values, (list, tuple, range)):
        raise TypeError(
            f"{argument} must be a list, a series or a flat array with one value a row, "
            f"not {type_and_shape(values)}"
        )
    if len(values) != length:
        raise ValueError(f"{argument} has {len(values)} values for {length} rows")
    return values


def check_order(X: Any, **given: Any) -> None:
    """Refuse a pandas Series that has a frame's index in another order.

    Values meet their rows by position, while pandas would match them by the index.
    """
    if not nw.dependencies.is_pandas_dataframe(X):
        return
    for argument, series in given.items():
        if not nw.dependencies.is_pandas_series(series) or len(series) != len(X):
            continue
        index = series.index
        if not index.equals(X.index) and set(index) == set(X.index):
            raise ValueError(
                f"{argument} has the index of its rows, in another order; pass "
                f"{argument}.loc[rows.index] to match them by the index, or "
                f"{argument}.to_numpy() to match them by position"
            )


def per_row(read: Callable[[Any], float], values: object, length: int, argument: str) -> Floats:
    """Read a numeric argument that is given once for all rows, or once for each."""
    if np.isscalar(values) or not isinstance(values, Sized):
        return np.full(length, read(values), float)
    if isinstance(values, np.ndarray) and values.shape == (length,) and values.dtype.kind in "bi":
        # Flags and integers repeat, so each distinct one is read only once.
        distinct, inverse = np.unique(values, return_inverse=True)
        try:
            return np.array([read(value) for value in distinct], float)[inverse]
        except ValueError:
            pass  # read again below, to name the row
    given = sequence(values, length, argument)
    return np.array(each(read, given, argument), float)


def same_length(**tables: Sized) -> int:
    """Return the tables' common number of rows."""
    lengths = {name: len(table) for name, table in tables.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the numbers of rows differ: {lengths}")
    return next(iter(lengths.values()))


def number(value: object, what: str) -> float:
    """Read an argument that must be a finite number."""
    result = as_float(value if type(value) is float else from_columnar(value))
    if result is None:
        raise TypeError(f"{what} must be a number, not {shown(value)}")
    if not abs(result) <= LARGEST:
        raise ValueError(f"{what} must be finite and within ±{LARGEST:g}, not {shown(value)}")
    return result


def non_negative(value: object, what: str) -> float:
    """Read a weight or a distance."""
    result = number(value, what)
    if result < 0:
        raise ValueError(f"{what} must be zero or more, not {shown(value)}")
    return result


def weight(value: object) -> float:
    """Read the `w` of a learn call."""
    result = non_negative(value, "w")
    if result != 0 and not 1e-12 <= result <= 1e12:
        raise ValueError(f"w must be zero or between 1e-12 and 1e12, not {shown(value)}")
    return result


def similar(value: object) -> bool:
    """Read the verdict on a pair."""
    if type(value) is bool:
        return value
    value = from_columnar(value)
    if isinstance(value, str) and value.strip().lower() in BOOLEANS:
        return value.strip().lower() == "true"
    result = as_float(value)
    if result not in (1, 0, -1):
        raise ValueError(
            f"similar must be True or False, 1 or 0, or 1 or -1, not {shown(value)}; "
            "give a known distance as distance="
        )
    return result == 1


def label(value: Any) -> Hashable:
    """Read a class label."""
    value = from_columnar(value)
    is_empty_text = isinstance(value, str) and not value.strip()
    if is_empty_text or is_gap(value):
        raise ValueError(f"y is missing ({shown(value)}); leave rows without a target out")
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"y must be one hashable label or one number, not {shown(value)}; for several targets, "
            "wrap the model in one of river.multioutput's"
        ) from None
    return value
