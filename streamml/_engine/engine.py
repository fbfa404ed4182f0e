"""Feeding rows to the compiled loops, one at a time or in blocks."""

import contextlib
import struct
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.checks import LARGEST
from .._encoder import arguments, digest
from .._encoder.columns import Cells
from .._encoder.encoder import Reader, TooManyFeaturesError, may_be_apart
from .._encoder.pages import read_page
from .._encoder.tables import Table
from .._kernels.state import CHOICE, ITEM, OBSERVED, TICK_EVERY, TRIPLET, UNLABELLED, Floats, Ints
from .._memory.memory import DIGEST, IDENTITY, NOT_PREDICTED, NeighborSpec
from . import maintenance
from .components import Components
from .loops import FEEDBACK, GOAL, KIND, ROLE, WEIGHT
from .owner import Owner

_BLOCK_QUERIES = (
    1024  # no signal is handled during a compiled call, so this bounds how long one takes
)

_write_feedback = struct.Struct(f"{len(FEEDBACK)}d").pack_into
_write_identity = struct.Struct(f"{len(IDENTITY)}q").pack_into

_SHARED = (
    "another model has taught this sample to the same learner, so this one has seen its label "
    "before it predicts; give each model its own learner, as with learner.clone()"
)


class Told(NamedTuple):
    """What is said of one sample or constraint: a row of the loops' `feedback`."""

    kind: int = 0  # a sample has none
    goal: float = 0.0
    weight: float = 1.0
    role: int = ITEM


class Labelled(NamedTuple):
    """What makes samples of a table's rows."""

    labels: Sequence[Any]
    digests: Sequence[int]
    spec: NeighborSpec  # of the model that teaches them

    def take(self, positions: list[int]) -> "Labelled":
        """Return what belongs to some of the rows."""
        labels = [self.labels[i] for i in positions]
        return Labelled(labels, [self.digests[i] for i in positions], self.spec)


def new_feedback(count: int, kind: int = 0, weight: Any = 1, role: Any = ITEM) -> Floats:
    """Return what the loops take beside so many rows. Each value is given once, or for each row."""
    feedback = np.empty((count, len(FEEDBACK)))
    feedback[:, KIND] = kind
    feedback[:, GOAL] = 0
    feedback[:, WEIGHT] = weight
    feedback[:, ROLE] = role
    return feedback


