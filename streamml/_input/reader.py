"""The one door for input: dicts, frames and arrays are checked here, before anything changes."""

import collections
import math
import warnings
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from . import frames, sparse
from . import values as _values
from .arguments import each
from .columns import Cells, is_number
from .schema import Schema
from .sparse import MOST_TERMS, SparseRow, is_count
from .tables import NumericTable, Table


class Reader:
    """Reads the arguments of one call against a schema, which it does not change.

    Args:
        schema: The model's columns.
        most_features: The most that a row may have, unless they are terms.
        advice: What to tell a user who has more.
        stored_values: Returns the values that a numeric feature is known to have held.
    """

    def __init__(
        self,
        schema: Schema,
        most_features: int,
        advice: str = "",
        stored_values: Callable[[Hashable], Floats] = lambda name: np.zeros(0),
    ) -> None:
        self._schema, self._most, self._advice = schema, most_features, advice
        self._stored_values = stored_values
        # What this call has found features to be: nominal or not, and a vector's length.
        self._nominal: dict[Hashable, bool] = {}
        self._lengths: dict[Hashable, int] = {}
        # The rows in which a feature is a whole number in text; None once it is a measurement.
        self._spelled: dict[Hashable, list[Cells] | None] = {}
        self._words: dict[Hashable, str] = {}  # the word that made a new feature nominal
        self._is_batch = self._unnamed = False
        self._last: Cells = {}

    def row(self, x: Any, argument: str = "x") -> Cells:
        """Read a dict, a pandas Series, or a flat or sparse array whose features are 0, 1, 2..."""
        if not isinstance(x, dict):
            x = self._named(x, argument)
        schema = self._schema
        cells: Cells = SparseRow() if self._is_sparse(x) else {}
        known, takes_terms = schema.nominal, schema.has_terms and not schema.vectors
        for name, value in x.items():
            nominal = known.get(name)
            if nominal is False and type(value) is float and abs(value) <= LARGEST:
                cells[name] = value
            elif name is None:
                raise ValueError(f"{argument} has a value without a name; is the header too short?")
            elif (
                takes_terms
                and nominal is None
                and type(value) in (int, float)
                and 0 < abs(value) < 2**53
                and name not in self._nominal
            ):
                cells[name] = float(value)
            else:
                cells[name] = self._cell(name, value, self._nominal.get(name, nominal), cells)
        self._last = cells
        return cells

    def _named(self, x: Any, argument: str) -> Any:
        if sparse.is_matrix(x) and (x.ndim == 1 or x.shape[0] == 1):
            self._check_positions(x.shape[-1], argument)
            return sparse.matrix_rows(x)[0]
        if isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.ndim == 1):
            names = self._positions(len(x), argument)
            values = x.tolist() if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
            return dict(zip(names, values, strict=True))
        if not isinstance(x, Mapping) and not nw.dependencies.is_pandas_series(x):
            raise TypeError(
                f"{argument} must be a dict of features or a flat array, not {shown(x)}"
            )
        return x

    def _is_sparse(self, x: Any) -> bool:
        """Refuse a row that is too long, and tell whether its absent keys are surely zeros."""
        schema, size = self._schema, len(x)
        if size <= self._most and (size <= MOST_TERMS or not schema.has_terms):
            return type(x) is SparseRow
        is_sparse = type(x) is SparseRow or schema.absent == "zero" or schema.has_terms
        if not is_sparse and schema.absent == "auto" and type(x) in (dict, collections.Counter):
            is_sparse = sparse.looks_like_text(x)
        if not is_sparse:
            self._check_size(size)
        if size > MOST_TERMS:
            raise ValueError(
                f"a row has {size:,} terms, which passes the limit of {MOST_TERMS:,}; split the "
                "text, or keep its most frequent terms"
            )
        return True

    def _cell(self, name: Hashable, value: Any, nominal: bool | None, cells: Cells) -> Any:
        """Read one value of the row `cells`. `nominal` says what its feature has held, if known."""
        schema = self._schema
        span = schema.vectors.get(name)
        length = self._lengths.get(name) if span is None else span.stop - span.start
        if length or (nominal is None and _values.is_vector(value)):
            if _values.is_missing(value):
                return math.nan
            vector = _values.vector(name, value, length)
            self._lengths[name] = len(vector)
            self._check_size(len(vector))
            return vector
        if nominal is None and schema.absent == "zero" and isinstance(value, (bool, np.bool_)):
            nominal = False
        is_text = isinstance(value, str)
        if nominal is False and is_text and self._proves_nominal(name, value):
            nominal = self._nominal[name] = True
        cell = _values.cell(name, value, nominal)
        if cell is None:
            return math.nan
        if nominal is None:
            self._nominal[name] = isinstance(cell, str)
            if type(value) is str and isinstance(cell, str) and _values.is_word(cell):
                self._words[name] = cell
        if isinstance(cell, str):
            if self._is_batch and name in self._words and _values.is_fraction(cell):
                raise ValueError(
                    f"feature {shown(name)} has held both {shown(self._words[name])} and "
                    f"{shown(value)}; correct the value, or list the feature in nominal="
                )
            return _values.merged_code(cell) if schema.merges_codes else cell.replace("\xa0", " ")
        if name in schema.numbers and name not in schema.text_widths:
            return cell
        rows = self._spelled.setdefault(name, [])
        if rows is None or not (is_text and cell.is_integer()):
            self._spelled[name] = None
            return cell
        spelled = _values.Spelled(cell)
        spelled.text = value.strip()
        rows.append(cells)
        return spelled

    def _proves_nominal(self, name: Hashable, text: str) -> bool:
        """Tell whether text is a word in a feature whose numbers could all be codes.

        If so, this call's earlier rows take their spellings as categories.
        """
        rows = self._spelled.get(name, [])
        is_new = name not in self._schema.numbers
        if rows is None or not (is_new or name in self._schema.text_widths):
            return False
        if not _values.is_word(text) or not isinstance(word := _values.cell(name, text, None), str):
            return False
        if not is_new and (self._stored_values(name) % 1).any():
            return False
        for cells in rows:
            cells[name] = cells[name].text
        self._words[name] = word
        return True

    def table(self, X: Any, argument: str = "X") -> Table:
        """Read a data frame, a two-dimensional or sparse array, or a list of rows."""
        self._is_batch = True
        frame = nw.from_native(X, eager_only=True, pass_through=True)
        if isinstance(frame, nw.DataFrame):
            if sparse.is_sparse_frame(X):
                return self._sparse_table(sparse.frame_rows(X), frame.columns, argument)
            if (table := self._numeric_frame(frame, argument)) is not None:
                return table
        elif sparse.is_matrix(X) and X.ndim == 2:
            self._check_positions(X.shape[1], argument)
        elif isinstance(X, np.ndarray) and X.ndim == 2:
            names = self._positions(X.shape[1], argument)
            if X.dtype.kind in "fiu" and self._are_numeric(names):
                is_plain = type(X) is np.ndarray and X.dtype in (np.float32, np.float64)
                values = X if is_plain else np.asarray(np.ma.filled(X.astype(float), np.nan))
                return self._numbers(names, values, argument)
        return Table(each(self.row, frames.rows_of(X, argument), argument))

    def _numeric_frame(self, frame: nw.DataFrame[Any], argument: str) -> Table | None:
        """Read a frame at once, if all its columns are numbers."""
        names: list[Any] = list(frame.columns)
        if not (names and all(t.is_float() or t.is_integer() for t in frame.schema.dtypes())):
            return None
        if frame.implementation.is_pandas_like():
            values = frame.to_native().to_numpy(dtype=float, na_value=np.nan)
        else:
            values = np.asarray(frame.to_numpy(), float)
        if self._holds_terms(names, values):
            rows = ({names[j]: row[j] for j in np.flatnonzero(row)} for row in values)
            return self._sparse_table(rows, names, argument)
        self._check_size(len(names))
        return self._numbers(names, values, argument) if self._are_numeric(names) else None

    def _sparse_table(self, rows: Iterable[Cells], names: Iterable[Any], argument: str) -> Table:
        """Read the non-zeros of a frame. A measurement that it has no column for is missing."""
        schema, gaps = self._schema, {}
        if schema.absent != "zero":
            for name in schema.numbers.keys() - schema.zero_set - set(names):
                held = self._stored_values(name)
                if len(held) and (np.median(held) > 1 or not all(map(is_count, held[held != 0]))):
                    gaps[name] = math.nan
        return Table(each(self.row, (SparseRow(gaps | row) for row in rows), argument))

    def _holds_terms(self, names: list[Hashable], values: Floats) -> bool:
        """Tell whether a dense frame is a batch of text, with a column for each of its words."""
        schema = self._schema
        if schema.has_terms or schema.absent == "missing":
            return schema.has_terms
        is_other = not all(name in schema for name in names) and schema.numbers.keys() - set(names)
        return (
            bool(is_other or len(names) > self._most)
            and 2 * int(np.count_nonzero(values)) <= values.size
            and (schema.absent == "zero" or sparse.look_like_counts(r[r != 0] for r in values))
        )

    def _numbers(self, names: list[Hashable], values: Floats, argument: str) -> Table:
        high, low = (float(f.reduce(values, None, initial=0.0)) for f in (np.fmax, np.fmin))
        if max(high, -low) > LARGEST:
            i, j = np.argwhere(np.abs(values.astype(float)) > LARGEST)[0]
            each(lambda value: _values.cell(names[j], value, False), [values[i, j]], argument, i)
        for j, name in enumerate(names):
            if name not in self._schema and not all(v != v for v in values[:, j]):
                self._nominal[name], self._spelled[name] = False, None
        return NumericTable(names, values)

    def _are_numeric(self, names: list[Hashable]) -> bool:
        schema = self._schema
        return not schema.has_terms and not any(
            schema.nominal.get(name) or self._nominal.get(name) or name in schema.vectors
            for name in names
        )

    def _positions(self, width: int, argument: str) -> list[Hashable]:
        self._check_size(0 if self._schema.has_terms else width)
        self._check_positions(width, argument)
        return list(range(width))

    def _check_positions(self, width: int, argument: str) -> None:
        self._unnamed, needed, schema = True, 0, self._schema
        for name in (*schema.numbers, *schema.categories, *schema.vectors, *self._nominal):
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

    def warn_of_misfit(self, queries: Floats) -> None:
        """Warn if the features that queries lose look like a mistake, and not like news."""
        schema = self._schema
        if schema.is_sparse or not queries.size:
            return
        if all(name in schema for name in (*self._nominal, *self._lengths)):
            return
        if np.isnan(queries).all():
            numbers = [value for value in self._last.values() if is_number(value)]
            if schema.absent == "auto" and sparse.look_like_counts([numbers]):
                return
            first = shown(schema.columns[0][0])
            problem = f"has none of the model's features, such as {first}, so it counts as empty"
        elif self._unnamed:
            problem = "is an array with values in places that the model never saw; they are ignored"
        else:
            return
        warnings.warn(f"a query {problem}", stacklevel=4)

    def _check_size(self, count: int) -> None:
        check_size(count, self._most, self._advice)


class TooManyFeaturesError(ValueError):
    """The limit on features was passed."""


def check_size(count: int, most: int, advice: str) -> None:
    """Refuse more features than the limit."""
    if count > most:
        raise TooManyFeaturesError(f"{count:,} features pass the limit of {most:,}{advice}")
