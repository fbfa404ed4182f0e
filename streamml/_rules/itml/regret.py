"""Online ITML's regret report."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ..._input.landmarks import LANDMARK
from ..._kernels.state import DIAGONAL, Floats, State, are_equal
from ..._metric import geometry as _geometry
from ..._metric import prior as priors
from .hindsight import FromLog, FromMoments, Losses, best_matrix
from .ledger import RegretLedger, certificate


def _hidden() -> Any:
    return dataclasses.field(default=None, repr=False)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Regret:
    """How online ITML has done, and what is proved about it. None means "does not apply".

    Losses are on squared distances, and matrices are in the features' own units.

    Attributes:
        rounds: The number of constraints so far.
        loss: Their total loss, each taken before its update.
        capped_loss: The same, with each predicted distance cut off at that round's cap.
        covers: The rounds that the proof covers: those since the metric last changed other than
            by a LogDet step, or by the adaptive solver's growth and pull.
        uncovered_loss: The capped loss of the earlier rounds, which enters the bound as measured.
        bound: `uncovered_loss + r1 * comparator_loss + r2 * (divergence + penalty)`, which is at
            least `capped_loss`.
        r1: The bound's factor on the comparator's loss.
        r2: The bound's factor on the divergence.
        comparator: The fixed matrix in the bound: the one given; else the best in hindsight
            with the divergence counted, if hindsight spans all rounds; else the prior.
        comparator_loss: Its loss.
        divergence: Its LogDet divergence from `origin`.
        penalty: What it is charged for lying away from the prior, toward which the adaptive solver
            pulls. It is 0 for the plain solver, given bounds and exact distances.
        certificate: A number such that `loss <= loss(A) + (D(A, origin) + penalty) / eta +
            certificate` for every matrix A; with `rank="diagonal"`, for every diagonal one. If no
            round is covered, it is just `loss`.
        origin: The learner's matrix before the first covered round.
        eta: The largest step size of the covered rounds.
        best_matrix: The best fixed matrix in hindsight, or the comparator if one was given.
        best_loss: Its loss over `compared`.
        regret: The learner's loss over `compared`, minus `best_loss`.
        compared: The rounds that hindsight spans.
        basis: How hindsight knows them: "exact" from the moments of exact distances, "replay"
            from a log of all rounds, or "window" from the latest ones only.
        history: A bounded number of evenly spaced rows of round, loss, capped loss and certificate.
    """

    rounds: int
    loss: float
    capped_loss: float
    covers: range
    uncovered_loss: float
    bound: float | None = None
    r1: float | None = None
    r2: float | None = None
    comparator: Floats | None = _hidden()
    comparator_loss: float | None = None
    divergence: float | None = None
    penalty: float | None = None
    certificate: float
    origin: Floats | None = _hidden()
    eta: float | None = None
    best_matrix: Floats | None = _hidden()
    best_loss: float | None = None
    regret: float | None = None
    compared: range | None = None
    basis: Literal["exact", "replay", "window"] | None = None
    history: Floats = dataclasses.field(repr=False)


Regret.__module__ = "streamml"  # the path that pickles hold


def report(parts: State, comparator: Any) -> Regret:
    """Make the report."""
    ledger, width, given = parts.rule, parts.metric.width, None
    # With landmarks, matrices are on their columns. No difference reaches the others.
    own = parts.schema.places.get(LANDMARK) or list(range(width))
    block, scale = np.ix_(own, own), parts.scaler.inverse_scale[own]
    if comparator is not None:
        matrix = priors.checked_matrix(comparator, "comparator", definite=False)
        given = np.eye(width)
        if len(matrix) != len(own):
            size = len(own)
            raise ValueError(f"comparator must be {size} x {size}, in the order of `features`")
        given[block] = matrix / scale / scale[:, None]
    fields: dict[str, Any] = {
        "rounds": ledger.rounds,
        "loss": ledger.loss,
        "capped_loss": ledger.capped_loss,
        "covers": range(ledger.first_covered, ledger.rounds),
        "uncovered_loss": max(ledger.capped_loss - ledger.covered_capped_loss, 0.0),
        "certificate": certificate(ledger.loss, ledger.step_minima, ledger.eta),
        "history": ledger.history[: ledger.history_count].copy(),
    }
    losses = None
    if parts.options.hindsight and ledger.rounds and width:
        losses = _compare(parts, given, fields)
    if fields["covers"] and width:
        _prove(parts, given, losses, fields)
    for name in "comparator", "origin", "best_matrix":
        if name in fields:
            fields[name] = fields[name][block] * scale * scale[:, None]
    return Regret(**fields)


def _compare(parts: State, given: Any, fields: dict[str, Any]) -> Losses | None:
    """Fill in the hindsight fields. Return the losses if they span every round."""
    ledger, metric, rounds = parts.rule, parts.metric, fields["rounds"]
    losses: Losses
    if ledger.all_exact:
        losses = FromMoments(ledger.current_moments(), parts.scaler.inverse_scale)
        start, basis, own_loss = 0, "exact", fields["loss"]
    else:
        start = ledger.first_logged()
        log = ledger.logged(start)
        losses = FromLog(log, parts.scaler.inverse_scale)
        basis, own_loss = ("window", float(log.losses.sum())) if start else ("replay", ledger.loss)
    best = best_matrix(losses, metric) if given is None else given
    best_loss = losses(best)[0]
    fields.update(best_matrix=best, best_loss=best_loss, regret=own_loss - best_loss)
    fields.update(compared=range(start, rounds), basis=basis)
    return None if start else losses


def _prove(parts: State, given: Any, losses: Losses | None, fields: dict[str, Any]) -> None:
    """Fill in the terms of the bound, as far as they apply."""
    ledger, metric, eta = parts.rule, parts.metric, parts.rule.eta
    origin = _geometry.dense(metric.geometry, ledger.origin)
    prior = _geometry.dense(metric.geometry, metric.start)
    fields.update(origin=origin.T @ origin, eta=eta)
    if ledger.has_triplets:
        return
    fields.update(r1=eta * ledger.r2, r2=ledger.r2)
    if given is not None:
        matrix, loss = given, losses(given)[0] if losses else None
    elif losses:
        matrix = best_matrix(losses, metric, (origin, eta))
        loss = losses(matrix)[0]
    else:
        matrix, loss = prior.T @ prior, ledger.prior_loss
    divergence = _geometry.divergence(matrix, origin)
    penalty = _penalty(ledger, matrix, origin, prior)
    fields.update(comparator=matrix, comparator_loss=loss, divergence=divergence, penalty=penalty)
    comparable = metric.geometry != DIAGONAL or are_equal(matrix, np.diag(matrix.diagonal()))
    if loss is not None and comparable and np.isfinite(divergence + penalty):
        unproved = fields["uncovered_loss"]
        fields["bound"] = unproved + fields["r1"] * loss + ledger.r2 * (divergence + penalty)


def _penalty(ledger: RegretLedger, matrix: Floats, origin: Floats, prior: Floats) -> float:
    """Bound what pulls and growth have added to the divergence of a matrix from the learner's."""
    penalty = ledger.pulled * _geometry.divergence(matrix, prior) if ledger.pulled else 0.0
    peak = 2 * np.linalg.slogdet(origin)[1] + ledger.peak_log_volume
    shortfall = min(np.linalg.slogdet(matrix)[1] - peak, 0.0) / len(matrix)
    return float(max(penalty, 0.0) - ledger.grown * np.expm1(shortfall))
