"""What a column is, and how stored rows follow a change of columns."""

import re
from collections.abc import Collection, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._kernels.state import Floats, Ints

# (name,) for a numeric feature, (name, category) for one value of a nominal feature, and
# (name, position, length) for one coordinate of a vector.
Column = tuple[Any, ...]
# A row that has been read: numbers, categories and vectors by name. NaN is a value that was given
# as missing, which is not the same as a key that was left out.
Cells = dict[Hashable, Any]


class Layout(NamedTuple):
    """A change of columns: those at `kept` stay, in order, and new ones follow them."""

    kept: Ints
    like: Ints  # for each new column, an old column of the same feature, or -1
    nominal: list[bool]  # for each new column
    codes: Floats  # for each new column, the number that its category was read as, or NaN
    zeroed: Ints  # the columns, after the change, in which stored gaps prove to be zeros

    @classmethod
    def between(
        cls,
        old: Sequence[Column],
        kept: Ints,
        new: Sequence[Column],
        zeroed: Collection[Hashable] = (),
    ) -> "Layout":
        """Describe keeping some of the `old` columns and adding `new`."""
        places = {column[0]: position for position, column in enumerate(old)}
        like = np.array([places.get(column[0], -1) for column in new], np.int64)
        codes = [
            _number(column[1]) if len(column) == 2 and j >= 0 and len(old[j]) == 1 else np.nan
            for column, j in zip(new, like.tolist(), strict=True)
        ]
        after = [*(old[position] for position in kept), *new] if zeroed else []
        zeros = np.array([j for j, column in enumerate(after) if column[0] in zeroed], np.int64)
        return cls(kept, like, [len(column) == 2 for column in new], np.array(codes), zeros)

    def rows(self, old: Floats) -> Floats:
        """Convert stored rows: a new category is 0 where its feature was present, else missing."""
        new, known = np.full((*old.shape[:-1], len(self.like)), np.nan), self.like >= 0
        source = old[..., self.like[known]]
        new[..., known] = 0 * source + (source == self.codes[known])
        rows = np.ascontiguousarray(np.concatenate([old[..., self.kept], new], axis=-1))
        rows[..., self.zeroed] = np.nan_to_num(rows[..., self.zeroed])
        return rows

    def values(self, old: Any, fill: Any) -> Any:
        """Convert an array whose last axis is the columns, and fill the new ones."""
        new = np.broadcast_to(np.asarray(fill, old.dtype), (*old.shape[:-1], len(self.like)))
        return np.ascontiguousarray(np.concatenate([old[..., self.kept], new], axis=-1))


def _number(category: str) -> float:
    try:
        return float(category)
    except ValueError:
        return np.nan


class Alignment(NamedTuple):
    """Where one model has the columns of another, or -1 where it has not."""

    places: Ints
    like: Ints  # any column of the same feature

    @classmethod
    def between(cls, own: Sequence[Column], wanted: Sequence[Column]) -> "Alignment":
        """Find each wanted column among a model's own."""
        places = {column: place for place, column in enumerate(own)}
        like = Layout.between(own, np.zeros(0, np.int64), wanted).like
        return cls(np.array([places.get(column, -1) for column in wanted], int), like)

    def rows(self, own: Floats) -> Floats:
        """Convert stored rows, as `Layout.rows` does."""
        return self.values(own, 0 * Alignment(self.like, self.like).values(own, np.nan))

    def values(self, own: Any, fill: Any) -> Any:
        """Convert an array whose last axis is the columns, and fill the unknown ones."""
        padded = np.concatenate([own, np.zeros((*own.shape[:-1], 1), own.dtype)], axis=-1)
        return np.where(self.places >= 0, padded[..., self.places], fill)


def column_name(column: Column) -> Hashable:
    """Return the name under which users see a column."""
    if len(column) == 1:
        return column[0]
    return f"{column[0]}={column[1]}" if len(column) == 2 else f"{column[0]}[{column[1]}]"


def natural_order(name: Hashable) -> tuple[Any, ...]:
    """Sort names of any types, with f2 before f10."""
    if isinstance(name, (int, np.integer)):
        return (0, int(name))
    parts = re.split(r"([0-9]{1,18})", name if isinstance(name, str) else repr(name))
    words = [int(part) if i % 2 else part for i, part in enumerate(parts)]
    return (1 if isinstance(name, str) else 2, words, str(name))


def is_given(value: Any) -> bool:
    """Tell whether a cell holds a value, and not a gap."""
    return not isinstance(value, float) or value == value


def is_number(value: Any) -> bool:
    """Tell whether a cell holds one number."""
    return isinstance(value, float) and value == value


def row_key(cells: Cells) -> frozenset[Any]:
    """Return what rows that are equal have in common. Gaps do not count."""
    return frozenset(
        (name, value.tobytes() if isinstance(value, np.ndarray) else value)
        for name, value in cells.items()
        if is_given(value)
    )
