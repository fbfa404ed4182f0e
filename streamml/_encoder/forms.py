"""How the values of one feature are written, where a single value does not tell."""

import datetime
from typing import Any, NamedTuple

from .amounts import Unit


class Form(NamedTuple):
    """What a feature's earlier values have settled about the reading of the next."""

    unit: Unit = Unit()  # of its amounts
    day_first: bool | None = None  # whether "03/04/2020" is in April; None while nothing has shown
    has_zone: bool = False  # whether its first time had one, so that its times come back with it
    merges_codes: bool = False  # it held numbers before categories, so "007" and "7" are one
    # As the files of earlier formats read categories.
    none_is_gap: bool = False  # "None" and "NA" are gaps
    names_enums: bool = False  # an enum's member stands for its name, and not for its value
    is_full: bool = False  # it gets no more columns, and keeps those that it has beside any code

    def saved(self) -> dict[str, Any]:
        """Return it as plain data."""
        return self._asdict() | {"unit": list(self.unit)}


PLAIN = Form()


def restored(saved: dict[str, Any]) -> Form:
    """Undo `Form.saved`."""
    return Form(**saved)._replace(unit=Unit(*saved["unit"]))


def is_sound(saved: object) -> bool:
    """Tell whether a saved value is a form."""
    if type(saved) is not dict or saved.keys() != set(Form._fields):
        return False
    unit = saved["unit"]
    if type(unit) is not list or [type(text) for text in unit] != [str, str]:
        return False
    flags = [saved[name] for name in Form._fields if name not in ("unit", "day_first")]
    return all(type(flag) is bool for flag in flags) and type(saved["day_first"]) in _FLAG_OR_NONE


_FLAG_OR_NONE = (bool, type(None))


class Formed:
    """A cell whose reading has settled more of its feature's `form`, for the schema to note."""

    form: Form


class _FormedNumber(float, Formed):
    pass


class _FormedDatetime(datetime.datetime, Formed):
    pass


class _FormedTime(datetime.time, Formed):
    pass


FORMED_TYPES = frozenset([_FormedNumber, _FormedDatetime, _FormedTime])


def formed(cell: Any, form: Form) -> Any:
    """Return a number or a time as a cell that carries a form, and any other cell as it is."""
    carrier: Formed
    if type(cell) is float:
        carrier = _FormedNumber(cell)
    elif isinstance(cell, datetime.datetime):
        carrier = _FormedDatetime.combine(cell, cell.timetz())
    elif isinstance(cell, datetime.time):
        carrier = _FormedTime(cell.hour, cell.minute, cell.second, cell.microsecond, cell.tzinfo)
    else:
        return cell
    carrier.form = form
    return carrier
