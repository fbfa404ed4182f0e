"""The sparse part of rows: the vocabulary, its learned weights, and the samples' documents.

A *document* is one row's terms with their values. A *word* is a term's number in the vocabulary,
and an *entry* is one word with its value in one document.
"""

import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import LARGEST, are_distinct, require
from ..._base.component import Component, Sizes, array, plain, scalar, scratch
from ..._base.tuned import Tuned
from ..._encoder.frames import MOST_TERMS
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats, Ints, resized
from .relevance import classes_of, relevance

# The odds that pairs which share a term are similar. No set of texts has pairs, so these are not
# ablated.
VERDICT_PRIOR: Tuned[float] = 2.0  # pairs of each verdict that a term starts with
VERDICT_RANGE: Tuned[float] = 4.0  # the largest factor that they put on a squared weight
# Documents are indexed anew once they have grown by a quarter, but after no more and no fewer new
# ones than these. Bounds on the work.
REINDEX_EVERY: Tuned[int] = 256
REINDEX_SOONEST: Tuned[int] = 16
# Terms that have had feedback, and that no stored sample has; a bound on memory.
SPARE_TERMS: Tuned[int] = 50_000

Document = Mapping[Hashable, float]

# The vocabulary starts with two terms of our own. A document without terms holds the first, so that
# it lies no nearer to others than they do. The second stands for any unknown term of a query.
NO_TERMS = "(no terms)"
_UNKNOWN = "(unknown term)"
_NO_TERMS_WORD = 0
_UNKNOWN_WORD = 1
_RESERVED = 2  # the number of them

# The columns of `TermStore.learned`: a word's relevance, and the pairs that shared it, by verdict.
LEARNED_COLUMNS = RELEVANCE, SIMILAR_PAIRS, DISSIMILAR_PAIRS = range(3)
_UNLEARNED = (1.0, 0.0, 0.0)
_NO_CLASS = -1


@inline
def term_distance(gain: float, cosine: Any) -> Any:
    """Return the squared distance of two documents. What rounding could make counts as none."""
    are_apart = cosine < 1 - 1e-13
    return gain * (2 - 2 * cosine) * are_apart  # a product, since `cosine` may be an array


@inline
def term_weight(relevance: Any, similar: Any, dissimilar: Any, rate: float) -> Any:
    """Return a word's weight, from what samples and pairs have shown of it."""
    odds = (similar + VERDICT_PRIOR) / (dissimilar + VERDICT_PRIOR)
    boost = (1 + VERDICT_RANGE * odds) / (VERDICT_RANGE + odds)  # the odds, squashed into the range
    return (relevance * boost**0.5) ** min(rate, 2.0)


def _or_placeholder(document: Document) -> Document:
    return document or {NO_TERMS: 1.0}


def _numbered(names: Iterable[Hashable]) -> dict[Hashable, int]:
    return {name: word for word, name in enumerate(names)}


class _Documents(NamedTuple):
    """Documents as compressed sparse rows, without room to spare."""

    stamps: Ints
    starts: Ints
    words: Ints
    values: Floats


