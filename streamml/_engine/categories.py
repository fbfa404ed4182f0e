"""What a feature has held, changes of its kind, and room for new categories."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import shown
from .._encoder import values
from .._encoder.columns import Cells, Column, column_kind
from .._encoder.schema import MOST_CATEGORIES, decoded
from .._encoder.values import CATEGORY, NUMBER, TEXT, Stray
from .components import Components

_RETYPED = (
    "has held values such as {}, and is of the kind {!r} from now on. If that is a slip, correct "
    "it; else name the feature in kinds=."
)
_HAS_UNIT = (
    "looks like numbers with a unit, such as {}, and counts as categories; take the unit off, or "
    "name the feature in kinds=."
)
_CROWDED = (
    f"has more categories than there is room for ({MOST_CATEGORIES} at most), so further ones "
    "count as one 'other'. If it is an id, drop it."
)


def held(parts: Components, name: Hashable) -> list[Any]:
    """Return the values of a feature in the sampled rows, and any that it is known to have had."""
    schema, scaler, places = parts.schema, parts.scaler, parts.schema.places.get(name, [])
    rows = scaler.sample[:, places]
    rows = rows[~np.isnan(rows).all(axis=1)]
    if name in schema.numbers:
        return list(rows[:, 0].tolist())
    if name in schema.categories:
        counts = zip(schema.categories[name], np.maximum(rows.sum(axis=0), 1).tolist(), strict=True)
        return [category for category, count in counts for _ in range(int(count))]
    own = [schema.columns[place] for place in places]
    return [decoded(own, (), row)[name] for row in rows]


def _warn(parts: Components, name: Hashable, message: str) -> None:
    if parts.schema.is_first_warning(name):
        parts.warn(f"feature {shown(name)} {message}")


def retype(parts: Components, members: Sequence[Cells], new: list[Column]) -> set[int]:
    """Return the columns of features that change their kind. Add to `new` what they then need."""
    schema, retired = parts.schema, set()
    for name, kind in {column[0]: column_kind(column) for column in new}.items():
        old = schema.kinds.get(name)
        if old is None or old == kind == CATEGORY:
            continue
        retired.update(schema.places[name])
        if (earlier := held(parts, name)) and old != kind:
            _warn(parts, name, _RETYPED.format(shown(earlier[0]), kind))
        if old == CATEGORY:  # its words are still evidence
            words = [text for text in earlier if values.parse(text)[0] != kind]
            schema.update(strays=schema.strays | {name: words[-MOST_CATEGORIES:]})
        if (old, kind) == (NUMBER, CATEGORY):
            stored = parts.memory.rows[: len(parts.memory), schema.numbers[name]]
            common = collections.Counter([*earlier, *stored[stored == stored].tolist()])
            codes = [(name, values.category(v)) for v, _ in common.most_common(MOST_CATEGORIES - 1)]
            new += [column for column in codes if column not in new]
    for cells in members:
        for name, value in cells.items():
            if type(value) is Stray:
                problem = values.misfit(value.text, schema.kinds.get(name, NUMBER))
                _warn(parts, name, f"{problem}. Such values count as gaps.")
    return retired


def _inspect(parts: Components, name: Hashable) -> set[int]:
    """Look at a feature that gets many categories. Return the columns that it should give up."""
    schema, places = parts.schema, parts.schema.categories[name]
    if sum(map(bool, map(values.WITH_UNIT.fullmatch, places))) >= tuning.CLEAR_SHARE * len(places):
        _warn(parts, name, _HAS_UNIT.format(shown(next(iter(places)))))
    if len(held(parts, name)) > len(places):
        return set()
    _warn(parts, name, "has had no value twice. If it is an id, drop it.")
    schema.update(wary=[*schema.wary, name])
    schema.must_wait([(name, category) for category in list(places)[1:]])
    return set(list(places.values())[1:])


def settle(parts: Components, new: list[Column], dormant: Any) -> tuple[list[Column], set[int]]:
    """Return the new columns that there is room for, and the old ones that make way for them.

    Where no value has come twice, as in ids, a category must do so to get a column.
    """
    schema, retired = parts.schema, set[int]()
    for name in dict.fromkeys(column[0] for column in new if len(column) == 2):
        if len(schema.categories.get(name, ())) == tuning.JUDGED_AFTER and name not in schema.wary:
            retired |= _inspect(parts, name)
    new = [column for column in new if not schema.must_wait([column])]
    for column in schema.crowded(new, parts.options.category_room):
        _warn(parts, column[0], _CROWDED)
        if column[0] not in schema.wary:
            schema.update(wary=[*schema.wary, column[0]])
        siblings = set(schema.categories.get(column[0], {}).values()) - retired
        stale = [place for place in dormant if place in siblings]
        if stale and not schema.must_wait([column]):
            retired.add(stale[0])
        else:
            new.remove(column)
    return new, retired


def warn_of_unseen_names(parts: Components) -> None:
    """Warn of the declared features that the first rows did not have."""
    schema, count = parts.schema, parts.scaler.rows_seen
    is_due = tuning.JUDGED_AFTER <= count < tuning.MEMORY
    for name, kind in schema.declared.items() if is_due else ():
        if kind != TEXT and name not in schema and schema.is_first_warning(name):
            option = "nominal" if name in (parts.options.nominal or ()) else "kinds"
            parts.warn(
                f"{option}= lists {shown(name)}, but none of the first {count} rows has such a "
                "feature; check its spelling"
            )
