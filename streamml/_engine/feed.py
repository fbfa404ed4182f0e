"""Feeding checked rows to the compiled loops, one at a time or in blocks."""

import contextlib
import functools
import struct
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from .._base.checks import LARGEST
from .._base.options import Options
from .._index.items import ItemStore
from .._input import arguments, values
from .._input.columns import Cells, Column
from .._input.reader import Reader, TooManyFeaturesError
from .._input.tables import Table
from .._kernels.state import ITEM, OBSERVED, UNLABELLED, Floats
from .._rules.base import UpdateRule
from .._vote.base import NeighborSpec
from . import columns, items, lifting, maintenance, queries
from .components import Components
from .loops import FEEDBACK, GOAL, KIND, ROLE, WEIGHT
from .owner import Owner

write_feedback = struct.Struct("4d").pack_into
_BLOCK = 1 << 21  # entries of the factor that one block of constraints may update in all
SAMPLES, CONSTRAINTS = "samples_loop", "constraints_loop"
_NO_ROWS = np.zeros((0, 0, 0))


def new_feedback(
    count: int, kind: Any = 0, goal: Any = 0, weight: Any = 1, role: Any = ITEM
) -> Floats:
    """Return what the loops take beside so many rows. Each value is given once, or for each row."""
    feedback = np.empty((count, len(FEEDBACK)))
    feedback[:, KIND], feedback[:, GOAL] = kind, goal
    feedback[:, WEIGHT], feedback[:, ROLE] = weight, role
    return feedback


