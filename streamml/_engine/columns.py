"""Giving columns to new features and categories, and matching them with a given prior."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base.checks import shown
from .._encoder import prior as priors
from .._encoder.columns import Cells, Layout, column_name, is_given, is_number, natural_order
from .._encoder.frames import SparseRow
from .._encoder.landmarks import LANDMARK
from .._encoder.reader import TooManyFeaturesError, check_size
from .._encoder.schema import columns_for
from .._encoder.tables import Table
from .._metric.prior import standardised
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
        retired |= _surplus(parts, members, len(new) - len(retired))
        layout = schema.change(retired, new, zeros)
        check_size(schema.n_features, *parts.options.limit)
        rows = np.array([schema.vector(cells) for cells in members], float)
        reshape(parts, layout, np.fmax.reduce(rows, axis=0), by_position)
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
            reshape(parts, parts.schema.change(gone, []))
    own = set(merged.schema.columns)
    new = list(dict.fromkeys(c for parts in engines for c in parts.schema.columns if c not in own))
    new.sort(key=lambda column: (natural_order(column[0]), column[1:]))
    crowded = set(merged.schema.crowded(new, merged.options.category_room))
    new = [column for column in new if column not in crowded]
    if new or not merged.schema.zero_set.issuperset(zeros):
        layout = merged.schema.change([], new, [*merged.schema.zeros, *zeros])
        check_size(merged.schema.n_features, *merged.options.limit)
        reshape(merged, layout)


def _surplus(parts: Components, members: Sequence[Cells], added: int) -> set[int]:
    """Return the dormant columns to drop: all but a few, or all if the limit would be passed."""
    schema, wanted = parts.schema, {name for cells in members for name in cells}
    dormant = [place for place in _dormant(parts) if schema.columns[place][0] not in wanted]
    is_tight = schema.n_features + added > parts.options.limit[0]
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


def reshape(parts: Components, layout: Layout, row: Any = 0.0, by_position: bool = False) -> None:
    """Have every part follow a change of the schema. New columns are centred on `row`."""
    options, scaler, metric, concepts = parts.options, parts.scaler, parts.metric, parts.concepts
    if parts.schema.has_terms and layout.new and not layout.old:
        parts.terms.gain = tuning.FIRST_GAIN
    scaler.take_columns(layout, row, options.standardize)
    if LANDMARK in parts.schema:
        for j, column in layout.new.items():
            scaler.inverse_scale[j] = 1.0 if column[0] == LANDMARK else _MUTED
            scaler.is_fixed[j] = True
    metric.take_columns(layout, [options.seed or 0, scaler.rows_seen])
    numeric = [column_name(column) for column in parts.schema.columns if len(column) != 2]
    known = numeric if by_position else priors.names_of(options.prior) or ()
    names = {name: j for j, name in enumerate(known)}
    matches = [(j, names[n]) for j, new in layout.new.items() if (n := column_name(new)) in names]
    if matches:
        columns, given = np.array(matches).T
        scales, factor = standardised(options.prior, metric.geometry, len(metric.factor))
        has_scale = ~np.isin(given, priors.constant_in(options.prior)) | scaler.is_fixed[columns]
        scaler.inverse_scale[columns[has_scale]] = scales[given[has_scale]]
        scaler.is_fixed[columns[has_scale]] = True
        metric.adopt_prior(columns, factor[:, given])
    factors = [metric.reshaped(factor, layout) for factor in concepts.factors]
    concepts.factors = np.reshape(factors, (len(factors), *metric.factor.shape))
    for each in parts.memory, parts.backlog, concepts, parts.feedback, parts.additive, parts.rule:
        each.reshape(layout)
    maintenance.rebuild(parts)


def check_first_rows(parts: Components, tables: Sequence[Table]) -> None:
    """Refuse first rows that a given prior, or another option, cannot be matched with."""
    schema, prior = parts.schema, parts.options.prior
    if schema.numbers or schema.spans or schema.has_terms or not tables:
        return
    size, names = priors.size_of(prior), priors.names_of(prior)
    if names and not schema.columns:
        cells = next(_given(tables, lambda value: True), {})
        if cells and not {column_name(column) for column in schema.unknown(cells)} & set(names):
            raise ValueError(
                f"prior is for the features {shown(names)}, and the first row has "
                f"none of them: {shown(list(cells))}"
            )
    elif size and not names:
        cells = next(_given(tables, lambda value: not isinstance(value, str)), {})
        if (found := sum(len(columns_for(*cell)) for cell in cells.items())) not in (0, size):
            raise ValueError(
                f"prior is for {size} features, but the first row has {found} numeric values; "
                "begin with a complete row, or give a prior that has names"
            )
    if numeric := next(_given(tables, is_number), None):
        parts.options.check_features(list(numeric))


def _given(tables: Sequence[Table], counts: Callable[[Any], bool]) -> Iterator[Cells]:
    """Yield the values that count, of all the members of each constraint that has any."""
    for i in range(len(tables[0])):
        pairs = (pair for table in tables for pair in table.cells(i).items())
        if cells := {name: value for name, value in pairs if is_given(value) and counts(value)}:
            yield cells
