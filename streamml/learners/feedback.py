"""What every online model does: take pairs, triplets and pages, and say how learning goes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._encoder import arguments
from .._encoder.columns import row_key
from .._encoder.tables import Table
from .._engine.engine import Engine, Told, new_feedback
from .._engine.loops import GOAL, KIND
from .._kernels.state import CHOICE, DISSIMILAR, EXACT, ITEM, SIMILAR, TRIPLET, Floats
from .._persistence.saved_model import Model


class Constraints(NamedTuple):
    """Checked constraints, as `Engine.learn_tables` takes them."""

    tables: list[Table]  # one for each member
    feedback: Floats


class Status(NamedTuple):
    """Plain values that are cheap enough to log. None means that there is nothing to go by yet.

    Attributes:
        rows_seen: The rows that the learner has met: samples, items, and members of constraints.
        constraints: The pairs, triplets and pages that it has learned from, given or mined.
        agreement: How often the metric put two distances in the order that the feedback did, before
            learning from it. The two come from one triplet, one page of results, or two pairs in a
            row. An answer that was learned before does not count. It spans about the latest 1,000
            comparisons, begins again when preferences change, and is None until there are 100.
        prior_agreement: The same, for the metric that the learner started from.
        samples_seen: The labelled samples that were learned.
        samples_stored: Those that a search looks at.
        samples_aside: Those of earlier concepts. With the stored ones, at most `window_size`.
        span: How many of the latest samples have lately predicted best, and teach the metric.
        accuracy: That of about the last 1,000 predictions of a class, each made before learning.
        error: Their mean absolute error, for continuous targets.
        changes: The values of `samples_seen` at which the concept changed, and then those of
            `constraints` at which preferences did; the latest 100 of each.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets
        >>> model = sm.KNNClassifier(window_size=1000)
        >>> for x, kind in datasets.ImageSegments():
        ...     model.learn_one(x, kind)
        >>> status = model.status()
        >>> status.samples_seen, status.samples_stored, round(status.accuracy, 2)  # one repeats
        (2309, 1000, 0.96)
    """

    rows_seen: int
    constraints: int
    agreement: float | None
    prior_agreement: float | None
    samples_seen: int
    samples_stored: int
    samples_aside: int
    span: int
    accuracy: float | None
    error: float | None
    changes: tuple[int, ...]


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
        if distance is None:
            kind = _verdict(similar)
            goal = 0.0
        else:
            kind = EXACT
            goal = _squared(distance)
        with self._engine.lock:
            told = Told(kind, goal, arguments.weight(w), self._role(a))
            self._learn_answer({"a": a, "b": b}, told)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from the pairs of corresponding rows of `A` and `B`, as one at a time."""
        with self._engine.lock:
            self._engine.learn_tables(*self._read_pairs(A, B, similar, distance, w))

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Learn that `anchor` is nearer to `positive` than to `negative`."""
        with self._engine.lock:
            told = Told(TRIPLET, 0.0, arguments.weight(w), self._role(anchor))
            self._learn_answer({"anchor": anchor, "positive": positive, "negative": negative}, told)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from the triplets of corresponding anchors, positives and negatives."""
        with self._engine.lock:
            self._engine.learn_tables(*self._read_triplets(A, P, N, w))

    def status(self) -> Status:
        """Return counters, and how well learning is going."""
        with self._engine.lock:
            parts = self._engine.bound()
            progress = parts.metric.progress()
            summary = parts.memory.summary()
            fields = progress._asdict() | summary._asdict()
            fields["changes"] = summary.changes + progress.changes
            return Status(rows_seen=parts.encoder.rows_seen, **fields)

    def __getstate__(self) -> dict[str, Any]:
        with self._engine.lock:
            return super().__getstate__()

    def _read_pairs(self, A: Any, B: Any, similar: Any, distance: Any, w: Any) -> Constraints:
        _check_one_of(similar, distance)
        arguments.check_order(A, similar=similar, distance=distance, w=w)
        firsts, roles = self._rows(A)
        tables, feedback = self._read({"A": firsts, "B": self._rows(B)[0]}, EXACT, w, roles)
        if distance is None:
            feedback[:, KIND] = arguments.per_row(_verdict, similar, len(feedback), "similar")
        else:
            feedback[:, GOAL] = arguments.per_row(_squared, distance, len(feedback), "distance")
        return Constraints(tables, feedback)

    def _read_triplets(self, A: Any, P: Any, N: Any, w: Any) -> Constraints:
        anchors, roles = self._rows(A)
        members = {"A": anchors, "P": self._rows(P)[0], "N": self._rows(N)[0]}
        return self._read(members, TRIPLET, w, roles)

    def _find_clicked(self, shown: Sequence[Any], clicked: Sequence[Any]) -> set[int]:
        """Return the positions of the rows that equal a clicked one, which must all be shown."""
        with self._engine.lock:
            members = {"shown": list(shown), "clicked": list(clicked)}
            page, wanted = self._engine.reader().tables(members)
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
            told = Told(CHOICE, len(good), arguments.weight(w), self._role(query))
            if not good or len(shown) < 2:
                self._engine.reader().row(
                    self._row(query), "query"
                )  # nothing to learn, but still checked
            elif self._engine.settled().metric.takes_pages:
                self._learn_choice(query, [*good, *others], told)
            else:
                self._learn_all_triplets(query, good, others, told)

    def _learn_choice(self, query: Any, page: list[Any], told: Told) -> None:
        """Learn from a whole page at once. Its good rows come first."""
        members = {f"row {i} of the page": x for i, x in enumerate(page)}
        self._learn_answer({"query": query} | members, told)

    def _learn_all_triplets(
        self, query: Any, good: list[Any], others: list[Any], told: Told
    ) -> None:
        """Learn that each good row is nearer to the query than each other one."""
        pairs = list(itertools.product(good, others))
        members = {
            "A": [self._row(query)] * len(pairs),
            "P": [self._row(positive) for positive, _ in pairs],
            "N": [self._row(negative) for _, negative in pairs],
        }
        self._engine.learn_tables(*self._read(members, TRIPLET, told.weight, told.role))

    def _learn_answer(self, members: dict[str, Any], told: Told) -> None:
        """Learn from one pair, triplet or page, whose members go by their arguments' names."""
        self._engine.learn_one(members, told)

    def _read(self, members: dict[str, Any], kind: int, w: Any, role: Any) -> Constraints:
        tables = self._engine.reader().tables(members)
        count = arguments.same_length(**dict(zip(members, tables, strict=True)))
        weights = arguments.per_row(arguments.weight, w, count, "w")
        self._engine.bound().encoder.check_all_comparable(tables)
        return Constraints(tables, new_feedback(count, kind, weights, role))

    def _row(self, item: Any) -> Any:
        """Return the row that an argument stands for."""
        return item

    def _role(self, item: Any) -> int:
        """Tell what an argument is, if it is the first row of a constraint."""
        return ITEM

    def _rows(self, X: Any) -> tuple[Any, Any]:
        """Return the mini-batch that an argument stands for, and the roles of its rows."""
        return X, ITEM
