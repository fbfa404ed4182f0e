"""The one rule for what kind a feature is, and the one converter for each kind."""

import math
from collections.abc import Container, Hashable, Iterable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import LARGEST, shown
from . import values
from .values import CATEGORY, GAP, NUMBER, TEXT, TIME, UNCLEAR, VECTOR


class Stray(float):
    """A gap in place of a value that is not of its feature's kind."""

    text: str


def kind_of(cell: Any) -> str:
    """Return the kind of a cell that is no gap."""
    if isinstance(cell, np.ndarray):
        return VECTOR
    return NUMBER if isinstance(cell, float) else CATEGORY if isinstance(cell, str) else TIME


def infer(evidence: Iterable[tuple[str, Any]]) -> str | None:
    """Return the kind that some parsed values speak for, in any order, or None if none does.

    Numbers, times or vectors must make most of the distinct values; else those are categories. A
    value that is the only one of its sort is overlooked, unless there is just one other.
    """
    found: dict[str, list[Any]] = {}
    for sort, meaning in evidence:
        if sort != GAP:
            found.setdefault(sort, []).append(id(meaning) if sort == VECTOR else meaning)
    unclear = found.pop(UNCLEAR, [])
    if any(len(own) > 1 for own in found.values()):
        found = {sort: own for sort, own in found.items() if len(own) > 1}
    distinct = {sort: len(set(own)) for sort, own in found.items()}
    for sort, count in distinct.items():
        if count >= tuning.CLEAR_SHARE * sum(distinct.values()):
            return None if len(found[sort]) <= len(unclear) else sort
    return CATEGORY if found else None


def read_cell(
    name: Hashable,
    value: Any,
    kind: str | None,
    merged: Container[Hashable] = (),
    without_none: Container[Hashable] = (),
) -> Any:
    """Read a value of a feature of some kind. A gap is NaN, and one of another kind a `Stray`.

    `Schema` says what the last two are.
    """
    value = values.plain(value)
    sort, meaning = values.parse(value)
    if kind == CATEGORY and sort == GAP and not values.is_blank(value):
        sort = CATEGORY
    if sort == GAP:
        return math.nan
    if kind == VECTOR:
        return values.vector(name, value)
    if sort == VECTOR or (sort == UNCLEAR and meaning is None):
        raise TypeError(
            f"feature {shown(name)} is {shown(value)}, a {type(value).__name__}; "
            "give each number or category a feature of its own"
        )
    is_text = isinstance(value, str)
    if kind == NUMBER and type(value) in (values.Category, bool, np.bool_):
        number = values.as_float(value)
        sort, meaning = (sort, meaning) if number is None else (NUMBER, number)
    if is_text and len(value.strip()) > values.LONGEST_TEXT:
        problem = f"a text of over {values.LONGEST_TEXT:,} characters; embed it, or drop it"
    elif sort == NUMBER and not abs(meaning) <= LARGEST and not (is_text and kind == CATEGORY):
        problem = f"which is not within ±{LARGEST:g}; pass None for a missing value, or rescale"
    elif kind == CATEGORY:
        found = values.category(value.strip() if is_text else value)
        if name in without_none and found.lower() in values.GAP_WORDS:
            return math.nan
        found = values.merged_code(found) if name in merged else found
        return values.Category(found) if type(value) is values.Category else found
    elif kind == TEXT:
        problem = "but only a PairClassifier takes text; put one of River's text steps in front"
    elif sort == UNCLEAR:
        problem = f"{meaning}. If it is a category, say so in kinds="
    elif sort == kind:
        return meaning
    else:
        stray = Stray("nan")
        stray.text = values.category(value.strip() if is_text else value)
        return stray
    raise ValueError(f"feature {shown(name)} is {shown(value)}, {problem}")


def misfit(text: str, kind: str) -> str:
    """Say what is wrong with a stray value, and what the cure is."""
    has_unit = kind == NUMBER and values.WITH_UNIT.fullmatch(text)
    cure = "take the unit off" if has_unit else "correct the value"
    return f"is {shown(text)}, but it has held {kind}s; {cure}, or name the feature in kinds="
