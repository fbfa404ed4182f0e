"""Reading neighbours, and their shares of the vote, out of the latest search."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._kernels.state import UNLABELLED, Floats, Ints
from .holdings import Holdings
from .votes.class_vote import ClassVote
from .votes.voters import ADAPTIVE, ALL, SCHEMES

# Every voter has some share, whatever weights the vote has learned.
_LEAST_SCHEME_WEIGHT = 0.01
_LEAST_CLOSENESS_WEIGHT = 1e-9


class Neighbor(NamedTuple):
    """One of the stored samples behind a prediction.

    Attributes:
        x: Its features, without the missing ones.
        y: Its target.
        distance: Its distance from the query, under the current metric.
        weight: Its share of the prediction. A class's shares add up to its probability, among the
            classes that have a voter. In the regressor's local fit a share can be negative.
        age: The number of samples learned since, counting itself.

    Examples:
        >>> import streamml as sm
        >>> model = sm.KNNClassifier()
        >>> model.learn_many([{"size": 1.0}, {"size": 9.0}], ["small", "large"])
        >>> nearest = model.neighbors_one({"size": 2.0})[0]
        >>> nearest.x, nearest.y, nearest.age
        ({'size': 1.0}, 'small', 2)
    """

    x: dict[Hashable, Any]
    y: Any
    distance: float
    weight: float
    age: int


Neighbor.__module__ = "streamml.neighbors.base"  # the path that pickles hold


class AdditiveEffect(NamedTuple):
    """The probabilities of a predicted class."""

    by_additive: float
    without_additive: float
    in_all: float


def votes(memory: Holdings) -> tuple[Ints, Floats]:
    """Return the slots that the prediction rests on, and their shares of it, which sum to one.

    A class's probability is split among its voters, by the weight that the schemes give each.
    """
    vote = memory.vote
    found = vote.found
    shares = vote.shares[:found]
    if isinstance(vote, ClassVote) and vote.weighting == ADAPTIVE:
        weights = np.maximum(vote.weights[:SCHEMES], 0)
        weights[ALL] += _LEAST_SCHEME_WEIGHT
        by_schemes = weights @ vote.schemes[:, :found]
        shares = by_schemes + _LEAST_CLOSENESS_WEIGHT * vote.closeness[:found]

    # A sample may vote twice: as one of the nearest, and as one of the latest.
    voters = memory.query.nearest[:found]
    slots, firsts, places = np.unique(voters, return_index=True, return_inverse=True)
    as_found = np.argsort(firsts)  # so that ties stay settled
    slots = slots[as_found]
    shares = np.bincount(places, shares)[as_found]

    if isinstance(vote, ClassVote) and found:
        codes = memory.window.targets[slots].astype(int)
        class_totals = np.bincount(codes, shares)[codes]
        shares *= vote.probabilities[codes] / np.maximum(class_totals, 1e-300)
    return slots, shares / shares.sum()


def nearest(memory: Holdings, count: int) -> Ints:
    """Return any number of the nearest slots. Among equals, the newest comes first."""
    query = memory.query
    if min(count, memory.count) <= query.near:
        return np.array(query.nearest[: min(count, query.near)])
    distances = query.distances[: memory.count]
    slots = np.lexsort((-memory.window_stamps(), distances))[:count]
    return slots[distances[slots] < np.inf]


def described(memory: Holdings, row: Floats, slots: Ints, shares: Floats | float) -> list[Neighbor]:
    """Describe stored samples, nearest first, with distances measured afresh from their rows."""
    window = memory.window
    samples = window.samples.take(slots)
    distances = memory.metric.remeasure(row, window.rows, slots, memory.query.term_distances)
    weights = np.broadcast_to(shares, len(slots))
    ages = memory.samples_seen - samples.stamps
    neighbors = []
    for i, document in enumerate(memory.metric.documents(samples.stamps)):
        x = memory.encoder.decode(samples.rows[i]) | document
        is_labelled = samples.weights[i] > UNLABELLED
        y = memory.targets.decode(samples.targets[i]) if is_labelled else None
        neighbors.append(Neighbor(x, y, float(distances[i]), float(weights[i]), int(ages[i])))
    return sorted(neighbors, key=lambda neighbor: neighbor.distance)


def additive_effect(memory: Holdings) -> AdditiveEffect | None:
    """Return what the additive model did for the latest prediction, if there is such a model."""
    vote = memory.vote
    if not isinstance(vote, ClassVote) or not len(memory.additive.biases):
        return None
    code = int(vote.prediction)
    by_neighbors = vote.without_additive(memory.window.class_counts > 0)
    return AdditiveEffect(
        by_additive=memory.additive.probabilities[code],
        without_additive=by_neighbors[code],
        in_all=vote.probabilities[code],
    )
