"""Reading one value: what it spells, what kind its feature is, and the cell that it becomes.

A *gap* is a missing value. A *cell* is a value that has been read: a float, a category as text, a
`datetime` or an array, with NaN for a gap.
"""

import collections
import datetime
import decimal
import enum
import functools
import math
import numbers
import re
import unicodedata
from collections.abc import Container, Hashable, Iterable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import notation, times

# The kinds of feature.
NUMBER = "number"
CATEGORY = "category"
TIME = "time"
TEXT = "text"
VECTOR = "vector"
# What else a value may spell. An unclear one, such as "1,5" or "3/4/2024", is not safe to read.
GAP = "gap"
UNCLEAR = "unclear"

# The share of a feature's distinct values that must be of one kind to decide it; a definition.
KIND_MAJORITY: Tuned[float] = 0.8

LONGEST_TEXT = 1000
EXACT_INTEGERS = 2**53  # below this, a float holds every whole number
TEXT_MEASURES = ("trigrams", "tokens", "containment", "jaro_winkler", "codes", "longest_code")
BOOLEANS = {"true": "True", "false": "False"}
WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d]|[°/²³]){1,7}")  # such as "12 km/h"

_GAPS = frozenset(["", "?", "n/a", "#n/a", "<na>", "nan", "nat", "null"])
GAP_WORDS = frozenset(["na", "none"])
# These are gaps too, except among categories, where "NA" may be North America.
_OTHER_GAPS = GAP_WORDS | {"-", "--", "---", "\u2013", "\u2014", "\u2212", ".", "..", "\\n"}
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9]\d*)\.0")  # as pandas writes codes in a column with gaps

# What a value spells (a kind, GAP or UNCLEAR) and its meaning. That of an unclear value is what is
# wrong with it, or None if its type is unknown.
Parsed = tuple[str, Any]


class Category(str):
    """A value that is nominal whatever it looks like, such as a cell of a categorical column."""


class Stray(float):
    """The gap that is read for a value of the wrong kind, such as a word among numbers.

    It keeps that value's `text`, since enough such values change the feature's kind.
    """

    text: str


class Spelling(NamedTuple):
    """The features whose categories are read in a special way."""

    merged: Container[Hashable] = ()  # they were numbers, so "007" and "7" are one category
    without_none: Container[Hashable] = ()  # "None" and "NA" are gaps in them


_AS_WRITTEN = Spelling()


def is_gap(value: object) -> bool:
    """Tell whether a value that is not text stands for a missing one."""
    if isinstance(value, (float, np.floating, np.datetime64, np.timedelta64)):
        return bool(value != value)
    if isinstance(value, (str, int)):
        return False
    if value is None or value is np.ma.masked:
        return True
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    pandas = nw.dependencies.get_pandas()
    return pandas is not None and (value is pandas.NA or value is pandas.NaT)


def is_blank(value: object) -> bool:
    """Tell whether a value of any type stands for a missing category."""
    if isinstance(value, str):
        return value.strip().lower() in _GAPS
    return is_gap(value)


def is_missing(value: object) -> bool:
    """Tell whether a value of any type stands for a missing number."""
    return is_blank(value) or (isinstance(value, str) and value.strip().lower() in _OTHER_GAPS)


def n_axes(value: object) -> int:
    """Return the number of axes of an array or a tensor, and 0 for anything else."""
    return getattr(value, "ndim", 0)  # the libraries share this name, and no base class


def is_vector(value: object) -> bool:
    """Tell whether a value is a sequence, and so meant as a vector."""
    return isinstance(value, (list, tuple)) or n_axes(value) > 0


def as_float(value: object) -> float | None:
    """Read a number, or text that spells one; return None for anything else."""
    if not isinstance(value, (str, numbers.Real, decimal.Decimal, np.bool_)):
        return None
    if isinstance(value, str) and "_" in value:  # Python would read the code "1_2" as 12
        return None
    if isinstance(value, np.timedelta64):  # which NumPy counts among the integers
        return None
    try:
        return float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        return None


