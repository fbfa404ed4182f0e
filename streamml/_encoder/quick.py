"""The quick way to read a row that needs no new column and no closer look.

It runs for nearly every single row, so the common cases stand in line and make no calls of their
own. Whatever it cannot read, it leaves to a `Reader`, which also has the messages.
"""

import functools
import math
import operator
import struct
from collections.abc import Callable, Hashable, Set
from typing import Any, Protocol

import numpy as np

from .._base.checks import LARGEST
from .._kernels.state import Floats
from . import times
from .codes import Codebook, code_of
from .columns import is_given
from .digest import NO_DIGEST, QuickDigest
from .forms import PLAIN, Form
from .landmarks import Landmarks
from .values import CATEGORY, LONGEST_TEXT, NUMBER, TIME, VECTOR, Stray, parse, read_cell

_NUMPY_NUMBERS = [np.dtype(code).type for code in "efd?" + np.typecodes["AllInteger"]]
_NUMBER_TYPES = frozenset([float, int, bool, *_NUMPY_NUMBERS])


class IndexedColumns(Protocol):
    """What a `QuickReader` needs of the `Schema` that owns it, which explains each."""

    kinds: dict[Hashable, str]
    numbers: dict[Hashable, int]
    categories: dict[Hashable, dict[str, int]]
    coded: dict[Hashable, slice]
    spans: dict[Hashable, slice]
    zero_set: frozenset[Hashable]
    places: dict[Hashable, list[int]]
    forms: dict[Hashable, Form]
    codebook: Codebook
    has_terms: bool
    landmarks: Landmarks


def _getter(names: list[Hashable]) -> Callable[[dict[Hashable, Any]], tuple[Any, ...]]:
    """Make the function that returns the values of some keys, always as a tuple."""
    if len(names) > 1:
        return operator.itemgetter(*names)
    return lambda x: (x[names[0]],)


@functools.lru_cache(maxsize=1024)
def _time_columns(text: str, form: Form) -> tuple[float, ...] | None:
    """Return the columns of text that is a time. A row is read to predict, and again to learn."""
    found, when = parse(text, form)
    return tuple(times.columns(when)) if found == TIME else None


def _is_in_range(values: Floats) -> bool:
    largest = np.fmax.reduce(np.abs(values), None, initial=0.0)  # which passes over gaps
    return not largest > LARGEST


