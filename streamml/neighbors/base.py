"""What the kNN classifier and regressor share."""

import abc
import functools
from collections.abc import Hashable
from typing import Any

import numpy as np

from .. import _tuning as tuning
from .._base import checks
from .._engine import queries
from .._engine.components import Components
from .._engine.measuring import explain
from .._engine.queries import Neighbor as Neighbor
from .._memory.votes.class_vote import ClassVote
from .._memory.votes.voters import NeighborSpec
from ..learners.model import WindowModel

_MOST_SHOWN = 6  # voters in `debug_one`, when the vote chooses their number
_MOST_TERMS_SHOWN = 12  # of those that the query lacks
_ADDITIVE = "The additive score gives {} {:.0%}, which moves its probability from {:.0%} to {:.0%}."


def spelled(value: Any, decimals: int) -> str:
    """Return a value as a table shows it."""
    if isinstance(value, np.ndarray):
        return f"{len(value)} numbers"
    return f"{value:,.{decimals}f}" if isinstance(value, float) else str(value)


def _additive_part(parts: Components) -> list[float]:
    """Return the last prediction's probability by any additive model, without it, and in all."""
    if not isinstance(vote := parts.vote, ClassVote) or not len(parts.additive.biases):
        return []
    without = vote.without_additive(parts.memory.class_counts > 0)
    each = parts.additive.probabilities, without, vote.probabilities
    return [probabilities[int(vote.prediction)] for probabilities in each]


class KNN(WindowModel):
    """Predicts from the window that its learner mines."""

    _MUTABLE = WindowModel._MUTABLE | {"n_neighbors", "window_size", "weighted"}
    _MUTABLE |= {"adaptive_memory", "delay"}

    @abc.abstractmethod
    def _voting(self, options: dict[str, Any]) -> tuple[str, str]:
        """Check the subclass's own options; return the kind of targets and the weighting."""

    def _configure(self, options: dict[str, Any]) -> None:
        checks.integer("n_neighbors", neighbors := options["n_neighbors"], or_none=True)
        checks.integer("window_size", options["window_size"])
        for name in "weighted", "adaptive_memory":
            checks.flag(name, options[name])
        targets, weighting = self._voting(options)
        neighbors = int(neighbors or (0 if weighting == "adaptive" else tuning.USUAL_NEIGHBORS))
        size, managed = int(options["window_size"]), bool(options["adaptive_memory"])
        checks.integer("delay", delay := options["delay"], 0)
        if 2 * delay > size:
            raise ValueError(
                f"delay ({delay}) must not exceed half of window_size ({size}), since samples are "
                "graded without the latest ones; raise window_size"
            )
        self._spec = NeighborSpec(targets, size, neighbors, weighting, managed, int(delay))

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Store a sample and learn from it. `w` weighs both its updates and its later votes."""
        self._engine.learn_sample(x, y, w, self._spec)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from samples, with the same result as one at a time."""
        self._engine.learn_samples(X, y, w, self._spec)

    def _predict_many(self, X: Any) -> list[Any]:
        with self._engine.lock:
            parts = self._engine.serving(self._spec)
            found = queries.predict_each(parts, X, 0)[0].tolist()
            return [parts.targets.decode(stored) if stored == stored else None for stored in found]

    def neighbors_one(self, x: Any, n_neighbors: int | None = None) -> list[Neighbor]:
        """Return the samples that a prediction for `x` rests on, nearest first.

        With `n_neighbors`, return that many of the nearest instead, whether they vote or not.
        """
        checks.integer("n_neighbors", n_neighbors, or_none=True)
        return self._engine.ask(queries.voters, x, n_neighbors, spec=self._spec)

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the heaviest voters for `x`, with their values.

        Beside a value stands that feature's share of the neighbour's squared distance. A voter's
        influence is the size of its weight, as a share of all.
        """
        from river.utils.pretty import print_table

        with self._engine.lock:
            neighbors = self.neighbors_one(x)
            if not neighbors:
                return "No samples have been learned yet."
            heaviest = sorted(neighbors, key=lambda neighbor: -abs(neighbor.weight))
            others = heaviest[self._spec.neighbors or _MOST_SHOWN :]
            neighbors = [n for n in neighbors if not any(n is other for other in others)]
            values, parts = self._engine.ask(explain, x, [neighbor.x for neighbor in neighbors])
            prediction = self._engine.predict_one(x, self._spec)
            additive = self._engine.ask(_additive_part, spec=self._spec)
        totals = {name: sum(p.get(name, 0) for p in parts) for part in parts for name in part}
        names = sorted(totals, key=lambda name: -totals[name])
        terms = [name for name in names if not all(name in part for part in parts)]
        names = [name for name in names if name not in terms[_MOST_TERMS_SHOWN:]]

        cell = functools.partial(spelled, decimals=decimals)

        def shown(name: Hashable, row: dict[Hashable, Any]) -> str:
            return cell(row.get(name, 0 if name in terms else "?"))

        mass = sum(abs(neighbor.weight) for neighbor in heaviest)
        columns = [
            ["Target", "Distance", "Influence", *map(str, names)],
            ["", "", "", *(shown(name, values) for name in names)],
        ]
        for n, part in zip(neighbors, parts, strict=True):
            total = sum(part.values()) or 1.0
            own = [f"{shown(name, n.x)} ({part.get(name, 0) / total:.0%})" for name in names]
            columns.append([cell(n.y), cell(n.distance), f"{abs(n.weight) / mass:.0%}", *own])
        headers = ["Name", "Value", *(f"Neighbor {i + 1}" for i in range(len(neighbors)))]
        lines = [print_table(headers, columns), ""]
        if others:
            rest = sum(abs(neighbor.weight) for neighbor in others) / mass
            lines.append(f"{len(others)} more share {rest:.0%}.")
        if additive:
            lines.append(_ADDITIVE.format(cell(prediction), *additive))
        return "\n".join([*lines, f"Prediction: {cell(prediction)}"])
