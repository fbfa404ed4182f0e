"""Format 2 to format 3.

It works on plain data alone. Nothing is trusted: the result is checked like any other state.
"""

from collections.abc import Container
from typing import Any

import numpy as np


def _renamed(saved: dict[str, Any], names: str) -> dict[str, Any]:
    """Return a dict with some other keys. `names` has "new=old"."""
    new = {old: new for new, old in (name.split("=") for name in names.split())}
    return {new.get(key, key): value for key, value in saved.items()}


def _picked(saved: dict[str, Any], names: str) -> dict[str, Any]:
    """Return some entries of a dict. `names` has "new=old", or one name that stays."""
    return {name.partition("=")[0]: saved[name.rpartition("=")[2]] for name in names.split()}


def _without(saved: dict[str, Any], names: str) -> dict[str, Any]:
    return {key: value for key, value in saved.items() if key not in names.split()}


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 3."""
    learned = state["learned"]
    if kind in ("OnlineITML", "OnlineDRIFT"):
        learned = _engine(learned)
    elif kind == "PairClassifier":
        learned = learned | {"calibration": _calibration(learned["calibration"])}
    elif kind == "KNNAnomalyDetector":
        learned = learned | {"scale": _renamed(learned["scale"], "count=rows_seen")}
    return state | {"learned": learned}


def _engine(old: dict[str, Any]) -> dict[str, Any]:
    monitor = "errors=latest_errors surprised_for=surprise_length log=errors_fed"
    return _renamed(
        _without(old, "pace"), "owed=work_owed random=random_state spec=window_settings"
    ) | {
        "owed": old["work_owed"].item(),
        "scaler": _renamed(old["scaler"], "recent=sample"),
        "memory": _renamed(old["memory"], "blocks=embeddings"),
        "vote": _vote(old["vote"]),
        "monitor": _renamed(old["monitor"], monitor),
        "miner": _renamed(old["miner"], "replays=replays_owed"),
        "steps": _picked(old["pace"], "weights_seen usual_weight"),
        "feedback": _feedback(old["pace"], len(old["schema"]["columns"])),
        "rule": _rule(old["rule"], old["metric"]["factor"]),
    }


def _vote(old: dict[str, Any]) -> dict[str, Any]:
    names = "short_loss=short_span_loss long_loss=long_span_loss whole_loss=whole_window_loss"
    names += " inherited=inherited_vote density=log_density table=class_terms bins=reliability"
    names += " spread=usual_miss table=residuals"
    return {"inherited": 0, "bins": np.zeros((10, 3))} | _renamed(old, names)


def _feedback(pace: dict[str, Any], width: int) -> dict[str, Any]:
    """Keep the clock, the scores and the units. No pair was stored, and the change test is new."""
    agreement = "comparisons learned=agreement prior=prior_agreement has_warned last_kind last_goal"
    (exact, _, mismatches), (size, _, mismatch) = pace["unit_counts"], pace["unit_log_means"]
    return _picked(pace, "log_volume pull_owed") | {
        "rounds": int(pace["clock"]),
        "agreement": _picked(pace, agreement + " last_distance last_prior_distance"),
        "change_test": {"errors_seen": 0, "usual_error": 0.0, "excess": 0.0, "run": 0},
        "reservoir": {
            "seen": np.zeros(2, np.int64),
            "rows": np.zeros((2, 1, 2, width)),
            "term_distances": np.zeros((2, 1)),
        },
        "queries": {"count": 0, "mean": np.full(width, np.nan), "spread": 0.0}
        | {"needs_review": False, "has_warned": False},
        "goals": {
            "exact_seen": exact.item(),
            "log_size": size.item(),
            "unit": pace["units"][0].item(),
        }
        | {"mismatches_seen": mismatches.item(), "log_mismatch": mismatch.item()},
    }


def _ledger(old: dict[str, Any], factor: Any) -> dict[str, Any]:
    """Each round had one step, which the log held at the round's number."""
    rounds, size = old["rounds"], len(old["logged_kinds"])
    latest = rounds - 1 - (rounds - 1 - np.arange(size)) % max(size, 1)
    origin = old["origin"] if factor.size else factor
    return old | {
        "origin": origin,
        "steps_logged": rounds * (size > 0),
        "logged_rounds": latest.clip(0),
    }


def _rule(old: dict[str, Any], factor: Any) -> dict[str, Any]:
    if "ledger" in old:
        return old | {"ledger": _ledger(old["ledger"], factor)}
    own = "gradient_mass has_warned"
    buffer = _without(old, own + " inert_seen are_relative distance_units")
    buffer["constraints_seen"] += old["inert_seen"]
    return _picked(old, own) | {"buffer": buffer}


def _calibration(old: dict[str, Any]) -> dict[str, Any]:
    """Split the log of pairs by verdict. The curve stays until more pairs come."""
    count, size = old["pairs_seen"], len(old["pairs"])
    numbers = np.arange(max(count - size, 0), count)
    distances, verdicts, weights = old["pairs"][numbers % size].T
    log, compared = np.zeros((2, size, 3)), np.full((len(old["compared"]), 2, size), np.nan)
    seen = np.zeros(2, np.int64)
    for side, own in enumerate((verdicts == 1, verdicts != 1)):
        seen[side] = own.sum()
        log[side, : seen[side]] = np.c_[distances, weights, numbers + 1][own]
        compared[:, side, : seen[side]] = old["compared"][:, numbers[own] % size]
    return _picked(
        old, "count=pairs_seen renewed=pairs_seen fitted=pairs_fitted unit curve usual"
    ) | {
        "places": old["comparisons"],
        "seen": seen,
        "tally": seen.astype(float),
        "log": log,
        "compared": compared,
    }
