"""Letting each part of a time earn its weight, by trying some weights on the stored samples.

A time brings seven columns, of which most are usually idle. Steps along a gradient are slow to
mute so many, and slower still to raise one that was muted. So, at growing intervals, its order and
each of its cycles get a line search: each of a few weights is scored by how well the nearest
earlier samples then predict the later ones. A part is muted unless some weight does clearly better.
"""

import math

import numpy as np
from numpy.typing import NDArray

from .._base.tuned import Tuned
from .._kernels.state import UNLABELLED, Floats, Ints
from .holdings import Holdings
from .samples import Samples

# The weights that are tried beside the present one, as factors on the prior's. The first mutes.
TIME_WEIGHTS: Tuned[tuple[float, ...]] = (0.03, 1.0, 3.0, 10.0, 30.0)
TRIAL_NEIGHBORS: Tuned[int] = 5
TRIAL_SOFTENING: Tuned[float] = 0.01  # share of the neighbours' mean distance added to each
# Bounds on the work: the latest samples that take part, and how many of them are predicted.
# Twice the samples: about 1% less error on four timed sets, for twice the time.
TRIAL_SAMPLES: Tuned[int] = 1024
TRIAL_QUERIES: Tuned[int] = 512
# The next search comes once the metric's age has grown by this share, or by so many samples.
TRIAL_GROWTH: Tuned[float] = 0.75
LONGEST_TRIAL_WAIT: Tuned[int] = 8192
_FEWEST_QUERIES = 8
_FAR = 1e30  # a squared distance, of which a few can be added up in a float32

_Squares = NDArray[np.float32]  # squared distances, with a row for each query


class _Trial:
    """Some labelled samples, the later half of which are predicted from those before them."""

    def __init__(self, memory: Holdings, samples: Samples) -> None:
        self._memory = memory
        self._samples = samples
        self._z = memory.encoder.standardise(samples.rows)
        # A sample's voters are those whose targets had come when it was predicted.
        self._n_known = samples.stamps.searchsorted(samples.stamps - memory.delay)
        is_late = np.arange(len(samples.rows)) >= len(samples.rows) // 2
        queries = np.flatnonzero(is_late & (self._n_known >= TRIAL_NEIGHBORS))
        self.queries = queries[:: math.ceil(len(queries) / TRIAL_QUERIES) or 1]

    def squares(self, columns: slice | Ints) -> _Squares:
        """Return the squared distances that some columns make on their own."""
        points = self._memory.metric.partial_points(self._z, columns)
        lengths = np.einsum("ij,ij->i", points, points)
        squares = (-2 * points[self.queries]) @ points.T
        squares += lengths
        squares += lengths[self.queries, None]
        return np.clip(squares, 0, _FAR, out=squares).astype(np.float32)

    def squares_without(self, parts: list[slice]) -> _Squares:
        """Return those of all but some columns. They are infinite to a sample that may not vote."""
        is_other = np.ones(self._z.shape[1], bool)
        for part in parts:
            is_other[part] = False
        squares = self.squares(np.flatnonzero(is_other))
        metric = self._memory.metric
        stamps = self._samples.stamps
        if not metric.is_dense:
            squares += metric.terms.distances(stamps[self.queries], stamps)
        squares[np.arange(len(stamps)) >= self._n_known[self.queries, None]] = np.inf
        return squares

    def losses(self, squares: _Squares) -> Floats:
        """Return the loss of each query's nearest samples' vote. It overwrites the distances."""
        rows = np.arange(len(squares))
        nearest = np.empty((len(squares), TRIAL_NEIGHBORS), int)
        distances = np.empty(nearest.shape)
        for rank in range(TRIAL_NEIGHBORS):  # for so few, this is faster than partitioning
            found = squares.argmin(axis=1)
            nearest[:, rank] = found
            distances[:, rank] = squares[rows, found]
            squares[rows, found] = np.inf
        softening = TRIAL_SOFTENING * distances.mean(axis=1, keepdims=True) + 1 / _FAR
        shares = 1 / (distances + softening)
        shares /= shares.sum(axis=1, keepdims=True)

        targets = self._samples.targets
        gaps = targets[nearest] - targets[self.queries, None]
        if self._memory.targets.continuous:
            return np.abs((shares * gaps).sum(axis=1))
        return (shares * (gaps != 0)).sum(axis=1)


def review(memory: Holdings) -> Floats | None:
    """Return the metric's factor with its times weighed anew, if that is due."""
    age = memory.metric.dense.age
    last = memory.times_weighed_at
    # A new concept's metric is younger than the last search, and starts the intervals again.
    if last <= age <= last + min(TRIAL_GROWTH * last, LONGEST_TRIAL_WAIT):
        return None
    parts = memory.encoder.time_parts()
    options = memory.options
    if not (parts and options.reweighs_features):
        return None
    memory.times_weighed_at = age

    stored = memory.window.stored()
    labelled = stored.take(stored.weights > UNLABELLED)
    trial = _Trial(memory, labelled.take(slice(-TRIAL_SAMPLES, None)))
    if len(trial.queries) < _FEWEST_QUERIES:
        return None
    # A learner that was told to take small steps goes only a part of the way.
    step = min(options.learning_rate * options.diagonal_rate, 1.0)
    dense = memory.metric.dense
    return dense.factor * _search(trial, dense.factor, dense.start, parts) ** step


def _search(trial: _Trial, factor: Floats, prior: Floats, parts: list[slice]) -> Floats:
    """Return the best factor on each column. The parts are taken in turn."""
    changes = np.ones(factor.shape[1])
    others = trial.squares_without(parts)
    squares = [trial.squares(part) for part in parts]
    for i, part in enumerate(parts):
        size = float(np.linalg.norm(factor[:, part]))
        if not size or not squares[i].any():  # such as the day's cycle, where all are dates
            continue
        prior_size = float(np.linalg.norm(prior[:, part]))
        tried = [*(weight * prior_size / size for weight in TIME_WEIGHTS), 1.0]
        rest = sum(squares[:i] + squares[i + 1 :], others)
        losses = np.array([trial.losses(rest + _scaled(squares[i], change)) for change in tried])
        changes[part] = change = tried[_earned(losses)]
        squares[i] = _scaled(squares[i], change)
    return changes


def _scaled(squares: _Squares, change: float) -> _Squares:
    with np.errstate(over="ignore"):
        return np.minimum(squares * np.float32(min(change**2, _FAR)), np.float32(_FAR))


def _earned(losses: Floats) -> int:
    """Return the best row of losses, if it beats the first by over a standard error, and else 0."""
    best = int(losses.mean(axis=1).argmin())
    gains = losses[0] - losses[best]
    standard_error = gains.std() / math.sqrt(len(gains))
    return best if gains.mean() > standard_error else 0
