"""Reading one field of a record: which kind it is, and what its values mean."""

import math
import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._base.tuned import Tuned
from .._encoder import values
from .._encoder.columns import Cells, is_given
from .._encoder.values import CATEGORY, GAP, NUMBER, TEXT, VECTOR
from .._engine.components import Components
from .comparisons import FLAGS
from .texts import LONGEST_COMPARED

Record = Mapping[Hashable, Any]

PHRASE_WORDS: Tuned[float] = 2.0  # on average, from which values are phrases; a definition
_CODE = re.compile(r"\s*\d{7,}\s*")


def fields_of(row: Any) -> Record | None:
    """Return a record's fields, or None if it is a row without names."""
    if isinstance(row, Mapping):
        return row
    if nw.dependencies.is_pandas_series(row):
        return dict(row.to_dict())
    return None


def _is_list_of_texts(value: Any) -> bool:
    is_list = isinstance(value, (list, tuple, set, frozenset, np.ndarray))
    return is_list and all(isinstance(part, str) for part in value)


def plain(name: Hashable, value: Any) -> Any:
    """Do as `values.plain`, where a list of texts is one text. Refuse a text that is too long."""
    if type(value) is not str:
        value = " ".join(sorted(value)) if _is_list_of_texts(value) else values.plain(value)
    if isinstance(value, str) and len(value) > LONGEST_COMPARED:
        raise ValueError(
            f"field {shown(name)} has {len(value):,} characters, which passes the limit of "
            f"{LONGEST_COMPARED:,}; cut it, or embed it"
        )
    return value


def parse(value: Any) -> values.Parsed:
    """Do as `values.parse`, where a long run of digits is a word: a phone number or an id."""
    sort, meaning = values.parse(value)
    if sort != NUMBER:
        return sort, meaning
    is_code = isinstance(value, str) and _CODE.fullmatch(value)
    if is_code or abs(meaning) > values.EXACT_INTEGERS:
        return CATEGORY, value
    return sort, meaning


def read(name: Hashable, value: Any, kind: str) -> Any:
    """Return the cell for a `plain` value. A gap is NaN."""
    if kind != TEXT:
        return values.read_cell(name, value, kind)
    if values.is_missing(value):
        return math.nan
    return value if type(value) is str else values.category(value)


def are_phrases(given: Sequence[Any]) -> bool:
    """Tell whether raw values are lists of texts or have several words, unlike most categories."""
    if any(_is_list_of_texts(value) and len(value) for value in given):
        return True
    lengths = [len(v.split()) for v in given if isinstance(v, str) and not values.is_missing(v)]
    return bool(lengths) and sum(lengths) >= PHRASE_WORDS * len(lengths)


class FieldKinds:
    """The kinds of a learner's fields, and the fields of text that one call has added.

    A field is text where a learner would infer categories from words.
    """

    def __init__(self, parts: Components) -> None:
        self._parts = parts
        self.known = parts.encoder.kinds()
        self.texts = [name for name, kind in self.known.items() if kind == TEXT]

    def of(self, name: Hashable, given: Sequence[Any]) -> str | None:
        """Return a field's kind, once it has had these `plain` values. None leaves it open."""
        if name in self.texts:
            return TEXT
        known = self.known.get(name)
        if known in (CATEGORY, VECTOR) or name in self._parts.options.declared:
            return known
        parsed = [parse(value) for value in given]
        sorts = {sort for sort, _ in parsed} - {GAP}
        if sorts <= {known}:
            return known

        words = [meaning for sort, meaning in parsed if sort == CATEGORY]
        are_flags = bool(words) and FLAGS.issuperset(words)
        if are_flags or values.Category in map(type, given):
            return known or CATEGORY

        held = [values.parse(value) for value in self._parts.encoder.held(name)]
        kind = values.infer(parsed + held) or known
        if kind == CATEGORY and len(words) < 2 and len(sorts) > 1:
            return known or NUMBER  # one word beside one number settles nothing
        if kind == CATEGORY or (kind is None and self.texts):
            return TEXT
        return kind

    def cells(self, record: Record) -> Cells:
        """Return a copy of a record that is the same however it was spelled, and can be saved."""
        cells = {}
        for name in sorted(record, key=repr):
            value = plain(name, record[name])
            kind = self.known.get(name) or self.of(name, [value])
            if kind is None:
                continue
            cell = read(name, value, kind)
            if kind == CATEGORY and cell in FLAGS:
                cells[name] = cell == "True"  # as text, it could not be a term
            elif is_given(cell):
                cells[name] = str(cell) if isinstance(cell, str) else cell
        return cells
