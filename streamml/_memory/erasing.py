"""Dropping the samples that are some rows, and the copies of their targets."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._encoder import digest
from .._encoder.encoder import Identity
from .._encoder.events import Document
from .._kernels.state import UNLABELLED, Floats
from .holdings import Holdings
from .samples import Samples, joined
from .votes.number_vote import PREDICTION, NumberVote


def erase(memory: Holdings, rows: Sequence[Identity]) -> tuple[Floats, list[Document]]:
    """Drop the samples that are some rows, and return their vectors and their documents."""
    waiting = memory.pending.digests()
    for row in rows:
        memory.pending.erase(waiting[digest.agree_but_for_zeros(waiting, row.digest)].tolist())

    stored = memory.window.stored()
    aside = memory.concepts.samples
    is_gone = _are(memory, stored, rows)
    is_gone_aside = _are(memory, aside, rows)
    gone = joined(stored.take(is_gone), aside.take(is_gone_aside))
    documents = memory.metric.documents(gone.stamps)
    if len(gone.rows):
        memory.window.hold(stored.take(~is_gone))
        memory.concepts.keep(~is_gone_aside)
        memory.context.is_bound = False
        _replace_targets(memory, gone.targets[gone.weights > UNLABELLED])
    return gone.rows, list(documents)


def _are(memory: Holdings, samples: Samples, rows: Sequence[Identity]) -> NDArray[np.bool_]:
    """Tell which samples are among some rows."""
    found = np.zeros(len(samples.rows), bool)
    for row in rows:
        is_sure, may_be = row.compare(samples.digests, samples.rows)
        documents = memory.metric.documents(samples.stamps[may_be])
        may_be[may_be] = [document == row.document for document in documents]
        found |= is_sure | may_be
    return found


def _replace_targets(memory: Holdings, erased: Floats) -> None:
    """Put the nearest remaining target in place of each copy of an erased number.

    A mean of one target is that target, as is a prediction by one voter, or by a median.
    """
    vote = memory.vote
    if not isinstance(vote, NumberVote):
        return
    kept = joined(memory.window.stored(), memory.concepts.samples)
    others = kept.targets[kept.weights > UNLABELLED]
    vote.residuals = vote.residuals.copy()  # a twin for a rollback shares it
    # A row without a target is stored with the mean.
    holders = vote.residuals[:, PREDICTION], memory.window.targets, memory.concepts.targets
    for target in np.setdiff1d(erased, others):
        stand_in = others[np.abs(others - target).argmin()] if len(others) else 0.0
        if memory.targets.mean == target:
            memory.targets.mean = stand_in
        for held in holders:
            held[held == target] = stand_in
