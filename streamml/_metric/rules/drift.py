"""Adaptive DRIFT: ITML's steps, on target neighbours that are drawn from their Gaussians.

The stochastic solver of Ye et al. (2017) draws a disturbance ε ~ N(0, Σ_j) for a triplet's target,
and takes a gradient step on the triplet with p - ε in place of p. This solver draws in the same
way. But its step is a LogDet step, which is the gradient preconditioned by the matrix: that keeps
the matrix definite with no projection, and is quadratic in the features.

Distances are measured in units of the median one to a target, so that the options mean the same
whatever the scale of the data and of the matrix.
"""

import math

import numpy as np

from ..._base.component import array
from ..._base.tuned import Tuned
from ..._encoder.scaler import is_absent
from ..._kernels.linalg import TINY, clear, dot, embed, scale
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import DISSIMILAR, LOW_RANK, MINED, SIMILAR, TRIPLET, Floats
from ..feedback.candidates import Answer, measure
from ..feedback.reservoir import add_rival
from ..state import Learning
from ..steps import Constraint
from .base import Surroundings
from .buffer import DRIFT, Sides, as_triplet, count_round, gaussians_of, remember
from .convex import convex_step, owed_by
from .gaussians import best_alpha, disturb, disturb_within
from .goal import adaptive_goal, has_goal, match_level, step_to_goal
from .hinge import plan_hinge
from .mining import Triplet, adaptive_triplet, adaptive_weight, commit_mined

# What the prior Gaussian adds to a target's expected distance, as a share of the usual one. A mined
# target is among the nearest, so the same noise is a larger share. Without: -3.7 on noisy queries.
GIVEN_DISTURBANCE: Tuned[float] = 0.03
MINED_DISTURBANCE: Tuned[float] = 1.0
ADAPTIVE_KL_WEIGHT: Tuned[float] = 1.0
NOISE_KL_WEIGHT: Tuned[float] = 10.0  # an error that is known is dearer to explain away
DRIFT_MINED_FACTOR: Tuned[float] = 0.6  # it steps twice for each triplet. At 1: -0.03, -0.24


@inline
def _buffer(state: Learning, drift: DRIFT, c: Constraint, target: Floats, sides: Sides) -> int:
    """Buffer a constraint, and solve its α at once, so that its Gaussian fits the first draw."""
    slot = remember(state, drift, c, target, sides)
    if drift.instances[slot] < 0:
        return slot
    p, q = state.steps.images[sides.p], state.steps.images[sides.q]
    slack = (dot(q, q) - dot(p, p) - c.margin) / drift.distance_unit
    others = drift.dual_sums[slot]
    alpha = best_alpha(gaussians_of(drift), others, slack, c.weight * drift.loss_weight)
    drift.alphas[slot] = alpha
    if alpha > 0:
        for other in range(drift.count):
            if drift.instances[other] == drift.instances[slot]:
                drift.dual_sums[other] = others + alpha
    return slot


@inline
def _draw_target(state: Learning, drift: "AdaptiveDRIFT", slot: int, side: int) -> None:
    """Put p - ε in place of a difference, with ε from the Gaussian of a constraint's target."""
    steps = state.steps
    noise = steps.noise
    gaussians = gaussians_of(drift)
    if state.metric.geometry == LOW_RANK:
        disturb_within(gaussians, drift.dual_sums[slot], state.random, noise, steps.prior_image)
    else:
        disturb(gaussians, drift.dual_sums[slot], state.random, noise)
    if side < len(drift.narrowed) and drift.narrowed[side]:  # it is an item, with its own evidence
        scale(math.sqrt(1 - drift.narrowed[side]), noise)
    for k in range(len(noise)):
        if not is_absent(state.scaler, k):
            steps.differences[side, k] -= noise[k] * drift.deviations[k]


@inline
def _buffer_and_draw(
    state: Learning, drift: "AdaptiveDRIFT", c: Constraint, target: Floats, sides: Sides
) -> None:
    """Buffer a given constraint. If it has a target, that candidate becomes a draw."""
    slot = _buffer(state, drift, c, target, sides)
    if drift.instances[slot] >= 0:
        _draw_target(state, drift, slot, sides.p)
        measure(state, sides.p, sides.p + 1)


