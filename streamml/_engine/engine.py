"""The one door to a learner's state. Models call its methods, and get values back."""

import math
import warnings
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .._index.items import ItemStore
from .._index.search import Items, Wanted
from .._input import frames
from .._input.columns import Cells
from .._input.tables import Table
from .._kernels.state import UNLABELLED, Floats, Ints
from .._memory.query import EVERY_ROW
from .._rules.base import Context
from .._vote.base import NeighborSpec
from .._vote.class_vote import ClassVote
from .._vote.number_vote import NumberVote
from . import erasing, maintenance, merging, novelty, queries, status
from .components import Components
from .feedback import FeedbackFeed
from .metric_queries import MetricQueries
from .novelty import Remoteness
from .queries import Sample
from .status import Status


class Engine(FeedbackFeed, MetricQueries):
    """Learns, and answers questions about the metric and the window. Each method takes the lock."""

    # The window

    def _serving(self, spec: NeighborSpec) -> Components:
        """Return components whose window is searched as `spec` says.

        If it was filled under other settings, that is a twin, as a question must discard nothing.
        """
        parts = self._bound()
        if parts.spec == spec or not len(parts.memory):
            return parts
        key = spec, parts.metric.version, parts.memory.samples_seen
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
            quick = parts.schema.quick
            stored = parts.predict(
                parts.state, quick.row if quick.read(x, []) else queries.ask(parts, x), 0
            )
            return parts.targets.decode(stored) if stored == stored else None

    def predict_many(self, X: Any, spec: NeighborSpec) -> list[Any]:
        """Do `predict_one` for each row."""
        with self.lock:
            parts = self._serving(spec)
            found = queries.predict_each(parts, X, 0)[0].tolist()
            return [parts.targets.decode(stored) if stored == stored else None for stored in found]

    def probabilities_one(self, x: Any, spec: NeighborSpec) -> dict[Any, float]:
        """Return each known class's probability."""
        with self.lock:
            parts = self._parts
            if spec is not parts.spec or not parts.is_ready:
                parts = self._serving(spec)
            quick, labels = parts.schema.quick, parts.targets.labels
            stored = parts.predict(
                parts.state, quick.row if quick.read(x, []) else queries.ask(parts, x), 0
            )
            if stored != stored or None in parts.targets.codes:
                return dict(
                    zip(self.classes(), self.probabilities_many([x], spec)[0].tolist(), strict=True)
                )
            return dict(zip(labels, parts.probabilities))  # noqa: B905 - they have one to spare

    def probabilities_many(self, X: Any, spec: NeighborSpec) -> Any:
        """Return a table of those probabilities, with a column for each class."""
        with self.lock:
            parts = self._serving(spec)
            found, probabilities = queries.predict_each(
                parts, X, len(labels := parts.targets.labels)
            )
            probabilities[np.isnan(found)] = 1 / max(len(labels), 1)
            if None in labels:  # which a detector stores for a row without a target
                probabilities = np.delete(probabilities, labels.index(None), axis=1) + 1e-300
                probabilities = probabilities / probabilities.sum(axis=1, keepdims=True)
                labels = self.classes()
            return frames.table_like(X, probabilities, labels)

    def interval(self, x: Any, spec: NeighborSpec, confidence: float) -> tuple[float, float]:
        """Return the bounds within which a row's continuous target should lie."""
        with self.lock:
            parts = self._serving(spec)
            prediction = parts.predict(parts.state, queries.ask(parts, x), 0)
            if prediction != prediction or not isinstance(parts.vote, NumberVote):
                return -math.inf, math.inf
            spread = max(parts.vote.spread, 1e-100)
            low, high = parts.vote.interval(prediction, confidence)
            return prediction + low * spread, prediction + high * spread

    def voters(self, x: Any, spec: NeighborSpec, count: int | None = None) -> list[Sample]:
        """Return the samples that a prediction rests on, or the `count` nearest; nearest first."""
        with self.lock:
            parts = self._serving(spec)
            row = queries.ask(parts, x)
            slots, shares = queries.votes(parts, row)
            if count is not None:
                by_slot = dict(zip(slots.tolist(), shares.tolist(), strict=True))
                slots = queries.nearest(parts, row, count, 0)
                shares = np.array([by_slot.get(slot, 0.0) for slot in slots.tolist()])
            return queries.samples(parts, row, slots, shares)

    def additive_part(self, x: Any, spec: NeighborSpec) -> tuple[float, float, float] | None:
        """Return a prediction's probability by the additive model, without it, and in all."""
        with self.lock:
            parts = self._serving(spec)
            code, vote = parts.predict(parts.state, queries.ask(parts, x), 0), parts.vote
            if code != code or not isinstance(vote, ClassVote) or not len(vote.additive.biases):
                return None
            without = vote.without_additive(parts.memory.class_counts > 0)
            each = vote.additive.probabilities, without, vote.probabilities
            return each[0][int(code)], each[1][int(code)], each[2][int(code)]

    def nearest(self, x: Any, count: int) -> list[Sample]:
        """Return any number of the nearest samples, without shares."""
        with self.lock:
            parts = self._bound()
            slots = queries.nearest(parts, row := queries.ask(parts, x), count, EVERY_ROW)
            return queries.samples(parts, row, slots, np.zeros(len(slots)))

    def remoteness(self, x: Any, spec: NeighborSpec, count: int | None) -> Remoteness:
        """Return how far a row lies from so many of the nearest samples; None lets it choose."""
        with self.lock:
            return novelty.remoteness(self._serving(spec), x, count)

    def surroundings(self, x: Any, spec: NeighborSpec, count: int | None) -> list[Sample]:
        """Return those samples, with equal shares."""
        with self.lock:
            parts = self._serving(spec)
            row, count = novelty.neighbours(parts, x, count)
            slots = queries.nearest(parts, row, count, EVERY_ROW)
            return queries.samples(parts, row, slots, np.full(len(slots), 1 / max(len(slots), 1)))

    def classes(self) -> list[Hashable]:
        """Return the known classes."""
        with self.lock:
            return [label for label in self._bound().targets.labels if label is not None]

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
            return self._bound().memory.samples_seen

    def forget(self, x: Any, store: ItemStore | None = None) -> list[int]:
        """Erase a row, and return the stamps of the samples that were it. See `erasing.erase`."""
        with self.lock:
            stamps: list[int] = []
            with warnings.catch_warnings(action="ignore"):
                cells = queries.reader(self._settled()).row(x)
            self._change(erasing.erase, cells, stamps, store)
            return stamps

    # What it has learned

    def status(self) -> Status:
        """Return the counters and recent scores."""
        with self.lock:
            return status.report(self._bound())

    def history(self) -> tuple[Ints, Floats]:
        """Return the memory's history up to now, and the tallies of the given probabilities."""
        with self.lock:
            parts, now = self._bound(), self.status()
            latest = [now.samples_seen, now.span, now.samples_stored, now.samples_aside]
            return np.vstack([parts.monitor.spans, latest]), np.array(
                getattr(parts.vote, "bins", np.zeros((0, 3)))
            )

    def ask_rule(self, question: Callable[[Any, Context], Any]) -> Any:
        """Return `question(update rule, its context)`, which must change nothing."""
        with self.lock:
            return question(self._bound().rule, self._bound().context)

    # Rows that a model stores for itself

    def read_queries(self, X: Any, is_single: bool = False) -> tuple[Floats, list[Cells]]:
        """Return the columns and the sparse cells of a mini-batch, or of a single row as one."""
        with self.lock:
            schema, slow = self._bound().schema, queries.reader(self._parts)
            if is_single and schema.quick.read(X):
                return schema.quick.row[None].copy(), []
            table = Table([slow.row(X)]) if is_single else slow.table(X)
            return table.encode(schema), table.sparse_cells(schema)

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

    def _items(self, store: ItemStore) -> Items:
        parts, count = self._bound(), store.count
        store.align(parts.schema)
        held = store.rows[:count], store.stamps[:count], store.sparse_cells
        return Items(*held, parts.scaler, parts.metric, parts.terms)

    def search(
        self, store: ItemStore, rows: Floats, sparse_cells: list[Cells], wanted: Wanted
    ) -> list[tuple[Ints, Floats]]:
        """Return the slots of each query's nearest items, and their distances."""
        with self.lock:
            items = self._items(store)
            if items.scaler.is_shared.any() and np.isnan(rows).all(axis=1).any():
                warnings.warn(
                    "a query's embedding is missing, so its hits mean nothing", stacklevel=6
                )
            return list(store.search.nearest(items, rows, sparse_cells, wanted))

    def refresh(self, store: ItemStore) -> None:
        """Do the work that the next searches would owe."""
        with self.lock:
            items = self._items(store)
            store.search.refresh(items, in_full=True)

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
