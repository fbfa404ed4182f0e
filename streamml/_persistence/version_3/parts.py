"""A learner's options, and the grouping of its components, from format 3 to format 4."""

from typing import Any

from ..._base.checks import require

# The keys that go to two of the parts. All the others but one are the metric's.
_ENCODER = ("has_items", "items_in_scales", "schema", "scaler", "backlog")
_MEMORY = ("spec", "memory", "concepts", "targets", "vote", "additive", "monitor", "pending")


def without_nominal(options: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's options, with the features that `nominal` listed under `kinds`."""
    options = dict(options)
    nominal = options.pop("nominal", None)
    if nominal is not None:
        require(type(nominal) in (list, tuple), "nominal is no list of feature names")
    if nominal:
        options["kinds"] = dict.fromkeys(nominal, "category") | (options.get("kinds") or {})
    return options


def nested(learned: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's components, which lay side by side, within their three parts."""
    rest = dict(learned)
    owed = rest.pop("owed")
    encoder = {key: rest.pop(key) for key in _ENCODER}
    memory = {key: rest.pop(key) for key in _MEMORY}
    memory["window"] = memory.pop("memory")
    rest["dense"] = rest.pop("metric")
    rest["solver"] = rest.pop("rule")
    return {"owed": owed, "encoder": encoder, "metric": rest, "memory": memory}
