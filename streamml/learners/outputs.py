"""Raw rows, mapped to where Euclidean distances are the learned ones."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._encoder import frames
from .._encoder.events import Batch, Embedding
from .._encoder.tables import Table
from .._engine.components import Components
from .measuring import stand_in


def _embed(parts: Components, rows: Batch, is_stand_in: bool) -> Embedding:
    is_centred = parts.options.standardize
    if is_stand_in and rows.vectors.size:
        # A pipeline transforms before it learns, so the first rows must scale themselves.
        parts.follow_scales(parts.encoder.estimate_scales(rows.vectors, samples=0))
        is_centred = is_centred and not parts.metric.has_given_prior
    return parts.metric.embed(rows, is_centred)


def transform_one(own: Components, x: Any) -> dict[Hashable, float]:
    """Map a row."""
    if own.options.standardize and own.quick.read(x):
        found = own.metric.embed_one(own.quick.row)
    else:
        found = _map_slowly(own, x)
    return frames.TextKeyed(found) if own.metric.has_text_outputs else found


def _map_slowly(own: Components, x: Any) -> dict[Hashable, float]:
    parts = stand_in(own, lambda reader: Table([reader.row(x)]))
    vector, document = parts.encoder.encode(x)
    is_plain = own.options.standardize and parts.metric.is_dense and parts.encoder.is_linear
    if parts is own and is_plain:  # so that it rounds as the same row does when it is read quickly
        return parts.metric.embed_one(vector)
    embedding = _embed(parts, Batch(vector[None], [document]), is_stand_in=parts is not own)
    found = dict(zip(embedding.names, embedding.values[0].tolist(), strict=True))
    return found | embedding.terms[0]


def transform_many(own: Components, X: Any) -> Any:
    """Map rows, into the container that they came in."""
    parts = stand_in(own, lambda reader: reader.table(X))
    embedding = _embed(parts, parts.encoder.encode_many(X), is_stand_in=parts is not own)
    return parts.encoder.in_container(X, embedding, parts.metric.term_outputs())


def as_array(parts: Components, rows: Batch, documents: Iterable[list[Hashable]] = ()) -> Any:
    """Map encoded rows as `transform_many` maps a list, with columns for these documents too."""
    embedding = _embed(parts, rows, is_stand_in=False)
    return parts.encoder.in_container([], embedding, parts.metric.term_outputs(documents))


def output_names(parts: Components) -> list[Hashable]:
    """Return the names of all the outputs, those of every known term included."""
    no_rows = Batch(np.zeros((0, parts.encoder.width)), [])
    return parts.metric.embed(no_rows, is_centred=True).names + parts.metric.term_outputs()
