"""Comparing two values of one field. A comparison runs from 0 for the same to 1."""

import datetime
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._encoder.times import instant
from .._encoder.values import CATEGORY, NUMBER, TEXT, TEXT_MEASURES, TIME
from .._kernels.state import Floats
from .texts import compare_texts

Measures = dict[str, float]
Comparisons = dict[tuple[Hashable, str], float]  # by field and measure

_LONGEST_GAP = 1e9  # seconds, or some 30 years
_MEASURES = (*TEXT_MEASURES, "gap", "differs")
FLAGS = frozenset(["True", "False"])


def compare_numbers(a: float, b: float) -> Measures:
    """Compare two numbers by their relative gap, and by whether they differ at all."""
    if a == b:
        return {"gap": 0.0, "differs": 0.0}
    relative_gap = abs(a - b) / max(abs(a), abs(b))
    return {"gap": min(relative_gap, 1.0), "differs": 1.0}


def compare_times(a: datetime.datetime, b: datetime.datetime) -> Measures:
    """Compare two times by the logarithm of their gap, and by whether they differ at all."""
    seconds = abs(instant(a) - instant(b))
    gap = math.log1p(seconds) / math.log(_LONGEST_GAP)
    return {"gap": min(gap, 1.0), "differs": float(seconds > 0)}


def compare_categories(a: str, b: str) -> Measures:
    """Compare two categories. Flags are left to the metric, which has a column for each value."""
    if a in FLAGS and b in FLAGS:
        return {}
    return {"differs": float(a != b)}


COMPARE: dict[str, Callable[[Any, Any], Measures]] = {
    NUMBER: compare_numbers,
    TIME: compare_times,
    CATEGORY: compare_categories,
    TEXT: compare_texts,
}


def field_of(name: Any) -> Hashable:
    """Return the field that a feature or a comparison is of."""
    is_comparison = type(name) is tuple and len(name) == 2 and name[1] in _MEASURES
    return name[0] if is_comparison else name


def names_in(pairs: Sequence[Comparisons]) -> list[Hashable]:
    """Return the names of all the comparisons of some pairs, in the order that they came."""
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def as_matrix(names: Sequence[Hashable], pairs: Sequence[Any], count: int) -> Floats:
    """Return the comparisons of so many pairs, by name and then pair. There may be none."""
    if not names or not pairs:
        return np.full((len(names), count), np.nan)
    return np.array([[pair.get(name, np.nan) for pair in pairs] for name in names])
