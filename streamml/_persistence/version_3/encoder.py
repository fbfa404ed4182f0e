"""The encoder's state and the limits on options, from format 3 to format 4.

Every column stays as it is, and so does every distance.
"""

from typing import Any

import numpy as np

from ..._base.checks import LARGEST_WINDOW, LONGEST_DELAY

_DROPPED = ("merged", "without_none", "wary", "waiting")
_LIMITS = {"window_size": LARGEST_WINDOW, "delay": LONGEST_DELAY}


def within_limits(options: dict[str, Any]) -> dict[str, Any]:
    """Return options, or a window's settings, with no size that format 4 would refuse."""
    sizes = {name: options[name] for name in _LIMITS if name in options}
    return options | {name: min(size, _LIMITS[name]) for name, size in sizes.items()}


def upgrade(learned: dict[str, Any]) -> dict[str, Any]:
    """Return a learner's three parts."""
    encoder = learned["encoder"]
    memory = learned["memory"]
    no_effects = {"effects": np.zeros(0), "effect_masses": np.zeros(0)}
    memory = memory | {
        "additive": memory["additive"] | no_effects,
        "spec": within_limits(memory["spec"]),
        "times_weighed_at": 0,
    }
    return learned | {"encoder": encoder | {"schema": _schema(encoder["schema"])}, "memory": memory}


def _schema(old: dict[str, Any]) -> dict[str, Any]:
    """Have each nominal feature read its values as it did."""
    categories = [column for column in old["columns"] if len(column) == 2]
    nominal = dict.fromkeys(name for name, _ in categories)
    # Text such as "3 kg" and "2001-03" was a category, and would now change its feature's kind.
    respelled = [name for name, text in categories if _has_digits_and_more(text)]
    kept = {key: value for key, value in old.items() if key not in _DROPPED}
    return kept | {
        "pinned": list(dict.fromkeys([*old["pinned"], *old["wary"], *respelled])),
        "forms": {name: _form(old, name) for name in nominal},
        "codebook": [],
        "array_width": 0,
        "frame_order": [],
    }


def _has_digits_and_more(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return any(map(str.isdigit, text))
    return False


def _form(old: dict[str, Any], name: Any) -> dict[str, Any]:
    return {
        "unit": ["", ""],
        "day_first": None,
        "has_zone": False,
        "merges_codes": name in old["merged"],
        "none_is_gap": name in old["without_none"],
        "names_enums": True,
        "is_full": name in old["wary"],  # it had run out of columns, or looked like an id
    }
