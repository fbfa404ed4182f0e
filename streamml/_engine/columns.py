"""Giving columns to new features and categories, and matching them with a given prior."""

from collections.abc import Hashable, Sequence

import numpy as np

from .. import _tuning as tuning
from .._base.checks import shown
from .._input.columns import Cells, Column, Layout, column_name, is_given, is_number, natural_order
from .._input.landmarks import LANDMARK
from .._input.reader import TooManyFeaturesError, check_size
from .._input.schema import columns_for
from .._input.sparse import SparseRow
from .._input.tables import Table
from .._kernels.state import Floats
from .._metric import prior as priors
from . import absence, categories, maintenance
from .components import Components

_MUTED = 1e-60  # the inverse scale of a column that only the kernel reads


def admit(parts: Components, members: Sequence[Cells]) -> None:
    """Fit the columns to rows that are about to be learned."""
    schema = parts.schema
    new = list(dict.fromkeys(column for cells in members for column in schema.unknown(cells)))
    given = {column[0] for column in new if len(column) > 1}
    new = [column for column in new if len(column) > 1 or column[0] not in given]
    by_position = _is_waiting_for_prior(parts) and any(len(column) != 2 for column in new)
    in_order = by_position or (parts.options.follows_first_row and not schema.numbers)
    if not in_order or all(isinstance(column[0], int) for column in new):
        new.sort(key=lambda column: (natural_order(column[0]), column[1:]))
    schema.note(members)
    lacking = {name for cells in members for name in schema.left_out(cells)}
    zeros, terms = schema.zeros, set[Hashable]()
    if schema.absent != "missing" or any(type(cells) is SparseRow for cells in members):
        seen = absence.gather(parts, members, new)
        zeros = absence.judge(parts, members, seen)
        if terms := absence.to_terms(parts, seen, zeros):
            if parts.options.landmarks:
                raise TooManyFeaturesError(
                    "landmarks= needs columns, and these rows have too many sparse features for "
                    "that; embed them, or leave landmarks= out"
                )
            absence.move_to_terms(parts, terms)
    new = [column for column in new if column[0] not in terms]
    retired = categories.retype(parts, members, new)
    new, crowded_out = categories.settle(parts, new, _dormant(parts))
    retired |= crowded_out | {schema.places[name][0] for name in terms if name in schema}
    if new or retired or terms or schema.zero_set != set(zeros):
        layout = schema.change(retired | _surplus(parts, members, new, retired), new, zeros)
        check_size(schema.n_features, *parts.options.limit)
        rows = np.array([schema.vector(cells) for cells in members], float)
        reshape(parts, layout, np.fmax.reduce(rows, axis=0), new, by_position)
    if lacking and parts.scaler.rows_seen >= tuning.JUDGED_AFTER:
        schema.update(unjudged=[name for name in schema.unjudged if name not in lacking])


def unite(engines: Sequence[Components]) -> None:
    """Give the first the columns of all, and let them agree on which features are terms."""
    merged, zeros = engines[0], [name for parts in engines for name in parts.schema.zeros]
    known = {name for parts in engines for name in parts.terms.by_name()}
    if known or len(set(zeros)) > merged.options.limit[0]:
        terms = known.union(zeros)
        for parts in engines:
            absence.move_to_terms(parts, terms)
            gone = [own[0] for name, own in parts.schema.places.items() if name in terms]
            reshape(parts, parts.schema.change(gone, []), parts.scaler.centre[:0], [], False)
    own = set(merged.schema.columns)
    new = list(dict.fromkeys(c for parts in engines for c in parts.schema.columns if c not in own))
    new.sort(key=lambda column: (natural_order(column[0]), column[1:]))
    crowded = set(merged.schema.crowded(new, merged.options.category_room))
    new = [column for column in new if column not in crowded]
    if new or not merged.schema.zero_set.issuperset(zeros):
        layout = merged.schema.change([], new, [*merged.schema.zeros, *zeros])
        check_size(merged.schema.n_features, *merged.options.limit)
        reshape(merged, layout, np.zeros(len(merged.schema.columns)), new, False)


