"""Giving columns to new features and categories, and matching them with a given prior."""

from collections.abc import Sequence

import numpy as np

from .. import _tuning as tuning
from .._base.checks import shown
from .._input.reader import Table
from .._input.schema import Cells, Column, Layout, column_name, natural_order
from .._kernels.state import Floats
from .._metric import prior as priors
from . import maintenance
from .components import Components


def admit(parts: Components, members: Sequence[Cells]) -> None:
    """Give columns to the new features and categories of rows about to be learned."""
    schema = parts.schema
    new = list(dict.fromkeys(column for cells in members for column in schema.unknown(cells)))
    by_position = _is_waiting_for_prior(parts) and any(len(column) == 1 for column in new)
    in_order = by_position or (parts.options.follows_first_row and not schema.numbers)
    if not in_order or all(isinstance(column[0], int) for column in new):
        new.sort(key=lambda column: (natural_order(column[0]), column[1:]))
    schema.warn_mistyped(new)
    retired: list[int] = []
    for column in schema.crowded(new, parts.options.category_room):
        schema.warn_crowded(column)
        siblings = set(schema.categories.get(column[0], {}).values()) - set(retired)
        stale = [place for place in _dormant(parts) if place in siblings]
        if stale and schema.has_waited(column):
            retired.append(stale[0])
        else:
            new.remove(column)
    if not new:
        return
    wanted = {name for cells in members for name in cells}
    dormant = [place for place in _dormant(parts) if schema.columns[place][0] not in wanted]
    layout = schema.change({*retired, *dormant[: -tuning.MOST_DORMANT]}, new)
    rows = np.array([schema.vector(cells) for cells in members], float)
    _reshape(parts, layout, np.fmax.reduce(rows, axis=0), new, by_position)


def _is_waiting_for_prior(parts: Components) -> bool:
    """Tell whether a prior without names has yet to meet the features that it is for."""
    prior = parts.options.prior
    return not parts.schema.numbers and priors.size_of(prior) > 0 and not priors.names_of(prior)


def _dormant(parts: Components) -> list[int]:
    """Return the columns that no stored sample uses, longest unseen first."""
    if parts.keeps_columns:
        return []
    absence = parts.scaler.absence()
    order = np.argsort(-absence, kind="stable")
    candidates = order[absence[order] > tuning.DORMANT_AFTER]
    stored = parts.memory.rows[: len(parts.memory), candidates]
    used = (stored == stored) & (stored != parts.scaler.blank[candidates])
    return list(candidates[~used.any(axis=0)].tolist())


def _reshape(
    parts: Components, layout: Layout, row: Floats, new: list[Column], by_position: bool
) -> None:
    options, scaler, metric, first = parts.options, parts.scaler, parts.metric, len(layout.kept)
    scaler.reshape(layout, row, options.standardize)
    metric.reshape(layout, [options.seed or 0, scaler.rows_seen])
    known = parts.schema.numbers if by_position else priors.names_of(options.prior) or ()
    names = {name: j for j, name in enumerate(known)}
    matches = [(first + i, names[n]) for i, n in enumerate(map(column_name, new)) if n in names]
    if matches:
        columns, given = np.array(matches).T
        scales, factor = priors.standardised(options.prior, metric.geometry, len(metric.factor))
        scaler.fix(columns, scales[given])
        metric.adopt_prior(columns, factor[:, given])
    parts.memory.reshape(layout)
    parts.concepts.convert(rows=layout.rows, factor=lambda old: metric.reshaped(old, layout))
    parts.pace.reshape(metric.size)
    parts.rule.reshape(layout, metric)
    maintenance.rebuild(parts)


def check_first_rows(parts: Components, tables: Sequence[Table]) -> None:
    """Refuse first rows that a given prior, or another option, cannot be matched with."""
    if parts.schema.numbers:
        return
    _check_prior(parts, tables)
    for i in range(len(tables[0]) if tables else 0):
        cells = {name: value for table in tables for name, value in table.cells(i).items()}
        if numeric := [name for name, value in cells.items() if isinstance(value, float)]:
            return parts.options.check_features(numeric)


def _check_prior(parts: Components, tables: Sequence[Table]) -> None:
    schema, prior = parts.schema, parts.options.prior
    size, names = priors.size_of(prior), priors.names_of(prior)
    if not size or (names and schema.columns):
        return
    for i in range(len(tables[0]) if tables else 0):
        cells = {name: value for table in tables for name, value in table.cells(i).items()}
        found = sum(isinstance(value, float) for value in cells.values())
        if names and cells:
            if not {column_name(c) for c in schema.unknown(cells)} & set(names):
                raise ValueError(
                    f"prior is for the features {shown(names)}, and the first row has "
                    f"none of them: {shown(list(cells))}"
                )
            return
        if found not in (0, size):
            raise ValueError(
                f"prior is for {size} features, but the first row has {found} numeric values; "
                "begin with a complete row, or give a prior that has names"
            )
        if found:
            return
