"""What a value spells, the one rule for what kind a feature is, and the converter for each."""

import contextlib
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

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST, shown
from .._kernels.state import Floats
from . import times

NUMBER, CATEGORY, TIME, TEXT, VECTOR = "number", "category", "time", "text", "vector"
GAP, UNCLEAR = "gap", "unclear"  # which are no kinds of feature
LONGEST_TEXT = 1000
TEXT_MEASURES = ("trigrams", "tokens", "containment", "jaro_winkler", "codes", "longest_code")
BOOLEANS = {"true": "True", "false": "False"}

_GAPS = frozenset(["", "?", "n/a", "#n/a", "<na>", "nan", "nat", "null"])
GAP_WORDS = frozenset(["na", "none"])
# These are gaps too, except among categories.
_OTHER_GAPS = GAP_WORDS | {"-", "--", "---", "\u2013", "\u2014", "\u2212", ".", "..", "\\n"}
_AMOUNT = re.compile(
    r"([-+]?) ?([$€£¥]?) ?([-+]?)(\d{1,3}(?:,\d{3})+\.\d*|\d{1,3}(?:,\d{3}){2,}|\d*\.?\d+)"
    r" ?([$€£¥%]?)"
)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
WITH_UNIT = re.compile(r"[-+]?\d[\d.,]* ?([^\W\d]|[°/²³]){1,7}")
# Text that must not be taken for a word, with the cause and the cure. The first match counts.
_UNCLEAR = {
    rf"(\d{{1,4}}([-/])\d{{1,2}}\2\d{{1,4}}|\d\d?\.\d\d?\.(19|20)\d\d"
    r"|(19|20)\d\d\.\d\d\.\d\d)([T ,].*)?"
    rf"|\d{{1,2}}:\d\d(:\d\d.*)?( ?[ap]m)?"
    rf"|{_WEEKDAY}\d{{1,2}}\w?\w?\.?[- ]{_MONTH}[- ,]+\d{{2,4}}.*"
    rf"|{_WEEKDAY}{_MONTH} +\d{{1,2}}\w?\w?,? ([\d:]{{8}} )?\d{{4}}.*": (
        "a date or time that is not in ISO 8601; parse it first, as with "
        "datetime.strptime(text, '%d/%m/%Y') or pandas.to_datetime(column, format=...)"
    ),
    r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?": (
        "a spreadsheet's error; correct the cell, or leave it empty"
    ),
    r"[-+(\"'$€£¥\s]*(\d*[.,]?\d+|\d+([.,_'\u2019\s]\d{2,3})*[,_'\u2019\s]\d+(\.\d+)?"
    r"|\d{1,3}(\.\d{3}){2,})(e[-+]?\d+)?[-)\"'$€£¥%\s]*": (
        "a number that cannot be read safely; write it like 1234.5, as pandas.read_csv does with "
        "decimal=',' or thousands=','"
    ),
    r".*\d[;\t|].*[;\t|][-+]?\d.*": "which looks like a whole row; check the file's delimiter",
    # Two numbers in brackets may be an interval, which is a category.
    r"[\[({]\s*([-+]?[\d.]+(e[-+]?\d+)?[\s,;]+){2}[-+\d.][-+\d.e\s,;]*[\])}]": (
        "a vector written as text; turn it into a list or an array"
    ),
}
_CAUSES = [(re.compile(pattern, re.IGNORECASE), cause) for pattern, cause in _UNCLEAR.items()]
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9]\d*)\.0")  # as pandas writes codes in a column with gaps


class Category(str):
    """A value that is nominal whatever it looks like, such as a cell of a categorical column."""


def is_gap(value: object) -> bool:
    """Tell whether a value that is not text stands for a missing one."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    may_be_nan = isinstance(value, (float, np.floating, np.datetime64, np.timedelta64))
    return may_be_nan and bool(value != value)


def as_float(value: object) -> float | None:
    """Read a number, or text that spells one; return None for anything else."""
    if not isinstance(value, (numbers.Real, decimal.Decimal, np.bool_, str)):
        return None
    try:
        is_other = "_" in value if isinstance(value, str) else isinstance(value, np.timedelta64)
        return None if is_other else float(value)
    except OverflowError:
        return math.inf
    except ValueError:
        return None


def plain(value: object) -> object:
    """Return bytes as text, and the name of an enum or an interval as a category."""
    if isinstance(value, bytes):
        return value.decode()
    if isinstance(value, enum.Enum):
        return Category(value.name)
    return Category(value) if type(value).__name__ == "Interval" else value


def parse(value: object) -> tuple[str, Any]:
    """Return what a `plain` value spells, and its meaning. That of an unclear one is the cause."""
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
    return (VECTOR, value) if is_vector(value) else (UNCLEAR, None)


@functools.lru_cache(maxsize=1024)
def _parse_text(text: str, is_declared: bool) -> tuple[str, Any]:
    if text.lower() in _GAPS or (text.lower() in _OTHER_GAPS and not is_declared):
        return GAP, None
    if is_declared or len(text) > LONGEST_TEXT:
        return CATEGORY, category(text)
    if (number := as_float(text)) is not None:
        return (NUMBER, number) if number == number else (GAP, None)
    spelled = unicodedata.normalize("NFKC", text).replace("\u2212", "-")
    if amount := _AMOUNT.fullmatch(spelled):
        number = float(amount[4].replace(",", "")) / (100 if amount[5] == "%" else 1)
        return NUMBER, -number if "-" in amount[1] + amount[3] else number
    if _ISO_TIME.fullmatch(spelled):
        with contextlib.suppress(ValueError):
            return TIME, datetime.datetime.fromisoformat(spelled.removesuffix(" UTC"))
    causes = (cause for pattern, cause in _CAUSES if pattern.fullmatch(spelled))
    return (UNCLEAR, cause) if (cause := next(causes, None)) else (CATEGORY, category(text))


def is_missing(value: object) -> bool:
    """Tell whether a value of any type stands for a missing number."""
    return is_blank(value) or (isinstance(value, str) and value.strip().lower() in _OTHER_GAPS)


def is_blank(value: object) -> bool:
    """Tell whether a value stands for a missing category."""
    return value.strip().lower() in _GAPS if isinstance(value, str) else is_gap(value)


def category(value: object) -> str:
    """Spell a category. Text keeps its spelling, so "007" is not "7".

    The numbers 2 and 2.0 agree with "2" and "2.0", as do True and "true", and both forms of é.
    """
    if isinstance(value, (bool, np.bool_)):
        return str(bool(value))
    parsed = None if isinstance(value, str) else as_float(value)
    if parsed is None or not abs(parsed) < 2**53:
        spelled = unicodedata.normalize("NFC", str(value)).replace("\xa0", " ")
        is_whole = _WHOLE_FLOAT.fullmatch(spelled)
        return spelled[:-2] if is_whole else BOOLEANS.get(spelled.lower(), spelled)
    return str(int(parsed)) if parsed.is_integer() else repr(parsed)


def declared(value: object) -> object:
    """Mark a cell of a categorical column as a category."""
    return value if is_gap(value) else Category(category(value))


def is_vector(value: object) -> bool:
    """Tell whether a value is a sequence, and so meant as a vector."""
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def vector(name: Hashable, value: object) -> Floats:
    """Read a feature's value as a vector."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiub" or array.ndim != 1 or not array.size:
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, which is no flat vector of numbers"
        )
    array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else array.astype(float)
    if (np.abs(array) > LARGEST).any():
        raise ValueError(f"feature {shown(name)} has a number that is not within ±{LARGEST:g}")
    return array


