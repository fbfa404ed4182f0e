"""What mining is told of a labelled sample's neighbours. Whoever keeps the samples fills it in."""

from .._base.component import Component, scalar, scratch
from .._base.tuned import Tuned

MINED_PER_SIDE: Tuned[int] = 4  # of the anchor's class, and of others. Halved: -0.13 of accuracy
MOST_MINED: Tuned[int] = 16  # for continuous targets. Halved: up to 6% more error


class Neighborhood(Component):
    """An anchor and its nearest samples, as numbers of stored rows."""

    anchor = scalar(0, saved=False)
    weight = scalar(0.0, saved=False)  # of the steps on it
    others_share = scalar(1.0, saved=False)  # of the stored samples, not of the anchor's class
    resolution = scalar(0.0, saved=False)  # a squared distance up to this may be rounding alone

    count = scalar(0, saved=False)
    friends = scalar(0, saved=False)  # the first so many have the anchor's class
    slots = scratch(int, "mined")
    distances = scratch(float, "mined")
    offsets = scratch(float, "mined r")  # the anchor's embedding, less each neighbour's
    target_gaps = scratch(float, "mined")  # each neighbour's target, less the anchor's
    masked = scratch(float, "slots")  # for the search within a class


def most_neighbors() -> int:
    """Return the extent "mined"."""
    return max(MOST_MINED, 2 * MINED_PER_SIDE)
