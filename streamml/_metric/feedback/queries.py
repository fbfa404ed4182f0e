"""Where an index's queries lie, which need not be where its items do.

Queries from another encoder share an offset from the items that they mean. It adds to every
distance on a page, so that the steps go into undoing it, and search gets worse on the way. An index
takes the offset off its queries instead. There are two estimates of it:

- The mean difference between a query and the items that were chosen for it. Queries that merely
  keep to one corner of the items leave that near zero. It is used once it is clearly large.
- The difference between the queries' mean and the items', for `center_queries=True`.
"""

import numpy as np

from ..._base.component import Component, rows_field, scalar
from ..._base.tuned import Tuned
from ..._encoder.scaler import Scaler
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import ALIGNED_QUERY, CENTRED_QUERY, Floats

QUERIES_AVERAGED: Tuned[int] = 1000
QUERY_PRIOR: Tuned[int] = 10  # queries that are taken to have had no offset; a guard for the first
# The share of the squared distance to a chosen item that the offset must explain.
OFFSET_SHARE: Tuned[float] = 0.1


class Queries(Component):
    """Running means over the queries that feedback was given on."""

    count = scalar(0)
    mean = rows_field("d", fill=np.nan)  # a gap, until a query has had that column

    # Over distinct queries, since one that is repeated says nothing of the others.
    matched = scalar(0)
    mean_gap = rows_field("d", fill=0)  # from the chosen item to the query
    mean_square = scalar(0.0, low=0)  # of that gap's standardised length
    are_apart = scalar(False)

    def offset(self, scaler: Scaler, role: int) -> Floats:
        """Return what is taken off a row that has some role."""
        offset = np.zeros(len(self.mean))
        if role == CENTRED_QUERY or (role == ALIGNED_QUERY and self.are_apart):
            offset[:] = [_offset_in(self, scaler, role, k) for k in range(len(offset))]
        return offset


@inline
def _offset_in(queries: Queries, scaler: Scaler, role: int, column: int) -> float:
    if scaler.blank[column] == 0:  # a category or a count stays as it is
        return 0.0
    if role == ALIGNED_QUERY and queries.are_apart:
        return queries.mean_gap[column]
    gap = queries.mean[column] - scaler.centre[column]
    if role == CENTRED_QUERY and gap == gap:
        return gap * queries.count / (queries.count + QUERY_PRIOR)
    return 0.0


@inline
def follow_query(queries: Queries, scaler: Scaler, query: Floats, role: int, out: Floats) -> None:
    """Write a query as it is searched for, and then enter it in the mean."""
    share = 1 / min(queries.count + 1, QUERIES_AVERAGED)
    for k in range(len(query)):
        out[k] = query[k] - _offset_in(queries, scaler, role, k)
        if queries.mean[k] != queries.mean[k]:
            queries.mean[k] = query[k]
        if query[k] == query[k]:
            queries.mean[k] += share * (query[k] - queries.mean[k])
    queries.count += 1


@inline
def follow_choice(queries: Queries, scaler: Scaler, query: Floats, chosen: Floats) -> None:
    """Enter a new query with an item that was chosen for it, and judge their common offset."""
    queries.matched += 1
    span = min(queries.matched, QUERIES_AVERAGED)
    square = offset_square = 0.0
    for k in range(len(query)):
        gap = query[k] - chosen[k]
        if gap == gap and scaler.blank[k] != 0:
            queries.mean_gap[k] += (gap - queries.mean_gap[k]) / span
            square += (gap * scaler.inverse_scale[k]) ** 2
            offset_square += (queries.mean_gap[k] * scaler.inverse_scale[k]) ** 2
    queries.mean_square += (square - queries.mean_square) / span

    # By chance alone, the mean of n gaps explains about 1/n of their squares.
    least_share = OFFSET_SHARE + QUERY_PRIOR / span
    queries.are_apart = offset_square > least_share * queries.mean_square
