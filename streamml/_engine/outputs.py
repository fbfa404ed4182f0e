"""The metric as users take it away: transformed rows, a matrix, or a projection."""

from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

from .._encoder import frames
from .._encoder import prior as priors
from .._encoder.columns import column_name
from .._encoder.landmarks import LANDMARK
from .._encoder.prior import Projection
from .._encoder.tables import Table
from .._kernels.state import DIAGONAL, LOW_RANK, Floats
from .._metric import geometry
from .._metric.terms.store import Document
from . import maintenance, queries
from .components import Components
from .measuring import stand_in


def features(parts: Components) -> list[Hashable]:
    """Return the names of the columns, and then the terms."""
    names = [column_name(column) for column in parts.schema.columns if column[0] != LANDMARK]
    return [*names, *parts.terms.by_name()]


def _named(parts: Components, names: Iterable[Hashable]) -> list[Hashable]:
    prefix = parts.options.output_prefix
    return list(names) if prefix is None else [f"{prefix}{name}" for name in names]


def _place(parts: Components, document: Document) -> dict[Hashable, float]:
    place = parts.terms.embed(document)
    return dict(zip(_named(parts, place), place.values(), strict=True))


def _transform(parts: Components, rows: Floats, is_new: bool) -> tuple[Floats, list[Hashable]]:
    scaler, metric, centred = parts.scaler, parts.metric, parts.options.standardize
    if is_new and rows.size:
        # A pipeline transforms before it learns, so the first rows must scale themselves.
        centred = centred and not priors.size_of(parts.options.prior)
        maintenance.estimate_scales(parts, rows)
    z = scaler.standardise(rows) + (0 if centred else scaler.centre * scaler.inverse_scale)
    if parts.schema.has_terms and not metric.width:
        return z, []
    values = geometry.apply(metric.geometry, metric.output_factor(), z)
    if metric.geometry == LOW_RANK:
        spelled = str if parts.has_text_outputs else int
        return values, _named(parts, map(spelled, range(metric.size)))
    span = parts.schema.spans.get(LANDMARK, slice(None))
    return values[:, span], _named(parts, map(column_name, parts.schema.columns[span]))


def transform_one(own: Components, x: Any) -> dict[Hashable, float]:
    """Map a row to where Euclidean distances are the learned ones."""
    parts = stand_in(own, lambda slow: Table([slow.row(x)]))
    row, document = queries.read_row(parts, x)
    values, names = _transform(parts, row[None], parts is not own)
    found = dict(zip(names, values[0].tolist(), strict=True)) | _place(parts, document)
    return frames.TextKeyed(found) if parts.has_text_outputs else found


def transform_many(own: Components, X: Any) -> Any:
    """Map rows, into the container that they came in."""
    parts = stand_in(own, lambda slow: slow.table(X))
    rows, documents = queries.read_rows(parts, X)
    values, names = _transform(parts, rows, parts is not own)
    if not parts.schema.has_terms:
        return frames.table_like(X, values, names)
    places = [_place(parts, document) for document in documents]
    return frames.sparse_like(X, values, names, places, _named(parts, parts.terms.by_name()))


def output_names(parts: Components) -> list[Hashable]:
    """Return the names of all the outputs, those of every known term included."""
    names = _transform(parts, np.zeros((0, parts.metric.width)), False)[1]
    return names + _named(parts, parts.terms.by_name())


def refuse_terms(parts: Components, what: str) -> None:
    """Refuse something that needs a distance which is linear in the features."""
    if parts.schema.has_terms:
        raise ValueError(
            f"a model with terms has no {what}, since it brings each row's terms to unit "
            "length; use transform_one or feature_importances, or copy the model"
        )


def matrix(parts: Components, standardised: bool = False) -> Floats:
    """Return the matrix, in the features' own units or on standardised ones."""
    refuse_terms(parts, "matrix")
    if LANDMARK in parts.schema:
        raise ValueError(
            "a model with landmarks has no matrix, since its distance is not linear in the "
            "features; use transform_one or export"
        )
    factor = geometry.dense(parts.metric.geometry, parts.metric.factor)
    factor = factor * (1 if standardised else parts.scaler.inverse_scale)
    return factor.T @ factor


def export(parts: Components, compact: bool = False) -> Projection:
    """Return the metric as plain arrays. If `compact`, a diagonal one is one flat array."""
    refuse_terms(parts, "matrix to export, or to use as a prior")
    scaler, metric, names = parts.scaler, parts.metric, features(parts)
    factor = metric.output_factor() * scaler.inverse_scale
    offset = -geometry.apply(metric.geometry, factor, scaler.centre) * parts.options.standardize
    is_flat = compact and metric.geometry == DIAGONAL and not parts.options.landmarks
    factor = factor[0] if is_flat else geometry.dense(metric.geometry, factor)
    if span := parts.schema.spans.get(LANDMARK):
        kernel, own = parts.schema.landmarks, np.delete(np.arange(metric.width), span)
        used = slice(None) if metric.geometry == LOW_RANK else span
        lifting = kernel.filled(kernel.rows)[:, own], kernel.inverse_scale[own]
        factor = factor[used, span] @ kernel.whitening
        return Projection(names, factor, offset[used], kernel.centre[own], (), *lifting)
    constant = tuple(names[j] for j in np.flatnonzero(scaler.is_constant & ~scaler.is_fixed))
    return Projection(names, factor, offset, scaler.centre.copy(), constant)