def plain(value: object) -> object:
    """Return bytes as text, and the name of an enum or of a pandas interval as a category."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, enum.Enum):
        return Category(value.name)
    if isinstance(value, (str, float, int)):
        return value
    pandas = nw.dependencies.get_pandas()
    if pandas is not None and isinstance(value, pandas.Interval):
        return Category(value)
    return value


def parse(value: object) -> Parsed:
    """Return what a `plain` value spells, and its meaning."""
    if isinstance(value, str):
        return _parse_text(value.strip(), type(value) is Category)
    if is_gap(value):
        return GAP, None
    if isinstance(value, (bool, np.bool_)):
        return CATEGORY, str(bool(value))
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return NUMBER, float(value / np.timedelta64(1, "s"))
    if isinstance(value, (datetime.date, np.datetime64)):
        return TIME, times.moment(value)
    if (number := as_float(value)) is not None:
        return NUMBER, number
    if isinstance(value, datetime.time):
        return UNCLEAR, "a time without a date; combine it with its date, or give the hour"
    if is_vector(value):
        return VECTOR, value
    return UNCLEAR, None


@functools.lru_cache(maxsize=1024)
def _parse_text(text: str, is_category: bool) -> Parsed:
    if text.lower() in _GAPS:
        return GAP, None
    if is_category or len(text) > LONGEST_TEXT:
        return CATEGORY, category(text)
    if text.lower() in _OTHER_GAPS:
        return GAP, None
    if (number := as_float(text)) is not None:
        return (GAP, None) if math.isnan(number) else (NUMBER, number)

    normalised = notation.normalised(text)
    if (amount := notation.read_amount(normalised)) is not None:
        return NUMBER, amount
    if (time := notation.read_time(normalised)) is not None:
        return TIME, time
    if (problem := notation.problem_with(normalised)) is not None:
        return UNCLEAR, problem
    return CATEGORY, category(text)


def category(value: object) -> str:
    """Spell a category. Text keeps its spelling, so "007" is not "7".

    The numbers 2 and 2.0 agree with "2" and "2.0", as do True and "true", and both forms of é.
    """
    if isinstance(value, (bool, np.bool_)):
        return str(bool(value))
    number = None if isinstance(value, str) else as_float(value)
    if number is not None and abs(number) < EXACT_INTEGERS:
        return str(int(number)) if number.is_integer() else repr(number)
    text = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")
    if _WHOLE_FLOAT.fullmatch(text):
        return text.removesuffix(".0")
    return BOOLEANS.get(text.lower(), text)


def declared(value: object) -> object:
    """Mark a value of a categorical column as a category, unless it is a gap."""
    return value if is_gap(value) else Category(category(value))


def kind_of(cell: object) -> str:
    """Return the kind of a cell that is no gap."""
    if isinstance(cell, float):
        return NUMBER
    if isinstance(cell, str):
        return CATEGORY
    if isinstance(cell, np.ndarray):
        return VECTOR
    return TIME


def infer(evidence: Iterable[Parsed]) -> str | None:
    """Return the kind that some parsed values speak for, in any order, or None if none does.

    Numbers, times or vectors must make most of the distinct values; else those are categories. A
    value that is the only one of its kind is overlooked, provided that another kind has several.
    """
    by_kind: dict[str, list[Hashable]] = collections.defaultdict(list)
    n_unclear = 0
    for kind, meaning in evidence:
        if kind == UNCLEAR:
            n_unclear += 1
        elif kind == VECTOR:
            by_kind[kind].append(id(meaning))  # vectors have no hash, and all count as distinct
        elif kind != GAP:
            by_kind[kind].append(meaning)
    if not by_kind:
        return None

    repeated = {kind: meanings for kind, meanings in by_kind.items() if len(meanings) > 1}
    candidates = repeated or by_kind
    n_distinct = {kind: len(set(meanings)) for kind, meanings in candidates.items()}
    majority = KIND_MAJORITY * sum(n_distinct.values())
    for kind, meanings in candidates.items():
        if n_distinct[kind] >= majority:
            return kind if len(meanings) > n_unclear else None
    return CATEGORY


def read_cell(name: Hashable, value: object, kind: str, spelling: Spelling = _AS_WRITTEN) -> Any:
    """Read a value of a feature of some kind. A gap is NaN, and a value of another kind a `Stray`.

    Raises:
        TypeError: If no feature can hold a value of its type.
        ValueError: If it is too long, too large, or not safe to read.
    """
    value = plain(value)
    found, meaning = _parse_as(value, kind)
    if found == GAP:
        return math.nan
    if kind == VECTOR:
        return _read_vector(name, value)
    if found == VECTOR or (found == UNCLEAR and meaning is None):
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, a {type(value).__name__}; "
            "give each number or category a feature of its own"
        )
    if (problem := _problem_with(value, kind, found, meaning)) is not None:
        raise ValueError(f"feature {shown(name)} is {shown(value)}, {problem}")
    if kind == CATEGORY:
        return _read_category(name, value, spelling)
    if found == kind:
        return meaning
    stray = Stray("nan")
    stray.text = _trimmed_category(value)
    return stray


def _parse_as(value: object, kind: str) -> Parsed:
    """Do as `parse`, where the feature's kind settles a value that could be two things."""
    found, meaning = parse(value)
    if found == GAP:
        if kind == CATEGORY and not is_blank(value):
            return CATEGORY, None
    elif kind == NUMBER and type(value) in (Category, bool, np.bool_):
        number = as_float(value)
        if number is not None:
            return NUMBER, number
    return found, meaning


