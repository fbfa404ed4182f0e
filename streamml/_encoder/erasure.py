"""Recognising rows that are to be erased, and the values and names that only they have brought.

Samples are known by their digests. Other kept rows have none, and are known by their values.
"""

import contextlib
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._kernels.state import Floats, Ints
from . import digest, lifting, values
from .columns import Cells, is_code, is_given
from .events import Document
from .scaler import Scaler
from .schema import Schema, is_comparison

Mask = NDArray[np.bool_]


class Identity(NamedTuple):
    """One row, as samples are compared with it."""

    digest: int
    vector: Floats
    document: Document
    is_compared: Mask  # by column; those that follow from others are not
    has_columns: bool  # whether all its features have; else no vector can stand for it
    is_decoded: bool  # whether it was read back from columns, and so is not as it was given

    def compare(self, digests: Ints, rows: Floats) -> tuple[Mask, Mask]:
        """Tell which samples are this row, and which are so if they have its document too."""
        is_sure = digests == self.digest
        may_be = (digests == digest.NO_DIGEST) | digest.agree_but_for_zeros(digests, self.digest)
        may_be = (may_be | self.is_decoded) & self.has_columns & ~is_sure
        candidates = rows[may_be]
        is_same = (candidates == self.vector) | (np.isnan(candidates) & np.isnan(self.vector))
        may_be[may_be] = is_same[:, self.is_compared].all(axis=1)
        return is_sure, may_be


class Erasure(NamedTuple):
    """The values of some rows that are to be erased."""

    vectors: Floats
    document: Document  # the terms of them all
    texts: set[tuple[Hashable, str]]  # their values as categories, each with its feature
    unknown: set[Hashable]  # the features in which they may have had any text
    is_compared: Mask  # by column; those that follow from others are not
    blank: Floats  # by column, the value beside NaN that says nothing of a row

    def has_text(self, name: Hashable, text: str) -> bool:
        """Tell whether an erased row may have had some text in a feature."""
        return name in self.unknown or (name, text) in self.texts

    def has_values(self, rows: Floats) -> Mask:
        """Tell for each value of some vectors whether an erased row has it in that column."""
        if len(self.vectors) == 1:
            return np.asarray(rows == self.vectors[0])
        found = np.zeros(rows.shape, bool)
        for place in range(rows.shape[-1]):
            found[..., place] = np.isin(rows[..., place], self.vectors[:, place])
        return found

    def matches(self, rows: Floats) -> Mask:
        """Tell which vectors hold values of the erased rows, and no others.

        A kept vector may have lost a value when its column changed, so a gap agrees with anything.
        It may also have kept one that is now read as a gap. A fraction that agrees outweighs that.
        """
        is_held = ~np.isnan(rows) & (rows != self.blank) & self.is_compared
        is_shared = is_held & self.has_values(rows)
        shares_fraction = (is_shared & (rows != np.floor(rows))).any(axis=-1, keepdims=True)
        is_excused = shares_fraction & np.isnan(self.vectors).all(axis=0)
        is_foreign = is_held & ~is_shared & ~is_excused
        return np.asarray(is_shared.any(axis=-1) & ~is_foreign.any(axis=-1))


def read_leniently(read: Callable[[Any], Cells], x: Any) -> Cells:
    """Read a raw row without the values that their features, having changed kind, now refuse."""
    try:
        return read(x)
    except (TypeError, ValueError):
        if not hasattr(x, "items") and not (isinstance(x, (list, tuple)) or values.n_axes(x) == 1):
            raise
        features = digest.features_of(x)
        if hasattr(x, "columns") or None in features:
            raise
    cells: Cells = {}
    for name, value in features.items():
        # What no feature of any kind could have held is an error, as it is anywhere.
        values.read_cell(name, value, values.VECTOR if values.is_vector(value) else values.CATEGORY)
        with contextlib.suppress(TypeError, ValueError):
            cells |= read({name: value})
    return cells


def _compared_columns(schema: Schema) -> Mask:
    """Tell which columns depend on a row alone. A matcher's comparisons depend on its pair too."""
    is_of_pair = np.array([is_comparison(column[0]) for column in schema.columns], bool)
    return lifting.is_own_column(schema) & ~is_of_pair


def identify(schema: Schema, given: Any, cells: Cells, is_decoded: bool) -> Identity:
    """Describe a row, from what it was given as and what it reads as now."""
    unknown = [column[0] for column in schema.unknown(cells) if is_given(cells[column[0]])]
    return Identity(
        digest=digest.of_row(given),
        vector=np.array(schema.vector(cells), float),
        document=schema.terms(cells),
        is_compared=_compared_columns(schema),
        has_columns=all(name in schema for name in unknown),
        is_decoded=is_decoded and not unknown,
    )


def gather(
    schema: Schema,
    scaler: Scaler,
    vectors: Floats,
    documents: Sequence[Document],
    features: Sequence[Mapping[Hashable, Any]],
    is_decoded: bool,
) -> Erasure:
    """Collect the values of some rows. `features` holds them as given, or what columns lack."""
    texts = set()
    for row in features:
        for name, given in row.items():
            value = values.plain(given)
            if not values.is_vector(value):
                text = values.category(value.strip() if isinstance(value, str) else value)
                texts.add((name, text))

    unknown = set()
    if is_decoded:  # a value of the wrong kind was read as a gap
        unknown = {schema.columns[place][0] for place in np.flatnonzero(np.isnan(vectors).any(0))}
    terms = {term: value for document in documents for term, value in document.items()}
    return Erasure(vectors, terms, texts, unknown, _compared_columns(schema), scaler.blank)


def replace_centres(centre: Floats, erasure: Erasure, remaining: Sequence[Floats]) -> bool:
    """Move each centre that is an erased value, and no other row's. Tell if there was any.

    A column is centred on its first value, until it has had others.
    """
    has_moved = False
    for place in np.flatnonzero(erasure.has_values(centre) & (centre != 0) & erasure.is_compared):
        others = np.concatenate([rows[..., place].ravel() for rows in remaining], dtype=float)
        others = others[~np.isnan(others)]
        if centre[place] not in others:
            centre[place] = others[0] if len(others) else 0.0
            has_moved = True
    return has_moved


def unused_columns(
    schema: Schema, erasure: Erasure, remaining: Sequence[Floats], has_items: bool
) -> list[int]:
    """Return the columns of the erased categories and features that no other row has."""
    unused = []
    is_nonzero = np.asarray(np.nan_to_num(erasure.vectors).any(axis=0))
    had_value = np.asarray(~np.isnan(erasure.vectors).all(axis=0))
    for name in schema.kinds:
        places = schema.places[name]
        if name in schema.categories or name in schema.zero_set:
            named = [place for place in places if not is_code(schema.columns[place])]
            own = [place for place in named if is_nonzero[place]]
            unused += [place for place in own if not _has_nonzero(remaining, place)]
        elif not has_items and had_value[places].any() and not _has_value(remaining, places):
            unused += places
    return unused


def _has_nonzero(remaining: Sequence[Floats], place: int) -> bool:
    return any(np.nan_to_num(rows[..., place]).any() for rows in remaining)


def _has_value(remaining: Sequence[Floats], places: list[int]) -> bool:
    return not all(np.isnan(rows[..., places]).all() for rows in remaining)


def drop_noted_values(schema: Schema, erasure: Erasure) -> None:
    """Take erased values out of the strays."""
    strays = {}
    for name, texts in schema.strays.items():
        strays[name] = [text for text in texts if not erasure.has_text(name, text)]
    schema.update(strays=strays)
