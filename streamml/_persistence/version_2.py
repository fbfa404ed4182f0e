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


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 3."""
    learned = state["learned"]
    if kind in ("OnlineITML", "OnlineDRIFT"):
        learned = _engine(learned)
    elif kind == "PairClassifier":
        names = "count=pairs_seen fitted=pairs_fitted log=pairs places=comparisons"
        learned = learned | {"calibration": _renamed(learned["calibration"], names)}
    elif kind == "KNNAnomalyDetector":
        learned = learned | {"scale": _renamed(learned["scale"], "count=rows_seen")}
    return state | {"learned": learned}


def _engine(old: dict[str, Any]) -> dict[str, Any]:
    monitor = "errors=latest_errors surprised_for=surprise_length log=errors_fed"
    return _renamed(old, "owed=work_owed random=random_state spec=window_settings") | {
        "owed": old["work_owed"].item(),
        "scaler": _renamed(old["scaler"], "recent=sample"),
        "memory": _renamed(old["memory"], "blocks=embeddings"),
        "vote": _vote(old["vote"]),
        "monitor": _renamed(old["monitor"], monitor),
        "miner": _renamed(old["miner"], "replays=replays_owed"),
        "pace": _pace(old["pace"]),
        "rule": _rule(old["rule"], old["metric"]["factor"]),
    }


def _vote(old: dict[str, Any]) -> dict[str, Any]:
    names = "short_loss=short_span_loss long_loss=long_span_loss whole_loss=whole_window_loss"
    names += " inherited=inherited_vote density=log_density table=class_terms bins=reliability"
    names += " spread=usual_miss table=residuals"
    return {"inherited": 0, "bins": np.zeros((10, 3))} | _renamed(old, names)


def _pace(old: dict[str, Any]) -> dict[str, Any]:
    names = "measured=differences_measured similar_log=similar_log_distance volume=log_volume"
    names += " dissimilar_log=dissimilar_log_distance pull=pull_owed last_prior=last_prior_distance"
    names += " compared=comparisons lead=surprise_lead surprised_for=surprise_length"
    return _renamed(old, names + " weighed=weights_seen")


def _rule(old: dict[str, Any], factor: Any) -> dict[str, Any]:
    if "ledger" in old:
        origin = old["ledger"]["origin"] if factor.size else factor
        return old | {"ledger": old["ledger"] | {"origin": origin}}
    buffer = dict(old)
    return {key: buffer.pop(key) for key in ("gradient_mass", "has_warned")} | {"buffer": buffer}
