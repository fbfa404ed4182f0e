"""A row's identity: a 63-bit digest of the row as it was given.

It is a sum with a term for each value, so the order of the keys does not matter. It does not depend
on the columns, the process or the container: a gap is a key that was left out, and 2, 2.0 and "2"
are one value, as are True and 1, and a time and its ISO text. Files hold digests, so none of this
may change without an upgrade.

A term mixes a *key*, which is a hash of the feature's name, with a number. Text goes into the key.
"""

import contextlib
import datetime
import functools
import hashlib
import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._kernels.numba_ext.jit import entry, inline, kernel
from .._kernels.state import Floats, Ints, usable
from . import frames, times, values

NO_DIGEST = 0  # that of a sample from a file which had none

_MASK = 2**63 - 1
_START = 0x243F6A8885A308D3  # so that an empty row has a digest too
# A zero changes only the bits above these, since sparse containers leave their zeros out.
_BITS_WITHOUT_ZEROS = 32
_ROUNDED = -1  # in place of a digest, if a number is so large that a float may not hold it exactly
_EXACT = float(values.EXACT_INTEGERS)
_PLAIN_NUMBERS = frozenset([float, int, bool])
_CACHED = 2**14  # names, and texts

Keys = NDArray[np.uint64]


def agree_but_for_zeros(digests: Ints, digest: int) -> NDArray[np.bool_]:
    """Tell which rows are another row, if a zero counts as a key that was left out."""
    return np.asarray((digests ^ digest) % 2**_BITS_WITHOUT_ZEROS == 0)


def is_padded(text: str) -> bool:
    """Tell whether text begins with a zero and a digit. "007" is a code, and not the number 7."""
    return "00" <= text < "0:"


# Terms


@inline
def _term(key: np.uint64, number: float) -> np.uint64:
    """Mix a key and a number, by SplitMix64's finaliser."""
    if math.isnan(number):
        return np.uint64(0)
    if number == 0:
        return key << np.uint64(_BITS_WITHOUT_ZEROS)
    bits = key ^ np.float64(number).view(np.uint64)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@kernel
def _sum_terms(keys: Keys, row: Floats, largest: float) -> int:
    """Return the digest of the numbers that have a key, or `_ROUNDED` if any reaches `largest`."""
    total = np.uint64(_START)
    for k in range(len(keys)):
        if keys[k]:
            if abs(row[k]) >= largest:
                return _ROUNDED
            total += _term(keys[k], row[k])
    return int(np.int64(total & np.uint64(_MASK)))


@functools.cache
def _summer() -> Callable[[Keys, Floats, float], int]:
    """Return the machine code of `_sum_terms`, which takes contiguous, writable arrays only."""
    return entry(_sum_terms, np.zeros(1, np.uint64), np.zeros(1), 0.0)


def _sum(keys: Iterable[int], row: Any, largest: float = math.inf) -> int:
    return _summer()(np.fromiter(keys, np.uint64, len(row)), np.array(row, float), largest)


def _hash(text: str) -> int:
    """Return a key, which is never zero."""
    hashed = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8)
    return int.from_bytes(hashed.digest(), "little") | 1


def _spelled(name: Any) -> str:
    """Spell a feature's name, so that names which are equal agree."""
    if isinstance(name, str):
        return str.__repr__(name)
    if isinstance(name, tuple):
        return f"({','.join(map(_spelled, name))})"
    if isinstance(name, frozenset):
        return f"{{{','.join(sorted(map(_spelled, name)))}}}"
    if isinstance(name, numbers.Real):
        return str(int(float(name))) if name % 1 == 0 else repr(float(name))
    return repr(name)


@functools.lru_cache(_CACHED)
def _key(name: Hashable) -> int:
    return _hash(_spelled(name))


def _number_term(name: Hashable, number: float) -> int:
    return _sum([_key(name)], [number]) - _START


@functools.lru_cache(_CACHED)
def _text_term(name: Hashable, text: str) -> int:
    if not text.strip():
        return 0
    number = None if is_padded(text) else values.as_float(text)
    if number is not None and not abs(number) >= _EXACT:
        return _number_term(name, number)
    text = values.category(text.strip())
    if text in ("True", "False"):  # as a categorical column spells its flags
        return _number_term(name, text == "True")
    if number is not None and text in (repr(number), f"{number:.0f}"):
        return _number_term(name, number)
    if text[4:5] == "-":
        with contextlib.suppress(ValueError, OverflowError):
            return _value_term(name, datetime.datetime.fromisoformat(text))
    return _hash(f"{_key(name)} {text}")


def _vector_term(name: Hashable, vector: Any) -> int:
    coordinates: Floats = np.ma.filled(np.ma.asarray(vector, float), np.nan).ravel()
    keys = np.arange(1, len(coordinates) + 1, dtype=np.uint64) * np.uint64(_key(name))
    return _summer()(keys, usable(coordinates), math.inf) - _START


