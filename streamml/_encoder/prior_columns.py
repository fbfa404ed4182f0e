"""Matching the columns with the features of a prior that was given."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._base.checks import shown
from .._base.options import Options
from . import prior as priors
from .columns import Cells, Layout, column_name, is_given, is_number
from .events import PriorMatch
from .prior import Prior
from .schema import Schema, columns_for
from .tables import Table


def is_unmatched(schema: Schema, prior: Prior) -> bool:
    """Tell whether a prior without names has yet to meet the features that it is for."""
    if schema.numbers or schema.spans:
        return False
    return priors.size_of(prior) > 0 and not priors.names_of(prior)


def match(prior: Prior, layout: Layout, by_position: bool) -> PriorMatch | None:
    """Return the new columns that a prior knows: by name, or else in the numeric ones' order."""
    if by_position:
        names = [column_name(column) for column in layout.columns if len(column) != 2]
    else:
        names = priors.names_of(prior) or []
    given_places = {name: place for place, name in enumerate(names)}
    columns = []
    given = []
    for place, column in layout.new.items():
        name = column_name(column)
        if name in given_places:
            columns.append(place)
            given.append(given_places[name])
    if not columns:
        return None
    return PriorMatch(np.array(columns), np.array(given))


def check_first_rows(schema: Schema, options: Options, tables: Sequence[Table]) -> None:
    """Refuse first rows that a given prior, or another option, cannot be matched with."""
    if schema.numbers or schema.spans or schema.has_terms or not tables:
        return
    names = priors.names_of(options.prior)
    size = priors.size_of(options.prior)
    if names and not schema.columns:
        _check_names(schema, names, _first_values(tables, lambda value: True))
    elif size and not names:
        _check_count(size, _first_values(tables, lambda value: not isinstance(value, str)))
    numbers = _first_values(tables, is_number)
    if numbers:
        options.check_features(list(numbers))


def _check_names(schema: Schema, names: list[Hashable], cells: Cells) -> None:
    found = {column_name(column) for column in schema.unknown(cells)}
    if cells and found.isdisjoint(names):
        raise ValueError(
            f"prior is for the features {shown(names)}, and the first row has "
            f"none of them: {shown(list(cells))}"
        )


def _check_count(size: int, cells: Cells) -> None:
    found = sum(len(columns_for(name, value)) for name, value in cells.items())
    if found not in (0, size):
        raise ValueError(
            f"prior is for {size} features, but the first row has {found} numeric values; "
            "begin with a complete row, or give a prior that has names"
        )


def _first_values(tables: Sequence[Table], counts: Callable[[Any], bool]) -> Cells:
    """Return the values that count, of all the members of the first constraint that has any."""
    for i in range(len(tables[0])):
        found: Cells = {}
        for table in tables:
            for name, value in table.cells(i).items():
                if is_given(value) and counts(value):
                    found[name] = value
        if found:
            return found
    return {}
