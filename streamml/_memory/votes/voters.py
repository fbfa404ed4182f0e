"""What both votes share: their state, and finding the samples that vote on a row."""

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import numpy as np

from ..._base.checks import MOST_COUNTED, are_distinct, is_flag, require, require_keys, shown
from ..._base.component import Component, Numeric, Sizes, array, plain, scalar, scratch
from ..._base.tuned import Tuned
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.search import select
from ..._kernels.state import Floats, Ints
from ..samples import whole_blocks
from ..scan import search_window
from ..state import VoteState

USUAL_NEIGHBORS: Tuned[int] = 5  # of a fixed vote; River's default
# The adaptive vote's neighbours. Halved: the same accuracy, and 0.002 more log loss.
CANDIDATES: Tuned[int] = 48
# It adds the nearest few among the latest samples, which serve fast drift. Halved: within noise.
RECENT_SPAN: Tuned[int] = 96
RECENT_VOTERS: Tuned[int] = 4
# Mining keeps to that span while its loss is below this share of the whole window's; a guard.
RECENT_LEAD: Tuned[float] = 0.6
SPAN_LOSS_MEMORY: Tuned[int] = 300  # predictions that the running means of those two losses span
SCORE_MEMORY: Tuned[int] = 1000  # predictions that the reported accuracy or error spans

_MOST_MISSING = 2**16  # samples that are gone from among those of a delay; a bound on memory

_WEIGHTINGS = ["uniform", "inverse_distance", "adaptive", "median"]
UNIFORM, INVERSE_DISTANCE, ADAPTIVE, MEDIAN = range(len(_WEIGHTINGS))

# A scheme is one of the ways in which the adaptive vote weighs its voters.
NEAREST = 0  # the nearest few
ALL = 1  # all the neighbours, by closeness
FRESH = 2  # by closeness and by how lately they came
RECENT = 3  # the nearest among the latest samples
SCHEMES = 4  # the number of them

_State = TypeVar("_State", bound=VoteState)


class NeighborSpec(NamedTuple):
    """What a model asks of its learner's window."""

    targets: str
    window_size: int
    neighbors: int = USUAL_NEIGHBORS  # 0 lets the adaptive vote choose
    weighting: str = "inverse_distance"
    managed: bool = True  # else the window just slides
    delay: int | None = 0  # the samples by which labels come late; None has that measured

    @staticmethod
    def is_sound(saved: Any) -> bool:
        """Check a saved spec."""
        require_keys(saved, NeighborSpec._fields, "the window's settings")
        fewest_neighbors = 0 if saved["weighting"] == "adaptive" else 1
        lowest = {"window_size": 1, "neighbors": fewest_neighbors}
        if saved["delay"] is not None:
            lowest["delay"] = 0
        for key, low in lowest.items():
            Numeric(int, low=low, high=4 * MOST_COUNTED - 1).check(key, saved[key], {})
        is_in_window = (saved["delay"] or 0) < saved["window_size"]
        return is_in_window and saved["weighting"] in _WEIGHTINGS and is_flag(saved["managed"])


