"""A time as columns: its order, and its place in the day, the week and the year.

The order is the seconds since 1970. Each cycle is a point on a circle, given by a sine and a
cosine, so that 23:59 lies next to 00:01.
"""

import datetime
import math
from collections.abc import Sequence

import numpy as np

_DAY = 86_400.0  # seconds
_WEEK = 7 * _DAY
_PERIODS = {"day": _DAY, "week": _WEEK, "year": 365.2425 * _DAY}
_EPOCH = datetime.datetime(1970, 1, 1)

# The names of a time's columns.
PARTS = ("order", *(f"{period} {wave}" for period in _PERIODS for wave in ("sin", "cos")))
_WEEK_SINE = PARTS.index("week sin")
_WEEK_COSINE = PARTS.index("week cos")


def moment(value: datetime.date | np.datetime64) -> datetime.datetime:
    """Return a date, or any library's time, as a plain `datetime`."""
    # Beyond the years that Python has, NumPy gives an integer.
    when = value.astype("datetime64[us]").item() if isinstance(value, np.datetime64) else value
    if not isinstance(when, datetime.date):
        raise ValueError("a time must lie within the years 1 to 9999")
    clock = when.timetz() if isinstance(when, datetime.datetime) else datetime.time()
    return datetime.datetime.combine(when, clock)


def instant(when: datetime.datetime) -> float:
    """Return the seconds since 1970. A time without a zone counts as UTC."""
    offset = when.utcoffset() or datetime.timedelta()
    return (when.replace(tzinfo=None) - _EPOCH - offset).total_seconds()


def columns(when: datetime.datetime) -> list[float]:
    """Return the columns of a time. The cycles go by its local clock."""
    local_seconds = instant(when.replace(tzinfo=None))
    values = [instant(when)]
    for period in _PERIODS.values():
        angle = math.tau * (local_seconds % period) / period
        values.append(math.sin(angle))
        values.append(math.cos(angle))
    return values


def from_columns(values: Sequence[float]) -> datetime.datetime:
    """Undo `columns`. A time whose clock is not UTC's gets that offset as its zone."""
    seconds = values[0]
    when = _EPOCH + datetime.timedelta(seconds=seconds)
    # The order goes by UTC and the week by the local clock, so they differ by the zone's offset.
    local_in_week = math.atan2(values[_WEEK_SINE], values[_WEEK_COSINE]) / math.tau * _WEEK
    offset_seconds = round((local_in_week - seconds + _WEEK / 2) % _WEEK - _WEEK / 2)
    if not 0 < abs(offset_seconds) < _DAY:
        return when
    offset = datetime.timedelta(seconds=offset_seconds)
    return (when + offset).replace(tzinfo=datetime.timezone(offset))
