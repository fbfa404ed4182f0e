"""Format 1 to format 2. Format 1 held the attributes of private classes, as they were named then.

It works on plain data alone. Nothing is trusted: the result is checked like any other state.
What the step to format 3 has no use for is left out.
"""

from collections.abc import Container
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import require
from .version_2 import picked

# These are part of the two formats, whatever the code has now.
_TICK_EVERY = 64
_NEXT_TICK_EVERY = 128
_REFRESH = 4  # the flag for an alpha-step that is owed
_PAIRS_LOGGED = 4000
_RESIDUALS_KEPT = 800
_ROWS_SKETCHED = 4096
_FULL, _LOW_RANK, _DIAGONAL = range(3)
_CLASS_WEIGHTS = (1.0, 0.5, 0.0, 1.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.2, 0.0, 0.0, 0.3, 0.5, 0.0)
_FRESHEST = 5  # among those, the weight of the score that favours new samples most
_FIT_WEIGHTS = (0.0, 0.3, 0.4, 0.0, 0.0)


class Part:
    """Stands in for an object of a private class, and holds its attributes."""

    def __init__(self, state: dict[str, Any] | None = None) -> None:
        self.state = state or {}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.state = state


class Role(NamedTuple):
    """What a model asked of its learner's window."""

    targets: str
    window_size: int
    neighbors: int
    vote: int


def _take(source: Any, names: str) -> dict[str, Any]:
    """Do `picked` for a part or a record array."""
    if isinstance(source, Part):
        return picked(source.state, names)
    return {name: np.ascontiguousarray(array) for name, array in picked(source, names).items()}


def _scalars(part: Part, names: str) -> dict[str, Any]:
    return {name: array.item() for name, array in _take(part.state["meta"], names).items()}


def upgrade(kind: str, state: dict[str, Any], options: Container[str]) -> dict[str, Any]:
    """Return a model's state in format 2."""
    state = dict(state)
    learned = {}
    if kind in ("OnlineITML", "OnlineDRIFT"):
        learned = _engine(kind, state["parts"], state["options"])
        state = state["options"] | {"absent": "missing"}
        options = state.keys()  # some of which the constructors no longer take
    elif kind == "PairClassifier":
        names = "pairs_seen=count pairs=log unit curve"
        saved = _take(state.pop("_calibration"), names)
        saved |= {"pairs_fitted": saved["pairs_seen"], "comparisons": [], "usual": np.zeros(0)}
        learned = {"calibration": saved | {"compared": np.zeros((0, _PAIRS_LOGGED))}}
    elif kind == "Index":
        learned = {name: state.pop(name) for name in ("ids", "payloads")}
        new = {"leftovers": [], "changes": 0, "rows_before": 0}
        learned["items"] = _take(state.pop("shelf"), "rows stamps") | new
    elif kind == "LearnedSearch":
        learned = {"items": state.pop("items"), "stamps": None}
    elif kind == "offline solver":
        return _solver(state)
    return {
        "options": {name: value for name, value in state.items() if name in options},
        "learned": learned,
        "attributes": {name: value for name, value in state.items() if name not in options},
    }


def _solver(state: dict[str, Any]) -> dict[str, Any]:
    names = {"_n_features_out": "outputs", "_support": "support", "_basis": "basis"}
    names |= {"_factor": "factor", "_gaussians": "gaussians"}
    learned = {new: state.pop(old) for old, new in names.items() if old in state}
    if "gaussians" in learned:
        learned["gaussians"] = _take(learned["gaussians"], "spectrum basis variance kl_weight")
    return {"attributes": state, "learned": learned}