def _value_term(name: Hashable, value: Any) -> int:
    """Return the term of a value of any type."""
    if type(value) is str:
        return _text_term(name, value)
    value = values.plain(value)
    if values.is_gap(value):
        return 0
    if isinstance(value, (datetime.date, np.datetime64)):
        return _number_term(name, times.instant(times.moment(value)))
    if isinstance(value, (datetime.timedelta, np.timedelta64)):
        return _number_term(name, value / np.timedelta64(1, "s"))
    if values.is_vector(value):
        return _vector_term(name, value)
    number = None if isinstance(value, str) else values.as_float(value)
    is_long_integer = isinstance(value, numbers.Integral) and int(value) != number
    if number is None or is_long_integer:
        return _text_term(name, str(value))
    return _number_term(name, number)


# Rows


def features_of(x: Any) -> Mapping[Hashable, Any]:
    """Return the values of a raw row of any form, by name."""
    if frames.is_matrix(x):  # first, since one kind of them is a dict too
        return frames.matrix_rows(x)[0]
    if isinstance(x, Mapping):
        return x
    if hasattr(x, "items"):  # a series
        return dict(x.items())
    is_plain_array = type(x) is np.ndarray and x.dtype.kind in "fiub"
    return dict(enumerate(x.tolist() if is_plain_array else x))


def of_row(x: Any) -> int:
    """Return the digest of a raw row, which a `Reader` has accepted."""
    features = x if type(x) is dict else features_of(x)
    plain = features
    if not _PLAIN_NUMBERS.issuperset(map(type, features.values())):
        plain = {name: value for name, value in features.items() if type(value) in _PLAIN_NUMBERS}
    try:
        total = _sum(map(_key, plain), list(plain.values()), _EXACT)
    except OverflowError:  # an integer that no float comes near
        total = _ROUNDED
    if total == _ROUNDED:
        plain = {}
        total = _START
    if len(plain) < len(features):
        total += sum([_value_term(name, features[name]) for name in features if name not in plain])
    return total & _MASK


def of_rows(X: Any) -> list[int]:
    """Return the digests of a raw mini-batch, which a `Reader` has accepted."""
    frame = None if type(X) is np.ndarray else frames.as_frame(X)
    matrix = None
    if frame is not None and not frames.is_sparse_frame(frame):
        matrix = frames.numbers_in(frame)
    elif type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu":
        matrix = X
    if matrix is not None:
        names = range(matrix.shape[1]) if frame is None else frame.columns
        keys = np.fromiter(map(_key, names), np.uint64)
        digests = np.empty(len(matrix), np.int64)
        _sum_rows(keys, usable(matrix, float), digests)
        if _ROUNDED not in digests:
            return list(digests.tolist())
    return list(map(of_row, frames.rows_of(X)))


@kernel
def _sum_rows(keys: Keys, rows: Floats, out: Ints) -> None:
    for i in range(len(rows)):
        out[i] = _sum_terms(keys, rows[i], _EXACT)


class QuickDigest:
    """Digests single rows, with the help of the `QuickReader` that owns it.

    A row is usually learned just after it was predicted, so the latest dict is remembered.

    Args:
        row: The array that the reader fills.
        places: The place of each numeric feature in that.
        others: The names of all other features.
        may_remember: Whether a dict that compares equal to a copy of itself still reads the same.

    Attributes:
        is_as_given: Whether each numeric column holds just what was given, as the reader finds.
        is_in_row: Whether the array still holds the remembered dict. The reader clears it.
    """

    def __init__(
        self,
        row: Floats,
        places: Mapping[Hashable, int],
        others: list[Hashable],
        may_remember: bool,
    ) -> None:
        self._row = row
        self._places = places
        self._others = others
        self._may_remember = may_remember
        self._latest: tuple[Any, dict[Hashable, Any], int] = (None, {}, NO_DIGEST)
        self.is_as_given = True
        self.is_in_row = False

    @functools.cached_property
    def _keys(self) -> Keys:
        keys = np.zeros(len(self._row), np.uint64)
        keys[list(self._places.values())] = np.fromiter(map(_key, self._places), np.uint64)
        return keys

    def remembered(self, x: Any) -> int:
        """Return the digest of the latest dict, if this is that, unchanged. Else `NO_DIGEST`."""
        latest, features, digest = self._latest
        try:
            return digest if x is latest and features.__eq__(x) is True else NO_DIGEST
        except (TypeError, ValueError):  # a value was replaced by one such as an array
            return NO_DIGEST

    def of_read(self, x: Any) -> int:
        """Return `of_row(x)`, for the row that the reader has just read."""
        digest = _summer()(self._keys, self._row, _EXACT) if self.is_as_given else _ROUNDED
        if digest == _ROUNDED:
            digest = of_row(x)
        elif self._others:
            for name in self._others:
                value = x.get(name)
                digest += (
                    _text_term(name, value) if type(value) is str else _value_term(name, value)
                )
            digest &= _MASK
        if self._may_remember and type(x) is dict:
            self._latest = x, x.copy(), digest
            self.is_in_row = True
        return digest

    def of_any(self, x: Any) -> int:
        """Return `of_row(x)`, for any row."""
        digest = self.remembered(x)
        if not digest:
            digest = of_row(x)
            if self._may_remember and isinstance(x, dict) and not frames.is_matrix(x):
                self.is_in_row = False
                self._latest = x, dict(x), digest
        return digest
