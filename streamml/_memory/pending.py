"""The rows that were predicted and wait for their labels."""

import collections
import itertools
from collections.abc import Iterable
from typing import Any

import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array
from .._base.tuned import Tuned

# A bound on memory. Beyond so many rows, the quarter that has waited longest goes.
MOST_PENDING: Tuned[int] = 2**15

NOT_PREDICTED = -1
# The columns of an *identity*, which comes with each sample: its digest, and the number of samples
# that had been stored when its row was predicted.
IDENTITY = DIGEST, PREDICTED_AT = range(2)


class Pending(Component):
    """When each row was last predicted, by its digest, and how many copies of it were then.

    Twins share the table, so that a prediction counts whichever of them made it.
    """

    entries = array(int, "pending 3", high=2**63)  # the table as files hold it, oldest first

    def __init__(self) -> None:
        super().__init__()
        self._table: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self._table)

    def saved(self) -> dict[str, Any]:
        entries = [(digest, *entry) for digest, entry in self._table.items()]
        return {"entries": np.array(entries, np.int64).reshape(-1, 3)}

    def _restored(self, sizes: Sizes) -> None:
        self._table = {digest: (stamp, copies) for digest, stamp, copies in self.entries.tolist()}
        require(len(self._table) == len(self.entries), "a pending row is listed twice")
        self.entries = self.entries[:0].copy()

    def note(self, digest: int, stamp: int) -> None:
        """Note a prediction. Asking again at once, as for the probabilities, is the same one."""
        table = self._table
        copies = 1
        if digest in table:
            is_asked_again = digest == next(reversed(table))
            earlier_stamp, earlier_copies = table.pop(digest)
            if earlier_stamp == stamp:
                copies = earlier_copies if is_asked_again else earlier_copies + 1
        table[digest] = stamp, copies
        if len(table) > MOST_PENDING:
            self._trim()

    def note_many(self, digests: list[int], stamp: int) -> None:
        """Note the predictions for a mini-batch."""
        table = self._table
        for digest, copies in collections.Counter(digests[-MOST_PENDING:]).items():
            table.pop(digest, None)
            table[digest] = stamp, copies
        if len(table) > MOST_PENDING:
            self._trim()

    def _trim(self) -> None:
        surplus = len(self._table) - MOST_PENDING * 3 // 4
        self.erase(list(itertools.islice(self._table, surplus)))

    def take(self, digest: int) -> int:
        """Return when a row whose label has come was predicted, and strike one copy of it off."""
        entry = self._table.pop(digest, None)
        if entry is None:
            return NOT_PREDICTED
        stamp, copies = entry
        if copies > 1:
            self._table[digest] = stamp, copies - 1
        return stamp

    def erase(self, digests: Iterable[int]) -> None:
        """Forget some rows."""
        for digest in digests:
            self._table.pop(digest, None)

    def digests(self) -> Any:
        """Return the digests of the rows, as an array."""
        return np.fromiter(self._table, np.int64)
