"""An index's items, by id."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Self

import numpy as np

from .._base.component import Component, Numeric, Sizes, are_distinct, part, plain, require
from .._kernels.state import Floats
from .items import ItemStore


class Catalog(Component):
    """Ids, payloads and rows, which are too large to copy before each change.

    So a change is planned first, as writes that may be repeated. If an exception cuts them short,
    `finished` does them again.
    """

    items: ItemStore = part()
    ids: list[Hashable] = plain([], lambda ids: type(ids) is np.ndarray or are_distinct(ids))
    payloads: dict[Hashable, Any] = plain({}, lambda payloads: type(payloads) is dict)

    def __init__(self) -> None:
        super().__init__()
        self.items = ItemStore()
        self._unfinished: Callable[[], None] | None = None

    @functools.cached_property
    def slots(self) -> dict[Hashable, int]:
        """The slot of each id. It is made on first use, since checking a file needs none."""
        return {item_id: slot for slot, item_id in enumerate(self.ids)}

    def saved(self) -> dict[str, Any]:
        are_integers = set(map(type, self.ids)) == {int} and max(map(abs, self.ids)) < 2**63  # type: ignore[arg-type]
        ids = (
            np.array(self.ids, np.int64) if are_integers else self.ids[:]
        )  # which takes less memory
        return {"ids": ids, "payloads": dict(self.payloads), "items": self.items.saved()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        if type(ids := saved["ids"]) is np.ndarray:
            Numeric(int, "items", -np.inf, np.inf).check("the ids", ids, sizes)
            require(np.diff(np.sort(ids)).all(), "the ids repeat")
            self.ids = ids.tolist()
        require(len(ids) == self.items.count, "the ids and the items differ in number")
        payloads = self.payloads
        require(sum(i in payloads for i in self.ids) == len(payloads), "a payload has no item")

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
        sparse_cells: Sequence[Any],
        payloads: Sequence[Any],
    ) -> None:
        """Add or replace items. Of those with one id, the last stands."""
        start, latest = len(self.ids), dict(zip(ids, payloads, strict=True))
        new = {i: slot for slot, i in enumerate((i for i in latest if i not in self.slots), start)}
        slots = np.array([new[i] if i in new else self.slots[i] for i in ids])
        write_rows = self.items.plan_put(slots, rows, sparse_cells)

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
        write_rows, slots = self.items.plan_removal(slot), self.slots

        def write() -> None:
            write_rows()
            self.ids[slot : slot + 1] = [moved]
            del self.ids[last:]
            slots[moved] = slot
            slots.pop(gone, None)
            self.payloads.pop(gone, None)

        self._unfinished = write
        self.finished()
