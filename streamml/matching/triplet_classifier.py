"""Predicting which of two rows is nearer to a third."""

from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np

from .._encoder import arguments, frames
from .._encoder.events import Encoded
from .._encoder.tables import Table
from .._engine.components import Components
from .._engine.loops import GOAL, WEIGHT, margin_of
from ..learners import measuring
from ..learners.base import Learner
from ..neighbors.index import Index
from . import samples
from .base import RecordClassifier
from .records import PhraseReader
from .triplet_calibration import TripletCalibration


def _margin_of_rows(parts: Components, anchor: Any, a: Any, b: Any) -> float:
    """Return how much nearer `a` is to the anchor than `b` is, for rows of any kind."""
    members = {"anchor": anchor, "a": a, "b": b}
    parts = measuring.stand_in(parts, lambda reader: Table(reader.rows(members)))
    encoded = []
    for name, row in members.items():
        vector, document = parts.encoder.encode(row, name)
        encoded.append(Encoded(vector.copy(), document))  # the next row may overwrite the vector
    to_a = parts.metric.distance(encoded[0], encoded[1])
    to_b = parts.metric.distance(encoded[0], encoded[2])
    return margin_of(to_a**2, to_b**2)


class TripletClassifier(RecordClassifier, saved_as="TripletClassifier"):
    """Predicts which of two rows is more like a third, and learns the distance from the answers.

    It is a River classifier of samples `{"anchor": row, "a": row, "b": row}`, whose label is True
    if the anchor is more like `a` than like `b`. The probability rises with the difference of
    the two squared distances over their sum, along a logistic curve that is fitted to the latest
    answers. Swapping `a` and `b` swaps the probabilities.

    A row is whatever the learner takes. A field whose first values have two words or more on
    average is text, and is compared as in `PairClassifier`.

    Args:
        learner: The learner, which is used as it is and not copied. None means `OnlineITML()`.
            With an `Index`, a row may be the id of one of its items.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics
        >>> triplets = sm.iter_triplets(datasets.ImageSegments(), seed=0)
        >>> model = sm.TripletClassifier()
        >>> round(evaluate.progressive_val_score(triplets, model, metrics.Accuracy()).get(), 2)
        0.92
    """

    _LEARNER_TYPES = (Learner, Index)
    _OWN = RecordClassifier._OWN | {"_has_index", "_plain_for", "_plain_size"}
    _PART = "_calibration"

    def __init__(self, learner: Learner | Index | None = None) -> None:
        self._start(locals())
        self._calibration = TripletCalibration()
        self._has_index = isinstance(learner, Index)
        # The number of fields of a row that surely has no text, and the columns that it holds for.
        self._plain_size = -1
        self._plain_for: object = None

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new model with the same options, and with `include_attributes` all it learned.

        The clone of an index has the same items, so that it knows their ids.
        """
        twin = super().clone(new_params, include_attributes)
        index: Any = self.learner
        cloned: Any = twin.learner
        if self._has_index and isinstance(cloned, Index) and not len(cloned):
            with self._engine.lock:
                ids = list(index)
                if ids:
                    cloned.add_many(ids, [*map(index.get, ids)], [*map(index.payload, ids)])
        return twin

    # Reading rows.

    def _reader(self, will_learn: bool = True) -> PhraseReader:
        return PhraseReader(self._engine.bound(), will_learn)

    def _are_plain(self, parts: Components, anchor: Any, a: Any, b: Any) -> bool:
        """Tell quickly that rows have no text: the learner has none, and they no new field."""
        if parts.quick is not self._plain_for:
            kinds = self._reader().kinds
            self._plain_size = -1 if kinds.texts else len(kinds.known)
            self._plain_for = parts.quick
        if type(anchor) is type(a) is type(b) is dict:
            return len(anchor) == len(a) == len(b) == self._plain_size
        return type(anchor) is np.ndarray

    def _prepared(self, *members: Any) -> Sequence[Any]:
        return members if self._has_index else super()._prepared(*members)

    def _prepared_many(self, **members: Any) -> Sequence[Any]:
        return list(members.values()) if self._has_index else super()._prepared_many(**members)

    # River's calls. A triplet of floats takes about as long as a few dozen Python calls, so its way
    # is written out in them.

    def predict_proba_one(self, x: Any, **kwargs: Any) -> dict[Any, float]:
        """Return the probabilities that the anchor is more like `b` (False) and like `a` (True)."""
        engine = self._engine
        with engine.lock:
            parts = engine.bound()
            quick = parts.quick
            is_plain = type(x) is dict and not self._has_index
            if is_plain and quick.read_floats(x.get("anchor"), x.get("a"), x.get("b")):
                margin = parts.measure_margin(parts.feedback_state, quick.triplet)
            else:
                margin = self._margin(parts, *samples.rows_of(x, samples.TRIPLET))
            return self._calibration.probabilities(margin)

    def predict_one(self, x: Any, **kwargs: Any) -> bool:
        """Tell whether the anchor is more like `a` than like `b`."""
        return self.predict_proba_one(x)[True] > 0.5

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn whether the anchor of `{"anchor": row, "a": row, "b": row}` is more like `a`."""
        if type(y) is not bool:
            y = samples.label(y)
        positive = "a" if y else "b"
        negative = "b" if y else "a"
        if type(x) is dict and not self._has_index:
            engine = self._engine
            with engine.lock:
                if engine.learn_plain_triplet(x.get("anchor"), x.get(positive), x.get(negative), w):
                    self._calibration.update(engine.feedback.item(GOAL), w)
                    return
        samples.rows_of(x, samples.TRIPLET)  # which refuses a sample of another form
        self.learn_triplet(x["anchor"], x[positive], x[negative], w=w)

    # Margins.

    def _margin(self, parts: Components, anchor: Any, a: Any, b: Any) -> float:
        if self._has_index:
            return self._margin_in_index(anchor, a, b)
        if self._are_plain(parts, anchor, a, b):
            vectors = parts.quick.read_many((anchor, a, b))
            if vectors is not None:
                return parts.measure_margin(parts.feedback_state, vectors[None])
        return _margin_of_rows(parts, *self._reader(will_learn=False).read(anchor, a, b).rows)

    def _margin_in_index(self, anchor: Any, a: Any, b: Any) -> float:
        to_a = self.learner.distance(anchor, a)
        to_b = self.learner.distance(anchor, b)
        return margin_of(to_a**2, to_b**2)

    # Other feedback.

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Learn that `anchor` is nearer to `positive` than to `negative`."""
        weight = arguments.weight(w)
        with self._engine.lock:
            margin = self._teach(anchor, positive, negative, weight)
            if weight:
                self._calibration.update(margin, weight)

    def _teach(self, anchor: Any, positive: Any, negative: Any, weight: float) -> float:
        """Teach the learner a triplet of any rows, and return the margin that it had before."""
        if self._has_index:
            margin = self._margin_in_index(anchor, positive, negative)
            self.learner.learn_triplet(anchor, positive, negative, w=weight)
            return margin
        if not self._are_plain(self._engine.bound(), anchor, positive, negative):
            anchor, positive, negative = self._prepared(anchor, positive, negative)
        self.learner.learn_triplet(anchor, positive, negative, w=weight)
        return float(self._engine.feedback[0, GOAL])

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from corresponding anchors, positives and negatives, as one at a time.

        With an index they teach the distance, and leave the calibration as it is.
        """
        if self._has_index:
            super().learn_triplets(A, P, N, w=w)
            return
        with self._engine.lock:
            A, P, N = self._prepared_many(A=A, P=P, N=N)
            tables, feedback = self._read_triplets(A, P, N, w)
            weighted = np.flatnonzero(feedback[:, WEIGHT])
            if len(weighted) < len(feedback):  # so that the loop writes into this very array
                tables = [table.take(weighted) for table in tables]
                feedback = feedback[weighted]
            self._engine.learn_tables(tables, feedback)
            for margin, weight in feedback[:, [GOAL, WEIGHT]].tolist():
                self._calibration.update(margin, weight)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: the rows that were `shown`, and those that were `clicked`.

        Both are mini-batches, and `clicked` is a part of `shown`. If it is empty, nothing changes.
        """
        if self._has_index:
            self.learner.learn_clicks(query, shown, clicked, w=w)
        else:
            super().learn_clicks(query, shown, clicked, w=w)

    def forget_one(self, x: Any) -> int:
        """Erase a row, whichever member of a triplet it was. An id removes that item of an index.

        No copy of its values stays, but what it taught the metric and the probabilities does.

        Returns:
            The number of the index's items, or of the learner's labelled samples, that were erased.
        """
        index: Any = self.learner
        if not self._has_index:
            return super().forget_one(x)
        with self._engine.lock:
            may_be_id = isinstance(x, Hashable) and not frames.is_matrix(x)
            if may_be_id and x in index:
                index.remove(x)
                return 1
            if may_be_id and not isinstance(x, tuple):  # a tuple may be a row as well
                return 0
            return int(index.learner.forget_one(x))
