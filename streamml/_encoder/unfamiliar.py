"""What is unfamiliar about a row, in ways that no distance shows.

Each such thing is a *sign* in one feature. A sign is as telling as it has lately been rare, so a
gap means much in a column that has had none, and a new value means nothing in a column of ids.
"""

import collections
import functools
import hashlib
import math
from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array, scalar
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import values
from .columns import Cells, is_given
from .encoding import Encoding
from .forms import Form
from .frames import SparseRow
from .schema import Schema
from .values import CATEGORY, NUMBER, TIME, Stray

# The signs, as `debug_one` shows them.
MISSING = "missing"
UNREADABLE = "unreadable"  # a word among numbers or times
NEW = "new"  # a category that was not learned, or a change in a constant
JUMP = "jump"  # of a number that always rises
UNKNOWN = "unknown"  # a feature that the model does not have
_FEATURE_SIGNS = (MISSING, UNREADABLE, NEW, JUMP)

# A rise is a jump if it is so many times the large one among the recent rises; a definition.
JUMP_FACTOR: Tuned[float] = 2.0
LARGE_RISE_QUANTILE: Tuned[float] = 0.9
RISES_FROM_ROWS: Tuned[int] = 256  # the latest rows, whose rises those are

_MOST_HASHES = 2**14  # a bound on memory; those that were seen longest ago go
_ROUNDING = 1e-6  # a relative change that is no change


class Reading(NamedTuple):
    """A row as the detector has read it."""

    cells: Cells
    signs: dict[Hashable, str]  # by feature


class Rises(NamedTuple):
    """A vector without the advance that its rising columns were expected to make."""

    vector: Floats
    jumped: list[Hashable]  # the features that rose by more


def hashed(content: bytes) -> int:
    """Return a 63-bit hash that is the same in every process."""
    return int.from_bytes(hashlib.blake2b(content, digest_size=8).digest(), "little") >> 1


def _value_key(name: Hashable, category: str) -> int:
    return hashed(repr((str(name), str(category))).encode())


@functools.lru_cache(maxsize=4096, typed=True)
def _sign_key(name: Hashable, sign: str) -> int:
    subject = None if sign == UNKNOWN else str(name)  # all unknown features are one sign
    return hashed(repr((subject, None, sign)).encode())


def value_keys(cells: Cells) -> dict[Hashable, int]:
    """Return the hash of each category in a row, by feature."""
    return {name: _value_key(name, cell) for name, cell in cells.items() if isinstance(cell, str)}


def read(encoder: Encoding, x: Any) -> Reading:
    """Read a raw row, and find the signs that its cells show by themselves."""
    kinds = encoder.schema.kinds
    x, words = _without_words(encoder.schema, x)
    cells = encoder.reader().row(x)
    signs = dict.fromkeys(missing(encoder, cells), MISSING) | dict.fromkeys(words, UNREADABLE)
    if not encoder.is_sparse:  # where new keys are new words
        unknown = [name for name in cells if name not in kinds and is_given(cells[name])]
        signs |= dict.fromkeys(unknown, UNKNOWN)
    return Reading(cells, signs)


def _without_words(schema: Schema, x: Any) -> tuple[Any, list[Hashable]]:
    """Put gaps in place of words among numbers or times, which the reader may refuse.

    Return the row, and the features that had such words.
    """
    items: Iterable[tuple[Hashable, Any]]
    if isinstance(x, Mapping) or nw.dependencies.is_pandas_series(x):
        items = x.items()
    elif isinstance(x, (list, tuple)) or (isinstance(x, np.ndarray) and x.ndim == 1):
        items = enumerate(x)
    else:
        return x, []
    words = [
        name
        for name, value in items
        if isinstance(value, (str, Stray))
        and _is_word(value, schema.kinds.get(name), schema.form_of(name))
    ]
    if not words:
        return x, []
    given = x.items() if hasattr(x, "items") else enumerate(x)
    return dict(given) | dict.fromkeys(words), words


def _is_word(value: str | Stray, kind: str | None, form: Form) -> bool:
    if kind not in (NUMBER, TIME):
        return False
    if isinstance(value, Stray):  # in a mini-batch, which has been read already
        return True
    return values.parse_as(str(value), kind, form)[0] == CATEGORY


def missing(encoder: Encoding, cells: Cells) -> list[Hashable]:
    """Return the features that are gaps, or that are left out and do not mean zero then."""
    schema = encoder.schema
    names = [name for name, cell in cells.items() if not is_given(cell) and name in schema.kinds]
    for name in schema.kinds:
        if name not in cells and name not in schema.zero_set:
            means_zero = type(cells) is SparseRow and schema.may_be_zero(name)
            if not means_zero:
                names.append(name)
    return names


