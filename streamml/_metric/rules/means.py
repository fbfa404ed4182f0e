"""DRIFT with learned means: where each item really is. This is our extension of Ye et al. (2017).

The paper fixes each disturbance's mean at zero, so a Gaussian can only narrow. Let item j have the
Gaussian N(μ_j, Σ_j), and lie at y_j = x_j + μ_j. The KL term of Eq. 4 then gains λ₁·μ_jᵀΣ₀⁻¹μ_j/2.
Take the prior Σ₀ = λM⁻¹, which is round where the learned distances are Euclidean. With the dual
variables α_t of Eq. 6, which are the loss's slopes, the gradient vanishes for a target where

    μ_j = r_j·Σ_t α_t·(y_i - x_j),     r_j = (2λ/λ₁)/(1 + 2λ·s_j/λ₁).

Here i is the anchor of triplet t, and r_j is 2/λ₁ times the variance of Eq. 7. So an item moves
along the differences of the answers that it fails, and by less as its dual sum s_j grows. An
impostor moves the other way, and an anchor takes the reaction of both. docs/algorithms.md has the
derivation.

On a stream each answer makes its moves as it comes, with the slopes of the convex step's loss. The
α-step takes the latest answers' moves back, one at a time, and makes them again from where the
items are now.

The code departs from the formula in two ways. It moves along y_i - y_j, between the present
positions. And the two 2λ/λ₁ in r_j are constants that are tuned apart, which the options
`disturbance` and `kl_weight` do not change. So at the α-step's fixed point the gradient is zero for
the objective in which each mean's price is in proportion to 1/r_j.

Two things keep moves from doing harm where there is no evidence for them:

- λ is learned. All means have one factor, which rises while the moves so far help to forecast the
  next answer, and falls while they hinder.
- The prior is narrow along the line from the centre to the item. Among many features, nearly every
  pull has a large part along that line, and an item that follows it gets nearer to all queries.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._base.checks import LARGEST, require
from ..._base.component import Component, Sizes, array, rows_field, scalar, scratch
from ..._base.tuned import Tuned
from ..._encoder.scaler import Scaler, standardise_row
from ..._kernels.linalg import TINY, add_multiple, clear, dot, embed_rows
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.state import CHOICE, DISSIMILAR, EXACT, SIMILAR, TRIPLET, Floats, Ints, resized
from ..mahalanobis import MahalanobisMetric, prior_length
from .convex import PULL, SHARPNESS, softmin

FIRST_MOVE: Tuned[float] = 0.25  # 2λ/λ₁: the share of a difference that a first α of 1 moves
NARROWING: Tuned[float] = 0.05  # the same in the denominator, which sets how fast moves shrink
TRUST_STEP: Tuned[float] = 0.01  # of the logarithm of the factor on all means, for each answer
LEAST_TRUST: Tuned[float] = 0.01  # from which it can still recover
TRUST_SPAN: Tuned[int] = 200  # answers, over which the size of its gradient is averaged
LONGEST_MOVE: Tuned[float] = 0.5  # as a share of a difference; a guard against heavy weights

_NOTICEABLE_TRUST = 0.2  # in its logarithm. Every moved item is coded anew, so a change waits
_MEMBERS_KEPT = 3000  # which is 1,000 triplets
_MOST_VALUES = 2**21  # so that very wide rows keep fewer

NO_ITEM = -1  # as a place: a row that has no id, and stays where it is


class Said(NamedTuple):
    """An answer about some rows. The first is the anchor, and the chosen ones come next."""

    kind: int
    goal: float  # an exact squared distance, or the number of rows chosen
    weight: float  # as a multiple of the usual one


class Answers(Component):
    """The latest answers, as the entries of their members, oldest first."""

    count = scalar(0)
    places = array(int, "members", low=NO_ITEM)  # of the items' Gaussians
    rows = rows_field("members d")
    by_terms = array(float, "members", low=0)  # the terms' part of the distance from the anchor
    moves = array(float, "members d", fill=0)  # that the answer has made
    alphas = array(float, "members", low=0)  # that it has added to the dual sum

    # In an anchor's entry.
    sizes = array(int, "members")  # the number of members; zero in the others' entries
    kinds = array(int, "members", high=CHOICE)
    goals = array(float, "members", low=0)  # as in `Said`; for a verdict, a rival's distance
    weights = array(float, "members", low=0)
    temperatures = array(float, "members", low=0)

    def saved(self) -> dict[str, object]:
        twin = self.copy()
        twin.convert("members", lambda old: old[: self.count])
        return Component.saved(twin)

    def _restored(self, sizes: Sizes) -> None:
        starts = self.starts()
        ends = starts + self.sizes[starts]
        is_whole = np.r_[0, ends].tolist() == [*starts.tolist(), len(self.sizes)]
        is_pair = self.kinds[starts] < TRIPLET
        fits = np.where(is_pair, ends - starts == 2, self.goals[starts] < ends - starts)
        require(self.count == len(self.sizes) and is_whole, "the answers overlap")
        require((fits & (ends - starts > 1)).all(), "an answer has the wrong number of members")

    def starts(self) -> Ints:
        """Return the entries of the anchors."""
        return np.flatnonzero(self.sizes[: self.count])

    def keeping(self, is_kept: np.ndarray) -> "Answers":
        """Return a copy that has only some of the answers."""
        entries = np.flatnonzero(np.repeat(is_kept, self.sizes[self.starts()]))
        twin = self.copy()
        twin.convert("members", lambda old: old[entries])
        twin.count = len(entries)
        return twin

    def that_have(self, place: int) -> np.ndarray:
        """Tell which answers have a member with some place."""
        if not self.count:
            return np.zeros(0, bool)
        return np.logical_or.reduceat(self.places[: self.count] == place, self.starts())

    def with_room(self, members: int) -> "Answers":
        """Return them with room for one more. If there are too many, the oldest have gone."""
        most = min(_MEMBERS_KEPT, _MOST_VALUES // max(self.rows.shape[1], 1))
        answers = self
        if self.count > most + most // 4:
            answers = self.keeping(self.starts() >= self.count - most)
        needed = answers.count + members
        if needed > len(answers.sizes):
            answers = answers.copy()
            room = max(needed, min(2 * needed, most + most // 3))
            answers.convert("members", lambda old: resized(old, room))
        return answers


class Means(Component):
    """The Gaussians of the items that feedback has named. Each has a *place* in the arrays."""

    count = scalar(0)
    sums = array(float, "places d", fill=0)  # μ over `trust`, in the user's units
    dual_sums = array(float, "places", low=0)

    trust = scalar(1.0, low=1e-6, high=1)  # the factor on all means
    log_trust = scalar(0.0, low=-14, high=0)  # as it is learned, before it is adopted
    trust_steps = scalar(0)
    trust_slope_square = scalar(0.0, low=0)

    # The latest pair of each verdict, which the next of the other verdict is set against.
    last_distances = array(float, "2", low=0)
    last_prior_distances = array(float, "2", low=0)
    since_refresh = scalar(0)

    # For the members of one answer: their positions, and then their shifts.
    points = scratch(float, "sides d")  # standardised
    images = scratch(float, "sides r")
    difference = scratch(float, "d")
    image = scratch(float, "r")
    distances = scratch(float, "sides")
    slopes = scratch(float, "sides")

    def saved(self) -> dict[str, object]:
        twin = self.copy()
        twin.convert("places", lambda old: old[: self.count])
        return Component.saved(twin)

    def _restored(self, sizes: Sizes) -> None:
        require(self.count == len(self.dual_sums), "the Gaussians are miscounted")

    def shifts(self, places: Ints) -> Floats:
        """Return the means of some items' Gaussians, in the user's units."""
        return self.trust * self.sums[places]


@inline
def variance_share(dual_sum: float) -> float:
    """Return the share of the prior's variance that an item has left: Eq. 7."""
    return 1 / (1 + NARROWING * dual_sum)


