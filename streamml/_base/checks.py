"""Checks of options, extras and saved state, and values as messages show them."""

import importlib
import numbers
import os
import sys
import warnings
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import river

# Small enough that a product of two squared, standardised differences is finite.
LARGEST = 1e30
MOST_MEASURED = 1e140  # the product of two such floats is finite
MOST_COUNTED = 2**61  # counters can be added to one another without overflow
_LONGEST_SHOWN = 60  # characters
# Bounds on memory: a vote keeps a ring as long as the delay, however few samples there are.
LARGEST_WINDOW = 10**9
LONGEST_DELAY = 10**7
_LIBRARIES = tuple(
    folder + os.sep
    for folder in (os.path.dirname(os.path.dirname(__file__)), os.path.dirname(river.__file__))
)


def warn(message: str) -> None:
    """Give a warning that points at the first line outside this package and River."""
    frame = sys._getframe()  # noqa: SLF001
    level = 1
    while frame.f_back is not None and frame.f_code.co_filename.startswith(_LIBRARIES):
        frame = frame.f_back
        level += 1
    warnings.warn(message, stacklevel=level)


def shown(value: object) -> str:
    """Return a value's repr, cut to a length that suits a message."""
    if isinstance(value, int) and value.bit_length() > 200:
        return "a huge integer"  # whose repr Python may refuse to write
    text = repr(value)
    if len(text) > _LONGEST_SHOWN:
        return text[: _LONGEST_SHOWN - 3] + "..."
    return text


def integer(name: str, value: object, least: int = 1, or_none: bool = False) -> None:
    """Refuse all but a whole number from `least` up."""
    if or_none and value is None:
        return
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise TypeError(f"{name} must be an integer, not {shown(value)}")
    if not least <= int(value) < 2**63:
        raise ValueError(f"{name} must be at least {least} and below 2**63, not {shown(value)}")


def window_size(value: Any) -> None:
    """Refuse all but a number of samples that a window may keep."""
    integer("window_size", value)
    _at_most("window_size", value, LARGEST_WINDOW)


def delay(value: Any) -> None:
    """Refuse all but a number of rows by which targets may come late, or None."""
    if value is None:
        return
    integer("delay", value, 0)
    _at_most("delay", value, LONGEST_DELAY)


def _at_most(name: str, value: int, most: int) -> None:
    if value > most:
        raise ValueError(f"{name} is {value:,}, which passes the limit of {most:,}")


def real(name: str, value: object, low: float = 1e-12, high: float = 1e12) -> None:
    """Refuse all but a number in [low, high]."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{name} must be a number, not {shown(value)}")
    if not low <= float(value) <= high:
        raise ValueError(f"{name} must be between {low:g} and {high:g}, not {shown(value)}")


def choice(name: str, value: object, *allowed: str) -> None:
    """Refuse all but one of some words."""
    if not isinstance(value, str) or value not in allowed:
        raise ValueError(f"{name} must be one of {allowed}, not {shown(value)}")


def flag(name: str, value: object) -> None:
    """Refuse all but True and False."""
    if not isinstance(value, (bool, np.bool_)):
        raise TypeError(f"{name} must be True or False, not {shown(value)}")


def bounds(near: float | None, far: float | None) -> None:
    """Refuse bounds for pairs that are not positive, or are the wrong way round."""
    if near is not None:
        real("similar_within", near, 1 / LARGEST, LARGEST)
    if far is not None:
        real("dissimilar_beyond", far, 1 / LARGEST, LARGEST)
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


def require(holds: object, problem: str) -> None:
    """Refuse saved state unless something holds."""
    if not holds:
        raise InconsistentError(problem)


def require_keys(saved: object, keys: Iterable[str], what: str) -> None:
    """Refuse all but a dict with exactly these keys."""
    if type(saved) is not dict:
        raise InconsistentError(f"{what} is no dict")
    wrong_keys = saved.keys() ^ set(keys)
    if wrong_keys:
        raise InconsistentError(f"{what} lacks or should not have {shown(wrong_keys)}")


def are_distinct(values: object) -> bool:
    """Tell whether a value is a list of hashable values, no two of them equal."""
    if type(values) is not list:
        return False
    if not all(isinstance(value, Hashable) for value in values):
        return False
    return len(set(values)) == len(values)


def is_flag(value: object) -> bool:
    """Tell whether a value is True or False."""
    return type(value) is bool
