"""Online ITML: one LogDet step for each constraint, entered in a ledger."""

import dataclasses

import numpy as np

from ...._base import checks
from ...._base.options import Options
from ...._kernels.linalg import TINY, dot
from ...._kernels.logdet import pair_error
from ...._kernels.numba_ext.jit import inline
from ...._kernels.state import DISSIMILAR, FOLD, LOW_RANK, TRIPLET, Floats, State
from ...mahalanobis import prior_length
from ..feedback.choice import Step, stepper
from ..feedback.pairs import match_level
from ..steps import Constraint, commit, commit_mined, plan_hinge
from .ledger import RegretLedger, begin_round, count_round, cover, enter_loss, log_step, restart

_MOST_HINDSIGHT = 100  # features


@inline
def _plan_triplet(state: State, c: Constraint) -> tuple[float, float]:
    """Plan the step on a triplet, and return its hinge loss and the step's minimum."""
    images = state.steps.images
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    if a - b + c.margin <= 0:
        return 0.0, 0.0
    eta = c.weight * c.rate / (max(a, b, TINY) if state.steps.adaptive else 1.0)
    minimum = plan_hinge(state, c.margin, eta)
    return c.weight * (a - b + c.margin), minimum


@inline
def _count_triplet(state: State, ledger: RegretLedger, c: Constraint, loss: float) -> int:
    z = state.steps.differences
    if enter_loss(ledger, c.kind, loss, loss):
        log_step(ledger, c, z[0], z[1], state.scaler.inverse_scale, loss)
    return count_round(ledger)


@inline
def _reweighing_round(state: State, ledger: RegretLedger, c: Constraint, positive: Floats) -> int:
    """Learn from a mined triplet and reweigh the features, which no proof covers."""
    loss, minimum = _plan_triplet(state, c)
    commit_mined(state, state.steps.differences, loss > 0, minimum)
    restart(ledger, ledger.rounds + 1)
    return _count_triplet(state, ledger, c, loss)


@inline
def _triplet_round(state: State, ledger: RegretLedger, c: Constraint, positive: Floats) -> int:
    """Learn from a triplet by the plain solver's step."""
    begin_round(ledger, state.metric.factor)
    loss, minimum = _plan_triplet(state, c)
    cover(ledger, loss, 0.0, minimum, c.rate, 0.0)
    ledger.has_triplets = True
    if loss > 0:
        commit(state)
    if state.metric.geometry == LOW_RANK:
        restart(ledger, ledger.rounds + 1)
    return _count_triplet(state, ledger, c, loss)


@inline
def _enter_pair(state: State, ledger: RegretLedger, c: Constraint, z: Floats, step: Step) -> None:
    """Enter a step on the squared loss. Its weight is reported in the units that it came in."""
    distance, minimum, change, growth = step
    usual = state.steps.usual_weight if state.steps.adaptive else 1.0
    weight, eta, goal = c.weight * usual, c.rate / usual, c.margin
    cap = c.cap if state.steps.adaptive else max(goal, distance)
    loss = 0.5 * weight * pair_error(c.kind, distance, goal) ** 2
    capped = 0.5 * weight * pair_error(c.kind, min(distance, cap), goal) ** 2
    if state.metric.geometry != LOW_RANK:
        prior_distance = prior_length(state.metric, z, state.steps.growth)
        prior_loss = 0.5 * weight * pair_error(c.kind, prior_distance, goal) ** 2
        r2 = 1 / eta + (weight * cap * cap if loss > 0 else 0.0)
        cover(ledger, capped, prior_loss, minimum if distance > TINY else eta * loss, eta, r2)
        ledger.log_volume += change + growth
        if growth > 0:
            peak = ledger.peak_log_volume if ledger.grown else ledger.log_volume
            ledger.peak_log_volume = max(peak, ledger.log_volume)
            ledger.grown += growth
    if enter_loss(ledger, c.kind, loss, capped):
        p, q, margin = (z[:0], z, goal) if c.kind == DISSIMILAR else (z, z[:0], -goal)
        logged = Constraint(c.kind, margin, weight, eta, 1.0, cap)
        log_step(ledger, logged, p, q, state.scaler.inverse_scale, loss)


_take_steps = stepper(_enter_pair)


@inline
def _given_round(state: State, ledger: RegretLedger, c: Constraint, shown: Floats) -> int:
    """Learn from a pair, a triplet or a page that was given."""
    if c.kind == TRIPLET:
        return _triplet_round(state, ledger, c, shown[0])
    begin_round(ledger, state.metric.factor)
    _take_steps(state, ledger, c)
    if match_level(state) or state.metric.geometry == LOW_RANK:
        restart(ledger, ledger.rounds + 1)
    return count_round(ledger)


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


class ITMLRule(RegretLedger):
    """Takes one LogDet step for each constraint, and enters it in the ledger."""

    OPTIONS, MERGES_INVERSES = ITMLOptions, True
    given_round = staticmethod(_given_round)

    def __init__(self, options: ITMLOptions) -> None:
        super().__init__(options)
        self.mined_round = _reweighing_round if options.adaptive else _triplet_round

    def rebuild(self, parts: State) -> None:
        self.origin = np.zeros(parts.metric.factor.shape)
        self.restart()

    def restart(self) -> None:
        restart(self, self.rounds)

    def upkeep(self, due: int, parts: State) -> None:
        if due & FOLD:
            self.fold()
