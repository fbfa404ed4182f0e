"""The sparse part of rows: the vocabulary, its learned weights, and the samples' documents."""

import itertools
import math
import operator
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base.checks import LARGEST, are_distinct, require
from ..._base.component import Component, Sizes, array, plain, scalar, scratch
from ..._encoder.frames import MOST_TERMS
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import Floats, Ints, resized

Document = Mapping[Hashable, float]

# A document without terms holds this one, so that it lies no nearer to others than they do.
NO_TERMS = "(no terms)"
_UNKNOWN = "(unknown term)"  # which stands for all of a query's, and is never stored
_UNLEARNED = (1.0, 0.0, 0.0)


@inline
def term_distance(gain: float, cosine: Any) -> Any:
    """Return the squared distance of two documents. What rounding could make counts as none."""
    return gain * (2 - 2 * cosine) * (cosine < 1 - 1e-13)


@inline
def term_weight(relevance: Any, similar: Any, dissimilar: Any, rate: float) -> Any:
    """Return a word's weight, from what samples and pairs have shown of it."""
    odds = (similar + tuning.VERDICT_PRIOR) / (dissimilar + tuning.VERDICT_PRIOR)
    boost = (1 + tuning.VERDICT_RANGE * odds) / (tuning.VERDICT_RANGE + odds)
    return (relevance * boost**0.5) ** min(rate, 2.0)


