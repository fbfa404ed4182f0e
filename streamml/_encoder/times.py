"""A time as columns: its order, and its place in the day, the week and the year.

The order is the seconds since 1970. Each cycle is a point on a circle, given by a sine and a
cosine, so that 23:59 lies next to 00:01. A clock time without a date has gaps for the week and the
year, and its order is the seconds since midnight.
"""

import datetime
import math
from collections.abc import Sequence

import numpy as np

Moment = datetime.datetime | datetime.time

_DAY = 86_400.0  # seconds
_WEEK = 7 * _DAY
_YEAR = 365.2425 * _DAY
PERIODS = {"day": _DAY, "week": _WEEK, "year": _YEAR}
_EPOCH = datetime.datetime(1970, 1, 1)
_FIRST_DAY = _EPOCH.toordinal()

# The names of a time's columns.
PARTS = ("order", *(f"{period} {wave}" for period in PERIODS for wave in ("sin", "cos")))
_DAY_SINE = PARTS.index("day sin")
_WEEK_SINE = PARTS.index("week sin")


def moment(value: datetime.date | np.datetime64) -> datetime.datetime:
    """Return a date, or any library's time, as a plain `datetime`."""
    if type(value) is datetime.datetime:
        return value
    # Beyond the years that Python has, NumPy gives an integer.
    when = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value
    if not isinstance(when, datetime.date):
        raise ValueError("a time must lie within the years 1 to 9999")
    clock = when.timetz() if isinstance(when, datetime.datetime) else datetime.time()
    return datetime.datetime.combine(when, clock)


def _local_seconds(when: Moment) -> float:
    """Return the seconds since 1970, or since midnight, by a time's own clock."""
    days = when.toordinal() - _FIRST_DAY if isinstance(when, datetime.datetime) else 0
    seconds = ((days * 24 + when.hour) * 60 + when.minute) * 60 + when.second
    return (seconds * 10**6 + when.microsecond) / 10**6  # integers, so that it is rounded once


def _offset_seconds(when: Moment) -> float:
    offset = when.utcoffset()
    return offset.total_seconds() if offset else 0.0


def instant(when: Moment) -> float:
    """Return the seconds since 1970. A time without a zone counts as UTC."""
    return _local_seconds(when) - _offset_seconds(when)


def columns(when: Moment) -> list[float]:
    """Return the columns of a time. The cycles go by its local clock."""
    local = _local_seconds(when)
    day = math.tau * (local % _DAY) / _DAY
    week = year = math.nan
    if isinstance(when, datetime.datetime):
        week = math.tau * (local % _WEEK) / _WEEK
        year = math.tau * (local % _YEAR) / _YEAR
    return [
        local - _offset_seconds(when),
        math.sin(day),
        math.cos(day),
        math.sin(week),
        math.cos(week),
        math.sin(year),
        math.cos(year),
    ]


def from_columns(values: Sequence[float], has_zone: bool = False) -> Moment:
    """Undo `columns`. A time whose clock is not UTC's gets that offset as its zone.

    Any other is naive, or in UTC if its feature `has_zone`.
    """
    seconds = values[0]
    has_date = not math.isnan(values[_WEEK_SINE])
    # The order goes by UTC and the cycles by the local clock, so they differ by the zone's offset.
    sine, period = (_WEEK_SINE, _WEEK) if has_date else (_DAY_SINE, _DAY)
    local_in_period = math.atan2(values[sine], values[sine + 1]) / math.tau * period
    offset_seconds = round((local_in_period - seconds + period / 2) % period - period / 2)
    if abs(offset_seconds) >= _DAY:  # which no zone has
        offset_seconds = 0
    offset = datetime.timedelta(seconds=offset_seconds)
    try:
        when = _EPOCH + (datetime.timedelta(seconds=seconds) + offset)
    except OverflowError:  # a float rounds the last microsecond up into the year 10000
        when = datetime.datetime.max if seconds > 0 else datetime.datetime.min
    if offset or has_zone:
        when = when.replace(tzinfo=datetime.timezone(offset))
    return when if has_date else when.timetz()
