"""What the kNN classifier and regressor share."""

import abc
from collections.abc import Hashable
from typing import Any, NamedTuple

from .._base import checks
from .._prediction.votes import NeighborSpec
from ..learners.model import LearnerModel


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


class KNN(LearnerModel):
    """Predicts from the window that its learner mines."""

    _MUTABLE = LearnerModel._MUTABLE | {"n_neighbors", "window_size", "weighted"}
    _OWN = LearnerModel._OWN | {"_spec"}
    _spec: NeighborSpec

    @abc.abstractmethod
    def _voting(self, options: dict[str, Any]) -> tuple[str, str]:
        """Check the subclass's own options; return the kind of targets and the weighting."""

    def _configure(self, options: dict[str, Any]) -> None:
        checks.integer("n_neighbors", options["n_neighbors"])
        checks.integer("window_size", options["window_size"])
        checks.flag("weighted", options["weighted"])
        targets, weighting = self._voting(options)
        sizes = int(options["window_size"]), int(options["n_neighbors"])
        self._spec = NeighborSpec(targets, *sizes, weighting)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Store a sample and learn from it. `w` weighs both its updates and its later votes."""
        self._engine.learn_sample(x, y, w, self._spec)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from samples, with the same result as one at a time."""
        self._engine.learn_samples(X, y, w, self._spec)

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's target."""

    def neighbors_one(self, x: Any) -> list[Neighbor]:
        """Return the samples that a prediction for `x` rests on, nearest first."""
        voters = self._engine.voters(x, self._spec)
        return [Neighbor(s.cells, s.target, s.distance, s.share, s.age) for s in voters]

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the neighbours of `x`, and of each feature's part in their distances.

        A neighbour's parts sum to its squared distance. One can be negative, where a difference
        offsets that of a correlated feature.
        """
        from river.utils.pretty import print_table

        with self._engine.lock:
            neighbors = self.neighbors_one(x)
            if not neighbors:
                return "No samples have been learned yet."
            values, parts = self._engine.explain(x, [neighbor.x for neighbor in neighbors])
            prediction = self.predict_one(x)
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