def _problem_with(value: object, kind: str, found: str, meaning: Any) -> str | None:
    """Say why a parsed value cannot be read for a feature of some kind, if that is so."""
    if isinstance(value, str):
        if len(value.strip()) > LONGEST_TEXT:
            return f"a text of over {LONGEST_TEXT:,} characters; embed it, or drop it"
        if kind == CATEGORY:  # any text will do, even "1e99"
            return None
    if found == NUMBER and not abs(meaning) <= LARGEST:
        return f"which is not within ±{LARGEST:g}; pass None for a missing value, or rescale"
    if kind == TEXT:
        return "but only a PairClassifier takes text; put one of River's text steps in front"
    if found == UNCLEAR and kind != CATEGORY:
        return f"{meaning}. If it is a category, say so in kinds="
    return None


def _trimmed_category(value: object) -> str:
    return category(value.strip() if isinstance(value, str) else value)


def _read_category(name: Hashable, value: object, spelling: Spelling) -> str | float:
    text = _trimmed_category(value)
    if name in spelling.without_none and text.lower() in GAP_WORDS:
        return math.nan
    if name in spelling.merged:
        number = as_float(text)
        if number is not None and abs(number) < EXACT_INTEGERS:
            text = category(number)
    return Category(text) if type(value) is Category else text


def _read_vector(name: Hashable, value: object) -> Floats:
    try:
        array = np.asarray(value)
        is_flat = array.ndim == 1 and array.size > 0 and array.dtype.kind in "fiub"
    except ValueError:  # nested lists of several lengths
        is_flat = False
    if not is_flat:
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, which is no flat vector of numbers"
        )
    if isinstance(value, np.ma.MaskedArray):
        vector = np.ma.filled(value.astype(float), np.nan)
    else:
        vector = array.astype(float)
    if (np.abs(vector) > LARGEST).any():
        raise ValueError(f"feature {shown(name)} has a number that is not within ±{LARGEST:g}")
    return vector


def misfit(text: str, kind: str) -> str:
    """Say what is wrong with the text of a `Stray`, and what the cure is."""
    has_unit = kind == NUMBER and WITH_UNIT.fullmatch(text)
    cure = "take the unit off" if has_unit else "correct the value"
    return f"is {shown(text)}, but it has held {kind}s; {cure}, or name the feature in kinds="


def type_and_shape(value: object) -> str:
    """Describe an argument of the wrong form, for a message."""
    shape = getattr(value, "shape", "")
    return f"{type(value).__name__} {shape}".rstrip()
