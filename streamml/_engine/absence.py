"""What a key that is left out means, and when sparse columns give way to terms."""

import itertools
from collections.abc import Collection, Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _tuning as tuning
from .._encoder.columns import Cells, Column
from .._encoder.frames import SparseRow, is_count, look_like_counts
from .._kernels.state import Floats
from .components import Components


class Evidence(NamedTuple):
    """The features that could be zero where they are left out, in sampled and incoming rows."""

    names: list[Hashable]
    values: Floats  # with zeros for what is not given
    is_given: NDArray[np.bool_]


def gather(parts: Components, members: Sequence[Cells], new: Sequence[Column]) -> Evidence:
    """Return the evidence."""
    schema = parts.schema
    known = list(filter(schema.may_be_zero, schema.places))
    names = known + [c[0] for c in new if c[1:] in ((), ("True",)) and c[0] not in schema]
    places = {name: j for j, name in enumerate(names)}
    sampled = parts.scaler.sample[:, [schema.places[name][0] for name in known]]
    sampled[(sampled == 0) & np.array([name in schema.zero_set for name in known], bool)] = np.nan
    values = np.full((len(sampled) + len(members), len(names)), np.nan)
    values[: len(sampled), : len(known)] = sampled
    for row, cells in zip(values[len(sampled) :], members, strict=True):
        for name in places.keys() & cells.keys():
            value = cells[name]
            is_set = isinstance(value, str) and value == "True"
            row[places[name]] = value if isinstance(value, float) else is_set
    return Evidence(names, np.nan_to_num(values), values == values)


def judge(parts: Components, members: Sequence[Cells], seen: Evidence) -> list[Hashable]:
    """Return the features whose absence means zero.

    They have been left out, and never given as zero. And they have always been 1, or they look like
    counts, or there are many of them and few in a row. The first rows' verdicts are provisional.
    """
    schema, (names, values, is_given) = parts.schema, seen
    is_young = parts.scaler.rows_seen < tuning.JUDGED_AFTER
    if schema.absent == "zero" or any(type(cells) is SparseRow for cells in members):
        lacking = (n for n in names if n not in schema or not all(n in cells for cells in members))
        return [*schema.zeros, *lacking]
    kept = [name for name in schema.zeros if not is_young or name not in schema.unjudged]
    if schema.absent == "missing":
        return kept
    is_open = ~(is_given & (values == 0)).any(axis=0) & ~is_given.all(axis=0)
    is_counted = is_count(values, is_given.sum(axis=1, keepdims=True)).all(axis=0)
    is_new = is_given.sum(axis=0) == is_given[-len(members) :].sum(axis=0)
    few = is_given[:, is_open].sum() < (1 - tuning.CLEAR_SHARE) * is_given[:, is_open].size
    if few and np.count_nonzero(is_open & ~is_new) >= 2 * tuning.JUDGED_AFTER:
        is_zero = is_open & (is_given.mean(axis=0) < 0.5)
        schema.has_amounts |= bool(2 * (is_zero & is_counted).sum() < is_zero.sum())
    elif any(look_like_counts(values[:, own & is_counted]) for own in (is_open, True)):
        is_zero = is_open & is_counted
    else:
        is_zero = is_open & (values == is_given).all(axis=0) & (not is_young)
    return [*kept, *itertools.compress(names, is_zero & is_given.any(axis=0))]


def to_terms(parts: Components, seen: Evidence, zeros: Collection[Hashable]) -> set[Hashable]:
    """Return the features that should be terms from now on: all that are seldom there, if many."""
    schema, is_rare = parts.schema, (seen.values != 0).mean(axis=0) < tuning.CLEAR_SHARE
    born = [name for name in seen.names if name not in schema]
    is_over = schema.n_features + len(born) > parts.options.limit[0]
    found = {*itertools.compress(seen.names, is_rare), *(born if is_over else ())}
    found = found.intersection(zeros) - schema.declared.keys()
    are_many = schema.has_terms or is_over or len(found) > tuning.MOST_SPARSE_COLUMNS
    return found if are_many else set()


def move_to_terms(parts: Components, names: Collection[Hashable]) -> None:
    """Add some columns of the stored samples to their documents. The columns must then go."""
    schema, terms, memory = parts.schema, parts.terms, parts.memory
    moved = [name for name in schema.places if name in names]
    places = [schema.places[name][0] for name in moved]
    stamps = parts.stamps().tolist()
    stored = memory.rows[: len(memory)], parts.concepts.rows
    documents = terms.documents(stamps)
    for document, row in zip(documents, np.nan_to_num(np.vstack(stored)[:, places]), strict=True):
        document.update({moved[j]: float(row[j]) for j in np.flatnonzero(row)})
    if not schema.has_terms and len(moved) < len(schema.columns):
        terms.gain = tuning.FIRST_GAIN
    terms.hold(dict(zip(stamps, documents, strict=True)), terms.lessons())
    schema.update(has_terms=True)
