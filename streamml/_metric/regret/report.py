"""Online ITML's regret report."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ..._kernels.state import DIAGONAL, Floats, are_equal
from .. import geometry
from ..mahalanobis import MahalanobisMetric
from ..rules.base import Surroundings
from .hindsight import ExactLosses, LoggedLosses, Losses, Regulariser, best_matrix
from .ledger import CERTIFICATE, ETA, LOSS, PRIOR_LOSS, ROUND, Ledger, certificate, points

_TRAJECTORY = _ROUND, _AGAINST_PRIOR, _AGAINST_COMPARATOR, _BOUND = range(4)
_MATRICES = "comparator", "origin", "best_matrix"


def _hidden() -> Any:
    return dataclasses.field(default=None, repr=False)


@dataclasses.dataclass(frozen=True, eq=False, kw_only=True)
class Regret:
    """How online ITML has done, and what is proved about it. None means "does not apply".

    The loss of a triplet, a page or a pair with a verdict is the log loss of the metric's forecast,
    plus a small pull on the good candidates. That of a pair with a goal is half its squared error.
    Matrices are in the features' own units.

    Attributes:
        rounds: The number of constraints so far.
        loss: Their total loss, each taken before its update.
        prior_loss: That of the prior, which is what not learning would have lost.
        certificate: A number such that `loss <= loss(A) + (D(A, origin) + penalty) / eta +
            certificate` for every matrix A; with `rank="diagonal"`, for every diagonal one. It may
            be negative. Rounds that are not covered add their whole loss to it.
        covers: The rounds that the proof covers: those since the metric last changed other than
            by one of its steps.
        capped_loss: The loss, with the distance of each pair that has a goal cut off at its cap.
        uncovered_loss: The capped loss of the rounds before `covers`.
        bound: A number that is at least `capped_loss`. If the covered rounds are all pairs with
            goals, it is `uncovered_loss + r1 * comparator_loss + r2 * divergence`. For the default
            step it is the right side of the certificate's inequality, at the comparator.
        r1: The bound's factor on the comparator's loss.
        r2: The bound's factor on the divergence.
        comparator: The fixed matrix in the bound: the one given; else the best in hindsight
            with the divergence counted, if hindsight spans all rounds; else the prior.
        comparator_loss: Its loss.
        divergence: Its LogDet divergence from `origin`.
        penalty: What it is charged for lying farther from the prior than from `origin`, since a
            falling step size draws the learner toward the prior. It is 0 if those two are one.
        origin: The learner's matrix before the first covered round.
        eta: The step size in the proof.
        best_matrix: The best fixed matrix in hindsight, or the comparator if one was given.
        best_loss: Its loss over `compared`.
        regret: The learner's loss over `compared`, minus `best_loss`.
        compared: The rounds that hindsight spans.
        basis: How hindsight knows them: "exact" from the moments of exact distances, "replay"
            from a log of all rounds, or "window" from the latest ones only.
        history: A bounded number of evenly spaced rows of round, loss, capped loss and certificate.
        trajectory: At the same rounds, rows of the round, the regret against the prior, that
            against `comparator`, and the bound on the latter. NaN stands for what is not known.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets
        >>> by_kind = {}
        >>> for x, kind in datasets.ImageSegments():
        ...     by_kind.setdefault(kind, []).append(x)
        >>> brick, cement = by_kind["brickface"], by_kind["cement"]
        >>> learner = sm.OnlineITML()
        >>> learner.learn_triplets(cement[1:], cement[:-1], brick[1:])
        >>> report = learner.regret()
        >>> report.covers, round(report.loss), round(report.prior_loss)
        (range(0, 329), 122, 280)
    """

    rounds: int
    loss: float
    prior_loss: float | None = None
    certificate: float
    covers: range
    capped_loss: float
    uncovered_loss: float
    bound: float | None = None
    r1: float | None = None
    r2: float | None = None
    comparator: Floats | None = _hidden()
    comparator_loss: float | None = None
    divergence: float | None = None
    penalty: float | None = None
    origin: Floats | None = _hidden()
    eta: float | None = None
    best_matrix: Floats | None = _hidden()
    best_loss: float | None = None
    regret: float | None = None
    compared: range | None = None
    basis: Literal["exact", "replay", "window"] | None = None
    history: Floats = dataclasses.field(repr=False)
    trajectory: Floats | None = _hidden()


def report(
    ledger: Ledger,
    rounds: int,
    around: Surroundings,
    visible: slice,
    comparator: Floats | None,
) -> Regret:
    """Make the report.

    Args:
        ledger: The sums.
        rounds: The number of rounds in them.
        around: The learner's metric and scales.
        visible: The columns that matrices are given on. No difference reaches the others.
        comparator: A matrix on those, in the features' own units.
    """
    metric = around.metric
    inverse_scale = around.scaler.inverse_scale
    block = visible, visible
    units = np.outer(inverse_scale[visible], inverse_scale[visible])
    given = None
    if comparator is not None:
        if len(comparator) != len(units):
            size = len(units)
            raise ValueError(f"comparator must be {size} x {size}, in the order of `features`")
        given = np.eye(metric.width)
        given[block] = comparator / units

    found = _sums(ledger, rounds)
    losses = None
    if len(ledger.log.kinds) and rounds and metric.width:
        found, losses = _with_hindsight(found, ledger, metric, inverse_scale, given)
    if found.covers and metric.width and ledger.eta:
        found = _with_proof(found, ledger, metric, given, losses)

    matrices = {name: getattr(found, name) for name in _MATRICES}
    in_own_units = {name: A[block] * units for name, A in matrices.items() if A is not None}
    return dataclasses.replace(found, **in_own_units)


def _sums(ledger: Ledger, rounds: int) -> Regret:
    """Return the report of what the ledger holds as it is."""
    history = points(ledger)
    trajectory = np.full((len(history), len(_TRAJECTORY)), np.nan)
    trajectory[:, _ROUND] = history[:, ROUND]
    trajectory[:, _AGAINST_PRIOR] = history[:, LOSS] - history[:, PRIOR_LOSS]
    return Regret(
        rounds=rounds,
        loss=ledger.loss,
        prior_loss=ledger.prior_loss,
        certificate=certificate(ledger.loss, ledger.step_minima, ledger.eta),
        covers=range(ledger.first_covered, rounds),
        capped_loss=ledger.capped_loss,
        uncovered_loss=max(ledger.capped_loss - ledger.covered_capped_loss, 0.0),
        history=history[:, : CERTIFICATE + 1],
        trajectory=trajectory,
    )


def _with_hindsight(
    found: Regret,
    ledger: Ledger,
    metric: MahalanobisMetric,
    inverse_scale: Floats,
    given: Floats | None,
) -> tuple[Regret, Losses | None]:
    """Add the best matrix and the true regret. Also return the losses, if they span every round."""
    log = ledger.log
    losses: Losses
    basis: Any
    start = 0
    own_loss = found.loss
    if log.all_exact:
        basis = "exact"
        losses = ExactLosses(log.current_moments(), inverse_scale)
    else:
        start = log.first_whole_round(found.rounds)
        basis = "window" if start else "replay"
        entries = log.since(start)
        losses = LoggedLosses(entries, inverse_scale)
        if start:
            own_loss = float(entries.losses.sum())

    best = best_matrix(losses, metric) if given is None else given
    best_loss = losses(best)[0]
    found = dataclasses.replace(
        found,
        best_matrix=best,
        best_loss=best_loss,
        regret=own_loss - best_loss,
        compared=range(start, found.rounds),
        basis=basis,
    )
    return found, None if start else losses


def _with_proof(
    found: Regret,
    ledger: Ledger,
    metric: MahalanobisMetric,
    given: Floats | None,
    losses: Losses | None,
) -> Regret:
    """Add the comparator, and the terms of its bound as far as they apply."""
    eta = ledger.eta
    origin = geometry.dense(metric.geometry, ledger.origin)
    prior = geometry.dense(metric.geometry, metric.start)
    history = points(ledger)
    trajectory = np.array(found.trajectory)

    loss = None
    if given is not None:
        comparator = given
    elif losses is not None:
        comparator = best_matrix(losses, metric, Regulariser(origin, eta))
    else:
        comparator = prior.T @ prior
        loss = ledger.covered_prior_loss
        trajectory[:, _AGAINST_COMPARATOR] = trajectory[:, _AGAINST_PRIOR]
    if losses is not None:
        loss = losses(comparator)[0]
    if isinstance(losses, LoggedLosses):
        by_then = losses.running_totals(comparator, history[:, ROUND])
        trajectory[:, _AGAINST_COMPARATOR] = history[:, LOSS] - by_then

    # Shrinking mixes the inverses of the origin and the prior, and D is convex in that inverse.
    divergence = geometry.divergence(comparator, origin)
    penalty = 0.0
    if ledger.origin_share < 1 and np.isfinite(divergence):
        farther = geometry.divergence(comparator, prior) - divergence
        penalty = (1 - ledger.origin_share) * max(farther, 0.0)

    r1 = r2 = slack = None
    if ledger.has_choices:
        r1, r2, slack = 1.0, 1 / eta, found.certificate
    elif not ledger.has_hinges:  # no factor on the comparator's loss is proved for the hinge
        r1, r2, slack = eta * ledger.r2, ledger.r2, found.uncovered_loss

    bound = None
    is_diagonal = are_equal(comparator, np.diag(comparator.diagonal()))
    if np.isfinite(divergence) and (is_diagonal or metric.geometry != DIAGONAL):
        is_covered = (history[:, ROUND] > ledger.first_covered) & (history[:, ETA] > 0)
        covered = history[is_covered]
        trajectory[is_covered, _BOUND] = (
            covered[:, CERTIFICATE] + (divergence + penalty) / covered[:, ETA]
        )
        if loss is not None and r1 is not None and r2 is not None and slack is not None:
            bound = slack + r1 * loss + r2 * (divergence + penalty)

    return dataclasses.replace(
        found,
        origin=origin.T @ origin,
        eta=eta,
        comparator=comparator,
        comparator_loss=loss,
        divergence=divergence,
        penalty=penalty,
        r1=r1,
        r2=r2,
        bound=bound,
        trajectory=trajectory,
    )