@inline
def _choice_round(state: Learning, drift: "AdaptiveDRIFT", answer: Answer, shown: Floats) -> None:
    """Buffer each good candidate against the first other one, and take the convex step."""
    candidates = state.feedback.candidates
    weight = answer.weight / state.steps.usual_weight
    if answer.kind == DISSIMILAR:  # its rival is nobody's target
        pair = Constraint(DISSIMILAR, 0.0, weight, 0.0, 1.0, 0.0)
        _buffer_and_draw(state, drift, pair, shown[0], Sides(1, 0))
    else:
        good = max(int(answer.goal), 1)
        first_other = min(good, candidates.count - 1)
        triplet = Constraint(TRIPLET, 0.0, weight, 0.0, 1.0, 0.0)
        for k in range(good):
            _buffer_and_draw(state, drift, triplet, shown[k], Sides(k, first_other))
    convex_step(state, answer)


@inline
def _goal_round(state: Learning, drift: "AdaptiveDRIFT", answer: Answer, shown: Floats) -> None:
    """Buffer a pair that has a goal, and step to that."""
    pair = adaptive_goal(state, answer)
    # The step's weight was divided by the bound's square, and the limit on α must not be.
    weight = pair.weight * pair.margin**2 if pair.kind == SIMILAR else pair.weight
    triplet, sides = as_triplet(state, pair, weight)
    _buffer_and_draw(state, drift, triplet, shown[0], sides)
    step_to_goal(state, pair)
    match_level(state)


@inline
def _given_round(
    state: Learning, drift: "AdaptiveDRIFT", answer: Answer, anchor: Floats, shown: Floats
) -> int:
    if has_goal(state, answer):
        _goal_round(state, drift, answer, shown)
    elif not answer.is_inert:
        if answer.kind < TRIPLET:
            add_rival(state, answer.kind, anchor, shown[0])
        _choice_round(state, drift, answer, shown)
    return count_round(drift) | owed_by(state.feedback.schedule)


@inline
def _step_on_buffered(state: Learning, drift: "AdaptiveDRIFT", slot: int) -> None:
    """Draw a buffered triplet's target, and take the hinge's step."""
    metric = state.metric
    z = state.steps.differences
    images = state.steps.images
    stored = drift.differences[slot]
    for side in range(2):
        for k in range(z.shape[1]):
            z[side, k] = stored[side, k] * state.scaler.inverse_scale[k]
    _draw_target(state, drift, slot, 0)
    for side in range(2):
        embed(metric.geometry, metric.factor, z[side], images[side])

    near = dot(images[0], images[0])
    is_violated = near > max(dot(images[1], images[1]), TINY)
    minimum = 0.0
    if is_violated:
        minimum = plan_hinge(state, 0.0, drift.weights[slot] * drift.rates[slot] / near)
    commit_mined(state, stored, is_violated, minimum)


@inline
def _mined_round(state: Learning, drift: "AdaptiveDRIFT", chosen: Triplet, rows: Floats) -> int:
    """Buffer a mined triplet. Step on it, and then on one that is drawn from the buffer."""
    triplet = adaptive_triplet(state, chosen, rows)
    target = rows[state.neighborhood.slots[chosen.positive]]
    slot = _buffer(state, drift, triplet, target, Sides(0, 1))
    for _ in range(2):
        if drift.kinds[slot] == MINED:
            _step_on_buffered(state, drift, slot)
        clear(state.steps.growth)  # the features are reweighed once
        slot = int(uniform(state.random) * drift.count)
    return count_round(drift)


class AdaptiveDRIFT(DRIFT):
    """The default solver of `OnlineDRIFT`."""

    MINED_FACTOR = DRIFT_MINED_FACTOR
    TAKES_PAGES = True
    given_round = staticmethod(_given_round)
    mining_weight = staticmethod(adaptive_weight)
    mined_round = staticmethod(_mined_round)

    # For the first candidates at hand that are items: the share of its variance that each has lost.
    narrowed = array(float, "16", saved=False)

    def prior_variances(self, around: Surroundings) -> Floats:
        """Return the diagonal of the prior Gaussian's covariance, in the user's units."""
        variance = self.variance
        if not variance and around.metric.width:  # no α-step has measured the targets yet
            metric = around.metric
            variance = self._prior_variance(metric.typical, float(np.sum(metric.prior**2)))
        return variance * (self.deviations / around.scaler.inverse_scale) ** 2

    def _unit(self, to_targets: Floats) -> float:
        return float(np.sort(to_targets)[len(to_targets) // 2]) if len(to_targets) else 0.0

    def _prior_variance(self, unit: float, trace: float) -> float:
        share = self.options.disturbance
        if share is None:
            is_mining = 2 * np.count_nonzero(self.kinds[: self.count] == MINED) > self.count
            share = MINED_DISTURBANCE if is_mining else GIVEN_DISTURBANCE
        return share * (unit / trace) if unit else 0.0

    def _usual_kl_weight(self) -> float:
        return ADAPTIVE_KL_WEIGHT if self.options.noise is None else NOISE_KL_WEIGHT
