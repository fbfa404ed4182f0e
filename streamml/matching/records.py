"""Turning records into rows that a learner can take."""

import re
import warnings
from collections.abc import Callable, Hashable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._base.checks import shown
from .._encoder import arguments, frames, values
from .._encoder.columns import Cells, is_given
from .._encoder.values import (
    CATEGORY,
    GAP,
    NUMBER,
    TEXT,
    TEXT_MEASURES,
    TIME,
    UNCLEAR,
    VECTOR,
    Stray,
)
from .._engine.components import Components
from . import comparisons
from .comparisons import Comparisons, compare_numbers, compare_texts, compare_times

_CODE = re.compile(r"\s*\d{7,}\s*")
_FLAGS = [{"True"}, {"False"}, {"True", "False"}]
_COMPARE: dict[str, Callable[[Any, Any], dict[str, float]]] = {
    NUMBER: compare_numbers,
    TIME: compare_times,
    CATEGORY: lambda a, b: {} if {a, b} in _FLAGS else {"differs": a != b},
}


def field_of(name: Any) -> Hashable:
    """Return the field that a feature or a comparison is of."""
    is_pair = type(name) is tuple and len(name) == 2
    return name[0] if is_pair and name[1] in (*TEXT_MEASURES, "gap", "differs") else name


def have_nothing_in_common(a: Any, b: Any) -> bool:
    """Tell whether there is no field in which two rows both have a value."""
    if frames.is_matrix(a) or frames.is_matrix(b):
        return False
    first, second = (comparisons.fields_of(x) or dict(enumerate(x)) for x in (a, b))
    pairs = ((value, second.get(name)) for name, value in first.items())
    return all(any(map(values.is_missing, pair)) for pair in pairs)