class TermStore(Component):
    """A *document* is one row's terms. The arrays are empty until the first `hold`.

    Documents are appended, and found by their samples' stamps. From time to time `renew` drops
    those of samples that are gone, and indexes the rest.
    """

    vocabulary: dict[Hashable, int] = plain({}, are_distinct)  # a file has just the names
    indexed = scalar(0)  # documents
    work = scalar(0)  # entries since then
    gain = scalar(1.0, low=1e-6, high=1e6)  # the weight of all the terms against the columns
    similar_pairs = scalar(0.0, low=0)
    dissimilar_pairs = scalar(0.0, low=0)
    weights = array(float, "words", low=1e-6, high=1e6)  # which distances use
    # Each word's relevance, and the similar and the dissimilar pairs that shared it.
    learned = array(float, "words 3", low=0, high=1e6)
    stamps = array(int, "documents")  # rising
    starts = array(int, "starts")  # where each document's entries begin in the next two
    words = array(int, "entries")
    values = array(float, "entries", low=-LARGEST, high=LARGEST)
    count = scalar(0, saved=False)  # documents
    rate = scalar(1.0, saved=False)
    # The indexed entries by word.
    posting_starts = array(int, "starts", saved=False)
    posting_documents = array(int, "entries", saved=False)
    posting_values = array(float, "entries", saved=False)
    inverse_lengths = array(float, "documents", saved=False)  # under the weights,
    is_stale = scalar(False, saved=False)  # unless those have changed
    products = array(float, "documents", saved=False)
    spread = array(float, "words", saved=False)  # all zeros between calls
    by_slot = scratch(int, "term_slots")  # the document of each stored sample

    def __init__(self) -> None:
        super().__init__(starts=1)

    def saved(self) -> dict[str, Any]:
        twin, words = self.copy(), len(self.vocabulary)
        twin.weights, twin.learned = self.weights[:words], self.learned[:words]
        twin.stamps, twin.starts, twin.words, twin.values = self._used()
        return Component.saved(twin) | {"vocabulary": list(self.vocabulary)}

    def _restored(self, sizes: Sizes) -> None:
        names, lengths = list(self.vocabulary), np.diff(self.starts)
        require(len(names) == sizes["words"], "the terms and their weights differ in number")
        require(names[:2] in ([], [NO_TERMS, _UNKNOWN]), "the vocabulary's first terms are wrong")
        is_whole = len(lengths) == len(self.stamps) >= self.indexed
        is_whole = is_whole and self.starts[0] == 0 and self.starts[-1] == len(self.words)
        require(is_whole and (lengths > 0).all(), "the documents and their entries disagree")
        require((np.diff(self.stamps) > 0).all(), "the documents are out of order")
        require((self.words < len(names)).all(), "a document has an unknown term")
        self.vocabulary = {name: word for word, name in enumerate(names)}
        self.count = len(self.stamps)
        if names:
            self.make_room(0)

    def _used(self) -> tuple[Ints, Ints, Ints, Floats]:
        count = len(self)
        end = self.starts[count]
        return self.stamps[:count], self.starts[: count + 1], self.words[:end], self.values[:end]

    def __len__(self) -> int:
        return self.count

    def _take(self, documents: tuple[Any, ...], indexed: int, needed: int = 0) -> None:
        """Take documents into new arrays with room to spare, and index the first ones.

        There is room for the `needed` documents or entries twice over, and for any query.
        """
        from scipy import sparse  # which would slow `import streamml`

        stamps, starts, words, values = documents
        size, end, spare = len(self.vocabulary), starts[indexed], 2 * (needed + MOST_TERMS)
        entries = values[:end], words[:end], starts[: indexed + 1]
        by_word = sparse.csr_array(entries, shape=(indexed, size)).tocsc()
        self.posting_starts = by_word.indptr.astype(np.int64)
        self.posting_documents = by_word.indices.astype(np.int64)
        self.posting_values = by_word.data
        room = len(stamps) + tuning.REINDEX_EVERY + needed + 2
        self.stamps, self.starts = resized(stamps, room), resized(starts, room + 1)
        self.words, self.values = (resized(own, len(own) + spare) for own in (words, values))
        self.convert("words", lambda old: resized(old[:size], size + spare))
        self.inverse_lengths, self.products = np.zeros((2, room))
        self.count, self.indexed, self.is_stale = len(stamps), indexed, True

    def has_room(self, documents: int, entries: int) -> bool:
        """Tell whether so many can be learned, and leave room for any query after them."""
        free_words = len(self.weights) - len(self.vocabulary)
        spare = min(len(self.words) - self.starts[self.count], free_words)
        return bool(entries + MOST_TERMS <= spare and self.count + documents + 1 < len(self.stamps))

    def make_room(self, entries: int) -> None:
        """Make that so, which changes no result."""
        self._take(self._used(), self.indexed, entries)

    @property
    def is_due(self) -> bool:
        """Whether `renew` must come before more is learned."""
        period = min(max(self.indexed // 4, tuning.JUDGED_AFTER), tuning.REINDEX_EVERY)
        return self.work >= MOST_TERMS or self.count - self.indexed >= period

    def renew(self, live: Ints, stored: Ints, targets: Floats, are_continuous: bool) -> None:
        """Keep the documents with the stamps `live`, and weigh terms by the `stored` samples."""
        stamps, starts, words, values = self._used()
        kept, lengths, size = np.isin(stamps, live), np.diff(starts), len(self.vocabulary)
        entries = np.repeat(kept, lengths)
        words, values = words[entries], values[entries]
        learned, classes = self.learned[:size].copy(), np.full(len(stamps), -1)
        if len(stored):
            classes[stamps.searchsorted(stored)] = classes_of(targets, are_continuous)
            classes = np.repeat(classes, lengths)[entries]
            learned[:, 0] = relevance(words[classes >= 0], classes[classes >= 0], size, len(stored))
        is_used = np.bincount(words, minlength=size) > 0
        is_used[:2] = True
        if size - is_used.sum() > 2 * tuning.SPARE_TERMS:
            unused, verdicts = np.flatnonzero(~is_used), learned[:, 1] + learned[:, 2]
            spared = unused[np.argsort(verdicts[unused], kind="stable")[-tuning.SPARE_TERMS :]]
            is_used[spared] = verdicts[spared] > 0
            names = itertools.compress(self.vocabulary, is_used.tolist())
            self.vocabulary = {name: word for word, name in enumerate(names)}
            words, learned = (np.cumsum(is_used) - 1)[words], learned[is_used]
        learned[:2], self.learned, self.work = _UNLEARNED, learned, 0
        self._reweigh()
        self._take((stamps[kept], np.r_[0, np.cumsum(lengths[kept])], words, values), kept.sum())

    def _reweigh(self) -> None:
        relevant, similar, dissimilar = self.learned.T
        self.weights = term_weight(relevant, similar, dissimilar, self.rate)

    def hold(self, documents: Mapping[int, Document], learned: Mapping[Hashable, Any]) -> None:
        """Hold just these documents, by stamp, and what was learned about terms."""
        stamps = sorted(documents)
        ordered = [documents[stamp] or {NO_TERMS: 1.0} for stamp in stamps]
        names = [name for document in ordered for name in document]
        known = dict.fromkeys([NO_TERMS, _UNKNOWN, *learned, *names])
        self.vocabulary = {name: word for word, name in enumerate(known)}
        self.learned = np.array([learned.get(name, _UNLEARNED) for name in known])
        self.work = 0
        self._reweigh()
        starts = np.cumsum([0, *map(len, ordered)])
        words = np.array([self.vocabulary[name] for name in names], np.int64)
        values = np.array([value for document in ordered for value in document.values()], float)
        self._take((np.array(stamps, np.int64), starts, words, values), len(stamps))

    def lessons(self) -> dict[Hashable, Floats]:
        """Return what was learned about each term, as `hold` takes it."""
        return dict(zip(list(self.vocabulary)[2:], self.learned[2:], strict=False))

    def put(self, documents: Sequence[Document], is_learned: bool) -> None:
        """Write the documents of the call at hand. A query's unknown terms get no place."""
        vocabulary, first = self.vocabulary, len(self)
        for number, document in enumerate(documents, first):
            document = document or {NO_TERMS: 1.0}
            if is_learned:
                new = slice(len(vocabulary), len(vocabulary) + len(document))
                self.weights[new], self.learned[new] = 1.0, _UNLEARNED
                words = [vocabulary.setdefault(name, len(vocabulary)) for name in document]
            else:
                words = [vocabulary.get(name, 1) for name in document]
            start = self.starts[number]
            self.starts[number + 1] = stop = start + len(words)
            self.words[start:stop], self.values[start:stop] = words, list(document.values())

    def documents(self, stamps: Iterable[int]) -> list[dict[Hashable, float]]:
        """Return the terms of the samples with these stamps."""
        if not self.vocabulary:
            return [{} for _ in stamps]
        names, found = list(self.vocabulary), []
        for number in self.stamps[: len(self)].searchsorted(list(stamps)).tolist():
            span = slice(self.starts[number], self.starts[number + 1])
            entries = zip(self.words[span].tolist(), self.values[span].tolist(), strict=True)
            found.append({names[word]: value for word, value in entries if word})
        return found

    def weights_of(self, names: Iterable[Hashable]) -> list[float]:
        """Return some terms' weights. An unknown one has the weight that all start with."""
        return self.weights[[self.vocabulary.get(name, 1) for name in names]].tolist()

    def by_name(self) -> dict[Hashable, float]:
        """Return the weight of each known term."""
        names = list(self.vocabulary)
        return dict(zip(names[2:], self.weights[2 : len(names)].tolist(), strict=True))

    def shares(self) -> dict[Hashable, float]:
        """Split the gain among the terms, by their squared weights and the log of their uses."""
        names = list(self.vocabulary)
        uses = np.bincount(self._used()[2], minlength=len(names))
        shares = (self.weights[: len(names)] ** 2 * np.log(2 + uses))[2:]
        return dict(zip(names[2:], (self.gain * shares / shares.sum()).tolist(), strict=True))

    def embed(self, document: Document) -> dict[Hashable, float]:
        """Return the place where a document's distances are Euclidean; none without terms."""
        if not self.vocabulary:
            return {}
        document = document or {NO_TERMS: 1.0}
        values = list(map(operator.mul, document.values(), self.weights_of(document)))
        length = math.hypot(*values) / math.sqrt(self.gain)
        return {name: value / length for name, value in zip(document, values, strict=True)}

    def contributions(self, a: Document, b: Document) -> dict[Hashable, float]:
        """Return each term's part in the squared distance between two documents."""
        a, b = self.embed(a), self.embed(b)
        return {name: (a.get(name, 0.0) - b.get(name, 0.0)) ** 2 for name in {**a, **b}}

    def distances(self, asked: Ints, stored: Ints) -> Any:
        """Return the squared distances between two lists of samples, by their stamps."""
        from scipy import sparse

        stamps, starts, words, values = self._used()
        rows = sparse.csr_array((values * self.weights[words], words, starts))
        a, b = (rows[stamps.searchsorted(some)] for some in (asked, stored))
        lengths = np.sqrt(np.outer((a * a).sum(axis=1), (b * b).sum(axis=1)))
        return term_distance(self.gain, (a @ b.T).toarray() / np.maximum(lengths, 1e-280))

    def distances_to(self, query: Document, names: Sequence[Hashable], matrix: Any) -> Floats:
        """Return the squared distances to the rows of a sparse matrix whose columns have names."""
        weights, place = np.array(self.weights_of(names)), self.embed(query)
        products = matrix @ (weights * [place.get(name, 0.0) for name in names])
        lengths = np.sqrt(self.gain * (matrix.power(2) @ weights**2))
        return term_distance(self.gain, products / np.maximum(lengths, 1e-280))


def classes_of(targets: Floats, are_continuous: bool) -> Ints:
    """Number the stored classes from 0. Continuous targets fall into bins of one size."""
    if are_continuous:
        edges = np.quantile(targets, np.arange(1, tuning.TARGET_BINS) / tuning.TARGET_BINS)
        targets = edges.searchsorted(targets).astype(float)
    return np.unique(targets, return_inverse=True)[1]


def relevance(words: Ints, classes: Ints, size: int, documents: int) -> Floats:
    """Return a weight for each of `size` words, which is 1 for one that no sample has.

    `words` and `classes` have an entry for each use of a word in a document. A weight is the root
    of the inverse document frequency, times a factor for how much the word keeps to few classes,
    where all classes count alike.
    """
    from scipy import sparse  # which would slow `import streamml`

    sizes, uses = np.bincount(classes), np.bincount(words, minlength=size)
    rates = sparse.csr_array((1 / sizes[classes], (words, classes)), shape=(size, len(sizes)))
    count, even = np.count_nonzero(sizes), tuning.CONCENTRATION_PRIOR / len(words)
    sums, squares = rates.sum(axis=1), rates.power(2).sum(axis=1)
    purity = (squares + 2 * even * sums + count * even**2) / (sums + count * even) ** 2
    concentration = np.maximum(count * purity - 1, 0) / max(count - 1, 1)
    rarity = 1 - np.log1p(uses) / (1 + np.log1p(documents))
    return np.asarray(np.sqrt(rarity) * (1 + tuning.CONCENTRATION_WEIGHT * np.sqrt(concentration)))
