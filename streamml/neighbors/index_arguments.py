"""Telling ids from rows, and one of either from many, in the arguments of an index."""

import itertools
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._encoder import arguments, frames
from ..learners.base import Learner
from .filters import Hit, checked_id, is_tuple_id


class _Index(Protocol):
    """The ids of an index, and its learner."""

    learner: Learner

    def __contains__(self, id: Any) -> bool: ...

    def __iter__(self) -> Iterator[Hashable]: ...


class Arguments(NamedTuple):
    """Reads arguments by the ids and the features that one index has."""

    of: _Index

    def is_id(self, item: Any) -> bool:
        """Tell whether an argument names an item. A tuple does only if that item is there."""
        if isinstance(item, tuple) and not isinstance(item, Hit):
            return all(isinstance(part, Hashable) for part in item) and item in self.of
        return isinstance(item, Hashable) and not frames.is_matrix(item)

    def is_one(self, X: Any) -> bool:
        """Tell whether an argument that could be a mini-batch is a single row, id or hit."""
        if isinstance(X, (Mapping, Hit, str, bytes)) or not hasattr(X, "__iter__"):
            return True
        if getattr(X, "ndim", 1) > 1 or isinstance(X, Iterator) or hasattr(X, "columns"):
            return False
        return is_tuple_id(X, self.of) or self._is_flat_row(X)

    def _is_flat_row(self, X: Any) -> bool:
        """Tell whether a flat collection holds the values of one row, and not ids or rows."""
        features = set(self.of.learner.feature_kinds())
        labels = X.index if nw.dependencies.is_pandas_series(X) else ()
        if any(isinstance(name, str) and name in features for name in labels):
            return True
        if not any(isinstance(value, (float, np.floating)) for value in X):
            return False
        if not all(value in self.of for value in X):
            return all(isinstance(value, (int, float, np.number)) for value in X)

        # Its floats all equal ids. If it is also as wide as a row, there is no telling.
        is_as_wide = features == set(range(len(X)))
        if is_as_wide and not isinstance(next(iter(self.of)), float):
            raise ValueError(f"{shown(X)} may be a row or ids; give ids as integers, or a 2-D row")
        return False

    def members(self, X: Any) -> list[Any] | None:
        """Return the ids and the rows in an argument, or None if it is a frame or a matrix."""
        if frames.as_frame(X) is not None or frames.is_matrix(X) or getattr(X, "ndim", 1) > 1:
            return None
        return [X] if self.is_one(X) else arguments.listed(X)

    def listed(self, X: Any, argument: str) -> list[Any]:
        """Return the ids and the rows in any argument."""
        members = self.members(X)
        return list(frames.rows_of(X, argument)) if members is None else members

    def crossed(self, query: Any, *others: Any) -> list[Any]:
        """Return a query beside every combination of the others' rows, as one list a member."""
        lists = [self.listed(X, "X") for X in others]
        combinations = list(itertools.product([query], *lists))
        return [[members[i] for members in combinations] for i in range(1 + len(others))]


def rereadable(X: Any) -> Any:
    """Return a mini-batch that can be gone through again, which an iterator cannot."""
    return list(X) if isinstance(X, Iterator) else X


def clicked_positions(page: list[Any], clicked: list[Any]) -> set[int]:
    """Return the positions of some ids or hits among those that were shown."""
    shown_ids = list(map(checked_id, page))
    clicked_ids = list(map(checked_id, clicked))
    for item_id in clicked_ids:
        if item_id not in shown_ids:
            raise ValueError(f"{shown(item_id)} was clicked, but not shown")
    return {i for i, item_id in enumerate(shown_ids) if item_id in clicked_ids}
