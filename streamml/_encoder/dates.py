"""Times that are written as text. `dateutil` reads them; this keeps it from guessing.

Left alone, that parser finds a time in "May", "3 m" and "10.4.2", fills in what is missing from
today's date, and takes "03/04/2020" for March. So it gets only text that has the looks of a date
or a clock, with the day and the month put in order.
"""

import contextlib
import datetime
import email.utils
import functools
import re

from dateutil import parser

from .times import Moment

_LONGEST = 80  # characters
_NO_YEAR = datetime.datetime(4, 1, 1)  # fills in what a text lacks; a leap year, for 29 February
_FIRST_SHORT_YEAR = 69  # as in POSIX: "69" is 1969, and "68" is 2068
_YEAR = r"(?:1[6-9]|2[01])\d\d"  # where the rest of the text is too short to rule out a code

_ISO = re.compile(r"\d{4}(-\d\d-\d\d|-?W\d\d-?\d?|\d{4}(?=T))($|[T ]\d)")
_DIGITS_ONLY = re.compile(r"\d{8}|\d{12}|\d{14}")
_ORDINAL = re.compile(r"\d{4}-\d{3}")
_QUARTER = re.compile(rf"({_YEAR})[- ]?Q([1-4])|Q([1-4])[- ]({_YEAR})")
_YEAR_FIRST = re.compile(r"\d{4}(([-/])\d\d?\2\d\d?|\.\d\d\.\d\d)($|[T ,_])")
_YEAR_AND_MONTH = re.compile(rf"{_YEAR}[-/](0[1-9]|1[0-2])|(0[1-9]|1[0-2])[-/]{_YEAR}")
# With dots, a short year needs a clock after it, or the text may be a version.
_YEAR_LAST = re.compile(
    r"(?P<weekday>[A-Za-z]{3,9},? )?(?P<first>\d\d?)(?P<mark>[-/.])(?P<second>\d\d?)(?P=mark)"
    r"(?P<year>\d{4}|(?<!\.)\d\d|\d\d(?=,? \d\d?:))(?P<rest>$|[T ,].*)"
)
_CLOCK = re.compile(r"(?<!\d)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?(?!\d)")
_CLOCK_ALONE = re.compile(
    r"\d\d?(:\d\d(:\d\d([.,]\d+)?)?( ?[ap]\.?m\.?)?| ?[ap]\.?m\.?) ?(z|utc|gmt|[-+]\d\d:?\d\d)?",
    re.IGNORECASE,
)
_MONTH_AND_NUMBER = re.compile(r"[A-Za-z]+\W\d\d?")  # "Jan-24" may be a day, or a month of 2024
_WORD = re.compile(r"[^\W\d_]+")
_UTC_BEFORE_OFFSET = re.compile(r"(GMT|UTC)(?=[-+]\d)")  # the parser would turn this sign round
_COMMENT = re.compile(r" \([A-Za-z ]+\)$")  # after a zone's offset

_CURE = "parse it first, as with datetime.strptime or pandas.to_datetime(column, format=...)"
_UNREADABLE = f"a date or time that cannot be read; correct it, or {_CURE}"


class UnclearTimeError(ValueError):
    """Text has the looks of a time, and cannot be read safely."""


class _English(parser.parserinfo):  # type: ignore[misc]
    def convertyear(self, year: int, century_specified: bool = False) -> int:
        """Give a short year its century, which must not depend on today's date."""
        if century_specified or year >= 100:
            return year
        return year + (1900 if year >= _FIRST_SHORT_YEAR else 2000)


_WORDS = _English()
_PARSER = parser.parser(_WORDS)


def read_iso(text: str) -> datetime.datetime | None:
    """Read the usual forms of ISO 8601, which takes a hundredth of the general parser's time."""
    if _ISO.match(text):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(text)
    return None


def read_digits(text: str) -> datetime.datetime | None:
    """Read "20240205" or "2024-036", which are times only in a feature that holds times."""
    with contextlib.suppress(ValueError):
        if _DIGITS_ONLY.fullmatch(text):
            return parser.isoparse(f"{text[:8]}T{text[8:] or '00'}")
        if _ORDINAL.fullmatch(text):
            return parser.isoparse(text)
    return None


def is_day_first(text: str) -> bool | None:
    """Tell whether a date such as "31/12/2024" begins with its day. None means it does not show."""
    match = _YEAR_LAST.fullmatch(text)
    if match is None:
        return None
    is_first_a_day = int(match["first"]) > 12
    is_second_a_day = int(match["second"]) > 12
    return is_first_a_day if is_first_a_day != is_second_a_day else None


