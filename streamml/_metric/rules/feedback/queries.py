"""Where an index's queries lie, which need not be where its items do."""

import numpy as np

from .... import _tuning as tuning
from ...._base.component import Component, rows_field, scalar
from ...._encoder.scaler import Scaler
from ...._kernels.numba_ext.jit import inline
from ...._kernels.state import CENTRED_QUERY, QUERY, Floats


class Queries(Component):
    """The running mean and spread of the queries that feedback was given on."""

    count = scalar(0)
    mean = rows_field("d", fill=np.nan)  # a gap, until a query has had that column
    spread = scalar(0.0, low=0)  # their mean squared distance from it, standardised
    needs_review = scalar(False)
    has_warned = scalar(False)

    def offset(self, scaler: Scaler) -> Floats:
        """Return what centring takes from a query."""
        return np.array([column_offset(self, scaler, k) for k in range(len(self.mean))])

    def take_warning(self, scaler: Scaler) -> str | None:
        """Return the warning that varied queries lie apart from the items, if it is due."""
        if not self.needs_review:
            return None
        self.needs_review, gap = False, self.offset(scaler) * scaler.inverse_scale
        self.has_warned = min(gap @ gap, self.spread) > tuning.APART * scaler.variances().sum()
        return _APART if self.has_warned else None


_APART = (
    "the queries lie apart from the items, as they do if another encoder made them, and feedback "
    "on them can make search worse; try Index(center_queries=True)"
)


@inline
def column_offset(queries: Queries, scaler: Scaler, k: int) -> float:
    """Return how far the queries' mean lies from the items'. Few queries say little of that."""
    gap = queries.mean[k] - scaler.centre[k]
    is_measured = gap == gap and scaler.blank[k] != 0  # a category or a count stays as it is
    return gap * queries.count / (queries.count + tuning.QUERY_PRIOR) if is_measured else 0.0


@inline
def follow_query(queries: Queries, scaler: Scaler, row: Floats, role: int, out: Floats) -> None:
    """Write a query as it is searched for, and then enter it."""
    share, squares = 1 / min(queries.count + 1, tuning.MEMORY), 0.0
    for k in range(len(row)):
        out[k] = row[k] - column_offset(queries, scaler, k) if role == CENTRED_QUERY else row[k]
        if queries.mean[k] != queries.mean[k]:
            queries.mean[k] = row[k]
        if row[k] == row[k]:
            squares += ((row[k] - queries.mean[k]) * scaler.inverse_scale[k]) ** 2
            queries.mean[k] += share * (row[k] - queries.mean[k])
    queries.spread += share * (squares - queries.spread)
    queries.count += 1
    is_due = queries.count % tuning.MEMORY == tuning.FEWEST_COMPARISONS
    queries.needs_review = is_due and role == QUERY and not queries.has_warned
