"""Pairs, triplets and pages, which every online model takes."""

import itertools
from collections.abc import Sequence
from typing import Any

from .._engine.engine import Engine, new_feedback
from .._engine.loops import GOAL, KIND
from .._engine.status import Status, status_of
from .._input import arguments
from .._input.columns import row_key
from .._input.tables import Table
from .._kernels.state import CHOICE, DISSIMILAR, EXACT, ITEM, SIMILAR, TRIPLET, Floats
from .._persistence.saved_model import Model

_Constraints = tuple[list[Table], Floats]  # a table for each member, and the feedback


def _verdict(similar: Any) -> int:
    return SIMILAR if arguments.similar(similar) else DISSIMILAR


def _squared(distance: Any) -> float:
    return arguments.non_negative(distance, "distance") ** 2


def _check_one_of(similar: Any, distance: Any) -> None:
    if distance is not None and similar is not True:
        raise ValueError("give either similar= or distance=, not both")


class FeedbackModel(Model):
    """The base of the learners, and of the models that teach one."""

    _engine: Engine

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn that two rows are similar or dissimilar, or lie at a known `distance`."""
        _check_one_of(similar, distance)
        kind, goal = (_verdict(similar), 0.0) if distance is None else (EXACT, _squared(distance))
        with self._engine.lock:
            told = kind, goal, arguments.weight(w), self._role(a)
            self._engine.learn_one({"a": self._row(a), "b": self._row(b)}, told)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from the pairs of corresponding rows of `A` and `B`, as one at a time."""
        with self._engine.lock:
            self._engine.learn_tables(*self._read_pairs(A, B, similar, distance, w))

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Learn that `anchor` is nearer to `positive` than to `negative`."""
        members = {"anchor": anchor, "positive": positive, "negative": negative}
        with self._engine.lock:
            told = TRIPLET, 0.0, arguments.weight(w), self._role(anchor)
            self._engine.learn_one({name: self._row(x) for name, x in members.items()}, told)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from the triplets of corresponding anchors, positives and negatives."""
        with self._engine.lock:
            (A, roles), (P, _), (N, _) = map(self._rows, (A, P, N))
            self._engine.learn_tables(*self._read({"A": A, "P": P, "N": N}, TRIPLET, w, roles))

    def status(self) -> Status:
        """Return counters, and how well learning is going."""
        return self._engine.ask(status_of)

    def _read_pairs(self, A: Any, B: Any, similar: Any, distance: Any, w: Any) -> _Constraints:
        _check_one_of(similar, distance)
        (A, roles), (B, _) = map(self._rows, (A, B))
        tables, feedback = self._read({"A": A, "B": B}, EXACT, w, roles)
        if distance is None:
            feedback[:, KIND] = arguments.per_row(_verdict, similar, len(feedback), "similar")
        else:
            feedback[:, GOAL] = arguments.per_row(_squared, distance, len(feedback), "distance")
        return tables, feedback

    def _find_clicked(self, shown: Sequence[Any], clicked: Sequence[Any]) -> set[int]:
        """Return the positions of the rows that equal a clicked one, which must all be shown."""
        with self._engine.lock:
            page, wanted = self._engine.reader().tables(
                {"shown": list(shown), "clicked": list(clicked)}
            )
            keys = [row_key(page.cells(i)) for i in range(len(page))]
            chosen = [row_key(wanted.cells(i)) for i in range(len(wanted))]
        for i, key in enumerate(chosen):
            if key not in keys:
                raise ValueError(f"row {i} of clicked is not among the rows that were shown")
        return {i for i, key in enumerate(keys) if key in chosen}

    def _learn_page(self, query: Any, shown: Any, clicked: set[int], w: Any) -> None:
        """Learn from rows that were shown, of which those at some positions were clicked."""
        good = [shown[i] for i in sorted(clicked)]
        others = [x for i, x in enumerate(shown) if i not in clicked]
        with self._engine.lock:
            weight, role, query = arguments.weight(w), self._role(query), self._row(query)
            if not good or len(shown) < 2:
                self._engine.reader().row(query, "query")
            elif not self._engine.settled().options.adaptive:  # which has a step for triplets alone
                P, N = ([pair[i] for pair in itertools.product(good, others)] for i in (0, 1))
                triplets = {"A": [query] * len(P), "P": P, "N": N}
                self._engine.learn_tables(*self._read(triplets, TRIPLET, weight, role))
            else:
                if len(shown) > self._engine.bound().candidates:
                    self._engine.change(
                        setattr, "candidates", len(shown) + len(shown) % 2, rebind=True
                    )
                members = {f"row {i} of the page": x for i, x in enumerate([*good, *others])}
                self._engine.learn_one(
                    {"query": query} | members, (CHOICE, len(good), weight, role)
                )

    def _read(self, members: dict[str, Any], kind: int, w: Any, role: Any) -> _Constraints:
        tables = dict(zip(members, self._engine.reader().tables(members), strict=True))
        count = arguments.same_length(**tables)
        weights = arguments.per_row(arguments.weight, w, count, "w")
        return list(tables.values()), new_feedback(count, kind, weights, role)

    def _row(self, item: Any) -> Any:
        """Return the row that an argument stands for."""
        return item

    def _role(self, item: Any) -> int:
        """Tell what an argument is, if it is the first row of a constraint."""
        return ITEM

    def _rows(self, X: Any) -> tuple[Any, Any]:
        """Return the mini-batch that an argument stands for, and the roles of its rows."""
        return X, ITEM
