"""What the memory needs of a learner's components, as types that mypy checks.

A kernel gets one handle for all the components, and reads them as its attributes. Each protocol
lists those that some kernels use. Nothing here exists in compiled code.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:  # the components' own modules import this one, for their kernels' signatures
    from .._encoder.scaler import Scaler
    from .._kernels.random import Random
    from .._metric.mahalanobis import MahalanobisMetric
    from .._metric.neighborhood import Neighborhood
    from .._metric.terms.store import TermStore
    from .samples import SampleMemory
    from .scan import Query
    from .targets import Targets
    from .votes.additive import Additive
    from .votes.class_vote import ClassVote
    from .votes.number_vote import NumberVote
    from .votes.voters import Vote


class WindowState(Protocol):
    """What searching the window, and storing a sample in it, needs."""

    scaler: Scaler
    metric: MahalanobisMetric
    memory: SampleMemory
    terms: TermStore
    query: Query
    # The addresses of kernels that are compiled apart.
    scan_at: int
    measure_terms_at: int  # zero in a model without terms


class VoteState(WindowState, Protocol):
    """What the kernels that all votes share need."""

    @property
    def vote(self) -> Vote:
        """Any vote. As a property it is read-only, so the protocols below may narrow its type."""


class SampleWeights(Protocol):
    """What follows the weights that samples come with."""

    usual_weight: float


class ClassVoteState(VoteState, Protocol):
    """What the vote on classes needs, with its additive model."""

    additive: Additive
    random: Random

    @property
    def vote(self) -> ClassVote:
        """The vote on classes."""

    @property
    def steps(self) -> SampleWeights:
        """Gives the usual weight, of which a replayed sample's is a multiple."""


class NumberVoteState(VoteState, Protocol):
    """What the vote on continuous targets needs."""

    targets: Targets

    @property
    def vote(self) -> NumberVote:
        """The vote on numbers."""


class MiningState(VoteState, Protocol):
    """What finding the samples to mine needs."""

    targets: Targets
    neighborhood: Neighborhood
    random: Random
