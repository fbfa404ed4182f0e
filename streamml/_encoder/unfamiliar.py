"""What is new about a row, in ways that no distance shows."""

from collections.abc import Hashable

import numpy as np

from .._base.tuned import Tuned
from .._kernels.state import Floats
from .scaler import Scaler
from .schema import Schema
from .values import TIME

# Rows that a feature must have been known for, before a new value of it is news; a guard.
FAMILIAR_AFTER: Tuned[int] = 16
_ROUNDING = 1e-6  # a relative change that is no change


def features(schema: Schema, scaler: Scaler, row: Floats) -> list[Hashable]:
    """Return the features that have a new category, or a change after having been constant."""
    if scaler.rows_seen < FAMILIAR_AFTER:
        return []
    found = _with_new_category(schema, row) + _no_longer_constant(schema, scaler, row)
    # A time is expected to move on, and a column without a kind is none of the user's.
    return [name for name in dict.fromkeys(found) if schema.kinds.get(name, TIME) != TIME]


def _with_new_category(schema: Schema, row: Floats) -> list[Hashable]:
    found = []
    for name, places in schema.categories.items():
        is_closed = name in schema.coded or schema.form_of(name).is_full
        often_has_no_column = is_closed or name in schema.zero_set
        if not often_has_no_column and not any(row[place] for place in places.values()):
            found.append(name)
    return found


def _no_longer_constant(schema: Schema, scaler: Scaler, row: Floats) -> list[Hashable]:
    if not scaler.is_constant.any():
        return []
    is_old = scaler.first_varied <= scaler.rows_seen - FAMILIAR_AFTER
    differs = np.abs(row - scaler.centre) > _ROUNDING * np.abs(row)
    places = np.flatnonzero(is_old & scaler.is_constant & differs)
    return [schema.columns[place][0] for place in places]