class Vote(Component):
    """The base of the votes. An adaptive vote predicts from a weighted sum of named scores.

    The compiled half is two functions. `decide(state)` predicts from the voters that were found,
    and leaves their shares or schemes. `grade(state, prediction, target, weight, is_repeat)` learns
    from the outcome, and returns an error in [0, 1]. A repeat adds to the loss that the weights
    follow, as a heavier sample would, and counts in nothing else.
    """

    graded = scalar(0)  # predictions
    score = scalar(0.0, low=0)  # their recent accuracy, or mean absolute error
    recent_loss = scalar(0.0)  # of the RECENT scheme
    whole_loss = scalar(0.0)  # of the ALL scheme
    # What was learned about the scores. The names label every axis of the three arrays.
    score_names: list[str] = plain([], are_distinct)
    weights = array(float, "scores")
    gradient = array(float, "scores")  # since the last Newton step
    hessian = array(float, "scores scores")  # its lower triangle
    first_weights = array(float, "scores", saved=False)
    # What the model asks for.
    weighting = scalar(0, saved=False)
    neighbors = scalar(0, saved=False)
    recent_voters = scalar(0, saved=False)  # that the latest samples add to the neighbours
    delay = scalar(0, saved=False)
    measures_delay = scalar(False, saved=False)  # for each sample, since its prediction
    # The last prediction.
    prediction = scalar(0.0, saved=False)
    found = scalar(0, saved=False)  # voters, whose slots are the first of `query.nearest`
    closeness = scratch(float, "voters")  # the nearest voter's distance over each one's
    schemes = scratch(float, f"{SCHEMES} voters")
    shares = scratch(float, "voters")
    probabilities = scratch(float, "classes")
    latest = scratch(float, "span")  # the distances of the latest samples, newest first
    newest_first = scratch(int, "span")  # falling numbers, to settle their ties as stamps would
    # Room for the gradient and for Newton's step.
    square = scratch(float, "scores scores")
    column = scratch(float, "scores")

    FIRST_WEIGHTS: ClassVar[dict[str, float]]  # by the scores' names, in the arrays' order
    decide: Callable[..., float]
    grade: Callable[..., float]

    def __init__(self, **sizes: int) -> None:
        super().__init__(scores=len(self.FIRST_WEIGHTS), **sizes)
        self.score_names = list(self.FIRST_WEIGHTS)
        self.first_weights[:] = list(self.FIRST_WEIGHTS.values())
        self.weights[:] = self.first_weights

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        """Check saved state, and take it. A score that it lacks starts as in a new vote."""
        super().restore(saved, {})
        is_named = len(self.score_names) == len(self.weights)
        require(is_named, "the vote's scores and their weights differ in number")
        unknown = [name for name in self.score_names if name not in self.FIRST_WEIGHTS]
        require(not unknown, f"the vote has the unknown scores {shown(unknown)}")
        self._arrange_scores()

    def _arrange_scores(self) -> None:
        """Put what was saved of the scores in the order that the kernels use."""
        names = list(self.FIRST_WEIGHTS)
        places = np.array([names.index(name) for name in self.score_names], np.int64)
        weights = self.first_weights.copy()
        weights[places] = self.weights
        gradient = np.zeros(len(names))
        gradient[places] = self.gradient
        # Another order can take an entry across the diagonal, so move both triangles.
        is_lower = np.tri(len(places), dtype=bool)
        hessian = np.zeros((len(names), len(names)))
        hessian[np.ix_(places, places)] = np.where(is_lower, self.hessian, self.hessian.T)

        self.score_names = names
        self.weights = weights
        self.gradient = gradient
        self.hessian = np.tril(hessian)

    def serve(self, spec: NeighborSpec, slots: int, classes: int) -> Sizes:
        """Vote as a model asks, among so many slots and classes. Return what `allocate` needs."""
        self.weighting = _WEIGHTINGS.index(spec.weighting)
        self.delay = spec.delay or 0
        self.measures_delay = spec.delay is None
        self.neighbors = min(spec.neighbors or CANDIDATES, max(slots, 1))
        self.recent_voters = 0 if spec.neighbors else RECENT_VOTERS
        span = whole_blocks(RECENT_SPAN) if self.recent_voters else 0
        # The window's ring of the latest slots is a power of two long, so that a mask wraps it.
        # It reaches back over the longest delay, which is half the window unless one is given.
        longest_delay = max(slots // 2, min(self.delay, slots + _MOST_MISSING))
        ring = 2 ** (span + longest_delay).bit_length() if span else 1
        return {
            "scores": len(self.weights),
            "voters": self.neighbors + self.recent_voters,
            "span": span,
            "latest": ring,
            "classes": classes,
        }

    def allocate(self, sizes: Sizes) -> None:
        """Make the working memory."""
        super().allocate(sizes)
        self.newest_first[:] = -np.arange(len(self.latest))


@inline
def _select_recent(state: VoteState, out: Ints) -> None:
    """Fill `out` with the nearest of the latest samples. If they run out, repeat the nearest."""
    memory = state.memory
    query = state.query
    vote = state.vote
    newest = memory.samples_seen - 1 - max(query.delay, 0)
    mask = len(memory.latest) - 1
    for age in range(len(vote.latest)):
        stamp = newest - age
        slot = memory.latest[stamp & mask]
        is_stored = (memory.stamps[slot] == stamp) & (slot < memory.count)  # `and` would branch
        vote.latest[age] = query.distances[slot] if is_stored else math.inf

    taken = select(vote.latest, len(vote.latest), vote.newest_first, query.lanes, out)
    for i in range(len(out)):  # from ages to slots
        out[i] = memory.latest[(newest - out[i]) & mask] if i < taken else query.nearest[0]


@functools.cache
def predictor(decide: Callable[[_State], float]) -> Callable[[_State, Floats, int], float]:
    """Make the kernel that predicts a row's target, or returns NaN if it has no voter."""

    @kernel
    def predict(state: _State, row: Floats, delay: int) -> float:
        query = state.query
        vote = state.vote
        is_new = search_window(state, row, delay, vote.neighbors)
        if is_new and query.near:
            vote.found = query.near + vote.recent_voters
            if vote.recent_voters:
                _select_recent(state, query.nearest[query.near : vote.found])
            vote.prediction = decide(state)
        elif is_new:
            vote.found = 0
            vote.prediction = math.nan
        return vote.prediction

    return predict


@inline
def follow_score(vote: Vote, score: float) -> None:
    """Count a graded prediction, and enter its hit or its absolute error."""
    vote.graded += 1
    vote.score += (score - vote.score) / min(vote.graded, SCORE_MEMORY)


@inline
def follow_spans(vote: Vote, recent_loss: float, whole_loss: float) -> None:
    """Enter the losses of the scheme among the latest samples, and of that among all."""
    share = 1 / min(vote.graded + 1, SPAN_LOSS_MEMORY)
    vote.recent_loss += share * (recent_loss - vote.recent_loss)
    vote.whole_loss += share * (whole_loss - vote.whole_loss)


@inline
def useful_span(vote: Vote, stored: int) -> int:
    """Return how many of the latest samples have lately predicted best."""
    span = len(vote.latest)
    recent_leads = vote.recent_loss < RECENT_LEAD * vote.whole_loss
    if recent_leads and 0 < 2 * span <= stored:
        return span
    return stored
