"""The default step for triplets, pages and pairs: mirror descent on a convex loss.

An anchor has K candidates with the differences z_k, of which G are good; g_k is 1/G for those and
else 0. The metric forecasts the choice by a softmax of the distances d_k = z_kᵀAz_k, and pays

    p = softmax(-β·d/τ)                                                     (1)
    ℓ(A) = -√G·Σ g_k·ln p_k  +  κβ·Σ g_k·d_k/τ                              (2)

τ is the mean distance under the prior, so the loss does not depend on the learner, and is convex
in A. Its first part is the forecast's log loss. The second is LMNN's pull on the good candidates
(Weinberger and Saul, 2009). Mirror descent under the LogDet divergence adds the gradient to the
inverse. So a step of the size η/β is K of ITML's rank-one updates (Davis et al., 2007):

    A⁻¹ ← A⁻¹ + (η/τ)·Σ (θ·c_k + κ·g_k)·z_k·z_kᵀ,    c = √G·(g - p)         (3)

θ ≤ 1 damps it so that A stays definite. docs/regret.md proves the bound on the regret; its η is
this file's η/β.

A triplet has two candidates. So has a pair: its own difference, and a *rival* of the other verdict
from `reservoir.add_rival`. The similar one of the two is the good one.
"""

import math
from typing import NamedTuple

from ..._base.component import Component, scalar, scratch
from ..._base.tuned import Tuned
from ..._kernels.linalg import TINY, dot, move_image, plan_first, plan_scaling, plan_second
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import DIAGONAL, SLOW_DOWN, TRIPLET, Floats
from ..feedback.candidates import Answer, Candidates
from ..feedback.preference import watch
from ..state import Learning
from ..steps import commit, commit_or_defer, planned

SHARPNESS: Tuned[float] = 3.0  # β
# κ. A triplet only says that its positive is nearer, but a pair says that its rows are near.
PULL: Tuned[float] = 0.05
PAIR_PULL: Tuned[float] = 0.4
# η = FIRST_STEP·max(LAST_STEP_SHARE, 1/√(1 + m/(MISSES_PER_FEATURE·d))), where m is the sum of
# the probabilities that the forecasts have misplaced. So η stays high on answers without noise.
FIRST_STEP: Tuned[float] = 0.2
MISSES_PER_FEATURE: Tuned[float] = 6.0
LAST_STEP_SHARE: Tuned[float] = 0.2  # so that a slow drift is still followed
HEAVIEST: Tuned[float] = 10.0  # in usual weights; a guard, so that no one answer outweighs all
ANSWERS_AVERAGED: Tuned[int] = 1000  # for the usual weight and size
# Answers that say nothing shrink the metric without end, and it would take as long to grow again.
# So it is kept from falling under this share of the prior, where forecasts are all but guesses.
FLATTEST: Tuned[float] = 0.05

_MOST_PUSH = 0.5  # the share of the inverse that a step may take away, in any direction
_NOTICEABLE_FALL = 0.95  # of η. Adopting a lower one is cubic in the features, so it waits for this


class Choice(NamedTuple):
    """A round's losses, with its weight, and what the proof needs of its step."""

    loss: float
    prior_loss: float
    temperature: float  # τ/β
    pull: float  # κ
    step_size: float  # η/β
    minimum: float  # the least that D(A', A) + (η/β)·(the loss's lower bound at A') can be


