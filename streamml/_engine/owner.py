"""Who may touch a learner's components, and when."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from .._memory.memory import NeighborSpec
from . import maintenance
from .components import Components

_T = TypeVar("_T")
_OWNERS: "weakref.WeakSet[Owner]" = weakref.WeakSet()


class _Twin(NamedTuple):
    """A copy that answers questions under other settings, and what it was made for."""

    key: tuple[NeighborSpec, int, int, int]
    parts: Components


class Owner:
    """Holds the components and their lock. Python changes them only inside `change`.

    An exception can strike between any two lines, but never within a compiled loop. So the state
    is always that after some whole rows, with or without the upkeep that is owed for the last.
    """

    def __init__(self, parts: Components) -> None:
        self.lock = threading.RLock()
        self._parts = parts
        self._before: Components | None = None  # during a change, the parts as it found them
        self._twin: _Twin | None = None
        _OWNERS.add(self)

    def recover_from_fork(self) -> None:
        """In a child, take the model from a thread that held it and was left behind."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            self.lock = threading.RLock()
            self._parts = self.whole()
            self._before = None

    def bound(self) -> Components:
        """Return the components, fit for use. Hold the lock while they are in use."""
        parts = self._parts
        if not parts.is_ready:
            if self._before is not None:
                raise RuntimeError(
                    "the model is in the middle of an update; a signal's handler may save, pickle "
                    "or copy it, but not use it"
                )
            parts.make_ready()
        return parts

    def whole(self) -> Components:
        """Return the components as they were before any change that is under way."""
        return self._before or self._parts

    def settled(self) -> Components:
        """Do `bound`, after any upkeep that an exception left undone."""
        due = self.bound().owed
        if due:
            self.change(maintenance.upkeep, due, None)
        return self.bound()

    def serving(self, spec: NeighborSpec | None) -> Components:
        """Do `bound`, for a window that is searched as `spec` says.

        If it was filled under other settings, that is a twin, as a question must discard nothing.
        """
        parts = self.bound()
        if spec is None or parts.spec == spec or not parts.memory.count:
            return parts
        key = spec, parts.metric.version, parts.memory.samples_seen, parts.encoder.rows_seen
        if self._twin is None or self._twin.key != key:
            twin = parts.caught_up()
            maintenance.set_spec(twin, spec)
            twin.make_ready()
            self._twin = _Twin(key, twin)
        return self._twin.parts

    def ask(
        self, question: Callable[..., _T], *arguments: Any, spec: NeighborSpec | None = None
    ) -> _T:
        """Return `question(components, *arguments)`, which must change nothing."""
        with self.lock:
            return question(self.serving(spec), *arguments)

    def change(self, work: Callable[..., _T], *arguments: Any) -> _T:
        """Do `work(components, *arguments)` wholly, or not at all."""
        with self.lock:
            parts = self.bound() if self._before else self._parts  # `bound` refuses to nest
            before = parts.copy()
            self._twin = None
            try:
                self._before = before
                parts.is_ready = False
                result = work(parts, *arguments)
                self._before = None
            except BaseException:
                # One statement, so that undoing needs no memory and no second signal can split it.
                self._parts, self._before = before, None
                raise
            parts.context.deliver()
            return result


def _recover_all() -> None:
    for owner in list(_OWNERS):
        owner.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_all)
