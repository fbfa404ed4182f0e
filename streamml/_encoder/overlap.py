"""Refusing a constraint whose rows have no feature in common, and so cannot be compared."""

from collections.abc import Sequence

import numpy as np

from .._base.checks import shown
from .columns import Cells
from .frames import SparseRow, is_count, look_like_counts
from .schema import Schema
from .tables import NumericTable, Table


def check_rows(schema: Schema, members: Sequence[Cells], place: str = "") -> None:
    """Refuse the rows of a pair, a triplet or a page, if any shares no feature with the first."""
    anchor = members[0]
    for other in members[1:]:
        is_apart = anchor and other and anchor.keys().isdisjoint(other)
        if is_apart and not (_may_omit_zeros(schema, anchor) and _may_omit_zeros(schema, other)):
            raise ValueError(
                f"{place}two rows have no feature in common: {shown(list(anchor))} and "
                f"{shown(list(other))}. Give their features the same names, or set absent='zero' "
                "if a feature that is left out means zero"
            )


def may_be_apart(members: Sequence[object]) -> bool:
    """Tell whether `check_rows` could refuse some raw rows, which the quick reader has taken."""
    anchor = members[0]
    if type(anchor) is dict:
        names = anchor.keys()
        for other in members:
            if type(other) is dict and names.isdisjoint(other):
                return True
    return False


def check_tables(schema: Schema, tables: Sequence[Table]) -> None:
    """Do that for each constraint of a mini-batch."""
    count = len(tables[0])
    if all(isinstance(table, NumericTable) for table in tables):  # whose rows all have one shape
        count = min(count, 1)
    for i in range(count):
        check_rows(schema, [table.cells(i) for table in tables], f"in constraint {i}, ")


def _may_omit_zeros(schema: Schema, row: Cells) -> bool:
    """Tell whether a row could be a bag of words or of flags, which need share none to compare."""
    if schema.is_sparse or schema.absent == "zero" or type(row) is SparseRow:
        return True
    values = [1.0 if isinstance(v, str) and v == "True" else v for v in row.values()]
    if schema.absent != "auto" or not all(isinstance(value, float) for value in values):
        return False
    numbers = np.array([values], float)
    if not is_count(numbers, len(values)).all():
        return False
    return bool((numbers % 1 == 0).all()) or look_like_counts(numbers)  # the latter, for TF-IDF
