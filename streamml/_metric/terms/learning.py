"""Distances between the terms of sparse rows, and what feedback teaches about their weights.

A document's values are multiplied by their words' weights, and brought to unit length. Two
documents then lie gain·(2 - 2·cosine) apart, which adds to the distance between the columns.

Python writes the documents of the call at hand after the stored ones. The loops call the kernels
here by their addresses, and then take one row a call. So a model without terms compiles none of
this.
"""

import math

from ..._base.tuned import Tuned
from ..._kernels.linalg import TINY, clear
from ..._kernels.numba_ext.jit import inline, kernel
from ..._kernels.state import EXACT, Floats
from ..feedback.candidates import Answer
from ..state import Learning
from .store import DISSIMILAR_PAIRS, RELEVANCE, SIMILAR_PAIRS, TermStore, term_distance, term_weight

# No set of texts has pairs, or columns beside its terms, so none of these is ablated.
PAIRS_COUNTED: Tuned[int] = 1000  # the span over which the two verdicts are balanced
MOST_VERDICTS: Tuned[float] = 200.0  # that a word remembers
GAIN_RATE: Tuned[float] = 0.05  # the step size of the terms' weight against the columns
GAIN_RANGE: Tuned[float] = 300.0  # the factor by which that may lie to either side of one


@inline
def _inverse_length(terms: TermStore, document: int, is_weighed: bool) -> float:
    total = 0.0
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        weight = terms.weights[terms.words[entry]] if is_weighed else 1.0
        value = terms.values[entry] * weight
        total += value * value
    return 1 / math.sqrt(max(total, TINY))


@inline
def _spread(terms: TermStore, document: int, scale: float, is_weighed: bool) -> None:
    """Lay a document out by word, so that its product with another is one pass over that one."""
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        word = terms.words[entry]
        weight = terms.weights[word] if is_weighed else 1.0
        terms.spread[word] = scale * terms.values[entry] * weight * weight


@inline
def _clear_spread(terms: TermStore, document: int) -> None:
    _spread(terms, document, 0.0, False)


@inline
def _product(terms: TermStore, document: int) -> float:
    """Return a document's product with the one that is laid out."""
    total = 0.0
    for entry in range(terms.starts[document], terms.starts[document + 1]):
        total += terms.values[entry] * terms.spread[terms.words[entry]]
    return total


@inline
def _between(terms: TermStore, a: int, b: int, is_weighed: bool) -> float:
    _spread(terms, a, _inverse_length(terms, a, is_weighed), is_weighed)
    cosine = _product(terms, b) * _inverse_length(terms, b, is_weighed)
    _clear_spread(terms, a)
    return term_distance(terms.gain, cosine)


@kernel
def measure_terms(terms: TermStore, stored: int, out: Floats) -> float:
    """Measure the document at hand from those of so many stored samples, by the inverted index."""
    own = terms.count
    if terms.is_stale:
        for document in range(own):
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
    for document in range(terms.indexed, own):  # those that came since the index was made
        terms.products[document] = _product(terms, document)
    _clear_spread(terms, own)

    for slot in range(stored):
        document = terms.by_slot[slot]
        cosine = terms.products[document] * terms.inverse_lengths[document]
        out[slot] = term_distance(terms.gain, cosine)
    return 0.0


@inline
def _count_verdict(terms: TermStore, a: int, b: int, is_similar: bool, weight: float) -> None:
    """Enter a verdict for each word that two documents share."""
    kept = 1 - 1 / PAIRS_COUNTED
    terms.similar_pairs *= kept
    terms.dissimilar_pairs *= kept
    if is_similar:
        terms.similar_pairs += weight
    else:
        terms.dissimilar_pairs += weight

    # The commoner verdict counts for less, so that both count alike in all.
    similar = terms.similar_pairs + 1
    dissimilar = terms.dissimilar_pairs + 1
    weight *= min(dissimilar / similar if is_similar else similar / dissimilar, 1.0)

    _spread(terms, a, 1.0, False)
    for entry in range(terms.starts[b], terms.starts[b + 1]):
        word = terms.words[entry]
        if word and terms.spread[word]:
            learned = terms.learned[word]
            learned[SIMILAR_PAIRS if is_similar else DISSIMILAR_PAIRS] += weight
            fading = min(MOST_VERDICTS / (learned[SIMILAR_PAIRS] + learned[DISSIMILAR_PAIRS]), 1.0)
            learned[SIMILAR_PAIRS] *= fading
            learned[DISSIMILAR_PAIRS] *= fading
            terms.weights[word] = term_weight(
                learned[RELEVANCE], learned[SIMILAR_PAIRS], learned[DISSIMILAR_PAIRS], terms.rate
            )
            terms.is_stale = True
    _clear_spread(terms, a)


@inline
def _step_gain(state: Learning, slope: float) -> None:
    """Weigh the terms against the columns, if there are any."""
    terms = state.terms
    if state.metric.factor.shape[1]:
        growth = max(-1.0, min(GAIN_RATE * terms.rate * slope, 1.0))
        gain = min(terms.gain * math.exp(growth), GAIN_RANGE)
        terms.gain = max(gain, 1 / GAIN_RANGE)


@kernel
def keep_terms(state: Learning, slot: int, stamp: int, term_distances: Floats) -> float:
    """Keep the document of the sample that was just stored and mined, and step on the gain."""
    terms = state.terms
    near = state.neighborhood
    slope = 0.0
    for i in range(near.count):
        slope += state.miner.pulls[i] * term_distances[near.slots[i]]
    _step_gain(state, near.weight * slope)

    own = terms.count
    terms.by_slot[slot] = own
    terms.stamps[own] = stamp
    terms.inverse_lengths[own] = _inverse_length(terms, own, True)
    terms.work += terms.starts[own + 1] - terms.starts[own]
    terms.count += 1
    return 0.0


@kernel
def measure_candidates(state: Learning, count: int) -> float:
    """Measure some candidates' documents from their anchor's. The prior has no weights.

    Return a number that is the same whenever these documents come again.
    """
    terms = state.terms
    candidates = state.feedback.candidates
    anchor = terms.count
    for k in range(count):
        candidates.fixed[k] = _between(terms, anchor, anchor + 1 + k, True)
        candidates.prior_fixed[k] = _between(terms, anchor, anchor + 1 + k, False)

    fingerprint = 0.0
    for member in range(count + 1):
        for entry in range(terms.starts[anchor + member], terms.starts[anchor + member + 1]):
            fingerprint += math.sqrt(terms.words[entry] + 1 / (member + math.pi))
    return fingerprint


@kernel
def learn_candidates(state: Learning, count: int, answer: Answer) -> float:
    """Count the words that each candidate shares with its anchor, and step on the gain."""
    terms = state.terms
    candidates = state.feedback.candidates
    anchor = terms.count
    weight = answer.weight / state.steps.usual_weight
    for k in range(count):
        is_too_far = answer.goal < candidates.distances[k]
        is_good = is_too_far if answer.kind == EXACT else candidates.is_good[k]
        _count_verdict(terms, anchor, anchor + 1 + k, is_good, weight)
    _step_gain(state, weight * candidates.gain_slope)
    terms.work += terms.starts[anchor + count + 1] - terms.starts[anchor]
    return 0.0
