"""What a key that is left out means, and when sparse columns give way to terms."""

from collections.abc import Collection, Hashable, Sequence

import numpy as np

from .. import _tuning as tuning
from .._input.columns import Cells, Column, is_number
from .._input.sparse import SparseRow, is_count, look_like_counts
from .components import Components

Rows = list[dict[Hashable, float]]


def _seen(parts: Components, members: Sequence[Cells]) -> Rows:
    """Return the numbers in the sampled rows and in the incoming ones."""
    schema = parts.schema
    rows = [*map(schema.cells, parts.scaler.sample), *members]
    return [{name: value for name, value in row.items() if is_number(value)} for row in rows]


def judge(
    parts: Components, members: Sequence[Cells], new: Sequence[Column]
) -> tuple[list[Hashable], set[Hashable]]:
    """Return the features whose absence now means zero, and those that are settled either way."""
    schema = parts.schema
    born = [column[0] for column in new if len(column) == 1]
    lacking = {name for cells in members for name in schema.left_out(cells)}
    lacking.update(name for name in born if not all(name in cells for cells in members))
    if schema.absent == "zero" or any(type(cells) is SparseRow for cells in members):
        return [*(name for name in schema.numbers if name in lacking), *born], lacking
    if schema.absent == "missing" or not (lacking or (born and schema.is_sparse)):
        return [], set()
    rows, names = _seen(parts, members), [*(n for n in schema.unjudged if n in lacking), *born]
    values = {name: [row[name] for row in rows if name in row] for name in names}
    for name in lacking.intersection(schema.numbers):  # the sample may have none of its values
        if parts.scaler.is_constant[schema.numbers[name]]:
            values[name].append(float(parts.scaler.centre[schema.numbers[name]]))
    counts = [name for name in names if values[name] and all(map(is_count, values[name]))]
    if schema.is_sparse:
        return counts, lacking
    if look_like_counts(row.values() for row in rows):
        is_weighed = any(value % 1 for row in rows for value in row.values())
        return [*schema.numbers, *born] if is_weighed else counts, lacking
    if parts.scaler.rows_seen < tuning.JUDGED_AFTER:
        return [], lacking.difference(counts)
    # Counts may stand beside steady features, and one-hot codes beside sensors with gaps too.
    steady = {
        name
        for name in schema.numbers.keys() - lacking
        if 2 * sum(name in row for row in rows) > len(rows)
    }
    # A word that most texts have is a share of their length, unlike most steady features.
    common = {name for name in steady if all(0 < row.get(name, 0.5) < 1 for row in rows)}
    for visiting in ({*schema.unjudged, *born} - others for others in (steady, steady - common)):
        if look_like_counts([row[name] for name in row if name in visiting] for row in rows):
            return [name for name in (*schema.numbers, *born) if name in visiting], lacking
    return [name for name in counts if name in lacking and set(values[name]) == {1}], lacking


def to_terms(
    parts: Components, members: Sequence[Cells], new: Sequence[Column], zeros: Collection[Hashable]
) -> set[Hashable]:
    """Return the features that should be terms from now on, and have or would get a column."""
    schema, born = parts.schema, [column[0] for column in new if len(column) == 1]
    candidates = {*schema.zeros, *zeros}
    if schema.has_terms:
        candidates &= {*zeros, *(name for cells in members for name in schema.left_out(cells))}
    if len(candidates) <= tuning.MOST_SPARSE_COLUMNS * (not schema.has_terms):
        return set()
    rows = _seen(parts, members)
    counts = dict.fromkeys(candidates, 0)
    for row in rows:
        for name in candidates.intersection(row):
            counts[name] += row[name] != 0
    sparse = {name for name, count in counts.items() if count < tuning.STEADY_SHARE * len(rows)}
    if schema.n_features + len(born) > parts.options.limit[0]:
        is_keyed = any(type(cells) is SparseRow for cells in members)
        return sparse | candidates.intersection(born if is_keyed else ())
    return sparse if schema.has_terms or len(sparse) > tuning.MOST_SPARSE_COLUMNS else set()


def move_to_terms(parts: Components, names: Collection[Hashable]) -> None:
    """Add some columns of the stored samples to their documents. The columns must then go."""
    schema, terms, memory = parts.schema, parts.terms, parts.memory
    moved = [name for name in schema.numbers if name in names]
    places = [schema.numbers[name] for name in moved]
    stamps = parts.stamps().tolist()
    stored = [memory.rows[: len(memory)], *(concept.rows for concept in parts.concepts.aside)]
    documents = terms.documents(stamps)
    for document, row in zip(documents, np.nan_to_num(np.vstack(stored)[:, places]), strict=True):
        document.update({moved[j]: float(row[j]) for j in np.flatnonzero(row)})
    is_first_beside_columns = not schema.has_terms and len(moved) < len(schema.columns)
    gain = tuning.FIRST_GAIN if is_first_beside_columns else None
    terms.hold(dict(zip(stamps, documents, strict=True)), terms.lessons(), gain)
    schema.open_terms()
