"""Checks of options, extras and saved state, and values as messages show them."""

import importlib
import numbers
from collections.abc import Hashable
from typing import Any

import numpy as np

# Small enough that a product of two squared, standardised differences is finite.
LARGEST = 1e30
MOST_MEASURED = 1e140  # the product of two such floats is finite
MOST_COUNTED = 2**61  # counters can be added to one another without overflow


def shown(value: object) -> str:
    """Return a value's repr, cut to a length that suits a message."""
    text = "a huge integer" if isinstance(value, int) and value.bit_length() > 200 else repr(value)
    return text if len(text) <= 60 else text[:57] + "..."


def integer(name: str, value: Any, least: int = 1, or_none: bool = False) -> None:
    """Refuse all but a whole number from `least` up."""
    if or_none and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {shown(value)}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {shown(value)}")


def real(name: str, value: Any, low: float = 1e-12, high: float = 1e12) -> None:
    """Refuse all but a number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {shown(value)}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {shown(value)}")


def choice(name: str, value: Any, *allowed: str) -> None:
    """Refuse all but one of some words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, not {shown(value)}")


def flag(name: str, value: Any) -> None:
    """Refuse all but True and False."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {shown(value)}")


def bounds(near: Any, far: Any) -> None:
    """Refuse bounds for pairs that are not positive, or are the wrong way round."""
    for name, value in ("similar_within", near), ("dissimilar_beyond", far):
        if value is not None:
            real(name, value, 1 / LARGEST, LARGEST)
    if near is not None and far is not None and near > far:
        raise ValueError(f"similar_within ({near}) must not exceed dissimilar_beyond ({far})")


def installed(extra: str, *modules: str) -> None:
    """Import some modules, or say how to install the extra that brings them."""
    for module in modules:
        try:
            importlib.import_module(module)
        except ImportError as error:
            raise ImportError(
                f"streamml.{extra} needs {module}. In a clone of streamml, run: "
                f'pip install ".[{extra}]"'
            ) from error


class InconsistentError(ValueError):
    """Saved state that no model could have had."""


def require(holds: Any, problem: str) -> None:
    """Refuse saved state unless something holds."""
    if not holds:
        raise InconsistentError(problem)


def require_keys(saved: Any, keys: Any, what: str) -> None:
    """Refuse all but a dict with exactly these keys."""
    require(type(saved) is dict, f"{what} is no dict")
    if differ := saved.keys() ^ set(keys):
        raise InconsistentError(f"{what} lacks or should not have {shown(differ)}")


def are_distinct(values: Any) -> bool:
    """Tell whether a value is a list of hashable values, no two of them equal."""
    is_list = type(values) is list and all(isinstance(value, Hashable) for value in values)
    return is_list and len(set(values)) == len(values)


def is_flag(value: Any) -> bool:
    """Tell whether a value is True or False."""
    return type(value) is bool
