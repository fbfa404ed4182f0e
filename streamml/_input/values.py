"""What one value means: a number, a category, a gap, or a mistake."""

import datetime
import decimal
import enum
import math
import numbers
import re
import unicodedata
from collections.abc import Hashable

import numpy as np

from .._base.checks import LARGEST, shown
from .._kernels.state import Floats

LONGEST_TEXT = 1000

_MISSING = frozenset(["", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none"])
_BOOLEANS = {"true": "True", "false": "False"}
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_DATE = re.compile(
    rf"\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}([T ].*)?|\d{{1,2}}:\d\d(:\d\d.*)?( ?[ap]m)?"
    rf"|\d{{1,2}}[- ]{_MONTH}[- ,]+\d{{2,4}}.*|{_MONTH} \d{{1,2}},? \d{{4}}.*",
    re.IGNORECASE,
)
_NEARLY_A_NUMBER = re.compile(
    r"[-+\u2212(\"'$€£¥\s]*[.,]?\d[\d.,_'\u2019\s]*(e[-+]?\d+)?[-)\"'$€£¥%\s]*", re.I
)
_SPREADSHEET_ERROR = re.compile(r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?")
_UNSPLIT_ROW = re.compile(r".*\d[;\t|].*[;\t|][-+]?\d.*")
# Two numbers in brackets may be an interval, which is a category.
_WRITTEN_VECTOR = re.compile(
    r"[\[({]\s*([-+]?[\d.]+(e[-+]?\d+)?[\s,;]+){2}[-+\d.][-+\d.e\s,;]*[\])}]"
)
_WHOLE_FLOAT = re.compile(r"(0|-?[1-9]\d*)\.0")  # as pandas writes codes in a column with gaps
_TIMES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64)


class Category(str):
    """A value that is nominal whatever it looks like, such as a cell of a categorical column."""


class Spelled(float):
    """A number that was given as text, which may yet prove to be a code."""

    text: str


def is_gap(value: object) -> bool:
    """Tell whether a value that is not text stands for a missing one."""
    if value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType"):
        return True
    if isinstance(value, decimal.Decimal):
        return value.is_nan()
    return isinstance(value, (float, np.floating, np.datetime64)) and bool(value != value)


def _as_float(value: object) -> float | None:
    """Read a number, or text that spells one; return None for anything else."""
    if isinstance(value, (numbers.Real, decimal.Decimal, np.bool_, str)):
        try:
            if not isinstance(value, np.timedelta64) and not (
                isinstance(value, str) and "_" in value
            ):
                return float(value)
        except OverflowError:
            return math.inf
        except ValueError:
            pass
    return None


def number(value: object, what: str) -> float:
    """Read an argument that must be a finite number."""
    result = _as_float(value)
    if result is None:
        raise TypeError(f"{what} must be a number, not {shown(value)}")
    if not abs(result) <= LARGEST:
        raise ValueError(f"{what} must be finite and within ±{LARGEST:g}, not {shown(value)}")
    return result


def non_negative(value: object, what: str) -> float:
    """Read a weight or a distance."""
    result = number(value, what)
    if result < 0:
        raise ValueError(f"{what} must be zero or more, not {shown(value)}")
    return result


def weight(value: object) -> float:
    """Read the `w` of a learn call."""
    result = non_negative(value, "w")
    if result and not 1e-12 <= result <= 1e12:
        raise ValueError(f"w must be zero or between 1e-12 and 1e12, not {shown(value)}")
    return result


def similar(value: object) -> bool:
    """Read the verdict on a pair."""
    if isinstance(value, str) and value.strip().lower() in _BOOLEANS:
        return value.strip().lower() == "true"
    result = _as_float(value)
    if result not in (1, 0, -1):
        raise ValueError(
            f"similar must be True or False, 1 or 0, or 1 or -1, not {shown(value)}; "
            "give a known distance as distance="
        )
    return result == 1


def label(value: object) -> Hashable:
    """Read a class label."""
    if is_gap(value) or (isinstance(value, str) and not value.strip()):
        raise ValueError(f"y is missing ({shown(value)}); leave rows without a target out")
    try:
        hash(value)
    except TypeError:
        raise TypeError(f"y must be one hashable label, not {shown(value)}") from None
    return value


def category(value: object) -> str:
    """Spell a category. Text keeps its spelling, so "007" is not "7".

    The numbers 2 and 2.0 agree with "2" and "2.0", as do True and "true", and both forms of é.
    """
    if isinstance(value, (bool, np.bool_)):
        return str(bool(value))
    parsed = None if isinstance(value, str) else _as_float(value)
    if parsed is None or not abs(parsed) < 2**53:
        spelled = unicodedata.normalize("NFC", str(value))
        is_whole = _WHOLE_FLOAT.fullmatch(spelled)
        return spelled[:-2] if is_whole else _BOOLEANS.get(spelled.lower(), spelled)
    return str(int(parsed)) if parsed.is_integer() else repr(parsed)


def merged_code(code: str) -> str:
    """Spell a category as format 1 did, where all spellings of a number were one."""
    parsed = _as_float(code)
    return code if parsed is None or not abs(parsed) < 2**53 else category(parsed)


def declared(value: object) -> object:
    """Mark a cell of a categorical column as a category."""
    return value if is_gap(value) else Category(category(value))


def is_vector(value: object) -> bool:
    """Tell whether a value is a sequence, and so meant as a vector."""
    return isinstance(value, (list, tuple)) or getattr(value, "ndim", 0) > 0


def vector(name: Hashable, value: object, length: int | None) -> Floats:
    """Read a feature's value as a vector, of the `length` that it has had so far if any."""
    try:
        array = np.asarray(value)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "fiub" or array.ndim != 1 or not array.size:
        wanted = f"a vector of {length} numbers" if length else "a flat vector of numbers"
        raise TypeError(f"feature {shown(name)} is {shown(value)}, which is not {wanted}")
    if length not in (None, len(array)):
        raise ValueError(
            f"feature {shown(name)} is a vector of {len(array)} numbers, but it has had {length}"
        )
    array = np.ma.filled(value.astype(float), np.nan) if np.ma.isMA(value) else array.astype(float)
    if (np.abs(array) > LARGEST).any():
        raise ValueError(f"feature {shown(name)} has a number that is not within ±{LARGEST:g}")
    return array


def is_missing(value: object) -> bool:
    """Tell whether a value of any type stands for a missing one."""
    return value.strip().lower() in _MISSING if isinstance(value, str) else is_gap(value)


def is_fraction(category: str) -> bool:
    """Tell whether a category spells a number that is not whole, and so is hardly a code."""
    parsed = _as_float(category)
    return parsed is not None and not parsed.is_integer()


def is_word(category: str) -> bool:
    """Tell whether text spells neither a number nor a gap."""
    return _as_float(category) is None and not is_missing(category)


def is_prose(word: str) -> bool:
    """Tell whether text that spells no number is no garbled number or row either."""
    slips = _SPREADSHEET_ERROR, _NEARLY_A_NUMBER, _UNSPLIT_ROW, _WRITTEN_VECTOR
    return not any(slip.fullmatch(word.strip()[:LONGEST_TEXT]) for slip in slips)


def text(name: Hashable, value: object) -> str:
    """Read the value of a field of text, where a number is its spelling."""
    return value if isinstance(value, str) else str(cell(name, value, True))


def cell(name: Hashable, value: object, nominal: bool | None) -> float | str | None:
    """Read a feature's value as a number, a category, or None if it is missing.

    `nominal` says what the feature has held so far, and is None for a new feature.
    """
    if isinstance(value, enum.Enum):
        value = Category(value.name)
    elif type(value).__name__ == "Interval":  # what pandas.cut makes
        value = Category(value)
    declared = isinstance(value, Category)
    if is_missing(value):
        return None
    if isinstance(value, str):
        value = value.strip()
        if len(value) > LONGEST_TEXT:
            raise ValueError(
                f"feature {shown(name)} has a text of {len(value):,} characters, and a category "
                f"may have {LONGEST_TEXT:,}; embed the text, or drop the feature"
            )
    parsed = _as_float(value)
    if parsed is not None and parsed != parsed:
        return None
    is_text = isinstance(value, str)
    is_boolean = isinstance(value, (bool, np.bool_))
    if parsed is not None and (nominal is False or not (nominal or declared or is_boolean)):
        if abs(parsed) <= LARGEST:
            return parsed
        problem = f"which is not within ±{LARGEST:g}; pass None for a missing value, or rescale"
    elif parsed is not None and not is_text and not abs(parsed) <= LARGEST:
        problem = "which is no category; pass None for a missing value"
    elif isinstance(value, _TIMES) or (
        isinstance(value, str) and not (nominal or declared) and _DATE.fullmatch(value)
    ):
        problem = "a date or time; turn it into numbers, such as a timestamp or the hour"
    elif parsed is None and not is_text:
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, a {type(value).__name__}; "
            "give each number or category a feature of its own"
        )
    elif nominal or (declared and nominal is None):
        return category(value)
    elif _SPREADSHEET_ERROR.fullmatch(str(value)):
        problem = "a spreadsheet's error; correct the cell, or leave it empty"
    elif _NEARLY_A_NUMBER.fullmatch(unicodedata.normalize("NFKC", str(value))):
        problem = (
            "a number that cannot be read safely; write it like 1234.5, or list it in nominal="
        )
    elif nominal is False:
        problem = "but it has held numbers; correct the value, or list the feature in nominal="
    elif _UNSPLIT_ROW.fullmatch(str(value)):
        problem = "which looks like a whole row; check the file's delimiter, or list it in nominal="
    elif _WRITTEN_VECTOR.fullmatch(str(value)):
        problem = "a vector written as text; turn it into a list or an array"
    else:
        return category(value)
    raise ValueError(f"feature {shown(name)} is {shown(value)}, {problem}")
