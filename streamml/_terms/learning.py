"""Distances between the terms of sparse rows, and what pairs teach about their weights.

A document's values are multiplied by their words' weights, and brought to unit length. Two
documents then lie gain * (2 - 2 cosine) apart, which adds to the distance between the columns.

Python writes the documents of the call at hand after the stored ones. The loops here wrap those
for dense rows, and take one row a call. So a model without terms compiles none of this.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

from .. import _tuning as tuning
from .._kernels.linalg import TINY, clear
from .._kernels.numba_ext.jit import inline, kernel
from .._kernels.state import DISSIMILAR, EXACT, LATEST, OBSERVED, TRIPLET, Floats, State
from .._rules.feedback.constraints import measure_side
from .._rules.feedback.following import compare, compare_pair
from .._rules.mining.miners import mined_weight
from .store import TermStore, term_distance, term_weight

Loop = Callable[[State, Any, Floats, Floats, int], tuple[int, int]]


@inline
def _inverse_length(terms: TermStore, document: int, is_weighed: bool) -> float:
    total = 0.0
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        value = terms.values[entry] * (terms.weights[terms.words[entry]] if is_weighed else 1.0)
        total += value * value
    return 1 / math.sqrt(max(total, TINY))


@inline
def _spread(terms: TermStore, document: int, scale: float, is_weighed: bool) -> None:
    """Lay a document out by word, so that its product with another is one pass over that one."""
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        weight = terms.weights[terms.words[entry]] if is_weighed else 1.0
        terms.spread[terms.words[entry]] = scale * terms.values[entry] * weight * weight


@inline
def _product(terms: TermStore, document: int) -> float:
    total = 0.0
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        total += terms.values[entry] * terms.spread[terms.words[entry]]
    return total


@inline
def _between(terms: TermStore, a: int, b: int, is_weighed: bool) -> float:
    _spread(terms, a, _inverse_length(terms, a, is_weighed), is_weighed)
    cosine = _product(terms, b) * _inverse_length(terms, b, is_weighed)
    _spread(terms, a, 0.0, False)
    return term_distance(terms.gain, cosine)


@kernel
def measure_terms(state: State) -> None:
    """Measure the document at hand from every stored sample's, through the inverted index."""
    terms, own = state.terms, state.terms.count
    for document in range(own * terms.is_stale):
        terms.inverse_lengths[document] = _inverse_length(terms, document, True)
    terms.is_stale, state.scratch.version = False, -1
    _spread(terms, own, _inverse_length(terms, own, True), True)
    clear(terms.products[: terms.indexed])
    for entry in range(terms.starts[own], terms.starts[own + 1]):
        word = terms.words[entry]
        if word + 1 < len(terms.posting_starts):
            share = terms.spread[word]
            for at in range(terms.posting_starts[word], terms.posting_starts[word + 1]):
                terms.products[terms.posting_documents[at]] += share * terms.posting_values[at]
    for document in range(terms.indexed, own):
        terms.products[document] = _product(terms, document)
    _spread(terms, own, 0.0, False)
    for slot in range(state.memory.count):
        document = terms.by_slot[slot]
        cosine = terms.products[document] * terms.inverse_lengths[document]
        state.scratch.term_distances[slot] = term_distance(terms.gain, cosine)


@inline
def _count_verdict(terms: TermStore, a: int, b: int, is_similar: bool, weight: float) -> None:
    """Enter a verdict for each word that two documents share. Both verdicts count alike in all."""
    kept = 1 - 1 / tuning.VERDICT_MEMORY
    terms.similar_pairs = kept * terms.similar_pairs + weight * is_similar
    terms.dissimilar_pairs = kept * terms.dissimilar_pairs + weight * (not is_similar)
    own, other = (
        (terms.similar_pairs, terms.dissimilar_pairs)
        if is_similar
        else (terms.dissimilar_pairs, terms.similar_pairs)
    )
    weight *= min((other + 1) / (own + 1), 1.0)
    _spread(terms, a, 1.0, False)
    for entry in range(terms.starts[b], terms.starts[b + 1]):
        word, learned = terms.words[entry], terms.learned[terms.words[entry]]
        if word and terms.spread[word]:
            learned[1 if is_similar else 2] += weight
            fading = min(tuning.MOST_VERDICTS / (learned[1] + learned[2]), 1.0)
            learned[1], learned[2] = fading * learned[1], fading * learned[2]
            terms.weights[word] = term_weight(learned[0], learned[1], learned[2], terms.rate)
            terms.is_stale = True
    _spread(terms, a, 0.0, False)