def _engine(kind: str, parts: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    metric = parts["metric"]
    window = parts["window"]
    targets = parts["targets"]
    wanted, size, neighbors, vote = parts["role"]
    geometry = {None: _FULL, "diagonal": _DIAGONAL}.get(options["rank"], _LOW_RANK)
    require(_scalars(metric, "geometry") == {"geometry": geometry}, "the ranks disagree")
    is_current = _scalars(window, "size behind") == {"size": size, "behind": 0}
    require(is_current, "the window is of another size, or behind the metric")
    is_itml = kind == "OnlineITML"
    # The adaptive DRIFT must measure its distances before its next alpha-step.
    owed = _REFRESH if not is_itml and options["solver"] == "adaptive" else 0
    width = len(metric.state["gain"])
    count, head = _scalars(window, "count head").values()
    require(head == count or count == size, "the window's next slot and its count disagree")
    return {
        "has_items": parts["keeps_columns"],
        "items_in_scales": 0,
        "has_text_outputs": False,
        "work_owed": np.array([owed if width else 0]),
        "random_state": parts["random"],
        "window_settings": {
            "targets": wanted if wanted == "auto" else targets.state["kind"],
            "window_size": size,
            "neighbors": neighbors,
            "weighting": {0: "uniform", 1: "inverse_distance", 2: "adaptive"}[vote],
            "managed": True,
        },
        "schema": _take(parts["schema"], "columns waiting warned")
        | {"zeros": [], "unjudged": [], "has_terms": False, "merges_codes": True},
        "scaler": _scalars(metric, "rows_seen=rows rows_sampled=kept stride")
        | _scalars(metric, "next_estimate=next_calibration")
        | _take(metric, "centre inverse_scale=gain is_constant=flat is_fixed=fixed blank")
        | _take(metric, "first_varied=born last_seen sample=recent")
        | {"is_shared": np.zeros(width, bool), "groups": np.zeros(width, np.int64)},
        "metric": _scalars(metric, "version level near typical far")
        | _scalars(window, "age")
        | _take(metric, "factor prior differences")
        | {"rows_sketched": _ROWS_SKETCHED if width else 0},
        "memory": _scalars(window, "count samples_seen=samples")
        | {"next_slot": head if count == size else 0, "blank_run": 0}
        | _take(window, "rows embeddings=blocks targets weights stamps"),
        "targets": _take(targets, "kind labels")
        | _scalars(window, "mean=target_mean spread=target_spread"),
        "concepts": {"concepts": []},
        "terms": _no_terms(),
        "vote": _vote(targets.state["kind"], window.state["scores"]),
        "monitor": {
            "latest_errors": np.tile(window.state["errors"], _NEXT_TICK_EVERY // _TICK_EVERY),
            "changes": np.zeros(0, np.int64),
            "spans": np.zeros((0, 4), np.int64),
            "usual_error": float(np.mean(window.state["errors"])),
        },
        "pace": _new_pace()
        | _take(parts["units"][[0, 1, 3]], "unit_counts=count unit_log_means=log_mean units=value"),
        "rule": _ledger(parts["accounts"]) if is_itml else _buffer(parts["buffer"], width),
    }


def _no_terms() -> dict[str, Any]:
    return (
        {"vocabulary": [], "indexed": 0, "work": 0, "gain": 1.0, "starts": np.zeros(1, np.int64)}
        | {"similar_pairs": 0.0, "dissimilar_pairs": 0.0, "learned": np.zeros((0, 3))}
        | {name: np.zeros(0) for name in ("weights", "values")}
        | {name: np.zeros(0, np.int64) for name in ("stamps", "words")}
    )


def _new_pace() -> dict[str, Any]:
    sums = "clock log_volume pull_owed last_goal last_distance last_prior_distance"
    first = {"comparisons": 0, "weights_seen": 0, "usual_weight": 1.0, "last_kind": -1}
    zeros = dict.fromkeys([*sums.split(), "agreement", "prior_agreement"], 0.0)
    return zeros | first | {"has_warned": False}


def _vote(targets: str, scores: Any) -> dict[str, Any]:
    """Start a learned vote. Nine were scored, in three groups that favour new samples in turn."""
    weights = np.array(_FIT_WEIGHTS if targets == "continuous" else _CLASS_WEIGHTS)
    losses = "score", "short_span_loss", "whole_window_loss"
    vote = dict.fromkeys(losses, 0.0) | {"graded": 0, "weights": weights}
    if targets == "continuous":
        return vote | {"usual_miss": 0.0, "residuals": np.zeros((_RESIDUALS_KEPT, 2))}
    weights[_FRESHEST] += 3 * (int(np.argmax(scores)) // 3)
    return vote | {"reliability": np.zeros((10, 3))}


def _ledger(accounts: Part) -> dict[str, Any]:
    log = "logged_kinds=kind logged_margins=margin logged_weights=weight logged_losses=loss"
    flags = _scalars(accounts, "has_triplets all_exact")
    return {
        "ledger": _scalars(accounts, "rounds first_covered=start rounds_folded=folded")
        | _scalars(accounts, "loss capped_loss covered_capped_loss prior_loss step_minima=moves")
        | _scalars(accounts, "eta r2 history_count history_stride")
        | {name: bool(flag) for name, flag in flags.items()}
        | dict.fromkeys(["pulled", "grown", "log_volume", "peak_log_volume"], 0.0)
        | _take(accounts, "origin history logged_differences=differences moments")
        | _take(accounts.state["rounds"], log)
    }


def _buffer(buffer: Part, width: int) -> dict[str, Any]:
    entries = buffer.state["entries"]
    return (
        _scalars(buffer, "count next_slot=head constraints_seen=seen inert_seen=inert")
        | _scalars(buffer, "instances_seen=instances since_refresh=pending variance kl_weight")
        | _take(entries, "kinds=kind instances=instance margins=margin weights=weight ratios=ratio")
        | _take(entries, "rates=rate alphas=alpha dual_sums=dual_sum")
        | _take(buffer, "differences positives=points eigenvalues=spectrum eigenvectors=basis")
        | _take(buffer, "gradient_mass has_warned=warned")
        | {"distance_unit": 1.0, "deviations": np.ones(width)}
    )