class Schedule(Component):
    """The step size η, for each unit of weight, before the learning rate."""

    rounds = scalar(0)
    misses = scalar(0.0, low=0)
    usual_weight = scalar(1.0, low=1e-13, high=1e13)
    usual_size = scalar(1.0, low=0)  # the candidates' mean distance over τ, up to 1
    step_size = scalar(0.0, low=0)
    wanted_step_size = scalar(0.0, low=0)
    multipliers = scratch(float, "candidates")  # p, and then those of z_k·z_kᵀ in (3)

    def take_collapse(self) -> bool:
        """Tell whether the metric has fallen flat, and if so expect it to be lifted."""
        if self.usual_size >= FLATTEST:
            return False
        self.usual_size = 1.0
        return True

    def slow_down(self) -> float:
        """Adopt the lower step size. Return the share of each earlier step that is to stay.

        Scaling all the earlier steps makes this dual averaging (Nesterov, 2009): at all times,
        A⁻¹ is the prior's inverse plus η/β times the sum of the gradients.
        """
        if not self.wanted_step_size < self.step_size:
            return 1.0
        share = self.wanted_step_size / self.step_size
        self.step_size = self.wanted_step_size
        return share


@inline
def _advance(schedule: Schedule, weight: float, miss: float, features: int) -> float:
    """Count a round, and return the weight that its step takes."""
    if not schedule.rounds:
        schedule.usual_weight = weight
    weight = min(weight, HEAVIEST * schedule.usual_weight)
    slowing = 1 / math.sqrt(1 + schedule.misses / (MISSES_PER_FEATURE * max(features, 1)))
    schedule.rounds += 1
    schedule.misses += miss
    span = min(schedule.rounds, ANSWERS_AVERAGED)
    schedule.usual_weight += (weight - schedule.usual_weight) / span

    schedule.wanted_step_size = FIRST_STEP * max(slowing, LAST_STEP_SHARE) / schedule.usual_weight
    if schedule.wanted_step_size > 2 * schedule.step_size:  # at first, or if weights have shrunk
        schedule.step_size = schedule.wanted_step_size
    return weight


@inline
def owed_by(schedule: Schedule) -> int:
    """Return the work that Python owes, if the step size or the metric has fallen enough."""
    is_slower = schedule.wanted_step_size < _NOTICEABLE_FALL * schedule.step_size
    return SLOW_DOWN if is_slower or schedule.usual_size < FLATTEST else 0


@inline
def softmin(distances: Floats, temperature: float, out: Floats) -> float:
    """Write the probabilities (1). Return the soft minimum s, so that -ln p_k = d_k·β/τ - s."""
    least = math.inf
    for distance in distances:
        least = min(least, distance)
    total = 0.0
    for k in range(len(distances)):
        out[k] = math.exp((least - distances[k]) / temperature)
        total += out[k]
    for k in range(len(distances)):
        out[k] /= total
    return least / temperature - math.log(total)


@inline
def _misplaced(candidates: Candidates, forecast: Floats, good: int) -> float:
    """Return Σ[p_k - g_k]₊, the probability that a forecast has in the wrong places."""
    total = 0.0
    for k in range(candidates.count):
        wanted = 1 / good if candidates.is_good[k] else 0.0
        total += max(forecast[k] - wanted, 0.0)
    return total


@inline
def _update_diagonal(state: Learning, multipliers: Floats) -> float:
    """Take the step (3) among diagonal matrices. Return what it adds to ln det A⁻¹."""
    images = state.steps.images
    probes, shifts = planned(state)
    plan_scaling(1.0, probes, shifts)
    log_determinant = 0.0
    for j in range(images.shape[1]):
        change = 0.0
        for k in range(len(multipliers)):
            change += multipliers[k] * images[k, j] ** 2
        shifts[2, j] = 1 / math.sqrt(1 + change)
        log_determinant += math.log1p(change)
    commit(state)
    return log_determinant


