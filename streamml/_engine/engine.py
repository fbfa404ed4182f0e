"""Feeding rows to the compiled loops, one at a time or in blocks."""

import contextlib
import functools
import struct
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from .._encoder import arguments, values
from .._encoder.columns import Cells, Column, Layout
from .._encoder.reader import Reader, TooManyFeaturesError
from .._encoder.tables import Table
from .._kernels.state import ITEM, OBSERVED, TICK_EVERY, Floats
from .._memory.items.items import ItemStore
from .._memory.votes.voters import NeighborSpec
from . import columns, erasing, lifting, maintenance, queries
from .components import Components
from .loops import FEEDBACK, GOAL, KIND, ROLE, WEIGHT
from .owner import Owner

_write_feedback = struct.Struct("4d").pack_into
_BLOCK = 1 << 21  # entries of the factor that one block of constraints may update in all
SAMPLES, CONSTRAINTS = "samples_loop", "constraints_loop"


def new_feedback(count: int, kind: int = 0, weight: Any = 1, role: Any = ITEM) -> Floats:
    """Return what the loops take beside so many rows. Each value is given once, or for each row."""
    feedback = np.empty((count, len(FEEDBACK)))
    feedback[:, KIND], feedback[:, GOAL] = kind, 0
    feedback[:, WEIGHT], feedback[:, ROLE] = weight, role
    return feedback


