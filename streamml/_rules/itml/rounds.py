"""Rounds of online ITML. Like DRIFT's, each returns the work that Python now owes."""

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, dot
from ..._kernels.logdet import pair_error
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import EXACT, FOLD, FOLD_EVERY, LOW_RANK, TRIPLET, Floats, State
from ..feedback.constraints import match_level
from ..feedback.relative_steps import pair_doubt, plan_relative_pair, plan_relative_triplet
from ..steps import Constraint, commit, plan_growth, plan_hinge, plan_pair
from .ledger import RegretLedger, count_round, cover, enter_volume, log_round, restart


@inline
def _count(
    state: State, ledger: RegretLedger, c: Constraint, weight: float, loss: float, capped: float
) -> int:
    hindsight = len(ledger.logged_kinds) > 0
    if hindsight:
        log_round(ledger, state.scratch.differences, state.scaler.inverse_scale, c, weight, loss)
    count_round(ledger, c.kind, loss, capped)
    return FOLD if hindsight and ledger.rounds - ledger.rounds_folded >= FOLD_EVERY else 0


@inline
def _weight_unit(state: State) -> float:
    """Return what weights were divided by. Losses are reported with the weights as given."""
    return state.pace.usual_weight if state.settings.adaptive else 1.0


@inline
def _plan_triplet(state: State, c: Constraint) -> tuple[float, float]:
    """Plan the step on a triplet, and return its hinge loss and the step's minimum."""
    images = state.scratch.images
    a, b = dot(images[0], images[0]), dot(images[1], images[1])
    if a - b + c.margin <= 0:
        return 0.0, 0.0
    eta = c.weight * c.rate / (max(a, b, c.unit, TINY) if state.settings.adaptive else c.unit)
    move = plan_hinge(state.metric, state.scratch.differences, images, c.margin, eta)
    return c.weight * (a - b + c.margin), move


@inline
def reweighing_round(state: State, ledger: RegretLedger, c: Constraint, positive: Floats) -> int:
    """Learn from a mined triplet and reweigh the features, which no proof covers."""
    metric, scratch = state.metric, state.scratch
    loss, move = _plan_triplet(state, c)
    if plan_growth(metric, scratch.growth, scratch.differences, loss > 0, move):
        commit(state)
    restart(ledger, ledger.rounds + 1)
    return _count(state, ledger, c, c.weight, loss, loss)


@inline
def triplet_round(state: State, ledger: RegretLedger, c: Constraint, positive: Floats) -> int:
    """Learn from a triplet."""
    metric = state.metric
    loss, move = _plan_triplet(state, c)
    if metric.geometry == LOW_RANK:
        restart(ledger, ledger.rounds + 1)
    else:
        cover(ledger, metric.factor, loss, 0.0, move, c.rate / c.unit, 0.0)
        ledger.has_triplets = True
    if loss > 0 and not c.inert:
        commit(state)
    return _count(state, ledger, c, c.weight, loss, loss)


@inline
def pair_round(state: State, ledger: RegretLedger, c: Constraint) -> int:
    """Learn from a pair, with the squared loss."""
    metric, scratch, images = state.metric, state.scratch, state.scratch.images
    distance, goal = dot(images[0], images[0]) + dot(images[1], images[1]), abs(c.margin)
    eta, weight = c.rate / (c.unit * c.unit), c.weight
    if c.kind != EXACT:
        # The same step, but the loss is relative to the bound, so one eta serves both kinds.
        eta, weight = c.rate, c.weight / (c.unit * c.unit)
    eta, weight = eta / _weight_unit(state), weight * _weight_unit(state)
    most = tuning.PAIR_CAP if c.relative else tuning.DISTANCE_CAP
    cap = max(goal, most * c.unit if state.settings.adaptive else distance)
    loss = 0.5 * weight * pair_error(c.kind, distance, goal) ** 2
    capped = 0.5 * weight * pair_error(c.kind, min(distance, cap), goal) ** 2
    prior_loss = 0.5 * weight * pair_error(c.kind, c.prior_distance, goal) ** 2
    moves, change, growth = loss > 0 and distance > TINY, 0.0, 0.0
    if c.relative:
        eta /= pair_doubt(state, distance, cap)
    move = eta * loss
    if moves:
        damped = eta * weight * min(1.0, cap / distance) ** 2
        step = scratch.differences, images, distance, c.margin, damped
        if c.relative:
            move, change, growth = plan_relative_pair(state, *step)
        else:
            move, change = plan_pair(metric, *step)
    if metric.geometry == LOW_RANK:
        restart(ledger, ledger.rounds + 1)
    else:
        r2 = 1 / eta + (weight * cap * cap if loss > 0 else 0.0)
        cover(ledger, metric.factor, capped, prior_loss, move, eta, r2)
        enter_volume(ledger, change, growth)
    if moves:
        commit(state)
    return _count(state, ledger, c, weight, loss, capped)


@inline
def _relative_triplet_round(state: State, ledger: RegretLedger, c: Constraint) -> int:
    """Learn from a triplet by the adaptive solver's step, which no proof covers."""
    scratch, images = state.scratch, state.scratch.images
    weight = c.weight * _weight_unit(state)
    loss = weight * max(dot(images[0], images[0]) - dot(images[1], images[1]) + c.margin, 0.0)
    if not c.inert and plan_relative_triplet(state, scratch.differences, images, c.weight * c.rate):
        commit(state)
    restart(ledger, ledger.rounds + 1)
    return _count(state, ledger, c, weight, loss, loss)


@inline
def given_round(
    state: State, ledger: RegretLedger, c: Constraint, positive: Floats, renewed: bool
) -> int:
    """Learn from a pair or a triplet that was given."""
    if renewed:
        restart(ledger, ledger.rounds)
    if c.kind == TRIPLET and c.relative:
        return _relative_triplet_round(state, ledger, c)
    if c.kind == TRIPLET:
        return triplet_round(state, ledger, c, positive)
    due = pair_round(state, ledger, c)
    if match_level(state):
        restart(ledger, ledger.rounds)
    return due
