"""The rules' state, from format 3 to format 4.

The metric stays as it is. Format 3's ledger was of pairs that stood in for triplets and pages, so
its sums are kept as those of rounds that the proof does not cover.
"""

from typing import Any

import numpy as np

from ..version_2 import picked

_PULL = 32  # the flag for a pull toward the prior that was owed


def upgrade(learned: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's components, with those of the rules in format 4."""
    rule = learned["rule"]
    if "step_minima" in rule:
        rule = {"rounds": rule["rounds"], "ledger": _ledger(rule)}
    elif options.get("solver") != "plain":
        plain_only = "gradient_mass", "has_warned"
        rule = {name: value for name, value in rule.items() if name not in plain_only}
    feedback = _feedback(learned["feedback"], learned["steps"])
    return learned | {
        "owed": learned["owed"] & ~_PULL,
        "rule": rule,
        "feedback": feedback,
        "erasures": 0,
    }


def _feedback(old: dict[str, Any], steps: dict[str, Any]) -> dict[str, Any]:
    """Keep the clock, so that a learner which had settled goes on with small steps."""
    misses = (1 - old["agreement"]["learned"]) * old["rounds"]
    schedule = picked(old, "rounds") | picked(steps, "usual_weight") | {"misses": max(misses, 0.0)}
    queries = picked(old["queries"], "count mean")
    gaps = {"matched": 0, "mean_gap": np.zeros_like(queries["mean"]), "mean_square": 0.0}
    return picked(old, "rounds goals agreement") | {
        "reservoir": _without_empty_slots(old["reservoir"]),
        "schedule": schedule | {"step_size": 0.0, "wanted_step_size": 0.0, "usual_size": 1.0},
        "preference": {"rounds": 0, "changes": np.zeros(0, np.int64)}
        | dict.fromkeys(["usual_lead", "over_usual", "over_prior"], 0.0),
        "repeats": {"count": 0, "buckets": np.zeros((1, 16), np.uint32)},
        "queries": queries | gaps | {"are_apart": False},
    }


def _ledger(old: dict[str, Any]) -> dict[str, Any]:
    """The prior's loss so far is not known, so it counts as the learner's own."""
    covered = "covered_capped_loss covered_prior_loss step_minima eta r2"
    history = old["history"]
    return (
        picked(old, "loss capped_loss prior_loss=loss first_covered=rounds origin")
        | picked(old, "history_count history_stride")
        | dict.fromkeys(covered.split(), 0.0)
        | dict.fromkeys(["has_choices", "has_goals", "has_hinges"], False)
        | {"origin_share": 1.0, "log": _log(old)}
        | {"history": np.c_[history, history[:, 1], np.zeros(len(history))]}
    )


def _log(old: dict[str, Any]) -> dict[str, Any]:
    columns = "rounds", "kinds", "margins", "weights", "losses", "differences"
    return (
        picked(old, "count=steps_logged start=log_start all_exact rounds_folded moments")
        | {name: old[f"logged_{name}"] for name in columns}
        | {"pulls": np.zeros(len(old["logged_kinds"]))}
    )


def _without_empty_slots(reservoir: dict[str, Any]) -> dict[str, Any]:
    rings = reservoir["rows"]
    in_use = np.arange(rings.shape[1]) < reservoir["seen"][:, None]
    return reservoir | {"rows": rings[in_use]}
