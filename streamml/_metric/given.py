"""What every solver does with an answer, before and after its own step."""

import math

import numpy as np

from .._base.component import Component, part, scalar
from .._kernels.linalg import TINY, copy
from .._kernels.numba_ext.jit import inline
from .._kernels.state import (
    DISSIMILAR,
    EXACT,
    ITEM,
    RESTART,
    REVIEW,
    TRIPLET,
    Floats,
)
from .feedback.agreement import Agreement, Comparison, does_harm, grade_page, grade_pair
from .feedback.candidates import Answer, Candidates
from .feedback.preference import Preference, has_changed, watch
from .feedback.queries import Queries, follow_choice, follow_query
from .feedback.repeats import Repeats, is_crowded, is_new, row_digest, scramble
from .feedback.reservoir import Reservoir, is_cramped, keep_pair
from .rules.convex import SHARPNESS, Schedule
from .rules.goal import Goals
from .state import Learning


class Feedback(Component):
    """What given feedback has left behind, and the candidates at hand."""

    rounds = scalar(0)  # since the start, or since preferences changed
    schedule: Schedule = part(Schedule)
    goals: Goals = part(Goals)
    reservoir: Reservoir = part(Reservoir)
    agreement: Agreement = part(Agreement)
    preference: Preference = part(Preference)
    repeats: Repeats = part(Repeats)
    queries: Queries = part(Queries)
    candidates: Candidates = part(Candidates, saved=False)

    def make_room(self) -> bool:
        """Grow whatever is full. Tell if anything was."""
        return any([self.reservoir.make_room(), self.repeats.make_room()])

    def drop_rows(self) -> None:
        """Forget the stored pairs, and which answers have come."""
        self.reservoir.clear()
        self.repeats.clear()

    def restart(self, constraints: int) -> None:
        """Begin again, after a change of preference."""
        self.preference.note_change(constraints)
        self.rounds = 0
        self.schedule = Schedule()
        self.agreement.comparisons = 0
        self.agreement.last_kind = -1


@inline
def take_anchor(state: Learning, answer: Answer, rows: Floats, role: int) -> None:
    """Set the candidates' anchor, as an index searches for it, and learn where queries lie."""
    feedback = state.feedback
    if role == ITEM:
        copy(rows[0], feedback.candidates.anchor)
        return
    follow_query(feedback.queries, state.scaler, rows[0], role, feedback.candidates.anchor)
    has_choice = answer.kind != DISSIMILAR and answer.kind != EXACT
    if has_choice and is_new(feedback.repeats, row_digest(rows[0])):
        follow_choice(feedback.queries, state.scaler, rows[0], rows[1])


@inline
def _answer_digest(answer: Answer, rows: Floats, terms: float) -> np.uint64:
    """Hash an answer. The order within a pair, or among the chosen or the others, is no part."""
    digest = scramble(np.float64(terms).view(np.uint64), answer.kind)
    for member in range(len(rows)):
        if member == 0 or answer.kind < TRIPLET:
            role = 0
        else:
            role = 1 if member <= max(answer.goal, 1) else 2
        digest += scramble(row_digest(rows[member]), role)
    return digest


@inline
def _log_loss(near: float, far: float) -> float:
    """Return the log loss of a forecast between two distances, in units of their mean."""
    return math.log1p(math.exp(2 * SHARPNESS * (near - far) / (near + far + TINY)))


@inline
def _watch_pairs(preference: Preference, found: Comparison) -> None:
    """Test for a change by the order of two pairs in a row, of which one has yet to be learned."""
    loss = _log_loss(found.near, found.far)
    watch(preference, loss, math.log(2), _log_loss(found.prior_near, found.prior_far))


@inline
def grade(state: Learning, answer: Answer, rows: Floats, terms: float) -> None:
    """Score the candidates' order, unless this answer was learned before.

    `terms` is a number that stands for the rows' terms.
    """
    feedback = state.feedback
    if answer.is_inert or not is_new(feedback.repeats, _answer_digest(answer, rows, terms)):
        return
    if answer.kind >= TRIPLET:
        grade_page(feedback.agreement, feedback.candidates)
        return
    found = grade_pair(feedback.agreement, answer, feedback.candidates)
    _watch_pairs(feedback.preference, found)


@inline
def finish_round(state: Learning, answer: Answer, anchor: Floats, shown: Floats) -> int:
    """Count a round, keep it if it is a pair, and return the work that Python now owes."""
    feedback = state.feedback
    feedback.rounds += 1
    if answer.kind <= DISSIMILAR:
        keep_pair(feedback.reservoir, answer.kind, anchor, shown[0], feedback.candidates.fixed[0])
    owed = 0
    needs_room = is_cramped(feedback.reservoir) or is_crowded(feedback.repeats)
    if needs_room or does_harm(feedback.agreement):
        owed |= REVIEW
    if has_changed(feedback.preference):
        owed |= RESTART
    return owed
