"""An index's items, by id."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from .._base.component import Component, Field, Sizes, require, require_distinct
from .._kernels.state import Floats
from .items import ItemStore


class Catalog(Component):
    """Ids, payloads and rows, which are too large to copy before each change.

    So a change is planned first, as writes that may be repeated. If an exception cuts them short,
    `finished` does them again.
    """

    OTHER_KEYS = ("ids", "payloads", "items")

    def __init__(self) -> None:
        self.store = ItemStore()
        self.ids: list[Hashable] = []  # by slot
        self.slots: dict[Hashable, int] = {}
        self.payloads: dict[Hashable, Any] = {}
        self._unfinished: Callable[[], None] | None = None

    def saved(self) -> dict[str, Any]:
        are_integers = set(map(type, self.ids)) == {int} and max(map(abs, self.ids)) < 2**63  # type: ignore[arg-type]
        ids = (
            np.array(self.ids, np.int64) if are_integers else self.ids[:]
        )  # which takes less memory
        return {"ids": ids, "payloads": dict(self.payloads), "items": self.store.saved()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        ids, payloads = saved["ids"], saved["payloads"]
        self.store.restore(saved["items"], sizes)
        if type(ids) is np.ndarray:
            Field("", int, "items", -np.inf, np.inf).check("the ids", ids, sizes)
            self.ids = ids.tolist()
        else:
            require_distinct(ids, "the ids")
            self.ids = ids[:]
        self.slots = {item_id: slot for slot, item_id in enumerate(self.ids)}
        is_whole = len(ids) == len(self.slots) == self.store.count
        require(is_whole, "the ids repeat, or they and the items differ in number")
        is_matched = type(payloads) is dict and payloads.keys() <= self.slots.keys()
        require(is_matched, "a payload has no item")
        self.payloads = dict(payloads)

    def finished(self) -> Self:
        """Complete any change that was cut short. Every use must come through here."""
        if write := self._unfinished:
            write()
            self._unfinished = None
        return self

    def put(
        self,
        ids: Sequence[Hashable],
        rows: Floats,
        leftovers: Sequence[Any],
        payloads: Sequence[Any],
    ) -> None:
        """Add or replace items. Of those with one id, the last stands."""
        start, latest = len(self.ids), dict(zip(ids, payloads, strict=True))
        new = {i: slot for slot, i in enumerate((i for i in latest if i not in self.slots), start)}
        slots = np.array([new[i] if i in new else self.slots[i] for i in ids])
        write_rows = self.store.plan_put(slots, rows, leftovers)

        def write() -> None:
            write_rows()
            self.ids[start:] = new
            self.slots.update(new)
            for item_id, payload in latest.items():
                if payload is None:
                    self.payloads.pop(item_id, None)
                else:
                    self.payloads[item_id] = payload

        self._unfinished = write
        self.finished()

    def remove(self, slot: int) -> None:
        """Remove an item, and move the last one into its slot."""
        last, gone, moved = len(self.ids) - 1, self.ids[slot], self.ids[-1]
        write_rows = self.store.plan_removal(slot)

        def write() -> None:
            write_rows()
            self.ids[slot : slot + 1] = [moved]
            del self.ids[last:]
            self.slots[moved] = slot
            self.slots.pop(gone, None)
            self.payloads.pop(gone, None)

        self._unfinished = write
        self.finished()
