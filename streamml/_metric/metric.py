"""The distance between encoded rows: a Mahalanobis part on the columns, and one on the terms.

Callers never add the two up, and never ask whether there are terms. Nothing here knows how either
is learned.
"""

import itertools
import math
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._base.checks import require
from .._base.component import Sizes, part, scalar
from .._base.context import Part
from .._base.tuned import Tuned
from .._encoder import prior as priors
from .._encoder.columns import Layout
from .._encoder.encoder import Encoder
from .._encoder.events import Batch, ColumnChange, Document, Embedding, Encoded, PriorMatch
from .._encoder.prior import Projection
from .._kernels.linalg import TINY
from .._kernels.state import DIAGONAL, LOW_RANK, Floats, Ints
from . import geometry, spreads
from .mahalanobis import MahalanobisMetric
from .prior import standardised
from .terms.store import NO_TERMS, TermStore

# The weight that all the terms start with, against the columns. No benchmark set has both.
FIRST_GAIN: Tuned[float] = 10.0


class Stamped(NamedTuple):
    """The vectors of stored samples, and the stamps that their documents are held by."""

    vectors: Floats
    stamps: Ints


class Snapshot(NamedTuple):
    """The dense metric of one concept."""

    factor: Floats
    age: int


class Metric(Part):
    """Measures and embeds the rows of one encoder, and holds the documents of stored samples."""

    has_text_outputs = scalar(False)  # whether a low rank's outputs are named "0", "1" and so on
    dense: MahalanobisMetric = part()
    terms: TermStore = part(TermStore)
    _named: tuple[object, bool, list[Hashable]] = (None, False, [])

    def __init__(self, encoder: Encoder) -> None:
        super().__init__()
        self.connect(encoder)
        self.dense = MahalanobisMetric(self.options)
        self.terms.rate = self.options.learning_rate

    def connect(self, encoder: Encoder) -> None:
        """Measure the rows of this encoder, as a copy must for the encoder's copy."""
        self.encoder = encoder
        self.context = encoder.context

    def _restored(self, sizes: Sizes) -> None:
        require(self.encoder.has_terms == bool(self.terms.vocabulary), "terms have no vocabulary")

    @property
    def version(self) -> int:
        """A number that rises whenever the embedding of a vector changes."""
        return self.dense.version

    @property
    def size(self) -> int:
        """The length of an embedded vector."""
        return self.dense.size

    @property
    def is_dense(self) -> bool:
        """Whether the vectors alone decide the distance."""
        return not self.encoder.has_terms

    # Distances.

    def _lengths(self, first: Floats, second: Floats) -> Floats:
        return self.dense.lengths(self.encoder.differences(first, second))

    def length(self, first: Floats, second: Floats) -> float:
        """Return the ordinary distance between two vectors."""
        scaler = self.encoder.scaler
        return self.dense.length(first, second, scaler.centre, scaler.inverse_scale)

    def distance(self, first: Encoded, second: Encoded) -> float:
        """Return the ordinary distance between two rows."""
        length = self.length(first.vector, second.vector)
        by_term = self.terms.contributions(first.document, second.document)
        if not by_term:
            return length
        return math.sqrt(length**2 + sum(by_term.values()))

    def between_documents(self, first: Document, second: Document) -> float:
        """Return the terms' part of a squared distance."""
        return 0.0 if self.is_dense else sum(self.terms.contributions(first, second).values())

    def squared_distances(self, first: Batch | Encoded, second: Batch) -> Floats:
        """Return those between corresponding rows, or from one row to each of some others."""
        if isinstance(first, Encoded):
            first = Batch(first.vector, [first.document] * len(second.documents))
        squares = self._lengths(first.vectors, second.vectors) ** 2
        for i, (own, other) in enumerate(zip(first.documents, second.documents, strict=True)):
            squares[i] += self.between_documents(own, other)
        return squares

    def remeasure(self, vector: Floats, stored: Floats, slots: Ints, by_terms: Floats) -> Floats:
        """Return the ordinary distances to the samples in some slots, afresh from their vectors.

        `by_terms` is what the latest search found for the terms of each slot.
        """
        lengths = self._lengths(vector, stored[slots])
        if self.is_dense:
            return lengths
        return np.sqrt(lengths**2 + by_terms[slots])

    def remoteness_under(self, factor: Floats, asked: Stamped, stored: Stamped) -> Floats:
        """Return the squared distances under another factor, less a constant for each `asked`."""
        shape = self.dense.geometry
        points = geometry.apply(shape, factor, self.encoder.standardise(stored.vectors))
        queries = geometry.apply(shape, factor, self.encoder.standardise(asked.vectors))
        squares = (-2 * queries) @ points.T
        squares += np.einsum("ij,ij->i", points, points)
        if not self.is_dense:
            squares += self.terms.distances(asked.stamps, stored.stamps)
        return squares

    def parts(self, row: Encoded, others: Sequence[Encoded]) -> list[dict[Hashable, float]]:
        """Return each feature's and each term's part in a row's squared distance to some others.

        The columns' share is split by the distance that each feature would make on its own.
        """
        z = self.encoder.differences(row.vector, np.array([other.vector for other in others]))
        if self.encoder.is_linear:
            alone = self.dense.parts(z, self.encoder.places())
        else:
            alone = self.encoder.nonlinear_parts(z)
        scales = self.dense.lengths(z) ** 2 / np.maximum(sum(alone.values()), TINY)
        found = []
        for i, other in enumerate(others):
            by_feature = {name: float(squares[i] * scales[i]) for name, squares in alone.items()}
            found.append(by_feature | self.terms.contributions(row.document, other.document))
        return found

    def spreads(self) -> dict[Hashable, float]:
        """Return amounts in proportion to the squared distance that each feature or term makes."""
        return spreads.by_feature(self.dense, self.encoder) | self.terms.shares()

    # Embeddings.

    def points(self, vectors: Floats) -> Floats:
        """Return L z for each vector's standardised form z."""
        return self.dense.embed(self.encoder.standardise(vectors))

    def partial_points(self, z: Floats, columns: slice | Ints) -> Floats:
        """Return what some columns of standardised vectors add to their points."""
        return geometry.apply(self.dense.geometry, self.dense.factor[:, columns], z[:, columns])

    def pulled_back(self, points: Floats) -> Floats:
        """Return L' p for each point p."""
        if self.dense.geometry == DIAGONAL:
            return points * self.dense.factor
        return points @ self.dense.factor

    def features(self) -> list[Hashable]:
        """Return the names of the columns, and then the terms."""
        return [*self.encoder.column_names(), *self.terms.by_name()]

    def embed(self, rows: Batch, is_centred: bool) -> Embedding:
        """Map rows to where Euclidean distances are the learned ones, and name the outputs."""
        scaler = self.encoder.scaler
        shift = 0.0 if is_centred else scaler.centre * scaler.inverse_scale
        z = scaler.standardise(rows.vectors) + shift
        terms = [self._embed_terms(document) for document in rows.documents]
        if not self.is_dense and not self.dense.width:
            return Embedding(z, [], terms)
        values = geometry.apply(self.dense.geometry, self.dense.output_factor(), z)
        if self.dense.geometry != LOW_RANK:
            values = values[:, self.encoder.measured]
        return Embedding(values, self._output_names()[:], terms)

    def embed_one(self, vector: Floats) -> dict[Hashable, float]:
        """Do `embed` for a centred row without terms."""
        scaler = self.encoder.scaler
        image = self.dense.output(vector, scaler.centre, scaler.inverse_scale)
        return dict(zip(self._output_names(), image, strict=False))

    def _output_names(self) -> list[Hashable]:
        """Return the names of the dense outputs. They are kept until the columns change."""
        columns, was_text, names = self._named
        if columns is self.encoder.columns and was_text == self.has_text_outputs:
            return names
        if self.dense.geometry == LOW_RANK:
            spelled = str if self.has_text_outputs else int
            names = self._prefixed(map(spelled, range(self.size)))
        else:
            names = self._prefixed(self.encoder.measured_names())
        self._named = self.encoder.columns, self.has_text_outputs, names
        return names

    def _embed_terms(self, document: Document) -> dict[Hashable, float]:
        place = self.terms.embed(document)
        return dict(zip(self._prefixed(place), place.values(), strict=True))

    def _prefixed(self, names: Iterable[Hashable]) -> list[Hashable]:
        prefix = self.options.output_prefix
        if prefix is None:
            return list(names)
        return [f"{prefix}{name}" for name in names]

    def linear_map(self) -> Floats:
        """Return the matrix that takes a difference of vectors to one of outputs."""
        factor = geometry.dense(self.dense.geometry, self.dense.output_factor())
        return factor * self.encoder.scaler.inverse_scale

    def term_outputs(self, documents: Iterable[Collection[Hashable]] = ()) -> list[Hashable]:
        """Return the names of the outputs of all known terms, and then of some documents' others.

        An empty document is embedded along a term of its own.
        """
        further = itertools.chain.from_iterable(terms or [NO_TERMS] for terms in documents)
        return self._prefixed(dict.fromkeys(itertools.chain(self.terms.by_name(), further)))

    @property
    def has_numbered_outputs(self) -> bool:
        """Whether the outputs go by numbers, and not by the names of columns."""
        return self.dense.geometry == LOW_RANK

    def name_outputs_by_text(self) -> None:
        """Spell numbered outputs as text from now on."""
        self.has_text_outputs = True

    def refuse_terms(self, what: str) -> None:
        """Refuse something that needs a distance which is linear in the features."""
        if not self.is_dense:
            raise ValueError(
                f"a model with terms has no {what}, since it brings each row's terms to unit "
                "length; use transform_one or feature_importances, or copy the model"
            )

    def matrix(self, is_standardised: bool = False) -> Floats:
        """Return the matrix, in the features' own units or on standardised ones."""
        self.refuse_terms("matrix")
        self.encoder.refuse_nonlinear()
        units = 1 if is_standardised else self.encoder.scaler.inverse_scale
        factor = geometry.dense(self.dense.geometry, self.dense.factor) * units
        return factor.T @ factor

    def export(self, is_compact: bool = False) -> Projection:
        """Return the metric as plain arrays. If `is_compact`, a diagonal one is one flat array."""
        self.refuse_terms("matrix to export, or to use as a prior")
        shape = self.dense.geometry
        scaler = self.encoder.scaler
        factor = self.dense.output_factor() * scaler.inverse_scale
        offset = -geometry.apply(shape, factor, scaler.centre)
        if not self.options.standardize:
            offset = np.zeros_like(offset)
        if is_compact and shape == DIAGONAL and self.encoder.is_linear:
            return self.encoder.projection(factor[0], offset)
        outputs = slice(None) if shape == LOW_RANK else self.encoder.measured
        components = geometry.dense(shape, factor)[outputs]
        return self.encoder.in_frame_order(self.encoder.projection(components, offset[outputs]))

    # The documents of stored samples, and of the call at hand.

    def documents(self, stamps: Iterable[int]) -> list[dict[Hashable, float]]:
        """Return the documents of the samples with these stamps."""
        return self.terms.documents(stamps)

    def check_documents(self, stamps: Ints, samples_seen: int) -> None:
        """Refuse restored documents that are not those of the restored samples."""
        if self.is_dense:
            return
        held = self.terms.stamps[: len(self.terms)]
        is_whole = np.isin(stamps, held).all() and (held < samples_seen).all()
        require(is_whole, "a sample has no document")

    def put_query(self, document: Document) -> None:
        """Hand the document of the next query to the kernels."""
        if not self.is_dense:
            self.terms.put([document], is_learned=False)

    def erase_words(
        self,
        document: Document,
        stamps: Ints,
        items: Iterable[Iterable[Hashable]],
        was_stored: bool,
    ) -> None:
        """Keep just the documents with these stamps, and drop the words that only one row had."""
        terms = self.terms
        words = document.keys() & terms.vocabulary.keys()
        if self.is_dense or not (words or was_stored):
            return
        documents = dict(zip(stamps.tolist(), terms.documents(stamps.tolist()), strict=True))
        for other in itertools.chain(documents.values(), items):
            if not words.isdisjoint(other):
                words = words.difference(other)
        lessons = {word: lesson for word, lesson in terms.lessons().items() if word not in words}
        terms.hold(documents, lessons)
        self.context.is_bound = False

    # Changes.

    def snapshot(self) -> Snapshot:
        """Return a copy of the dense metric, to come back to."""
        return Snapshot(self.dense.factor.copy(), self.dense.age)

    def reshaped(self, factors: Floats, layout: Layout) -> Floats:
        """Convert the factors of snapshots, after the metric has followed a change of columns."""
        converted = [self.dense.reshaped(factor, layout) for factor in factors]
        return np.reshape(converted, (len(converted), *self.dense.factor.shape))

    def follow(self, change: ColumnChange) -> None:
        """Follow a change of columns. New ones start at the prior."""
        layout = change.layout
        if change.new_terms is not None:
            self._extend_documents(change.new_terms.documents)
            if change.new_terms.are_first_beside_columns:
                self.terms.gain = FIRST_GAIN
        are_first_columns = layout.new and not layout.old
        if are_first_columns and not self.is_dense:
            self.terms.gain = FIRST_GAIN
        self.dense.take_columns(layout, [self.options.seed or 0, self.encoder.rows_seen])
        if change.prior_match is not None:
            self._adopt_prior(change.prior_match)

    def _extend_documents(self, additions: dict[int, Document]) -> None:
        documents = dict(zip(additions, self.terms.documents(additions), strict=True))
        for stamp, document in documents.items():
            document.update(additions[stamp])
        self.terms.hold(documents, self.terms.lessons())

    def _adopt_prior(self, match: PriorMatch) -> None:
        """Split a given prior into the encoder's scales, and a factor on standardised columns."""
        rank = len(self.dense.factor)
        inverse_scales, factor = standardised(self.options.prior, self.dense.geometry, rank)
        self.encoder.take_prior_scales(match, inverse_scales)
        self.dense.adopt_prior(match.columns, factor[:, match.given])

    @property
    def has_given_prior(self) -> bool:
        """Whether the prior is a matrix or a model, which brings its own scales."""
        return priors.size_of(self.options.prior) > 0

    @property
    def seeks_components(self) -> bool:
        """Whether the prior is still moving toward the data's principal components."""
        return self.dense.seeks_components(self.options)
