"""An answer as the rules take it: some candidates' differences from an anchor, and their lengths.

A page has a candidate for each result, and a triplet has two. A pair is one candidate, and may get
a second to be compared with.
"""

from typing import NamedTuple

from ..._base.component import Component, scalar, scratch
from ..._kernels.linalg import clear, difference, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import SIMILAR, TRIPLET, Floats
from ..mahalanobis import prior_length
from ..state import Learning
from ..steps import embed_differences


class Answer(NamedTuple):
    """What a user said about an anchor and the rows that were shown."""

    kind: int
    goal: float  # an exact squared distance, or the number of rows chosen, which come first
    weight: float
    is_inert: bool  # the rows to tell apart are equal, so it can teach nothing


class Candidates(Component):
    """The candidates at hand. Their differences and images are in `Steps`."""

    count = scalar(0, saved=False)
    is_good = scratch(bool, "candidates")
    distances = scratch(float, "candidates")
    prior_distances = scratch(float, "candidates")
    # The part of each distance that no step on the matrix can change: that of the terms.
    fixed = scratch(float, "candidates")
    prior_fixed = scratch(float, "candidates")
    gain_slope = scalar(0.0, saved=False)  # of the likelihood, in the log of the terms' weight
    anchor = scratch(float, "d")  # a query, as it is searched for


@inline
def measure(state: Learning, start: int, stop: int) -> None:
    """Embed some candidates, and measure them under the metric and under the prior."""
    metric = state.metric
    steps = state.steps
    candidates = state.feedback.candidates
    z = steps.differences
    embed_differences(state, start, stop)
    for k in range(start, stop):
        candidates.distances[k] = dot(steps.images[k], steps.images[k]) + candidates.fixed[k]
        in_columns = prior_length(metric, z[k], steps.prior_image)
        candidates.prior_distances[k] = in_columns + candidates.prior_fixed[k]


@inline
def pose(state: Learning, answer: Answer, anchor: Floats, shown: Floats) -> None:
    """Make the rows that were shown the candidates."""
    steps = state.steps
    scaler = state.scaler
    candidates = state.feedback.candidates
    candidates.count = len(shown)
    candidates.gain_slope = 0.0
    for k in range(len(shown)):
        difference(anchor, shown[k], scaler.centre, scaler.inverse_scale, steps.differences[k])
        candidates.is_good[k] = k < max(answer.goal, 1)
    if answer.kind < TRIPLET:
        candidates.is_good[0] = answer.kind == SIMILAR
        # A pair is a triplet of which one side is zero.
        clear(steps.differences[1])
        clear(steps.images[1])
    measure(state, 0, len(shown))
