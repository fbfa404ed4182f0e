"""The learning loops over rows. A single call and a mini-batch run the same machine code.

A loop takes the state, the solver, `rows` of shape (n, members, d), `feedback` of shape (n, 4), and
the row to start from. It runs until Python has work to do, and returns the next row and that work.
Work that follows a row is also noted in `state.owed`, so an exception on the way back cannot lose
it.

The loop over samples takes their `identities` too, of shape (n, 2).

A loop is put together from one solver and one vote, so a first run compiles nothing that it does
not use, and no step tests which those are.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, Protocol

from .._encoder.scaler import observe
from .._kernels import state as codes
from .._kernels.linalg import clear, copy, same_row
from .._kernels.numba_ext.jit import call, inline, kernel
from .._kernels.random import uniform
from .._kernels.state import CHOICE, EXACT, OBSERVED, TRIPLET, UNLABELLED, Floats, Ints
from .._memory import mining as neighbors
from .._memory.arrival import absorb_repeat, arrive
from .._memory.change import ChangeMonitor, must_watch, record_error
from .._memory.pending import DIGEST
from .._memory.samples import SampleMemory, is_outage, store_sample
from .._memory.scan import Query
from .._memory.state import MiningState
from .._metric.blocks import close_block, open_block
from .._metric.feedback.agreement import grade_pair
from .._metric.feedback.candidates import Answer, pose
from .._metric.given import finish_round, grade, take_anchor
from .._metric.rules.base import Solver
from .._metric.rules.mining import choose_by_class, choose_by_number, replays
from .._metric.state import Learning
from .._metric.steps import relative_weight


class State(Learning, MiningState, Protocol):
    """All that the loops see: what the metric and the memory need, and a little more."""

    monitor: ChangeMonitor
    owed: int
    # The addresses of kernels that are compiled apart. Those for terms are zero without terms.
    predict_at: int
    keep_terms_at: int
    measure_candidates_at: int
    learn_candidates_at: int

    memory: SampleMemory
    query: Query


_Stop = tuple[int, int]
Loop = Callable[[Any, Any, Floats, Floats, int], _Stop]
SamplesLoop = Callable[[Any, Any, Floats, Floats, Ints, int], _Stop]
Mine = Callable[[State, Any, int], int]  # takes the slot of the sample that was just stored

# The columns of `feedback`. GOAL is a sample's target, an exact distance, or the number of a page's
# results that were clicked, which come first. A pair with a verdict has none, so the loop writes
# its distance there, as it was before the step. For a triplet it writes the margin.
FEEDBACK = KIND, GOAL, WEIGHT, ROLE = range(4)


@inline
def margin_of(first: float, second: float) -> float:
    """Return by how much the first of two squared distances is the smaller, from -1 to 1."""
    total = first + second
    return (second - first) / total if total > 0 else 0.0


@kernel
def measure_margin(state: State, rows: Floats) -> float:
    """Return the margin of a triplet that has no terms. It comes as a block of one."""
    candidates = state.feedback.candidates
    clear(candidates.fixed)
    pose(state, Answer(TRIPLET, 0.0, 1.0, False), rows[0, 0], rows[0, 1:])
    return margin_of(candidates.distances[0], candidates.distances[1])


@functools.cache
def constraints_loop(solver: type[Solver]) -> Loop:
    """Make the loop that learns from pairs, triplets or pages, or only observes rows."""
    given_round = solver.given_round

    @inline
    def rounds(state: State, solver: Any, rows: Floats, feedback: Floats, start: int) -> _Stop:
        candidates = state.feedback.candidates
        has_terms = state.measure_candidates_at != 0
        for i in range(start, len(rows)):
            kind = int(feedback[i, KIND])
            is_inert = kind <= TRIPLET and not has_terms and same_row(rows[i, -2], rows[i, -1])
            if not is_inert and not observe(state.scaler, rows[i]):
                return i, codes.RESCALE
            if kind == OBSERVED:
                continue

            goal = feedback[i, GOAL] if kind >= EXACT else 0.0
            answer = Answer(kind, goal, feedback[i, WEIGHT], is_inert)
            relative_weight(state.steps, answer.weight)
            take_anchor(state, answer, rows[i], int(feedback[i, ROLE]))
            anchor = candidates.anchor
            shown = rows[i, 1:]
            state.steps.block.first = (i - start) * len(shown)

            clear(candidates.fixed)
            clear(candidates.prior_fixed)
            terms = call(state.measure_candidates_at, (state, len(shown))) if has_terms else 0.0
            pose(state, answer, anchor, shown)
            grade(state, answer, rows[i], terms)
            if kind < EXACT:
                feedback[i, GOAL] = candidates.distances[0]
            elif kind == TRIPLET:
                feedback[i, GOAL] = margin_of(candidates.distances[0], candidates.distances[1])

            owed = given_round(state, solver, answer, anchor, shown)
            if has_terms:
                call(state.learn_candidates_at, (state, len(shown), answer))
            state.owed = owed | finish_round(state, answer, anchor, shown)
            if state.owed:
                return i + 1, state.owed
        return len(rows), 0

    @kernel
    def loop(state: State, solver: Any, rows: Floats, feedback: Floats, start: int) -> _Stop:
        block = state.steps.block
        are_choices = feedback[start, KIND] == TRIPLET or feedback[start, KIND] == CHOICE
        if block.gemm_at and are_choices and not state.memory.count:
            open_block(block, state.scaler, state.metric.factor, rows[start:])
        stop = rounds(state, solver, rows, feedback, start)
        close_block(block, state.metric.factor)
        return stop

    return loop


@functools.cache
def neighbor_miner(solver: type[Solver], are_continuous: bool) -> Mine:
    """Make the function that learns from a triplet of a sample's near neighbours."""
    mining_weight = solver.mining_weight
    mined_round = solver.mined_round
    find = neighbors.find_by_number if are_continuous else neighbors.find_by_class
    choose = choose_by_number if are_continuous else choose_by_class

    @inline
    def mine_one(state: State, solver: Any, anchor: int) -> int:
        near = state.neighborhood
        near.weight = mining_weight(state, state.memory.weights[anchor])
        if not near.weight:
            return 0
        neighbors.narrow_search(state, anchor)
        find(state, anchor)
        neighbors.describe(state.memory, state.query, near, anchor)
        triplet = choose(state)
        if not triplet.share:
            return 0
        return mined_round(state, solver, triplet, state.memory.rows)

    @inline
    def mine(state: State, solver: Any, anchor: int) -> int:
        memory = state.memory
        has_terms = state.keep_terms_at != 0  # only the new sample's can be measured
        rounds = 1 if has_terms else 1 + replays(state)
        owed = 0
        for turn in range(rounds):
            if turn:
                anchor = int(uniform(state.random) * memory.count)
                if memory.weights[anchor] <= UNLABELLED:
                    continue
                call(state.predict_at, (state, memory.rows[anchor], state.query.delay))
                state.query.version = -1  # mining spoils this search for any later use
            owed = mine_one(state, solver, anchor)
            if owed:
                break
        return owed

    return mine


