"""The one door for input: dicts, frames and arrays are checked here, before anything changes."""

import sys
import warnings
from collections.abc import Callable, Hashable, Iterable, KeysView, Mapping, Sequence, ValuesView
from typing import Any, TypeVar

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from . import values as _values
from .schema import Cells, Schema

_T = TypeVar("_T")


class Table:
    """Checked rows. They become columns block by block, since learning may add columns."""

    def __init__(self, rows: list[Cells]) -> None:
        self._rows = rows

    def __len__(self) -> int:
        return len(self._rows)

    def take(self, positions: Iterable[int]) -> "Table":
        """Return some of the rows."""
        return Table([self._rows[i] for i in positions])

    def cells(self, i: int) -> Cells:
        """Return one row."""
        return self._rows[i]

    def first_unknown(self, schema: Schema, start: int, stop: int) -> int:
        """Return the first row that needs a new column, or `stop`."""
        return next((i for i in range(start, stop) if schema.unknown(self._rows[i])), stop)

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        """Return rows as a matrix with the schema's columns."""
        rows = [schema.vector(cells) for cells in self._rows[start:stop]]
        return np.array(rows, float).reshape(len(rows), len(schema.columns))


class _NumericTable(Table):
    """Rows that are all numbers, and never pass through Python one by one."""

    def __init__(self, names: list[Hashable], values: Floats) -> None:
        self._names, self._values = names, values

    def __len__(self) -> int:
        return len(self._values)

    def take(self, positions: Iterable[int]) -> Table:
        return _NumericTable(self._names, self._values[list(positions)])

    def cells(self, i: int) -> Cells:
        pairs = zip(self._names, self._values[i].tolist(), strict=True)
        return {name: value for name, value in pairs if value == value}

    def first_unknown(self, schema: Schema, start: int, stop: int) -> int:
        unknown = [j for j, name in enumerate(self._names) if name not in schema.numbers]
        if not unknown:
            return stop
        present = ~np.isnan(self._values[start:stop, unknown]).all(axis=1)
        return start + int(present.argmax()) if present.any() else stop

    def encode(self, schema: Schema, start: int = 0, stop: int | None = None) -> Floats:
        values = self._values[start:stop]
        places = np.array([schema.numbers.get(name, -1) for name in self._names], int)
        if np.array_equal(places, np.arange(len(schema.columns))):
            return values
        rows = np.full((len(values), len(schema.columns)), np.nan)
        rows[:, places[places >= 0]] = values[:, places >= 0]
        return rows


