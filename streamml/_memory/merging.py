"""One window from several."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._encoder.events import Document
from .._kernels.state import Floats
from .holdings import Holdings
from .samples import Samples


def interleave(
    merged: Holdings, sources: Sequence[Holdings], shares: Floats
) -> dict[int, Document]:
    """Hold the latest samples of some windows, each at a pace in proportion to its share.

    Return their documents, by their new stamps.
    """
    rows = []
    weights = []
    arrivals = []  # as if each stream had ended just now
    labels: list[Any] = []
    documents: list[Document] = []
    for source, share in zip(sources, shares, strict=True):
        stored = source.window.stored()
        rows.append(merged.encoder.layout_from(source.encoder).rows(stored.rows))
        weights.append(stored.weights)
        arrivals.append((np.arange(-len(stored.rows), 0) + 0.5) / share)
        labels += map(source.targets.decode, stored.targets)
        documents += source.metric.documents(stored.stamps)
    latest = np.argsort(np.concatenate(arrivals), kind="stable")[-merged.window.size :]

    _start_afresh(merged, sources)
    merged.targets.add(labels[i] for i in latest)
    samples = Samples(
        rows=merged.encoder.with_zeros(np.vstack(rows)[latest]),
        targets=np.array([merged.targets.encode(labels[i]) for i in latest], float),
        weights=np.concatenate(weights)[latest],
        stamps=np.arange(len(latest)),
    )
    merged.window.samples_seen = len(latest)
    merged.window.hold(samples)
    return {stamp: documents[i] for stamp, i in enumerate(latest.tolist())}


def _start_afresh(merged: Holdings, sources: Sequence[Holdings]) -> None:
    """Forget the labels and all that was learned about predicting, which describe one window."""
    kind = merged.targets.kind
    if any(source.targets.continuous and source.count for source in sources):
        kind = "continuous"
        if merged.spec.targets != "auto":
            merged.spec = merged.spec._replace(targets=kind)
    merged.targets.reset(kind)
    merged.concepts.trim(0)
    merged.start_vote()
    merged.start_monitor()
    merged.context.is_bound = False
