"""One learner from several."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import numpy as np

from . import _features, _geometry, _values
from ._accounts import Accounts
from ._buffer import Buffer
from ._concept_drift import Watch
from ._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats, Ints
from ._schema import Column, Layout
from ._stream import Stream
from ._targets import Targets
from ._window import Window
from .learners.base import Learner

_L = TypeVar("_L", bound=Learner)


def merge(learners: Iterable[_L], weights: Sequence[float] | None = None) -> _L:
    """Combine learners of one class and rank into a new one, which can go on learning.

    ITML's matrices take the harmonic mean, since its steps add up in the inverse. DRIFT's take the
    arithmetic mean, as does any low-rank metric, which is then cut back to its rank. Each feature
    is averaged over the learners that know it.

    The result has the options of the heaviest learner, and the latest samples of every window. Its
    regret accounts start at zero and DRIFT's buffer is empty: both describe other matrices.

    Args:
        learners: They are not changed.
        weights: One for each learner. By default, the number of rows that each has seen.
    """
    copies = [copy.deepcopy(learner) for learner in learners]
    _check(copies)
    shares = np.array([learner._stream.metric.rows_seen for learner in copies], float)
    if weights is not None:
        given = _features.sequence(weights, len(copies), "weights")
        shares = np.array([_values.non_negative(weight, "a weight") for weight in given])
        if not shares.any():
            raise ValueError("the weights must not all be zero")
    shares *= [bool(learner._stream.schema.columns) for learner in copies]
    merged = copy.deepcopy(copies[int(shares.argmax())])
    if shares.any():
        sources = [copies[i]._stream for i in np.flatnonzero(shares)]
        _combine(merged._stream, sources, shares[shares > 0] / shares.sum())
    return merged


def _check(learners: Sequence[Any]) -> None:
    if not learners:
        raise ValueError("merge needs at least one learner")
    for learner in learners:
        if not isinstance(learner, Learner):
            raise TypeError(
                f"merge takes learners, not a {type(learner).__name__}; pass its .learner"
            )
    for what, found in {
        "class": {type(learner).__name__ for learner in learners},
        "rank": {learner.rank for learner in learners},
        "standardize": {learner.standardize for learner in learners},
    }.items():
        if len(found) > 1:
            raise ValueError(
                f"the learners must agree on {what}, but have {sorted(map(str, found))}"
            )
    schemas = [learner._stream.schema for learner in learners]
    numeric = {name for schema in schemas for name in schema.numbers}
    nominal = {name for schema in schemas for name in schema.categories}
    for name in numeric & nominal:
        raise ValueError(f"feature {name!r} is numeric in one learner and nominal in another")


def _combine(merged: Stream, sources: list[Stream], shares: Floats) -> None:
    members = [{c[0]: c[1] if c[1:] else 0.0} for source in sources for c in source.schema.columns]
    merged.reader().row({name: value for cells in members for name, value in cells.items()})
    merged.keeps_columns = True  # none is retired while the others arrive
    merged.admit(members)
    merged.keeps_columns = False
    layouts = [_places(source.schema.columns, merged.schema.columns) for source in sources]

    def gathered(name: str, fill: Any) -> Any:
        pairs = zip(sources, layouts, strict=True)
        return np.array([_placed(getattr(s.metric, name), layout[0], fill) for s, layout in pairs])

    metric, gains, centres = merged.metric, gathered("gain", 1.0), gathered("centre", np.nan)
    # A feature that never varied has taught its learner nothing, unless that holds for all.
    varied, known = ~gathered("flat", True), centres == centres
    counts = np.where(varied.any(axis=0), varied, known) * shares[:, None]
    counts /= counts.sum(axis=0)
    centres = np.nan_to_num(centres)
    metric.centre[:] = (counts * centres).sum(axis=0)
    variances = (counts * (gains**-2.0 + (centres - metric.centre) ** 2)).sum(axis=0)
    metric.gain[~metric.fixed] = variances[~metric.fixed] ** -0.5
    metric.flat[:] = ~varied.any(axis=0)
    total = sum(source.metric.rows_seen for source in sources)
    ages = np.array([source.metric.rows_seen for source in sources])[:, None] - gathered(
        "born", 2**62
    )
    metric.meta["rows"], metric.last_seen[:] = total, total
    metric.born[:] = total - np.maximum(ages, 0).sum(axis=0)
    metric.meta["next_calibration"] = 0

    factors = []
    for source, (places, _), gain, count in zip(sources, layouts, gains, counts, strict=True):
        factors.append(
            _placed(source.metric.factor, places, 0.0) * (count > 0) * gain / metric.gain
        )
    metric.set_factor(_mean(merged, factors, shares, counts))
    _combine_windows(merged, sources, shares, layouts)
    merged.watch, merged.accounts = Watch(), Accounts(merged.options.hindsight)
    merged.buffer = Buffer(merged.options.buffer_size)
    layout = Layout.between([], np.zeros(0, np.int64), merged.schema.columns)
    merged.accounts.reshape(layout, metric.factor)
    merged.buffer.reshape(layout, metric)
    merged.rebuild()


def _places(own: list[Column], wanted: list[Column]) -> tuple[Ints, Ints]:
    """Find each wanted column among a learner's own, and any column of the same feature."""
    places = {column: place for place, column in enumerate(own)}
    like = Layout.between(own, np.zeros(0, np.int64), wanted).like
    return np.array([places.get(column, -1) for column in wanted]), like


