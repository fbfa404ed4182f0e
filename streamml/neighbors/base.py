"""What the kNN classifier and regressor share."""

import abc
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _features, _options
from .._core import Role
from .._host import Host
from .._kernels.state import Floats
from .._stream import Stream


class Neighbor(NamedTuple):
    """One of the stored samples behind a prediction.

    Attributes:
        x: Its features, without the missing ones.
        y: Its target.
        distance: Its distance from the query, under the current metric.
        weight: Its share of the vote.
        age: The number of samples learned since, counting itself.
    """

    x: dict[Hashable, float | str]
    y: Any
    distance: float
    weight: float
    age: int


class KNN(Host):
    """Predicts from the window that its learner mines."""

    _MUTABLE = Host._MUTABLE | {"n_neighbors", "window_size", "weighted"}
    _role: Role

    @abc.abstractmethod
    def _voting(self, options: dict[str, Any]) -> tuple[str, int]:
        """Check the subclass's own options; return the kind of targets and of vote."""

    @abc.abstractmethod
    def _predict(self, stream: Stream, row: Floats) -> Any:
        """Predict from a row's columns."""

    def _configure(self, options: dict[str, Any]) -> None:
        _options.integer("n_neighbors", options["n_neighbors"])
        _options.integer("window_size", options["window_size"])
        _options.flag("weighted", options["weighted"])
        targets, vote = self._voting(options)
        self._role = Role(targets, int(options["window_size"]), int(options["n_neighbors"]), vote)

    def __getstate__(self) -> dict[str, Any]:
        return self._options()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._start(**state)

    def _ready(self, stream: Stream) -> Stream:
        """Make sure that a window filled under other settings is searched under ours."""
        if stream.role != self._role and len(stream.window):
            stream.take_role(self._role)
        return stream

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Store a sample and learn from it. `w` weighs both its updates and its later votes."""
        stream = self.learner._stream
        with stream.lock:
            stream.learn_sample(x, y, w, self._role)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from samples, with the same result as one at a time."""
        stream = self.learner._stream
        with stream.lock:
            stream.learn_samples(X, y, w, self._role)

    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's target. Before any learning: None for a class, 0.0 for a number."""
        stream = self.learner._stream
        with stream.lock:
            if stream.role is not self._role:
                self._ready(stream)
            return self._predict(stream, stream.query(x))

    def predict_many(self, X: Any) -> Any:
        """Predict each row's target: a series for a frame, else an array."""
        stream = self.learner._stream
        with stream.lock:
            rows = self._ready(stream).queries(X)
            return _features.series_like(X, [self._predict(stream, row) for row in rows])

    def neighbors_one(self, x: Any) -> list[Neighbor]:
        """Return the samples that a prediction for `x` rests on, nearest first."""
        stream = self.learner._stream
        with stream.lock:
            window, row = stream.window, self._ready(stream).query(x)
            slots, shares = stream.votes(row)
            distances = stream.metric.distances(row, window.rows[slots]) if len(slots) else row
            return [
                Neighbor(
                    stream.schema.cells(window.rows[slot]),
                    stream.targets.decode(window.targets[slot]),
                    float(distances[i]),
                    float(shares[i]),
                    window.samples - int(window.stamps[slot]),
                )
                for i, slot in sorted(enumerate(slots), key=lambda pair: distances[pair[0]])
            ]

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the neighbours of `x`, and of each feature's part in their distances.

        A neighbour's parts sum to its squared distance. One can be negative, where a difference
        offsets that of a correlated feature.
        """
        from river.utils.pretty import print_table

        stream = self.learner._stream
        with stream.lock:
            neighbors = self.neighbors_one(x)
            if not neighbors:
                return "No samples have been learned yet."
            schema, row = stream.schema, stream.query(x)
            rows = np.array([schema.vector(neighbor.x) for neighbor in neighbors], float)
            parts = [schema.by_feature(part) for part in stream.metric.parts(row, rows)]
            values, prediction = schema.cells(row), self.predict_one(x)
        names = sorted(parts[0], key=lambda name: -sum(abs(part[name]) for part in parts))

        def cell(value: Any) -> str:
            return f"{value:,.{decimals}f}" if isinstance(value, float) else str(value)

        columns = [
            ["Target", "Distance", "Vote", *map(str, names)],
            ["", "", "", *(cell(values.get(name, "?")) for name in names)],
        ]
        for neighbor, part in zip(neighbors, parts, strict=True):
            head = [cell(neighbor.y), cell(neighbor.distance), f"{neighbor.weight:.0%}"]
            columns.append(head + [cell(part[name]) for name in names])
        headers = ["Name", "Value", *(f"Neighbor {i + 1}" for i in range(len(neighbors)))]
        return f"{print_table(headers, columns)}\n\nPrediction: {cell(prediction)}"
