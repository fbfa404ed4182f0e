"""What the three parts of one learner share."""

import functools
from collections.abc import Callable

from . import checks
from .component import Component
from .options import Options


class Context:
    """A learner's options, and what its parts have to tell whoever runs them.

    Attributes:
        options: The options that are in effect.
        is_bound: Whether compiled code still sees the parts' arrays. A part that replaces an array
            clears it.
    """

    def __init__(self, options: Options) -> None:
        self.options = options
        self.is_bound = False
        self._notices: list[Callable[[], None]] = []

    def defer(self, notice: Callable[[], None]) -> None:
        """Make a call once the change under way is complete, since the call may raise."""
        self._notices.append(notice)

    def warn(self, message: str) -> None:
        """Defer a warning, which a filter may turn into an error."""
        self.defer(functools.partial(checks.warn, message))

    def deliver(self) -> None:
        """Make the calls that were deferred."""
        while self._notices:
            notice = self._notices.pop(0)
            notice()


class Part(Component):
    """The base of the encoder, the metric and the memory."""

    context: Context

    @property
    def options(self) -> Options:
        """The learner's options."""
        return self.context.options
