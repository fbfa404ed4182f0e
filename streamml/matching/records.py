"""Turning records into rows that a learner can take."""

from collections.abc import Callable, Collection, Hashable, Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._input import arguments, frames, sparse, values
from . import comparisons
from .comparisons import TEXT_MEASURES, Comparisons


def field_of(name: Any) -> Hashable:
    """Return the field that a feature or a comparison is of."""
    is_pair = type(name) is tuple and len(name) == 2
    return name[0] if is_pair and name[1] in (*TEXT_MEASURES, "gap", "differs") else name


def have_nothing_in_common(a: Any, b: Any) -> bool:
    """Tell whether there is no field in which two rows both have a value."""
    if sparse.is_matrix(a) or sparse.is_matrix(b):
        return False
    first, second = (comparisons.fields_of(x) or dict(enumerate(x)) for x in (a, b))
    pairs = ((value, second.get(name)) for name, value in first.items())
    return all(any(map(values.is_missing, pair)) for pair in pairs)


def _is_numeric(X: Any) -> bool:
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        return all(dtype.is_numeric() or dtype == nw.Boolean for dtype in frame.schema.dtypes())
    return sparse.is_matrix(X) or (isinstance(X, np.ndarray) and X.dtype.kind in "fiub")


class RecordReader:
    """Replaces each field of text by its comparisons with the first member, which has zeros.

    Args:
        kinds: The learner's features, and whether each is nominal.
        categories: Those of each nominal feature that have a column.
        will_learn: Whether the rows are learned from, and not only asked about.
        may_be_text: Tells whether the numbers that a feature has held may have been text.
    """

    def __init__(
        self,
        kinds: Mapping[Hashable, bool],
        categories: Mapping[Hashable, Collection[str]],
        will_learn: bool,
        may_be_text: Callable[[Hashable], bool] = lambda name: True,
    ) -> None:
        self._may_be_text = may_be_text
        self._kinds, self._categories, self._will_learn = kinds, categories, will_learn
        self.texts = {name[0] for name in kinds if type(name) is tuple and field_of(name) != name}

    @property
    def _is_plain(self) -> bool:
        return not self.texts and not any(self._kinds.values())

    def read(self, *members: Any) -> tuple[list[Any], Comparisons]:
        """Return the rows of a pair or a triplet, and the comparisons of the first two."""
        records = [r for member in members if (r := comparisons.fields_of(member)) is not None]
        if len(records) < len(members):
            return list(members), {}
        if self._is_plain and all(set(map(type, r.values())) <= {float} for r in records):
            return list(members), {}
        texts = self.texts | comparisons.text_fields(
            records, self.texts, self._kinds, self._may_be_text
        )
        found = [comparisons.compare(records[0], r, texts, self._kinds) for r in records[1:]]
        if not self._will_learn:
            records = self._with_known_categories(records[0], records[1], found[0])
        if not texts:
            return records, found[0]
        self.texts = texts if self._will_learn else self.texts
        names = [(field, measure) for field in texts for measure in TEXT_MEASURES]
        rows = [{name: v for name, v in r.items() if name not in texts} for r in records]
        rows[0].update(dict.fromkeys(names, 0.0))
        for row, compared in zip(rows[1:], found, strict=True):
            # An empty field differs as much as the others do. A vector speaks for itself.
            usual = float(not any(map(values.is_vector, row.values())))
            usual = sum(compared.values()) / len(compared) if compared else usual
            row.update({name: compared.get(name, usual) for name in names})
        return rows, found[0]

    def _with_known_categories(self, a: Any, b: Any, compared: Comparisons) -> list[Any]:
        """Put known categories in place of unseen ones that differ, which would look alike."""
        for name, known in self._categories.items():
            if compared.get((name, "differs")) and len(known) > 1:
                seen = [c for x in (a, b) if (c := values.cell(name, x[name], True)) in known]
                first, second = list(dict.fromkeys([*seen, *known]))[:2]
                a, b = {**a, name: first}, {**b, name: second}
        return [a, b]

    def read_many(self, members: dict[str, Any]) -> tuple[list[Any], list[Comparisons]]:
        """Do `read` for mini-batches, by their arguments' names. Numbers are left as they are."""
        if self._is_plain and all(map(_is_numeric, members.values())):
            return list(members.values()), []
        tables = {name: frames.rows_of(X, name) for name, X in members.items()}
        arguments.same_length(**tables)
        read = arguments.each(
            lambda rows: self.read(*rows),
            zip(*tables.values(), strict=True),
            " and ".join(members),
        )
        return [[rows[i] for rows, _ in read] for i in range(len(members))], [c for _, c in read]
