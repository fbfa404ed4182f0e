"""What the kNN classifier and regressor share."""

import abc
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .. import _tuning as tuning
from .._base import checks
from .._vote.base import NeighborSpec
from ..learners.model import LearnerModel

_MOST_SHOWN = 6  # voters in `debug_one`, when the vote chooses their number
_MOST_TERMS_SHOWN = 12  # of those that the query lacks


class Neighbor(NamedTuple):
    """One of the stored samples behind a prediction.

    Attributes:
        x: Its features, without the missing ones.
        y: Its target.
        distance: Its distance from the query, under the current metric.
        weight: Its share of the prediction. A class's shares add up to its chance, among the
            classes that have a voter. In the regressor's local fit a share can be negative.
        age: The number of samples learned since, counting itself.
    """

    x: dict[Hashable, Any]
    y: Any
    distance: float
    weight: float
    age: int


class KNN(LearnerModel):
    """Predicts from the window that its learner mines."""

    _MUTABLE = LearnerModel._MUTABLE | {"n_neighbors", "window_size", "weighted", "adaptive_memory"}
    _OWN = LearnerModel._OWN | {"_spec"}
    _spec: NeighborSpec

    @abc.abstractmethod
    def _voting(self, options: dict[str, Any]) -> tuple[str, str]:
        """Check the subclass's own options; return the kind of targets and the weighting."""

    def _configure(self, options: dict[str, Any]) -> None:
        if (neighbors := options["n_neighbors"]) is not None:
            checks.integer("n_neighbors", neighbors)
        checks.integer("window_size", options["window_size"])
        for name in "weighted", "adaptive_memory":
            checks.flag(name, options[name])
        targets, weighting = self._voting(options)
        neighbors = int(neighbors or (0 if weighting == "adaptive" else tuning.USUAL_NEIGHBORS))
        size, managed = int(options["window_size"]), bool(options["adaptive_memory"])
        self._spec = NeighborSpec(targets, size, neighbors, weighting, managed)

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Store a sample and learn from it. `w` weighs both its updates and its later votes."""
        self._engine.learn_sample(x, y, w, self._spec)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from samples, with the same result as one at a time."""
        self._engine.learn_samples(X, y, w, self._spec)

    @abc.abstractmethod
    def predict_one(self, x: Any, **kwargs: Any) -> Any:
        """Predict a row's target."""

    def neighbors_one(self, x: Any, n_neighbors: int | None = None) -> list[Neighbor]:
        """Return the samples that a prediction for `x` rests on, nearest first.

        With `n_neighbors`, return that many of the nearest instead, whether they vote or not.
        """
        if n_neighbors is not None:
            checks.integer("n_neighbors", n_neighbors)
        voters = self._engine.voters(x, self._spec, n_neighbors)
        return [Neighbor(s.cells, s.target, s.distance, s.share, s.age) for s in voters]

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the heaviest voters for `x`, with each feature's part in each distance.

        A neighbour's parts sum to its squared distance. One can be negative, where a difference
        offsets that of a correlated feature.
        """
        from river.utils.pretty import print_table

        with self._engine.lock:
            neighbors = self.neighbors_one(x)
            if not neighbors:
                return "No samples have been learned yet."
            heaviest = sorted(neighbors, key=lambda neighbor: -abs(neighbor.weight))
            others = heaviest[self._spec.neighbors or _MOST_SHOWN :]
            neighbors = [n for n in neighbors if not any(n is other for other in others)]
            values, parts = self._engine.explain(x, [neighbor.x for neighbor in neighbors])
            prediction = self.predict_one(x)
        totals = {name: sum(abs(p.get(name, 0)) for p in parts) for part in parts for name in part}
        names = sorted(totals, key=lambda name: -totals[name])
        terms = [name for name in names if not all(name in part for part in parts)]
        names = [name for name in names if name not in terms[_MOST_TERMS_SHOWN:]]

        def cell(value: Any) -> str:
            if isinstance(value, np.ndarray):
                return f"{len(value)} numbers"
            return f"{value:,.{decimals}f}" if isinstance(value, float) else str(value)

        columns = [
            ["Target", "Distance", "Vote", *map(str, names)],
            ["", "", "", *(cell(values.get(name, 0 if name in terms else "?")) for name in names)],
        ]
        for neighbor, part in zip(neighbors, parts, strict=True):
            head = [cell(neighbor.y), cell(neighbor.distance), f"{neighbor.weight:.0%}"]
            columns.append(head + [cell(part.get(name, 0.0)) for name in names])
        headers = ["Name", "Value", *(f"Neighbor {i + 1}" for i in range(len(neighbors)))]
        rest = f"\n{len(others)} more share {sum(n.weight for n in others):.0%}." if others else ""
        return f"{print_table(headers, columns)}\n{rest}\nPrediction: {cell(prediction)}"