class TermStore(Component):
    """The terms, and the documents that use them. The arrays are empty until the first `hold`.

    Documents are appended, and found by their samples' stamps. From time to time `renew` drops
    those of samples that are gone, and builds an inverted index of the rest.
    """

    vocabulary: dict[Hashable, int] = plain({}, are_distinct)  # a file has just the names
    indexed = scalar(0)  # the first documents, which the inverted index covers
    work = scalar(0)  # entries that were learned since it was built
    gain = scalar(1.0, low=1e-6, high=1e6)  # the weight of all the terms against the columns
    similar_pairs = scalar(0.0, low=0)
    dissimilar_pairs = scalar(0.0, low=0)
    weights = array(float, "words", low=1e-6, high=1e6)  # which distances use
    learned = array(float, f"words {len(LEARNED_COLUMNS)}", low=0, high=1e6)
    # The documents.
    stamps = array(int, "documents")  # rising
    starts = array(int, "starts")  # where each document's entries begin in the next two
    words = array(int, "entries")
    values = array(float, "entries", low=-LARGEST, high=LARGEST)
    count = scalar(0, saved=False)  # documents
    rate = scalar(1.0, saved=False)  # the learner's, which is an exponent on the weights
    # The inverted index: the same entries, by word.
    posting_starts = array(int, "starts", saved=False)
    posting_documents = array(int, "entries", saved=False)
    posting_values = array(float, "entries", saved=False)
    # For the kernels that measure.
    inverse_lengths = array(float, "documents", saved=False)  # under the weights
    is_stale = scalar(False, saved=False)  # whether the weights have changed since
    products = array(float, "documents", saved=False)
    spread = array(float, "words", saved=False)  # a document by word; all zeros between calls
    by_slot = scratch(int, "term_slots")  # the document of each stored sample

    def __init__(self) -> None:
        super().__init__(starts=1)

    def __len__(self) -> int:
        return self.count

    # Saving.

    def saved(self) -> dict[str, Any]:
        """Return the state, without the room to spare."""
        twin = self.copy()
        twin.weights = self.weights[: len(self.vocabulary)]
        twin.learned = self.learned[: len(self.vocabulary)]
        twin.stamps, twin.starts, twin.words, twin.values = self._stored()
        return Component.saved(twin) | {"vocabulary": list(self.vocabulary)}

    def _restored(self, sizes: Sizes) -> None:
        names = list(self.vocabulary)
        require(len(names) == sizes["words"], "the terms and their weights differ in number")
        has_reserved = not names or names[:_RESERVED] == [NO_TERMS, _UNKNOWN]
        require(has_reserved, "the vocabulary's first terms are wrong")
        lengths = np.diff(self.starts)
        require(
            len(lengths) == len(self.stamps) >= self.indexed
            and self.starts[0] == 0
            and self.starts[-1] == len(self.words)
            and (lengths > 0).all(),
            "the documents and their entries disagree",
        )
        require((np.diff(self.stamps) > 0).all(), "the documents are out of order")
        require((self.words < len(names)).all(), "a document has an unknown term")
        self.vocabulary = _numbered(names)
        self.count = len(self.stamps)
        if names:
            self.make_room(0)

    # Storing documents.

    def _stored(self) -> _Documents:
        count = self.count
        end = self.starts[count]
        return _Documents(
            self.stamps[:count], self.starts[: count + 1], self.words[:end], self.values[:end]
        )

    def _store(self, documents: _Documents, indexed: int, needed: int = 0) -> None:
        """Take documents into new arrays with room to spare, and index the first ones.

        There is room for `needed` documents, and twice over for so many entries and any query.
        """
        self._build_index(documents, indexed)
        size = len(self.vocabulary)
        room = len(documents.stamps) + REINDEX_EVERY + needed + 2
        spare_entries = 2 * (needed + MOST_TERMS)
        self.stamps = resized(documents.stamps, room)
        self.starts = resized(documents.starts, room + 1)
        self.words = resized(documents.words, len(documents.words) + spare_entries)
        self.values = resized(documents.values, len(documents.values) + spare_entries)
        self.convert("words", lambda old: resized(old[:size], size + spare_entries))
        self.inverse_lengths = np.zeros(room)
        self.products = np.zeros(room)
        self.count = len(documents.stamps)
        self.is_stale = True

    def _build_index(self, documents: _Documents, count: int) -> None:
        from scipy import sparse  # which would slow `import streamml`

        end = documents.starts[count]
        entries = documents.values[:end], documents.words[:end], documents.starts[: count + 1]
        by_word = sparse.csr_array(entries, shape=(count, len(self.vocabulary))).tocsc()
        self.posting_starts = by_word.indptr.astype(np.int64)
        self.posting_documents = by_word.indices.astype(np.int64)
        self.posting_values = by_word.data
        self.indexed = count

    def has_room(self, documents: int, entries: int) -> bool:
        """Tell whether so many can be learned, and leave room for any query after them."""
        free_words = len(self.weights) - len(self.vocabulary)
        free_entries = len(self.words) - self.starts[self.count]
        entries_fit = entries + MOST_TERMS <= min(free_entries, free_words)
        documents_fit = self.count + documents + 1 < len(self.stamps)
        return bool(entries_fit and documents_fit)

    def make_room(self, entries: int) -> None:
        """Make room to learn so many entries. That changes no result."""
        self._store(self._stored(), self.indexed, entries)

    def hold(self, documents: Mapping[int, Document], learned: Mapping[Hashable, Any]) -> None:
        """Hold just these documents, by stamp, and what was learned about terms."""
        stamps = sorted(documents)
        ordered = [_or_placeholder(documents[stamp]) for stamp in stamps]
        names = [name for document in ordered for name in document]
        values = [value for document in ordered for value in document.values()]

        self.vocabulary = _numbered(dict.fromkeys([NO_TERMS, _UNKNOWN, *learned, *names]))
        self._set_learned(np.array([learned.get(name, _UNLEARNED) for name in self.vocabulary]))
        held = _Documents(
            stamps=np.array(stamps, np.int64),
            starts=np.cumsum([0, *map(len, ordered)]),
            words=np.array([self.vocabulary[name] for name in names], np.int64),
            values=np.array(values, float),
        )
        self._store(held, indexed=len(stamps))

    def put(self, documents: Sequence[Document], is_learned: bool) -> None:
        """Write the documents of the call at hand, after the stored ones.

        Only documents that are learned add their new terms to the vocabulary.
        """
        vocabulary = self.vocabulary
        for number, document in enumerate(map(_or_placeholder, documents), self.count):
            if is_learned:
                # Prepare as many words as could be new, before any gets its number.
                unused = slice(len(vocabulary), len(vocabulary) + len(document))
                self.weights[unused] = 1.0
                self.learned[unused] = _UNLEARNED
                words = [vocabulary.setdefault(name, len(vocabulary)) for name in document]
            else:
                words = [vocabulary.get(name, _UNKNOWN_WORD) for name in document]
            start = self.starts[number]
            stop = start + len(words)
            self.starts[number + 1] = stop
            self.words[start:stop] = words
            self.values[start:stop] = list(document.values())

    # Upkeep.

    @property
    def is_due(self) -> bool:
        """Whether `renew` must come before more is learned."""
        period = min(max(self.indexed // 4, REINDEX_SOONEST), REINDEX_EVERY)
        return self.work >= MOST_TERMS or self.count - self.indexed >= period

    def renew(self, live: Ints, stored: Ints, targets: Floats, are_continuous: bool) -> None:
        """Keep the documents with the stamps `live`, and weigh terms by the `stored` samples."""
        old = self._stored()
        lengths = np.diff(old.starts)
        is_live = np.isin(old.stamps, live)
        is_live_entry = np.repeat(is_live, lengths)
        words = old.words[is_live_entry]

        size = len(self.vocabulary)
        learned = self.learned[:size].copy()
        if len(stored):
            document_classes = np.full(len(old.stamps), _NO_CLASS)
            document_classes[old.stamps.searchsorted(stored)] = classes_of(targets, are_continuous)
            classes = np.repeat(document_classes, lengths)[is_live_entry]
            is_used = classes != _NO_CLASS
            learned[:, RELEVANCE] = relevance(words[is_used], classes[is_used], size, len(stored))
        learned[:_RESERVED] = _UNLEARNED

        is_kept = _words_to_keep(words, learned)
        if not is_kept.all():
            self.vocabulary = _numbered(itertools.compress(self.vocabulary, is_kept.tolist()))
            new_numbers = np.cumsum(is_kept) - 1
            words = new_numbers[words]
            learned = learned[is_kept]
        self._set_learned(learned)

        starts = np.r_[0, np.cumsum(lengths[is_live])]
        kept = _Documents(old.stamps[is_live], starts, words, old.values[is_live_entry])
        self._store(kept, indexed=len(kept.stamps))

    def _set_learned(self, learned: Floats) -> None:
        """Take what is known of each word, and set the weights from it."""
        relevances, similar, dissimilar = learned.T
        self.learned = learned
        self.weights = term_weight(relevances, similar, dissimilar, self.rate)
        self.work = 0

    # Reading.

    def _names(self) -> list[Hashable]:
        """Return the user's terms, whose words start at `_RESERVED`."""
        return list(self.vocabulary)[_RESERVED:]

    def lessons(self) -> dict[Hashable, Floats]:
        """Return what was learned about each term, as `hold` takes it."""
        return dict(zip(self._names(), self.learned[_RESERVED:], strict=False))

    def documents(self, stamps: Iterable[int]) -> list[dict[Hashable, float]]:
        """Return the terms of the samples with these stamps."""
        if not self.vocabulary:
            return [{} for _ in stamps]
        names = list(self.vocabulary)
        found = []
        for number in self.stamps[: self.count].searchsorted(list(stamps)).tolist():
            span = slice(self.starts[number], self.starts[number + 1])
            entries = zip(self.words[span].tolist(), self.values[span].tolist(), strict=True)
            found.append({names[word]: value for word, value in entries if word != _NO_TERMS_WORD})
        return found

    def weights_of(self, names: Iterable[Hashable]) -> list[float]:
        """Return some terms' weights. An unknown one has the weight that all start with."""
        words = [self.vocabulary.get(name, _UNKNOWN_WORD) for name in names]
        return self.weights[words].tolist()

    def by_name(self) -> dict[Hashable, float]:
        """Return the weight of each known term."""
        weights = self.weights[_RESERVED : len(self.vocabulary)]
        return dict(zip(self._names(), weights.tolist(), strict=True))

    def shares(self) -> dict[Hashable, float]:
        """Split the gain among the terms, by their squared weights and the log of their uses."""
        size = len(self.vocabulary)
        uses = np.bincount(self._stored().words, minlength=size)
        importances = (self.weights[:size] ** 2 * np.log(2 + uses))[_RESERVED:]
        shares = self.gain * importances / importances.sum()
        return dict(zip(self._names(), shares.tolist(), strict=True))

    # Measuring, from Python.

    def embed(self, document: Document) -> dict[Hashable, float]:
        """Return a document's point, where distances are Euclidean; nothing without any terms."""
        if not self.vocabulary:
            return {}
        document = _or_placeholder(document)
        weighted = list(map(operator.mul, document.values(), self.weights_of(document)))
        length = math.hypot(*weighted) / math.sqrt(self.gain)
        return {name: value / length for name, value in zip(document, weighted, strict=True)}

    def contributions(self, a: Document, b: Document) -> dict[Hashable, float]:
        """Return each term's part in the squared distance between two documents."""
        first = self.embed(a)
        second = self.embed(b)
        names = first | second
        return {name: (first.get(name, 0.0) - second.get(name, 0.0)) ** 2 for name in names}

    def distances(self, asked: Ints, stored: Ints) -> Any:
        """Return the squared distances between two lists of samples, by their stamps."""
        from scipy import sparse  # which would slow `import streamml`

        stamps, starts, words, values = self._stored()
        weighted = sparse.csr_array((values * self.weights[words], words, starts))
        a = weighted[stamps.searchsorted(asked)]
        b = weighted[stamps.searchsorted(stored)]
        lengths = np.sqrt(np.outer((a * a).sum(axis=1), (b * b).sum(axis=1)))
        cosines = (a @ b.T).toarray() / np.maximum(lengths, 1e-280)
        return term_distance(self.gain, cosines)

    def distances_to(self, query: Document, names: Sequence[Hashable], matrix: Any) -> Floats:
        """Return the squared distances to the rows of a sparse matrix whose columns have names."""
        weights = np.array(self.weights_of(names))
        point = self.embed(query)  # whose squared length is the gain
        products = matrix @ (weights * [point.get(name, 0.0) for name in names])
        lengths = np.sqrt(self.gain * (matrix.power(2) @ weights**2))
        cosines = products / np.maximum(lengths, 1e-280)
        return term_distance(self.gain, cosines)


def _words_to_keep(used_words: Ints, learned: Floats) -> Any:
    """Return a mask of the vocabulary. Words go only once many are unused, and then in bulk."""
    is_kept = np.bincount(used_words, minlength=len(learned)) > 0
    is_kept[:_RESERVED] = True
    unused = np.flatnonzero(~is_kept)
    if len(unused) <= 2 * SPARE_TERMS:
        return np.ones(len(learned), bool)
    # What pairs taught cannot be had again from the samples, so spare the words with most of it.
    verdicts = learned[:, SIMILAR_PAIRS] + learned[:, DISSIMILAR_PAIRS]
    spared = unused[np.argsort(verdicts[unused], kind="stable")[-SPARE_TERMS:]]
    is_kept[spared] = verdicts[spared] > 0
    return is_kept
