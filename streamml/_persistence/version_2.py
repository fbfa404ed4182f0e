"""Format 2 to format 3.

It works on plain data alone. Nothing is trusted: the result is checked like any other state.
"""

from collections.abc import Container
from typing import Any

import numpy as np

_WATCH = 128  # the flag for a look at the errors, which now stands for an alarm
# These are part of the two formats, whatever the code has now.
_KNOTS = 9
_ADDITIVE_WEIGHT = 0.3
_ROWS_SKETCHED = 4096
# Each of a class's scores in format 2, in terms of the first seven of format 3. Around a share of a
# half, the logarithms there rise twice as fast as the share.
_CLASS_SCORES = np.zeros((15, 7))
_CLASS_SCORES[[0, 3, 8], 0] = 1, 1, 2  # the nearest few
_CLASS_SCORES[[1, 2, 4, 7, 9, 10], 1] = 0.5, 0.5, 0.25, 0.25, 1, 0.5  # all, as a logarithm
_CLASS_SCORES[[4, 5, 10], 2] = 0.5, 1, 1  # the freshest
_CLASS_SCORES[[6, 7, 11], 3] = 1, 0.5, 2  # the latest span
_CLASS_SCORES[12:, 4:] = np.eye(3)


def picked(saved: Any, names: str) -> dict[str, Any]:
    """Return some entries of a dict. `names` has "new=old", or one name that stays."""
    found = {}
    for name in names.split():
        new, _, old = name.partition("=")
        found[new] = saved[old or new]
    return found


def _without(saved: dict[str, Any], names: str) -> dict[str, Any]:
    return {key: value for key, value in saved.items() if key not in names.split()}


