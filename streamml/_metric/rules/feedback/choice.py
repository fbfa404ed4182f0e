"""Posing triplets, pages and pairs, and the one step for them. docs/algorithms.md derives it.

An anchor has some candidates, of which some are good. The metric would choose among them by a
softmax of their log distances, and each distance moves to make the good ones likelier.
"""

import math
from collections.abc import Callable
from typing import Any

from .... import _tuning as tuning
from ...._base.component import Component, part, scalar, scratch
from ...._kernels.linalg import TINY, clear, difference, dot, embed_rows, scale
from ...._kernels.logdet import pair_error
from ...._kernels.numba_ext.jit import inline
from ...._kernels.random import uniform
from ...._kernels.state import (
    CHOICE,
    DISSIMILAR,
    EXACT,
    PULL,
    REVIEW,
    SIMILAR,
    TRIPLET,
    Floats,
    State,
)
from ...._memory.change import ChangeTest, has_changed, restart_test
from ...mahalanobis import prior_length
from ..steps import Constraint, commit, plan_pair, planned
from .agreement import Agreement, compare_pair, does_harm, enter_comparison, is_right
from .pairs import Goals, Reservoir, follow_exact, is_cramped, keep_pair, pose_goal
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
    feedback, shifts = state.feedback, planned(state)[1]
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
                image = planned(state)[1][1] if side else images[0]
                distance, pair, eta = dot(image, image), c, 0.0
                if c.kind == CHOICE:
                    pair = as_pair(feedback.shrinkage[first + side], distance, c.rate)
                if distance > TINY and pair_error(pair.kind, distance, pair.margin):
                    eta = pair.rate * pair.weight * min(1.0, pair.cap / distance) ** 2
                minimum, own = plan_pair(state, z, images, side, pair.margin, eta)
                change, moves, growth = change + own, moves or eta > 0, 0.0
                if c.kind == CHOICE and side == sides - 1 and moves:
                    growth = _keep_volume(state, change)
                enter(state, rule, pair, z[side], (distance, minimum, own, growth))
            if moves:
                commit(state)

    return take_steps


@inline
def _measure(state: State, given: int) -> None:
    """Measure the candidates. The first ones were given, and are measured by the prior too."""
    metric, steps, feedback = state.metric, state.steps, state.feedback
    z, images = steps.differences[: feedback.count], steps.images[: feedback.count]
    embed_rows(metric.geometry, metric.factor, z, images)
    for k in range(feedback.count):
        feedback.distances[k] = dot(images[k], images[k]) + feedback.term_distances[0, k]
        if k < given:
            prior = prior_length(metric, z[k], steps.growth)
            feedback.prior_distances[k] = prior + feedback.term_distances[1, k]


@inline
def _grade(feedback: Feedback, right: float, prior_right: float) -> None:
    """Enter a comparison. If preferences have changed, steps become as large as at the start."""
    enter_comparison(feedback.agreement, right, prior_right)
    if has_changed(feedback.change_test, 1 - right, 0.5):
        restart_test(feedback.change_test)
        feedback.rounds = feedback.agreement.comparisons = 0
        feedback.reservoir.seen[0] = feedback.reservoir.seen[1] = 0
        feedback.pull_owed += tuning.CHANGE_PULL


@inline
def pose_page(state: State, anchor: Floats, shown: Floats, good: int, weight: float) -> Constraint:
    """Pose the rows that were shown, of which the first `good` were chosen. A triplet has two."""
    steps, feedback, scaler, count = state.steps, state.feedback, state.scaler, len(shown)
    feedback.count, right, prior_right = count, 0.0, 0.0
    for k in range(count):
        difference(anchor, shown[k], scaler.centre, scaler.inverse_scale, steps.differences[k])
        feedback.is_good[k] = k < good
    _measure(state, count)
    for i in range(good):
        for j in range(good, count):
            right += is_right(feedback.distances[i], feedback.distances[j])
            prior_right += is_right(feedback.prior_distances[i], feedback.prior_distances[j])
    if weight and good < count:
        _grade(feedback, right / (good * (count - good)), prior_right / (good * (count - good)))
    if not steps.adaptive:
        return Constraint(TRIPLET, 1.0, weight, step_size(state), 1.0, 0.0)
    return pose_choice(state, weight)


@inline
def _draw_partner(state: State, verdict: int) -> bool:
    """Make a stored pair of some verdict the second candidate. Tell if there is any."""
    feedback, scaler, reservoir = state.feedback, state.scaler, state.feedback.reservoir
    count = min(reservoir.seen[verdict], reservoir.rows.shape[1])
    if count:
        slot = int(uniform(state.random) * count)
        a, b = reservoir.rows[verdict, slot, 0], reservoir.rows[verdict, slot, 1]
        difference(a, b, scaler.centre, scaler.inverse_scale, state.steps.differences[1])
        feedback.term_distances[0, 1] = reservoir.term_distances[verdict, slot]
    return count > 0


@inline
def pose_pair(
    state: State, a: Floats, b: Floats, kind: int, goal: float, weight: float, is_inert: bool
) -> Constraint:
    """Pose a pair. Unless it has a goal, it is set against a stored one of the other verdict.

    While there is none, it is set against its own distance under the prior.
    """
    steps, feedback, scaler, goals = state.steps, state.feedback, state.scaler, state.feedback.goals
    difference(a, b, scaler.centre, scaler.inverse_scale, steps.differences[0])
    clear(steps.differences[1])
    clear(steps.images[1])
    is_choice = steps.adaptive and kind != EXACT and goals.near + goals.far == 0
    feedback.count = 1 + (is_choice and _draw_partner(state, SIMILAR + DISSIMILAR - kind))
    _measure(state, 1)
    distance, prior_distance = feedback.distances[0], feedback.prior_distances[0]
    if not is_inert:
        right, prior_right = compare_pair(feedback.agreement, kind, goal, distance, prior_distance)
        if right == right:
            _grade(feedback, right, prior_right)
    if kind != EXACT:
        keep_pair(feedback.reservoir, kind, a, b, feedback.term_distances[0, 0])
    elif steps.adaptive and not is_inert:
        follow_exact(goals, goal, distance)
    feedback.is_good[0], feedback.is_good[1] = kind == SIMILAR, kind == DISSIMILAR
    if not is_choice:
        return pose_goal(state, kind, goal, weight, step_size(state))
    if feedback.count == 1:
        feedback.distances[1], feedback.term_distances[0, 1] = prior_distance, 0.0
    feedback.count = 2
    return pose_choice(state, weight * (not is_inert))


@inline
def finish_round(state: State) -> int:
    """Count a round, and return the work that recent feedback calls for."""
    feedback = state.feedback
    feedback.rounds += 1
    is_owed = state.steps.adaptive and feedback.pull_owed >= tuning.PULL_INSTALMENT
    is_due = is_cramped(feedback.reservoir) or feedback.queries.needs_review
    return PULL * is_owed | REVIEW * (is_due or does_harm(feedback.agreement))