@inline
def _update(state: Learning, multipliers: Floats) -> float:
    """Take the step (3), two candidates in each pass over L. Return what it adds to ln det A⁻¹.

    Adding m·zzᵀ to A⁻¹ multiplies its determinant by 1 + m·d(z), and divides d(z) by as much
    (Sherman and Morrison). Each candidate is measured after the updates of the earlier ones.
    """
    metric = state.metric
    differences = state.steps.differences
    all_images = state.steps.images
    log_determinant = 0.0
    for k in range(0, len(multipliers), 2):
        z = differences[k : k + 2]
        images = all_images[k : k + 2]
        probes, shifts = planned(state)
        change = multipliers[k] * dot(images[0], images[0])
        plan_first(metric.geometry, z, images, 1 / (1 + change), probes, shifts)
        log_determinant += math.log1p(change)

        change = multipliers[k + 1] * dot(shifts[1], shifts[1]) if k + 1 < len(multipliers) else 0.0
        plan_second(metric.geometry, z[1], 1 / (1 + change), probes, shifts)
        log_determinant += math.log1p(change)
        for later in range(k + 2, len(multipliers)):
            move_image(metric.geometry, probes, shifts, differences[later], all_images[later])
        commit_or_defer(state)
    return log_determinant


@inline
def convex_step(state: Learning, answer: Answer) -> Choice:
    """Pay the loss (2) on the candidates at hand, and take the step (3)."""
    candidates = state.feedback.candidates
    schedule = state.feedback.schedule
    weight = answer.weight
    is_pair = answer.kind < TRIPLET
    pull = PAIR_PULL if is_pair else PULL
    count = candidates.count
    forecast = schedule.multipliers[:count]

    good = 0
    tau = near = prior_near = farthest = mean = 0.0
    for k in range(count):
        farthest = max(farthest, candidates.distances[k])
        mean += candidates.distances[k] / count
        tau += candidates.prior_distances[k] / count
        if candidates.is_good[k]:
            good += 1
            near += candidates.distances[k]
            prior_near += candidates.prior_distances[k]
    if not tau > TINY:  # every candidate is the anchor itself
        return Choice(0.0, 0.0, 0.0, 0.0, 0.0, 0.0)

    # The loss (2), of the prior and of the metric.
    temperature = tau / SHARPNESS
    near /= good * temperature
    prior_near /= good * temperature
    prior_log_loss = prior_near - softmin(candidates.prior_distances[:count], temperature, forecast)
    log_loss = near - softmin(candidates.distances[:count], temperature, forecast)
    root = math.sqrt(good)
    prior_loss = weight * (root * prior_log_loss + pull * prior_near)
    loss = weight * (root * log_loss + pull * near)
    # A pair is no test of a change: its rival has been learned, perhaps under another preference.
    if not is_pair:
        watch(state.feedback.preference, log_loss, math.log(count), prior_log_loss)

    # The step size. The terms that push candidates away must leave half of the inverse standing.
    # Their c_k sum to -√G·miss, and no z_k·z_kᵀ exceeds d_k·A⁻¹, so they take at most `push` of it.
    miss = _misplaced(candidates, forecast, good)
    stepped_weight = _advance(schedule, weight, miss, state.steps.images.shape[1])
    schedule.usual_size += (min(mean / tau, 1.0) - schedule.usual_size) / ANSWERS_AVERAGED
    eta = state.steps.rate * schedule.step_size
    scale = eta * stepped_weight / tau
    push = scale * root * miss * farthest
    theta = min(1.0, _MOST_PUSH / max(push, TINY))

    # The gradient. For any q, the log loss is at least a function that is linear in the distances,
    # with q's entropy as its intercept. At q = p that is the tangent; damping moves q toward g.
    multipliers = forecast
    intercept = 0.0
    for k in range(count):
        wanted = 1 / good if candidates.is_good[k] else 0.0
        surprise = root * (wanted - forecast[k])
        slope = theta * surprise + pull * wanted
        q = wanted + theta * (forecast[k] - wanted)
        intercept += slope * candidates.fixed[k] / temperature - root * q * math.log(max(q, TINY))
        candidates.gain_slope -= surprise * candidates.fixed[k] / tau
        multipliers[k] = scale * slope

    if state.metric.geometry == DIAGONAL:
        log_determinant = _update_diagonal(state, multipliers)
    else:
        log_determinant = _update(state, multipliers)
    step_size = eta / SHARPNESS
    minimum = log_determinant + step_size * stepped_weight * intercept
    return Choice(loss, prior_loss, temperature, pull, step_size, minimum)