class Reader:
    """Reads the arguments of one call against a schema, which it does not change."""

    def __init__(self, schema: Schema, most_features: int, advice: str = "") -> None:
        self._schema, self._most, self._advice = schema, most_features, advice
        self.new: dict[Hashable, bool] = {}  # features met in this call, and if they are nominal
        self._unnamed = False  # if any row was an array

    def row(self, x: Any, argument: str = "x") -> Cells:
        """Read a dict, a pandas Series, or a flat array whose features are named 0, 1, 2..."""
        if isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.ndim == 1):
            names = self._positions(len(x), argument)
            values = x.tolist() if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
            x = dict(zip(names, values, strict=True))
        elif not isinstance(x, Mapping) and not nw.dependencies.is_pandas_series(x):
            raise TypeError(
                f"{argument} must be a dict of features or a flat array, not {shown(x)}"
            )
        self._check_size(len(x))
        known = self._schema.nominal
        cells: Cells = {}
        for name, value in x.items():
            nominal = known.get(name)
            if nominal is False and type(value) is float and abs(value) <= LARGEST:
                cells[name] = value
                continue
            if name is None:
                raise ValueError(f"{argument} has a value without a name; is the header too short?")
            cell = _values.cell(name, value, self.new.get(name) if nominal is None else nominal)
            if cell is not None:
                cells[name] = cell
                self._meet(name, isinstance(cell, str))
        return cells

    def table(self, X: Any, argument: str = "X") -> Table:
        """Read a data frame, a two-dimensional array, or a list of rows."""
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            return self._frame(frame, argument)
        if isinstance(X, np.ndarray) and X.ndim == 2:
            names = self._positions(X.shape[1], argument)
            if X.dtype.kind in "fiu" and self._are_numeric(names):
                values = np.ma.filled(X.astype(float, copy=False), np.nan)
                return self._numbers(names, np.asarray(values), argument)
        elif not isinstance(X, (list, tuple)):
            raise TypeError(
                f"{argument} must be an eager data frame, a dense 2-D array or a list of dicts, "
                f"not {type(X).__name__} {getattr(X, 'shape', '')}".rstrip()
            )
        return Table(each(self.row, X, argument))

    def _frame(self, frame: nw.DataFrame[Any], argument: str) -> Table:
        names: list[Any] = list(frame.columns)
        self._check_size(len(names))
        types = frame.schema.dtypes()
        if (
            names
            and self._are_numeric(names)
            and all(t.is_float() or t.is_integer() for t in types)
        ):
            if frame.implementation.is_pandas_like():
                values = frame.to_native().to_numpy(dtype=float, na_value=np.nan)
            else:
                values = np.asarray(frame.to_numpy(), float)
            return self._numbers(names, values, argument)
        columns = [frame.get_column(name).to_list() for name in names]
        for column, dtype in zip(columns, types, strict=True):
            if dtype in (nw.Categorical, nw.Enum):
                column[:] = [v if _values.is_gap(v) else _values.Category(v) for v in column]
        rows = [{n: c[i] for n, c in zip(names, columns, strict=True)} for i in range(len(frame))]
        return Table(each(self.row, rows, argument))

    def _numbers(self, names: list[Hashable], values: Floats, argument: str) -> Table:
        high, low = (f.reduce(values, None, initial=0.0) for f in (np.fmax, np.fmin))
        if max(high, -low) > LARGEST:
            i, j = np.argwhere(np.abs(values) > LARGEST)[0]
            each(lambda value: _values.cell(names[j], value, False), [values[i, j]], argument, i)
        for j, name in enumerate(names):
            if name not in self._schema and not all(v != v for v in values[:, j]):
                self._meet(name, False)
        return _NumericTable(names, values)

    def _are_numeric(self, names: list[Hashable]) -> bool:
        return not any(self._schema.nominal.get(name) or self.new.get(name) for name in names)

    def _positions(self, width: int, argument: str) -> list[Hashable]:
        self._check_size(width)
        self._unnamed, needed = True, 0
        for name in (*self._schema.numbers, *self._schema.categories, *self.new):
            if not isinstance(name, (int, np.integer)):
                raise ValueError(
                    f"{argument} has {width} unnamed values, but the model has a feature named "
                    f"{shown(name)}; pass dicts or a frame"
                )
            needed = max(needed, int(name) + 1)
        if width < needed:
            raise ValueError(
                f"{argument} has {width} unnamed values, and earlier rows had {needed}; "
                "pass arrays of one width, with NaN for a missing value"
            )
        return list(range(width))

    def warn_of_misfit(self, queries: Floats) -> None:
        """Warn if the features that queries lose look like a mistake, and not like news."""
        if not (self.new and queries.size):
            return
        if np.isnan(queries).all():
            first = shown(self._schema.columns[0][0])
            problem = f"has none of the model's features, such as {first}, so it counts as empty"
        elif self._unnamed:
            problem = "is an array with values in places that the model never saw; they are ignored"
        else:
            return
        warnings.warn(f"a query {problem}", stacklevel=4)

    def _meet(self, name: Hashable, nominal: bool) -> None:
        if name not in self._schema and name not in self.new:
            self.new[name] = nominal
            self._check_size(self._schema.n_features + len(self.new))

    def _check_size(self, count: int) -> None:
        if count > self._most:
            raise ValueError(f"{count:,} features pass the limit of {self._most:,}{self._advice}")


def query_reader(schema: Schema) -> Reader:
    """Return a reader for rows that are not learned from, whose unknown features cost nothing."""
    return Reader(schema, sys.maxsize)


def each(
    read: Callable[[Any], _T], items: Iterable[Any], argument: str, first: int = 0
) -> list[_T]:
    """Read every item, and name the row in an error."""
    results: list[_T] = []
    try:
        for item in items:
            results.append(read(item))
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"row {first + len(results)} of {argument}: {error}") from None
    return results


def sequence(values: Any, length: int, argument: str) -> Sequence[Any]:
    """Read an argument that has one value for each row."""
    series = nw.from_native(values, series_only=True, pass_through=True)
    if isinstance(series, nw.Series):
        values = series.to_list()
    elif getattr(values, "ndim", None) == 1 and hasattr(values, "tolist"):
        values = values.tolist()  # NumPy's arrays, and pandas' arrays and indexes
    elif isinstance(values, (KeysView, ValuesView)):
        values = list(values)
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


def same_length(**tables: Table) -> int:
    """Return the tables' common number of rows."""
    lengths = {name: len(table) for name, table in tables.items()}
    if len(set(lengths.values())) > 1:
        raise ValueError(f"the numbers of rows differ: {lengths}")
    return next(iter(lengths.values()))
