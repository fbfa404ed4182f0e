"""The base of the models that are built around a learner."""

from typing import Any, ClassVar

from .._base.checks import require, shown
from .._encoder import arguments
from .._engine.engine import Told
from .._kernels.state import UNLABELLED
from .._memory.memory import NeighborSpec
from . import erasing
from .base import Learner, engine_of
from .feedback import FeedbackModel
from .itml import OnlineITML


class LearnerModel(FeedbackModel):
    """Holds a live learner, whose engine's lock also guards the model's own state."""

    _MUTABLE = frozenset(["learner"])  # for River's nested `mutate`
    _LEARNER_TYPES: ClassVar[tuple[type, ...]] = (Learner,)
    learner: Learner

    def _takes(self, learner: object) -> bool:
        # To `isinstance`, a pipeline is what its last step is.
        return issubclass(type(learner), self._LEARNER_TYPES)

    def _start(self, given: dict[str, Any]) -> None:
        """Take the constructor's `locals()`."""
        learner = given["learner"]
        if learner is None:
            learner = OnlineITML()
        elif not self._takes(learner):
            raise TypeError(
                f"learner must be an OnlineITML or an OnlineDRIFT, not {shown(learner)}; make one "
                "as in OnlineITML(), and give any other option by its name"
            )
        options = {name: value for name, value in given.items() if name != "self"}
        vars(self).update(options, learner=learner, _engine=engine_of(learner))
        self._configure(self._options())

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "learner" and value is not vars(self).get("learner", value):
            raise AttributeError(f"learner cannot be replaced; make a new {type(self).__name__}")
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        nested = repr(self.learner).replace("\n", "\n  ")  # River shows only its own models in full
        return super().__repr__().replace(f"learner={self.learner}", f"learner={nested}", 1)

    def __setstate__(self, state: dict[str, Any]) -> None:
        learner = state.get("options", state).get("learner")  # format 1 had it at the top
        require(self._takes(learner), "the model has no learner")
        super().__setstate__(state)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: the rows that were `shown`, and those that were `clicked`.

        Both are mini-batches, and `clicked` is a part of `shown`. If it is empty, nothing changes.
        """
        self.learner.learn_clicks(query, shown, clicked, w=w)


class WindowModel(LearnerModel):
    """A model that searches its learner's window."""

    _OWN = LearnerModel._OWN | {"_spec"}
    _spec: NeighborSpec

    def _store(self, x: Any, y: Any, w: float = 1.0) -> None:
        """Learn a sample. A row without a target informs the scales, and is never mined."""
        if y is None:
            weight = UNLABELLED if arguments.weight(w) else 0.0
            self._engine.learn_one({"x": x}, Told(weight=weight), None, self._spec)
        else:
            self._engine.learn_sample(x, y, w, self._spec)

    def forget_one(self, x: Any) -> int:
        """Erase the stored samples that equal `x`, and return how many there were.

        No copy of the row stays, but what it taught the metric and the vote does.
        """
        return erasing.forget(self._engine, x)
