"""The one door to a learner's state. Models call its methods, and get values back."""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._input import frames
from .._input.reader import Reader, Table
from .._input.schema import Cells, Column, column_name
from .._kernels.state import LOW_RANK, Floats, Ints
from .._memory.items import ItemStore
from .._metric import geometry
from .._metric import prior as priors
from .._metric.projection import Projection
from .._prediction.votes import NeighborSpec, NumberVote
from .._rules.base import Context
from . import columns, maintenance, merging, queries, status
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
            stored = parts.predict(parts.state, queries.read_row(parts, x))
            return parts.targets.decode(stored) if stored == stored else None

    def predict_many(self, X: Any, spec: NeighborSpec) -> list[Any]:
        """Do `predict_one` for each row."""
        with self.lock:
            parts = self._serving(spec)
            found = [parts.predict(parts.state, row) for row in queries.read_rows(parts, X)]
            return [parts.targets.decode(stored) if stored == stored else None for stored in found]

    def chances_one(self, x: Any, spec: NeighborSpec) -> dict[Any, float]:
        """Return each known class's chance."""
        with self.lock:
            parts = self._serving(spec)
            chances = queries.chances(parts, queries.read_row(parts, x)).tolist()
            return dict(zip(parts.targets.labels, chances, strict=True))

    def chances_many(self, X: Any, spec: NeighborSpec) -> Any:
        """Return a table of those chances, with a column for each class."""
        with self.lock:
            parts = self._serving(spec)
            rows, labels = queries.read_rows(parts, X), parts.targets.labels
            chances = np.empty((len(rows), len(labels)))
            for out, row in zip(chances, rows, strict=True):
                out[:] = queries.chances(parts, row)
            return frames.table_like(X, chances, labels)

    def interval(self, x: Any, spec: NeighborSpec, confidence: float) -> tuple[float, float]:
        """Return the bounds within which a row's continuous target should lie."""
        with self.lock:
            parts = self._serving(spec)
            prediction = parts.predict(parts.state, queries.read_row(parts, x))
            if prediction != prediction or not isinstance(parts.vote, NumberVote):
                return -math.inf, math.inf
            spread = max(float(parts.state.arrays.scratch.meta["spread"][0]), 1e-100)
            low, high = parts.vote.interval(confidence)
            return prediction + low * spread, prediction + high * spread

    def voters(self, x: Any, spec: NeighborSpec, count: int | None = None) -> list[Sample]:
        """Return the samples that a prediction rests on, or the `count` nearest; nearest first."""
        with self.lock:
            parts = self._serving(spec)
            row = queries.read_row(parts, x)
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
            slots = queries.nearest(parts, row := queries.read_row(parts, x), count)
            return queries.samples(parts, row, slots, np.zeros(len(slots)))

    def explain(self, x: Any, others: Sequence[Cells]) -> tuple[Cells, list[dict[Hashable, float]]]:
        """Return a row as it was read, and each feature's part in its distance to others."""
        with self.lock:
            parts = self._bound()
            schema, row = parts.schema, queries.read_row(parts, x)
            z = parts.scaler.offsets(row, np.array([schema.vector(o) for o in others], float))
            return schema.cells(row), list(map(schema.by_feature, parts.metric.contributions(z)))

    def classes(self) -> list[Hashable]:
        """Return the known classes."""
        with self.lock:
            return list(self._bound().targets.labels)

    def stored_targets(self) -> set[Any]:
        """Return the targets that are in the window."""
        with self.lock:
            memory = self._bound().memory
            return set(map(self._bound().targets.decode, memory.targets[: len(memory)]))

    def stored_stamps(self) -> set[int]:
        """Return the stamps of the samples that are stored or set aside."""
        with self.lock:
            memory, aside = self._bound().memory, self._bound().concepts.aside
            return set(
                np.concatenate([memory.stamps[: len(memory)], *(c.stamps for c in aside)]).tolist()
            )

    def samples_seen(self) -> int:
        """Return the number of labelled samples learned."""
        with self.lock:
            return self._bound().memory.samples

    # The metric

    def _stand_in(self, table: Callable[[Reader], Table]) -> Components:
        """Return the components or, before they have columns, a throwaway with those of some rows.

        That lets a new learner answer with its prior, and still be unchanged by questions.
        """
        if self._bound().schema.columns:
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
            first = queries.read_row(parts, a, "a").copy()
            return float(
                parts.metric.lengths(parts.scaler.offsets(first, queries.read_row(parts, b, "b")))
            )

    def transform_one(self, x: Any) -> dict[Hashable, float]:
        """Map a row to where Euclidean distances are the learned ones."""
        with self.lock:
            parts = self._stand_in(lambda slow: Table([slow.row(x)]))
            values, names = self._transform(parts, queries.read_row(parts, x)[None])
            return dict(zip(names, values[0].tolist(), strict=True))

    def transform_many(self, X: Any) -> Any:
        """Map rows, into the container that they came in."""
        with self.lock:
            parts = self._stand_in(lambda slow: slow.table(X))
            return frames.table_like(X, *self._transform(parts, queries.read_rows(parts, X)))

    def _transform(self, parts: Components, rows: Floats) -> tuple[Floats, Sequence[Hashable]]:
        scaler, metric, centred = parts.scaler, parts.metric, parts.options.standardize
        if parts is not self._parts and rows.size:
            # A pipeline transforms before it learns, so the first rows must scale themselves.
            centred = centred and not priors.size_of(parts.options.prior)
            maintenance.estimate_scales(parts, rows)
        z = scaler.standardise(rows) + (0 if centred else scaler.centre * scaler.inverse_scale)
        is_reduced = metric.geometry == LOW_RANK
        names = range(metric.size) if is_reduced else list(map(column_name, parts.schema.columns))
        return geometry.apply(metric.geometry, metric.output_factor(), z), names

    def columns(self) -> list[Column]:
        """Return the columns, in order."""
        with self.lock:
            return list(self._bound().schema.columns)

    def matrix(self, standardised: bool = False) -> Floats:
        """Return the matrix, in the features' own units or on standardised ones."""
        with self.lock:
            metric, scale = self._bound().metric, self._bound().scaler.inverse_scale
            factor = geometry.dense(metric.geometry, metric.factor) * (1 if standardised else scale)
            return factor.T @ factor

    def importances(self) -> dict[Hashable, float]:
        """Return each feature's share of the squared distance that all their spreads make."""
        with self.lock:
            shares = (self._bound().metric.factor ** 2).sum(
                axis=0
            ) * self._bound().scaler.variances()
            shares = shares if shares.any() else np.ones(len(shares))
            return self._bound().schema.by_feature(shares / shares.sum())

    def export(self) -> Projection:
        """Return the metric as plain arrays."""
        with self.lock:
            options, scaler, metric = self._bound().context[:3]
            factor = geometry.dense(metric.geometry, metric.output_factor()) * scaler.inverse_scale
            offset = -(factor @ scaler.centre) * options.standardize
            names = list(map(column_name, self.columns()))
            return Projection(names, factor, offset, scaler.centre.copy())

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

    def encode_one(self, x: Any) -> Floats:
        """Return a row's columns."""
        with self.lock:
            return queries.read_row(self._bound(), x).copy()

    def encode_many(self, X: Any, standardised: bool = False) -> Floats:
        """Return the columns of rows."""
        with self.lock:
            rows = queries.read_rows(self._bound(), X)
            return self._bound().scaler.standardise(rows) if standardised else rows

    def decode(self, row: Floats) -> Cells:
        """Return the features of a row, which may be from before the latest columns came."""
        with self.lock:
            missing = np.full(self._bound().metric.width - len(row), np.nan)
            return self._bound().schema.cells(np.r_[row, missing])

    def search(self, items: ItemStore, rows: Floats, k: int) -> list[tuple[Ints, Floats]]:
        """Return the slots of each query's nearest items, and their distances."""
        with self.lock:
            parts = self._bound()
            items.align(parts.schema.columns)
            return items.search(parts.state, parts.scaler, parts.metric, rows, k)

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
