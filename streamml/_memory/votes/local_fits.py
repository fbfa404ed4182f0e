"""Two Gaussian processes through the neighbours' targets: a linear one, and a curved one.

Each has an unknown constant. So its prediction at the query is a weighted mean of the targets, with
weights G^-1 1, normalised, where G is the covariance of the neighbours' differences from the query.
The weights may be negative. The linear process is a ridge fit in the embedding.

Costs are in the absolute error, on 17 sets.
"""

from ..._base.tuned import Tuned
from ..._kernels.linalg import clear, dot, normalise, rounding_floor
from ..._kernels.numba_ext.jit import inline
from ..._kernels.numba_ext.simd import flat
from ..samples import offset_from
from ..scan import Query
from ..state import NumberVoteState
from . import cholesky

MOST_FITTED: Tuned[int] = 32  # neighbours. Halved: up to 1.5% more
FIT_RIDGE: Tuned[float] = 0.05  # the noise in the linear fit. Halved: the same
# The noise in the curved fit, and the multiple of the neighbours' mean distance at which its
# covariance has fallen to a half. Halved: from 1% less to 0.3% more.
CURVE_NUGGET: Tuned[float] = 0.02
CURVE_REACH: Tuned[float] = 4.0

LINEAR = 0
CURVED = 1
FITS = 2  # the number of them


@inline
def _term_product(query: Query, i: int, j: int) -> float:
    """Return a stand-in for the product of two neighbours' offsets in terms.

    Terms have no embedding, so any two documents are taken to lie equally far apart.
    """
    distances = query.term_distances
    if not len(distances):
        return 0.0
    nearer = min(distances[query.nearest[i]], distances[query.nearest[j]])
    return nearer if i == j else 0.5 * nearer


@inline
def _set_covariances(state: NumberVoteState, count: int) -> None:
    """Write the lower triangle of G for each fit, with distances in units of their mean."""
    query = state.query
    vote = state.vote
    offsets = vote.offsets
    mean_distance = 0.0
    mean_weight = 0.0
    for i in range(count):
        slot = query.nearest[i]
        offset_from(state.memory, slot, query.point, offsets[i])
        mean_distance += query.distances[slot] / count
        mean_weight += vote.shares[i] / count
    # Among copies of the query, all that is left of the distances is rounding.
    scale = 1 / mean_distance if mean_distance > rounding_floor(query.point) else 0.0

    linear = vote.covariances[LINEAR]
    curved = vote.covariances[CURVED]
    with_query = vote.closeness  # reused for k(x_i, query), as the schemes are made by now
    for i in range(count):
        distance = query.distances[query.nearest[i]] * scale
        with_query[i] = 1 / (1 + distance / CURVE_REACH)  # k is the Cauchy kernel
        for j in range(i + 1):
            other_distance = query.distances[query.nearest[j]] * scale
            product = (dot(offsets[i], offsets[j]) + _term_product(query, i, j)) * scale
            apart = max(distance + other_distance - 2 * product, 0.0)
            linear[i, j] = product
            curved[i, j] = 1 / (1 + apart / CURVE_REACH) - with_query[i] - with_query[j] + 1
        # A light sample is noisier. So is a far one to a line, which cannot bend toward it.
        linear[i, i] += FIT_RIDGE * mean_weight / vote.shares[i] * (1 + distance) ** 2
        curved[i, i] += CURVE_NUGGET * mean_weight / vote.shares[i]


@inline
def fit_neighbors(state: NumberVoteState) -> None:
    """Write each fit's weights in `vote.fits`. `vote.shares` must hold the voters' own weights."""
    vote = state.vote
    count = min(state.query.near, len(vote.offsets))
    _set_covariances(state, count)
    clear(flat(vote.fits))
    for fit in range(FITS):
        weights = vote.fits[fit]
        for i in range(count):
            weights[i] = 1.0
        cholesky.factorise(vote.covariances[fit], count)
        cholesky.solve(vote.covariances[fit], weights, count)
        normalise(weights, count)
