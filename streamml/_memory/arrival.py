"""How a sample arrives: how late its label is, and whether it repeats the sample before it."""

from typing import NamedTuple

from .._encoder.digest import NO_DIGEST
from .._kernels.numba_ext.jit import inline
from .._kernels.state import UNLABELLED, Ints
from .pending import DIGEST, NOT_PREDICTED, PREDICTED_AT
from .samples import SampleMemory
from .scan import EVERY_ROW
from .state import VoteState
from .votes.voters import ADAPTIVE

_HEAVIEST = 1e12  # the largest weight that a sample may have


class Arrival(NamedTuple):
    """What is known of a sample before it is graded."""

    delay: int  # the latest samples, which are to count as absent
    is_repeat: bool
    is_cut_short: bool  # whether a window that is filling hides fewer samples than it should


@inline
def _newest_slot(memory: SampleMemory) -> int:
    """Return the slot of the sample that came last, or -1 if that is gone."""
    stamp = memory.samples_seen - 1
    slot = memory.latest[stamp % len(memory.latest)]
    is_stored = slot < memory.count and memory.stamps[slot] == stamp
    return slot if is_stored else -1


@inline
def _is_repeat(memory: SampleMemory, identity: Ints, target: float) -> bool:
    """Tell whether a sample is the last one again. With a prediction of its own, it is another."""
    if identity[PREDICTED_AT] != NOT_PREDICTED or identity[DIGEST] == NO_DIGEST:
        return False
    slot = _newest_slot(memory)
    if slot < 0 or memory.weights[slot] <= UNLABELLED:
        return False
    return bool(memory.digests[slot] == identity[DIGEST] and memory.targets[slot] == target)


@inline
def arrive(state: VoteState, identity: Ints, target: float, weight: float) -> Arrival:
    """Tell how a sample is to be graded: as when it, or the one that it repeats, was predicted."""
    memory = state.memory
    vote = state.vote
    if weight <= UNLABELLED:
        return Arrival(EVERY_ROW, False, False)
    # Half of the window stays in sight, or rows that were all predicted first would teach nothing.
    longest = max(memory.count // 2, vote.delay)
    if _is_repeat(memory, identity, target):
        return Arrival(max(1, min(memory.samples_seen - memory.horizon, longest + 1)), True, False)

    delay = vote.delay
    if vote.measures_delay and identity[PREDICTED_AT] != NOT_PREDICTED:
        delay = max(memory.samples_seen - identity[PREDICTED_AT], 0)
    is_cut_short = delay > longest and memory.count < memory.room
    delay = min(delay, longest)
    memory.horizon = max(memory.samples_seen - delay, 0)
    return Arrival(delay, False, is_cut_short)


@inline
def absorb_repeat(state: VoteState, weight: float) -> bool:
    """Add a repeat's weight to its sample. Return False if it must be stored as a copy instead.

    That is so in a window that just slides, and for River's votes, which count their neighbours.
    """
    memory = state.memory
    if not memory.managed or state.vote.weighting != ADAPTIVE:
        return False
    slot = _newest_slot(memory)
    memory.weights[slot] = min(memory.weights[slot] + weight, _HEAVIEST)
    state.query.version = -1  # the latest search no longer holds
    return True
