"""Who may touch a learner's components, and when."""

import threading
from collections.abc import Callable
from typing import Any

from .._base.options import Options
from .._rules.base import UpdateRule
from . import maintenance
from .components import Components


class Owner:
    """Holds the components and their lock. Python changes them only inside `_change`."""

    def __init__(self, rule: type[UpdateRule], options: Options) -> None:
        self.lock = threading.RLock()
        self._parts = Components(rule, options)

    def _bound(self) -> Components:
        """Return the components, fit for the kernels."""
        if not self._parts.is_bound:
            self._parts.bind()
        return self._parts

    def _change(self, work: Callable[..., None], *arguments: Any) -> None:
        """Do `work(components, *arguments)`."""
        work(self._parts, *arguments)
        self._bound()

    def set_options(self, options: Options) -> None:
        """Put changed options into effect."""
        with self.lock:
            self._change(maintenance.set_options, options)

    def saved(self) -> dict[str, Any]:
        """Return a copy of all that was learned, as plain data."""
        with self.lock:
            return self._bound().saved()

    def restore(self, saved: dict[str, Any]) -> None:
        """Check what `saved` returned, and take it. The engine must be new."""
        self._parts.restore(saved, {})
