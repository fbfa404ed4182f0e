"""Who may touch a learner's components, and when."""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any

from .._base.options import Options
from .._rules.base import UpdateRule
from . import maintenance
from .components import Components

_OWNERS: "weakref.WeakSet[Owner]" = weakref.WeakSet()


class Owner:
    """Holds the components and their lock. Python changes them only inside `_change`.

    An exception can strike between any two lines, but never within a compiled loop. So the state
    is always that after some whole rows, with or without the upkeep that is owed for the last.
    """

    def __init__(self, rule: type[UpdateRule], options: Options) -> None:
        self.lock = threading.RLock()
        self._parts = Components(rule, options)
        self._before: Components | None = None  # during a change, the parts as it found them
        self._twin: tuple[Any, Components] | None = None  # for questions under other settings
        _OWNERS.add(self)

    def recover_from_fork(self) -> None:
        """In a child, take the model from a thread that held it and was left behind."""
        if self.lock.acquire(blocking=False):
            self.lock.release()
        else:
            self.lock = threading.RLock()
            self._parts, self._before = self._before or self._parts, None

    def _bound(self) -> Components:
        """Return the components, fit for use."""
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

    def _change(self, work: Callable[..., None], *arguments: Any) -> None:
        """Do `work(components, *arguments)` wholly, or not at all.

        Undoing it is one assignment, so it needs no memory and a second signal cannot split it.
        """
        parts, self._twin = self._bound(), None
        before = parts.copy()
        try:
            self._before, parts.is_ready = before, False
            work(parts, *arguments)
            self._before = None
        except BaseException:
            self._parts, self._before = before, None
            raise
        self._bound()
        while parts.notices:
            parts.notices.pop(0)()

    def set_options(self, options: Options) -> None:
        """Put changed options into effect."""
        with self.lock:
            self._change(maintenance.set_options, options)

    def saved(self) -> dict[str, Any]:
        """Return a copy of all that was learned, as plain data."""
        with self.lock:
            return (self._before or self._parts).saved()

    def restore(self, saved: dict[str, Any]) -> None:
        """Check what `saved` returned, and take it. The engine must be new."""
        self._parts.restore(saved, {})


def _recover_all() -> None:
    for owner in list(_OWNERS):
        owner.recover_from_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_recover_all)
