"""The one door for input: dicts, frames and arrays are checked here, before anything changes."""

import math
import sys
import warnings
from collections.abc import Callable, Hashable, Mapping
from typing import Any, cast

import narwhals.stable.v2 as nw
import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST, shown
from . import arguments, frames, values
from .columns import Cells, is_given, is_number
from .frames import MOST_TERMS, ArrayRow, SparseRow
from .schema import MOST_CATEGORIES, Schema
from .tables import NumericTable, Table
from .values import CATEGORY, GAP, NUMBER, TIME, VECTOR, Stray

Raw = tuple[str, Cells]  # where a row is in its call, for messages, and its values


class Reader:
    """Reads the arguments of one call against a schema, which it does not change.

    Args:
        schema: The model's columns.
        held: Returns the values that a feature has lately held, one for each row that had it.
        limit: The most features that a row may have, unless they are terms, and what to tell a user
            who has more. None means queries, whose unknown features cost nothing, and whose values
            change no kind.
    """

    def __init__(self, schema: Schema, held: Callable[[Hashable], list[Any]], limit: Any) -> None:
        self._schema, self._held, self._is_learned = schema, held, limit is not None
        self._limit = limit or (sys.maxsize, "")
        self._open: dict[Hashable, list[Raw]] = {}  # features whose values are yet to be converted
        self._rows: list[Raw] = []

    def row(self, x: Any, argument: str = "x") -> Cells:
        """Read a dict, a pandas Series, or a flat or sparse array whose features are 0, 1, 2..."""
        return self.rows({argument: x})[0]

    def rows(self, members: Mapping[str, Any]) -> list[Cells]:
        """Read the rows of one constraint, by their arguments' names."""
        found = [self._take(x, argument, "") for argument, x in members.items()]
        self._convert()
        return found

    def table(self, X: Any, argument: str = "X") -> Table:
        """Read a data frame, a two-dimensional or sparse array, or a list of rows."""
        return self.tables({argument: X})[0]

    def tables(self, members: Mapping[str, Any]) -> list[Table]:
        """Read some mini-batches. A feature has one kind in all of them."""
        found = [self._numeric(X, argument) for argument, X in members.items()]
        if None in found:
            found = [self._table(X, argument) for argument, X in members.items()]
            self._convert()
        return cast(list[Table], found)

    def _take(self, x: Any, argument: str, place: str) -> Cells:
        """Copy a row, and note the values that are not plainly fit as they are."""
        x = x if type(x) is dict else self._named(x, argument)
        schema, kind = self._schema, type(x) if type(x) is ArrayRow else dict
        cells: Cells = (SparseRow if self._is_sparse(x) else kind)(x)
        if type(x) is SparseRow:
            cells.width = x.width  # type: ignore[attr-defined]
        if None in cells:
            raise ValueError(f"{argument} has a value without a name; is the header too short?")
        for name, value in cells.items():
            is_plain = type(value) in (int, float) and abs(value) < 2**53
            is_term = schema.has_terms and name not in schema and name not in schema.declared
            if is_plain and (is_term or name in schema.numbers):
                cells[name] = float(value)
            else:
                self._open.setdefault(name, []).append((place, cells))
        self._rows.append((place, cells))
        return cells

    def _named(self, x: Any, argument: str) -> Any:
        if frames.is_matrix(x) and (x.ndim == 1 or x.shape[0] == 1):
            x = frames.matrix_rows(x)[0]
        if isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.ndim == 1):
            self._check_positions(len(x), argument)
            x = x.tolist() if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x
            return ArrayRow(enumerate(x))
        if not isinstance(x, Mapping) and not nw.dependencies.is_pandas_series(x):
            problem = f"must be a dict of features or a flat array, not {shown(x)}"
            raise TypeError(f"{argument} {problem}")
        if type(x) is SparseRow and x.width and not self._rows:
            self._check_width(x.width, argument)
        return x if isinstance(x, Mapping) else dict(x.items())

    def _is_sparse(self, x: Any) -> bool:
        """Refuse a row that is too long, and tell whether its absent keys are surely zeros."""
        schema, size = self._schema, len(x)
        if size <= self._limit[0] and (size <= MOST_TERMS or not schema.has_terms):
            return type(x) is SparseRow
        is_sparse = type(x) is SparseRow or schema.absent == "zero" or schema.has_terms
        if not is_sparse and not (schema.absent == "auto" and frames.looks_like_text(x)):
            check_size(size, *self._limit)
        if size > MOST_TERMS:
            raise ValueError(
                f"a row has {size:,} terms, which passes the limit of {MOST_TERMS:,}; split the "
                "text, or keep its most frequent terms"
            )
        return True

    def _convert(self) -> None:
        """Settle the kind of each feature that is open, and convert its values."""
        schema, pending, self._open = self._schema, self._open, {}
        for name, rows in pending.items():
            place = rows[0][0]
            try:
                kind = self._kind(name, [values.plain(cells[name]) for _, cells in rows])
                before = schema.kinds.get(name, NUMBER if schema.has_terms else kind)
                is_changed, kind = kind not in (before, None), kind or NUMBER
                rows = [row for row in self._rows if name in row[1]] if is_changed else rows
                spelling = [name] if name in schema.numbers else schema.merged, schema.without_none
                for place, cells in rows:  # noqa: B007 - an error names the place
                    cells[name] = values.read_cell(name, cells[name], kind, spelling)
                    self._check(name, cells[name], kind, rows[0][1][name])
            except (TypeError, ValueError) as error:
                raise arguments.placed(error, place) from None
        if not self._is_learned:
            self._warn_of_misfit(self._rows[-1][1] if self._rows else {})

    def _kind(self, name: Hashable, given: list[Any]) -> str | None:
        """Return a feature's kind, once it has had these values too."""
        schema = self._schema
        known = schema.declared.get(name) or schema.kinds.get(name)
        if name in schema.declared or name in schema.pinned or name in schema.wary:
            return known
        if known is None and any(type(value) is values.Category for value in given):
            return CATEGORY
        counts_flags = known == NUMBER if known else schema.absent == "zero" or schema.has_terms
        parsed = [values.parse(+v if counts_flags and type(v) is bool else v) for v in given]
        if known and (not self._is_learned or all(sort in (known, GAP) for sort, _ in parsed)):
            return known
        if known == NUMBER:  # the plain ones count too
            parsed += [(NUMBER, v) for _, cells in self._rows if is_number(v := cells.get(name))]
        held = [*self._held(name), *schema.strays.get(name, ())] if known else []
        return values.infer([*parsed, *map(values.parse, held)]) or known

    def _check(self, name: Hashable, cell: Any, kind: Any, first: Any) -> None:
        """Refuse a vector of another length, and a stray value in what is surely no code."""
        if isinstance(cell, np.ndarray):
            is_known = self._schema.kinds.get(name) == VECTOR
            is_known = is_known and (not self._is_learned or len(self._held(name)) > 1)
            model = self._schema.places[name] if is_known else first if np.ndim(first) else cell
            check_size(len(cell), *self._limit)
            if len(cell) != len(model):
                problem = f"is a vector of {len(cell)} numbers, but it has had {len(model)}"
                raise ValueError(f"feature {shown(name)} {problem}")
        elif type(cell) is Stray:
            held = self._held(name) if self._schema.kinds.get(name) == kind else []
            is_old, problem = len(held) >= tuning.JUDGED_AFTER, values.misfit(cell.text, kind)
            is_settled = is_old and (kind == TIME or any(v % 1 for v in held))
            if is_settled or name in self._schema.declared:
                raise ValueError(f"feature {shown(name)} {problem}")
            if not self._is_learned:
                self._warn_once(name, f"feature {shown(name)} of a query {problem}")

    def _table(self, X: Any, argument: str) -> Table:
        frame, rows = frames.as_frame(X), frames.rows_of(X, argument)
        if frame is not None and self._holds_terms(frame):
            gaps = dict.fromkeys(self._measurements() - set(frame.columns), math.nan)
            rows = [
                SparseRow(gaps | {n: v for n, v in row.items() if type(v) not in (int, float) or v})
                for row in rows
            ]
        found = []
        for i, x in enumerate(rows):
            try:
                found.append(self._take(x, argument, f"row {i} of {argument}: "))
            except (TypeError, ValueError) as error:
                raise arguments.placed(error, f"row {i} of {argument}: ") from None
        return Table(found)

    def _measurements(self) -> set[Hashable]:
        """Return the numeric features that a frame of words cannot mean to be zero."""
        schema = self._schema
        names = () if schema.absent == "zero" else schema.numbers.keys() - schema.zero_set
        return {name for name in names if np.median(np.abs(self._held(name) or 0)) > 1}

    def _holds_terms(self, frame: nw.DataFrame[Any]) -> bool:
        """Tell whether a frame is sparse, or a batch of text with a column for each word."""
        if frames.is_sparse_frame(frame.to_native()):
            return True
        schema, names = self._schema, frame.columns
        is_other = not all(name in schema for name in names) and schema.numbers.keys() - set(names)
        is_likely = is_other or schema.has_terms or len(names) > self._limit[0]
        numbers = frames.numbers_in(frame) if is_likely and schema.absent != "missing" else None
        if numbers is None or schema.has_terms:
            return numbers is not None
        is_sparse = schema.absent == "zero" or frames.look_like_counts(numbers)
        return is_sparse and 2 * int(np.count_nonzero(numbers)) <= numbers.size

    def _numeric(self, X: Any, argument: str) -> Table | None:
        """Read a frame or an array at once, if it and its features are all numbers."""
        schema, numbers = self._schema, None
        if (frame := frames.as_frame(X)) is not None and not self._holds_terms(frame):
            names, numbers = list[Any](frame.columns), frames.numbers_in(frame)
        elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "fiu":
            self._check_positions(X.shape[1], argument)
            is_plain = type(X) is np.ndarray and X.dtype in (np.float32, np.float64)
            names = list(range(X.shape[1]))
            numbers = X if is_plain else np.asarray(np.ma.filled(X.astype(float), np.nan))
        if numbers is None or schema.has_terms:
            return None
        check_size(len(names), *self._limit)
        high, low = (float(f.reduce(numbers, None, initial=0.0)) for f in (np.fmax, np.fmin))
        found = {schema.declared.get(name) or schema.kinds.get(name, NUMBER) for name in names}
        if max(high, -low) > LARGEST or found - {NUMBER}:
            return None
        table = NumericTable(names, numbers, isinstance(X, np.ndarray))
        if len(table) and not self._is_learned:
            self._warn_of_misfit(table.cells(0))
        return table

    def _check_names(self, width: int, argument: str) -> None:
        for name in self._schema.kinds:
            if not isinstance(name, (int, np.integer)):
                raise ValueError(
                    f"{argument} has {width} unnamed values, but the model has a feature named "
                    f"{shown(name)}; pass dicts or a frame"
                )

    def _check_positions(self, width: int, argument: str) -> None:
        """Refuse an array that lacks a position which most rows have had."""
        schema = self._schema
        check_size(0 if schema.has_terms else width, *self._limit)
        self._check_names(width, argument)
        beyond: list[Any] = [name for name in schema.kinds if cast(int, name) >= width]
        earlier = (len(cells) for _, cells in self._rows[-1:] if type(cells) is ArrayRow)
        half = max(len(self._held(0)) / 2, 1) if beyond else 0
        flags = schema.zero_set if schema.absent == "auto" and not schema.matrix_width else ()
        counts = ((np.count_nonzero if n in flags else len)(self._held(n)) for n in beyond)
        if any(count > half for count in counts) or max(earlier, default=0) > width:
            needed = max(beyond) + 1 if beyond else len(self._rows[-1][1])
            raise ValueError(
                f"{argument} has {width} unnamed values, and earlier rows had {needed}; "
                "pass arrays of one width, with NaN for a missing value"
            )

    def _check_width(self, width: int, argument: str) -> None:
        self._check_names(width, argument)
        if (known := self._schema.matrix_width) and width != known:
            message = f"{argument} is a sparse matrix of {width} columns, and the first had {known}"
            self._warn_once((width,), f"{message}; keep to one vectoriser")

    def _warn_of_misfit(self, query: Cells) -> None:
        """Warn if the features that a query loses look like a mistake, and not like news."""
        schema = self._schema
        unknown = [name for name, value in query.items() if name not in schema and is_given(value)]
        if schema.is_sparse or not unknown or not schema.columns:
            return
        lacking = [name for name in schema.kinds if name not in query]
        if len(lacking) == len(schema.kinds):
            if schema.absent != "auto" or all(len(self._held(name)) > 1 for name in lacking[:2]):
                problem = f"has none of the model's features, such as {shown(lacking[0])}"
                warnings.warn(f"a query {problem}, so it counts as empty", stacklevel=5)
        elif type(query) is ArrayRow:
            problem = "is an array with values in places that the model never saw"
            warnings.warn(f"a query {problem}; they are ignored", stacklevel=5)
        elif lacking and unknown[0] not in schema.asked_for:
            usual = max(len(self._held(name)) for name in schema.kinds if name in query)
            enough = max(usual, tuning.JUDGED_AFTER)
            if lost := [name for name in lacking if len(self._held(name)) >= enough]:
                problem = f"has the unknown feature {shown(unknown[0])}, and lacks {shown(lost[0])}"
                self._warn_once(unknown[0], f"a query {problem}; if it was renamed, name it back")

    def _warn_once(self, about: Hashable, message: str) -> None:
        told = self._schema.asked_for
        if about not in told and len(told) < MOST_CATEGORIES:
            told.add(about)
            warnings.warn(message, stacklevel=6)


class TooManyFeaturesError(ValueError):
    """The limit on features was passed."""


def check_size(count: int, most: int, advice: str) -> None:
    """Refuse more features than the limit."""
    if count > most:
        raise TooManyFeaturesError(f"{count:,} features pass the limit of {most:,}{advice}")
