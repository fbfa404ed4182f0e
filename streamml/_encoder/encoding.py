"""The encoder as it stands: reading rows, and saying what the columns mean."""

import functools
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from .._base.component import part, scalar
from .._base.context import Context, Part
from .._kernels.state import Floats, usable
from . import categories, frames, lifting
from .columns import Cells, Column, Layout, column_name
from .events import Batch, Document, Embedding, Encoded
from .landmarks import LANDMARK, Backlog
from .prior import Projection, reordered
from .quick import QuickReader
from .reader import Reader
from .scaler import Scaler
from .schema import Schema
from .tables import Table
from .values import TIME


class Encoding(Part):
    """The half of `Encoder` that changes nothing."""

    has_items = scalar(False)  # an index's items need every column for good, and set the scales
    items_in_scales = scalar(0)
    schema: Schema = part()
    scaler: Scaler = part(Scaler)
    backlog: Backlog = part(Backlog)

    def __init__(self, context: Context) -> None:
        super().__init__()
        self.context = context
        self.schema = Schema(context.options.declared, context.options.absent)

    # What there is.

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.schema.columns)

    @property
    def rows_seen(self) -> int:
        """The number of rows that have informed the scales."""
        return self.scaler.rows_seen

    @property
    def has_terms(self) -> bool:
        """Whether rows have documents."""
        return self.schema.has_terms

    @property
    def has_features(self) -> bool:
        """Whether there are any columns or terms."""
        return bool(self.schema.columns) or self.schema.has_terms

    @property
    def is_sparse(self) -> bool:
        """Whether the absence of some feature means zero."""
        return self.schema.is_sparse

    @property
    def may_get_terms(self) -> bool:
        """Whether the rows so far, and the options, leave it likely that there will be terms."""
        is_open = self.schema.absent != "missing" and not self.schema.columns
        return self.is_sparse or is_open

    @property
    def is_linear(self) -> bool:
        """Whether the columns that count in a distance are the features' own."""
        return not lifting.is_lifted(self.schema)

    @property
    def is_provisional(self) -> bool:
        """Whether the columns will be replaced, so that all that is learned must be kept."""
        return self.options.landmarks is not None and self.is_linear

    @property
    def has_embedding(self) -> bool:
        """Whether the numeric features are the coordinates of an embedding."""
        return bool(self.scaler.is_shared.any())

    @property
    def columns(self) -> list[Column]:
        """The columns. The list is replaced whenever they change."""
        return self.schema.columns

    @property
    def measured(self) -> slice:
        """The columns that count in a distance."""
        return lifting.measured_columns(self.schema)

    def measured_names(self) -> list[Hashable]:
        """Return the names of the columns that count in a distance."""
        return [column_name(column) for column in self.schema.columns[self.measured]]

    def column_names(self) -> list[Hashable]:
        """Return the names of the columns of the user's features."""
        own = zip(self.schema.columns, lifting.is_own_column(self.schema), strict=True)
        return [column_name(column) for column, is_own in own if is_own]

    def places(self) -> dict[Hashable, list[int]]:
        """Return the places of the columns of each of the user's features."""
        return lifting.own_places(self.schema)

    def kinds(self) -> dict[Hashable, str]:
        """Return the kind of each feature that has columns, or was declared."""
        return self.schema.user_kinds()

    def code_starts(self) -> list[int]:
        """Return the first column of each coded feature."""
        return [span.start for span in self.schema.coded.values()]

    def time_parts(self) -> list[slice]:
        """Return the columns of each time's order, and of each of its cycles."""
        parts = []
        for name, span in self.schema.spans.items():
            if self.schema.kinds.get(name) == TIME:
                parts.append(slice(span.start, span.start + 1))
                parts += [slice(sine, sine + 2) for sine in range(span.start + 1, span.stop, 2)]
        return parts

    def known_categories(self) -> Mapping[Hashable, Mapping[str, int]]:
        """Return the place of each category that has a column, by feature."""
        return self.schema.categories

    def held(self, name: Hashable) -> list[Any]:
        """Return the values that a feature has lately held."""
        return categories.held(self.schema, self.scaler, name)

    # Reading.

    @property
    def quick(self) -> QuickReader:
        """The reader of plain rows, for callers that count calls. Any change may replace it."""
        return self.schema.quick

    def reader(self, will_learn: bool = False) -> Reader:
        """Return a reader for the rows of one call. Only rows that are learned have a limit."""
        limit = self.options.limit if will_learn else None
        return Reader(self.schema, functools.cache(self.held), limit)

    def _search_reader(self) -> Reader:
        return Reader(self.schema, functools.cache(self.held), None, is_search=True)

    def encode(self, x: Any, argument: str = "x") -> Encoded:
        """Encode a raw row. The next call may overwrite its vector."""
        quick = self.schema.quick
        if quick.read(x):
            return Encoded(quick.row, {})
        return self.encode_cells(self.reader().row(x, argument))

    def encode_cells(self, cells: Cells) -> Encoded:
        """Encode a row that has been read."""
        return Encoded(np.array(self.schema.vector(cells), float), self.schema.terms(cells))

    def encode_many(self, X: Any, argument: str = "X") -> Batch:
        """Encode a raw mini-batch."""
        table = self.reader().table(X, argument)
        return Batch(usable(table.encode(self.schema), float), table.documents(self.schema))

    def encode_for_search(self, X: Any, is_single: bool = False) -> tuple[Floats, list[Cells]]:
        """Return the vectors of a mini-batch or of one row, and what else adds to a distance."""
        schema = self.schema
        if not is_single:
            table = self._search_reader().table(X)
        elif schema.quick.read(X):
            return schema.quick.row[None].copy(), []
        else:
            table = Table([self._search_reader().row(X)])
        sparse_cells = [
            {name: value for name, value in cells.items() if name not in schema.coded}
            for cells in table.sparse_cells(schema)
        ]
        return table.encode(schema), sparse_cells

    def fits(self, members: Sequence[Cells]) -> bool:
        """Tell whether some rows can be learned with the columns as they are."""
        return all(map(self.schema.fits, members))

    def first_misfit(self, tables: Sequence[Table], start: int, stop: int) -> int:
        """Return the first row of any table that the columns must change for, or `stop`."""
        return min(table.first_misfit(self.schema, start, stop) for table in tables)

    def vectors(self, members: Sequence[Cells]) -> Floats:
        """Return the vectors of rows that have been read, and are about to be learned."""
        for cells in members:
            self.schema.note_categories(cells)
        return np.array([self.schema.vector(cells) for cells in members], float)

    def documents(self, members: Sequence[Cells]) -> list[Document]:
        """Return the documents of rows that have been read; none while there are no terms."""
        if not self.schema.has_terms:
            return []
        return [self.schema.terms(cells) for cells in members]

    def block(self, tables: Sequence[Table], start: int, stop: int) -> Floats:
        """Return the vectors of rows that are about to be learned, by row and then by table."""
        rows = np.empty((stop - start, len(tables), self.width))
        for member, table in enumerate(tables):
            for i in range(start, stop) if self.schema.coded else ():
                self.schema.note_categories(table.cells(i))
            rows[:, member] = table.encode(self.schema, start, stop)
        return rows

    # Giving back.

    def decode(self, vector: Floats) -> Cells:
        """Return the features of a vector."""
        return self.schema.cells(vector)

    def in_container(self, X: Any, embedding: Embedding, vocabulary: list[Hashable]) -> Any:
        """Return the embedding of a mini-batch in the kind of container that it came in."""
        if not self.schema.has_terms:
            return frames.table_like(X, embedding.values, embedding.names)
        return frames.sparse_like(X, embedding.values, embedding.names, embedding.terms, vocabulary)

    def projection(self, factor: Floats, offset: Floats) -> Projection:
        """Return a linear map of the columns as one that users can apply to their features."""
        names = self.column_names()
        if not self.is_linear:
            return lifting.projection(self.schema, names, factor, offset)
        scaler = self.scaler
        unscaled = np.flatnonzero(scaler.is_constant & ~scaler.is_fixed)
        constant = tuple(names[place] for place in unscaled)
        return Projection(names, factor, offset, scaler.centre.copy(), constant)

    def in_frame_order(self, projection: Projection) -> Projection:
        """Return a projection whose features are in the order of the first frame's columns."""
        own = [column[0] for column in self.schema.columns if column[0] != LANDMARK]
        ranks = {name: rank for rank, name in enumerate(self.schema.frame_order)}
        order = sorted(range(len(own)), key=lambda place: ranks.get(own[place], len(ranks)))
        return reordered(projection, order) if ranks else projection

    def refuse_nonlinear(self) -> None:
        """Refuse to go on to a matrix on the features, if there can be none."""
        if not self.is_linear:
            raise ValueError(
                "a model with landmarks has no matrix, since its distance is not linear in the "
                "features; use transform_one or export"
            )

    # Working with vectors.

    def standardise(self, rows: Floats) -> Floats:
        """Return each vector's standardised difference from the centre."""
        return self.scaler.standardise(rows)

    def differences(self, first: Floats, second: Floats) -> Floats:
        """Return the standardised differences of vectors. A gap stands at the centre."""
        return self.scaler.offsets(first, second)

    def spreads(self) -> Floats:
        """Return the standard deviation of each standardised column."""
        return np.sqrt(self.scaler.variances())

    def layout_from(self, other: "Encoding | None") -> Layout:
        """Return the way from another encoder's columns, or from none, to this one's."""
        old = [] if other is None else other.schema.columns
        return Layout(old, self.schema.columns, self.schema.forms)

    def rederived(self, rows: Floats) -> Floats:
        """Return a copy of vectors, in which the columns that follow from others do so again."""
        return self.schema.lifted(rows.copy())

    def with_zeros(self, rows: Floats) -> Floats:
        """Fill in the gaps of the features whose absence means zero, and return the vectors."""
        places = [self.schema.places[name][0] for name in self.schema.zeros]
        rows[:, places] = np.nan_to_num(rows[:, places])
        return rows

    def swap_moves(self, rows: Floats, donors: Floats, places: list[int]) -> Floats:
        """Return how vectors move, standardised, if they take some columns from others."""
        changed = rows.copy()
        changed[:, places] = donors[:, places]
        return self.differences(self.schema.lifted(changed), rows)

    def category_deviations(self) -> Iterator[tuple[Hashable, Floats]]:
        """Yield each nominal feature, and the standardised deviations of the rows that have it."""
        sample = self.scaler.sample
        for name in {**self.schema.categories, **self.schema.coded}:
            first_place = self.schema.places[name][0]
            rows = sample[~np.isnan(sample[:, first_place])]
            if len(rows) > 1:
                yield name, self.differences(rows, rows.mean(axis=0))

    def nonlinear_parts(self, z: Floats) -> dict[Hashable, Floats]:
        """Return each feature's say in standardised differences, unless `is_linear`."""
        return lifting.kernel_parts(self.schema, self.scaler, z)

    @property
    def has_clocks(self) -> bool:
        """Whether some column nearly always rises."""
        return bool(self.scaler.is_rising.any())
