"""Feeding checked rows to the compiled loops, one at a time or in blocks."""

import contextlib
import signal
import struct
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from . import _features, _prior, _values
from ._core import Core, Role
from ._features import Reader, Table
from ._kernels import loops, vote
from ._kernels.jit import entry
from ._kernels.loops import Loop
from ._kernels.state import Floats, Ints, usable
from ._options import Options
from ._schema import column_name

_write_notes = struct.Struct("3d").pack_into
_BLOCK = 1 << 21  # entries of the factor that one block of constraints may update in all


@contextlib.contextmanager
def deferred_interrupt() -> Iterator[list[Any]]:
    """Hold Ctrl-C back until the block ends. The list is not empty once it was pressed."""
    pressed: list[Any] = []
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield pressed
        return
    signal.signal(signal.SIGINT, lambda *arguments: pressed.append(arguments))
    try:
        yield pressed
    finally:
        signal.signal(signal.SIGINT, handler)
        if pressed:
            handler(*pressed[0])


class Stream(Core):
    """A core that takes input. Callers hold `lock`."""

    def __init__(self, options: Options) -> None:
        self.lock = threading.RLock()
        self._notes = np.zeros((1, 3))  # the kind, target and weight of a single call
        self._note_bytes = self._notes.data
        super().__init__(options)

    def bind(self) -> None:
        """Also choose the compiled code that suits the options; it is loaded when first called."""
        super().bind()
        is_drift, continuous = self.options.is_drift, self.targets.kind == "continuous"
        samples = loops.triplets_loop(is_drift, self.options.adaptive, continuous)
        if self.options.mining == "random":
            samples = loops.random_pairs_loop(is_drift)
        self._learn_samples = self._on_demand("_learn_samples", samples)
        self._learn_constraints = self._on_demand(
            "_learn_constraints", loops.constraints_loop(is_drift)
        )
        self.predict = self._on_demand("predict", vote.predict)
        self._is_open = self.window.rows.size > 0

    def _on_demand(self, name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        stream = weakref.proxy(self)  # no cycle, so that a dropped model is freed at once

        def load(*arguments: Any) -> Any:
            setattr(stream, name, entry(kernel, *arguments))
            return getattr(stream, name)(*arguments)

        return load

    def parts(self) -> dict[str, Any]:
        """Bring the window up to date first, so that a prediction never shows in what is saved."""
        if self.window.meta["behind"][0]:
            self.predict(self.state, self.metric.centre)
        return super().parts()

    def reader(self) -> Reader:
        """Return a reader for the rows of one learn call."""
        return Reader(self.schema, *self.options.limit)

    def query(self, x: Any, argument: str = "x") -> Floats:
        """Return a row that is not learned from. The next call overwrites it."""
        schema = self.schema
        if schema.read_clean(x):
            return schema.clean_row
        reader = _features.query_reader(schema)
        row = np.array(schema.vector(reader.row(x, argument)), float)
        reader.warn_of_misfit(row)
        return row

    def queries(self, X: Any) -> Floats:
        """Return rows that are not learned from."""
        reader = _features.query_reader(self.schema)
        rows = usable(reader.table(X).encode(self.schema))
        reader.warn_of_misfit(rows)
        return rows

    def votes(self, row: Floats) -> tuple[Ints, Floats]:
        """Return the window's slots that are nearest to a row, and their shares of the vote."""
        self.predict(self.state, row)
        scratch = self.state.arrays.scratch
        found = scratch.meta["found"][0]
        weights = scratch.votes[0, :found]
        return scratch.nearest[:found].copy(), weights / weights.sum()

    def nearest(self, row: Floats, count: int) -> tuple[Ints, Floats]:
        """Return any number of nearest slots and their distances, and leave the vote as it is."""
        slots = self.votes(row)[0]
        if count > len(slots) and len(self.window) > len(slots):
            scanned = self.state.arrays.scratch.distances[: len(self.window)]
            slots = np.lexsort((-self.window.stamps[: len(scanned)], scanned))
        slots = slots[:count]
        distances = self.metric.distances(row, self.window.rows[slots]) if len(slots) else row[:0]
        order = np.argsort(distances, kind="stable")
        return slots[order], distances[order]

    def stand_in(self, table: Callable[[Reader], Table]) -> "Stream":
        """Return this stream or, if it has no columns yet, a throwaway that has those of some rows.

        That lets a new learner answer with its prior, and still be unchanged by questions.
        """
        if self.schema.columns:
            return self
        stream = Stream(self.options)
        rows = table(stream.reader())
        stream.check_prior([rows])
        stream.admit([rows.cells(i) for i in range(min(len(rows), 256))])
        return stream

    def learn_sample(self, x: Any, y: Any, w: Any, role: Role) -> None:
        """Learn from one labelled row."""
        schema, targets = self.schema, self.targets
        ready = role is self.role and self._is_open
        if ready and w.__class__ is float and w == 1.0:
            if targets.kind == "continuous":
                code = y if isinstance(y, (float, int)) and abs(y) <= _values.LARGEST else None
            else:
                code = targets.codes.get(y) if y.__hash__ else None
            if code is not None and schema.read_clean(x):
                _write_notes(self._note_bytes, 0, 0.0, code, 1.0)
                rows, loop = schema.clean_sample, self._learn_samples
                done, due = loop(self.state, self.own, rows, self._notes, 0)
                if due:
                    self._finish(loop, rows, self._notes, done, due)
                return
        cells = self.reader().row(x)
        y, weight = targets.read(y, self._kind(role)), _values.weight(w)
        if ready and weight and not schema.unknown(cells):
            _write_notes(self._note_bytes, 0, 0.0, targets.encode(y), weight)
            self._run(self._learn_samples, np.array([[schema.vector(cells)]], float), self._notes)
        else:
            self.learn_tables([Table([cells])], np.array([[0.0, 0.0, weight]]), [y], role)

    def learn_samples(self, X: Any, y: Any, w: Any, role: Role) -> None:
        """Learn from labelled rows."""
        table, kind = self.reader().table(X), self._kind(role)
        labels = _features.sequence(y, len(table), "y")
        labels = _features.each(lambda value: self.targets.read(value, kind), labels, "y")
        if kind == "auto" and any(isinstance(v, (float, np.floating)) and v % 1 for v in labels):
            # These may prove continuous halfway, and then every one must be a number.
            _features.each(lambda value: self.targets.read(value, "continuous"), labels, "y")
        notes = np.zeros((len(table), 3))
        notes[:, 2] = _features.per_row(_values.weight, w, len(table), "w")
        self.learn_tables([table], notes, labels, role)

    def _kind(self, role: Role) -> str:
        return self.targets.kind if role.targets == "auto" else role.targets

    def learn_constraint(self, members: dict[str, Any], kind: int, target: float, w: Any) -> None:
        """Learn from one pair or triplet, whose members are keyed by their arguments' names."""
        schema, weight = self.schema, _values.weight(w)
        rows = np.empty((1, len(members), len(schema.columns)))
        for member, x in enumerate(members.values()):
            if not schema.read_clean(x):
                reader = self.reader()
                read = [reader.row(x, name) for name, x in members.items()]
                if any(schema.unknown(cells) for cells in read):
                    tables = [Table([cells]) for cells in read]
                    self.learn_tables(tables, np.array([[kind, target, weight]], float))
                    return
                rows[0] = [schema.vector(cells) for cells in read]
                break
            rows[0, member] = schema.clean_row
        if weight:
            _write_notes(self._note_bytes, 0, kind, target, weight)
            self._run(self._learn_constraints, rows, self._notes)

    def read_constraints(
        self, members: dict[str, Any], kind: int, w: Any
    ) -> tuple[list[Table], Floats]:
        """Read the members of pairs or triplets, and make the notes for `learn_tables`."""
        reader = self.reader()
        tables = {name: reader.table(X, name) for name, X in members.items()}
        notes = np.zeros((_features.same_length(**tables), 3))
        notes[:, 0], notes[:, 2] = kind, _features.per_row(_values.weight, w, len(notes), "w")
        return list(tables.values()), notes

    def learn_tables(
        self,
        tables: Sequence[Table],
        notes: Floats,
        labels: Sequence[Any] = (),
        role: Role | None = None,
    ) -> None:
        """Learn from checked rows: labelled samples if there is a `role`, else constraints."""
        if not notes[:, 2].all():
            live = np.flatnonzero(notes[:, 2]).tolist()
            tables, notes = [table.take(live) for table in tables], notes[live]
            labels = [labels[i] for i in live] if role else ()
        if len(notes) == 0:
            return
        self.check_prior(tables)
        with deferred_interrupt() as pressed:
            if role and (role is not self.role or self.window.is_cramped()):
                self.take_role(role)
            start = 0
            while start < len(notes) and not pressed:
                # Labels are coded one tick at a time, because a tick may change the codes.
                block = (
                    self.window.until_tick
                    if role
                    else 8 + _BLOCK // (self.metric.factor.size + 256)
                )
                stop = min(start + block, len(notes))
                stop = min(table.first_unknown(self.schema, start, stop) for table in tables)
                if stop == start:
                    self.admit([table.cells(start) for table in tables])
                    stop += 1
                rows = np.empty((stop - start, len(tables), len(self.schema.columns)))
                for member, table in enumerate(tables):
                    rows[:, member] = table.encode(self.schema, start, stop)
                if role:
                    notes[start:stop, 1] = [self.targets.encode(y) for y in labels[start:stop]]
                loop = self._learn_samples if role else self._learn_constraints
                self._run(loop, rows, notes[start:stop])
                start = stop

    def check_prior(self, tables: Sequence[Table]) -> None:
        """Refuse first rows that a given prior cannot be matched with."""
        size, names = _prior.size_of(self.options.prior), _prior.names_of(self.options.prior)
        if not size or self.schema.numbers or (names and self.schema.columns):
            return
        for i in range(len(tables[0]) if tables else 0):
            cells = {name: value for table in tables for name, value in table.cells(i).items()}
            found = sum(isinstance(value, float) for value in cells.values())
            if names and cells:
                if not {column_name(c) for c in self.schema.unknown(cells)} & set(names):
                    raise ValueError(
                        f"prior is for the features {_values.shown(names)}, and the first row has "
                        f"none of them: {_values.shown(list(cells))}"
                    )
                return
            if found not in (0, size):
                raise ValueError(
                    f"prior is for {size} features, but the first row has {found} numeric values; "
                    "begin with a complete row, or give a prior that has names"
                )
            if found:
                return

    def _run(self, loop: Loop, rows: Floats, notes: Floats) -> None:
        self._finish(loop, rows, notes, *loop(self.state, self.own, rows, notes, 0))

    def _finish(self, loop: Loop, rows: Floats, notes: Floats, done: int, due: int) -> None:
        while due:
            self.upkeep(due, rows[done:])
            if done == len(rows):
                return
            done, due = loop(self.state, self.own, rows, notes, done)