def read(text: str, day_first: bool | None) -> Moment | None:
    """Read a date, a time or a clock. Return None for text that has the looks of none.

    Raises:
        UnclearTimeError: If it has those looks, and not exactly one meaning.
    """
    if len(text) > _LONGEST:
        return None
    text = text.removeprefix("[").removesuffix("]")  # as in a web server's log
    clock = _CLOCK.search(text)
    if clock is None:
        return _read_day(text, day_first)

    # The clock is set afterwards, so that the rows of one day share the slow part.
    hour, minute, second, fraction = clock.groups(default="0")
    stand_in = 12 if hour == "12" else 1  # an hour that "am" and "pm" move just as far
    date = text[: clock.start()].rstrip(":_ ")
    day = _read_day(f"{date} {stand_in:02}:00{text[clock.end() :]}".lstrip(), day_first)
    if day is None:
        return None
    hours = day.hour - stand_in + int(hour)
    microsecond = int(fraction[:6].ljust(6, "0"))
    try:
        if (hours, minute, int(second)) == (24, "00", 0) and isinstance(day, datetime.datetime):
            return day.replace(hour=0) + datetime.timedelta(days=1)
        return day.replace(
            hour=hours, minute=int(minute), second=int(second), microsecond=microsecond
        )
    except (ValueError, OverflowError):
        raise UnclearTimeError(_UNREADABLE) from None


@functools.lru_cache(maxsize=4096)
def _read_day(text: str, day_first: bool | None) -> Moment | None:
    if quarter := _QUARTER.fullmatch(text):
        year = int(quarter[1] or quarter[4])
        return datetime.datetime(year, 3 * int(quarter[2] or quarter[3]) - 2, 1)
    if year_last := _YEAR_LAST.fullmatch(text):
        return _parse_dated(_with_year_first(year_last, day_first))
    if _CLOCK_ALONE.fullmatch(text):
        return _parse(text).timetz()
    is_numeric = _YEAR_FIRST.match(text) or _YEAR_AND_MONTH.fullmatch(text) or _ISO.match(text)
    if is_numeric or _names_a_month(text):
        return _parse_dated(text)
    return None


def _with_year_first(date: re.Match[str], day_first: bool | None) -> str:
    """Write a date whose day and month are both numbers in the one order that has no rival."""
    if day_first is None:
        raise UnclearTimeError(
            "a date that may begin with its day or with its month, and no day above 12 has shown "
            f"which; begin with a mini-batch that has such a day, or {_CURE}"
        )
    if is_day_first(date.string) not in (None, day_first):
        first = "day" if day_first else "month"
        raise UnclearTimeError(
            f"but the feature's other dates begin with the {first}; correct it, or {_CURE}"
        )
    month = date["second" if day_first else "first"]
    day = date["first" if day_first else "second"]
    year = _WORDS.convertyear(int(date["year"]), century_specified=len(date["year"]) == 4)
    return f"{year:04}-{month:0>2}-{day:0>2}{date['rest']}"


def _names_a_month(text: str) -> bool:
    """Tell whether text has a number and a month's name, and before any clock only dates' words."""
    words = _WORD.findall(_CLOCK.split(text, maxsplit=1)[0])
    if not any(map(_WORDS.month, words)) or not any(map(str.isdecimal, text)):
        return False
    return all(map(_is_word_of_dates, words))


def _is_word_of_dates(word: str) -> bool:
    meanings = _WORDS.month(word), _WORDS.weekday(word), _WORDS.ampm(word)
    return _WORDS.jump(word) or any(meaning is not None for meaning in meanings)


def _parse_dated(text: str) -> datetime.datetime:
    when = _parse(text)
    if when.year == _NO_YEAR.year or _MONTH_AND_NUMBER.fullmatch(text):
        raise UnclearTimeError(f"a date without a clear year; {_CURE}")
    return when


def _parse(text: str) -> datetime.datetime:
    text = _UTC_BEFORE_OFFSET.sub("", _COMMENT.sub("", text))
    try:
        return _PARSER.parse(text, default=_NO_YEAR, tzinfos=_zone)
    except UnclearTimeError:
        raise
    except (ValueError, ArithmeticError):
        raise UnclearTimeError(_UNREADABLE) from None


def _zone(name: str | None, offset: int | None) -> datetime.tzinfo | None:
    """Return a zone by its offset, or by a name that mail headers define, such as "EST"."""
    if offset is not None:
        return datetime.timezone(datetime.timedelta(seconds=offset))
    if name is None:
        return None
    zone = email.utils.parsedate_to_datetime(f"1 Jan 2000 00:00 {name}").tzinfo
    if zone is None:
        raise UnclearTimeError(
            f"whose zone {name} has no one meaning; write its offset, such as +01:00, or {_CURE}"
        )
    return zone
