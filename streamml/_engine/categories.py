"""Finding room for new categories, and turning a feature of numeric codes into a nominal one."""

from collections.abc import Hashable, Sequence

import numpy as np

from .. import _tuning as tuning
from .._base.checks import shown
from .._input import values
from .._input.columns import Column
from .._input.schema import MOST_CATEGORIES
from .._kernels.state import Floats
from .components import Components


def stored_values(parts: Components, name: Hashable) -> Floats:
    """Return the values of a numeric feature that are still at hand."""
    place, memory, scaler = parts.schema.numbers[name], parts.memory, parts.scaler
    first = scaler.centre[place : place + int(scaler.is_constant[place])]
    found = np.concatenate([first, scaler.sample[:, place], memory.rows[: len(memory), place]])
    return np.asarray(found[found == found])


def settle(
    parts: Components, new: Sequence[Column], dormant: Sequence[int]
) -> tuple[list[Column], set[int]]:
    """Return the new columns that there is room for, and the old ones that make way for them."""
    schema, new, retired = parts.schema, list(new), set()
    for name, *category in new[:]:
        if len(category) != 1:
            continue
        if name in schema.numbers and schema.numbers[name] not in retired:
            schema.warn_once(
                name,
                f"has held whole numbers and is now {shown(category[0])}, so all its values count "
                "as categories. If that is a slip, correct it; else list the feature in nominal=.",
            )
            numbers, counts = np.unique(stored_values(parts, name), return_counts=True)
            commonest = numbers[np.argsort(-counts, kind="stable")[: MOST_CATEGORIES - 1]]
            codes = [(name, schema.code(name, number)) for number in commonest.tolist()]
            new += [column for column in codes if column not in new]
            retired.add(schema.numbers[name])
        elif name not in schema.forced and values.is_fraction(category[0]):
            first = next(iter(schema.categories.get(name, ())), None)
            if first is not None and values.is_word(first):
                schema.warn_once(
                    name,
                    f"is nominal because it began with {shown(first)}, so its numbers "
                    "count as categories. Correct that value, or list it in nominal=.",
                )
    for column in schema.crowded(new, parts.options.category_room):
        schema.warn_once(
            column[0],
            f"has more categories than there is room for ({MOST_CATEGORIES} at most), so further "
            "ones count as one 'other'. If it is an id, drop it.",
        )
        siblings = set(schema.categories.get(column[0], {}).values()) - retired
        stale = [place for place in dormant if place in siblings]
        if stale and schema.has_waited(column):
            retired.add(stale[0])
        else:
            new.remove(column)
    return new, retired


def warn_of_unseen_names(parts: Components) -> None:
    """Warn of the names in `nominal=` that the first rows did not have."""
    schema = parts.schema
    if tuning.NOMINAL_EXPECTED_BY <= parts.scaler.rows_seen < tuning.DORMANT_AFTER:
        for name in schema.forced:
            if name not in schema and schema.is_first_warning(name):
                parts.warn(
                    f"nominal= lists {shown(name)}, but none of the first {parts.scaler.rows_seen} "
                    "rows has such a feature; check its spelling"
                )
