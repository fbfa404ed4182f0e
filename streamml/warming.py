"""Compiling ahead of time."""

import importlib
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from river import base

from ._base.checks import shown
from ._encoder.frames import SparseRow
from ._metric.moves import can_move
from ._persistence.saved_model import MODELS
from .learners.base import Learner, engine_of
from .learners.model import LearnerModel
from .matching.pair_classifier import PairClassifier
from .matching.triplet_classifier import TripletClassifier
from .neighbors.classifier import KNNClassifier
from .neighbors.index import Index
from .neighbors.regressor import KNNRegressor

_X = np.random.default_rng(0).normal(size=(12, 2))


def warm_up(*models: Any) -> None:
    """Compile all that some models may need, so that no later call has to. They are not changed.

    The code goes into Numba's cache, so a call while an image is built serves every process that
    starts from it on the same kind of processor.

    Args:
        models: Our models, or River's pipelines and ensembles that hold some. One that has learned
            from dense rows, or whose learner has `absent="missing"`, is not prepared for terms.

    Examples:
        >>> import streamml as sm
        >>> model = sm.KNNClassifier(sm.OnlineITML(absent="missing"))
        >>> sm.warm_up(model)
        >>> model.status().samples_seen
        0
    """
    for given in models:
        found = list(_ours(given, set()))
        if not found:
            raise TypeError(f"warm_up takes streamml's models, and {shown(given)} holds none")
        with warnings.catch_warnings(action="ignore"):
            for model in found:
                if hasattr(model, "fit"):
                    _fit(model)
                else:
                    _exercise(model)


def _ours(value: Any, seen: set[int]) -> Iterator[Any]:
    """Yield our models within any of River's containers."""
    kind = type(value)  # to `isinstance`, a pipeline is what its last step is
    if issubclass(kind, (Learner, LearnerModel)) or kind.__module__.startswith("streamml.batch"):
        yield value
    elif id(value) not in seen:
        seen.add(id(value))
        for member in _members(value):
            yield from _ours(member, seen)


def _members(container: Any) -> Iterable[Any]:
    """Return the attributes of one of River's objects, or the values of a plain container."""
    if isinstance(container, base.Base):
        return vars(container).values()
    if isinstance(container, Mapping):
        return container.values()
    return container if isinstance(container, (list, tuple)) else ()


def _fit(solver: Any) -> None:
    options = {"solver": solver.solver} if hasattr(solver, "solver") else {}
    type(solver)(max_iter=2, **options).fit(_X, np.arange(len(_X)) % 2).transform(_X)


def _search(index: Index) -> None:
    """Search enough items, before and after feedback, to need every pass over their codes."""
    index.add_many(range(300), np.random.default_rng(0).normal(size=(300, 8)))
    index.search(0)
    index.learn_triplet(0, 1, 2)
    index.search(0)
    if can_move(engine_of(index.learner).bound().metric):
        index.suspects()


def _predictors(model: Any, learner: Any) -> list[type[KNNClassifier | KNNRegressor]]:
    """Return the kNNs whose loops for labelled samples a model may run."""
    if isinstance(model, KNNClassifier):
        return [KNNClassifier]
    if isinstance(model, KNNRegressor):
        return [KNNRegressor]
    if isinstance(model, (Index, PairClassifier, TripletClassifier)):
        return []
    if learner.targets == "auto":
        return [KNNClassifier, KNNRegressor]
    return [KNNClassifier if learner.targets == "classes" else KNNRegressor]


def _exercise(model: Any) -> None:
    """Take a small learner, whose loops are the model's, through every kind of call."""
    learner = getattr(model, "learner", model)
    if isinstance(learner, Index):
        _exercise(learner)
        return
    make_learner: Any = MODELS[learner._KIND]  # a subclass may have other arguments
    if isinstance(model, Index):
        _search(Index(make_learner(solver=learner.solver)))
    if isinstance(model, PairClassifier) or learner.landmarks:
        importlib.import_module("scipy.optimize")  # and with it the distances

    options = {"solver": learner.solver, "mining": learner.mining}
    if hasattr(learner, "refresh_every"):
        options["refresh_every"] = 2  # so that these few rows reach an alpha-step
    batches: list[Any] = [_X]
    if engine_of(learner).ask(lambda parts: parts.encoder.may_get_terms):
        batches.append([SparseRow.fromkeys(range(i, i + 2000), 1.0) for i in range(3)])
    for rows in batches:
        small = make_learner(**options)
        small.learn_triplets([rows[0]] * 3, [rows[1]] * 3, [rows[2]] * 3)
        small.distance(rows[0], rows[1])
        if isinstance(model, TripletClassifier):
            TripletClassifier(small).predict_one({"anchor": rows[0], "a": rows[1], "b": rows[2]})
        for make_knn in _predictors(model, learner):
            knn = make_knn(small.clone())
            knn.learn_many(rows, np.arange(len(rows)) % 2)
            knn.predict_one(rows[0])
            knn.predict_many(rows)
