"""The components of one learner from those of several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._input.reader import Reader
from .._input.schema import Alignment, Layout
from .._kernels.state import DIAGONAL, FULL, LOW_RANK, Floats
from .._metric import geometry as _geometry
from .._prediction.change_monitor import ChangeMonitor
from .._prediction.votes import vote_class
from . import columns, maintenance
from .components import Components


def combine(merged: Components, sources: Sequence[Components], shares: Floats) -> None:
    """Turn a copy of one of the sources into their weighted mean."""
    members = [{c[0]: c[1] if c[1:] else 0.0} for source in sources for c in source.schema.columns]
    union = {name: value for cells in members for name, value in cells.items()}
    Reader(merged.schema, *merged.options.limit).row(union)  # which checks the limit
    merged.keeps_columns = True  # none is retired while the others arrive
    columns.admit(merged, members)
    merged.keeps_columns = False
    aligned = [Alignment.between(s.schema.columns, merged.schema.columns) for s in sources]
    counts = merged.scaler.pool([source.scaler for source in sources], aligned, shares)
    factors = [
        alignment.values(source.metric.factor, 0.0)
        * (count > 0)
        * alignment.values(source.scaler.inverse_scale, 1.0)
        / merged.scaler.inverse_scale
        for source, alignment, count in zip(sources, aligned, counts, strict=True)
    ]
    merged.metric.set_factor(_mean(merged, factors, shares, counts))
    merged.metric.settle_prior()
    merged.metric.age = sum(source.metric.age for source in sources)
    _combine_windows(merged, sources, shares, aligned)
    merged.monitor, merged.miner = ChangeMonitor(), type(merged.miner)()
    merged.rule, merged.owed[0] = type(merged.rule)(merged.options), 0
    all_new = Layout.between([], np.zeros(0, np.int64), merged.schema.columns)
    merged.rule.reshape(all_new, merged.metric)
    maintenance.rebuild(merged)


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
            inverse = (
                1 / factor[:, known] if geometry == DIAGONAL else np.linalg.pinv(factor[:, known]).T
            )
            root[:, known] = inverse * np.sqrt(count[known])
    stacked, exponent = np.vstack(scaled), -0.5 if harmonic else 0.5
    if geometry == FULL:
        return _geometry.power(stacked.T @ stacked, exponent)
    return np.asarray((stacked**2).sum(axis=0, keepdims=True) ** exponent)


def _combine_windows(
    merged: Components, sources: Sequence[Components], shares: Floats, aligned: list[Alignment]
) -> None:
    """Interleave the windows' samples, each at a pace in proportion to its share."""
    rows, weights, lateness = [], [], []
    targets: list[Any] = []
    for source, share, alignment in zip(sources, shares, aligned, strict=True):
        stored = source.memory.stored()
        rows.append(alignment.rows(stored.rows))
        targets += map(source.targets.decode, stored.targets)
        weights.append(stored.weights)
        lateness.append((np.arange(-len(stored.rows), 0) + 0.5) / share)
    kind = merged.targets.kind
    if kind != "continuous" and any(
        s.targets.kind == "continuous" and len(s.memory) for s in sources
    ):
        kind = "continuous"
        if merged.spec.targets != "auto":
            merged.spec = merged.spec._replace(targets=kind)
    merged.targets.reset(kind)
    merged.concepts.trim(0)
    merged.vote = vote_class(kind)()
    latest = np.argsort(np.concatenate(lateness), kind="stable")[-merged.memory.size :]
    codes = np.array([merged.targets.encode(targets[i]) for i in latest], float)
    merged.memory.fill(np.vstack(rows)[latest], codes, np.concatenate(weights)[latest])
