"""Arguments that have one value for each row: labels, weights, verdicts and ids."""

import collections
from collections.abc import Callable, Hashable, Iterable, KeysView, Sequence, Sized, ValuesView
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from .values import BOOLEANS, as_float, is_gap

_T = TypeVar("_T")


def placed(error: Exception, place: str) -> Exception:
    """Return an error about a value again, with where that value is."""
    return (TypeError if isinstance(error, TypeError) else ValueError)(f"{place}{error}")


def each(read: Callable[[Any], _T], items: Iterable[Any], argument: str) -> list[_T]:
    """Read every item, and name the row in an error."""
    results: list[_T] = []
    try:
        for item in items:
            results.append(read(item))
    except (TypeError, ValueError) as error:
        raise placed(error, f"row {len(results)} of {argument}: ") from None
    return results


def listed(values: Any) -> list[Any]:
    """Return the values of any collection as Python's own."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "mM":
        return list(values)  # since `tolist` makes integers of nanoseconds
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        return series.to_list()
    return list(values.tolist() if hasattr(values, "tolist") else values)


def sequence(values: Any, length: int, argument: str) -> Sequence[Any]:
    """Read an argument that has one value for each row."""
    is_series = isinstance(nw.from_native(values, series_only=True, pass_through=True), nw.Series)
    is_view = isinstance(values, (KeysView, ValuesView, collections.deque))
    if is_series or is_view or getattr(values, "ndim", None) == 1:
        values = listed(values)
    if not isinstance(values, (list, tuple, range)):
        raise TypeError(
            f"{argument} must be a list, a series or a flat array with one value a row, "
            f"not {type(values).__name__} {getattr(values, 'shape', '')}".rstrip()
        )
    if len(values) != length:
        raise ValueError(f"{argument} has {len(values)} values for {length} rows")
    return values


def per_row(read: Callable[[Any], float], values: Any, length: int, argument: str) -> Floats:
    """Read a numeric argument that is given once for all rows, or once for each."""
    if values is None or np.isscalar(values) or not hasattr(values, "__len__"):
        return np.full(length, read(values), float)
    if isinstance(values, np.ndarray) and values.shape == (length,) and values.dtype.kind in "bi":
        distinct, inverse = np.unique(values, return_inverse=True)
        try:
            return np.array([read(value) for value in distinct], float)[inverse]
        except ValueError:
            pass  # read again below, to name the row
    return np.array(each(read, sequence(values, length, argument), argument), float)


def same_length(**tables: Sized) -> int:
    """Return the tables' common number of rows."""
    lengths = {name: len(table) for name, table in tables.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the numbers of rows differ: {lengths}")
    return next(iter(lengths.values()))


def number(value: object, what: str) -> float:
    """Read an argument that must be a finite number."""
    result = as_float(value)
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
    if result and not 1e-12 <= result <= 1e12:
        raise ValueError(f"w must be zero or between 1e-12 and 1e12, not {shown(value)}")
    return result


def similar(value: object) -> bool:
    """Read the verdict on a pair."""
    if isinstance(value, str) and value.strip().lower() in BOOLEANS:
        return value.strip().lower() == "true"
    result = as_float(value)
    if result not in (1, 0, -1):
        raise ValueError(
            f"similar must be True or False, 1 or 0, or 1 or -1, not {shown(value)}; "
            "give a known distance as distance="
        )
    return result == 1


def label(value: object) -> Hashable:
    """Read a class label."""
    if is_gap(value) or (isinstance(value, str) and not value.strip()):
        raise ValueError(f"y is missing ({shown(value)}); leave rows without a target out")
    try:
        hash(value)
    except TypeError:
        raise TypeError(
            f"y must be one hashable label or one number, not {shown(value)}; for several targets, "
            "wrap the model in one of river.multioutput's"
        ) from None
    return value