def _surplus(
    parts: Components, members: Sequence[Cells], new: Sequence[Column], retired: set[int]
) -> set[int]:
    """Return the dormant columns to drop: all but a few, or all if the limit would be passed."""
    schema, wanted = parts.schema, {name for cells in members for name in cells}
    dormant = [place for place in _dormant(parts) if schema.columns[place][0] not in wanted]
    is_tight = schema.n_features - len(retired) + len(new) > parts.options.limit[0]
    surplus = set(dormant if is_tight else dormant[: -tuning.MOST_DORMANT])
    for span in schema.spans.values():  # a vector goes whole, or not at all
        if not surplus.issuperset(places := range(span.start, span.stop)):
            surplus.difference_update(places)
    return surplus


def _is_waiting_for_prior(parts: Components) -> bool:
    """Tell whether a prior without names has yet to meet the features that it is for."""
    prior = parts.options.prior
    has_numbers = parts.schema.numbers or parts.schema.spans
    return not has_numbers and priors.size_of(prior) > 0 and not priors.names_of(prior)


def _dormant(parts: Components) -> list[int]:
    """Return the columns that no stored sample uses, longest unseen first."""
    if parts.has_items:
        return []
    unseen = parts.scaler.absence()
    order = np.argsort(-unseen, kind="stable")
    candidates = order[unseen[order] > tuning.DORMANT_AFTER]
    stored = parts.memory.rows[: len(parts.memory), candidates]
    used = (stored == stored) & (stored != parts.scaler.blank[candidates])
    return list(candidates[~used.any(axis=0)].tolist())


def reshape(
    parts: Components, layout: Layout, row: Floats, new: list[Column], by_position: bool
) -> None:
    """Have every part follow a change of the schema. New columns are centred on `row`."""
    options, scaler, metric, first = parts.options, parts.scaler, parts.metric, len(layout.kept)
    if parts.schema.has_terms and layout.new and not layout.old:
        parts.terms.gain = tuning.FIRST_GAIN
    scaler.reshape(layout, row, options.standardize, parts.schema.columns)
    if LANDMARK in parts.schema:
        added = np.arange(first, len(parts.schema.columns))
        scaler.fix(added, np.where(np.isin(added, parts.schema.places[LANDMARK]), 1.0, _MUTED))
    metric.reshape(layout, [options.seed or 0, scaler.rows_seen])
    numeric = [column_name(column) for column in parts.schema.columns if len(column) != 2]
    known = numeric if by_position else priors.names_of(options.prior) or ()
    names = {name: j for j, name in enumerate(known)}
    matches = [(first + i, names[n]) for i, n in enumerate(map(column_name, new)) if n in names]
    if matches:
        columns, given = np.array(matches).T
        scales, factor = priors.standardised(options.prior, metric.geometry, len(metric.factor))
        has_scale = ~np.isin(given, priors.constant_in(options.prior)) | scaler.is_fixed[columns]
        scaler.fix(columns[has_scale], scales[given[has_scale]])
        metric.adopt_prior(columns, factor[:, given])
    parts.memory.reshape(layout)
    parts.backlog.rows = layout.rows(parts.backlog.rows)
    parts.concepts.convert(rows=layout.rows, factor=lambda old: metric.reshaped(old, layout))
    parts.feedback.reshape(layout)
    parts.vote.reshape(layout)
    parts.rule.reshape(layout, metric)
    maintenance.rebuild(parts)


def check_first_rows(parts: Components, tables: Sequence[Table]) -> None:
    """Refuse first rows that a given prior, or another option, cannot be matched with."""
    if parts.schema.numbers or parts.schema.spans or parts.schema.has_terms:
        return
    _check_prior(parts, tables)
    for i in range(len(tables[0]) if tables else 0):
        if numeric := [name for name, value in _given(tables, i).items() if is_number(value)]:
            return parts.options.check_features(numeric)


def _given(tables: Sequence[Table], i: int) -> Cells:
    """Return the values that any member of one constraint has."""
    pairs = (pair for table in tables for pair in table.cells(i).items())
    return {name: value for name, value in pairs if is_given(value)}


def _check_prior(parts: Components, tables: Sequence[Table]) -> None:
    schema, prior = parts.schema, parts.options.prior
    size, names = priors.size_of(prior), priors.names_of(prior)
    if not size or (names and schema.columns):
        return
    for i in range(len(tables[0]) if tables else 0):
        cells = _given(tables, i)
        found = sum(len(columns_for(n, v)) for n, v in cells.items() if not isinstance(v, str))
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