@inline
def _locate(
    means: Means, answers: Answers, start: int, metric: MahalanobisMetric, scaler: Scaler
) -> None:
    """Embed the positions of an answer's members, and measure them from the anchor."""
    size = answers.sizes[start]
    for m in range(size):
        place = answers.places[start + m]
        standardise_row(scaler, answers.rows[start + m], means.points[m])
        shift = means.points[size + m]
        clear(shift)
        if place != NO_ITEM:
            for k in range(len(shift)):
                shift[k] = means.trust * means.sums[place, k] * scaler.inverse_scale[k]
        add_multiple(1.0, shift, means.points[m])
    embed_rows(metric.geometry, metric.factor, means.points[:size], means.images[:size])
    for m in range(1, size):
        total = answers.by_terms[start + m]
        for k in range(means.images.shape[1]):
            total += (means.images[0, k] - means.images[m, k]) ** 2
        means.distances[m] = total


@inline
def _solve_alphas(means: Means, answers: Answers, start: int) -> float:
    """Write the loss's slope in each candidate's distance, without the pull. Return the answer's α.

    That is the probability that the forecast misplaces, or an exact distance's relative error.
    """
    kind = answers.kinds[start]
    goal = answers.goals[start]
    slopes = means.slopes
    if kind == EXACT:
        slopes[1] = (means.distances[1] - goal) / max(means.distances[1], goal, TINY)
        return abs(slopes[1])

    candidates = answers.sizes[start] - 1
    first_good = 2 if kind == DISSIMILAR else 1
    good = max(int(goal), 1)
    if kind < TRIPLET:  # its rival is a second candidate, which has no row
        means.distances[2] = goal
        candidates = 2
        good = 1
    span = slice(1, 1 + candidates)
    softmin(means.distances[span], answers.temperatures[start], slopes[span])
    alpha = 0.0
    for m in range(1, 1 + candidates):
        wanted = 1 / good if first_good <= m < first_good + good else 0.0
        alpha += max(slopes[m] - wanted, 0.0)
        slopes[m] = math.sqrt(good) * (wanted - slopes[m])
    return alpha


