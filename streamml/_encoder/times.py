"""A time as columns: its order, and its place in the day, the week and the year."""

import datetime
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

_DAY = 86_400.0
_PERIODS = {"day": _DAY, "week": 7 * _DAY, "year": 365.2425 * _DAY}
PARTS = ("order", *(f"{period} {wave}" for period in _PERIODS for wave in ("sin", "cos")))
_EPOCH = datetime.datetime(1970, 1, 1)


def moment(value: Any) -> datetime.datetime:
    """Return a date, or any library's time, as a `datetime`."""
    if isinstance(value, np.datetime64):
        value = value.astype("datetime64[us]").item()
    if not isinstance(value, datetime.date):
        raise ValueError("a time must lie within the years 1 to 9999")
    clock = value.timetz() if isinstance(value, datetime.datetime) else datetime.time()
    return datetime.datetime.combine(value, clock)


def instant(when: datetime.datetime) -> float:
    """Return the seconds since 1970. A time without a zone counts as UTC."""
    offset = when.utcoffset() or datetime.timedelta()
    return (when.replace(tzinfo=None) - _EPOCH - offset).total_seconds()


def columns(when: datetime.datetime) -> list[float]:
    """Return the columns of a time. The cycles go by its local clock."""
    local = instant(when.replace(tzinfo=None))
    angles = (math.tau * (local % period) / period for period in _PERIODS.values())
    return [instant(when), *(wave(angle) for angle in angles for wave in (math.sin, math.cos))]


def from_columns(values: Sequence[float]) -> datetime.datetime:
    """Undo `columns`. A time whose clock is not UTC's gets that offset as its zone."""
    week = _PERIODS["week"]
    local = math.atan2(values[3], values[4]) / math.tau * week
    offset = datetime.timedelta(seconds=round((local - values[0] + week / 2) % week - week / 2))
    when = _EPOCH + datetime.timedelta(seconds=values[0])
    is_zoned = 0 < abs(offset.total_seconds()) < _DAY
    return (when + offset).replace(tzinfo=datetime.timezone(offset)) if is_zoned else when
