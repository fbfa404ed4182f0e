"""The one door for input: dicts, frames and arrays are checked here, before anything changes."""

import functools
import math
import sys
from collections.abc import Hashable, Mapping
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from . import arguments, frames
from .columns import Cells
from .conversion import Converter
from .frames import MOST_TERMS, ArrayRow, FrameRow, SparseRow
from .mismatch import MismatchCheck, RecentValues
from .schema import Schema
from .tables import NumericTable, Table
from .values import NUMBER, from_columnar


class TooManyFeaturesError(ValueError):
    """The limit on features was passed."""


def check_size(count: int, most: int, advice: str) -> None:
    """Refuse more features than the limit."""
    if count > most:
        raise TooManyFeaturesError(f"{count:,} features pass the limit of {most:,}{advice}")


class Reader:
    """Reads the arguments of one call against a schema, which it does not change.

    Args:
        schema: The model's columns.
        held: Returns the values that a feature has lately had, one for each row that had it.
        limit: The most features that a row may have, unless they are terms, and what to tell a user
            who has more. None means queries, whose unknown features cost nothing, and whose values
            change no kind.
        is_search: Whether the queries are for nearest items, which needs a known feature in each.
    """

    def __init__(
        self,
        schema: Schema,
        held: RecentValues,
        limit: tuple[int, str] | None,
        is_search: bool = False,
    ) -> None:
        self._is_search = is_search
        most, advice = limit or (sys.maxsize, "")
        self._schema = schema
        self._recent_values = held
        self._will_learn = limit is not None
        self._most_features = most
        self._check_size = functools.partial(check_size, most=most, advice=advice)
        self._mismatch = MismatchCheck(schema, held)
        self._converter = Converter(schema, held, self._check_size, self._will_learn)

    def row(self, x: object, argument: str = "x") -> Cells:
        """Read a dict, a pandas Series, or a flat or sparse array whose features are 0, 1, 2..."""
        return self.rows({argument: x})[0]

    def rows(self, members: Mapping[str, object]) -> list[Cells]:
        """Read the rows of one constraint, by their arguments' names."""
        rows = [self._take_row(x, argument, place="") for argument, x in members.items()]
        self._finish()
        return rows

    def table(self, X: object, argument: str = "X") -> Table:
        """Read a data frame, a two-dimensional or sparse array, or a list of rows."""
        return self.tables({argument: X})[0]

    def tables(self, members: Mapping[str, object]) -> list[Table]:
        """Read some mini-batches. A feature has one kind in all of them."""
        numeric = [self._numeric_table(X, argument) for argument, X in members.items()]
        if None not in numeric:
            return cast(list[Table], numeric)
        tables = [self._take_table(X, argument) for argument, X in members.items()]
        self._finish()
        return tables

    def _finish(self) -> None:
        """Convert the values of the rows that were taken."""
        self._converter.finish()
        if self._is_search:
            for place, cells in self._converter.rows:
                self._mismatch.check_search(cells, place)
        if not self._will_learn and self._converter.rows:
            self._mismatch.check_query(self._converter.rows[-1].cells)

    # Single rows

    def _take_row(self, x: object, argument: str, place: str) -> Cells:
        """Return a copy of a row, whose values become cells by `_finish` at the latest."""
        given = x if type(x) is dict else self._as_mapping(x, argument)
        cells: Cells
        if self._is_sparse(given):
            cells = SparseRow(given)
            cells.width = frames.matrix_width_of(given)
        elif isinstance(given, (ArrayRow, FrameRow)):
            cells = type(given)(given)
        else:
            cells = dict(given)
        if None in cells:  # as `csv.DictReader` keeps the values beyond its header
            raise ValueError(f"{argument} has a value without a name; is the header too short?")
        self._converter.add(cells, place)
        return cells

    def _as_mapping(self, x: Any, argument: str) -> Mapping[Hashable, Any]:
        """Return a row of any form as its values by name."""
        x = from_columnar(x)
        if frames.is_matrix(x) and (x.ndim == 1 or x.shape[0] == 1):
            x = frames.matrix_rows(x)[0]
        if isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.ndim == 1):
            self._check_array(len(x), argument)
            if isinstance(x, np.ndarray) and x.dtype.kind == "f":
                x = x.tolist()  # Python's floats need no closer look
            return ArrayRow(enumerate(x))
        if isinstance(x, Mapping):
            width = frames.matrix_width_of(x)
            if width and not self._converter.rows:  # the first row speaks for its matrix
                self._mismatch.check_matrix(width, argument)
            return x
        if nw.dependencies.is_pandas_series(x):
            return FrameRow(x.items())
        raise TypeError(f"{argument} must be a dict of features or a flat array, not {shown(x)}")

    def _check_array(self, width: int, argument: str) -> None:
        """Refuse unnamed values that are too many, or too few."""
        if not self._schema.has_terms:
            self._check_size(width)
        taken = self._converter.rows
        follows_array = taken and type(taken[-1].cells) is ArrayRow
        previous_width = len(taken[-1].cells) if follows_array else 0
        self._mismatch.check_array(width, argument, previous_width, self._will_learn)

    def _is_sparse(self, x: Mapping[Hashable, Any]) -> bool:
        """Refuse a row that is too long, and tell whether its absent keys are surely zeros."""
        schema = self._schema
        size = len(x)
        is_long = size > self._most_features or (schema.has_terms and size > MOST_TERMS)
        if not is_long:
            return type(x) is SparseRow
        # A row that is too long for columns can only be read as terms.
        is_sparse = type(x) is SparseRow or schema.absent == "zero" or schema.has_terms
        if not is_sparse and not (schema.absent == "auto" and frames.looks_like_text(x)):
            self._check_size(size)
        if size > MOST_TERMS:
            raise ValueError(
                f"a row has {size:,} terms, which passes the limit of {MOST_TERMS:,}; split the "
                "text, or keep its most frequent terms"
            )
        return True

    # Mini-batches

    def _take_table(self, X: object, argument: str) -> Table:
        """Take a mini-batch row by row."""
        frame = frames.as_frame(X)
        rows = frames.rows_of(X, argument)
        if frame is not None and self._holds_terms(frame):
            gaps = dict.fromkeys(self._measurements() - set(frame.columns), math.nan)
            rows = [SparseRow(gaps | _without_zeros(row)) for row in rows]
        taken = []
        for i, x in enumerate(rows):
            place = f"row {i} of {argument}: "
            try:
                taken.append(self._take_row(x, argument, place))
            except (TypeError, ValueError) as error:
                raise arguments.placed(error, place) from None
        return Table(taken)

    def _measurements(self) -> set[Hashable]:
        """Return the numeric features that a frame of words cannot mean to be zero."""
        schema = self._schema
        if schema.absent == "zero":
            return set()
        measurements = set()
        for name in schema.numbers.keys() - schema.zero_set:
            recent = self._recent_values(name)
            if recent and np.median(np.abs(recent)) > 1:  # too large for a word's count
                measurements.add(name)
        return measurements

    def _holds_terms(self, frame: nw.DataFrame[Any]) -> bool:
        """Tell whether a frame is sparse, or a batch of text with a column for each word."""
        schema = self._schema
        if frames.is_sparse_frame(frame):
            return True
        if schema.absent == "missing":
            return False
        # Each batch of text brings new words, and lacks some of the earlier ones.
        names = frame.columns
        has_new_names = not all(name in schema for name in names)
        has_other_words = has_new_names and not schema.numbers.keys() <= set(names)
        if not (schema.has_terms or has_other_words or len(names) > self._most_features):
            return False

        numbers = frames.numbers_in(frame)
        if numbers is None:
            return False
        if schema.has_terms:
            return True
        is_mostly_zeros = 2 * int(np.count_nonzero(numbers)) <= numbers.size
        return is_mostly_zeros and (schema.absent == "zero" or frames.look_like_counts(numbers))

    def _numeric_table(self, X: object, argument: str) -> Table | None:
        """Read a frame or an array at once, if it and its features are all numbers."""
        names: list[Hashable]
        frame = frames.as_frame(X)
        if frame is not None and not self._holds_terms(frame):
            names = list(frame.columns)
            numbers = frames.numbers_in(frame)
        elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiu":
            self._check_array(X.shape[1], argument)
            names = list(range(X.shape[1]))
            numbers = _as_floats(X)
        else:
            return None
        schema = self._schema
        if numbers is None or schema.has_terms:
            return None

        self._check_size(len(names))
        kinds = {schema.declared.get(name) or schema.kinds.get(name, NUMBER) for name in names}
        if not kinds <= {NUMBER} or _largest_magnitude(numbers) > LARGEST:
            return None  # row by row, the values are converted, or refused with their place
        table = NumericTable(names, numbers, is_array=frame is None)
        if len(table) and self._is_search:
            self._mismatch.check_search(table.cells(0), place="")
        if len(table) and not self._will_learn:
            self._mismatch.check_query(table.cells(0))
        return table


def _without_zeros(row: Cells) -> Cells:
    return {
        name: value for name, value in row.items() if type(value) not in (int, float) or value != 0
    }


def _as_floats(X: NDArray[Any]) -> Floats:
    """Return a numeric array as a plain one of floats, with NaN where it is masked."""
    if type(X) is np.ndarray and X.dtype in (np.float32, np.float64):
        return X  # it may be large, so it is neither copied nor widened
    return np.asarray(np.ma.filled(X.astype(float), np.nan))


def _largest_magnitude(numbers: Floats) -> float:
    """Return the largest absolute value, without the copy that `np.abs` would make."""
    highest = float(np.fmax.reduce(numbers, None, initial=0.0))
    lowest = float(np.fmin.reduce(numbers, None, initial=0.0))
    return max(highest, -lowest)
