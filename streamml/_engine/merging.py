"""The components of one learner from those of several."""

import math
from collections.abc import Hashable
from typing import Any, cast

import numpy as np

from .._encoder.columns import Layout
from .._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats
from .._memory.change import ChangeMonitor
from .._memory.samples import Samples
from .._metric import geometry as _geometry
from . import columns, maintenance
from .components import Components


def combine(merged: Components, sources: list[Components], shares: Floats) -> None:
    """Turn a copy of one of the sources into their weighted mean. The sources may change."""
    merged.has_items = False
    columns.unite([merged, *sources])
    if merged.metric.width:
        _combine_metrics(merged, sources, shares)
    else:
        merged.scaler.recount(sum(source.scaler.rows_seen for source in sources))
    merged.metric.is_prior_settled = True
    merged.metric.age = sum(source.metric.age for source in sources)
    _combine_windows(merged, sources, shares)
    merged.monitor = ChangeMonitor(merged.options.drift_detector is not None)
    merged.rule, merged.owed = cast(Any, type(merged.rule))(merged.options), 0
    merged.rule.reshape(Layout([], merged.schema.columns))
    maintenance.rebuild(merged)


def _combine_metrics(merged: Components, sources: list[Components], shares: Floats) -> None:
    layouts = [Layout(source.schema.columns, merged.schema.columns) for source in sources]
    counts = merged.scaler.pool([source.scaler for source in sources], layouts, shares)
    factors = []
    for source, layout, count in zip(sources, layouts, counts, strict=True):
        in_own_units = layout.values(source.metric.factor * source.scaler.inverse_scale, 0.0)
        factors.append(in_own_units * (count > 0) / merged.scaler.inverse_scale)
    merged.metric.set_factor(_mean(merged, factors, shares, counts))


def _mean_lessons(sources: list[Components], shares: Floats) -> dict[Hashable, Floats]:
    """Average what was learned about each term, over the learners that know it."""
    sums: dict[Hashable, tuple[Any, float]] = {}
    for source, share in zip(sources, shares.tolist(), strict=True):
        for name, learned in source.terms.lessons().items():
            total, mass = sums.get(name, (0.0, 0.0))
            sums[name] = total + share * learned, mass + share
    return {name: total / mass for name, (total, mass) in sums.items()}


def recount(parts: Components, rows: int) -> None:
    """Set the clocks to the number of rows that were really seen."""
    parts.scaler.recount(rows)
    parts.metric.age = min(parts.metric.age, rows)


def _mean(merged: Components, factors: list[Floats], shares: Floats, counts: Floats) -> Floats:
    """Average factors whose unknown columns are zero. `counts` are the weights of each column."""
    geometry, harmonic = merged.metric.geometry, merged.rule.MERGES_INVERSES
    scaled = [factor * np.sqrt(count) for factor, count in zip(factors, counts, strict=True)]
    if geometry == LOW_RANK:
        _, values, axes = np.linalg.svd(np.vstack(scaled), full_matrices=False)
        rank = len(merged.metric.factor)
        mean = np.pad(values[:rank, None] * axes[:rank], [(0, rank - len(values[:rank])), (0, 0)])
        return _geometry.turned(mean, factors[int(shares.argmax())])
    if harmonic:
        for root, factor, count in zip(scaled, factors, counts, strict=True):
            root[:], known = 0, np.flatnonzero(count)
            block = factor[:, known]
            inverse = 1 / block if geometry == DIAGONAL else np.linalg.pinv(block).T
            root[:, known] = inverse * np.sqrt(count[known])
    stacked, exponent = np.vstack(scaled), -0.5 if harmonic else 0.5
    if geometry == FULL:
        return _geometry.power(stacked.T @ stacked, exponent)
    return np.asarray((stacked**2).sum(axis=0, keepdims=True) ** exponent)


def _combine_windows(merged: Components, sources: list[Components], shares: Floats) -> None:
    """Interleave the windows' samples, each at a pace in proportion to its share."""
    rows, weights, lateness = [], [], []
    targets: list[Any] = []
    documents: list[Any] = []
    for source, share in zip(sources, shares, strict=True):
        stored = source.memory.stored()
        rows.append(Layout(source.schema.columns, merged.schema.columns).rows(stored.rows))
        documents += source.terms.documents(stored.stamps)
        targets += map(source.targets.decode, stored.targets)
        weights.append(stored.weights)
        lateness.append((np.arange(-len(stored.rows), 0) + 0.5) / share)
    kind = merged.targets.kind
    if any(source.targets.continuous and len(source.memory) for source in sources):
        kind = "continuous"
        if merged.spec.targets != "auto":
            merged.spec = merged.spec._replace(targets=kind)
    merged.targets.reset(kind)
    merged.concepts.trim(0)
    merged.start_vote()
    latest = np.argsort(np.concatenate(lateness), kind="stable")[-merged.memory.size :]
    merged.targets.add(targets[i] for i in latest)
    codes = np.array([merged.targets.encode(targets[i]) for i in latest], float)
    stacked = np.vstack(rows)[latest]
    zeros = [merged.schema.places[name][0] for name in merged.schema.zeros]
    stacked[:, zeros] = np.nan_to_num(stacked[:, zeros])
    merged.memory.samples_seen, stamps = len(latest), np.arange(len(latest))
    merged.memory.hold(Samples(stacked, codes, np.concatenate(weights)[latest], stamps))
    if merged.schema.has_terms:
        merged.terms.gain = math.exp(shares @ np.log([source.terms.gain for source in sources]))
        by_stamp = {stamp: documents[i] for stamp, i in enumerate(latest.tolist())}
        merged.terms.hold(by_stamp, _mean_lessons(sources, shares))
