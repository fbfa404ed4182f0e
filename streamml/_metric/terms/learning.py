"""Distances between the terms of sparse rows, and what pairs teach about their weights.

A document's values are multiplied by their words' weights, and brought to unit length. Two
documents then lie gain * (2 - 2 cosine) apart, which adds to the distance between the columns.

Python writes the documents of the call at hand after the stored ones. The loops call the kernels
here by their addresses, and then take one row a call. So a model without terms compiles none of
this.
"""

import math

from ... import _tuning as tuning
from ..._kernels.linalg import TINY, clear
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.state import CHOICE, EXACT, State
from ..rules.mining import mined_weight
from ..rules.steps import Constraint
from .store import TermStore, term_distance, term_weight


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
def measure_terms(state: State) -> float:
    """Measure the document at hand from every stored sample's, through the inverted index."""
    terms, own = state.terms, state.terms.count
    for document in range(own * terms.is_stale):
        terms.inverse_lengths[document] = _inverse_length(terms, document, True)
    terms.is_stale = False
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
        state.query.term_distances[slot] = term_distance(terms.gain, cosine)
    return 0.0


@inline
def _count_verdict(terms: TermStore, a: int, b: int, is_similar: bool, weight: float) -> None:
    """Enter a verdict for each word that two documents share. Both verdicts count alike in all."""
    kept = 1 - 1 / tuning.MEMORY
    terms.similar_pairs = kept * terms.similar_pairs + weight * is_similar
    terms.dissimilar_pairs = kept * terms.dissimilar_pairs + weight * (not is_similar)
    similar, dissimilar = terms.similar_pairs + 1, terms.dissimilar_pairs + 1
    weight *= min(dissimilar / similar if is_similar else similar / dissimilar, 1.0)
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
        gain = min(terms.gain * math.exp(growth), tuning.GAIN_RANGE)
        terms.gain = max(gain, 1 / tuning.GAIN_RANGE)


@kernel
def keep_terms(state: State, slot: int) -> float:
    """Keep the document of the sample that was just stored and mined, and step on the gain."""
    terms, miner, own, slope = state.terms, state.miner, state.terms.count, 0.0
    for i in range(miner.count):
        slope += miner.pulls[i] * state.query.term_distances[miner.mined[i]]
    _step_gain(state, mined_weight(state, slot) * slope)
    terms.by_slot[slot], terms.stamps[own] = own, state.memory.stamps[slot]
    terms.inverse_lengths[own] = _inverse_length(terms, own, True)
    terms.count, terms.work = own + 1, terms.work + terms.starts[own + 1] - terms.starts[own]
    return 0.0


@kernel
def measure_candidates(state: State, count: int) -> float:
    """Measure the documents of some candidates from their anchor's, with weights and without."""
    terms, distances = state.terms, state.feedback.term_distances
    for k in range(count):
        for side in range(2):
            distances[side, k] = _between(terms, terms.count, terms.count + 1 + k, not side)
    return 0.0


@kernel
def learn_candidates(state: State, count: int, c: Constraint, weight: float) -> float:
    """Count the words that each candidate shares with its anchor, and step on the gain."""
    terms, feedback, own = state.terms, state.feedback, state.terms.count
    for k in range(count):
        is_good = c.margin < feedback.distances[k] if c.kind == EXACT else feedback.is_good[k]
        _count_verdict(terms, own, own + 1 + k, is_good, weight)
    if c.kind == CHOICE:
        _step_gain(state, weight * feedback.term_slope)
    terms.work += terms.starts[own + count + 1] - terms.starts[own]
    return 0.0
