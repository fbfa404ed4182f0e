"""What the kNN classifier and regressor share."""

import abc
from typing import Any, NamedTuple

from .._base import checks
from .._memory.memory import Neighbor as Neighbor
from .._memory.memory import NeighborSpec
from ..learners import measuring
from ..learners.model import WindowModel
from . import debugging

_FIXED_VOTE_NEIGHBORS = 5  # River's default
_MOST_SHOWN = 6  # voters in `debug_one`, when the vote chooses their number


class Voting(NamedTuple):
    """What a subclass's own options ask of the vote."""

    targets: str
    weighting: str


class KNN(WindowModel):
    """Predicts from the window that its learner mines."""

    _MUTABLE = WindowModel._MUTABLE | {"n_neighbors", "window_size", "weighted"}
    _MUTABLE |= {"adaptive_memory", "delay"}

    @abc.abstractmethod
    def _voting(self, options: dict[str, Any]) -> Voting:
        """Check the subclass's own options, and return what they mean."""

    def _configure(self, options: dict[str, Any]) -> None:
        checks.integer("n_neighbors", options["n_neighbors"], or_none=True)
        checks.window_size(options["window_size"])
        checks.flag("weighted", options["weighted"])
        checks.flag("adaptive_memory", options["adaptive_memory"])
        voting = self._voting(options)
        checks.delay(options["delay"])
        size = int(options["window_size"])
        delay = None if options["delay"] is None else int(options["delay"])
        if delay and 2 * delay > size:
            raise ValueError(
                f"delay ({delay}) must not exceed half of window_size ({size}), since samples are "
                "graded without the latest ones; raise window_size"
            )
        neighbors = options["n_neighbors"]
        if neighbors is None:
            neighbors = 0 if voting.weighting == "adaptive" else _FIXED_VOTE_NEIGHBORS
        self._spec = NeighborSpec(
            targets=voting.targets,
            window_size=size,
            neighbors=int(neighbors),
            weighting=voting.weighting,
            managed=bool(options["adaptive_memory"]),
            delay=delay,
        )

    def learn_one(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Store a sample and learn from it. `w` weighs both its updates and its later votes.

        The same sample again, as River's samplers and bagging give it, adds to that weight.
        """
        self._engine.learn_sample(x, y, w, self._spec)

    def learn_many(self, X: Any, y: Any, w: Any = 1.0) -> None:
        """Learn from samples, with the same result as one at a time."""
        self._engine.learn_samples(X, y, w, self._spec)

    def _predict_many(self, X: Any) -> list[Any]:
        with self._engine.lock:
            predictions, _ = self._engine.predict_each(X, self._spec)
            return self._engine.serving(self._spec).memory.decode_predictions(predictions)

    def neighbors_one(self, x: Any, n_neighbors: int | None = None) -> list[Neighbor]:
        """Return the samples that a prediction for `x` rests on, nearest first.

        With `n_neighbors`, return that many of the nearest instead, whether they vote or not.
        """
        checks.integer("n_neighbors", n_neighbors, or_none=True)
        with self._engine.lock:
            parts = self._engine.serving(self._spec)
            row = parts.read_query(x)
            parts.search(row)
            return parts.memory.voters(row, n_neighbors)

    def debug_one(self, x: Any, decimals: int = 3) -> str:
        """Return a table of the heaviest voters for `x`, with their values.

        Beside a value stands that feature's share of the neighbour's squared distance. A voter's
        influence is the size of its weight, as a share of all.
        """
        with self._engine.lock:
            voters = self.neighbors_one(x)
            if not voters:
                return "No samples have been learned yet."
            shown, others = debugging.heaviest(voters, self._spec.neighbors or _MOST_SHOWN)
            explanation = self._engine.ask(measuring.explain, x, [voter.x for voter in shown])
            prediction = self._engine.predict_one(x, self._spec)
            additive = self._engine.serving(self._spec).memory.additive_effect()
        report = debugging.VoteReport(shown, others, explanation, prediction, additive)
        return debugging.vote_text(report, decimals)