class Engine(Owner):
    """The one door to a learner's state: it learns and predicts, under its lock.

    A method that takes a `spec` learns labelled samples if that is given, and else constraints.
    """

    def __init__(self, parts: Components) -> None:
        super().__init__(parts)
        self.feedback = new_feedback(1)  # that of the latest single call, as the loop left it
        self._feedback_bytes = self.feedback.data
        self._identity = np.zeros((1, len(IDENTITY)), np.int64)  # likewise
        self._identity_bytes = self._identity.data
        self.models: weakref.WeakSet[Any] = weakref.WeakSet()  # that search the window

    def reader(self) -> Reader:
        """Return a reader for the rows of one learn call. Hold the lock until they are learned."""
        return self.bound().encoder.reader(will_learn=True)

    # Single rows.

    def learn_sample(self, x: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from one labelled row. Without a `spec`, the window stays as it is set.

        A plain row with a known target takes about as long as a few Python calls, so its way is
        written out here.
        """
        with self.lock:
            parts = self._parts
            if not parts.is_ready or parts.owed:
                parts = self.settled()
            is_set_up = (spec is parts.spec or spec is None) and not parts.is_provisional
            if is_set_up and w.__class__ is float and 1e-12 <= w <= 1e12:
                targets = parts.targets
                if targets.kind == "continuous":
                    code = y if isinstance(y, (float, int)) and abs(y) <= LARGEST else None
                else:
                    code = targets.codes.get(y) if y.__hash__ else None
                quick = parts.quick
                row_digest = code is not None and quick.identify(x, True)
                if row_digest:
                    _write_feedback(self._feedback_bytes, 0, 0.0, code, w, ITEM)
                    predicted_at = parts.pending.take(row_digest)
                    _write_identity(self._identity_bytes, 0, row_digest, predicted_at)
                    rows = quick.sample
                    feedback = self.feedback
                    identity = self._identity
                    done, due = parts.samples_loop(
                        parts.state, parts.solver_state, rows, feedback, identity, 0
                    )
                    if due:
                        self.change(maintenance.upkeep, due, rows[done:])
                        self._run(rows, feedback, identity, done)
                    return
            spec = spec or parts.spec
            y = parts.memory.read_target(y, spec)
            self.learn_one({"x": x}, Told(weight=arguments.weight(w)), y, spec)

    def learn_plain_triplet(self, anchor: Any, positive: Any, negative: Any, w: Any) -> bool:
        """Learn from a triplet, if its rows and its weight are plain. Tell if they were."""
        with self.lock:
            parts = self._parts
            if not (_takes_plain(parts, w) and parts.quick.read_floats(anchor, positive, negative)):
                return False
            rows = parts.quick.triplet
            feedback = self.feedback
            _write_feedback(self._feedback_bytes, 0, TRIPLET, 0.0, w, ITEM)
            done, due = parts.constraints_loop(
                parts.feedback_state, parts.solver_state, rows, feedback, 0
            )
            if due:
                self.change(maintenance.upkeep, due, rows[done:])
                self._run(rows, feedback, done=done)
            return True

    def learn_plain_page(self, query: Any, shown: Any, clicked: Any, w: Any) -> bool:
        """Do that for a page on which some row was clicked."""
        with self.lock:
            parts = self._parts
            if not (_takes_plain(parts, w) and parts.metric.takes_pages):
                return False
            page = read_page(parts.quick, query, shown, clicked)
            if page is None:
                return False
            _write_feedback(self._feedback_bytes, 0, CHOICE, page.good, w, ITEM)
            self._run(page.vectors[None], self.feedback)
            return True

    def learn_one(
        self,
        members: Mapping[str, Any],
        told: Told,
        y: Any = None,
        spec: NeighborSpec | None = None,
        given: Any = None,
    ) -> None:
        """Learn from the raw rows of one sample or constraint, by their arguments' names.

        If a sample's row has been read already, `given` is the row that it was read from.
        """
        with self.lock:
            parts = self.settled()
            feedback = self.feedback
            _write_feedback(self._feedback_bytes, 0, *told)
            is_set_up = (spec is parts.spec or spec is None) and not parts.is_provisional
            may_run = is_set_up and told.weight > 0
            rows = _read_quickly(parts, list(members.values())) if may_run else None
            read: list[Cells] = []
            if rows is None:
                read = self.reader().rows(members)
                parts.encoder.check_comparable(read)
            row_digest = parts.quick.digest.of_any
            digests = [row_digest(members["x"] if given is None else given)] if spec else []
            if rows is None:
                if not (may_run and parts.encoder.fits(read)):
                    tables = [Table([cells]) for cells in read]
                    labelled = Labelled([y], digests, spec) if spec else None
                    self.learn_tables(tables, feedback, labelled)
                    return
                rows = parts.encoder.vectors(read)[None]
            if spec:
                feedback[:, GOAL] = self._encode_targets([y])
            if read and told.kind != OBSERVED:  # a row with terms is never read quickly
                self._put_documents(read)
            self._run(rows, feedback, self._identities(digests, feedback) if spec else None)

    def predict_one(self, x: Any, spec: NeighborSpec) -> Any:
        """Return the vote's prediction, or None if the window is empty. Note when it was made."""
        with self.lock:
            parts = self._parts
            if spec is not parts.spec or not parts.is_ready:
                parts = self.serving(spec)
                if not parts.memory.count:  # so no search needs compiling
                    parts.read_query(x)
                    parts.pending.note(digest.of_row(x), parts.samples_seen[0])
                    return None
            quick = parts.quick
            row = quick.row
            row_digest = quick.identify(x)
            if not row_digest:
                row = parts.read_query(x)
                row_digest = quick.digest.of_any(x)
            parts.pending.note(row_digest, parts.samples_seen[0])
            stored = parts.predict(parts.state, row, 0)
            if stored != stored:  # NaN, for no voter
                return None
            return parts.targets.decode(stored)

    # Mini-batches.

    def predict_each(self, X: Any, spec: NeighborSpec, classes: int = 0) -> tuple[Floats, Floats]:
        """Return what the window would store for each prediction, and so many probabilities."""
        with self.lock:
            parts = self.serving(spec)
            rows, documents = parts.encoder.encode_many(X)
            parts.pending.note_many(digest.of_rows(X), parts.samples_seen[0])
            predictions = np.empty(len(rows))
            probabilities = np.empty((len(rows), classes))
            step = 1 if documents else _BLOCK_QUERIES
            for start in range(0, len(rows), step):
                if documents:
                    parts.metric.put_query(documents[start])
                block = slice(start, start + step)
                parts.predict_many(
                    parts.state, rows[block], predictions[block], probabilities[block]
                )
            return predictions, probabilities

    def learn_samples(self, X: Any, y: Any, w: Any, spec: NeighborSpec | None = None) -> None:
        """Learn from labelled rows. Without a `spec`, the window stays as it is set."""
        with self.lock:
            parts = self.settled()
            spec = spec or parts.spec
            arguments.check_order(X, y=y, w=w)
            table = self.reader().table(X)
            labels = parts.memory.read_targets(arguments.sequence(y, len(table), "y"), spec)
            weights = arguments.per_row(arguments.weight, w, len(table), "w")
            samples = Labelled(labels, digest.of_rows(X), spec)
            self.learn_tables([table], new_feedback(len(table), weight=weights), samples)

    def learn_tables(
        self, tables: list[Table], feedback: Floats, samples: Labelled | None = None
    ) -> None:
        """Learn from checked rows: samples, or constraints with a table for each member."""
        if not feedback[:, WEIGHT].all():
            weighted = np.flatnonzero(feedback[:, WEIGHT])
            tables = [table.take(weighted) for table in tables]
            feedback = feedback[weighted]
            samples = samples.take(weighted.tolist()) if samples else None
        if not len(feedback):
            return
        self._parts.encoder.check_first_rows(tables)
        # A single constraint changes nothing before its columns are admitted, wholly or not at all.
        needs_undo = len(feedback) > 1 or samples is not None
        with self.within_limit(tables if needs_undo else []):
            if samples and samples.spec is not self._parts.memory.spec:
                if feedback[0, WEIGHT] > UNLABELLED:
                    self._check_not_taught(samples.digests)
                self.change(maintenance.set_spec, samples.spec)
            start = 0
            while start < len(feedback):
                start = self._learn_block(tables, feedback, samples, start)

    def _check_not_taught(self, digests: Sequence[int]) -> None:
        """Refuse samples from a new teacher, if the last is still in use and has taught them."""
        memory = self._parts.memory
        is_in_use = any(model._spec is memory.spec for model in self.models)  # noqa: SLF001
        if is_in_use and memory.has_labels_of(digests):
            raise ValueError(_SHARED)

    @contextlib.contextmanager
    def within_limit(self, tables: Sequence[Table]) -> Iterator[None]:
        """Undo the learning of some rows, should it pass the limit on features.

        Whether it does depends on what becomes a term or falls dormant on the way.
        """
        parts = self.settled()
        before = parts.saved() if parts.encoder.may_pass_limit(tables) else None
        try:
            yield
        except TooManyFeaturesError:
            if before:
                restored = parts.fresh()
                restored.restore(before, {})
                self._parts = restored
            raise

    def _learn_block(
        self, tables: list[Table], feedback: Floats, samples: Labelled | None, start: int
    ) -> int:
        """Learn from as many rows as one compiled call may take, and return the next row."""
        encoder = self._parts.encoder
        is_provisional = encoder.is_provisional
        stop = min(start + self._block_size(samples is not None), len(feedback))
        stop = encoder.first_misfit(tables, start, stop)
        if stop == start:
            members = [table.cells(start) for table in tables]
            self.change(Components.admit, members, samples is not None)
            stop += 1

        rows = encoder.block(tables, start, stop)
        told = feedback[start:stop]
        identities = None
        if samples is not None:
            told[:, GOAL] = self._encode_targets(samples.labels[start:stop])
            identities = self._identities(samples.digests[start:stop], told)
        if encoder.has_terms and told[0, KIND] != OBSERVED:
            self._put_documents([table.cells(start) for table in tables])
        if is_provisional:
            self.change(lambda parts: parts.encoder.keep(rows[0], told[0], identities))
        self._run(rows, told, identities)
        if is_provisional and encoder.can_settle():
            self._start_again()
        return stop

    def _block_size(self, are_samples: bool) -> int:
        parts = self._parts
        if parts.encoder.has_terms or parts.encoder.is_provisional:
            return 1  # Python has work to do for each row
        if are_samples:
            # Labels are coded one tick at a time, because a tick may change the codes.
            return TICK_EVERY - parts.memory.samples_seen % TICK_EVERY
        return parts.metric.constraints_at_once

    def _start_again(self) -> None:
        """Teach new components all that came so far, and take them once they are whole."""
        twin = Engine(maintenance.successor(self._parts))
        for rows, told, identities in twin.bound().encoder.replay(self._parts.encoder):
            twin._run(rows[None], told[None], identities)  # noqa: SLF001
        self._parts = twin.bound()

    # Running the loops.

    def _encode_targets(self, labels: Sequence[Any]) -> list[float]:
        """Return what the window stores for at most a tick's worth of targets."""
        memory = self._parts.memory
        if not memory.knows(labels):
            self.change(lambda parts: parts.memory.add_labels(labels))
        return memory.encode_targets(labels)

    def _identities(self, digests: Sequence[int], feedback: Floats) -> Ints:
        """Return the identities of samples that are about to be learned, which wait no longer."""
        pending = self._parts.memory.pending
        if len(pending) and feedback[0, WEIGHT] > UNLABELLED:
            return np.array([(each, pending.take(each)) for each in digests], np.int64)
        identities = np.full((len(digests), len(IDENTITY)), NOT_PREDICTED)
        identities[:, DIGEST] = digests
        return identities

    def _put_documents(self, members: Sequence[Cells]) -> None:
        """Hand the terms, if there are any, of the rows that are about to be learned."""
        metric = self._parts.metric
        documents = self._parts.encoder.documents(members)
        if not documents:
            return
        if metric.must_renew_documents:
            self.change(maintenance.renew_documents)
        if not metric.has_room_for(documents):
            self.change(lambda parts: parts.metric.make_room_for(documents))
        metric.put(documents)

    def _run(
        self, rows: Floats, feedback: Floats, identities: Ints | None = None, done: int = 0
    ) -> None:
        """Run a loop to the last row, and do the upkeep that it asks for on the way.

        Samples have `identities`, and constraints have none.
        """
        shown = rows.shape[1] - 1
        if not self._parts.metric.has_room_for_page(shown):
            self.change(lambda parts: parts.metric.make_room_for_page(shown))
        while done < len(rows):
            parts = self.bound()
            solver = parts.solver_state
            if identities is None:
                state = parts.feedback_state
                done, due = parts.constraints_loop(state, solver, rows, feedback, done)
            else:
                state = parts.state
                done, due = parts.samples_loop(state, solver, rows, feedback, identities, done)
            if due:
                self.change(maintenance.upkeep, due, rows[done:])


def _takes_plain(parts: Components, w: Any) -> bool:
    """Tell whether a constraint with this weight can go straight to the loop."""
    is_set_up = parts.is_ready and not parts.owed and not parts.is_provisional
    return is_set_up and w.__class__ is float and 1e-12 <= w <= 1e12


def _read_quickly(parts: Components, members: Sequence[Any]) -> Floats | None:
    """Return the vectors of raw rows as a block of one, unless any needs a closer look."""
    vectors = parts.quick.read_many(members, will_learn=True)
    if vectors is None or may_be_apart(members):
        return None
    return vectors[None]
