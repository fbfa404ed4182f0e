"""What a feature has held, changes of its kind, and room for new categories."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base.checks import shown
from .._base.context import Context
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import values
from .columns import Cells, Column, column_kind
from .scaler import Scaler
from .schema import MOST_CATEGORIES, Schema, decoded
from .values import CATEGORY, NUMBER, TEXT, Stray

# A feature that has so many categories is inspected for being an id or an amount; a guard.
INSPECTED_AT: Tuned[int] = 16
# The share of its categories that must be numbers with a unit, for a warning; a definition.
UNIT_SHARE: Tuned[float] = 0.8
# The rows between which a declared feature that has not come gets a warning.
_UNSEEN_WARNED_AFTER = 16
_UNSEEN_WARNED_UNTIL = 1000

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


def held(schema: Schema, scaler: Scaler, name: Hashable) -> list[Any]:
    """Return the values of a feature in the sampled rows, and any that it is known to have had."""
    places = schema.places.get(name, [])
    rows = scaler.sample[:, places]
    rows = rows[~np.isnan(rows).all(axis=1)]
    if name in schema.numbers:
        return list(rows[:, 0].tolist())
    if name in schema.categories:
        counts = np.maximum(rows.sum(axis=0), 1).tolist()
        found: list[Any] = []
        for category, count in zip(schema.categories[name], counts, strict=True):
            found += [category] * int(count)
        return found
    columns = [schema.columns[place] for place in places]
    return [decoded(columns, (), row)[name] for row in rows]


class KindReview:
    """Decides, for one change of a schema, which features change kind and which categories fit.

    Attributes:
        new: The columns to add. It starts as all that the incoming rows lack.
        retired: The places of the columns to drop.
    """

    def __init__(self, schema: Schema, scaler: Scaler, context: Context, new: list[Column]) -> None:
        self._schema = schema
        self._scaler = scaler
        self._context = context
        self.new = new
        self.retired: set[int] = set()

    def _warn(self, name: Hashable, message: str) -> None:
        if self._schema.is_first_warning(name):
            self._context.warn(f"feature {shown(name)} {message}")

    def retype(self, stored: Floats) -> None:
        """Retire the columns of features that change their kind, and add what they then need."""
        schema = self._schema
        kinds = {column[0]: column_kind(column) for column in self.new}
        for name, kind in kinds.items():
            old_kind = schema.kinds.get(name)
            if old_kind is None or old_kind == kind == CATEGORY:
                continue
            self.retired.update(schema.places[name])
            earlier = held(schema, self._scaler, name)
            if earlier and old_kind != kind:
                self._warn(name, _RETYPED.format(shown(earlier[0]), kind))
            if old_kind == CATEGORY:
                # Its words are still evidence, should the kind be in doubt again.
                words = [text for text in earlier if values.parse(text)[0] != kind]
                schema.update(strays=schema.strays | {name: words[-MOST_CATEGORIES:]})
            elif old_kind == NUMBER and kind == CATEGORY:
                column = stored[:, schema.numbers[name]]
                self._add_codes(name, [*earlier, *column[~np.isnan(column)].tolist()])

    def _add_codes(self, name: Hashable, numbers: list[float]) -> None:
        """Make categories of the commonest numbers that a feature has held."""
        commonest = collections.Counter(numbers).most_common(MOST_CATEGORIES - 1)
        codes = [(name, values.category(number)) for number, _ in commonest]
        self.new += [column for column in codes if column not in self.new]

    def warn_of_strays(self, members: Sequence[Cells]) -> None:
        """Warn of values that do not fit their feature's kind."""
        for cells in members:
            for name, value in cells.items():
                if type(value) is Stray:
                    problem = values.misfit(value.text, self._schema.kinds.get(name, NUMBER))
                    self._warn(name, f"{problem}. Such values count as gaps.")

    def make_room(self, dormant: Sequence[int]) -> None:
        """Keep the new categories that there is room for, perhaps in place of `dormant` ones.

        Where no value has come twice, as in ids, a category must do so to get a column.
        """
        schema = self._schema
        given_up: set[int] = set()
        for name in dict.fromkeys(column[0] for column in self.new if len(column) == 2):
            count = len(schema.categories.get(name, ()))
            if count == INSPECTED_AT and name not in schema.wary:
                given_up |= self._inspect(name)
        self.new = [column for column in self.new if not schema.must_wait([column])]

        for column in schema.crowded(self.new, self._context.options.category_room):
            name = column[0]
            self._warn(name, _CROWDED)
            if name not in schema.wary:
                schema.update(wary=[*schema.wary, name])
            siblings = set(schema.categories.get(name, {}).values()) - given_up
            stale = [place for place in dormant if place in siblings]
            if stale and not schema.must_wait([column]):
                given_up.add(stale[0])
            else:
                self.new.remove(column)
        self.retired |= given_up

    def _inspect(self, name: Hashable) -> set[int]:
        """Look at a feature with many categories. Return the columns that it should give up."""
        schema = self._schema
        places = schema.categories[name]
        with_unit = [category for category in places if values.WITH_UNIT.fullmatch(category)]
        if len(with_unit) >= UNIT_SHARE * len(places):
            self._warn(name, _HAS_UNIT.format(shown(next(iter(places)))))
        has_repeated = len(held(schema, self._scaler, name)) > len(places)
        if has_repeated:
            return set()
        self._warn(name, "has had no value twice. If it is an id, drop it.")
        # It keeps its first column, and the other categories wait to come again.
        schema.update(wary=[*schema.wary, name])
        schema.must_wait([(name, category) for category in list(places)[1:]])
        return set(list(places.values())[1:])


def warn_of_unseen_names(schema: Schema, rows_seen: int, context: Context) -> None:
    """Warn of the declared features that the first rows did not have."""
    if not _UNSEEN_WARNED_AFTER <= rows_seen < _UNSEEN_WARNED_UNTIL:
        return
    for name, kind in schema.declared.items():
        if kind != TEXT and name not in schema and schema.is_first_warning(name):
            context.warn(
                f"kinds= lists {shown(name)}, but none of the first {rows_seen} rows has such a "
                "feature; check its spelling"
            )