class QuickReader:
    """Reads rows into `row`, which is also the one row of `sample`.

    Args:
        schema: The columns. It makes a new reader whenever they change.
        empty: The columns of a row that has no keys.
        required: The features whose absence needs a closer look.
    """

    def __init__(self, schema: IndexedColumns, empty: list[float], required: Set[Hashable]) -> None:
        self.sample = np.zeros((1, 1, len(empty)))
        self.row = self.sample[0, 0]
        self._row_bytes = self.row.view(np.uint8).data
        self._pack = struct.Struct(f"{len(empty)}d").pack_into  # faster than assigning to `row`
        self.triplet = np.zeros((1, 3, len(empty)))
        self._triplet_bytes = self.triplet.reshape(-1).view(np.uint8).data
        self._pack_triplet = struct.Struct(f"{3 * len(empty)}d").pack_into
        self._required = required
        self._kinds = schema.kinds
        self._forms = schema.forms
        self._all_places = schema.places
        self._categories = schema.categories
        self._coded = schema.coded
        self._codebook = schema.codebook
        is_readable = not schema.has_terms and not len(schema.landmarks.rows)

        # For rows of any kinds. A feature's place is an int, a dict of categories, or a slice.
        self._places: dict[Hashable, Any] = {}
        if is_readable:
            self._places = {**schema.numbers, **schema.categories, **schema.coded, **schema.spans}
        self._initial_row = empty[:]
        for places in schema.categories.values():
            for place in places.values():
                self._initial_row[place] = 0.0
        # Categories that are left out are gaps, unless they are flags that are given when true.
        self._default_gaps = dict.fromkeys(schema.categories.keys() - schema.zero_set)

        # The numeric columns give their part of the digest, if they hold just what was given.
        others = [name for name in self._places if name not in schema.numbers]
        # A vector can change in place, and a coded category enters the codebook as it is learned.
        may_remember = VECTOR not in schema.kinds.values() and not schema.coded
        self.digest = QuickDigest(self.row, schema.numbers, others, may_remember)
        self._has_zeros = bool(schema.zero_set)

        # For models whose columns are all numbers. With any other, no row has this size or shape.
        names = list(schema.numbers)
        self._get_numbers = _getter(names)
        self._dict_size = -1
        self._array_shape: tuple[int] | None = None
        if is_readable and 0 < len(names) == len(empty):
            self._dict_size = len(names)
            if all(type(name) is int and name == place for place, name in enumerate(names)):
                self._array_shape = (len(names),)

    def read(self, x: Any, will_learn: bool = False) -> bool:
        """Read a dict or an array. Return False for any input that must take the slow way.

        That includes a category that has neither a column nor a code.
        """
        digest = self.digest
        digest.is_as_given = True
        digest.is_in_row = False
        if type(x) is dict:
            try:
                if len(x) == self._dict_size:
                    values = self._get_numbers(x)
                    # A sum of floats is the quickest check of types.
                    try:
                        are_floats = type(values[0]) is float and type(sum(values, 0.0)) is float
                    except TypeError:
                        are_floats = False
                    are_numbers = are_floats or _NUMBER_TYPES.issuperset(map(type, values))
                    if are_numbers and math.hypot(*values) <= LARGEST:  # NaN fails this too
                        self._pack(self._row_bytes, 0, *values)
                        return True
                return bool(self._places) and self._read_each(x, will_learn)
            except (KeyError, TypeError, ValueError, ArithmeticError):
                return False
        if type(x) is np.ndarray and x.shape == self._array_shape and np.can_cast(x.dtype, float):
            self.row[:] = x
            return _is_in_range(self.row)
        return False

    def identify(self, x: Any, will_learn: bool = False) -> int:
        """Do `read`, unless `row` still holds this row. Return its digest, or else `NO_DIGEST`."""
        digest = self.digest
        if digest.is_in_row and (remembered := digest.remembered(x)):
            return remembered
        return digest.of_read(x) if self.read(x, will_learn) else NO_DIGEST

    def read_many(self, X: Any, will_learn: bool = False) -> Floats | None:
        """Return the vectors of a few rows, unless any must take the slow way."""
        if type(X) is np.ndarray:
            if X.shape[1:] != self._array_shape or not np.can_cast(X.dtype, float):
                return None
            vectors = X.astype(float, order="C")
            return vectors if _is_in_range(vectors) else None
        if type(X) is not list and type(X) is not tuple:
            return None
        vectors = np.empty((len(X), len(self.row)))
        for i, x in enumerate(X):
            if not self.read(x, will_learn):
                return None
            vectors[i] = self.row
        return vectors

    def read_floats(self, a: Any, b: Any, c: Any) -> bool:
        """Read three dicts into `triplet`, if they have a float for each column, and no more."""
        if not (type(a) is type(b) is type(c) is dict):
            return False
        if not len(a) == len(b) == len(c) == self._dict_size:
            return False
        get = self._get_numbers
        try:
            values = get(a) + get(b) + get(c)
            are_floats = type(values[0]) is float and type(sum(values, 0.0)) is float
            if not (are_floats and math.hypot(*values) <= LARGEST):
                return False
        except (KeyError, TypeError, ValueError, ArithmeticError):
            return False
        self._pack_triplet(self._triplet_bytes, 0, *values)
        return True

    def _read_each(self, x: dict[Hashable, Any], will_learn: bool) -> bool:
        """Read categories, times, numbers as text, and gaps too. An unknown key is a KeyError."""
        places = self._places
        if len(x) < len(places):
            if self._required and not x.keys() >= self._required:
                return False
            if self._has_zeros:
                self.digest.is_as_given = False
            if self._default_gaps:
                x = self._default_gaps | x
        row = self._initial_row[:]
        largest = LARGEST  # a local name is faster
        for name, value in x.items():
            place = places[name]
            value_type = type(value)
            if type(place) is int:
                if value_type is not float:
                    try:
                        if value_type in _NUMBER_TYPES:
                            value = float(value)
                        elif value_type is str and "_" not in value and not "00" <= value < "0:":
                            value = float(value)  # the test is `digest.is_padded`, in line
                        else:
                            self.digest.is_as_given &= value is None
                            value = self._read_number(name, value)
                    except ValueError:  # text such as "" or "$5"
                        self.digest.is_as_given = False
                        value = self._read_number(name, value)
                if value > largest or value < -largest:
                    return False
                row[place] = value
            elif value_type is str and type(place) is dict and value in place:
                row[place[value]] = 1.0
            elif not self._read_other(name, value, row, will_learn):
                return False
        self._pack(self._row_bytes, 0, *row)
        return True

    def _read_other(
        self, name: Hashable, value: object, row: list[float], will_learn: bool
    ) -> bool:
        """Read a time, a vector, or a category that is not spelled just as a column is."""
        kind = self._kinds[name]
        form = self._forms.get(name, PLAIN)
        if kind == TIME and type(value) is str and len(value) <= LONGEST_TEXT:
            columns = _time_columns(value, form)
            if columns is not None:
                row[self._places[name]] = columns
                return True

        cell = read_cell(name, value, kind, form)
        if not is_given(cell):
            for place in self._all_places[name]:
                row[place] = math.nan
            return type(cell) is not Stray
        if kind != CATEGORY:
            row[self._places[name]] = times.columns(cell) if kind == TIME else cell.tolist()
            return len(row) == len(self._initial_row)  # not so after a vector of another length

        has_column = cell in self._categories.get(name, ())
        if has_column:
            row[self._categories[name][cell]] = 1.0
        if name not in self._coded:
            return has_column
        code = code_of(cell)
        row[self._coded[name]] = code
        if will_learn:
            self._codebook[code] = str(cell)
        return True

    def _read_number(self, name: Hashable, value: object) -> float:
        """Read a number or a gap. Anything else gives infinity, which the check of range stops."""
        if value is None:
            return math.nan
        form = self._forms.get(name, PLAIN)
        if type(value) is str:
            found, amount = parse(value, form)
            if found == NUMBER:
                return amount
        number = read_cell(name, value, NUMBER, form)
        return math.inf if type(number) is Stray else number
