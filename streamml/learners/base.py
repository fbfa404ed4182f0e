"""The interface that both online learners have."""

import copy
from collections.abc import Hashable
from typing import Any, ClassVar

import numpy as np
from river import base

from .. import _features, _geometry, _prior, _values
from .._features import Table
from .._kernels.state import DISSIMILAR, EXACT, LOW_RANK, SIMILAR, TRIPLET, Floats
from .._model import Model
from .._options import Options
from .._projection import Projection
from .._schema import column_name
from .._stream import Stream


def _verdict(similar: Any) -> int:
    return SIMILAR if _values.similar(similar) else DISSIMILAR


def _squared(distance: Any) -> float:
    return _values.non_negative(distance, "distance") ** 2


def _check_one_of(similar: Any, distance: Any) -> None:
    if distance is not None and similar is not True:
        raise ValueError("give either similar= or distance=, not both")


class Learner(Model, base.SupervisedTransformer, base.MiniBatchSupervisedTransformer):
    """A distance that is learned from a stream: the base of `OnlineITML` and `OnlineDRIFT`.

    A row is a dict of features or a flat array. A mini-batch is a pandas or polars frame, a 2-D
    array or a list of dicts, and gives the same result as its rows one at a time. The `w` of a
    learn call weighs its loss; a mini-batch takes one weight, or one for each row.
    """

    _IS_DRIFT: ClassVar[bool]
    _MUTABLE = frozenset(
        ["learning_rate", "diagonal_rate", "forgetting", "similar_within", "dissimilar_beyond"]
    )
    _stream: Stream

    def _start(self, arguments: dict[str, Any]) -> None:
        """Take the constructor's `locals()`."""
        options = {name: value for name, value in arguments.items() if name != "self"}
        options["prior"] = _prior.frozen(options["prior"])
        if isinstance(options["nominal"], (list, tuple)):
            options["nominal"] = list(options["nominal"])
        vars(self).update(options, _stream=Stream(Options(self._IS_DRIFT, **options)))

    def _configure(self, options: dict[str, Any]) -> None:
        with self._stream.lock:
            self._stream.options = Options(self._IS_DRIFT, **options)
            self._stream.bind()

    def __getstate__(self) -> dict[str, Any]:
        with self._stream.lock:
            return {"options": self._options(), "parts": copy.deepcopy(self._stream.parts())}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(state["options"])
        self._stream.restore(state["parts"])

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:  # type: ignore[override]
        """Learn from a labelled sample, by mining constraints from the window of recent ones."""
        stream = self._stream
        with stream.lock:
            stream.learn_sample(x, y, w, stream.role)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from labelled samples."""
        with self._stream.lock:
            self._stream.learn_samples(X, y, w, self._stream.role)

    def learn_pair(
        self, a: Any, b: Any, similar: Any = True, *, distance: float | None = None, w: float = 1.0
    ) -> None:
        """Learn that two rows are similar or dissimilar, or lie at a known `distance`."""
        _check_one_of(similar, distance)
        kind, target = (_verdict(similar), 0.0) if distance is None else (EXACT, _squared(distance))
        with self._stream.lock:
            self._stream.learn_constraint({"a": a, "b": b}, kind, target, w)

    def learn_pairs(
        self, A: Any, B: Any, similar: Any = True, *, distance: Any = None, w: Any = 1.0
    ) -> None:
        """Learn from the pairs of corresponding rows of `A` and `B`."""
        _check_one_of(similar, distance)
        with self._stream.lock:
            tables, notes = self._stream.read_constraints({"A": A, "B": B}, EXACT, w)
            if distance is None:
                notes[:, 0] = _features.per_row(_verdict, similar, len(notes), "similar")
            else:
                notes[:, 1] = _features.per_row(_squared, distance, len(notes), "distance")
            self._stream.learn_tables(tables, notes)

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Learn that `anchor` is nearer to `positive` than to `negative`."""
        members = {"anchor": anchor, "positive": positive, "negative": negative}
        with self._stream.lock:
            self._stream.learn_constraint(members, TRIPLET, 0.0, w)

    def learn_triplets(self, A: Any, P: Any, N: Any, *, w: Any = 1.0) -> None:
        """Learn from the triplets of corresponding anchors, positives and negatives."""
        with self._stream.lock:
            read = self._stream.read_constraints({"A": A, "P": P, "N": N}, TRIPLET, w)
            self._stream.learn_tables(*read)

    def distance(self, a: Any, b: Any) -> float:
        """Return the distance between two rows. It is never squared."""
        with self._stream.lock:
            stream = self._stream.stand_in(lambda r: Table([r.row(a, "a"), r.row(b, "b")]))
            first = stream.query(a, "a").copy()
            return float(stream.metric.distances(first, stream.query(b, "b")))

    def transform_one(self, x: Any) -> dict[Hashable, float]:
        """Map a row to where Euclidean distances are the learned ones.

        The keys are `features`, or 0 to r - 1 with `rank=r`.
        """
        with self._stream.lock:
            stream = self._stream.stand_in(lambda reader: Table([reader.row(x)]))
            values = self._transform(stream, stream.query(x)[None])[0]
            return dict(zip(_output_names(stream), values.tolist(), strict=True))

    def transform_many(self, X: Any) -> Any:
        """Map rows. A frame gives a frame of the same library; anything else gives an array."""
        with self._stream.lock:
            stream = self._stream.stand_in(lambda reader: reader.table(X))
            values = self._transform(stream, stream.queries(X))
            return _features.table_like(X, values, _output_names(stream))

    def _transform(self, stream: Stream, rows: Floats) -> Floats:
        metric, centred = stream.metric, stream.options.standardize
        if stream is not self._stream and rows.size:
            # A pipeline transforms before it learns, so the first rows must scale themselves.
            centred = centred and not _prior.size_of(stream.options.prior)
            metric.calibrate(rows, stream.options)
        z = metric.standardise(rows) + (0 if centred else metric.centre * metric.gain)
        return _geometry.apply(metric.geometry, metric.output_factor(), z)

    @property
    def features(self) -> list[Hashable]:
        """The columns of `matrix`: numeric features by name, and categories as "feature=value"."""
        with self._stream.lock:
            return [column_name(column) for column in self._stream.schema.columns]

    @property
    def matrix(self) -> Floats:
        """A copy of the matrix, in the features' own units: `distance**2 == z @ matrix @ z`."""
        with self._stream.lock:
            metric = self._stream.metric
            factor = _geometry.dense(metric.geometry, metric.factor) * metric.gain
            return factor.T @ factor

    def feature_importances(self) -> dict[Hashable, float]:
        """Return each feature's share of the metric, largest first. The shares sum to one.

        A share is the squared distance that the feature's own spread makes, so units do not matter.
        """
        with self._stream.lock:
            metric = self._stream.metric
            parts = (metric.factor**2).sum(axis=0) * metric.variances()
            parts = parts if parts.any() else np.ones(len(parts))
            shares = self._stream.schema.by_feature(parts / parts.sum())
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def export(self) -> Projection:
        """Return the metric as a matrix and an offset, for a vector database or as a `prior=`."""
        with self._stream.lock:
            metric = self._stream.metric
            components = _geometry.dense(metric.geometry, metric.output_factor()) * metric.gain
            offset = -(components @ metric.centre) * self._stream.options.standardize
            return Projection(self.features, components, offset, metric.centre.copy())


def _output_names(stream: Stream) -> list[Hashable]:
    if stream.metric.geometry == LOW_RANK:
        return list(range(stream.metric.size))
    return [column_name(column) for column in stream.schema.columns]
