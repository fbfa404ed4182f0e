"""Settling a feature's form from all its values together: its unit, and the order of its dates."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from .._base.tuned import Tuned
from . import amounts, dates, notation, values
from .amounts import Amount
from .forms import Form
from .values import CATEGORY, KIND_MAJORITY, LONGEST_TEXT, NUMBER, Parsed

# Up to so many numbers with a word for their unit can as well be categories; a definition.
FEW_AMOUNTS: Tuned[int] = 16


def _texts(given: Iterable[Any]) -> list[str]:
    """Return the distinct texts that may spell something other than a category."""
    texts = (value for value in given if isinstance(value, str))
    free = dict.fromkeys(text.strip() for text in texts if type(text) is not values.Category)
    return [notation.normalised(text) for text in free if len(text) <= LONGEST_TEXT]


def with_day_order(form: Form, given: Sequence[Any]) -> Form:
    """Take the order of day and month that most of the telling dates have, unless one is known."""
    if form.day_first is not None:
        return form
    orders = [order for order in map(dates.is_day_first, _texts(given)) if order is not None]
    if not orders:
        return form
    return form._replace(day_first=2 * sum(orders) >= len(orders))


def amounts_in(given: Iterable[Any], with_codes: bool = False) -> list[Amount]:
    """Return the values that are numbers with a unit, and no times such as "9 am"."""
    found = []
    for text in _texts(given):
        amount = amounts.read(text)
        if amount is None or not amount.unit.name or (amount.is_code and not with_codes):
            continue
        if values.parse(text)[0] != values.TIME:
            found.append(amount)
    return found


def with_unit(
    form: Form, given: Sequence[Any], earlier: Callable[[], list[Any]], is_number: bool
) -> Form:
    """Take the unit that a feature's values share, unless one is known.

    A currency sign or a percent sign needs no second value, but says nothing about a feature that
    already `is_number` without it. Other text is a unit once it has stood beside two numbers, and
    beside more than have stood alone.
    """
    if form.unit.name or not amounts_in(given):
        return form
    evidence = [*earlier(), *given]
    commonest = amounts.commonest_unit(amounts_in(evidence))
    if commonest is None:
        return form
    unit, count = commonest
    numbers = {meaning for kind, meaning in map(values.parse, evidence) if kind == NUMBER}
    is_settled = not is_number if unit.is_sure else count > max(len(numbers), 1)
    return form._replace(unit=unit) if is_settled else form


def with_any_unit(form: Form, given: Sequence[Any]) -> Form:
    """Take any text that most of the first values have, in a feature that was declared a number."""
    found = amounts_in(given, with_codes=True)
    commonest = amounts.commonest_unit(found)
    if commonest is None or 2 * commonest[1] <= len(set(map(str, given))):
        return form
    return form._replace(unit=commonest[0])


def kind_of_feature(evidence: Sequence[Parsed], form: Form) -> str | None:
    """Do as `values.infer`, where a few amounts beside other words are categories.

    Among "2 years", "3 years" and "10+ years", the last would else be lost as a gap.
    """
    kind = values.infer(evidence)
    if kind != NUMBER or form.unit.is_sure:
        return kind
    numbers = {meaning for found, meaning in evidence if found == NUMBER}
    has_words = any(found == CATEGORY for found, _ in evidence)
    return CATEGORY if has_words and len(numbers) <= FEW_AMOUNTS else NUMBER


def mixed_units(given: Sequence[Any]) -> list[str]:
    """Return the units of values that are mostly measurements such as "2 kg" and "500 g"."""
    measurements = [amount for amount in amounts_in(given) if _is_measurement(amount)]
    if len(measurements) <= max(FEW_AMOUNTS, KIND_MAJORITY * len(_texts(given))):
        return []
    units = sorted({amount.unit.name for amount in measurements})
    return units if len(units) > 1 else []


def _is_measurement(amount: Amount) -> bool:
    """Tell whether an amount is unlike a seat's "12A" and an address's "12 High Street"."""
    before, after = amount.unit
    is_set_apart = bool(before) or after.startswith(" ") or "." in amount.digits
    return is_set_apart and len(after.split()) <= 1