@inline
def _pull(answers: Answers, start: int, member: int) -> float:
    """Return the slope of the loss's pull on a good candidate."""
    kind = answers.kinds[start]
    good = max(int(answers.goals[start]), 1) if kind >= TRIPLET else 1
    return PULL / good if kind != EXACT and kind != DISSIMILAR and member <= good else 0.0


@inline
def _move(
    means: Means, answers: Answers, start: int, member: int, alpha: float, rate: float
) -> None:
    """Replace what an answer has added to a member's mean and dual sum.

    `means.difference` holds the direction in the user's units.
    """
    entry = start + member
    place = answers.places[entry]
    weight = answers.weights[start]
    others = max(means.dual_sums[place] - answers.alphas[entry], 0.0)
    answers.alphas[entry] = weight * alpha
    means.dual_sums[place] = others + weight * alpha

    size = min(rate * weight * FIRST_MOVE * variance_share(others + weight * alpha), LONGEST_MOVE)
    for k in range(len(means.difference)):
        move = max(-LARGEST, min(size * means.difference[k], LARGEST))
        means.sums[place, k] += move - answers.moves[entry, k]
        answers.moves[entry, k] = move


@inline
def _move_members(
    means: Means, answers: Answers, start: int, alpha: float, scaler: Scaler, rate: float
) -> None:
    """Move each member that is an item along the gradient, from the slopes at hand."""
    size = answers.sizes[start]
    points = means.points
    images = means.images
    for m in range(size):
        if answers.places[start + m] == NO_ITEM:
            continue
        clear(means.difference)
        clear(means.image)
        for other in range(1, size):  # a candidate meets the anchor, and the anchor them all
            if m == 0 or other == m:
                slope = means.slopes[other] + _pull(answers, start, other)
                toward = other if m == 0 else 0
                add_multiple(slope, points[toward], means.difference)
                add_multiple(-slope, points[m], means.difference)
                add_multiple(slope, images[toward], means.image)
                add_multiple(-slope, images[m], means.image)

        # Keep as much of the radial part as a random direction would have of it.
        radial = dot(means.image, images[m]) / max(dot(images[m], images[m]), TINY)
        kept = 1 / math.sqrt(max(len(means.image), 1))
        add_multiple((kept - 1) * radial, points[m], means.difference)
        for k in range(len(means.difference)):
            means.difference[k] /= scaler.inverse_scale[k]
        _move(means, answers, start, m, abs(means.slopes[m]) if m else alpha, rate)


