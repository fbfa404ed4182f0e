"""The one door to a learner's state. Models call its methods, and get values back."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._input import arguments, frames
from .._input.columns import Cells, Column, column_name
from .._input.reader import Reader
from .._input.tables import Table
from .._kernels.state import DIAGONAL, LOW_RANK, UNLABELLED, Floats, Ints
from .._memory.item_search import Items, Wanted
from .._memory.items import ItemStore
from .._metric import geometry
from .._metric import prior as priors
from .._metric.projection import Projection
from .._prediction.votes import NeighborSpec, NumberVote
from .._rules.base import Context
from . import columns, maintenance, merging, novelty, queries, status
from .components import Components
from .feed import Feed
from .queries import Sample
from .status import Status

_STAND_IN_ROWS = 256  # from which a throwaway takes its columns


class Engine(Feed):
    """Learns, as a `Feed`, and answers questions. Each method takes the lock."""

    # The window

    def _serving(self, spec: NeighborSpec) -> Components:
        """Return components whose window is searched as `spec` says.

        If it was filled under other settings, that is a twin, as a question must discard nothing.
        """
        parts = self._bound()
        if parts.spec == spec or not len(parts.memory):
            return parts
        key = spec, parts.metric.version, parts.memory.samples
        if self._twin is None or self._twin[0] != key:
            twin = parts.copy()
            twin.schema = parts.schema  # which remembers the last row that it read
            twin.memory.detach()
            maintenance.set_spec(twin, spec)
            twin.bind()
            self._twin = key, twin
        return self._twin[1]

    def predict_one(self, x: Any, spec: NeighborSpec) -> Any:
        """Return the vote's prediction, or None if the window is empty."""
        with self.lock:
            parts = self._parts
            if spec is not parts.spec or not parts.is_ready:
                parts = self._serving(spec)
            stored = parts.predict(parts.state, queries.ask(parts, x))
            return parts.targets.decode(stored) if stored == stored else None

    def predict_many(self, X: Any, spec: NeighborSpec) -> list[Any]:
        """Do `predict_one` for each row."""
        with self.lock:
            parts = self._serving(spec)
            found = [parts.predict(parts.state, row) for row in queries.ask_each(parts, X)]
            return [parts.targets.decode(stored) if stored == stored else None for stored in found]

    def chances_one(self, x: Any, spec: NeighborSpec) -> dict[Any, float]:
        """Return each known class's chance."""
        with self.lock:
            parts = self._serving(spec)
            chances = queries.chances(parts, queries.ask(parts, x)).tolist()
            return dict(zip(parts.targets.labels, chances, strict=True))

    def chances_many(self, X: Any, spec: NeighborSpec) -> Any:
        """Return a table of those chances, with a column for each class."""
        with self.lock:
            parts = self._serving(spec)
            found = [queries.chances(parts, row).copy() for row in queries.ask_each(parts, X)]
            labels = parts.targets.labels
            return frames.table_like(X, np.reshape(found, (len(found), len(labels))), labels)

    def interval(self, x: Any, spec: NeighborSpec, confidence: float) -> tuple[float, float]:
        """Return the bounds within which a row's continuous target should lie."""
        with self.lock:
            parts = self._serving(spec)
            prediction = parts.predict(parts.state, queries.ask(parts, x))
            if prediction != prediction or not isinstance(parts.vote, NumberVote):
                return -math.inf, math.inf
            spread = max(float(parts.state.arrays.scratch.meta["spread"][0]), 1e-100)
            low, high = parts.vote.interval(confidence)
            return prediction + low * spread, prediction + high * spread

    def voters(self, x: Any, spec: NeighborSpec, count: int | None = None) -> list[Sample]:
        """Return the samples that a prediction rests on, or the `count` nearest; nearest first."""
        with self.lock:
            parts = self._serving(spec)
            row = queries.ask(parts, x)
            slots, shares = queries.votes(parts, row)
            if count is not None:
                by_slot = dict(zip(slots.tolist(), shares.tolist(), strict=True))
                slots = queries.nearest(parts, row, count)
                shares = np.array([by_slot.get(slot, 0.0) for slot in slots.tolist()])
            return queries.samples(parts, row, slots, shares)

    def nearest(self, x: Any, count: int) -> list[Sample]:
        """Return any number of the nearest samples, without shares."""
        with self.lock:
            parts = self._bound()
            slots = queries.nearest(parts, row := queries.ask(parts, x), count)
            return queries.samples(parts, row, slots, np.zeros(len(slots)))

    def remoteness(self, x: Any, spec: NeighborSpec) -> tuple[float, bool]:
        """Return how far a row lies from the nearest samples, and if it has something new."""
        with self.lock:
            return novelty.remoteness(self._serving(spec), x)

    def explain(self, x: Any, others: Sequence[Cells]) -> tuple[Cells, list[dict[Hashable, float]]]:
        """Return a row as it was read, and each feature's part in its distance to others."""
        with self.lock:
            parts = self._bound()
            schema, (row, document) = parts.schema, queries.read_row(parts, x)
            z = parts.scaler.offsets(row, np.array([schema.vector(o) for o in others], float))
            return schema.cells(row) | dict(document), [
                schema.by_feature(dense) | parts.terms.contributions(document, schema.terms(other))
                for dense, other in zip(parts.metric.contributions(z), others, strict=True)
            ]

    def classes(self) -> list[Hashable]:
        """Return the known classes."""
        with self.lock:
            return list(self._bound().targets.labels)

    def stored_targets(self) -> set[Any]:
        """Return the targets that are in the window."""
        with self.lock:
            memory = self._bound().memory
            stored = memory.targets[: len(memory)][memory.weights[: len(memory)] > UNLABELLED]
            return set(map(self._bound().targets.decode, stored))

    def stored_stamps(self) -> set[int]:
        """Return the stamps of the samples that are stored or set aside."""
        with self.lock:
            return set(self._bound().stamps().tolist())

    def samples_seen(self) -> int:
        """Return the number of labelled samples learned."""
        with self.lock:
            return self._bound().memory.samples

    # The metric

    def _stand_in(self, table: Callable[[Reader], Table]) -> Components:
        """Return the components or, before they have columns, a throwaway with those of some rows.

        That lets a new learner answer with its prior, and still be unchanged by questions.
        """
        if self._bound().has_features:
            return self._parts
        parts = Components(type(self._bound().rule), self._bound().options)
        rows = table(Reader(parts.schema, *parts.options.limit))
        columns.check_first_rows(parts, [rows])
        columns.admit(parts, [rows.cells(i) for i in range(min(len(rows), _STAND_IN_ROWS))])
        return parts

    def distance(self, a: Any, b: Any) -> float:
        """Return the ordinary distance between two rows."""
        with self.lock:
            parts = self._stand_in(lambda slow: Table([slow.row(a, "a"), slow.row(b, "b")]))
            first, document = queries.read_row(parts, a, "a")
            first, (second, other) = first.copy(), queries.read_row(parts, b, "b")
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

    def split_distance(self, a: Any, b: Any) -> dict[Hashable, float]:
        """Return each feature's part in the squared distance between two rows."""
        with self.lock:
            return self.explain(a, [queries.query_reader(self._bound()).row(b, "b")])[1][0]

    def kinds(self) -> dict[Hashable, bool]:
        """Return whether each numeric or nominal feature is nominal. Do not change the result."""
        with self.lock:
            return self._bound().schema.nominal

    def transform_one(self, x: Any) -> dict[Hashable, float]:
        """Map a row to where Euclidean distances are the learned ones."""
        with self.lock:
            parts = self._stand_in(lambda slow: Table([slow.row(x)]))
            row, document = queries.read_row(parts, x)
            values, names = self._transform(parts, row[None])
            return dict(zip(names, values[0].tolist(), strict=True)) | parts.terms.embed(document)

    def transform_many(self, X: Any) -> Any:
        """Map rows, into the container that they came in."""
        with self.lock:
            parts = self._stand_in(lambda slow: slow.table(X))
            rows, documents = queries.read_rows(parts, X)
            values, names = self._transform(parts, rows)
            if not parts.schema.has_terms:
                return frames.table_like(X, values, names)
            places = list(map(parts.terms.embed, documents))
            return frames.sparse_like(X, values, names, places, list(parts.terms.by_name()))

    def _transform(self, parts: Components, rows: Floats) -> tuple[Floats, Sequence[Hashable]]:
        scaler, metric, centred = parts.scaler, parts.metric, parts.options.standardize
        if parts is not self._parts and rows.size:
            # A pipeline transforms before it learns, so the first rows must scale themselves.
            centred = centred and not priors.size_of(parts.options.prior)
            maintenance.estimate_scales(parts, rows)
        z = scaler.standardise(rows) + (0 if centred else scaler.centre * scaler.inverse_scale)
        if parts.schema.has_terms and not metric.width:
            return z, []
        is_reduced = metric.geometry == LOW_RANK
        names = range(metric.size) if is_reduced else list(map(column_name, parts.schema.columns))
        return geometry.apply(metric.geometry, metric.output_factor(), z), names

    def columns(self) -> list[Column]:
        """Return the columns, in order."""
        with self.lock:
            return list(self._bound().schema.columns)

    def features(self) -> list[Hashable]:
        """Return the names of the columns, and then the terms."""
        with self.lock:
            return [*map(column_name, self.columns()), *self._bound().terms.by_name()]

    def has_features(self) -> bool:
        """Tell whether there are any columns or terms."""
        with self.lock:
            return self._bound().has_features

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
            metric, scale = self._bound().metric, self._bound().scaler.inverse_scale
            factor = geometry.dense(metric.geometry, metric.factor) * (1 if standardised else scale)
            return factor.T @ factor

    def importances(self) -> dict[Hashable, float]:
        """Return each feature's share of the squared distance that all their spreads make."""
        with self.lock:
            parts = self._bound()
            shares = np.zeros(parts.metric.width)
            if parts.metric.width:
                shares = (parts.metric.factor**2).sum(axis=0) * parts.scaler.variances()
            weights = parts.terms.by_name()
            found = parts.schema.by_feature(shares if shares.any() or weights else shares + 1)
            unit = parts.terms.gain / sum(weight**2 for weight in weights.values() or [1])
            found |= {name: unit * weight**2 for name, weight in weights.items()}
            total = sum(found.values())
            return {name: share / total for name, share in found.items()}

    def export(self, compact: bool = False) -> Projection:
        """Return the metric as plain arrays. If `compact`, a diagonal one is one flat array."""
        with self.lock:
            self.refuse_terms("matrix to export, or to use as a prior")
            options, scaler, metric = self._bound().context[:3]
            factor = metric.output_factor() * scaler.inverse_scale
            offset = -geometry.apply(metric.geometry, factor, scaler.centre) * options.standardize
            is_flat = compact and metric.geometry == DIAGONAL
            factor = factor[0] if is_flat else geometry.dense(metric.geometry, factor)
            names, is_unscaled = self.features(), scaler.is_constant & ~scaler.is_fixed
            constant = tuple(names[j] for j in np.flatnonzero(is_unscaled))
            return Projection(names, factor, offset, scaler.centre.copy(), constant)

    def status(self) -> Status:
        """Return the counters and recent scores."""
        with self.lock:
            return status.report(self._bound())

    def history(self) -> tuple[Ints, Floats]:
        """Return the memory's history, and the tallies of the chances that were given."""
        with self.lock:
            return self._bound().monitor.spans.copy(), self._bound().vote.bins.copy()

    def ask_rule(self, question: Callable[[Any, Context], Any]) -> Any:
        """Return `question(update rule, its context)`, which must change nothing."""
        with self.lock:
            return question(self._bound().rule, self._bound().context)

    # Rows that a model stores for itself

    def read_queries(self, X: Any, is_single: bool = False) -> tuple[Floats, list[Cells]]:
        """Return the columns and the leftovers of a mini-batch, or of a single row as one."""
        with self.lock:
            schema, slow = self._bound().schema, queries.query_reader(self._parts)
            if is_single and not schema.has_terms and schema.quick.read(X):
                return schema.quick.row[None].copy(), []
            table = Table([slow.row(X)]) if is_single else slow.table(X)
            slow.warn_of_misfit(rows := table.encode(schema))
            return rows, table.leftovers(schema)

    def encode_many(self, X: Any, standardised: bool = False) -> Floats:
        """Return the columns of rows."""
        with self.lock:
            rows = queries.read_rows(self._bound(), X)[0]
            return self._bound().scaler.standardise(rows) if standardised else rows

    def decode(self, row: Floats) -> Cells:
        """Return the features of a row, which may be from before the latest columns came."""
        with self.lock:
            missing = np.full(self._bound().metric.width - len(row), np.nan)
            return self._bound().schema.cells(np.r_[row, missing])

    def align(self, store: ItemStore, is_restored: bool = False) -> None:
        """Bring an index's items in line with the columns. A signal's handler may do so too."""
        with self.lock:
            schema = (self._before or self._parts).schema
            if is_restored:
                store.name_columns(schema)
            store.align(schema)

    def search(
        self, store: ItemStore, rows: Floats, leftovers: list[Cells], wanted: Wanted
    ) -> list[tuple[Ints, Floats]]:
        """Return the slots of each query's nearest items, and their distances."""
        with self.lock:
            parts, count = self._bound(), store.count
            store.align(parts.schema)
            held = store.rows[:count], store.stamps[:count], store.leftovers
            items = Items(*held, parts.scaler, parts.metric, parts.terms)
            return list(store.search.nearest(items, rows, leftovers, wanted))

    # Copies that are merged

    def rows_seen(self) -> int:
        """Return the number of rows observed, in any role."""
        with self.lock:
            return self._bound().scaler.rows_seen

    def drop_rows(self) -> None:
        """Forget every stored row, and keep what was learned from them."""
        with self.lock:
            self._change(maintenance.drop_rows)

    def become_mean_of(self, sources: Sequence["Engine"], shares: Floats) -> None:
        """Take the weighted mean of some engines, which no one else may be using."""
        with self.lock:
            parts = [source._parts for source in sources]  # noqa: SLF001
            self._change(merging.combine, parts, shares)

    def recount(self, rows: int) -> None:
        """Correct the number of rows seen, after merging copies that had some in common."""
        with self.lock:
            self._change(merging.recount, rows)