class Stray(float):
    """A gap in place of a value that is not of its feature's kind."""

    text: str


def kind_of(cell: Any) -> str:
    """Return the kind of a cell that is no gap."""
    if isinstance(cell, np.ndarray):
        return VECTOR
    return NUMBER if isinstance(cell, float) else CATEGORY if isinstance(cell, str) else TIME


def infer(evidence: Iterable[tuple[str, Any]]) -> str | None:
    """Return the kind that some parsed values speak for, in any order, or None if none does.

    Numbers, times or vectors must make most of the distinct values; else those are categories. A
    value that is the only one of its sort is overlooked, unless there is just one other.
    """
    found: dict[str, list[Any]] = {}
    for sort, meaning in evidence:
        if sort != GAP:
            found.setdefault(sort, []).append(id(meaning) if sort == VECTOR else meaning)
    unclear = found.pop(UNCLEAR, [])
    if any(len(own) > 1 for own in found.values()):
        found = {sort: own for sort, own in found.items() if len(own) > 1}
    distinct = {sort: len(set(own)) for sort, own in found.items()}
    for sort, count in distinct.items():
        if count >= tuning.CLEAR_SHARE * sum(distinct.values()):
            return None if len(found[sort]) <= len(unclear) else sort
    return CATEGORY if found else None


def read_cell(name: Hashable, value: Any, kind: Any, spelling: Any = ((), ())) -> Any:
    """Read a value of a feature of some kind. A gap is NaN, and one of another kind a `Stray`.

    `spelling` has the features that are `merged` and `without_none`: see `Schema`.
    """
    value, (merged, without_none) = plain(value), spelling
    sort, meaning = parse(value)
    if kind == CATEGORY and sort == GAP and not is_blank(value):
        sort = CATEGORY
    if sort == GAP:
        return math.nan
    if kind == VECTOR:
        return vector(name, value)
    if sort == VECTOR or (sort == UNCLEAR and meaning is None):
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, a {type(value).__name__}; "
            "give each number or category a feature of its own"
        )
    is_text = isinstance(value, str)
    if kind == NUMBER and type(value) in (Category, bool, np.bool_):
        number = as_float(value)
        sort, meaning = (sort, meaning) if number is None else (NUMBER, number)
    if is_text and len(value.strip()) > LONGEST_TEXT:
        problem = f"a text of over {LONGEST_TEXT:,} characters; embed it, or drop it"
    elif sort == NUMBER and not abs(meaning) <= LARGEST and not (is_text and kind == CATEGORY):
        problem = f"which is not within ±{LARGEST:g}; pass None for a missing value, or rescale"
    elif kind == CATEGORY:
        found = category(value.strip() if is_text else value)
        if name in without_none and found.lower() in GAP_WORDS:
            return math.nan
        number = as_float(found) if name in merged else None  # whose spellings are then all one
        found = category(number) if number is not None and abs(number) < 2**53 else found
        return Category(found) if type(value) is Category else found
    elif kind == TEXT:
        problem = "but only a PairClassifier takes text; put one of River's text steps in front"
    elif sort == UNCLEAR:
        problem = f"{meaning}. If it is a category, say so in kinds="
    elif sort == kind:
        return meaning
    else:
        stray = Stray("nan")
        stray.text = category(value.strip() if is_text else value)
        return stray
    raise ValueError(f"feature {shown(name)} is {shown(value)}, {problem}")


def misfit(text: str, kind: str) -> str:
    """Say what is wrong with a stray value, and what the cure is."""
    has_unit = kind == NUMBER and WITH_UNIT.fullmatch(text)
    cure = "take the unit off" if has_unit else "correct the value"
    return f"is {shown(text)}, but it has held {kind}s; {cure}, or name the feature in kinds="
