"""What passes between the encoder and the parts that keep encoded rows."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.state import Floats, Ints
from .columns import Layout

Document = Mapping[Hashable, float]  # the terms of one row, and their values


class Encoded(NamedTuple):
    """A row as the other parts see it."""

    vector: Floats
    document: Document


class Batch(NamedTuple):
    """Encoded rows. `documents` is empty while the encoder has no terms."""

    vectors: Floats
    documents: list[Document]

    def shares_no_value(self, other: "Batch") -> NDArray[np.bool_]:
        """Tell which corresponding rows have no column that is given in both, and no terms."""
        if self.documents:
            return np.zeros(len(self.vectors), bool)
        return np.asarray(np.isnan(self.vectors + other.vectors).all(axis=1))


class Embedding(NamedTuple):
    """Rows where their Euclidean distances are the learned ones."""

    values: Floats
    names: list[Hashable]  # of the columns of `values`
    terms: list[dict[Hashable, float]]  # each row's further coordinates, as in `Batch.documents`


class StoredRows(NamedTuple):
    """The vectors that are kept elsewhere, which a change of columns must take into account."""

    in_use: Floats
    set_aside: Floats
    stamps: Ints  # of both, in that order


class PriorMatch(NamedTuple):
    """New columns that a given prior knows, and the place of each among the prior's own."""

    columns: Ints
    given: Ints


class NewTerms(NamedTuple):
    """Features that become terms."""

    documents: dict[int, Document]  # what each stored row had in their columns, by its stamp
    are_first_beside_columns: bool  # whether there were no terms before, and some columns stay


class ColumnChange(NamedTuple):
    """Columns came or went. The encoder has changed, and each other part must `follow`."""

    layout: Layout
    prior_match: PriorMatch | None = None
    new_terms: NewTerms | None = None


class ScaleChange(NamedTuple):
    """The centres and the scales were estimated anew."""

    sample: Floats  # the standardised rows that they come from
    has_moved: bool  # whether any centre or scale differs
    is_rescaled: bool  # whether any scale does
    is_from_items: bool  # whether the rows are an index's items, and not the stream's
    is_free: bool  # else items have set the scales, and only new columns were estimated


class Pooling(NamedTuple):
    """How the scales of several encoders were pooled. Both fields have an entry for each."""

    layouts: list[Layout]  # from its columns to the pooled ones
    weights: Floats  # by pooled column; they are zero where it has no say
