"""Online ITML's regret report. Hindsight works in standardised terms, which are well scaled."""

import dataclasses
from typing import Any, Literal

import numpy as np

from ...._encoder import prior as priors
from ...._encoder.landmarks import LANDMARK
from ...._kernels.state import DIAGONAL, EXACT, TRIPLET, Floats, State, are_equal
from ... import geometry as _geometry
from ...mahalanobis import MahalanobisMetric
from .ledger import RegretLedger, Rounds, certificate, triangle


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


class FromMoments:
    """Exact distances, any number of them."""

    def __init__(self, moments: Floats, inverse_scale: Floats) -> None:
        self._rows, self._columns, self._weights = triangle(len(inverse_scale))
        scale = np.r_[1.0, inverse_scale[self._rows] * inverse_scale[self._columns]]
        self._moments = moments * scale * scale[:, None]
        self.spread = self._unpack(self._moments[0, 1:])

    def _unpack(self, packed: Floats) -> Floats:
        matrix = np.zeros((self._rows[-1] + 1,) * 2)
        matrix[self._rows, self._columns] = packed / self._weights
        matrix[self._columns, self._rows] = packed / self._weights
        return matrix

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        vector = np.r_[-1.0, matrix[self._rows, self._columns] * self._weights]
        product = self._moments @ vector
        return max(0.5 * float(vector @ product), 0.0), self._unpack(product[1:])


class FromLog:
    """Logged rounds of any kind."""

    def __init__(self, rounds: Rounds, inverse_scale: Floats) -> None:
        self._rounds = rounds
        self._p, self._q = (rounds.differences[:, side] * inverse_scale for side in (0, 1))
        self.spread = self._p.T @ self._p + self._q.T @ self._q

    def __call__(self, matrix: Floats) -> tuple[float, Floats]:
        p, q, kinds, weights = self._p, self._q, self._rounds.kinds, self._rounds.weights
        excess = ((p @ matrix) * p - (q @ matrix) * q).sum(axis=1) + self._rounds.margins
        excess = np.where(kinds == EXACT, excess, np.maximum(excess, 0))
        losses = np.where(kinds >= TRIPLET, excess, 0.5 * excess**2)
        slopes = (weights * np.where(kinds >= TRIPLET, excess > 0, excess))[:, None]
        return float(weights @ losses), (slopes * p).T @ p - (slopes * q).T @ q


# Either maps a fixed matrix to its total loss and its gradient. Its `spread` holds the second
# moments of the differences, to precondition a search.
Losses = FromMoments | FromLog


def best_matrix(losses: Losses, metric: MahalanobisMetric, anchor: Any = None) -> Floats:
    """Minimise the loss over positive semidefinite matrices, searching from a metric's own.

    With `anchor` = (origin's factor, eta), minimise loss + D(A, origin) / eta instead. The search
    is over a square factor, where a convex problem has no false minima.
    """
    from scipy.optimize import minimize  # slow to import, and seldom needed

    size, start = len(losses.spread), _geometry.dense(metric.geometry, metric.factor)
    spread = losses.spread + (1e-9 * losses.spread.trace() or 1.0) * np.eye(size)
    mask = np.eye(size) if metric.geometry == DIAGONAL else np.ones((size, size))
    frame = _geometry.power(spread * mask, -0.5) * mask
    if len(start) != size:
        start = _geometry.power(start.T @ start + 1e-3 * np.mean(start**2) * np.eye(size), 0.5)
    first = np.linalg.solve(frame, start.T).T
    frame, first = frame * np.linalg.norm(first), first / np.linalg.norm(first)
    unit = losses(start.T @ start)[0] or 1.0

    def objective(flat: Floats) -> tuple[float, Floats]:
        factor = flat.reshape(size, size) @ frame
        value, slope = losses(factor.T @ factor)
        gradient = 2 * factor @ slope
        if anchor:
            inverse = np.linalg.inv(anchor[0])
            relative = factor @ inverse
            value += (np.sum(relative**2) - 2 * np.linalg.slogdet(relative)[1] - size) / anchor[1]
            gradient += 2 * (relative - np.linalg.pinv(relative).T) @ inverse.T / anchor[1]
        return value / unit, (gradient @ frame * mask).ravel() / unit

    limits = {"maxiter": 3000, "maxfun": 4000, "ftol": 1e-15, "gtol": 1e-12, "maxcor": 30}
    found = minimize(objective, first.ravel(), jac=True, method="L-BFGS-B", options=limits)
    factor = found.x.reshape(size, size) @ frame
    return np.asarray(factor.T @ factor)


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
