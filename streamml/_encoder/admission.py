"""Deciding which columns come and go, for rows that are about to be learned."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from .._base.context import Context
from .._base.options import Options
from .._base.tuned import Tuned
from .._kernels.state import Floats
from . import absence, prior_columns
from .categories import KindReview
from .columns import Cells, Column, is_code, natural_order
from .events import NewTerms, StoredRows
from .reader import TooManyFeaturesError
from .scaler import Scaler
from .schema import Schema

# Bounds on memory: the rows without a column after which it is dormant, and how many such stay.
DORMANT_AFTER: Tuned[int] = 2000
MOST_DORMANT: Tuned[int] = 32


class Plan(NamedTuple):
    """A change of columns that has yet to be made."""

    retired: set[int]
    new: list[Column]
    zeros: list[Hashable]  # the features whose absence will mean zero
    new_terms: NewTerms | None
    by_position: bool  # whether a prior without names is for the new columns, in their order


def column_order(column: Column) -> tuple[object, ...]:
    """Return the key that sorts new columns, so that the order of a dict's keys does not matter."""
    return natural_order(column[0]), is_code(column), column[1:]


def dormant_columns(scaler: Scaler, stored: Floats) -> list[int]:
    """Return the long unseen columns that no stored row uses, longest unseen first."""
    unseen_for = scaler.absence()
    order = np.argsort(-unseen_for, kind="stable")
    candidates = order[unseen_for[order] > DORMANT_AFTER]
    cells = stored[:, candidates]
    is_used = ~np.isnan(cells) & (cells != scaler.blank[candidates])
    return list(candidates[~is_used.any(axis=0)].tolist())


class Admission:
    """Plans the columns for some incoming rows.

    It writes what it finds out about the features into the schema, and leaves the columns alone.
    """

    def __init__(
        self, schema: Schema, scaler: Scaler, context: Context, members: Sequence[Cells]
    ) -> None:
        self._schema = schema
        self._scaler = scaler
        self._context = context
        self._members = members

    @property
    def _options(self) -> Options:
        return self._context.options

    def plan(self, stored: StoredRows, dormant: list[int]) -> Plan | None:
        """Return the change that the rows call for, if any. `dormant` columns may make way."""
        schema = self._schema
        new = self._unknown_columns()
        has_numbers = any(len(column) != 2 for column in new)
        by_position = has_numbers and prior_columns.is_unmatched(schema, self._options.prior)
        if not self._keeps_given_order(new, by_position):
            new.sort(key=column_order)
        schema.note(self._members)

        zeros, terms = self._judge_absence(new)
        new_terms = absence.start_terms(schema, terms, stored) if terms else None

        new = [column for column in new if column[0] not in terms]
        review = KindReview(schema, self._scaler, self._context, new)
        review.retype(stored.in_use)
        review.warn_of_strays(self._members)
        review.code_crowded()
        retired = review.retired | {schema.places[name][0] for name in terms if name in schema}
        if not (review.new or retired or terms) and schema.zero_set == set(zeros):
            return None
        retired |= self._surplus(dormant, added=len(review.new) - len(retired))
        return Plan(retired, review.new, zeros, new_terms, by_position)

    def _unknown_columns(self) -> list[Column]:
        """Return the columns that the rows need and do not find, each once."""
        unknown = (column for cells in self._members for column in self._schema.unknown(cells))
        columns = list(dict.fromkeys(unknown))
        # A gap asks for a numeric column, unless another row shows the feature's real kind.
        not_numeric = {column[0] for column in columns if len(column) > 1}
        return [column for column in columns if len(column) > 1 or column[0] not in not_numeric]

    def _keeps_given_order(self, new: list[Column], by_position: bool) -> bool:
        """Tell whether an option goes by the order of the keys. An array's are sorted anyway."""
        if all(isinstance(column[0], int) for column in new):
            return False
        return by_position or (self._options.follows_first_row and not self._schema.numbers)

    def _judge_absence(self, new: list[Column]) -> tuple[list[Hashable], set[Hashable]]:
        """Return the features whose absence means zero, and those of them that become terms."""
        schema = self._schema
        if schema.absent == "missing" and not absence.has_sparse_row(self._members):
            return schema.zeros, set()
        seen = absence.gather(schema, self._scaler, self._members, new)
        zeros = absence.judge(schema, self._scaler.rows_seen, self._members, seen)
        terms = absence.choose_terms(schema, seen, zeros, self._options.most_features)
        if terms and self._options.landmarks:
            raise TooManyFeaturesError(
                "landmarks= needs columns, and these rows have too many sparse features for "
                "that; embed them, or leave landmarks= out"
            )
        return zeros, terms

    def _surplus(self, dormant: list[int], added: int) -> set[int]:
        """Return the dormant columns to drop: all but a few, or all if the limit is near."""
        schema = self._schema
        wanted = {name for cells in self._members for name in cells}
        unwanted = [place for place in dormant if schema.columns[place][0] not in wanted]
        if schema.n_features + added > self._options.most_features:
            surplus = set(unwanted)
        else:
            surplus = set(unwanted[:-MOST_DORMANT])
        for span in [*schema.spans.values(), *schema.coded.values()]:  # whole, or not at all
            places = range(span.start, span.stop)
            if not surplus.issuperset(places):
                surplus.difference_update(places)
        return surplus
