"""Online ITML's regret report."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ..._base.arrays import are_equal
from ..._input.landmarks import LANDMARK
from ..._kernels.state import DIAGONAL, Floats
from ..._metric import geometry as _geometry
from ..._metric import prior as priors
from ..base import Context
from . import hindsight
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


def report(ledger: RegretLedger, context: Context, comparator: Any) -> Regret:
    """Make the report."""
    width, given = len(context.scaler.inverse_scale), None
    # With landmarks, matrices are on their columns. No difference reaches the others.
    own = [j for j, column in enumerate(context.columns) if column[0] == LANDMARK] or list(
        range(width)
    )
    block, scale = np.ix_(own, own), context.scaler.inverse_scale[own]
    if comparator is not None:
        matrix = priors.checked_matrix(comparator, "comparator", definite=False)
        given = np.eye(width)
        if len(matrix) != len(own):
            raise ValueError(
                f"comparator must be {len(own)} x {len(own)}, in the order of `features`"
            )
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
    if context.options.hindsight and ledger.rounds and width:
        losses = _compare(ledger, context, given, fields)
    if fields["covers"] and width:
        _prove(ledger, context, given, losses, fields)
    for name in "comparator", "origin", "best_matrix":
        if name in fields:
            fields[name] = fields[name][block] * scale * scale[:, None]
    return Regret(**fields)


def _compare(
    ledger: RegretLedger, context: Context, given: Floats | None, fields: dict[str, Any]
) -> hindsight.Losses | None:
    """Fill in the hindsight fields. Return the losses if they span every round."""
    metric, rounds = context.metric, fields["rounds"]
    losses: hindsight.Losses
    if ledger.all_exact:
        losses = hindsight.FromMoments(ledger.current_moments(), context.scaler.inverse_scale)
        start, basis, own_loss = 0, "exact", fields["loss"]
    else:
        start = ledger.first_logged()
        log = ledger.logged(start)
        losses = hindsight.FromLog(log, context.scaler.inverse_scale)
        basis, own_loss = (
            ("window", float(log.losses.sum())) if start else ("replay", fields["loss"])
        )
    best = given
    if best is None:
        factor = _geometry.dense(metric.geometry, metric.factor)
        best = hindsight.best_matrix(losses, factor, metric.geometry == DIAGONAL)
    best_loss = losses(best)[0]
    fields.update(best_matrix=best, best_loss=best_loss, regret=own_loss - best_loss)
    fields.update(compared=range(start, rounds), basis=basis)
    return None if start else losses


def _prove(
    ledger: RegretLedger,
    context: Context,
    given: Floats | None,
    losses: hindsight.Losses | None,
    fields: dict[str, Any],
) -> None:
    """Fill in the terms of the bound, as far as they apply."""
    metric, eta = context.metric, ledger.eta
    origin = _geometry.dense(metric.geometry, ledger.origin)
    diagonal = metric.geometry == DIAGONAL
    fields.update(origin=origin.T @ origin, eta=eta)
    if ledger.has_triplets:
        return
    fields.update(r1=eta * ledger.r2, r2=ledger.r2)
    if given is not None:
        matrix, loss = given, losses(given)[0] if losses else None
    elif losses:
        factor = _geometry.dense(metric.geometry, metric.factor)
        matrix = hindsight.best_matrix(losses, factor, diagonal, (origin, eta))
        loss = losses(matrix)[0]
    else:
        prior = _geometry.dense(metric.geometry, metric.start)
        matrix, loss = prior.T @ prior, ledger.prior_loss
    divergence = _geometry.divergence(matrix, origin)
    penalty = _penalty(ledger, matrix, origin, _geometry.dense(metric.geometry, metric.start))
    fields.update(comparator=matrix, comparator_loss=loss, divergence=divergence, penalty=penalty)
    comparable = not diagonal or are_equal(matrix, np.diag(matrix.diagonal()))
    if loss is not None and comparable and np.isfinite(divergence + penalty):
        fields["bound"] = (
            fields["uncovered_loss"] + fields["r1"] * loss + ledger.r2 * (divergence + penalty)
        )


def _penalty(ledger: RegretLedger, matrix: Floats, origin: Floats, prior: Floats) -> float:
    """Bound what pulls and growth have added to the divergence of a matrix from the learner's."""
    penalty = ledger.pulled * _geometry.divergence(matrix, prior) if ledger.pulled else 0.0
    peak = 2 * np.linalg.slogdet(origin)[1] + ledger.peak_log_volume
    shortfall = min(np.linalg.slogdet(matrix)[1] - peak, 0.0) / len(matrix)
    return float(max(penalty, 0.0) - ledger.grown * np.expm1(shortfall))
