"""The base of the online models, with the state that checkpoints, pickles and copies take."""

import copy
import dataclasses
import functools
import inspect
from typing import Any, ClassVar, Self

import numpy as np
from river import base

from .._base.checks import require, require_keys
from .._base.component import Component
from .._kernels.state import are_equal
from .upgrade import VERSION, upgraded

MODELS: dict[str, type["Model"]] = {}  # by the names that files know them by


def _is_same(a: Any, b: Any) -> bool:
    """Tell whether two values of an option are equal. A repr shows only part of a prior."""
    if dataclasses.is_dataclass(a) and type(a) is type(b):
        return all(_is_same(value, getattr(b, name)) for name, value in vars(a).items())
    return are_equal(a, b) if isinstance(a, np.ndarray) else repr(a) == repr(b)


@functools.cache
def _option_names(kind: str) -> tuple[str, ...]:
    """Return the arguments of one of our models. Those that a subclass adds are its own affair."""
    return tuple(inspect.signature(MODELS[kind]).parameters)


class Model(base.Estimator):
    """A River estimator whose state is its options, and plain data for what it has learned.

    Options are checked when they are set, also by `mutate`.
    `class Mine(Model, saved_as="Mine")` registers a model with the file format.
    """

    _KIND: ClassVar[str]
    _MUTABLE: ClassVar[frozenset[str]] = frozenset()
    _OWN: ClassVar[frozenset[str]] = frozenset(["_engine"])  # which `_restore` remakes
    _PART: ClassVar[str] = ""  # the attribute that holds what the model has learned itself

    def __init_subclass__(cls, saved_as: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if saved_as:
            cls._KIND = saved_as
            MODELS[saved_as] = cls

    @property
    def _mutable_attributes(self) -> set[str]:
        return set(self._MUTABLE)

    def _options(self) -> dict[str, Any]:
        """Return the constructor's arguments."""
        return {name: getattr(self, name) for name in _option_names(self._KIND)}

    def _configure(self, options: dict[str, Any]) -> None:
        """Check the options, raising before anything changes, and put them into effect."""

    def __setattr__(self, name: str, value: Any) -> None:
        # Constructors fill `vars(self)` directly, so only later changes come this way.
        is_option = name in _option_names(self._KIND) and name in vars(self)
        if not is_option:
            super().__setattr__(name, value)
            return
        if name not in self._MUTABLE and _is_same(value, getattr(self, name)):
            return  # as when a subclass's constructor stores the arguments that it handed on
        if name not in self._MUTABLE:
            raise AttributeError(f"{name} cannot be changed; make a new {type(self).__name__}")
        try:
            self._configure(self._options() | {name: value})
            super().__setattr__(name, value)
        except BaseException:
            self._configure(self._options())  # whichever value the attribute now has
            raise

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
        names = dict.fromkeys([*self._options(), *inspect.signature(type(self)).parameters])
        for name in filter(vars(other).__contains__, names):
            value = getattr(other, name)
            own = getattr(self, name)
            if isinstance(own, Model) and type(own) is type(value):
                own._adopt_options(value)  # noqa: SLF001
            elif not _is_same(own, value):
                setattr(self, name, value)

    def _learned(self) -> dict[str, Any]:
        """Return a copy of what was learned, but for what a nested model holds."""
        return getattr(self, self._PART, Component()).saved()

    def _restore(self, learned: dict[str, Any]) -> None:
        """Check what `_learned` returned, and take it. The model is new."""
        getattr(self, self._PART, Component()).restore(learned, {})

    def __getstate__(self) -> dict[str, Any]:
        names = _option_names(self._KIND)
        others = vars(self).keys() - {*names, *self._OWN, self._PART}  # a subclass's, or a user's
        return {
            "format_version": VERSION,
            "options": {name: getattr(self, name) for name in names},
            "learned": self._learned(),
            "attributes": {name: value for name, value in vars(self).items() if name in others},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = MODELS[self._KIND]
        state = upgraded(self._KIND, state, _option_names(self._KIND))
        require_keys(state, ("format_version", "options", "learned", "attributes"), self._KIND)
        require(type(state["options"]) is dict, "the options are no dict")
        vars(self).update(state["attributes"])
        model.__init__(self, **state["options"])  # which checks them, and fills in newer ones
        self._restore(state["learned"])