@inline
def _step_gain(state: State, slope: float) -> None:
    """Weigh the terms against the columns, if there are any."""
    terms = state.terms
    if state.metric.factor.shape[1]:
        growth = max(-1.0, min(tuning.GAIN_RATE * terms.rate * slope, 1.0))
        terms.gain = max(
            1 / tuning.GAIN_RANGE, min(terms.gain * math.exp(growth), tuning.GAIN_RANGE)
        )


@functools.cache
def predictor(predict: Callable[[State, Floats], float]) -> Callable[[State, Floats], float]:
    """Make the kernel that predicts a row which has terms."""

    @kernel
    def predict_with_terms(state: State, row: Floats) -> float:
        measure_terms(state)
        return predict(state, row)

    return predict_with_terms


@functools.cache
def samples_loop(loop: Loop) -> Loop:
    """Make the loop that stores a sample's document too, and steps on the gain."""

    @kernel
    def learn(
        state: State, rule: Any, rows: Floats, feedback: Floats, start: int
    ) -> tuple[int, int]:
        terms, memory, scratch = state.terms, state.memory, state.scratch
        own, stamp = terms.count, memory.samples_seen
        measure_terms(state)
        scratch.mined_count = 0
        if terms.words[terms.starts[own]]:  # a row that has terms is no outage
            memory.blank_run = 0
        done, due = loop(state, rule, rows, feedback, start)
        if memory.samples_seen == stamp:
            return done, due
        slot = memory.latest[stamp % LATEST]
        slope = 0.0
        for i in range(scratch.mined_count):
            slope += scratch.pulls[i] * scratch.term_distances[scratch.mined[i]]
        _step_gain(state, mined_weight(state, slot) * slope)
        terms.by_slot[slot], terms.stamps[own] = own, stamp
        terms.inverse_lengths[own] = _inverse_length(terms, own, True)
        terms.count, terms.work = own + 1, terms.work + terms.starts[own + 1] - terms.starts[own]
        return done, due

    return learn


@inline
def _learn_given(state: State, rows: Floats, kind: int, goal: float, weight: float) -> float:
    """Learn from a pair or a triplet, and return the first two documents' distance before that."""
    terms, pace, own = state.terms, state.pace, state.terms.count
    last = len(rows) - 1
    near, far = _between(terms, own, own + 1, True), _between(terms, own, own + last, True)
    a = near + measure_side(state, rows[0], rows[1], 0)[0] + TINY
    b = far + measure_side(state, rows[0], rows[last], 0)[0] + TINY
    if not rows.shape[1]:  # else the columns' loop has noted whether the metric agreed
        first = _between(terms, own, own + 1, False)
        if kind == TRIPLET:
            compare(pace, near, far, first, _between(terms, own, own + 2, False))
        else:
            compare_pair(pace, kind, goal, near, first)
    is_similar = goal < a if kind == EXACT else kind != DISSIMILAR
    _count_verdict(terms, own, own + 1, is_similar, weight)
    if kind == TRIPLET:
        _count_verdict(terms, own, own + 2, False, weight)
        _step_gain(state, weight * (far / b - near / a) / (1 + b / a))
    terms.work += terms.starts[own + last + 1] - terms.starts[own]
    return near


@functools.cache
def constraints_loop(loop: Loop) -> Loop:
    """Make the loop that learns from the terms of a pair or a triplet too."""

    @kernel
    def learn(
        state: State, rule: Any, rows: Floats, feedback: Floats, start: int
    ) -> tuple[int, int]:
        done, due = loop(state, rule, rows, feedback, start)
        if done > start and feedback[0, 0] != OBSERVED:
            usual = state.pace.usual_weight if state.settings.adaptive else 1.0
            kind, goal, weight = int(feedback[0, 0]), feedback[0, 1], feedback[0, 2] / usual
            feedback[0, 1] += _learn_given(state, rows[0], kind, goal, weight)
            if not rows.shape[2]:  # the loop counts no rows that it cannot tell apart
                state.scaler.rows_seen += rows.shape[1]
        return done, due

    return learn
