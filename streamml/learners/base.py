"""The interface that both online learners have."""

import warnings
from collections.abc import Hashable, Mapping
from typing import Any, ClassVar, Self, TypeGuard

from river import base

from .._base.options import Options
from .._encoder import arguments, frames
from .._encoder import prior as priors
from .._encoder.prior import Projection
from .._engine.components import Components
from .._engine.engine import Engine, Told, new_feedback
from .._kernels.state import OBSERVED, Floats
from .._metric.learned import Solver
from . import erasing, measuring, outputs
from .feedback import FeedbackModel


def _warn_of_moved_columns(features: list[Hashable]) -> None:
    """Warn if the features are an array's columns, but not in the array's order."""
    positions = list(range(len(features)))
    if features != positions and set(features) == set(positions):
        warnings.warn(
            "the columns are in the order of `features`, where one that the first row lacked "
            "comes late; use X[:, learner.features] in place of an array X",
            stacklevel=3,
        )


class Learner(
    FeedbackModel,
    base.SupervisedTransformer,
    base.MiniBatchSupervisedTransformer,
    base.MiniBatchTransformer,  # the only kind whose `transform_many` a pipeline's last step runs
):
    """A distance that is learned from a stream: the base of `OnlineITML` and `OnlineDRIFT`.

    A row is a dict of features or a flat array. A mini-batch is a pandas or polars frame, a 2-D
    array or a list of dicts, and gives the same result as its rows one at a time. The `w` of a
    learn call weighs its loss; a mini-batch takes one weight, or one for each row.

    Examples:
        >>> import streamml as sm
        >>> learner = sm.OnlineITML()
        >>> isinstance(learner, sm.Learner)
        True
        >>> shirt = {"size": 40, "price": 20}
        >>> same_size, same_price = {"size": 40, "price": 60}, {"size": 48, "price": 20}
        >>> for _ in range(20):
        ...     learner.learn_triplet(shirt, same_size, same_price)
        >>> learner.rerank(shirt, [same_price, same_size])
        [1, 0]
    """

    _OPTIONS: ClassVar[type[Options]]
    _SOLVERS: ClassVar[dict[str, type[Solver]]]  # by the value of `solver`
    _MUTABLE = frozenset(["learning_rate", "diagonal_rate", "forgetting"])
    _MUTABLE |= {"similar_within", "dissimilar_beyond"}

    def _start(self, given: dict[str, Any]) -> None:
        """Take the constructor's `locals()`."""
        options = {name: value for name, value in given.items() if name != "self"}
        options["prior"] = priors.frozen(options["prior"])
        if isinstance(options["kinds"], Mapping):
            options["kinds"] = dict(options["kinds"])
        checked = self._OPTIONS(**options)
        is_being_loaded = "_engine" in vars(self)
        if not is_being_loaded:  # else it has had its warnings
            for message in checked.idle():
                warnings.warn(message, stacklevel=3)
        parts = Components(self._SOLVERS[checked.solver], checked)
        vars(self).update(options, _engine=Engine(parts))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self)["_engine"] = None  # which tells `_start` that this is no new learner
        super().__setstate__(state)

    def clone(
        self, new_params: dict[str, Any] | None = None, include_attributes: bool = False
    ) -> Self:
        """Return a new learner with the same options, and with `include_attributes` all it learned.

        A model that is given as the new `prior` keeps what it has learned.
        """
        if new_params and "prior" in new_params:
            new_params = new_params | {"prior": priors.frozen(new_params["prior"])}
        return super().clone(new_params, include_attributes)

    def _configure(self, options: dict[str, Any]) -> None:
        self._engine.change(Components.set_options, self._OPTIONS(**options))

    def _learned(self) -> dict[str, Any]:
        return self._engine.whole().saved()

    def _restore(self, learned: dict[str, Any]) -> None:
        self._engine.whole().restore(learned, {})

    def learn_one(self, x: Any, y: Any = None, w: float = 1.0) -> None:
        """Learn from a labelled sample, by mining constraints from the window of recent ones.

        A row without a target, as before a clustering step, informs the scales alone.
        """
        if y is None:
            self._engine.learn_one({"x": x}, Told(OBSERVED, weight=arguments.weight(w)))
        else:
            self._engine.learn_sample(x, y, w)

    def learn_many(self, X: Any, y: Any = None, w: Any = 1.0) -> None:
        """Learn from the rows of a mini-batch, as one at a time.

        Rows without targets inform the scales alone.
        """
        with self._engine.lock:
            if y is None:
                self._observe_many(X, w)
            else:
                self._engine.learn_samples(X, y, w)
            if self._engine.bound().metric.has_numbered_outputs and frames.needs_text_names(X):
                self._engine.change(lambda parts: parts.metric.name_outputs_by_text())

    def _observe_many(self, X: Any, w: Any) -> None:
        table = self._engine.reader().table(X)
        weights = arguments.per_row(arguments.weight, w, len(table), "w")
        self._engine.learn_tables([table], new_feedback(len(table), OBSERVED, weights))

    def forget_one(self, x: Any) -> int:
        """Erase the stored samples that were given as `x`, and return how many there were.

        No copy of the row stays, but what it taught the metric and the vote does.
        """
        return erasing.forget(self._engine, x)

    def learn_triplet(self, anchor: Any, positive: Any, negative: Any, *, w: float = 1.0) -> None:
        """Learn that `anchor` is nearer to `positive` than to `negative`."""
        if not self._engine.learn_plain_triplet(anchor, positive, negative, w):
            super().learn_triplet(anchor, positive, negative, w=w)

    def learn_clicks(self, query: Any, shown: Any, clicked: Any, *, w: float = 1.0) -> None:
        """Learn from a page of results: the rows that were `shown`, and those that were `clicked`.

        Both are mini-batches, and `clicked` is a part of `shown`. If it is empty, nothing changes.
        """
        if self._engine.learn_plain_page(query, shown, clicked, w):
            return
        page = frames.rows_of(shown, "shown")
        positions = self._find_clicked(page, frames.rows_of(clicked, "clicked"))
        self._learn_page(query, page, positions, w)

    def distance(self, a: Any, b: Any) -> float:
        """Return the distance between two rows. It is never squared."""
        return self._engine.ask(measuring.distance, a, b)

    def distances(self, A: Any, B: Any) -> Floats:
        """Return the distances between the corresponding rows of two mini-batches, as an array.

        Examples:
            >>> import streamml as sm
            >>> learner = sm.OnlineITML(standardize=False)
            >>> learner.distances([[0.0, 0.0], [1.0, 1.0]], [[3.0, 4.0], [1.0, 1.0]])
            array([5., 0.])
        """
        distances, _ = self._engine.ask(measuring.distances, A, B)
        return distances

    def rerank(self, x: Any, candidates: Any) -> list[int]:
        """Return the positions of a mini-batch's rows, nearest to `x` first.

        It puts the hits of another database in the learned order. Equals keep theirs.

        Examples:
            >>> import streamml as sm
            >>> sm.OnlineITML().rerank([0.0, 0.0], [[5.0, 5.0], [1.0, 1.0], [3.0, 3.0]])
            [1, 2, 0]
        """
        return self._engine.ask(measuring.ranking, x, candidates)

    def transform_one(self, x: Any) -> dict[Hashable, float]:
        """Map a row to where Euclidean distances are the learned ones.

        The keys are `features`, or 0 to r - 1 with `rank=r`, after any `output_prefix`. Once
        `learn_many` has had a polars frame they are "0" to "r - 1", as polars' columns must be, and
        a number still looks them up.
        """
        return self._engine.ask(outputs.transform_one, x)

    def transform_many(self, X: Any) -> Any:
        """Map rows. A frame gives a frame of the same library; anything else gives an array."""
        return self._engine.ask(outputs.transform_many, X)

    @property
    def features(self) -> list[Hashable]:
        """The columns of `matrix`, and then any terms.

        A numeric feature has its name, a category is "feature=value", and a vector's coordinates
        are "feature[0]", "feature[1]" and so on. A time has "feature[order]", "feature[day sin]"
        and so on.
        """
        return self._engine.ask(lambda parts: parts.metric.features())

    def feature_kinds(self) -> dict[Hashable, str]:
        """Return each feature's kind, declared or inferred. Terms are left out.

        Examples:
            >>> import streamml as sm
            >>> learner = sm.OnlineITML(kinds={"zip": "category"})
            >>> learner.learn_one({"zip": 10115, "price": "$4.99", "when": "2024-05-01"}, "sold")
            >>> learner.feature_kinds()
            {'price': 'number', 'when': 'time', 'zip': 'category'}
        """
        return self._engine.ask(lambda parts: parts.encoder.kinds())

    @property
    def matrix(self) -> Floats:
        """A copy of the matrix, in the features' own units: `distance**2 == z @ matrix @ z`."""
        _warn_of_moved_columns(self.features)
        return self._engine.ask(lambda parts: parts.metric.matrix())

    def feature_importances(self) -> dict[Hashable, float]:
        """Return each feature's share in which rows are near, largest first. They sum to one.

        With labelled samples, it says how much worse the neighbours' targets agree with a row's
        once the feature is shuffled. Without them, or in a model with terms, it is the squared
        distance that the feature's own spread makes. A term's goes by its weight, and grows slowly
        with its uses.
        """
        shares = self._engine.ask(lambda parts: parts.memory.importances())
        return dict(sorted(shares.items(), key=lambda item: -item[1]))

    def export(self) -> Projection:
        """Return the metric as a matrix and an offset, for a vector database or as a `prior=`."""
        projection = self._engine.ask(lambda parts: parts.metric.export())
        _warn_of_moved_columns(projection.features)
        return projection

    def _as_prior(self) -> Projection:
        return self._engine.ask(lambda parts: parts.metric.export(is_compact=True))


def is_learner(value: object) -> TypeGuard[Learner]:
    """Tell whether a value is a learner. To `isinstance`, so is a pipeline that ends in one."""
    return issubclass(type(value), Learner)


def engine_of(learner: FeedbackModel) -> Engine:
    """Return a learner's engine, for the models and tools that are built around it."""
    return learner._engine  # noqa: SLF001
