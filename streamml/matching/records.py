"""Turning records into rows that a learner can take."""

import numbers
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._encoder import arguments, frames, values
from .._encoder.columns import Cells, is_given
from .._encoder.values import CATEGORY, NUMBER, TEXT, TEXT_MEASURES, TIME, UNCLEAR, Stray
from .._engine.components import Components
from . import fields
from .comparisons import COMPARE, Comparisons, Measures
from .fields import FieldKinds, Record, fields_of


class Constraint(NamedTuple):
    """A pair, a triplet or a page, as the learner gets it."""

    rows: list[Any]
    compared: Comparisons  # of the first two records


class Constraints(NamedTuple):
    """A mini-batch of those."""

    members: list[Any]  # a mini-batch for each
    compared: list[Comparisons]  # empty if the rows were left as they are


class _Field(NamedTuple):
    is_kept: bool  # whether the learner gets its values
    measures: Sequence[Measures] = ()  # from the first record's value to each other's


def have_no_value_in_common(a: Any, b: Any) -> bool:
    """Tell whether there is no field in which two rows both have a value."""
    if frames.is_matrix(a) or frames.is_matrix(b):
        return False
    first = fields_of(a) or dict(enumerate(a))
    second = fields_of(b) or dict(enumerate(b))
    for name, value in first.items():
        if not values.is_missing(value) and not values.is_missing(second.get(name)):
            return False
    return True


