"""Reading a pair or a triplet that comes as a River sample."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.checks import shown

PAIR = ("a", "b")
TRIPLET = ("anchor", "a", "b")


def form(keys: tuple[str, ...]) -> str:
    """Return how a sample with these keys is written."""
    return "{" + ", ".join(f'"{key}": row' for key in keys) + "}"


def rows_of(x: Any, keys: tuple[str, ...]) -> list[Any]:
    """Return a sample's rows. Its other keys are ignored."""
    if not isinstance(x, Mapping):
        raise TypeError(f"x must be a dict of the form {form(keys)}, not {shown(x)}")
    if not all(key in x for key in keys):
        raise ValueError(
            f"x must have the form {form(keys)}, but its keys are {shown(list(x))}; iter_pairs "
            "and iter_triplets make such samples from labelled rows"
        )
    return [x[key] for key in keys]


def label(y: Any) -> bool:
    """Read a sample's label."""
    if isinstance(y, (numbers.Real, np.bool_)) and y in (0, 1):
        return bool(y)
    raise ValueError(f"y must be True or False, or 1 or 0, not {shown(y)}")


def checks_on_single_rows(model: Any) -> set[str]:
    """Name River's estimator checks that bring their own data, which has no pairs or triplets."""
    from river import checks

    every_check = checks.yield_checks(model)
    return {check.__name__ for check in every_check if "dataset" in getattr(check, "keywords", ())}
