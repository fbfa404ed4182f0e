"""What a key that is left out means, and when sparse columns give way to terms."""

import itertools
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._base.tuned import Tuned
from .._kernels.state import Floats
from .columns import Cells, Column
from .events import Document, NewTerms, StoredRows
from .frames import SparseRow, is_count, look_like_counts
from .scaler import Scaler
from .schema import Schema

# Rows before the verdict on a feature's absence is final; a guard.
ABSENCE_JUDGED_AFTER: Tuned[int] = 16
# Features are sparse amounts if so many of them, or more, have this share of their cells left out.
FEWEST_SPARSE_AMOUNTS: Tuned[int] = 32
SPARSE_SHARE: Tuned[float] = 0.8
# A feature that this share of the rows have keeps its column, when others become terms.
COLUMN_SHARE: Tuned[float] = 0.8
# Beyond so many, sparse columns become terms; a bound on time.
COLUMNS_BEFORE_TERMS: Tuned[int] = 128


class Evidence(NamedTuple):
    """The features that could be zero where they are left out, in sampled and incoming rows."""

    names: list[Hashable]
    values: Floats  # with zeros for what is not given
    is_given: NDArray[np.bool_]


def has_sparse_row(members: Sequence[Cells]) -> bool:
    """Tell whether any row says itself that its absent keys are zeros."""
    return any(type(cells) is SparseRow for cells in members)


def gather(
    schema: Schema, scaler: Scaler, members: Sequence[Cells], new: Sequence[Column]
) -> Evidence:
    """Return the evidence of the scaler's sample, and then of the incoming rows."""
    known = [name for name in schema.places if schema.may_be_zero(name)]
    numbers_and_flags = [column[0] for column in new if column[1:] in ((), ("True",))]
    names = known + [name for name in numbers_and_flags if name not in schema]

    sampled = scaler.sample[:, [schema.places[name][0] for name in known]]
    # Where absence already means zero, a stored zero was a key that was left out.
    stands_for_absence = np.array([name in schema.zero_set for name in known], bool)
    sampled[(sampled == 0) & stands_for_absence] = np.nan

    values = np.full((len(sampled) + len(members), len(names)), np.nan)
    values[: len(sampled), : len(known)] = sampled
    places = {name: place for place, name in enumerate(names)}
    for row, cells in zip(values[len(sampled) :], members, strict=True):
        for name in places.keys() & cells.keys():
            row[places[name]] = _as_number(cells[name])
    return Evidence(names, np.nan_to_num(values), ~np.isnan(values))


def _as_number(cell: object) -> float:
    if isinstance(cell, float):
        return cell
    return float(isinstance(cell, str) and cell == "True")


def judge(
    schema: Schema, rows_seen: int, members: Sequence[Cells], seen: Evidence
) -> list[Hashable]:
    """Return the features whose absence means zero. The first rows' verdicts are provisional."""
    if schema.absent == "zero" or has_sparse_row(members):
        lacking = [
            name
            for name in seen.names
            if name not in schema or any(name not in cells for cells in members)
        ]
        return [*schema.zeros, *lacking]

    is_young = rows_seen < ABSENCE_JUDGED_AFTER
    settled = [name for name in schema.zeros if not (is_young and name in schema.unjudged)]
    if schema.absent == "missing":
        return settled
    is_zero = _infer_zeros(schema, seen, len(members), is_young)
    was_ever_given = seen.is_given.any(axis=0)
    return [*settled, *itertools.compress(seen.names, is_zero & was_ever_given)]


def _infer_zeros(
    schema: Schema, seen: Evidence, incoming: int, is_young: bool
) -> NDArray[np.bool_]:
    """Tell which features are zero where they are left out, when the options do not say.

    They have been left out, and never given as zero. And there are many of them and few in a row,
    or they look like counts, or they have always been 1.
    """
    values = seen.values
    is_given = seen.is_given
    was_given_as_zero = (is_given & (values == 0)).any(axis=0)
    is_open = ~was_given_as_zero & ~is_given.all(axis=0)
    row_sizes = is_given.sum(axis=1, keepdims=True)
    is_counted = is_count(values, row_sizes).all(axis=0)

    is_new = is_given.sum(axis=0) == is_given[-incoming:].sum(axis=0)
    are_many = np.count_nonzero(is_open & ~is_new) >= FEWEST_SPARSE_AMOUNTS
    open_cells = is_given[:, is_open]
    are_mostly_absent = open_cells.sum() < (1 - SPARSE_SHARE) * open_cells.size
    if are_many and are_mostly_absent:
        is_zero = is_open & (is_given.mean(axis=0) < 0.5)
        counts = (is_zero & is_counted).sum()
        if 2 * counts < is_zero.sum():
            schema.has_amounts = True
        return np.asarray(is_zero)

    is_open_count = is_open & is_counted
    if look_like_counts(values[:, is_open_count]) or look_like_counts(values[:, is_counted]):
        return np.asarray(is_open_count)

    if is_young:
        return np.zeros(len(seen.names), bool)
    is_always_one = (values == is_given).all(axis=0)
    return np.asarray(is_open & is_always_one)


def choose_terms(
    schema: Schema, seen: Evidence, zeros: Collection[Hashable], most_features: int
) -> set[Hashable]:
    """Return the features that should be terms from now on: all that are seldom there, if many."""
    is_rare = (seen.values != 0).mean(axis=0) < COLUMN_SHARE
    candidates = set(itertools.compress(seen.names, is_rare))
    unknown = [name for name in seen.names if name not in schema]
    passes_limit = schema.n_features + len(unknown) > most_features
    if passes_limit:
        candidates.update(unknown)
    chosen = candidates.intersection(zeros) - schema.declared.keys()
    if schema.has_terms or passes_limit or len(chosen) > COLUMNS_BEFORE_TERMS:
        return chosen
    return set()


def start_terms(schema: Schema, names: Collection[Hashable], stored: StoredRows) -> NewTerms:
    """Have terms from now on, and read some features' stored columns as terms. Those must go."""
    moved = [name for name in schema.places if name in names]
    places = [schema.places[name][0] for name in moved]
    rows = np.vstack([stored.in_use[:, places], stored.set_aside[:, places]])
    documents: dict[int, Document] = {}
    for stamp, row in zip(stored.stamps.tolist(), np.nan_to_num(rows), strict=True):
        documents[stamp] = {moved[j]: float(row[j]) for j in np.flatnonzero(row)}
    are_first_beside_columns = not schema.has_terms and len(moved) < len(schema.columns)
    schema.update(has_terms=True)
    return NewTerms(documents, are_first_beside_columns)