def _is_numeric(X: Any) -> bool:
    frame = frames.as_frame(X)
    if frame is not None:
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())
    return frames.is_matrix(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiub")


def _have_other_columns(members: Sequence[Any]) -> bool:
    """Tell whether some frame has none of the columns of the first."""
    columns = [set(frame.columns) for frame in map(frames.as_frame, members) if frame is not None]
    return any(columns[0].isdisjoint(others) for others in columns[1:])


def _with_counts_and_flags(record: Record) -> Cells:
    """Spell numbers and flags as cells, by which the encoder tells a bag of words from a record."""
    cells = frames.SparseRow() if type(record) is frames.SparseRow else {}
    for name, value in record.items():
        if isinstance(value, (bool, np.bool_)):
            cells[name] = values.category(value)
        elif isinstance(value, numbers.Real):
            cells[name] = values.as_float(value)
        else:
            cells[name] = value
    return cells


def _compare(kind: str, cells: Sequence[Any]) -> list[Measures]:
    first, *others = cells
    compare = COMPARE[kind]
    return [compare(first, cell) if is_given(first) and is_given(cell) else {} for cell in others]


class RecordReader:
    """Replaces each field of text by its comparisons with the first member, which has zeros.

    It serves one call.

    Args:
        parts: The learner's components.
        will_learn: Whether the rows are learned from, and not only asked about.
    """

    def __init__(self, parts: Components, will_learn: bool) -> None:
        self._encoder = parts.encoder
        self._will_learn = will_learn
        self.kinds = FieldKinds(parts)

    def read(self, *members: Any) -> Constraint:
        """Read the rows of a pair, a triplet or a page."""
        records = [record for record in map(fields_of, members) if record is not None]
        if len(records) < len(members):
            return Constraint(list(members), {})
        self._check_overlap(records)
        return self.compare(records)

    def read_many(self, members: dict[str, Any]) -> Constraints:
        """Do `read` for mini-batches, by their arguments' names. Numbers are left as they are."""
        batches = list(members.values())
        are_numbers = self._has_only_numbers and all(map(_is_numeric, batches))
        if are_numbers and not _have_other_columns(batches):
            return Constraints(batches, [])
        tables = {name: frames.rows_of(X, name) for name, X in members.items()}
        arguments.same_length(**tables)
        given = zip(*tables.values(), strict=True)
        read = arguments.each(lambda rows: self.read(*rows), given, " and ".join(members))
        batches = [[each.rows[member] for each in read] for member in range(len(members))]
        return Constraints(batches, [each.compared for each in read])

    def compare(self, records: Sequence[Record]) -> Constraint:
        """Do `read` for records, whether or not they have a field in common."""
        if self._are_plain(records):
            return Constraint(list(records), {})
        rows: list[Cells] = [{} for _ in records]
        comparisons: list[Comparisons] = [{} for _ in records[1:]]
        for name in dict.fromkeys(name for record in records for name in record):
            field = self._field(name, [record.get(name) for record in records])
            for row, record in zip(rows, records, strict=True):
                if field.is_kept and name in record:
                    row[name] = record[name]
            for compared, measures in zip(comparisons, field.measures, strict=False):
                compared.update({(name, measure): float(v) for measure, v in measures.items()})

        if self.kinds.texts:
            self._add_text_columns(rows, comparisons)
            compared = comparisons[0]
        else:
            compared = _without_numbers(comparisons[0], records[0])
        if not self._will_learn:
            self._replace_unseen_categories(rows, compared)
        return Constraint(rows, compared)

    @property
    def _has_only_numbers(self) -> bool:
        return {TEXT, CATEGORY, TIME}.isdisjoint(self.kinds.known.values())

    def _are_plain(self, records: Sequence[Record]) -> bool:
        """Tell whether records have nothing to compare, so the learner takes them as they are."""
        if not self._has_only_numbers:
            return False
        return all(set(map(type, record.values())) <= {float} for record in records)

    def _check_overlap(self, records: Sequence[Record]) -> None:
        """Refuse records that have no field in common, before comparisons give them some."""
        first, *others = records
        for other in others:
            if not first.keys().isdisjoint(other):
                continue
            # Records that are merely incomplete can teach nothing, but may be asked about.
            known = self.kinds.known.keys()
            is_misnamed = known.isdisjoint(first) or known.isdisjoint(other)
            if self._will_learn or is_misnamed:
                self._encoder.check_comparable([*map(_with_counts_and_flags, (first, other))])

    def _field(self, name: Hashable, raw: list[Any]) -> _Field:
        given = [fields.plain(name, value) for value in raw]
        kind = self.kinds.of(name, given)
        if kind == TEXT:
            return self._text_field(name, given)
        if kind is None and any(fields.parse(value)[0] == UNCLEAR for value in given):
            # Unclear text may yet prove to be words. Any other type is the learner's to refuse.
            return _Field(is_kept=not all(isinstance(value, str) for value in given))
        if kind not in (NUMBER, CATEGORY, TIME):
            return _Field(is_kept=True)

        cells = [fields.read(name, value, kind) for value in given]
        # A word among numbers would make categories of a field that may yet prove to be text.
        may_be_text = bool(self.kinds.texts) or name not in self.kinds.known
        is_held_back = may_be_text and Stray in map(type, cells)
        return _Field(not is_held_back, _compare(kind, cells))

    def _text_field(self, name: Hashable, given: list[Any]) -> _Field:
        if name not in self.kinds.texts:
            self.kinds.texts.append(name)
        cells = [fields.read(name, value, TEXT) for value in given]
        return _Field(is_kept=False, measures=_compare(TEXT, cells))

    def _add_text_columns(self, rows: list[Cells], comparisons: list[Comparisons]) -> None:
        names = [(field, measure) for field in self.kinds.texts for measure in TEXT_MEASURES]
        rows[0].update(dict.fromkeys(names, 0.0))
        for row, compared in zip(rows[1:], comparisons, strict=True):
            if compared:  # an empty field differs as much as the others do
                usual = sum(compared.values()) / len(compared)
            elif any(map(values.is_vector, row.values())):  # which speaks for itself
                usual = 0.0
            else:
                usual = 1.0
            row.update({name: compared.get(name, usual) for name in names})

    def _replace_unseen_categories(self, rows: list[Cells], compared: Comparisons) -> None:
        """Put known categories in place of a pair's unseen ones, which would look alike."""
        for name, known in self._encoder.known_categories().items():
            if not compared.get((name, "differs")) or len(known) < 2:
                continue
            given = [values.read_cell(name, row[name], CATEGORY) for row in rows]
            seen = [category for category in given if category in known]
            for row, category in zip(rows, dict.fromkeys([*seen, *known]), strict=False):
                row[name] = category


def _without_numbers(compared: Comparisons, record: Record) -> Comparisons:
    """Drop the comparisons of numbers. In records without text, those are left to the metric."""
    with_gaps = [name for name, measure in compared if measure == "gap"]
    numeric = {name for name in with_gaps if fields.parse(values.plain(record[name]))[0] == NUMBER}
    return {key: value for key, value in compared.items() if key[0] not in numeric}


class PhraseReader(RecordReader):
    """Compares only declared text and phrases, and leaves every other field to the learner.

    A single word stays a category, so the learner finds out which categories are alike.
    """

    def _are_plain(self, records: Sequence[Record]) -> bool:
        if self.kinds.texts:
            return False
        for record in records:
            for name, value in record.items():
                if name in self.kinds.known or type(value) in (float, int):
                    continue
                if self._is_text(name, [each.get(name) for each in records]):
                    return False
        return True

    def _is_text(self, name: Hashable, raw: list[Any]) -> bool:
        if name in self.kinds.texts:
            return True
        if name in self.kinds.known or not fields.are_phrases(raw):
            return False
        return self.kinds.of(name, [fields.plain(name, value) for value in raw]) == TEXT

    def _field(self, name: Hashable, raw: list[Any]) -> _Field:
        if not self._is_text(name, raw):
            return _Field(is_kept=True)
        return self._text_field(name, [fields.plain(name, value) for value in raw])
