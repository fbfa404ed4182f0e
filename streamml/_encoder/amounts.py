"""Amounts: numbers with text around them, such as "$1,200.50", "(12%)" and "3 kg".

That text is the amount's *unit*. A currency sign or a percent sign makes a number by itself. Any
other unit does so only where a feature's values share it, since "3rd" and "12A" are categories.
"""

import collections
import functools
import re
import unicodedata
from collections.abc import Iterable
from typing import NamedTuple

_AMOUNT = re.compile(
    r"""
    (?P<head> \D{0,12}? )
    (?P<digits>
        \d{1,3} (?: ,\d{3} )+ \.\d*   # 1,234.5
      | \d{1,3} (?: ,\d{3} ){2,}      # 1,234,567; a lone comma could be a decimal one
      | (?: \d+ (?: \.\d+ )? | (?<! [^\W\d] ) \.\d+ ) (?: [eE] [-+]? \d+ )?
    )
    (?P<tail> \D.{0,23} | )
    """,
    re.VERBOSE,
)
_SIGNS = ("-", "+")
_UNIT_MARKS = "%‰/'\"′″"  # which may begin a unit, as may a letter or a symbol
_ORDINAL_ENDINGS = ("st", "nd", "rd", "th")
_CURRENCY_CODE = re.compile(r"[A-Z]{3} ")  # the form of those in ISO 4217
_ABBREVIATION = re.compile(r"[^\W\d]{1,3}\.? ")
_CENTS = re.compile(r".*\.\d\d")
_COUNTRY = re.compile(r"[A-Z]{0,3}")  # beside a currency sign, as in "R$"


class Unit(NamedTuple):
    """The text before and after a number, as it was written."""

    before: str = ""
    after: str = ""

    @property
    def name(self) -> str:
        """The text without spaces or a plural's "s". Units that have one name are the same."""
        return _name(self.before + self.after)

    @property
    def is_sure(self) -> bool:
        """Whether it is empty, a percent sign or a currency sign, which no code would have."""
        return _is_sure(self.name)

    def around(self, number: str) -> str:
        """Write a number with this unit."""
        return f"{self.before}{number}{self.after}"


class Amount(NamedTuple):
    """A number and its unit. A percentage has been divided by 100."""

    value: float
    unit: Unit
    digits: str  # as they were written

    @property
    def is_code(self) -> bool:
        """Whether it looks like "v3", "Room 12" or "4th", and not like a measurement."""
        is_ordinal = self.unit.after.lower() in _ORDINAL_ENDINGS
        return is_ordinal or not _can_precede_number(self.unit.before, self.digits)


@functools.lru_cache(maxsize=256)
def _name(text: str) -> str:
    name = text.replace(" ", "")
    return name.removesuffix("s") if len(name) > len("ms") else name


@functools.lru_cache(maxsize=256)
def _is_sure(name: str) -> bool:
    if name in ("", "%"):
        return True
    signs = _currency_signs(name)
    return len(signs) == 1 and bool(_COUNTRY.fullmatch(name.replace(signs[0], "")))


def _currency_signs(text: str) -> list[str]:
    return [char for char in text if unicodedata.category(char) == "Sc"]


def read(text: str) -> Amount | None:
    """Read one number and the text around it. A minus sign or brackets make it negative."""
    match = None if ":" in text else _AMOUNT.fullmatch(text)  # a colon is a clock's
    if match is None:
        return None
    before, digits, after = match.groups()
    is_negative = "(" in before and ")" in after
    if is_negative:
        before = before.replace("(", "", 1)
        after = after.replace(")", "", 1)

    sign = ""
    if before.startswith(_SIGNS):
        sign, before = before[0], before[1:].lstrip()
    elif before.endswith(_SIGNS) and not before[-2].isalpha():  # "$-5", but not "A-5"
        sign, before = before[-1], before[:-1]
    if not _can_follow_number(after.lstrip()):
        return None

    unit = Unit(before, after)
    value = float(digits.replace(",", ""))
    if unit.name == "%":
        value /= 100
    if is_negative or sign == "-":
        value = -value
    return Amount(value, unit, digits)


def _can_follow_number(text: str) -> bool:
    """Tell whether text could be a unit, and is not more of the number, as in "1/2" or "10²"."""
    if not text or text[0].isalpha():
        return True
    is_mark = text[0] in _UNIT_MARKS or unicodedata.category(text[0]) in ("Sc", "So")
    return is_mark and not text[1:2].isdecimal()


def _can_precede_number(text: str, digits: str) -> bool:
    """Tell whether text could be a currency: "$", "R$ ", "CHF ", or "kr " before "12.50"."""
    if not text.strip() or _currency_signs(text) or _CURRENCY_CODE.fullmatch(text):
        return True
    return bool(_ABBREVIATION.fullmatch(text) and _CENTS.fullmatch(digits))


def commonest_unit(found: Iterable[Amount]) -> tuple[Unit, int] | None:
    """Return the unit that the most distinct numbers have, and how many do."""
    numbers: dict[str, set[float]] = collections.defaultdict(set)
    units: dict[str, Unit] = {}
    for amount in found:
        name = amount.unit.name
        if name:
            numbers[name].add(amount.value)
            units.setdefault(name, amount.unit)
    if not numbers:
        return None
    commonest = max(numbers, key=lambda name: len(numbers[name]))
    return units[commonest], len(numbers[commonest])