@inline
def _set_temperature(means: Means, answers: Answers, start: int, metric: MahalanobisMetric) -> None:
    """Set τ/β from the unmoved rows under the prior, as the convex step does. Set any rival."""
    size = answers.sizes[start]
    points = means.points
    total = 0.0
    for m in range(1, size):
        for k in range(len(means.difference)):
            moved_apart = points[size, k] - points[size + m, k]
            means.difference[k] = points[0, k] - points[m, k] - moved_apart
        total += prior_length(metric, means.difference, means.image) + answers.by_terms[start + m]
    tau = total / (size - 1)

    kind = answers.kinds[start]
    if kind <= DISSIMILAR:  # a pair with a verdict
        other = DISSIMILAR if kind == SIMILAR else SIMILAR
        has_rival = means.last_prior_distances[other] > 0
        answers.goals[start] = means.last_distances[other] if has_rival else total
        if has_rival:
            tau = (total + means.last_prior_distances[other]) / 2
        means.last_distances[kind] = means.distances[1]
        means.last_prior_distances[kind] = total
    answers.temperatures[start] = max(tau / SHARPNESS, TINY)


@inline
def _learn_trust(means: Means, answers: Answers, start: int, metric: MahalanobisMetric) -> None:
    """Step on the factor on all means, by what they did to the forecast of a new answer."""
    size = answers.sizes[start]
    images = means.images
    embed_rows(
        metric.geometry, metric.factor, means.points[size : 2 * size], images[size : 2 * size]
    )
    slope = 0.0
    for m in range(1, size):
        for k in range(images.shape[1]):
            apart = images[0, k] - images[m, k]
            slope -= means.slopes[m] * apart * (images[size, k] - images[size + m, k])
    slope = max(-LARGEST, min(slope / answers.temperatures[start], LARGEST))

    means.trust_steps += 1
    share = 1 / min(means.trust_steps, TRUST_SPAN)
    means.trust_slope_square += share * (slope * slope - means.trust_slope_square)
    step = TRUST_STEP * slope / math.sqrt(means.trust_slope_square + TINY)
    means.log_trust = max(math.log(LEAST_TRUST), min(means.log_trust + step, 0.0))


@kernel
def solve(
    means: Means,
    answers: Answers,
    metric: MahalanobisMetric,
    scaler: Scaler,
    starts: Ints,
    rate: float,
) -> None:
    """Solve some answers in turn, and make their moves. One beyond the count is added."""
    for start in starts:
        is_new = start == answers.count
        _locate(means, answers, start, metric, scaler)
        if is_new:
            _set_temperature(means, answers, start, metric)
        alpha = _solve_alphas(means, answers, start)
        if is_new:
            _learn_trust(means, answers, start, metric)
            answers.count += answers.sizes[start]
            means.since_refresh += 1
        _move_members(means, answers, start, alpha, scaler, rate)
    if abs(means.log_trust - math.log(means.trust)) > _NOTICEABLE_TRUST:
        means.trust = math.exp(means.log_trust)


@kernel
def review(
    means: Means, answers: Answers, metric: MahalanobisMetric, scaler: Scaler, out: Floats
) -> None:
    """Write each answer's α as it is now in its anchor's entry, and the distances in the others."""
    for start in range(answers.count):
        if answers.sizes[start]:
            _locate(means, answers, start, metric, scaler)
            for m in range(1, answers.sizes[start]):
                out[start + m] = means.distances[m]
            out[start] = _solve_alphas(means, answers, start)