class Feed(Owner):
    """The half of the engine that learns."""

    def __init__(self, rule: type[UpdateRule], options: Options) -> None:
        super().__init__(rule, options)
        self._feedback = new_feedback(1)  # that of a single call
        self._feedback_bytes = self._feedback.data

    def reader(self) -> Reader:
        """Return a reader for the rows of one learn call. Hold the lock until they are learned."""
        return queries.reader(self._bound(), self._parts.options.limit)

    def _settled(self) -> Components:
        """Return the components, after any work that an exception left undone."""
        if due := self._bound().owed:
            self._upkeep(due, _NO_ROWS)
        return self._parts

    def learn_sample(self, x: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from one labelled row. Without a `spec`, the window stays as it is set."""
        with self.lock:
            parts = self._parts
            if not parts.is_ready or parts.owed:
                parts = self._settled()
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
                    write_feedback(self._feedback_bytes, 0, 0.0, code, w, ITEM)
                    rows, feedback = schema.quick.sample, self._feedback
                    done, due = parts.samples_loop(parts.state, parts.rule_state, rows, feedback, 0)
                    if due:
                        self._upkeep(due, rows[done:])
                        self._run(SAMPLES, rows, feedback, done)
                    return
            cells, spec = self.reader().row(x), spec or parts.spec
            y, weight = targets.read(y, self._kind(spec)), arguments.weight(w)
            if ready and weight and schema.fits(cells):
                write_feedback(self._feedback_bytes, 0, 0.0, *self._encoded([y]), weight, ITEM)
                self._put_terms([cells])
                self._run(SAMPLES, np.array([[schema.vector(cells)]], float), self._feedback)
            else:
                self.learn_tables([Table([cells])], new_feedback(1, weight=weight), [y], spec)

    def store_row(self, x: Any, spec: NeighborSpec) -> None:
        """Store a row that has no target. It informs the scales, and is never mined."""
        with self.lock:
            parts = self._settled()
            schema, is_ready = parts.schema, spec is parts.spec and not parts.options.landmarks
            if is_ready and schema.quick.read(x):
                write_feedback(
                    self._feedback_bytes, 0, 0.0, *self._encoded([None]), UNLABELLED, ITEM
                )
                return self._run(SAMPLES, schema.quick.sample, self._feedback)
            feedback = new_feedback(1, weight=UNLABELLED)
            self.learn_tables([Table([self.reader().row(x)])], feedback, [None], spec)

    def observe_row(self, x: Any) -> None:
        """Give a row its columns, and let it inform the scales."""
        with self.lock:
            self.learn_tables([Table([self.reader().row(x)])], new_feedback(1, OBSERVED))

    def learn_samples(self, X: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from labelled rows."""
        with self.lock:
            spec, table = spec or self._settled().spec, self.reader().table(X)
            labels = self.read_targets(arguments.sequence(y, len(table), "y"), spec)
            weights = arguments.per_row(arguments.weight, w, len(table), "w")
            self.learn_tables([table], new_feedback(len(table), weight=weights), labels, spec)

    def _encoded(self, labels: Sequence[Any]) -> list[float]:
        """Return what the window stores for at most a tick's worth of targets."""
        if not self._parts.targets.knows(labels):
            self._change(maintenance.add_classes, labels)
        return list(map(self._parts.targets.encode, labels))

    def _put_terms(self, members: Sequence[Cells]) -> None:
        """Hand the terms of the rows that are about to be learned to the loops."""
        schema = self._parts.schema
        if schema.has_terms:
            if self._parts.terms.is_due:
                self._change(maintenance.renew_terms)
            documents = [schema.terms(cells) for cells in members]
            entries = sum(map(len, documents)) + len(documents)
            if not self._parts.terms.has_room(len(documents), entries):
                self._change(maintenance.make_room_for_terms, entries)
            self._parts.terms.put(documents, is_learned=True)

    def read_targets(self, y: Sequence[Any], spec: NeighborSpec, gaps: bool = False) -> list[Any]:
        """Check the targets of a mini-batch. With `gaps`, a missing one becomes None."""
        targets, kind = self._settled().targets, self._kind(spec)

        def read(kind: str, value: Any) -> Any:
            return None if gaps and values.is_gap(value) else targets.read(value, kind)

        labels = arguments.each(functools.partial(read, kind), y, "y")
        if kind == "auto" and any(isinstance(v, (float, np.floating)) and v % 1 for v in labels):
            # These may prove continuous halfway, and then every one must be a number.
            arguments.each(functools.partial(read, "continuous"), labels, "y")
        return labels

    def _kind(self, spec: NeighborSpec) -> str:
        return self._parts.targets.kind if spec.targets == "auto" else spec.targets

    def check_first_rows(self, tables: Sequence[Table]) -> None:
        """Refuse first rows that the options cannot be matched with."""
        columns.check_first_rows(self._parts, tables)

    def observe_items(self, table: Table, store: ItemStore) -> tuple[Floats, list[Any]]:
        """Give an index's items their columns, for good, and return their rows and the rest."""
        with self.lock:
            self.check_first_rows([table])
            if not self._settled().has_items:
                self._change(items.take_first_items)
            rows_seen = self._parts.scaler.rows_seen
            self.learn_tables([table], new_feedback(len(table), OBSERVED))
            store.note_start(rows_seen)
            return table.encode(self._parts.schema), table.sparse_cells(self._parts.schema)

    def scale_by_items(self, store: ItemStore) -> None:
        """Take the scales from an index's items, if enough of them have changed."""
        with self.lock:
            if items.are_scales_due(self._settled(), store):
                self._change(items.estimate_scales, store)
                store.note_scales()

    def learn_tables(
        self,
        tables: Sequence[Table],
        feedback: Floats,
        labels: Sequence[Any] = (),
        spec: NeighborSpec | None = None,
    ) -> Floats:
        """Learn from checked rows: labelled samples if there is a `spec`, else constraints.

        Return the feedback of the rows that had a weight, as the loops left it.
        """
        if not feedback[:, WEIGHT].all():
            live = np.flatnonzero(feedback[:, WEIGHT])
            tables, feedback = [table.take(live) for table in tables], feedback[live]
            labels = [labels[i] for i in live.tolist()] if spec else ()
        if len(feedback) == 0:
            return feedback
        self.check_first_rows(tables)
        with self.within_limit(tables if len(feedback) > 1 or spec else []):
            self._learn_blocks(tables, feedback, labels, spec)
        return feedback

    @contextlib.contextmanager
    def within_limit(self, tables: Sequence[Table]) -> Iterator[None]:
        """Undo the learning of some rows, should it pass the limit on features.

        Whether it does depends on what becomes a term or falls dormant on the way.
        """
        parts = self._settled()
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

    def _learn_blocks(
        self,
        tables: Sequence[Table],
        feedback: Floats,
        labels: Sequence[Any],
        spec: NeighborSpec | None,
    ) -> None:
        start = 0
        if spec and spec is not self._parts.spec:
            self._change(maintenance.set_spec, spec, tables[0].cells(0))
        while start < len(feedback):
            parts = self._parts
            is_waiting = lifting.is_waiting(parts)
            # Labels are coded one tick at a time, because a tick may change the codes.
            block = (
                parts.memory.until_tick if spec else 8 + _BLOCK // (parts.metric.factor.size + 256)
            )
            stop = min(
                start + (1 if parts.schema.has_terms or is_waiting else block), len(feedback)
            )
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
                self._change(lifting.keep, spec is not None, rows[0], feedback[start])
            self._run(SAMPLES if spec else CONSTRAINTS, rows, feedback[start:stop])
            if is_waiting and lifting.are_due(parts):
                self._settle_landmarks()
            start = stop

    def _settle_landmarks(self) -> None:
        """Teach new components all that came so far, and take them once they are whole."""
        old, twin = self._parts, Feed(type(self._parts.rule), self._parts.options)
        twin._parts = lifting.started_again(old)  # noqa: SLF001
        schema, added = twin._bound().schema, twin._parts.metric.width - old.metric.width  # noqa: SLF001
        for is_sample, members, feedback in old.backlog.entries():
            rows = schema.lifted(np.pad(members, [(0, 0), (0, added)]))
            twin._run(SAMPLES if is_sample else CONSTRAINTS, rows[None], feedback[None].copy())  # noqa: SLF001
        self._parts = twin._parts  # noqa: SLF001

    def _admit(self, members: Sequence[Cells]) -> None:
        """Fit the schema to some rows. Categories that only pass need no change of columns."""
        schema = self._parts.schema
        new = [column for cells in members for column in schema.unknown(cells)]
        if not (all(map(schema.is_plain, members)) and schema.must_wait(new)):
            self._change(columns.admit, members)

    def _run(self, name: str, rows: Floats, feedback: Floats, done: int = 0) -> None:
        """Run a loop to the last row, and do the upkeep that it asks for on the way."""
        while done < len(rows):
            parts = self._parts
            loop: Callable[..., tuple[int, int]] = getattr(parts, name)
            state = parts.state if name == SAMPLES else parts.feedback_state
            done, due = loop(state, parts.rule_state, rows, feedback, done)
            if due:
                self._upkeep(due, rows[done:])

    def _upkeep(self, due: int, incoming: Floats) -> None:
        self._change(maintenance.upkeep, due, incoming)
