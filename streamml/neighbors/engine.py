"""A search engine for River's own kNN."""

import collections
from collections.abc import Callable
from typing import Any

from river.neighbors.base import BaseNN

from .. import _options
from .._core import Role
from .._host import Host
from ..learners.base import Learner


class LearnedSearch(Host, BaseNN):
    """An `engine=` for River's `KNNClassifier` and `KNNRegressor` that learns its metric.

    River does not tell an engine which of the two it serves, so the learner's `targets` decides.
    For whole-number regression targets, pass `OnlineITML(targets="continuous")`.

    Args:
        learner: The learner. None means `OnlineITML()`. River's kNN works on a copy of the engine.
        window_size: The most samples kept.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics, neighbors
        >>> data = datasets.ImageSegments()
        >>> model = neighbors.KNNClassifier(engine=sm.LearnedSearch())
        >>> evaluate.progressive_val_score(data, model, metrics.Accuracy()).get() > 0.93
        True
    """

    def __init__(self, learner: Learner | None = None, *, window_size: int = 1000) -> None:
        self._start(learner, window_size=window_size)
        self._items: collections.deque[tuple[Any, Any]] = collections.deque(maxlen=window_size)

    def _configure(self, options: dict[str, Any]) -> None:
        _options.integer("window_size", options["window_size"])
        self._role = Role(options["learner"].targets, int(options["window_size"]))

    def __getstate__(self) -> dict[str, Any]:
        with self.learner._stream.lock:
            return self._options() | {"items": list(self._items)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        LearnedSearch.__init__(self, state["learner"], window_size=state["window_size"])
        self._items.extend(state["items"])

    @property  # type: ignore[override]
    def dist_func(self) -> Callable[[Any, Any], float]:
        """The live distance. River assigns its own wrapper here, which is ignored."""
        return self.learner.distance

    @dist_func.setter
    def dist_func(self, wrapper: Any) -> None:
        pass

    def append(self, item: Any, **kwargs: Any) -> None:
        """Store an (x, y) pair and learn from it."""
        stream = self.learner._stream
        with stream.lock:
            stream.learn_sample(item[0], item[1], 1.0, self._role)
            self._items.append((dict(item[0]), item[1]))

    def search(self, item: Any, n_neighbors: int, **kwargs: Any) -> tuple[list[Any], list[float]]:
        """Return the pairs nearest to an (x, y) pair, and their distances."""
        stream = self.learner._stream
        with stream.lock:
            row, window = stream.query(item[0]), stream.window
            slots, distances = stream.nearest(row, n_neighbors)
            ages = (window.samples - window.stamps[slots]).tolist()
            # A learner that was trained beforehand brings samples that were never appended.
            items = [
                self._items[-age]
                if age <= len(self._items)
                else (
                    stream.schema.cells(window.rows[slot]),
                    stream.targets.decode(window.targets[slot]),
                )
                for slot, age in zip(slots, ages, strict=True)
            ]
            return items, distances.tolist()

    def refresh_targets(self) -> set[Any]:
        """Return the targets that are in the window."""
        stream = self.learner._stream
        with stream.lock:
            return set(map(stream.targets.decode, stream.window.targets[: len(stream.window)]))
