"""What the classifiers of pairs and of triplets share."""

import abc
from collections.abc import Hashable, Sequence
from typing import Any

from river import base

from .._encoder import frames
from .._encoder.columns import row_key
from .._encoder.values import is_missing
from ..learners.model import LearnerModel
from . import samples, texts
from .comparisons import field_of
from .fields import fields_of
from .records import RecordReader


class RecordClassifier(LearnerModel, base.Classifier):
    """A River classifier whose samples hold several rows, which may be raw records.

    It takes every kind of feedback, and hands its learner comparisons in place of text.
    """

    @abc.abstractmethod
    def _reader(self, will_learn: bool = True) -> RecordReader:
        """Return a reader for the records of one call. Hold the lock while it is in use."""

    def _prepared(self, *members: Any) -> Sequence[Any]:
        """Return the rows that the learner is to get for one constraint."""
        return self._reader().read(*members).rows

    def _prepared_many(self, **members: Any) -> Sequence[Any]:
        """Return the mini-batches that it is to get for many."""
        return self._reader().read_many(members).members

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Teach the learner that two rows are similar or dissimilar, or lie at a `distance`."""
        with self._engine.lock:
            a, b = self._prepared(a, b)
            self.learner.learn_pair(a, b, similar, distance=distance, w=w)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from the pairs of corresponding rows of `A` and `B`, as one at a time."""
        with self._engine.lock:
            A, B = self._prepared_many(A=A, B=B)
            self.learner.learn_pairs(A, B, similar, distance=distance, w=w)

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Teach the learner that `anchor` is nearer to `positive` than to `negative`."""
        with self._engine.lock:
            self.learner.learn_triplet(*self._prepared(anchor, positive, negative), w=w)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from the triplets of corresponding anchors, positives and negatives."""
        with self._engine.lock:
            self.learner.learn_triplets(*self._prepared_many(A=A, P=P, N=N), w=w)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: the rows that were `shown`, and those that were `clicked`.

        Both are mini-batches, and `clicked` is a part of `shown`. If it is empty, nothing changes.
        """
        page = frames.rows_of(shown, "shown")
        chosen = frames.rows_of(clicked, "clicked")
        with self._engine.lock:
            reader = self._reader()
            query, *rows = reader.read(query, *page).rows if page else [query]
            if reader.kinds.texts:
                positions = _clicked_records(reader, page, chosen)
            else:
                positions = self._find_clicked(page, chosen)
            self._learn_page(query, rows, positions, w)

    def forget_one(self, x: Any) -> int:
        """Erase a row, whichever member of a pair or a triplet it was.

        No copy of its values stays, but what it taught the metric and the probabilities does.

        Returns:
            The number of the learner's labelled samples that were this row.
        """
        with self._engine.lock:
            reader = self._reader(will_learn=False)
            row = reader.read(x, x).rows[0]
            texts.clear_cache()
            if reader.kinds.texts and not _has_own_values(row):
                return 0  # the learner has had nothing but comparisons
            return self.learner.forget_one(row)

    def _unit_test_skips(self) -> set[str]:
        return samples.checks_on_single_rows(self)


def _has_own_values(row: Any) -> bool:
    record = fields_of(row)
    if record is None:
        return True
    return any(field_of(name) == name and not is_missing(v) for name, v in record.items())


def _clicked_records(reader: RecordReader, page: Sequence[Any], clicked: Sequence[Any]) -> set[int]:
    """Return the positions of the clicked records. Their comparisons would not tell them apart."""

    def key(row: Any) -> Hashable:
        return row_key(reader.kinds.cells(fields_of(row) or {}))

    keys = [key(row) for row in page]
    chosen = [key(row) for row in clicked]
    for i, wanted in enumerate(chosen):
        if wanted not in keys:
            raise ValueError(f"row {i} of clicked is not among the rows that were shown")
    return {i for i, own in enumerate(keys) if own in chosen}
