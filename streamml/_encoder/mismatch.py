"""Noticing rows that are not meant for this model: other widths, and other or renamed features."""

import warnings
from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from .._base.checks import shown
from .._base.tuned import Tuned
from .columns import Cells, is_given
from .frames import ArrayRow
from .schema import Schema

# Returns the values that a feature has lately had, one for each sampled row that had it.
RecentValues = Callable[[Hashable], list[Any]]

# The rows that a feature must have been in, before a query that lacks it gets a warning; a guard.
ROWS_BEFORE_MISSED: Tuned[int] = 16
_MOST_WARNINGS = 64  # that are given once each; a bound on memory


class MismatchCheck:
    """Compares rows with the features that a model has had."""

    def __init__(self, schema: Schema, recent_values: RecentValues) -> None:
        self._schema = schema
        self._recent_values = recent_values

    def check_array(self, width: int, argument: str, previous_width: int) -> None:
        """Refuse an array that lacks a position which most rows, or the previous one, have had."""
        self._refuse_if_named(width, argument)
        positions = cast(list[int], list(self._schema.kinds))
        lacking = [position for position in positions if position >= width]
        if previous_width > width or any(map(self._is_usual, lacking)):
            needed = max(lacking) + 1 if lacking else previous_width
            raise ValueError(
                f"{argument} has {width} unnamed values, and earlier rows had {needed}; "
                "pass arrays of one width, with NaN for a missing value"
            )

    def _is_usual(self, position: int) -> bool:
        """Tell whether most of the recent rows have had a position."""
        schema = self._schema
        values = self._recent_values(position)
        # Where absence was only inferred to mean zero, a stored zero may be from a shorter array.
        are_zeros_inferred = schema.absent == "auto" and not schema.matrix_width
        if are_zeros_inferred and position in schema.zero_set:
            count = int(np.count_nonzero(values))
        else:
            count = len(values)
        return count > max(len(self._recent_values(0)) / 2, 1)

    def check_matrix(self, width: int, argument: str) -> None:
        """Warn of a sparse matrix whose width is not that of the first."""
        self._refuse_if_named(width, argument)
        first_width = self._schema.matrix_width
        if first_width and width != first_width:
            self.warn_once(
                (width,),  # in a tuple, since the width itself may be a feature's name
                f"{argument} is a sparse matrix of {width} columns, and the first had "
                f"{first_width}; keep to one vectoriser",
            )

    def _refuse_if_named(self, width: int, argument: str) -> None:
        """Refuse unnamed values, if the model's features have names."""
        for name in self._schema.kinds:
            if not isinstance(name, (int, np.integer)):
                raise ValueError(
                    f"{argument} has {width} unnamed values, but the model has a feature named "
                    f"{shown(name)}; pass dicts or a frame"
                )

    def check_query(self, query: Cells) -> None:
        """Warn if a query's unknown features look like a mistake, and not like new features."""
        schema = self._schema
        if schema.is_sparse or not schema.columns:
            return
        unknown = [name for name, value in query.items() if name not in schema and is_given(value)]
        if not unknown:
            return
        lacking = [name for name in schema.kinds if name not in query]
        if len(lacking) == len(schema.kinds):
            # Features that have come only once may yet prove to be words, which rows seldom share.
            have_recurred = all(len(self._recent_values(name)) > 1 for name in lacking[:2])
            if schema.absent != "auto" or have_recurred:
                problem = f"has none of the model's features, such as {shown(lacking[0])}"
                warnings.warn(f"a query {problem}, so it counts as empty", stacklevel=5)
        elif type(query) is ArrayRow:
            problem = "is an array with values in places that the model never saw"
            warnings.warn(f"a query {problem}; they are ignored", stacklevel=5)
        elif lacking and unknown[0] not in schema.asked_for:
            missed = self._missed(query, lacking)
            if missed:
                self.warn_once(
                    unknown[0],
                    f"a query has the unknown feature {shown(unknown[0])}, and lacks "
                    f"{shown(missed[0])}; if it was renamed, name it back",
                )

    def _missed(self, query: Cells, lacking: list[Hashable]) -> list[Hashable]:
        """Return the lacking features that have been as common as any that the query has."""
        counts = [len(self._recent_values(name)) for name in self._schema.kinds if name in query]
        enough = max(*counts, ROWS_BEFORE_MISSED)
        return [name for name in lacking if len(self._recent_values(name)) >= enough]

    def warn_once(self, subject: Hashable, message: str) -> None:
        """Give a warning, unless the model has given one on this subject."""
        subjects = self._schema.asked_for
        if subject not in subjects and len(subjects) < _MOST_WARNINGS:
            subjects.add(subject)
            warnings.warn(message, stacklevel=6)
