"""How amounts and times are written, and what looks like one but cannot be read safely."""

import datetime
import re
import unicodedata

_AMOUNT = re.compile(
    r"""
    (?P<outer_sign> [-+]? ) [ ]? [$€£¥]? [ ]? (?P<inner_sign> [-+]? )
    (?P<digits>
        \d{1,3} (?: ,\d{3} )+ \.\d*   # 1,234.5
      | \d{1,3} (?: ,\d{3} ){2,}      # 1,234,567; a lone comma could be a decimal one
      | \d* \.? \d+
    )
    [ ]? (?P<suffix> [$€£¥%]? )
    """,
    re.VERBOSE,
)
_ISO_TIME = re.compile(r"\d{4}-\d\d-\d\d([T ]\d.*)?")

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_WEEKDAY = r"((mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_CLOCK = r"([T ,].*)?"
_OTHER_TIMES = [
    r"\d{1,4}([-/])\d{1,2}\1\d{1,4}" + _CLOCK,  # 31/12/2024
    r"\d\d?\.\d\d?\.(19|20)\d\d" + _CLOCK,  # 31.12.2024
    r"(19|20)\d\d\.\d\d\.\d\d" + _CLOCK,  # 2024.12.31
    r"\d{1,2}:\d\d(:\d\d.*)?( ?[ap]m)?",  # 9:30 pm
    _WEEKDAY + r"\d{1,2}\w?\w?\.?[- ]" + _MONTH + r"[- ,]+\d{2,4}.*",  # Tue, 31st Dec 2024
    _WEEKDAY + _MONTH + r" +\d{1,2}\w?\w?,? ([\d:]{8} )?\d{4}.*",  # December 31, 2024
]
_SPREADSHEET_ERROR = r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?"
_OTHER_NUMBER = (
    r"[-+(\"'$€£¥\s]*"  # signs, brackets, quotes and currencies
    r"(\d*[.,]?\d+"  # 1,5
    r"|\d+([.,_'\u2019\s]\d{2,3})*[,_'\u2019\s]\d+(\.\d+)?"  # 1.234,5 or 1'234.5
    r"|\d{1,3}(\.\d{3}){2,})"  # 1.234.567
    r"(e[-+]?\d+)?"
    r"[-)\"'$€£¥%\s]*"
)
_WHOLE_ROW = r".*\d[;\t|].*[;\t|][-+]?\d.*"  # 1.5;red;7
# It takes three numbers. Two in brackets may be an interval, which is a category.
_VECTOR = r"[\[({]\s*([-+]?[\d.]+(e[-+]?\d+)?[\s,;]+){2}[-+\d.][-+\d.e\s,;]*[\])}]"

# Text that must not be taken for a word, with the cause and the cure. The first match counts.
_PROBLEMS = {
    "|".join(_OTHER_TIMES): (
        "a date or time that is not in ISO 8601; parse it first, as with "
        "datetime.strptime(text, '%d/%m/%Y') or pandas.to_datetime(column, format=...)"
    ),
    _SPREADSHEET_ERROR: "a spreadsheet's error; correct the cell, or leave it empty",
    _OTHER_NUMBER: (
        "a number that cannot be read safely; write it like 1234.5, as pandas.read_csv does with "
        "decimal=',' or thousands=','"
    ),
    _WHOLE_ROW: "which looks like a whole row; check the file's delimiter",
    _VECTOR: "a vector written as text; turn it into a list or an array",
}
_COMPILED_PROBLEMS = {
    re.compile(pattern, re.IGNORECASE): problem for pattern, problem in _PROBLEMS.items()
}


def normalised(text: str) -> str:
    """Return text with plain digits, spaces and minus signs, as the other functions expect it."""
    return unicodedata.normalize("NFKC", text).replace("\u2212", "-")


def read_amount(text: str) -> float | None:
    """Read a number that may have a currency, a percent sign, or commas between its thousands."""
    match = _AMOUNT.fullmatch(text)
    if match is None:
        return None
    amount = float(match["digits"].replace(",", ""))
    if match["suffix"] == "%":
        amount /= 100
    is_negative = "-" in (match["outer_sign"], match["inner_sign"])
    return -amount if is_negative else amount


def read_time(text: str) -> datetime.datetime | None:
    """Read a date or a time in ISO 8601."""
    if not _ISO_TIME.fullmatch(text):
        return None
    try:
        return datetime.datetime.fromisoformat(text.removesuffix(" UTC"))
    except ValueError:
        return None


def problem_with(text: str) -> str | None:
    """Say why text that is no amount and no time is no word either, if that is so."""
    for pattern, problem in _COMPILED_PROBLEMS.items():
        if pattern.fullmatch(text):
            return problem
    return None
