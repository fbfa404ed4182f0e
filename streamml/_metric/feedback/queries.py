"""Where an index's queries lie, which need not be where its items do.

Queries from another encoder share an offset from the items that they mean. It is a large part of
every difference on a page, so steps along it overshoot, and search gets worse before it gets
better. An index moves the mean of such queries onto that of its items.

Queries that merely keep to one corner of the items have a mean of their own too, and must stay
where they are. Feedback tells the two apart: the items that are chosen lie around those queries,
and all to one side of shifted ones.
"""

import numpy as np

from ..._base.component import Component, array, rows_field, scalar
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
    mean_gap = array(float, "d", fill=0)  # from the chosen item to the query
    mean_square = scalar(0.0, low=0)  # of that gap's standardised length
    are_apart = scalar(False)

    def clear(self) -> None:
        """Forget them all."""
        self.count = self.matched = 0
        self.mean = np.full_like(self.mean, np.nan)
        self.mean_gap = np.zeros_like(self.mean_gap)
        self.mean_square = 0.0
        self.are_apart = False

    def offset(self, scaler: Scaler, role: int) -> Floats:
        """Return what is taken off a row that has some role."""
        offset = np.zeros(len(self.mean))
        if _is_centred(self, role):
            offset[:] = [_offset_in(self, scaler, k) for k in range(len(offset))]
        return offset


@inline
def _is_centred(queries: Queries, role: int) -> bool:
    return role == CENTRED_QUERY or (role == ALIGNED_QUERY and queries.are_apart)


@inline
def _offset_in(queries: Queries, scaler: Scaler, column: int) -> float:
    """Return how far the queries' mean lies from the items'. Few queries say little of that."""
    gap = queries.mean[column] - scaler.centre[column]
    if gap != gap or scaler.blank[column] == 0:  # a category or a count stays as it is
        return 0.0
    return gap * queries.count / (queries.count + QUERY_PRIOR)


@inline
def follow_query(queries: Queries, scaler: Scaler, query: Floats, role: int, out: Floats) -> None:
    """Write a query as it is searched for, and then enter it in the mean."""
    is_centred = _is_centred(queries, role)
    share = 1 / min(queries.count + 1, QUERIES_AVERAGED)
    for k in range(len(query)):
        out[k] = query[k] - _offset_in(queries, scaler, k) if is_centred else query[k]
        if queries.mean[k] != queries.mean[k]:
            queries.mean[k] = query[k]
        if query[k] == query[k]:
            queries.mean[k] += share * (query[k] - queries.mean[k])
    queries.count += 1


@inline
def follow_choice(queries: Queries, scaler: Scaler, query: Floats, chosen: Floats) -> None:
    """Enter a new query with an item that was chosen for it, and judge if queries lie apart."""
    queries.matched += 1
    span = min(queries.matched, QUERIES_AVERAGED)
    square = common_square = 0.0
    for k in range(len(query)):
        gap = query[k] - chosen[k]
        if gap == gap and scaler.blank[k] != 0:
            queries.mean_gap[k] += (gap - queries.mean_gap[k]) / span
            square += (gap * scaler.inverse_scale[k]) ** 2
            common_square += (queries.mean_gap[k] * scaler.inverse_scale[k]) ** 2
    queries.mean_square += (square - queries.mean_square) / span

    # By chance alone, the mean of n gaps explains about 1/n of their squares.
    least_share = OFFSET_SHARE + QUERY_PRIOR / span
    queries.are_apart = common_square > least_share * queries.mean_square
