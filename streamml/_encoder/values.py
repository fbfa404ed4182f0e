"""Reading one value: what it spells, what kind its feature is, and the cell that it becomes.

A *gap* is a missing value. A *cell* is a value that has been read: a float, a category as text, a
`datetime`, a `time` or an array, with NaN for a gap.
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
from collections.abc import Hashable, Iterable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import LARGEST, shown
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import amounts, dates, notation, times
from .forms import PLAIN, Form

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

LONGEST_TEXT = 1000  # characters of a value
EXACT_INTEGERS = 2**53  # below this, a float holds every whole number
TEXT_MEASURES = ("trigrams", "tokens", "containment", "jaro_winkler", "codes", "longest_code")
BOOLEANS = {"true": "True", "false": "False"}

_PLAIN_TYPES = frozenset([str, float, int, bool, type(None), datetime.datetime])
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


def plain(value: object, form: Form = PLAIN) -> object:
    """Return a library's own wrapping of a value as the Python value that it stands for."""
    if type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, enum.Enum):
        return _enum_value(value, form)
    if isinstance(value, (str, float, int, np.generic, np.ndarray)):
        return value
    pandas = nw.dependencies.get_pandas()
    if pandas is not None and isinstance(value, pandas.Interval):
        return Category(value)
    if pandas is not None and isinstance(value, pandas.Period):
        return value.start_time
    return from_columnar(value)


def _enum_value(member: enum.Enum, form: Form) -> object:
    """Return what a frame holds for an enum's member: its value, if that is text or a number."""
    if form.names_enums or not isinstance(member.value, (str, int, float)):
        return Category(member.name)
    if isinstance(member, (str, int, float)):  # a frame cannot tell it from its value
        return member.value
    return Category(category(member.value))


def from_columnar(value: Any) -> Any:
    """Return a scalar or an array of pyarrow, or a series of polars, as a value or a list."""
    if type(value) in _PLAIN_TYPES:
        return value
    pyarrow = nw.dependencies.get_pyarrow()
    if pyarrow is not None and isinstance(value, pyarrow.Scalar):
        is_category = isinstance(value, pyarrow.DictionaryScalar)
        return declared(value.as_py()) if is_category else value.as_py()
    if pyarrow is not None and isinstance(value, (pyarrow.Array, pyarrow.ChunkedArray)):
        return value.to_pylist()
    if nw.dependencies.is_polars_series(value):
        return value.to_list()
    return value


def parse(value: object, form: Form = PLAIN) -> Parsed:
    """Return what a `plain` value spells in a feature of some form, and its meaning."""
    if isinstance(value, str):
        text = value.strip()
        if len(text) > LONGEST_TEXT:
            return CATEGORY, text
        return _parse_text(text, type(value) is Category, form)
    if is_gap(value):
        return GAP, None
    if isinstance(value, (bool, np.bool_)):
        return CATEGORY, str(bool(value))
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return NUMBER, float(value / np.timedelta64(1, "s"))
    if isinstance(value, (datetime.date, np.datetime64)):
        return TIME, times.moment(value)
    if isinstance(value, datetime.time):
        return TIME, value
    if (number := as_float(value)) is not None:
        return NUMBER, number
    if is_vector(value):
        return VECTOR, value
    return UNCLEAR, None


@functools.lru_cache(maxsize=1024)
def _parse_text(text: str, is_category: bool, form: Form) -> Parsed:
    lower = text.lower()
    if lower in _GAPS:
        return GAP, None
    if is_category:
        return CATEGORY, category(text)
    if lower in _OTHER_GAPS:
        return GAP, None
    if (when := dates.read_iso(text)) is not None:
        return TIME, when
    if (number := as_float(text)) is not None:
        return (GAP, None) if math.isnan(number) else (NUMBER, number)

    normalised = notation.normalised(text)
    parsed = _parse_amount(normalised, form) or _parse_time(normalised, form)
    if parsed is not None:
        return parsed
    if (problem := notation.problem_with(normalised)) is not None:
        return UNCLEAR, problem
    return CATEGORY, category(text)


