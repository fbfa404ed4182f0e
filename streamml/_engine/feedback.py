"""Reading pairs, triplets and pages, and feeding them to the loop for constraints.

A `role` says what the first row of a constraint is to an index. A mini-batch has one for each row.
"""

import itertools
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from .._input import arguments
from .._input.columns import row_key
from .._input.tables import Table
from .._kernels.state import CHOICE, DISSIMILAR, EXACT, ITEM, SIMILAR, TRIPLET, Floats
from . import maintenance
from .feed import CONSTRAINTS, Feed, new_feedback, write_feedback
from .loops import GOAL, KIND


def _verdict(similar: Any) -> int:
    return SIMILAR if arguments.similar(similar) else DISSIMILAR


def _squared(distance: Any) -> float:
    return arguments.non_negative(distance, "distance") ** 2


def _check_one_of(similar: Any, distance: Any) -> None:
    if distance is not None and similar is not True:
        raise ValueError("give either similar= or distance=, not both")


class FeedbackFeed(Feed):
    """The part of the engine that learns from given feedback."""

    def learn_pair(
        self, a: Any, b: Any, similar: Any, distance: Any, w: Any, role: int = ITEM
    ) -> Floats:
        """Learn from a pair. Return what `learn_tables` does, which the next call overwrites."""
        _check_one_of(similar, distance)
        kind, goal = (_verdict(similar), 0.0) if distance is None else (EXACT, _squared(distance))
        return self._learn_one({"a": a, "b": b}, kind, goal, w, role)

    def learn_triplet(self, rows: Iterable[Any], w: Any, role: int = ITEM) -> None:
        """Learn from an anchor, a positive and a negative."""
        members = dict(zip(("anchor", "positive", "negative"), rows, strict=True))
        self._learn_one(members, TRIPLET, 0.0, w, role)

    def read_pairs(
        self, A: Any, B: Any, similar: Any, distance: Any, w: Any, role: Any = ITEM
    ) -> tuple[list[Table], Floats]:
        """Check pairs, for `learn_tables`. Hold the lock until they are learned."""
        _check_one_of(similar, distance)
        tables, feedback = self._read({"A": A, "B": B}, EXACT, w, role)
        if distance is None:
            feedback[:, KIND] = arguments.per_row(_verdict, similar, len(feedback), "similar")
        else:
            feedback[:, GOAL] = arguments.per_row(_squared, distance, len(feedback), "distance")
        return tables, feedback

    def learn_triplets(self, A: Any, P: Any, N: Any, w: Any, role: Any = ITEM) -> None:
        """Learn from the triplets of corresponding rows."""
        with self.lock:
            self.learn_tables(*self._read({"A": A, "P": P, "N": N}, TRIPLET, w, role))

    def find_clicked(self, shown: Sequence[Any], clicked: Sequence[Any]) -> set[int]:
        """Return the positions of the rows that equal a clicked one, which must all be shown."""
        with self.lock:
            page, wanted = self.reader().tables({"shown": list(shown), "clicked": list(clicked)})
            keys = [row_key(page.cells(i)) for i in range(len(page))]
            chosen = [row_key(wanted.cells(i)) for i in range(len(wanted))]
        for i, key in enumerate(chosen):
            if key not in keys:
                raise ValueError(f"row {i} of clicked is not among the rows that were shown")
        return {i for i, key in enumerate(keys) if key in chosen}

    def learn_page(
        self, query: Any, shown: Sequence[Any], clicked: Collection[int], w: Any, role: int = ITEM
    ) -> None:
        """Learn from rows that were shown, of which those at some positions were clicked."""
        good = [shown[i] for i in sorted(clicked)]
        others = [x for i, x in enumerate(shown) if i not in clicked]
        with self.lock:
            weight = arguments.weight(w)
            if not good or len(shown) < 2:
                self.reader().row(query, "query")
            elif not self._settled().options.adaptive:  # which has a step for triplets alone
                P, N = ([pair[i] for pair in itertools.product(good, others)] for i in (0, 1))
                self.learn_triplets([query] * len(P), P, N, weight, role)
            else:
                if len(shown) > self._parts.candidates:
                    self._change(maintenance.make_room_for_page, len(shown))
                members = {f"row {i} of the page": x for i, x in enumerate([*good, *others])}
                self._learn_one({"query": query} | members, CHOICE, len(good), weight, role)

    def _learn_one(
        self, members: dict[str, Any], kind: int, goal: float, w: Any, role: int
    ) -> Floats:
        """Learn from one constraint, whose members are keyed by their names in messages."""
        with self.lock:
            schema, weight = self._settled().schema, arguments.weight(w)
            has_kernel = self._parts.options.landmarks is not None
            rows = np.empty((1, len(members), len(schema.columns)))
            for member, x in enumerate(members.values()):
                if has_kernel or not schema.quick.read(x):
                    read = self.reader().rows(members)
                    if schema.has_terms or has_kernel or not all(map(schema.fits, read)):
                        tables = [Table([cells]) for cells in read]
                        return self.learn_tables(tables, new_feedback(1, kind, goal, weight, role))
                    rows[0] = [schema.vector(cells) for cells in read]
                    break
                rows[0, member] = schema.quick.row
            if weight:
                write_feedback(self._feedback_bytes, 0, kind, goal, weight, role)
                self._run(CONSTRAINTS, rows, self._feedback)
            return self._feedback[: weight > 0]

    def _read(
        self, members: dict[str, Any], kind: int, w: Any, role: Any
    ) -> tuple[list[Table], Floats]:
        tables = dict(zip(members, self.reader().tables(members), strict=True))
        count = arguments.same_length(**tables)
        weights = arguments.per_row(arguments.weight, w, count, "w")
        return list(tables.values()), new_feedback(count, kind, 0, weights, role)

    def pair_distances(self, verdict: int) -> Floats:
        """Return the distances that the latest pairs of a verdict have now, newest first."""
        with self.lock:
            parts = self._bound()
            rows, terms = parts.feedback.reservoir.latest(verdict)
            return np.sqrt(
                parts.metric.lengths(parts.scaler.offsets(rows[:, 0], rows[:, 1])) ** 2 + terms
            )

    def query_offset(self) -> Floats:
        """Return what an index that centres its queries takes from each."""
        with self.lock:
            return self._bound().feedback.queries.offset(self._parts.scaler)