def no_longer_constant(encoder: Encoding, vector: Floats) -> list[Hashable]:
    """Return the numbers and vectors that have had one value only, and now have another."""
    scaler = encoder.scaler
    if not scaler.is_constant.any():
        return []
    differs = np.abs(vector - scaler.centre) > _ROUNDING * np.abs(vector)
    places = np.flatnonzero(scaler.is_constant & differs)
    names = [encoder.schema.columns[place][0] for place in places]
    return [name for name in names if encoder.schema.kinds.get(name) in (NUMBER, values.VECTOR)]


def without_rises(encoder: Encoding, vector: Floats, latest: Floats, rows_since: int) -> Rises:
    """Take the expected advance out of a vector, since a clock that has moved on is no news.

    Args:
        encoder: It knows which columns nearly always rise.
        vector: The row's.
        latest: The vectors of the latest stored rows, oldest first.
        rows_since: The number of rows that have come after those, counting this one.
    """
    schema = encoder.schema
    vector = vector.copy()
    jumped = []
    for place in np.flatnonzero(encoder.scaler.is_rising):
        readings = latest[:, place]
        readings = readings[~np.isnan(readings)]
        if not len(readings) or not vector[place] > readings[-1]:
            continue
        name = schema.columns[place][0]
        expected = math.inf  # a time may move on by any amount
        if schema.kinds.get(name) == NUMBER:
            rows_since_reading = rows_since + int(np.isnan(latest[::-1, place]).argmin())
            expected = JUMP_FACTOR * _large_rise(readings) * rows_since_reading
        excess = vector[place] - readings[-1] - expected
        vector[place] = readings[-1] + max(excess, 0.0)
        if excess > 0:
            jumped.append(name)
    return Rises(encoder.rederived(vector), jumped)


def _large_rise(readings: Floats) -> float:
    changes = readings[1:] - readings[:-1]
    rises = np.sort(changes[changes > 0])
    return float(rises[int(LARGE_RISE_QUANTILE * len(rises))]) if len(rises) else math.inf


class Sightings(Component):
    """The row at which each category, and each sign of each feature, was last learned.

    It holds hashes, and none of the user's text.
    """

    rows_seen = scalar(0)
    # The saved form of `_last_seen`, longest ago first.
    hashes = array(int, "hashes", high=2**63 - 1)
    seen_at = array(int, "hashes")

    def __init__(self) -> None:
        super().__init__()
        self._last_seen: collections.OrderedDict[int, int] = collections.OrderedDict()

    def copy(self) -> "Sightings":
        twin = super().copy()
        twin._last_seen = self._last_seen.copy()  # noqa: SLF001
        return twin

    def saved(self) -> dict[str, Any]:
        return super().saved() | {
            "hashes": np.array(list(self._last_seen), np.int64),
            "seen_at": np.array(list(self._last_seen.values()), np.int64),
        }

    def _restored(self, sizes: Sizes) -> None:
        require(
            self.seen_at.max(initial=0) <= self.rows_seen, "a value was seen after the last row"
        )
        self._last_seen.update(zip(self.hashes.tolist(), self.seen_at.tolist(), strict=True))
        self.hashes = self.seen_at = np.zeros(0, np.int64)

    def new_categories(self, cells: Cells) -> list[Hashable]:
        """Return the features whose category no learned row has had."""
        return [name for name, key in value_keys(cells).items() if key not in self._last_seen]

    def chance(self, name: Hashable, sign: str) -> float:
        """Estimate how often a feature shows a sign, from the rows since it last did."""
        rows_since = self.rows_seen - self._last_seen.get(_sign_key(name, sign), 0)
        return 1 / (rows_since + 1)

    def note(self, reading: Reading, new_features: Iterable[Hashable]) -> None:
        """Enter a row that was learned, and the features that have come or changed kind with it."""
        keys = list(value_keys(reading.cells).values())
        keys += [_sign_key(name, sign) for name, sign in reading.signs.items()]
        # The earlier rows say nothing about how rare a new feature's signs are.
        keys += [_sign_key(name, sign) for name in new_features for sign in _FEATURE_SIGNS]
        self.rows_seen += 1
        for key in keys:
            self._last_seen[key] = self.rows_seen
            self._last_seen.move_to_end(key)
        while len(self._last_seen) > _MOST_HASHES:
            self._last_seen.popitem(last=False)

    def erase(self, cells: Cells, remaining: Iterable[Cells], features: Iterable[Hashable]) -> None:
        """Drop the hashes of a row's categories and names, unless the model still has those."""
        unused = {name: cell for name, cell in cells.items() if isinstance(cell, str)}
        for other in remaining:
            if not unused:
                break
            unused = {name: cell for name, cell in unused.items() if not _has(other, name, cell)}
        keys = list(value_keys(unused).values())
        keys += [
            _sign_key(name, sign) for name in cells.keys() - features for sign in _FEATURE_SIGNS
        ]
        for key in keys:
            self._last_seen.pop(key, None)


def _has(cells: Cells, name: Hashable, category: str) -> bool:
    cell = cells.get(name)
    return isinstance(cell, str) and cell == category
