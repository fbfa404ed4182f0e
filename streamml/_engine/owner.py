"""Who may touch a learner's components, and when."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from .._memory.votes.voters import NeighborSpec
from . import maintenance
from .components import Components

_T = TypeVar("_T")
_OWNERS: "weakref.WeakSet[Owner]" = weakref.WeakSet()


class Owner:
    """Holds the components and their lock. Python changes them only inside `change`.

    An exception can strike between any two lines, but never within a compiled loop. So the state
    is always that after some whole rows, with or without the upkeep that is owed for the last.
    """

    def __init__(self, parts: Components) -> None:
        self.lock = threading.RLock()
        self._parts = parts
        self._before: Components | None = None  # during a change, the parts as it found them
        self._twin: tuple[Any, Components] | None = None  # for questions under other settings
        _OWNERS.add(self)

    def recover_from_fork(self) -> None:
        """In a child, take the model from a thread that held it and was left behind."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            self.lock = threading.RLock()
            self._parts, self._before = self.whole(), None

    def bound(self) -> Components:
        """Return the components, fit for use. Hold the lock while they are in use."""
        parts = self._parts
        if not parts.is_ready:
            if self._before is not None:
                raise RuntimeError(
                    "the model is in the middle of an update; a signal's handler may save, pickle "
                    "or copy it, but not use it"
                )
            if not parts.is_bound:
                parts.bind()
            parts.is_ready = True
        return parts

    def whole(self) -> Components:
        """Return the components as they were before any change that is under way."""
        return self._before or self._parts

    def settled(self) -> Components:
        """Do `bound`, after any upkeep that an exception left undone."""
        if due := self.bound().owed:
            self.change(maintenance.upkeep, due, None)
        return self.bound()

    def serving(self, spec: NeighborSpec | None) -> Components:
        """Do `bound`, for a window that is searched as `spec` says.

        If it was filled under other settings, that is a twin, as a question must discard nothing.
        """
        parts = self.bound()
        if spec is None or parts.spec == spec or not len(parts.memory):
            return parts
        key = spec, parts.metric.version, parts.memory.samples_seen
        if self._twin is None or self._twin[0] != key:
            twin = parts.caught_up()
            twin.schema = parts.schema  # which remembers the last row that it read
            maintenance.set_spec(twin, spec)
            twin.bind()
            self._twin = key, twin
        return self._twin[1]

    def ask(self, question: Callable[..., _T], *arguments: Any, spec: Any = None) -> _T:
        """Return `question(components, *arguments)`, which must change nothing."""
        with self.lock:
            return question(self.serving(spec), *arguments)

    def change(self, work: Callable[..., _T], *arguments: Any, rebind: bool = False) -> _T:
        """Do `work(components, *arguments)` wholly, or not at all.

        Work that replaces an array must clear `is_bound`, or be given with `rebind`. Undoing it is
        one assignment, so that needs no memory and a second signal cannot split it.
        """
        with self.lock:
            parts = self.bound() if self._before else self._parts  # `bound` refuses to nest
            before, self._twin = parts.copy(), None
            try:
                self._before, parts.is_ready = before, False
                result = work(parts, *arguments)
                parts.is_bound &= not rebind
                self._before = None
            except BaseException:
                self._parts, self._before = before, None
                raise
            while parts.notices:
                parts.notices.pop(0)()
            return result


def _recover_all() -> None:
    for owner in list(_OWNERS):
        owner.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_all)
