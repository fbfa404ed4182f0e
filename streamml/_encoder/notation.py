"""Text that looks like a number or a time, and cannot be read safely as either."""

import re
import unicodedata

_OTHER_TIME = (
    r"\d{1,4}([-/])\d{1,2}\1\d{1,4}([T ,].*)?"  # 1/2/3
    r"|\d\d?\.? [^\W\d]{3,10}\.? (19|20)\d\d"  # 5 février 2024
)
_SPREADSHEET_ERROR = r"#(DIV/0|NULL|NUM|REF|SPILL|VALUE)!|#NAME\?"
_OTHER_NUMBER = (
    r"[-+(\"'$€£¥\s]*"  # signs, brackets, quotes and currencies
    r"(\d*[.,]?\d+"  # 1,5
    r"|\d+([.,_'\u2019\s]\d{2,3})*[,_'\u2019\s]\d+(\.\d+)?"  # 1.234,5 or 1'234.5
    r"|\d{1,3}(\.\d{3}){2,})"  # 1.234.567
    r"(e[-+]?\d+)?"
    r"[-)\"'$€£¥%\s]*"
)
_COMMA_WITH_UNIT = r"[-+]?\d[\d.]*,\d+ ?(°|[^\W\d])\S{0,7}"  # 1,5 kg
_POWER_OR_FRACTION = r"[-+]?[\d.]+ ?[⁻⁺]?[⁰¹²³⁴-⁹¼-¾⅐-⅞]+"
_WHOLE_ROW = r".*\d[;\t|].*[;\t|][-+]?\d.*"  # 1.5;red;7
# It takes three numbers. Two in brackets may be an interval, which is a category.
_VECTOR = r"[\[({]\s*([-+]?[\d.]+(e[-+]?\d+)?[\s,;]+){2}[-+\d.][-+\d.e\s,;]*[\])}]"

# Text that must not be taken for a word, with the cause and the cure. The first match counts.
_PROBLEMS = {
    _OTHER_TIME: (
        "a date that cannot be read; parse it first, as with datetime.strptime or "
        "pandas.to_datetime(column, format=...)"
    ),
    _POWER_OR_FRACTION: "a number with a power or a fraction; write it like 100 or 1.5",
    _SPREADSHEET_ERROR: "a spreadsheet's error; correct the cell, or leave it empty",
    f"{_OTHER_NUMBER}|{_COMMA_WITH_UNIT}": (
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
    """Return text with plain digits, spaces and minus signs. Powers and fractions stay."""
    if text.isascii():
        return text
    plain = (
        char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char)
        for char in text
    )
    return "".join(plain).replace("\u2212", "-")


def problem_with(text: str) -> str | None:
    """Say why text that is no amount and no time is no word either, if that is so."""
    for pattern, problem in _COMPILED_PROBLEMS.items():
        if pattern.fullmatch(text):
            return problem
    return None