@functools.cache
def random_pair_miner(solver: type[Solver]) -> Mine:
    """Make the function that pairs a sample with a random stored one, as if that were given."""
    given_round = solver.given_round

    @inline
    def mine(state: State, solver: Any, anchor: int) -> int:
        other, verdict = neighbors.random_partner(state, anchor)
        if verdict == OBSERVED:
            return 0
        row = state.memory.rows[anchor]
        shown = state.memory.rows[other : other + 1]
        answer = Answer(verdict, 0.0, state.memory.weights[anchor], same_row(row, shown[0]))
        candidates = state.feedback.candidates
        candidates.fixed[0] = candidates.prior_fixed[0] = 0.0
        pose(state, answer, row, shown)
        if not answer.is_inert:
            grade_pair(state.feedback.agreement, answer, candidates)
        owed = given_round(state, solver, answer, row, shown)
        return owed | finish_round(state, answer, row, shown)

    return mine


def miner_for(solver: type[Solver], mining: str, are_continuous: bool) -> Mine:
    """Return the miner that an option names, for a kind of targets."""
    if mining == "random":
        return random_pair_miner(solver)
    return neighbor_miner(solver, are_continuous)


@functools.cache
def samples_loop(grade_vote: Callable[..., float], mine: Mine) -> SamplesLoop:
    """Make the loop that predicts each labelled row, stores it, and learns from it."""

    @kernel
    def loop(
        state: State, solver: Any, rows: Floats, feedback: Floats, identities: Ints, start: int
    ) -> _Stop:
        memory = state.memory
        terms = state.terms
        has_terms = state.keep_terms_at != 0
        for i in range(start, len(rows)):
            row = rows[i, 0]
            target = feedback[i, GOAL]
            weight = feedback[i, WEIGHT]
            is_labelled = weight > UNLABELLED
            if has_terms and terms.words[terms.starts[terms.count]]:
                memory.blank_run = 0  # a row that has terms is no outage
            if is_outage(memory, row):
                continue
            if memory.count == len(memory.rows) < memory.room:
                return i, codes.GROW
            if not observe(state.scaler, rows[i]):
                return i, codes.RESCALE

            # Predict it, and let the vote and the test for a change learn from the outcome.
            delay, is_repeat, is_cut_short = arrive(state, identities[i], target, weight)
            prediction = call(state.predict_at, (state, row, delay))
            error = math.nan
            if is_labelled:
                share = relative_weight(state.steps, weight)
                if is_cut_short:
                    share = 0.0  # or the vote would learn to lean on samples that it will not have
                error = grade_vote(state, prediction, target, share, is_repeat)
            if is_repeat and absorb_repeat(state, weight):
                continue
            if is_cut_short:
                error = math.nan  # the true ones that follow would look like a change
            chance = 0.5 if state.targets.continuous else 1.0
            record_error(state.monitor, memory.samples_seen, error, chance, delay)

            # Store it, and let the metric learn.
            slot = store_sample(state, row, target, weight, identities[i, DIGEST])
            state.neighborhood.count = 0
            owed = 0
            if is_labelled:
                state.metric.age += 1
                owed = mine(state, solver, slot)
                if must_watch(state.monitor, memory.stamps[slot], state.metric.age):
                    owed |= codes.WATCH
            if has_terms:
                arguments = state, slot, memory.stamps[slot], state.query.term_distances
                call(state.keep_terms_at, arguments)

            if memory.samples_seen % codes.TICK_EVERY == 0:
                owed |= codes.TICK
            state.owed = owed
            if owed:
                return i + 1, owed
        return len(rows), 0

    return loop


@kernel
def predictions_loop(state: State, rows: Floats, predictions: Floats, out: Floats) -> None:
    """Predict rows. Copy as many of the vote's probabilities as `out` has room for."""
    for i in range(len(rows)):
        predictions[i] = call(state.predict_at, (state, rows[i], 0))
        copy(state.vote.probabilities[: out.shape[1]], out[i])
