"""Turning the rows of a pair, a triplet or a page into a constraint."""

from ... import _tuning as tuning
from ..._change.monitor import has_changed, restart_test
from ..._kernels.linalg import clear, difference, dot, embed_rows
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import uniform
from ..._kernels.state import DISSIMILAR, EXACT, PULL, REVIEW, SIMILAR, TRIPLET, Floats, State
from ..._metric.mahalanobis import prior_length
from ..steps import Constraint
from .agreement import compare_pair, does_harm, enter_comparison, is_right
from .choice import Feedback, pose_choice, step_size
from .pairs import follow_exact, is_cramped, keep_pair, pose_goal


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
