"""The one step for triplets, pages and pairs. docs/algorithms.md has its formulas.

An anchor has some candidates, of which some are good. The metric would choose among them by a
softmax of their log distances, and each distance moves to make the good ones likelier.
"""

import math
from collections.abc import Callable
from typing import Any

from ... import _tuning as tuning
from ..._base.component import Component, part, scalar, scratch
from ..._change.monitor import ChangeTest
from ..._kernels.linalg import TINY, dot, embed_rows, scale
from ..._kernels.logdet import pair_error
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import CHOICE, DISSIMILAR, SIMILAR, State
from ..steps import Constraint, commit, plan_pair, planned
from .agreement import Agreement
from .pairs import Goals, Reservoir
from .queries import Queries

# A pair's distance, its step's minimum, the step's log determinant, and that of any growth.
Step = tuple[float, float, float, float]


class Feedback(Component):
    """What given feedback has left behind, and the candidates at hand."""

    rounds = scalar(0)  # since the start, or since preferences changed
    log_volume = scalar(0.0)  # the metric's log determinant, relative to the prior's
    pull_owed = scalar(0.0, low=0)
    agreement: Agreement = part(Agreement)
    change_test: ChangeTest = part(ChangeTest)
    reservoir: Reservoir = part(Reservoir)
    queries: Queries = part(Queries)
    goals: Goals = part(Goals)
    count = scalar(0, saved=False)  # of the candidates
    is_good = scratch(bool, "candidates")
    distances = scratch(float, "candidates")
    prior_distances = scratch(float, "candidates")
    term_distances = scratch(float, "2 candidates")  # their part of each of those two
    term_slope = scalar(0.0, saved=False)  # of the likelihood, in the logarithm of their weight
    shrinkage = scratch(float, "candidates")  # of the logarithm of each distance
    anchor = scratch(float, "d")


@inline
def step_size(state: State) -> float:
    """Return the step size, which the adaptive solver lowers with time, down to a floor."""
    slowing = 1 / math.sqrt(1 + min(state.feedback.rounds, tuning.SETTLED_STEP) / tuning.STEP_DECAY)
    return state.steps.rate * (tuning.STEP_SIZE * slowing if state.steps.adaptive else 1.0)


@inline
def pose_choice(state: State, weight: float) -> Constraint:
    """Work out by how much each candidate's distance should shrink."""
    feedback, count, rate = state.feedback, state.feedback.count, step_size(state)
    distances, shrinkage = feedback.distances, feedback.shrinkage
    softening = mass = good = 0.0
    for k in range(count):
        softening += tuning.SOFTENING * distances[k] / count
        good += feedback.is_good[k]
    softening, feedback.term_slope = softening + TINY, 0.0
    for k in range(count):
        shrinkage[k] = (softening / (distances[k] + softening)) ** tuning.SHARPNESS
        mass += shrinkage[k]
    for k in range(count):
        wanted, soft = feedback.is_good[k] / math.sqrt(good), distances[k] + softening
        surprise = wanted - shrinkage[k] / mass * math.sqrt(good)
        feedback.term_slope -= surprise * feedback.term_distances[0, k] / soft
        in_columns = max(distances[k] - feedback.term_distances[0, k], 0.0) / soft
        step = weight * rate * (surprise + tuning.COHESION * wanted) * in_columns
        shrinkage[k] = max(-1.0, min(step, 1.0))
        feedback.pull_owed += tuning.PULL * abs(shrinkage[k]) / max(len(state.steps.growth), 1)
    return Constraint(CHOICE, 0.0, weight, rate, 1.0, 0.0)


@inline
def as_pair(shrinkage: float, distance: float, rate: float) -> Constraint:
    """Return the pair whose LogDet step multiplies a distance by exp(-shrinkage).

    Its goal lies a factor of 2 beyond that. This is what puts the step under the regret bound.
    """
    rho, beyond = math.exp(-shrinkage), 0.5 if shrinkage > 0 else 2.0
    goal, reach = beyond * rho * distance, (1 - beyond) * (rho * distance) ** 2
    weight = (1 - rho) / (rate * reach) if abs(reach) > TINY else 0.0
    kind = SIMILAR if shrinkage > 0 else DISSIMILAR
    return Constraint(kind, goal, weight, rate, 1.0, max(goal, distance))


@inline
def _keep_volume(state: State, change: float) -> float:
    """Add to the planned step a growth back to the prior's volume, and return its logarithm.

    Good candidates are drawn in harder than others are pushed away. With this growth, that evens
    out the spread within a class, where equal steps would squeeze the metric into few directions.
    """
    feedback, shifts = state.feedback, planned(state.metric)[1]
    growth = max(0.0, -max(change, feedback.log_volume + change))
    feedback.log_volume += change + growth
    scale(math.exp(growth / (2 * shifts.shape[1])), shifts[2])
    return growth


def stepper(enter: Callable[..., None]) -> Callable[[State, Any, Constraint], None]:
    """Make the function that steps on a choice, or on a pair that has a goal.

    Before the factor moves, it tells `enter` of each step: the state, the rule's own, the pair, its
    difference, and the `Step`.
    """

    @inline
    def take_steps(state: State, rule: Any, c: Constraint) -> None:
        metric, steps, feedback = state.metric, state.steps, state.feedback
        for first in range(0, feedback.count, 2):
            z, images = steps.differences[first : first + 2], steps.images[first : first + 2]
            sides, change, moves = min(feedback.count - first, 2), 0.0, False
            if first:
                embed_rows(metric.geometry, metric.factor, z, images)
            for side in range(sides):
                image = planned(metric)[1][1] if side else images[0]
                distance, pair, eta = dot(image, image), c, 0.0
                if c.kind == CHOICE:
                    pair = as_pair(feedback.shrinkage[first + side], distance, c.rate)
                if distance > TINY and pair_error(pair.kind, distance, pair.margin):
                    eta = pair.rate * pair.weight * min(1.0, pair.cap / distance) ** 2
                minimum, own = plan_pair(metric, z, images, side, pair.margin, eta)
                change, moves, growth = change + own, moves or eta > 0, 0.0
                if c.kind == CHOICE and side == sides - 1 and moves:
                    growth = _keep_volume(state, change)
                enter(state, rule, pair, z[side], (distance, minimum, own, growth))
            if moves:
                commit(state)

    return take_steps
