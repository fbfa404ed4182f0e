"""Online ITML (Davis et al., 2007): a LogDet step for each constraint, entered in a ledger.

                   adaptive solver             plain solver
triplet or page    the convex step             the hinge's
pair               the convex step             the step to a percentile
pair with a goal   the step to it, damped      the step to it
mined triplet      the hinge's, reweighing     the hinge's
"""

import dataclasses
import math

import numpy as np

from ..._base import checks
from ..._base.checks import require
from ..._base.component import Sizes, part
from ..._base.options import Options
from ..._kernels.linalg import TINY, add_multiple, dot
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import CHOICE, DISSIMILAR, EXACT, FOLD, LOW_RANK, TRIPLET, Floats
from ..feedback.candidates import Answer
from ..feedback.reservoir import add_rival
from ..mahalanobis import MahalanobisMetric, prior_length
from ..regret.ledger import Ledger, close_round, enter_losses, enter_step, open_round, restart
from ..regret.log import add_entry
from ..state import Learning
from ..steps import Constraint, commit
from .base import Solver, Surroundings
from .convex import Choice, convex_step, owed_by
from .goal import adaptive_goal, has_goal, match_level, pair_error, plain_goal, step_to_goal
from .hinge import plan_hinge
from .mining import (
    Triplet,
    adaptive_triplet,
    adaptive_weight,
    commit_mined,
    plain_triplet,
    plain_weight,
)

_MOST_HINDSIGHT = 100  # features


@dataclasses.dataclass(frozen=True, eq=False)
class ITMLOptions(Options):
    """The options of `OnlineITML`."""

    hindsight: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag("hindsight", self.hindsight)

    @property
    def limit(self) -> tuple[int, str]:
        if self.hindsight:
            return _MOST_HINDSIGHT, " for hindsight=True, whose moments grow as d^4; turn it off"
        return super().limit

    @property
    def category_room(self) -> int:
        return 28 if self.hindsight else super().category_room


class ITML(Solver):
    """What the two solvers share: the ledger, and its upkeep."""

    MERGES_INVERSES = True

    ledger: Ledger = part()

    def __init__(self, options: ITMLOptions) -> None:
        super().__init__(options)
        self.ledger = Ledger(options.factor_rows, options.hindsight)

    def _restored(self, sizes: Sizes) -> None:
        latest = max(self.ledger.first_covered, self.ledger.log.rounds_folded)
        require(latest <= self.rounds, "the rounds do not add up")

    def rebuild(self, around: Surroundings) -> None:
        self.ledger.origin = np.zeros(around.metric.factor.shape)
        self.restart()

    def upkeep(self, due: int, around: Surroundings) -> None:
        if due & FOLD:
            self.ledger.log.fold(self.rounds)

    def restart(self) -> None:
        restart(self.ledger, self.rounds)

    def follow_rescaling(self) -> None:
        """A choice has no unit, so its proof is on standardised rows, and goes on."""
        if self.ledger.has_goals or self.ledger.has_hinges:
            self.restart()

    def shrink(self, metric: MahalanobisMetric, share: float) -> None:
        if self.ledger.first_covered < self.rounds:
            self.ledger.shrink(metric, share)
        else:
            metric.shrink(share)

    def drop_constraints(self, logged_too: bool = False) -> None:
        if logged_too:
            self.ledger.log.erase(self.rounds)


@inline
def _close(state: Learning, itml: ITML, is_covered: bool) -> int:
    """Count a round. No proof covers a low rank, whose steps also turn the subspace."""
    itml.rounds += 1
    return close_round(itml.ledger, itml.rounds, is_covered and state.metric.geometry != LOW_RANK)


@inline
def _log_in_own_units(state: Learning, side: int, out: Floats) -> None:
    for k in range(len(out)):
        out[k] = state.steps.differences[side, k] / state.scaler.inverse_scale[k]


@inline
def _hinge_round(
    state: Learning, itml: ITML, triplet: Constraint, eta: float
) -> tuple[bool, float]:
    """Enter a triplet's hinge loss, and plan its step. Tell if there is one, and its minimum."""
    steps = state.steps
    ledger = itml.ledger
    near = dot(steps.images[0], steps.images[0])
    far = dot(steps.images[1], steps.images[1])
    loss = triplet.weight * max(near - far + triplet.margin, 0.0)
    prior_near = prior_length(state.metric, steps.differences[0], steps.prior_image)
    prior_far = prior_length(state.metric, steps.differences[1], steps.prior_image)
    enter_losses(
        ledger, loss, loss, triplet.weight * max(prior_near - prior_far + triplet.margin, 0)
    )

    ledger.log.all_exact = False
    if len(ledger.log.kinds):
        slot = add_entry(
            ledger.log, itml.rounds, triplet.kind, triplet.margin, triplet.weight, loss
        )
        for side in range(2):
            _log_in_own_units(state, side, ledger.log.differences[slot, side])
    if loss > 0:
        return True, plan_hinge(state, triplet.margin, eta)
    return False, 0.0


