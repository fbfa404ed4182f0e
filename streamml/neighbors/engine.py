"""A search engine for River's own kNN."""

from collections.abc import Callable
from typing import Any

from river.neighbors.base import BaseNN

from .._base import checks
from .._base.checks import are_distinct, require, require_keys
from .._encoder.values import storable
from .._engine.components import Components
from .._kernels.state import Floats
from .._memory.memory import EVERY_ROW, Neighbor, NeighborSpec
from ..learners.base import Learner
from ..learners.model import WindowModel


class LearnedSearch(WindowModel, BaseNN, saved_as="LearnedSearch"):
    """An `engine=` for River's kNNs and `LocalOutlierFactor` that learns its metric.

    River does not tell an engine which kNN it serves, so the learner's `targets` decides.
    To be sure of regression on whole numbers, pass `OnlineITML(targets="continuous")`.

    The samples of a learner that was taught before vote too. River's classifier knows only the
    classes that it has been given itself, so a class's samples vote from its first one on.

    Args:
        learner: The learner. None means `OnlineITML()`. River's kNN works on a copy of the engine.
        window_size: The most samples kept.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets, evaluate, metrics, neighbors
        >>> model = neighbors.KNNClassifier(engine=sm.LearnedSearch())
        >>> evaluate.progressive_val_score(datasets.ImageSegments(), model, metrics.Accuracy())
        Accuracy: 94...%
    """

    _OWN = WindowModel._OWN | {"_items"}
    window_size: int

    def __init__(self, learner: Learner | None = None, *, window_size: int = 1000) -> None:
        self._start(locals())
        self._items: dict[int, tuple[Any, ...]] = {}  # as they were given, by their samples' stamps

    def _configure(self, options: dict[str, Any]) -> None:
        checks.window_size(options["window_size"])
        self._spec = NeighborSpec(options["learner"].targets, int(options["window_size"]))

    def _learned(self) -> dict[str, Any]:
        items = [
            ({name: storable(value) for name, value in x.items()}, *target)
            for x, *target in self._items.values()
        ]
        return {"stamps": list(self._items), "items": items}

    def _restore(self, learned: dict[str, Any]) -> None:
        require_keys(learned, ("stamps", "items"), "the search engine")
        stamps = learned["stamps"]
        items = learned["items"]
        seen = self.status().samples_seen
        if stamps is None:  # format 1 knew only that they were the latest
            stamps = list(range(seen - len(items), seen))
        require(are_distinct(stamps), "the items' stamps repeat, or are no list")
        are_past = all(type(stamp) is int and stamp < seen for stamp in stamps)
        require(are_past, "an item is from the future")
        are_pairs = all(type(item) is tuple and len(item) in (1, 2) for item in items)
        require(are_pairs, "an item is no pair")
        require(all(type(item[0]) is dict for item in items), "an item has no row")
        self._items = dict(zip(stamps, items, strict=True))

    @property  # type: ignore[override]
    def dist_func(self) -> Callable[[Any, Any], float]:
        """The live distance. River assigns its own wrapper here, which is ignored."""
        return self.learner.distance

    @dist_func.setter
    def dist_func(self, wrapper: Any) -> None:
        pass

    def append(self, item: Any, *, w: float = 1.0, **kwargs: Any) -> None:
        """Store an (x, y) pair and learn from it, or store an (x,) that has no target."""
        x = item[0]
        y = item[1] if len(item) > 1 else None
        given = (dict(x), y) if len(item) > 1 else (dict(x),)
        with self._engine.lock:
            stamp = self._engine.bound().memory.samples_seen
            self._store(x, y, w)
            if self._engine.bound().memory.samples_seen > stamp:  # an outage's rows are passed over
                self._items[stamp] = given
            if len(self._items) > self.window_size * 9 // 8:  # seldom, as it takes a pass
                self._drop_stale_items()

    def _drop_stale_items(self) -> None:
        stored = set(self._engine.bound().memory.stamps().tolist())
        self._items = {stamp: item for stamp, item in self._items.items() if stamp in stored}

    def forget_one(self, x: Any) -> int:
        """Erase the stored samples that were given as `x`, and return how many there were."""
        with self._engine.lock:
            count = super().forget_one(x)
            self._drop_stale_items()
            return count

    def search(self, item: Any, n_neighbors: int, **kwargs: Any) -> tuple[list[Any], list[float]]:
        """Return the pairs nearest to an (x, y) pair, and their distances."""
        with self._engine.lock:
            parts = self._engine.bound()
            row = parts.read_query(item[0])
            parts.search(row, EVERY_ROW)
            neighbors = self._nearest(parts, row, n_neighbors)
            items = []
            for neighbor in neighbors:
                stamp = parts.memory.samples_seen - neighbor.age
                # A learner that is also taught directly has samples that were never appended.
                items.append(self._items.get(stamp, (neighbor.x, neighbor.y)))
        return items, [neighbor.distance for neighbor in neighbors]

    def _nearest(self, parts: Components, row: Floats, count: int) -> list[Neighbor]:
        """Return the nearest samples, but for earlier ones of a class that was never appended."""
        memory = parts.memory
        neighbors = memory.nearest(row, count)
        first_stamp = next(iter(self._items), memory.samples_seen)
        oldest_age = memory.samples_seen - first_stamp
        if memory.has_continuous_targets or all(each.age <= oldest_age for each in neighbors):
            return neighbors

        classes = {item[1] for item in self._items.values() if len(item) > 1}
        while self._items:
            known = [each for each in neighbors if each.age <= oldest_age or each.y in classes]
            if len(known) >= count:
                return known[:count]
            further = memory.nearest(row, 4 * len(neighbors))
            if len(further) == len(neighbors):
                return known
            neighbors = further
        return []

    def refresh_targets(self) -> set[Any]:
        """Return the targets that are in the window."""
        return self._engine.ask(lambda parts: parts.memory.stored_targets())