class Engine(Owner):
    """The one door to a learner's state: it learns, predicts and erases, under its lock."""

    def __init__(self, parts: Components) -> None:
        super().__init__(parts)
        self.feedback = new_feedback(1)  # that of the latest single call, as the loop left it
        self._feedback_bytes = self.feedback.data

    def reader(self) -> Reader:
        """Return a reader for the rows of one learn call. Hold the lock until they are learned."""
        return queries.reader(self.bound(), self._parts.options.limit)

    def learn_sample(self, x: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from one labelled row. Without a `spec`, the window stays as it is set."""
        with self.lock:
            parts = self._parts
            if not parts.is_ready or parts.owed:
                parts = self.settled()
            schema, targets = parts.schema, parts.targets
            ready = (spec is parts.spec or spec is None) and not parts.options.landmarks
            if ready and w.__class__ is float and 1e-12 <= w <= 1e12:
                if targets.kind == "continuous":
                    code = y if isinstance(y, (float, int)) and abs(y) <= LARGEST else None
                else:
                    code = targets.codes.get(y) if y.__hash__ else None
                passing: list[Column] = []
                is_read = code is not None and schema.quick.read(x, passing)
                if is_read and (not passing or schema.must_wait(passing)):
                    _write_feedback(self._feedback_bytes, 0, 0.0, code, w, ITEM)
                    rows, feedback = schema.quick.sample, self.feedback
                    done, due = parts.samples_loop(parts.state, parts.rule_state, rows, feedback, 0)
                    if due:
                        self.change(maintenance.upkeep, due, rows[done:])
                        self._run(SAMPLES, rows, feedback, done)
                    return
            spec = spec or parts.spec
            y = targets.read(y, self._kind(spec))
            self.learn_one({"x": x}, (0, 0.0, arguments.weight(w), ITEM), y, spec)

    def learn_one(self, members: dict[str, Any], told: Any, y: Any = None, spec: Any = None) -> Any:
        """Do `learn_tables` for one row, by its members' names. `told` holds its `FEEDBACK`."""
        with self.lock:
            parts, read = self.settled(), []
            schema, feedback = parts.schema, self.feedback
            _write_feedback(self._feedback_bytes, 0, *told)
            is_ready = told[WEIGHT] and (spec or parts.spec) is parts.spec
            is_ready = is_ready and not parts.options.landmarks
            rows = np.empty((1, len(members), len(schema.columns)))
            for member, x in enumerate(members.values()):
                if not (is_ready and schema.quick.read(x)):
                    read = self.reader().rows(members)
                    if not (is_ready and all(map(schema.fits, read))):
                        return self.learn_tables([Table([r]) for r in read], feedback, [y], spec)
                    rows[0] = [schema.vector(cells) for cells in read]
                    break
                rows[0, member] = schema.quick.row
            if spec:
                feedback[:, GOAL] = self._encoded([y])
            if schema.has_terms and told[KIND] != OBSERVED:
                self._put_terms(read)
            self._run(SAMPLES if spec else CONSTRAINTS, rows, feedback)

    def learn_samples(self, X: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from labelled rows."""
        with self.lock:
            spec, table = spec or self.settled().spec, self.reader().table(X)
            labels = self.read_targets(arguments.sequence(y, len(table), "y"), spec)
            weights = arguments.per_row(arguments.weight, w, len(table), "w")
            self.learn_tables([table], new_feedback(len(table), weight=weights), labels, spec)

    def _encoded(self, labels: Sequence[Any]) -> list[float]:
        """Return what the window stores for at most a tick's worth of targets."""
        if not (self._parts.targets.continuous or self._parts.targets.codes.keys() >= {*labels}):
            self.change(lambda parts: parts.targets.add(labels), rebind=True)
        return list(map(self._parts.targets.encode, labels))

    def _put_terms(self, members: Sequence[Cells]) -> None:
        """Hand the terms of the rows that are about to be learned to the loops."""
        schema, terms = self._parts.schema, self._parts.terms
        if terms.is_due:
            self.change(maintenance.renew_terms)
        documents = [schema.terms(cells) for cells in members]
        entries = sum(map(len, documents)) + len(documents)
        if not terms.has_room(len(documents), entries):
            self.change(lambda parts: parts.terms.make_room(entries), rebind=True)
        terms.put(documents, is_learned=True)

    def read_targets(self, y: Sequence[Any], spec: NeighborSpec, gaps: bool = False) -> list[Any]:
        """Check the targets of a mini-batch. With `gaps`, a missing one becomes None."""
        targets, kind = self.settled().targets, self._kind(spec)

        def read(kind: str, value: Any) -> Any:
            return None if gaps and values.is_gap(value) else targets.read(value, kind)

        labels = arguments.each(functools.partial(read, kind), y, "y")
        if kind == "auto" and any(isinstance(v, (float, np.floating)) and v % 1 for v in labels):
            # These may prove continuous halfway, and then every one must be a number.
            arguments.each(functools.partial(read, "continuous"), labels, "y")
        return labels

    def _kind(self, spec: NeighborSpec) -> str:
        return self._parts.targets.kind if spec.targets == "auto" else spec.targets

    def learn_tables(
        self, tables: list[Table], feedback: Floats, labels: Any = (), spec: Any = None
    ) -> None:
        """Learn from checked rows: labelled samples if there is a `spec`, else constraints."""
        if not feedback[:, WEIGHT].all():
            live = np.flatnonzero(feedback[:, WEIGHT])
            tables, feedback = [table.take(live) for table in tables], feedback[live]
            labels = [labels[i] for i in live.tolist()] if spec else ()
        if len(feedback):
            columns.check_first_rows(self._parts, tables)
            with self.within_limit(tables if len(feedback) > 1 or spec else []):
                self._learn_blocks(tables, feedback, labels, spec)

    @contextlib.contextmanager
    def within_limit(self, tables: Sequence[Table]) -> Iterator[None]:
        """Undo the learning of some rows, should it pass the limit on features.

        Whether it does depends on what becomes a term or falls dormant on the way.
        """
        parts = self.settled()
        widths = {name: width for table in tables for name, width in table.widths().items()}
        added = sum(width for name, width in widths.items() if name not in parts.schema)
        is_tight = added and parts.schema.n_features + added > parts.options.limit[0]
        before = parts.saved() if is_tight else None
        try:
            yield
        except TooManyFeaturesError:
            if before:
                restored = Components(type(parts.rule), parts.options)
                restored.restore(before, {})
                self._parts = restored
            raise

    def _learn_blocks(self, tables: list[Table], feedback: Floats, labels: Any, spec: Any) -> None:
        start = 0
        if spec and spec is not self._parts.spec:
            self.change(maintenance.set_spec, spec, tables[0].cells(0))
        while start < len(feedback):
            parts = self._parts
            is_waiting = lifting.is_waiting(parts)
            # Labels are coded one tick at a time, because a tick may change the codes.
            block = 8 + _BLOCK // (parts.metric.factor.size + 256)
            block = TICK_EVERY - parts.memory.samples_seen % TICK_EVERY if spec else block
            block = 1 if parts.schema.has_terms or is_waiting else block
            stop = min(start + block, len(feedback))
            stop = min(table.first_misfit(parts.schema, start, stop) for table in tables)
            if stop == start:
                self._admit([table.cells(start) for table in tables])
                stop += 1
            rows = np.empty((stop - start, len(tables), parts.metric.width))
            for member, table in enumerate(tables):
                rows[:, member] = table.encode(parts.schema, start, stop)
            if spec:
                feedback[start:stop, GOAL] = self._encoded(labels[start:stop])
            if parts.schema.has_terms and feedback[start, KIND] != OBSERVED:
                self._put_terms([table.cells(start) for table in tables])
            if is_waiting:
                self.change(lifting.keep, rows[0], feedback[start], spec is not None)
            self._run(SAMPLES if spec else CONSTRAINTS, rows, feedback[start:stop])
            if is_waiting and lifting.are_due(parts):
                self._settle_landmarks()
            start = stop

    def _settle_landmarks(self) -> None:
        """Teach new components all that came so far, and take them once they are whole."""
        twin = Engine(lifting.started_again(self._parts))
        schema = twin.bound().schema
        layout = Layout(self._parts.schema.columns, schema.columns)
        for is_sample, members, feedback in self._parts.backlog.entries():
            rows = schema.lifted(layout.rows(members))
            twin._run(SAMPLES if is_sample else CONSTRAINTS, rows[None], feedback[None].copy())  # noqa: SLF001
        self._parts = twin.bound()

    def _admit(self, members: Sequence[Cells]) -> None:
        """Fit the schema to some rows. Categories that only pass need no change of columns."""
        schema = self._parts.schema
        new = [column for cells in members for column in schema.unknown(cells)]
        if not (all(map(schema.is_plain, members)) and schema.must_wait(new)):
            self.change(columns.admit, members)

    def _run(self, name: str, rows: Floats, feedback: Floats, done: int = 0) -> None:
        """Run a loop to the last row, and do the upkeep that it asks for on the way."""
        while done < len(rows):
            if rows.shape[1] - 1 > self._parts.candidates:
                self.change(setattr, "candidates", rows.shape[1] // 2 * 2, rebind=True)
            parts = self.bound()
            state = parts.state if name == SAMPLES else parts.feedback_state
            done, due = getattr(parts, name)(state, parts.rule_state, rows, feedback, done)
            if due:
                self.change(maintenance.upkeep, due, rows[done:])

    def predict_one(self, x: Any, spec: NeighborSpec) -> Any:
        """Return the vote's prediction, or None if the window is empty."""
        with self.lock:
            parts = self._parts
            if spec is not parts.spec or not parts.is_ready:
                parts = self.serving(spec)
                if not len(parts.memory):  # which needs no compile
                    queries.read_query(parts, x)
                    return None
            quick = parts.schema.quick
            row = quick.row if quick.read(x, []) else queries.read_query(parts, x)
            stored = parts.predict(parts.state, row, 0)
            return parts.targets.decode(stored) if stored == stored else None

    def forget(self, x: Any, store: ItemStore | None = None) -> int:
        """Erase a row: see `erasing.erase`."""
        with self.lock:
            with warnings.catch_warnings(action="ignore"):
                cells = queries.reader(self.settled()).row(x)
            return self.change(erasing.erase, cells, store)
