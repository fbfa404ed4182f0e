"""The state that a model gives to checkpoints, pickles and copies alike."""

import inspect
from typing import Any, ClassVar

from .._base.component import require, require_keys
from .._base.model import Model
from .upgrade import VERSION, upgraded

MODELS: dict[str, type["SavedModel"]] = {}  # by the names that files know them by


class SavedModel(Model):
    """A model whose state is its options, and plain data for what it has learned.

    `class Mine(SavedModel, saved_as="Mine")` registers a model with the file format.
    """

    _KIND: ClassVar[str]
    _OWN: ClassVar[frozenset[str]] = frozenset(["_engine"])  # attributes that `_restore` remakes

    def __init_subclass__(cls, saved_as: str | None = None, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        if saved_as:
            cls._KIND, MODELS[saved_as] = saved_as, cls

    def _learned(self) -> dict[str, Any]:
        """Return a copy of what was learned, but for what a nested model holds."""
        return {}

    def _restore(self, learned: dict[str, Any]) -> None:
        """Check what `_learned` returned, and take it. The model is new."""
        require_keys(learned, (), "what was learned")

    def __getstate__(self) -> dict[str, Any]:
        names = inspect.signature(MODELS[self._KIND]).parameters
        others = vars(self).keys() - names - self._OWN  # set by a subclass or a user
        return {
            "format_version": VERSION,
            "options": {name: getattr(self, name) for name in names},
            "learned": self._learned(),
            "attributes": {name: value for name, value in vars(self).items() if name in others},
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        model = MODELS[self._KIND]
        state = upgraded(self._KIND, state, inspect.signature(model).parameters)
        require_keys(state, ("format_version", "options", "learned", "attributes"), self._KIND)
        require(type(state["options"]) is dict, "the options are no dict")
        vars(self).update(state["attributes"])
        model.__init__(self, **state["options"])  # which checks them, and fills in newer ones
        self._restore(state["learned"])
