"""Questions about the metric: distances, outputs, and what was learned."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, cast

import numpy as np

from .._input import arguments, frames
from .._input.columns import Cells, Column, column_name, is_comparison
from .._input.landmarks import LANDMARK
from .._input.reader import Reader
from .._input.tables import Table
from .._input.values import TEXT
from .._kernels.linalg import TINY
from .._kernels.state import DIAGONAL, LOW_RANK, Floats
from .._metric import geometry
from .._metric import prior as priors
from .._metric.projection import KernelProjection, Projection
from . import categories, columns, lifting, maintenance, queries
from .components import Components
from .importances import importances
from .owner import Owner

_STAND_IN_ROWS = 256  # from which a throwaway takes its columns


class MetricQueries(Owner):
    """The part of the engine that measures and transforms rows."""

    def _stand_in(self, table: Callable[[Reader], Table]) -> Components:
        """Return the components or, before they have columns, a throwaway with those of some rows.

        That lets a new learner answer with its prior, and still be unchanged by questions.
        """
        if self._bound().has_features:
            return self._parts
        parts = Components(type(self._bound().rule), self._bound().options)
        rows = table(queries.reader(parts, parts.options.limit))
        columns.check_first_rows(parts, [rows])
        columns.admit(parts, [rows.cells(i) for i in range(min(len(rows), _STAND_IN_ROWS))])
        return parts

    def distance(self, a: Any, b: Any, offset: Any = 0.0) -> float:
        """Return the ordinary distance between two rows, after taking an offset from the first."""
        with self.lock:
            parts = self._stand_in(lambda slow: Table(slow.rows({"a": a, "b": b})))
            first, document = queries.read_row(parts, a, "a")
            first, (second, other) = first - offset, queries.read_row(parts, b, "b")
            dense = parts.metric.lengths(parts.scaler.offsets(first, second))
            terms = parts.terms.contributions(document, other)
            return math.sqrt(dense**2 + sum(terms.values())) if terms else float(dense)

    def distances(self, A: Any, B: Any) -> tuple[Floats, Any]:
        """Return the distances of corresponding rows, and which pairs have no value in common."""
        with self.lock:
            parts = self._stand_in(lambda slow: slow.table(A, "A"))
            first, documents = queries.read_rows(parts, A, "A")
            second, others = queries.read_rows(parts, B, "B")
            arguments.same_length(A=first, B=second)
            squares = parts.metric.lengths(parts.scaler.offsets(first, second)) ** 2
            for i, pair in enumerate(zip(documents, others, strict=True)):
                squares[i] += sum(parts.terms.contributions(*pair).values())
            are_blank = np.isnan(first + second).all(axis=1) & (not documents)
            return np.sqrt(squares), are_blank

    def distances_from(self, x: Any, X: Any) -> Floats:
        """Return the squared distances of rows from one."""
        with self.lock:
            parts = self._stand_in(lambda slow: slow.table(X, "candidates"))
            rows, documents = queries.read_rows(parts, X, "candidates")
            row, own = queries.read_row(parts, x)
            squares = parts.metric.lengths(parts.scaler.offsets(row, rows)) ** 2
            for i, document in enumerate(documents):
                squares[i] += sum(parts.terms.contributions(own, document).values())
            return squares

    def split_distance(self, a: Any, b: Any) -> dict[Hashable, float]:
        """Return each feature's part in the squared distance between two rows."""
        with self.lock:
            return self.explain(a, [queries.reader(self._bound()).row(b, "b")])[1][0]

    def kinds(self) -> dict[Hashable, str]:
        """Return the kind of each feature that has columns, or was declared."""
        with self.lock:
            schema = self._bound().schema
            found = {name: kind for name, kind in schema.kinds.items() if not is_comparison(name)}
            texts = [cast(Any, name)[0] for name in schema.kinds if is_comparison(name)]
            return found | dict.fromkeys(texts, TEXT) | dict(schema.declared)

    def declared(self) -> Mapping[Hashable, str]:
        """Return the kinds that the user gave."""
        return self._parts.schema.declared

    def held(self, name: Hashable) -> list[Any]:
        """Return the values that a feature has lately held."""
        with self.lock:
            return categories.held(self._parts, name) if name in self._bound().schema else []

    def categories(self) -> Mapping[Hashable, Mapping[str, int]]:
        """Return the categories that have a column."""
        with self.lock:
            return self._bound().schema.categories

    def is_sparse(self) -> bool:
        """Tell whether the absence of some feature means zero."""
        with self.lock:
            return self._bound().schema.is_sparse

    def transform_one(self, x: Any) -> dict[Hashable, float]:
        """Map a row to where Euclidean distances are the learned ones."""
        with self.lock:
            parts = self._stand_in(lambda slow: Table([slow.row(x)]))
            row, document = queries.read_row(parts, x)
            values, names = self._transform(parts, row[None])
            outputs = frames.TextKeyed() if parts.has_text_outputs else {}
            outputs.update(zip(self._named(names), values[0].tolist(), strict=True))
            place = parts.terms.embed(document)
            outputs.update(zip(self._named(place), place.values(), strict=True))
            return outputs

    def transform_many(self, X: Any) -> Any:
        """Map rows, into the container that they came in."""
        with self.lock:
            parts = self._stand_in(lambda slow: slow.table(X))
            rows, documents = queries.read_rows(parts, X)
            values, names = self._transform(parts, rows)
            if not parts.schema.has_terms:
                return frames.table_like(X, values, self._named(names))
            places = [
                dict(zip(self._named(place), place.values(), strict=True))
                for place in map(parts.terms.embed, documents)
            ]
            vocabulary = self._named(parts.terms.by_name())
            return frames.sparse_like(X, values, self._named(names), places, vocabulary)

    def _named(self, names: Iterable[Hashable]) -> list[Hashable]:
        prefix = self._parts.options.output_prefix
        return list(names) if prefix is None else [f"{prefix}{name}" for name in names]

    def output_names(self) -> list[Hashable]:
        """Return the names of all the outputs, those of every known term included."""
        with self.lock:
            parts = self._bound()
            names = self._transform(parts, np.zeros((0, parts.metric.width)))[1]
            return self._named([*names, *parts.terms.by_name()])

    def name_outputs_by_text(self) -> None:
        """Give a low-rank metric's outputs the names that they have in a polars frame."""
        with self.lock:
            if self._bound().metric.geometry == LOW_RANK and not self._parts.has_text_outputs:
                self._change(maintenance.name_outputs_by_text)

    def _transform(self, parts: Components, rows: Floats) -> tuple[Floats, Sequence[Hashable]]:
        scaler, metric, centred = parts.scaler, parts.metric, parts.options.standardize
        if parts is not self._parts and rows.size:
            # A pipeline transforms before it learns, so the first rows must scale themselves.
            centred = centred and not priors.size_of(parts.options.prior)
            maintenance.estimate_scales(parts, rows)
        z = scaler.standardise(rows) + (0 if centred else scaler.centre * scaler.inverse_scale)
        if parts.schema.has_terms and not metric.width:
            return z, []
        names = list(map(column_name, parts.schema.columns))
        outputs = geometry.apply(metric.geometry, metric.output_factor(), z)
        if metric.geometry == LOW_RANK:
            return outputs, [str(j) if parts.has_text_outputs else j for j in range(metric.size)]
        span = parts.schema.spans.get(LANDMARK, slice(None))
        return outputs[:, span], names[span]

    def columns(self) -> list[Column]:
        """Return the columns, in order."""
        with self.lock:
            return list(self._bound().schema.columns)

    def features(self) -> list[Hashable]:
        """Return the names of the columns, and then the terms."""
        with self.lock:
            return [
                *(column_name(c) for c in self.columns() if c[0] != LANDMARK),
                *self._bound().terms.by_name(),
            ]

    def has_features(self) -> bool:
        """Tell whether there are any columns or terms."""
        with self.lock:
            return self._bound().has_features

    def may_get_terms(self) -> bool:
        """Tell whether the rows so far, if any, leave it likely that there will be terms."""
        with self.lock:
            schema = self._bound().schema
            return schema.is_sparse or (schema.absent != "missing" and not schema.columns)

    def refuse_terms(self, what: str) -> None:
        """Refuse something that needs a distance which is linear in the features."""
        with self.lock:
            if self._bound().schema.has_terms:
                raise ValueError(
                    f"a model with terms has no {what}, since it brings each row's terms to unit "
                    "length; use transform_one or feature_importances, or copy the model"
                )

    def matrix(self, standardised: bool = False) -> Floats:
        """Return the matrix, in the features' own units or on standardised ones."""
        with self.lock:
            self.refuse_terms("matrix")
            if LANDMARK in self._parts.schema:
                raise ValueError(
                    "a model with landmarks has no matrix, since its distance is not linear in the "
                    "features; use transform_one or export"
                )
            metric, scale = self._bound().metric, self._bound().scaler.inverse_scale
            factor = geometry.dense(metric.geometry, metric.factor) * (1 if standardised else scale)
            return factor.T @ factor

    def spreads(self) -> Floats:
        """Return each standardised column's deviation."""
        with self.lock:
            return np.sqrt(self._bound().scaler.variances())

    def importances(self) -> dict[Hashable, float]:
        """Return each feature's share in which rows are near."""
        with self.lock:
            return importances(self._bound())

    def export(self, compact: bool = False) -> Projection:
        """Return the metric as plain arrays. If `compact`, a diagonal one is one flat array."""
        with self.lock:
            self.refuse_terms("matrix to export, or to use as a prior")
            options, scaler, metric = self._bound().context[:3]
            factor = metric.output_factor() * scaler.inverse_scale
            offset = -geometry.apply(metric.geometry, factor, scaler.centre) * options.standardize
            is_flat = compact and metric.geometry == DIAGONAL and not options.landmarks
            factor = factor[0] if is_flat else geometry.dense(metric.geometry, factor)
            if LANDMARK in self._parts.schema:
                return self._export_kernel(factor, offset)
            names, is_unscaled = self.features(), scaler.is_constant & ~scaler.is_fixed
            constant = tuple(names[j] for j in np.flatnonzero(is_unscaled))
            return Projection(names, factor, offset, scaler.centre.copy(), constant)

    def _export_kernel(self, factor: Floats, offset: Floats) -> Projection:
        schema = self._parts.schema
        span, kernel = schema.spans[LANDMARK], schema.landmarks
        own = np.delete(np.arange(len(schema.columns)), span)
        outputs = slice(None) if self._parts.metric.geometry == LOW_RANK else span
        return KernelProjection(
            self.features(),
            factor[outputs, span] @ kernel.whitening,
            offset[outputs],
            kernel.centre[own],
            landmarks=np.where(np.isnan(kernel.rows), kernel.centre, kernel.rows)[:, own],
            inverse_scale=kernel.inverse_scale[own],
        )

    def kernel(self) -> bytes | None:
        """Return what tells one learner's landmarks from another's, or None if they are to come."""
        with self.lock:
            schema = self._bound().schema
            return None if lifting.is_waiting(self._parts) else schema.landmarks.whitening.tobytes()

    def explain(self, x: Any, others: Sequence[Cells]) -> tuple[Cells, list[dict[Hashable, float]]]:
        """Return a row as it was read, and each feature's part in its squared distance to others.

        The parts of the columns go by the distance that each feature would make on its own.
        """
        with self.lock:
            parts = self._bound()
            schema, (row, document) = parts.schema, queries.read_row(parts, x)
            z = parts.scaler.offsets(row, np.array([schema.vector(o) for o in others], float))
            alone = parts.metric.parts(z, schema.places)
            if alone.pop(LANDMARK, None) is not None:  # the kernel's own distance is split instead
                squares = (z / parts.scaler.inverse_scale * schema.landmarks.inverse_scale) ** 2
                alone = {name: squares[:, schema.places[name]].sum(axis=1) for name in alone}
            scales = parts.metric.lengths(z) ** 2 / np.maximum(sum(alone.values()), TINY)
            return schema.cells(row) | dict(document), [
                {name: float(squares[i] * scales[i]) for name, squares in alone.items()}
                | parts.terms.contributions(document, schema.terms(other))
                for i, other in enumerate(others)
            ]
