"""Noticing rows that are not meant for this model: other widths, and other or renamed features."""

from collections.abc import Callable, Hashable
from typing import Any, cast

import numpy as np

from .._base.checks import shown, warn
from .._base.tuned import Tuned
from .columns import Cells, is_given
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

    def check_array(self, width: int, argument: str, previous_width: int, will_learn: bool) -> None:
        """Refuse an array whose width is not that of the model's rows, or of the previous one."""
        self._refuse_if_named(width, argument)
        schema = self._schema
        positions = cast(list[int], list(schema.kinds))
        lacking = [position for position in positions if position >= width]
        widest = max(max(positions, default=-1) + 1, schema.array_width, schema.matrix_width)
        # The absent keys of dicts may have been zeros, so those do not show a sparse model's width.
        is_width_known = schema.matrix_width or not schema.is_sparse
        is_too_wide = is_width_known and 0 < widest < width
        if is_too_wide and will_learn:  # one earlier row may have been the wrong one
            is_too_wide = schema.has_terms or any(
                len(self._recent_values(j)) > 1 for j in positions
            )

        if is_too_wide:
            expected = widest
        elif any(map(self._is_usual, lacking)):
            expected = max(lacking) + 1
        else:
            expected = previous_width or width
        if width != expected:
            raise ValueError(
                f"{argument} has {width} unnamed values, and earlier rows had {expected}; "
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
        """Refuse a sparse matrix whose width is not that of the first."""
        self._refuse_if_named(width, argument)
        first_width = self._schema.matrix_width
        if first_width and width != first_width:
            raise ValueError(
                f"{argument} is a sparse matrix of {width} columns, and the first had "
                f"{first_width}; keep to one vectoriser"
            )

    def _refuse_if_named(self, width: int, argument: str) -> None:
        """Refuse unnamed values, if the model's features have names."""
        for name in self._schema.kinds:
            if not isinstance(name, (int, np.integer)):
                raise ValueError(
                    f"{argument} has {width} unnamed values, but the model has a feature named "
                    f"{shown(name)}; pass dicts or a frame"
                )

    def check_search(self, query: Cells, place: str) -> None:
        """Refuse a search whose values are all of unknown features. New words are no mistake."""
        schema = self._schema
        if schema.is_sparse or not schema.columns:
            return
        given = [name for name, value in query.items() if is_given(value)]
        if given and not any(name in schema for name in given):
            raise ValueError(
                f"{place}a query has the features {shown(given)}, and the items have none of them: "
                f"theirs are {shown(list(schema.kinds))}"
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
                warn(f"a query {problem}, so it counts as empty")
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
            warn(message)