@inline
def _goal_round(state: Learning, itml: ITML, pair: Constraint, unit_weight: float) -> None:
    """Step on a pair's squared loss, and enter it. Its weight is a multiple of `unit_weight`."""
    ledger = itml.ledger
    prior_distance = prior_length(state.metric, state.steps.differences[0], state.steps.prior_image)
    step = step_to_goal(state, pair)

    goal = pair.margin
    weight = pair.weight * unit_weight
    eta = pair.rate / unit_weight
    cap = pair.cap if pair.cap < math.inf else max(goal, step.distance)
    loss = 0.5 * weight * pair_error(pair.kind, step.distance, goal) ** 2
    capped_loss = 0.5 * weight * pair_error(pair.kind, min(step.distance, cap), goal) ** 2
    prior_loss = 0.5 * weight * pair_error(pair.kind, prior_distance, goal) ** 2
    enter_losses(ledger, loss, capped_loss, prior_loss)

    # No matrix can change a distance of zero, so that round's minimum is its loss.
    enter_step(ledger, step.minimum if step.distance > TINY else eta * loss, eta)
    # The bound's r₂ is the largest 1/η + w·C², with the cap C: docs/regret.md, step 2.
    ledger.r2 = max(ledger.r2, 1 / eta + (weight * cap * cap if loss > 0 else 0.0))
    ledger.has_goals = True

    ledger.log.all_exact &= pair.kind == EXACT
    if len(ledger.log.kinds):
        is_pushed = pair.kind == DISSIMILAR
        margin = goal if is_pushed else -goal
        slot = add_entry(ledger.log, itml.rounds, pair.kind, margin, weight, loss)
        _log_in_own_units(state, 0, ledger.log.differences[slot, 1 if is_pushed else 0])


@inline
def _enter_choice(state: Learning, itml: ITML, choice: Choice, weight: float) -> None:
    """Enter a convex step."""
    ledger = itml.ledger
    log = ledger.log
    candidates = state.feedback.candidates
    enter_losses(ledger, choice.loss, choice.loss, choice.prior_loss)
    enter_step(ledger, choice.minimum, choice.step_size)
    ledger.has_choices = True

    log.all_exact = False
    if len(log.kinds) and choice.temperature:
        for k in range(candidates.count):
            margin = candidates.fixed[k] / choice.temperature
            slot = add_entry(log, itml.rounds, CHOICE, margin, weight, 0.0 if k else choice.loss)
            log.pulls[slot] = choice.pull if candidates.is_good[k] else 0.0
            z = state.steps.differences[k]
            add_multiple(1 / math.sqrt(choice.temperature), z, log.differences[slot, 0])


@inline
def _adaptive_given(
    state: Learning, itml: ITML, answer: Answer, anchor: Floats, shown: Floats
) -> int:
    open_round(itml.ledger, itml.rounds, state.metric)
    if has_goal(state, answer):
        _goal_round(state, itml, adaptive_goal(state, answer), state.steps.usual_weight)
        was_rescaled = match_level(state)
        return _close(state, itml, not was_rescaled)
    if not answer.is_inert:
        if answer.kind < TRIPLET:
            add_rival(state, answer.kind, anchor, shown[0])
        _enter_choice(state, itml, convex_step(state, answer), answer.weight)
    return _close(state, itml, True) | owed_by(state.feedback.schedule)


@inline
def _adaptive_mined(state: Learning, itml: ITML, chosen: Triplet, rows: Floats) -> int:
    """The step size is relative to the longer distance. No proof covers the reweighing."""
    triplet = adaptive_triplet(state, chosen, rows)
    images = state.steps.images
    longer = max(dot(images[0], images[0]), dot(images[1], images[1]), TINY)
    eta = triplet.weight * triplet.rate / longer
    is_planned, minimum = _hinge_round(state, itml, triplet, eta)
    commit_mined(state, state.steps.differences, is_planned, minimum)
    return _close(state, itml, False)


@inline
def _plain_hinge(state: Learning, itml: ITML, triplet: Constraint) -> int:
    open_round(itml.ledger, itml.rounds, state.metric)
    is_planned, minimum = _hinge_round(state, itml, triplet, triplet.weight * triplet.rate)
    if is_planned:
        commit(state)
    enter_step(itml.ledger, minimum, triplet.rate)
    itml.ledger.has_hinges = True
    return _close(state, itml, True)


@inline
def _plain_given(state: Learning, itml: ITML, answer: Answer, anchor: Floats, shown: Floats) -> int:
    if answer.kind == TRIPLET:
        weight = 0.0 if answer.is_inert else answer.weight
        triplet = Constraint(TRIPLET, 1.0, weight, state.steps.rate, 1.0, 0.0)
        return _plain_hinge(state, itml, triplet)
    open_round(itml.ledger, itml.rounds, state.metric)
    _goal_round(state, itml, plain_goal(state, answer), 1.0)
    return _close(state, itml, True)


@inline
def _plain_mined(state: Learning, itml: ITML, chosen: Triplet, rows: Floats) -> int:
    return _plain_hinge(state, itml, plain_triplet(state, chosen, rows))


class AdaptiveITML(ITML):
    """Sets its own step sizes, and damps outliers."""

    TAKES_PAGES = True
    given_round = staticmethod(_adaptive_given)
    mining_weight = staticmethod(adaptive_weight)
    mined_round = staticmethod(_adaptive_mined)


class PlainITML(ITML):
    """The papers' steps, at a constant step size."""

    TAKES_PAGES = False
    given_round = staticmethod(_plain_given)
    mining_weight = staticmethod(plain_weight)
    mined_round = staticmethod(_plain_mined)
