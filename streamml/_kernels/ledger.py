"""Online ITML's regret ledger. docs/regret.md proves what these sums bound."""

from .metric import copy
from .numba_ext.jit import inline
from .state import EXACT, Constraint, Floats, Ledger, Records


@inline
def restart(meta: Records, start: int) -> None:
    """Begin the proof again at round `start`, after a change that was not a LogDet step."""
    sums = meta[0]
    sums["start"], sums["has_triplets"] = start, 0  # by key, since Python calls this too
    sums["covered_capped_loss"] = sums["prior_loss"] = 0.0
    sums["moves"] = sums["eta"] = sums["r2"] = 0.0
    sums["pulled"] = sums["grown"] = sums["volume"] = sums["peak_volume"] = 0.0


@inline
def certificate(loss: float, moves: float, eta: float) -> float:
    """Bound the regret against the best regularised matrix."""
    return loss - moves / eta if eta > 0 else loss


@inline
def cover(
    ledger: Ledger,
    factor: Floats,
    capped_loss: float,
    prior_loss: float,
    move: float,
    eta: float,
    r2: float,
) -> None:
    """Enter the coming round in the proof. Call it before the factor moves."""
    sums = ledger.meta[0]
    if sums.start == sums.rounds:
        for k in range(len(factor)):
            copy(factor[k], ledger.origin[k])
    sums.covered_capped_loss += capped_loss
    sums.prior_loss += prior_loss
    sums.moves += move
    sums.eta, sums.r2 = max(sums.eta, eta), max(sums.r2, r2)


@inline
def enter_volume(meta: Records, change: float, growth: float) -> None:
    """Enter what a covered step, and the growth that followed it, add to the log determinant."""
    sums = meta[0]
    sums.volume += change + growth
    if growth > 0:
        sums.peak_volume = max(sums.peak_volume, sums.volume) if sums.grown else sums.volume
        sums.grown += growth


@inline
def log_round(
    ledger: Ledger,
    differences: Floats,
    inverse_scale: Floats,
    c: Constraint,
    weight: float,
    loss: float,
) -> None:
    """Keep the coming round's constraint, for hindsight."""
    slot = ledger.meta[0].rounds % len(ledger.rounds)
    entry = ledger.rounds[slot]
    entry.kind, entry.margin, entry.weight, entry.loss = c.kind, c.margin, weight, loss
    for k in range(len(inverse_scale)):
        ledger.differences[slot, 0, k] = differences[0, k] / inverse_scale[k]
        ledger.differences[slot, 1, k] = differences[1, k] / inverse_scale[k]


@inline
def count_round(meta: Records, history: Floats, kind: int, loss: float, capped_loss: float) -> None:
    """Count a round. When the history is full, every other point of it is dropped."""
    sums = meta[0]
    sums.rounds += 1
    sums.loss += loss
    sums.capped_loss += capped_loss
    sums.all_exact &= kind == EXACT
    if sums.rounds % sums.history_stride:
        return
    point = history[sums.history_count]
    point[0], point[1], point[2] = sums.rounds, sums.loss, sums.capped_loss
    point[3] = certificate(sums.loss, sums.moves, sums.eta)
    sums.history_count += 1
    if sums.history_count == len(history):
        sums.history_count //= 2
        sums.history_stride *= 2
        for i in range(sums.history_count):
            copy(history[2 * i + 1], history[i])
