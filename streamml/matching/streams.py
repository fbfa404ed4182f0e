"""Making pairs and triplets from a labelled stream."""

import collections
import copy
import numbers
import random
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .._base import checks
from .._encoder import arguments
from .._encoder.values import is_blank

# Bounds on memory.
_ROWS_PER_LABEL = 200
_MOST_ROWS = 10_000
_NUMBERS_DRAWN = 5  # earlier rows, of which those with the nearest and the farthest target are used
_REGRESSION = "Regression"  # the `task` of such a River data set, whose module is slow to import

Sample = tuple[dict[str, Any], bool]


class _Draw(NamedTuple):
    """A row, two earlier ones, and the toss of a coin."""

    row: Any
    alike: Any
    unlike: Any
    heads: bool


class _EarlierRows:
    """The latest rows of each label, so that rare and long-gone classes stay at hand."""

    def __init__(self, generator: random.Random) -> None:
        self._random = generator
        self._rows: dict[Hashable, collections.deque[Any]] = {}
        self._labels: list[Any] = []  # the keys of `_rows`, to draw from
        self._count = 0

    def add(self, row: Any, label: Hashable) -> None:
        """Keep a row. If there is no room, the rows of a random label go."""
        if self._count >= _MOST_ROWS:
            place = self._random.randrange(len(self._labels))
            self._count -= len(self._rows.pop(self._labels.pop(place)))
        if label not in self._rows:
            self._rows[label] = collections.deque(maxlen=_ROWS_PER_LABEL)
            self._labels.append(label)
        rows = self._rows[label]
        if len(rows) < _ROWS_PER_LABEL:
            self._count += 1
        rows.append(row)

    def _row_of(self, label: Hashable) -> Any:
        return copy.copy(self._random.choice(self._rows[label]))

    def by_class(self, label: Hashable) -> tuple[Any, Any] | None:
        """Draw a row of this class and one of another, if there are both."""
        if label not in self._rows or len(self._labels) < 2:
            return None
        other = label
        while other == label:
            other = self._random.choice(self._labels)
        return self._row_of(label), self._row_of(other)

    def by_number(self, target: float) -> tuple[Any, Any] | None:
        """Draw a row whose target is near this one, and one whose target is far from it."""
        drawn = self._random.sample(self._labels, min(_NUMBERS_DRAWN, len(self._labels)))
        amounts: list[Any] = [other for other in drawn if isinstance(other, numbers.Real)]
        gaps = {other: abs(other - target) for other in amounts}
        if len(set(gaps.values())) < 2:
            return None
        nearest = min(gaps, key=gaps.__getitem__)
        farthest = max(gaps, key=gaps.__getitem__)
        return self._row_of(nearest), self._row_of(farthest)


def _is_fraction(label: object) -> bool:
    return isinstance(label, numbers.Real) and bool(label % 1)


def _draws(dataset: Iterable[Any], generator: random.Random) -> Iterator[_Draw]:
    earlier = _EarlierRows(generator)
    are_amounts = getattr(dataset, "task", None) == _REGRESSION
    for row, y, *_ in dataset:
        if is_blank(y):
            continue
        label: Any = frozenset(y.items()) if isinstance(y, Mapping) else arguments.label(y)
        are_amounts = are_amounts or _is_fraction(label)
        if are_amounts and isinstance(label, numbers.Real):
            found = earlier.by_number(float(label))
        else:
            found = earlier.by_class(label)
        earlier.add(copy.copy(row), label)  # the caller may change or reuse its rows
        if found is not None:
            yield _Draw(row, *found, heads=generator.random() < 0.5)


def _generator(seed: int | None) -> random.Random:
    checks.integer("seed", seed, 0, or_none=True)
    return random.Random(None if seed is None else int(seed))


def _pair(draw: _Draw) -> Sample:
    return {"a": draw.row, "b": draw.alike if draw.heads else draw.unlike}, draw.heads


def _triplet(draw: _Draw) -> Sample:
    if draw.heads:
        return {"anchor": draw.row, "a": draw.alike, "b": draw.unlike}, True
    return {"anchor": draw.row, "a": draw.unlike, "b": draw.alike}, False


def iter_pairs(dataset: Iterable[Any], *, seed: int | None = None) -> Iterator[Sample]:
    """Turn a labelled stream into samples `{"a": row, "b": row}` for a `PairClassifier`.

    Each row is `a` once. Half of the time `b` is an earlier row of its class, and the label is
    True. Else it is of another class. The rows are drawn as in `iter_triplets`.

    Args:
        dataset: A River data set, or any iterable of (row, label).
        seed: The same seed gives the same stream.

    Examples:
        >>> import streamml as sm
        >>> animals = [({"legs": 4}, "dog"), ({"legs": 2}, "hen"), ({"legs": 3}, "dog")]
        >>> list(sm.iter_pairs(animals, seed=0))
        [({'a': {'legs': 3}, 'b': {'legs': 4}}, True)]
    """
    return map(_pair, _draws(dataset, _generator(seed)))


def iter_triplets(dataset: Iterable[Any], *, seed: int | None = None) -> Iterator[Sample]:
    """Turn a labelled stream into samples `{"anchor": row, "a": row, "b": row}`.

    Each row is the anchor once, beside an earlier row of its class and one of another. Half of the
    time the first is `a`, and the label is True. A row gives no sample until there are both, or if
    it has no label. At most 10,000 earlier rows are kept, and 200 of a class.

    Targets are amounts in a regression data set, or once one is a fraction. Then the two rows are
    those with the nearest and the farthest of five earlier targets.

    Args:
        dataset: A River data set, or any iterable of (row, label).
        seed: The same seed gives the same stream.

    Examples:
        >>> import streamml as sm
        >>> animals = [({"legs": 4}, "dog"), ({"legs": 2}, "hen"), ({"legs": 3}, "dog")]
        >>> list(sm.iter_triplets(animals, seed=0))
        [({'anchor': {'legs': 3}, 'a': {'legs': 4}, 'b': {'legs': 2}}, True)]
    """
    return map(_triplet, _draws(dataset, _generator(seed)))