def _parse_amount(text: str, form: Form) -> Parsed | None:
    amount = amounts.read(text)
    if amount is None:
        return None
    own_unit = form.unit.name
    if amount.unit.name in ("", own_unit):
        return NUMBER, amount.value
    if not amount.unit.is_sure:
        return None
    if own_unit:
        return UNCLEAR, f"but the feature's other amounts are in {own_unit}; convert it"
    return NUMBER, amount.value


def _parse_time(text: str, form: Form) -> Parsed | None:
    try:
        when = dates.read(text, form.day_first)
    except dates.UnclearTimeError as problem:
        return UNCLEAR, str(problem)
    return None if when is None else (TIME, when)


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


def read_cell(name: Hashable, value: object, kind: str, form: Form = PLAIN) -> Any:
    """Read a value of a feature of some kind. A gap is NaN, and a value of another kind a `Stray`.

    Raises:
        TypeError: If no feature can hold a value of its type.
        ValueError: If it is too long, too large, or not safe to read.
    """
    value = plain(value, form)
    found, meaning = parse_as(value, kind, form)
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
        return _read_category(value, form)
    if found == kind:
        return meaning
    stray = Stray("nan")
    stray.text = _trimmed_category(value)
    return stray


def parse_as(value: object, kind: str | None, form: Form) -> Parsed:
    """Do as `parse`, where the feature's kind settles a value that could be two things."""
    if kind == CATEGORY and isinstance(value, str):
        return (GAP if is_blank(value) else CATEGORY), None
    found, meaning = parse(value, form)
    if kind == NUMBER and type(value) in (Category, bool, np.bool_):
        number = as_float(value)
        if number is not None:
            return NUMBER, number
    elif kind == TIME and found in (NUMBER, CATEGORY):
        when = dates.read_digits(_trimmed_category(value))
        if when is not None:
            return TIME, when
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


def _read_category(value: object, form: Form) -> str | float:
    text = _trimmed_category(value)
    if form.none_is_gap and text.lower() in GAP_WORDS:
        return math.nan
    if form.merges_codes:
        number = as_float(text)
        if number is None and not form.unit.is_sure:
            number = number_in(text, form)
        if number is not None and abs(number) < EXACT_INTEGERS:
            text = number_as_category(number, form)
    return Category(text) if type(value) is Category else text


def number_in(text: str, form: Form) -> float:
    """Return the number that a category spells, or NaN."""
    kind, meaning = parse(text, form)
    if kind == NUMBER and abs(meaning) <= LARGEST:
        return meaning
    return math.nan


def number_as_category(number: float, form: Form) -> str:
    """Spell the category that a number becomes, with the word for its unit if there is one."""
    return category(number) if form.unit.is_sure else form.unit.around(category(number))


def _read_vector(name: Hashable, value: object) -> Floats:
    try:
        array = np.asarray(value)
        if array.dtype == object and array.ndim == 1:  # gaps, decimals or very large integers
            array = np.array([_coordinate(item) for item in array])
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


def _coordinate(value: object) -> float | None:
    if is_gap(value):
        return math.nan
    return None if isinstance(value, str) else as_float(value)


def misfit(text: str, kind: str) -> str:
    """Say what is wrong with the text of a `Stray`, and what the cure is."""
    has_unit = kind == NUMBER and amounts.read(notation.normalised(text)) is not None
    cure = "give all its values in one unit" if has_unit else "correct the value"
    return f"is {shown(text)}, but it has held {kind}s; {cure}, or name the feature in kinds="


def type_and_shape(value: object) -> str:
    """Describe an argument of the wrong form, for a message."""
    shape = getattr(value, "shape", "")
    return f"{type(value).__name__} {shape}".rstrip()


def storable(value: Any) -> Any:
    """Return a value of a row as one of Python's or NumPy's own, which is read just as it is."""
    value = plain(value)
    if is_gap(value) and not isinstance(value, float):
        return None
    if isinstance(value, (np.generic, decimal.Decimal, bool)):
        return value
    if isinstance(value, str):
        return str(value)
    if isinstance(value, datetime.datetime):
        return times.moment(value)
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if is_vector(value) and type(value) not in (list, tuple):
        return value if type(value) is np.ndarray else _read_vector(None, value)
    if is_vector(value):
        return type(value)(map(storable, value))
    if isinstance(value, (int, float)):
        return int(value) if isinstance(value, int) else float(value)
    return value
