"""What a feature has held, changes of its kind, and the step from columns to a code."""

import collections
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from .._base.checks import shown
from .._base.context import Context
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import lifting, values
from . import prior as priors
from .codes import CODE_WIDTH
from .columns import Cells, Column, code_columns, column_kind, column_name
from .scaler import Scaler
from .schema import Schema, decoded
from .values import CATEGORY, NUMBER, TEXT, Stray

# A feature with more values than this is coded; a bound on the work.
MOST_CATEGORIES: Tuned[int] = 64
# The rows between which a declared feature that has not come gets a warning.
_UNSEEN_WARNED_AFTER = 16
_UNSEEN_WARNED_UNTIL = 1000

_RETYPED = (
    "has held values such as {}, and is of the kind {!r} from now on. If that is a slip, correct "
    "it; else name the feature in kinds=."
)


def held(schema: Schema, scaler: Scaler, name: Hashable) -> list[Any]:
    """Return the values of a feature in the sampled rows, and any that it is known to have had.

    A coded category is given by a text that stands for its code.
    """
    places = schema.places.get(name, [])
    rows = scaler.sample[:, places]
    rows = rows[~np.isnan(rows).all(axis=1)]
    if name in schema.numbers:
        return list(rows[:, 0].tolist())
    if name in schema.coded:
        return [row.tobytes().hex() for row in rows]
    if name in schema.categories:
        counts = np.maximum(rows.sum(axis=0), 1).tolist()
        found: list[Any] = []
        for category, count in zip(schema.categories[name], counts, strict=True):
            found += [category] * int(count)
        return found
    columns = [schema.columns[place] for place in places]
    return [decoded(columns, (), row)[name] for row in rows]


class KindReview:
    """Decides, for one change of a schema, which features change kind and which become coded.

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
            form = schema.form_of(name)
            misfits = [value for value in earlier if values.parse(value, form)[0] != kind]
            # A few amounts with a word for their unit are as good one way as the other.
            is_either_way = kind == CATEGORY and not form.unit.is_sure
            if misfits and not is_either_way:
                self._warn(name, _RETYPED.format(shown(misfits[0]), kind))
            if old_kind == CATEGORY:
                # Its words are still evidence, should the kind be in doubt again.
                schema.update(strays=schema.strays | {name: misfits[-MOST_CATEGORIES:]})
            elif old_kind == NUMBER and kind == CATEGORY:
                column = stored[:, schema.numbers[name]]
                self._add_numbers(name, [*earlier, *column[~np.isnan(column)].tolist()])

    def _add_numbers(self, name: Hashable, numbers: list[float]) -> None:
        """Make categories of the numbers that a feature has held, the commonest first."""
        form = self._schema.form_of(name)
        by_count = collections.Counter(numbers).most_common()
        columns = [(name, values.number_as_category(number, form)) for number, _ in by_count]
        self.new = list(dict.fromkeys([*self.new, *columns]))

    def warn_of_strays(self, members: Sequence[Cells]) -> None:
        """Warn of values that do not fit their feature's kind."""
        for cells in members:
            for name, value in cells.items():
                if type(value) is Stray:
                    problem = values.misfit(value.text, self._schema.kinds.get(name, NUMBER))
                    self._warn(name, f"{problem}. Such values count as gaps.")

    def code_crowded(self) -> None:
        """Give a code to each feature whose new categories would take too many columns."""
        schema = self._schema
        options = self._context.options
        added = collections.Counter(column[0] for column in self.new if len(column) == 2)
        is_room_left = schema.n_further_columns + added.total() <= options.category_room
        most = MOST_CATEGORIES if is_room_left else CODE_WIDTH
        in_prior = priors.names_of(options.prior) or ()
        for name, count in added.items():
            is_crowded = len(schema.categories.get(name, ())) + count > most
            has_coded_prior = column_name(code_columns(name)[0]) in in_prior
            if is_crowded or has_coded_prior or schema.form_of(name).is_full:
                self._code(name)

    def _code(self, name: Hashable) -> None:
        columns = [column for column in self.new if column[0] == name and len(column) == 2]
        self._schema.codebook.note(category for _, category in columns)
        self.new = [column for column in self.new if column[0] != name] + code_columns(name)
        self.retired.update(replaced_by_code(self._schema, name))


def replaced_by_code(schema: Schema, name: Hashable) -> list[int]:
    """Return the columns that a feature gives up for its code. Those in a kernel must stay."""
    if schema.form_of(name).is_full or lifting.is_lifted(schema):
        return []
    return list(schema.categories.get(name, {}).values())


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
