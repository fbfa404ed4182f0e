"""Recognising a row that is to be erased, and the names that only it has brought."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.state import Floats
from . import lifting
from .columns import Cells, is_given
from .events import Document
from .schema import Schema, is_comparison


class Erasure(NamedTuple):
    """A row that is to be erased, as it was read and as it is encoded."""

    cells: Cells
    vector: Floats
    document: Document
    is_compared: NDArray[np.bool_]  # by column; those that follow from others are not

    def matches(self, rows: Floats) -> NDArray[np.bool_]:
        """Tell which vectors are the row's. A gap equals a gap."""
        is_same = (rows == self.vector) | (np.isnan(rows) & np.isnan(self.vector))
        return np.asarray(is_same[..., self.is_compared].all(axis=-1))


class Remaining(NamedTuple):
    """The rows that are still kept after an erasure."""

    vectors: Sequence[Floats]
    item_uses: Callable[[int], bool] | None = None  # whether any item of an index uses a column


def recognise(schema: Schema, cells: Cells) -> Erasure | None:
    """Encode a row, unless it has a value that no learned row can have had."""
    for column in schema.unknown(cells):
        name = column[0]
        may_have_passed = len(column) == 2 and name in schema.wary  # a category without a column
        if is_given(cells[name]) and not may_have_passed:
            return None
    vector = np.array(schema.vector(cells), float)
    # A matcher's comparisons of texts depend on the other row of a pair.
    is_of_pair = np.array([is_comparison(column[0]) for column in schema.columns], bool)
    return Erasure(cells, vector, schema.terms(cells), lifting.is_own_column(schema) & ~is_of_pair)


def unused_columns(
    schema: Schema, erasure: Erasure, remaining: Remaining, has_items: bool
) -> list[int]:
    """Return the columns of the row's categories and features that no other row has."""
    unused = []
    for name in erasure.cells.keys() & schema.kinds.keys():
        places = schema.places[name]
        if name in schema.categories or name in schema.zero_set:
            places = [place for place in places if np.nan_to_num(erasure.vector[place])]
            is_used = _has_nonzero(remaining, places)
        else:
            is_used = has_items or _has_value(remaining, places)
        if not is_used:
            unused += places
    return unused


def _has_nonzero(remaining: Remaining, places: list[int]) -> bool:
    if any(np.nan_to_num(rows[..., places]).any() for rows in remaining.vectors):
        return True
    return remaining.item_uses is not None and any(map(remaining.item_uses, places))


def _has_value(remaining: Remaining, places: list[int]) -> bool:
    return not all(np.isnan(rows[..., places]).all() for rows in remaining.vectors)


def drop_noted_values(schema: Schema, cells: Cells) -> None:
    """Take a row's values out of the categories that wait for a column, and out of the strays."""
    waiting = [
        (name, category)
        for name, category in schema.waiting
        if not np.all(cells.get(name) == category)
    ]
    strays = {}
    for name, texts in schema.strays.items():
        own_text = getattr(cells.get(name), "text", None)
        strays[name] = [text for text in texts if text != own_text]
    schema.update(waiting=waiting, strays=strays)
