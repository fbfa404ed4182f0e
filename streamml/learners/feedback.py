"""What every online model does: take pairs, triplets and pages, and say how learning goes."""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

from .. import _tuning as tuning
from .._encoder import arguments
from .._encoder.columns import row_key
from .._encoder.tables import Table
from .._engine.engine import Engine, new_feedback
from .._engine.loops import GOAL, KIND
from .._kernels.state import CHOICE, DISSIMILAR, EXACT, ITEM, SIMILAR, TRIPLET, Floats
from .._persistence.saved_model import Model

_Constraints = tuple[list[Table], Floats]  # a table for each member, and the feedback


class Status(NamedTuple):
    """Plain values that are cheap enough to log. None means that there is nothing to go by yet.

    Attributes:
        rows_seen: The rows that the learner has met: samples, items, and members of constraints.
        constraints: The pairs, triplets and pages that it has learned from, given or mined.
        agreement: How often the metric put two distances in the order that the feedback did, before
            learning from it. The two come from one triplet, one page of results, or two pairs in a
            row. It spans about the latest 1,000 such comparisons, and begins again when preferences
            change. It is None until there have been 100.
        prior_agreement: The same, for the metric that the learner started from.
        samples_seen: The labelled samples that were learned.
        samples_stored: Those that a search looks at.
        samples_aside: Those of earlier concepts. With the stored ones, at most `window_size`.
        span: How many of the latest samples have lately predicted best, and teach the metric.
        accuracy: That of about the last 1,000 predictions of a class, each made before learning.
        error: Their mean absolute error, for continuous targets.
        changes: The values of `samples_seen` at which the concept changed; the latest 100.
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
        with self._engine.lock:
            parts = self._engine.bound()
            shares = parts.feedback.agreement
            is_known = shares.comparisons >= tuning.FEWEST_COMPARISONS
            score = parts.vote.score if parts.vote.graded else None
            return Status(
                rows_seen=parts.scaler.rows_seen,
                constraints=parts.rule.rounds,
                agreement=shares.learned if is_known else None,
                prior_agreement=shares.prior if is_known else None,
                samples_seen=parts.memory.samples_seen,
                samples_stored=len(parts.memory),
                samples_aside=len(parts.concepts),
                span=parts.span,
                accuracy=None if parts.targets.continuous else score,
                error=score if parts.targets.continuous else None,
                changes=tuple(
                    parts.monitor.changes.tolist() + parts.feedback.preference.changes.tolist()
                ),
            )

    def __getstate__(self) -> dict[str, Any]:
        with self._engine.lock:
            return super().__getstate__()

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
            weight, role, query = arguments.weight(w), self._role(query), self._row(query)
            if not good or len(shown) < 2:
                self._engine.reader().row(query, "query")
            elif not self._engine.settled().options.adaptive:  # which has a step for triplets alone
                P, N = ([pair[i] for pair in itertools.product(good, others)] for i in (0, 1))
                triplets = {"A": [query] * len(P), "P": P, "N": N}
                self._engine.learn_tables(*self._read(triplets, TRIPLET, weight, role))
            else:
                if (even := len(shown) + len(shown) % 2) > self._engine.bound().candidates:
                    self._engine.change(setattr, "candidates", even, rebind=True)
                page = {f"row {i} of the page": x for i, x in enumerate([*good, *others])}
                self._engine.learn_one({"query": query} | page, (CHOICE, len(good), weight, role))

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
