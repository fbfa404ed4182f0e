"""The one door to a learner's state. It reads pairs, triplets and pages for their loop.

A `role` says what the first row of a constraint is to an index. A mini-batch has one for each row.
"""

import itertools
import warnings
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from .._index.items import ItemStore
from .._input import arguments
from .._input.columns import row_key
from .._input.tables import Table
from .._kernels.state import CHOICE, DISSIMILAR, EXACT, ITEM, SIMILAR, TRIPLET, Floats
from .._vote.voters import NeighborSpec
from . import erasing, queries
from .feed import Feed, new_feedback
from .loops import GOAL, KIND

_Constraints = tuple[list[Table], Floats]  # a table for each member, and the feedback


def _verdict(similar: Any) -> int:
    return SIMILAR if arguments.similar(similar) else DISSIMILAR


def _squared(distance: Any) -> float:
    return arguments.non_negative(distance, "distance") ** 2


def _check_one_of(similar: Any, distance: Any) -> None:
    if distance is not None and similar is not True:
        raise ValueError("give either similar= or distance=, not both")


class Engine(Feed):
    """Learns, predicts, and lends the components to questions. Its methods take the lock."""

    def learn_pair(
        self, a: Any, b: Any, similar: Any, distance: Any, w: Any, role: int = ITEM
    ) -> Floats:
        """Learn from a pair. Return what `learn_tables` does, which the next call overwrites."""
        _check_one_of(similar, distance)
        kind, goal = (_verdict(similar), 0.0) if distance is None else (EXACT, _squared(distance))
        return self.learn_one({"a": a, "b": b}, (kind, goal, arguments.weight(w), role))

    def learn_triplet(self, rows: Iterable[Any], w: Any, role: int = ITEM) -> None:
        """Learn from an anchor, a positive and a negative."""
        members = dict(zip(("anchor", "positive", "negative"), rows, strict=True))
        self.learn_one(members, (TRIPLET, 0.0, arguments.weight(w), role))

    def read_pairs(
        self, A: Any, B: Any, similar: Any, distance: Any, w: Any, role: Any = ITEM
    ) -> _Constraints:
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
            elif not self.settled().options.adaptive:  # which has a step for triplets alone
                P, N = ([pair[i] for pair in itertools.product(good, others)] for i in (0, 1))
                self.learn_triplets([query] * len(P), P, N, weight, role)
            else:
                if len(shown) > self._parts.candidates:
                    self.change(setattr, "candidates", len(shown) + len(shown) % 2, rebind=True)
                members = {f"row {i} of the page": x for i, x in enumerate([*good, *others])}
                self.learn_one({"query": query} | members, (CHOICE, len(good), weight, role))

    def _read(self, members: dict[str, Any], kind: int, w: Any, role: Any) -> _Constraints:
        tables = dict(zip(members, self.reader().tables(members), strict=True))
        count = arguments.same_length(**tables)
        weights = arguments.per_row(arguments.weight, w, count, "w")
        return list(tables.values()), new_feedback(count, kind, 0, weights, role)

    def predict_one(self, x: Any, spec: NeighborSpec) -> Any:
        """Return the vote's prediction, or None if the window is empty."""
        with self.lock:
            parts = self._parts
            if spec is not parts.spec or not parts.is_ready:
                parts = self.serving(spec)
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
