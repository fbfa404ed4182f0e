"""What the online models share: checked options, and cloning that keeps nested state."""

import copy
import dataclasses
import inspect
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from .arrays import are_equal


def _is_same(a: Any, b: Any) -> bool:
    """Tell whether two values of an option are equal. A repr shows only part of a prior."""
    if dataclasses.is_dataclass(a) and type(a) is type(b):
        return all(_is_same(value, getattr(b, name)) for name, value in vars(a).items())
    return are_equal(a, b) if isinstance(a, np.ndarray) else repr(a) == repr(b)


class Model(base.Estimator):
    """A River estimator whose options are checked when they are set, also by `mutate`."""

    _MUTABLE: ClassVar[frozenset[str]] = frozenset()

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._MUTABLE)

    def _options(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def _configure(self, options: dict[str, Any]) -> None:
        """Check the options, raising before anything changes, and put them into effect."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Constructors fill `vars(self)` directly, so only later changes come this way.
        if not name.startswith("_") and name in (options := self._options()):
            if name not in self._MUTABLE:
                raise AttributeError(f"{name} cannot be changed; make a new {type(self).__name__}")
            try:
                self._configure(options | {name: value})
                super().__setattr__(name, value)
            except BaseException:
                self._configure(self._options())
                raise
        else:
            super().__setattr__(name, value)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new model with the same options, and with `include_attributes` all it learned.

        River's own version would reset a nested learner, and keep the rest.
        """
        fresh = super().clone(new_params)
        if not include_attributes:
            return fresh
        twin = copy.deepcopy(self)
        twin._adopt_options(fresh)  # noqa: SLF001
        return twin

    def _adopt_options(self, other: "Model") -> None:
        for name, value in other._options().items():  # noqa: SLF001
            own = getattr(self, name)
            if isinstance(own, Model) and type(own) is type(value):
                own._adopt_options(value)  # noqa: SLF001
            elif not _is_same(own, value):
                setattr(self, name, value)