def _is_numeric(X: Any) -> bool:
    if (frame := frames.as_frame(X)) is not None:
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())
    return frames.is_matrix(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiub")


def _as_text(value: Any) -> Any:
    """Return a list of texts as one text, and any other value as it is."""
    if type(value) is str:
        return value
    is_list = isinstance(value, (list, tuple, set, frozenset, np.ndarray))
    if is_list and all(isinstance(part, str) for part in value):
        return " ".join(sorted(value))
    return values.plain(value)


def _parse(value: Any) -> tuple[str, Any]:
    """Do as `values.parse`, where a long run of digits is a word: a phone number or an id."""
    sort, meaning = values.parse(value)
    is_code = isinstance(value, str) and _CODE.fullmatch(value)
    if sort == NUMBER and (is_code or abs(meaning) > 2**53):
        return CATEGORY, value
    return sort, meaning


class RecordReader:
    """Replaces each field of text by its comparisons with the first member, which has zeros.

    A field is text where a learner would infer categories from words.

    Args:
        parts: The learner's components.
        will_learn: Whether the rows are learned from, and not only asked about.
    """

    def __init__(self, parts: Components, will_learn: bool) -> None:
        self._parts, self._will_learn, self._kinds = parts, will_learn, parts.encoder.kinds()
        self.texts = [name for name, kind in self._kinds.items() if kind == TEXT]

    @property
    def _is_plain(self) -> bool:
        return not {TEXT, CATEGORY, TIME}.intersection(self._kinds.values())

    def _kind(self, name: Hashable, given: list[Any]) -> str | None:
        """Return the kind of a field that is not known to be text, once it has had these values."""
        known, parsed = self._kinds.get(name), list(map(_parse, given))
        sorts = {sort for sort, _ in parsed} - {GAP}
        if known in (CATEGORY, VECTOR) or sorts <= {known} or name in self._parts.options.declared:
            return known
        words = {meaning for sort, meaning in parsed if sort == CATEGORY}
        if words in _FLAGS or values.Category in map(type, given):
            return known or CATEGORY
        kind = values.infer([*parsed, *map(values.parse, self._parts.encoder.held(name))]) or known
        if kind == CATEGORY and sum(sort == CATEGORY for sort, _ in parsed) < 2 <= len(sorts):
            return known or NUMBER  # one word beside one number settles nothing
        return TEXT if kind == CATEGORY or (kind is None and self.texts) else kind

    def _field(self, name: Hashable, given: list[Any]) -> tuple[bool, list[dict[str, float]]]:
        """Tell whether the learner gets a field, and compare its first value with each other."""
        kind = TEXT if name in self.texts else self._kind(name, given)
        if kind == TEXT:
            self.texts += [name] * (name not in self.texts)
            first, *others = (
                None if values.is_missing(v) else values.category(v) if type(v) is not str else v
                for v in given
            )
            return False, [compare_texts(first, v) if first and v else {} for v in others]
        if kind is None and any(_parse(value)[0] == UNCLEAR for value in given):
            return not all(isinstance(value, str) for value in given), []
        if kind not in (NUMBER, CATEGORY, TIME):
            return True, []
        first, *others = cells = [values.read_cell(name, value, kind) for value in given]
        compare = _COMPARE[kind]
        found = [compare(first, v) if is_given(first) and is_given(v) else {} for v in others]
        is_stray = Stray in map(type, cells) and bool(self.texts or name not in self._kinds)
        return not is_stray, found

    def read(self, *members: Any) -> tuple[list[Any], Comparisons]:
        """Return the rows of a pair or a triplet, and the comparisons of the first two."""
        records = [r for member in members if (r := comparisons.fields_of(member)) is not None]
        if len(records) < len(members):
            return list(members), {}
        if self._is_plain and all(set(map(type, r.values())) <= {float} for r in records):
            return list(members), {}
        if records[0] and records[1] and records[0].keys().isdisjoint(records[1]):
            self._warn_of_other_names(records[0], records[1])
        rows: list[Cells] = [{} for _ in records]
        found: list[Comparisons] = [{} for _ in records[1:]]
        for name in {name: None for record in records for name in record}:
            is_kept, measures = self._field(name, [_as_text(r.get(name)) for r in records])
            for row, record in zip(rows, records, strict=True):
                if is_kept and name in record:
                    row[name] = record[name]
            for compared, own in zip(found, measures, strict=False):
                compared.update({(name, measure): float(v) for measure, v in own.items()})
        if not self.texts:  # numbers alone are left to the metric
            gaps = [name for name, measure in found[0] if measure == "gap"]
            numeric = {name for name in gaps if _parse(values.plain(records[0][name]))[0] == NUMBER}
            found[0] = {key: value for key, value in found[0].items() if key[0] not in numeric}
        if not self._will_learn:
            rows = self._with_known_categories(rows[0], rows[1], found[0])
        names = [(field, measure) for field in self.texts for measure in TEXT_MEASURES]
        rows[0].update(dict.fromkeys(names, 0.0))
        for row, compared in zip(rows[1:], found if names else (), strict=False):
            # An empty field differs as much as the others do. A vector speaks for itself.
            others = compared.values() or [not any(map(values.is_vector, row.values()))]
            usual = sum(others) / len(others)
            row.update({name: compared.get(name, usual) for name in names})
        return rows, found[0]

    def _warn_of_other_names(self, a: Any, b: Any) -> None:
        """Warn of records whose text could be compared, if their fields had the same names."""
        if all(any(isinstance(value, str) for value in x.values()) for x in (a, b)):
            warnings.warn(
                f"a pair has no field in common: {shown(list(a))} and {shown(list(b))}; give the "
                "columns of both tables the same names",
                stacklevel=5,
            )

    def _with_known_categories(self, a: Any, b: Any, compared: Comparisons) -> list[Any]:
        """Put known categories in place of unseen ones that differ, which would look alike."""
        for name, known in self._parts.encoder.known_categories().items():
            if compared.get((name, "differs")) and len(known) > 1:
                given = (values.read_cell(name, x[name], CATEGORY) for x in (a, b))
                seen = [category for category in given if category in known]
                first, second = list(dict.fromkeys([*seen, *known]))[:2]
                a, b = {**a, name: first}, {**b, name: second}
        return [a, b]

    def read_many(self, members: dict[str, Any]) -> tuple[list[Any], list[Comparisons]]:
        """Do `read` for mini-batches, by their arguments' names. Numbers are left as they are."""
        if self._is_plain and all(map(_is_numeric, members.values())):
            return list(members.values()), []
        tables = {name: frames.rows_of(X, name) for name, X in members.items()}
        arguments.same_length(**tables)
        constraints = zip(*tables.values(), strict=True)
        read = arguments.each(lambda rows: self.read(*rows), constraints, " and ".join(members))
        return [[rows[i] for rows, _ in read] for i in range(len(members))], [c for _, c in read]