def _placed(values: Any, places: Ints, fill: Any) -> Any:
    """Rearrange the last axis; a place of -1 gets `fill`."""
    return np.where(places >= 0, values[..., places], fill)


def _mean(merged: Stream, factors: list[Floats], shares: Floats, counts: Floats) -> Floats:
    """Average factors whose unknown columns are zero. `counts` are the weights of each column."""
    geometry, harmonic = merged.metric.geometry, not merged.options.is_drift
    scaled = [factor * np.sqrt(count) for factor, count in zip(factors, counts, strict=True)]
    if geometry == LOW_RANK:
        _, values, axes = np.linalg.svd(np.vstack(scaled), full_matrices=False)
        rank = len(merged.metric.factor)
        mean = np.pad(values[:rank, None] * axes[:rank], [(0, rank - len(values[:rank])), (0, 0)])
        left, _, right = np.linalg.svd(factors[int(shares.argmax())] @ mean.T)
        return np.asarray(left @ right @ mean)  # turned so that the outputs keep their meaning
    if harmonic:
        for root, factor, count in zip(scaled, factors, counts, strict=True):
            root[:], known = 0, np.flatnonzero(count)
            inverse = (
                1 / factor[:, known] if geometry == DIAGONAL else np.linalg.pinv(factor[:, known]).T
            )
            root[:, known] = inverse * np.sqrt(count[known])
    stacked, exponent = np.vstack(scaled), -0.5 if harmonic else 0.5
    if geometry == FULL:
        return _geometry.power(stacked.T @ stacked, exponent)
    return np.asarray((stacked**2).sum(axis=0, keepdims=True) ** exponent)


def _combine_windows(
    merged: Stream, sources: list[Stream], shares: Floats, layouts: list[tuple[Ints, Ints]]
) -> None:
    """Interleave the windows' samples, each at a pace in proportion to its share."""
    kinds = {source.targets.kind for source in sources if len(source.window)}
    targets = Targets("continuous" if "continuous" in kinds else merged.targets.kind)
    rows, values, weights, lateness = [], [], [], []
    for source, share, (places, like) in zip(sources, shares, layouts, strict=True):
        order = source.window.oldest_first()
        stored = source.window.rows[order]
        rows.append(_placed(stored, places, 0 * _placed(stored, like, np.nan)))
        values += [source.targets.decode(target) for target in source.window.targets[order]]
        weights.append(source.window.weights[order])
        lateness.append((np.arange(len(order)) - len(order) + 0.5) / share)
    latest = np.argsort(np.concatenate(lateness), kind="stable")[-merged.window.size :]
    window = Window(merged.window.size)
    window.meta["count"] = window.meta["samples"] = len(latest)
    window.meta["age"] = sum(int(source.window.meta["age"][0]) for source in sources)
    for name in "target_mean", "target_spread":
        window.meta[name] = merged.window.meta[name]
    window.rows, window.weights = np.vstack(rows)[latest], np.concatenate(weights)[latest]
    window.targets = np.array([targets.encode(values[i]) for i in latest], float)
    window.stamps, window.scores = np.arange(len(latest)), merged.window.scores
    if len(latest):
        window.rearrange(window.size, window.size)
    merged.window, merged.targets = window, targets
