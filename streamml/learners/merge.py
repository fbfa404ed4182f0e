"""One learner from several."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._encoder import arguments
from .._encoder.encoder import Encoder
from .._engine.components import Components
from .._kernels.state import Floats
from .base import Learner, engine_of, is_learner

_L = TypeVar("_L", bound=Learner)


def merge(learners: Iterable[_L], weights: Sequence[float] | None = None) -> _L:
    """Combine learners of one class and rank into a new one, which can go on learning.

    ITML's matrices take the harmonic mean, since its steps add up in the inverse. DRIFT's take the
    arithmetic mean, as does any low-rank metric, which is then cut back to its rank. Each feature
    is averaged over the learners that know it.

    The result has the options of the heaviest learner, and the latest samples of every window. Its
    regret ledger starts at zero and DRIFT's buffer is empty: both describe other matrices.

    Args:
        learners: They are not changed.
        weights: One for each learner. By default, the number of rows that each has seen.

    Examples:
        >>> import streamml as sm
        >>> from river import datasets
        >>> rows, kinds = zip(*datasets.ImageSegments())
        >>> first, second = sm.OnlineITML(), sm.OnlineITML()
        >>> first.learn_many(rows[:400], kinds[:400])
        >>> second.learn_many(rows[400:800], kinds[400:800])
        >>> model = sm.KNNClassifier(sm.merge([first, second]))
        >>> print((model.predict_many(rows[800:]) == kinds[800:]).mean().round(2))
        0.98
    """
    copies = [copy.deepcopy(learner) for learner in learners]
    _check(copies)
    each = [engine_of(learner).bound() for learner in copies]
    Encoder.check_mergeable([parts.encoder for parts in each])

    masses = _masses(each, weights)
    merged = copy.deepcopy(copies[int(masses.argmax())])
    counted = np.flatnonzero(masses)
    if len(counted):
        sources = [each[i] for i in counted]
        engine_of(merged).change(_combine, sources, masses[counted] / masses.sum())
    return merged


def _check(learners: Sequence[Any]) -> None:
    if not learners:
        raise ValueError("merge needs at least one learner")
    for learner in learners:
        if not is_learner(learner):
            kind = type(learner).__name__
            raise TypeError(f"merge takes learners, not a {kind}; pass its .learner")
    _check_agree("class", [type(learner).__name__ for learner in learners])
    for option in "rank", "landmarks", "standardize":
        _check_agree(option, [getattr(learner, option) for learner in learners])


def _check_agree(what: str, values: list[Any]) -> None:
    found = sorted(set(map(str, values)))
    if len(found) > 1:
        raise ValueError(f"the learners must agree on {what}, but have {found}")


def _masses(each: list[Components], weights: Sequence[float] | None) -> Floats:
    """Return each learner's weight. One that has learned nothing has none."""
    if weights is None:
        masses = np.array([parts.encoder.rows_seen for parts in each], float)
    else:
        given = arguments.sequence(weights, len(each), "weights")
        masses = np.array([arguments.non_negative(weight, "a weight") for weight in given])
        if not masses.any():
            raise ValueError("the weights must not all be zero")
    return np.where([parts.encoder.has_features for parts in each], masses, 0.0)


def _combine(merged: Components, sources: list[Components], shares: Floats) -> None:
    """Turn a copy of one of the sources into their weighted mean. The sources may change."""
    _unite_columns(merged, sources)
    pooling = merged.encoder.merge([source.encoder for source in sources], shares)
    documents = merged.memory.merge([source.memory for source in sources], shares)
    merged.metric.merge([source.metric for source in sources], shares, pooling, documents)
    merged.memory.embed()
    merged.owed = 0


def _unite_columns(merged: Components, sources: list[Components]) -> None:
    """Let all agree on which features are terms, and give the merged one the columns of all."""
    everyone = [merged, *sources]
    zeros = [name for parts in everyone for name in parts.encoder.zeros]
    terms = {name for parts in everyone for name in parts.metric.known_terms()}
    if terms or len(set(zeros)) > merged.options.most_features:
        terms.update(zeros)
        for parts in everyone:
            parts.follow(parts.encoder.turn_into_terms(terms, parts.memory.stored_rows()))
    encoders = [source.encoder for source in sources]
    coded = merged.encoder.features_to_code(encoders)
    for parts in everyone:
        parts.follow(parts.encoder.code(coded))
    merged.follow(merged.encoder.take_columns_of(encoders, zeros))


def recount(parts: Components, rows: int) -> None:
    """Set a merged learner's clocks to the number of rows that were really seen."""
    parts.encoder.recount(rows)
    parts.metric.recount(rows)