def _renamed(saved: dict[str, Any], new: str, old: str) -> dict[str, Any]:
    return _without(saved, old) | {new: saved[old]}


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 3."""
    learned = state["learned"]
    if kind in ("OnlineITML", "OnlineDRIFT"):
        learned = _engine(learned, state["options"].get("rank"))
    elif kind == "PairClassifier":
        learned = _calibration(learned["calibration"])
    elif kind == "KNNAnomalyDetector":
        learned = _renamed(learned["scale"], "count", "rows_seen")
    elif kind == "Index":
        items = _renamed(learned["items"], "sparse_cells", "leftovers")
        learned = _without(learned, "items") | items
    return state | {"learned": learned}


def _engine(old: dict[str, Any], rank: Any) -> dict[str, Any]:
    width = len(old["schema"]["columns"])
    pace = old["pace"]
    factor = old["metric"]["factor"]
    no_rows = np.zeros((0, width))
    is_low_rank = not (rank is None or isinstance(rank, str))
    stretch = np.ones(len(factor) if is_low_rank else width)
    kept = "has_items items_in_scales has_text_outputs random=random_state"
    return picked(old, kept + " terms targets") | {
        "owed": old["work_owed"].item() & ~_WATCH,
        "metric": _without(old["metric"], "sketch rows_sketched")
        | {"is_prior_settled": old["metric"]["rows_sketched"] >= _ROWS_SKETCHED},
        "schema": _schema(old["schema"], width),
        "backlog": {"rows": no_rows, "sizes": np.zeros(0, np.int64), "feedback": np.zeros((0, 4))},
        "spec": old["window_settings"] | {"delay": 0},
        "scaler": _renamed(old["scaler"], "recent", "sample")
        | {"is_rising": np.zeros(width, bool)},
        "memory": _renamed(old["memory"], "blocks", "embeddings") | {"stretch": stretch},
        "concepts": _concepts(old["concepts"]["concepts"], factor),
        "vote": _vote(old["vote"]),
        "additive": _additive(old["scaler"]),
        "monitor": _monitor(old["monitor"], old["memory"]["samples_seen"], old["metric"]["age"]),
        "steps": picked(pace, "weights_seen usual_weight"),
        "feedback": _feedback(pace, width),
        "rule": _rule(old["rule"], factor),
    }


def _schema(old: dict[str, Any], width: int) -> dict[str, Any]:
    """Have each nominal feature stay one, and read its values as it did."""
    nominal = list(dict.fromkeys(column[0] for column in old["columns"] if len(column) == 2))
    return picked(old, "columns waiting warned zeros unjudged has_terms") | {
        "pinned": nominal,
        "without_none": nominal,
        "merged": nominal if old["merges_codes"] else [],
        "wary": list(dict.fromkeys(column[0] for column in old["waiting"])),
        "strays": {},
        "has_amounts": False,
        "matrix_width": 0,
        "landmarks": {"rows": np.zeros((0, width)), "whitening": np.zeros((0, 0))}
        | {name: np.zeros(width) for name in ("centre", "inverse_scale")},
    }


def _concepts(each: list[dict[str, Any]], factor: Any) -> dict[str, Any]:
    """Put the samples of all the concepts one after another."""
    empty = {"rows": factor[:0], "targets": np.zeros(0), "weights": np.zeros(0)}
    empty["stamps"] = np.zeros(0, np.int64)
    return {name: np.concatenate([empty[name], *(c[name] for c in each)]) for name in empty} | {
        "owners": np.repeat(np.arange(len(each)), [len(c["rows"]) for c in each]),
        "factors": np.reshape([c["factor"] for c in each], (len(each), *factor.shape)),
        "usual_errors": np.array([c["usual_error"] for c in each], float),
        "ages": np.array([c["age"] for c in each], np.int64),
    }


def _monitor(old: dict[str, Any], samples: int, age: int) -> dict[str, Any]:
    test = {"errors_seen": age, "usual_error": old["usual_error"], "excess": 0.0, "run": 0}
    new = {"errors": np.tile(old["latest_errors"], 2), "start": samples, "next_alarm": 0}
    return picked(old, "changes spans") | new | {"test": test}


def _vote(old: dict[str, Any]) -> dict[str, Any]:
    """Give the weight of each score that is gone to the scores that are most like it."""
    vote = picked(old, "graded score recent_loss=short_span_loss whole_loss=whole_window_loss")
    if "residuals" in old:
        some, trending, curved, freshest, short = old["weights"]
        weights = np.array([trending, curved, some, freshest, short])
        vote |= picked(old, "usual_miss residuals") | {"usual_reach": 0.0}
    else:
        weights = np.r_[old["weights"] @ _CLASS_SCORES, _ADDITIVE_WEIGHT]
        vote["bins"] = old["reliability"]
    return vote | {"weights": weights, "gradient": 0 * weights, "hessian": np.diag(0 * weights)}


def _additive(scaler: dict[str, Any]) -> dict[str, Any]:
    """Start the additive model, with its knots at the quantiles of the sampled rows."""
    z = np.nan_to_num(scaler["sample"] - scaler["centre"]) * scaler["inverse_scale"]
    knots = np.zeros((_KNOTS, z.shape[1]))
    if len(z):
        ranks = np.arange(_KNOTS) * (len(z) - 1) // (_KNOTS - 1)
        knots[:] = np.sort(z, axis=0)[ranks]
    curves = {name: np.zeros((0, *knots.shape)) for name in ("weights", "mean_weights")}
    sums = {name: np.zeros(0) for name in ("biases", "mean_biases", "masses")}
    return {"knots": knots, "steps": 0} | curves | sums


def _feedback(pace: dict[str, Any], width: int) -> dict[str, Any]:
    """Keep the clock, the scores and the units. No pair was stored, and the change test is new."""
    agreement = "comparisons learned=agreement prior=prior_agreement has_warned last_kind last_goal"
    exact, _, mismatches = pace["unit_counts"]
    size, _, mismatch = pace["unit_log_means"]
    goals = {"exact_seen": exact, "log_size": size, "unit": pace["units"][0]}
    goals |= {"mismatches_seen": mismatches, "log_mismatch": mismatch}
    return picked(pace, "log_volume pull_owed") | {
        "rounds": int(pace["clock"]),
        "agreement": picked(pace, agreement + " last_distance last_prior_distance"),
        "change_test": {"errors_seen": 0, "usual_error": 0.0, "excess": 0.0, "run": 0},
        "reservoir": {
            "seen": np.zeros(2, np.int64),
            "rows": np.zeros((2, 1, 2, width)),
            "term_distances": np.zeros((2, 1)),
        },
        "queries": {"count": 0, "mean": np.full(width, np.nan), "spread": 0.0}
        | {"needs_review": False, "has_warned": False},
        "goals": {name: value.item() for name, value in goals.items()},
    }


def _ledger(old: dict[str, Any], factor: Any) -> dict[str, Any]:
    """Each round had one step, which the log held at the round's number."""
    rounds = old["rounds"]
    size = len(old["logged_kinds"])
    latest = rounds - 1 - (rounds - 1 - np.arange(size)) % max(size, 1)
    log = {"log_start": 0, "steps_logged": rounds if size else 0, "logged_rounds": latest.clip(0)}
    return old | log | {"origin": old["origin"] if factor.size else factor}


def _rule(old: dict[str, Any], factor: Any) -> dict[str, Any]:
    if "ledger" in old:
        return _ledger(old["ledger"], factor)
    rounds = old["constraints_seen"] + old["inert_seen"]
    kept = _without(old, "constraints_seen inert_seen are_relative distance_units")
    return kept | {"rounds": rounds}


def _calibration(old: dict[str, Any]) -> dict[str, Any]:
    """Split the log of pairs by verdict. The curve stays until more pairs come."""
    count = old["pairs_seen"]
    size = len(old["pairs"])
    numbers = np.arange(max(count - size, 0), count)
    distances, verdicts, weights = old["pairs"][numbers % size].T
    log = np.zeros((2, size, 3))
    compared = np.full((len(old["compared"]), 2, size), np.nan)
    seen = np.zeros(2, np.int64)
    for side, own in enumerate((verdicts == 1, verdicts != 1)):
        seen[side] = own.sum()
        log[side, : seen[side]] = np.c_[distances, weights, numbers + 1][own]
        compared[:, side, : seen[side]] = old["compared"][:, numbers[own] % size]
    kept = "count=pairs_seen renewed=pairs_seen fitted=pairs_fitted places=comparisons"
    logs = {"seen": seen, "tally": seen.astype(float), "log": log, "compared": compared}
    return picked(old, kept + " unit curve usual") | logs
