"""One learner from several."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from .._encoder import arguments
from .._engine import lifting, merging
from .._engine.components import Components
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
    """
    copies = [copy.deepcopy(learner) for learner in learners]
    _check(copies)
    each = [engine_of(learner).bound() for learner in copies]
    _check_spaces(each)
    shares = np.array([parts.scaler.rows_seen for parts in each], float)
    if weights is not None:
        given = arguments.sequence(weights, len(copies), "weights")
        shares = np.array([arguments.non_negative(weight, "a weight") for weight in given])
        if not shares.any():
            raise ValueError("the weights must not all be zero")
    shares *= [parts.has_features for parts in each]
    merged = copy.deepcopy(copies[int(shares.argmax())])
    if shares.any():
        sources = [each[i] for i in np.flatnonzero(shares)]
        engine_of(merged).change(merging.combine, sources, shares[shares > 0] / shares.sum())
    return merged


def _check(learners: Sequence[Any]) -> None:
    if not learners:
        raise ValueError("merge needs at least one learner")
    for learner in learners:
        if not is_learner(learner):
            kind = type(learner).__name__
            raise TypeError(f"merge takes learners, not a {kind}; pass its .learner")
    for what in "class", "rank", "landmarks", "standardize":
        found = sorted({str(getattr(each, what, type(each).__name__)) for each in learners})
        if len(found) > 1:
            raise ValueError(f"the learners must agree on {what}, but have {found}")


def _check_spaces(each: list[Components]) -> None:
    kernels = {parts.schema.landmarks.whitening.tobytes() for parts in each}
    if len(each) > 1 and (len(kernels) > 1 or any(map(lifting.is_waiting, each))):
        raise ValueError(
            "learners with different landmarks have different spaces, so they cannot be merged; "
            "teach one until its landmarks have settled, and start the others from copies of it"
        )
    kinds: dict[Any, str] = {}
    for name, *rest in (column for parts in each for column in parts.schema.columns):
        kind = ("numeric", "nominal")[len(rest)] if len(rest) < 2 else f"a vector of {rest[1]}"
        kind = "a time" if rest[1:] == ["time"] else kind
        if kinds.setdefault(name, kind) != kind:
            problem = f"is {kinds[name]} in one learner and {kind} in another"
            raise ValueError(f"feature {name!r} {problem}")
