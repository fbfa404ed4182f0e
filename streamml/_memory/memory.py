"""The memory: a window of samples, the vote among them, and the concepts that they belong to."""

import functools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.tuned import Tuned
from .._encoder import arguments
from .._encoder.encoder import Identity
from .._encoder.events import ColumnChange, Document, ScaleChange, StoredRows
from .._encoder.values import is_gap
from .._kernels.numba_ext.handle import Handle
from .._kernels.state import UNLABELLED, Floats, Ints
from . import erasing, importances, merging, reading, recall, time_weights
from .holdings import Holdings
from .pending import DIGEST as DIGEST
from .pending import IDENTITY as IDENTITY
from .pending import NOT_PREDICTED as NOT_PREDICTED
from .pending import Pending
from .reading import AdditiveEffect as AdditiveEffect
from .reading import Neighbor as Neighbor
from .recall import ConceptChange
from .samples import whole_blocks
from .scan import EVERY_ROW as EVERY_ROW
from .scan import scan as scan
from .targets import Targets as Targets
from .votes.class_vote import ClassVote
from .votes.number_vote import NumberVote
from .votes.voters import ADAPTIVE, predictor
from .votes.voters import NeighborSpec as NeighborSpec

# Classes that are remembered beyond the number of samples; a bound on memory.
SPARE_CLASSES: Tuned[int] = 256


class Summary(NamedTuple):
    """The memory's fields of `Status`."""

    samples_seen: int
    samples_stored: int
    samples_aside: int
    span: int
    accuracy: float | None
    error: float | None
    changes: tuple[int, ...]


class Memory(Holdings):
    """Keeps samples under a metric, and knows nothing of how that is learned.

    Storing, searching and voting are compiled into the loops. This is the work between them, and
    the reading of what the latest search has left.
    """

    # What the loops are made of.

    @property
    def slots(self) -> int:
        """The number of samples that the window's arrays have room for."""
        return len(self.window.rows)

    def prepare(self, may_have_additive: bool) -> None:
        """Put the spec into effect, and make the working memory."""
        window = self.window
        if window.is_stale:
            self.embed()
        window.room = recall.room_left(self)
        window.managed = self.spec.managed
        self.monitor.may_recall = len(self.concepts) > 0
        classes = len(self.targets.labels)
        codes = (
            0 if self.targets.continuous else classes + 1
        )  # kernels take no room to mean numbers
        sizes = {
            "d": self.encoder.width,
            "r": self.metric.size,
            "slots": self.slots,
            "term_slots": 0 if self.metric.is_dense else self.slots,
            "knots": len(self.additive.knots),
        }
        sizes |= self.vote.serve(self.spec, self.slots, codes)
        has_additive = may_have_additive and self.vote.weighting == ADAPTIVE
        self.additive.make_room(classes if has_additive else 0)
        sizes["coded"] = self.additive.take_codes(self.encoder.code_starts())
        self.allocate(sizes)

    def handles(self) -> dict[str, Handle]:
        """Return what all kernels see of this part, by their names for it."""
        return {
            "memory": self.window.handle(),
            "targets": self.targets.handle(),
            "query": self.query.handle(),
        }

    def voting_handles(self) -> dict[str, Handle]:
        """Return what the kernels that predict see as well."""
        return {
            "vote": self.vote.handle(),
            "additive": self.additive.handle(),
            "monitor": self.monitor.handle(),
        }

    def predictor(self) -> Callable[..., float]:
        """Return the kernel that searches for a vector, and returns the vote's prediction."""
        return predictor(self.vote.decide)

    def grader(self) -> Callable[..., float]:
        """Return the compiled function that has the vote learn from a target."""
        return self.vote.grade

    @property
    def is_behind(self) -> bool:
        """Whether the embeddings have yet to follow some steps, as the next `scan` makes them."""
        return self.window.behind > 0

    @property
    def is_current(self) -> bool:
        """Whether the embeddings are those of the present metric."""
        return not self.is_behind and not self.window.is_stale

    def detach(self) -> None:
        """Give a copy its own window, which can change without the original's."""
        self.window.move(self.slots)

    # Targets.

    @property
    def has_continuous_targets(self) -> bool:
        """Whether the targets are numbers, and not classes."""
        return self.targets.continuous

    @property
    def labels(self) -> list[Hashable]:
        """The classes, by their codes. None stands for rows that came without a target."""
        return self.targets.labels

    def _kind_for(self, spec: NeighborSpec) -> str:
        return self.targets.kind if spec.targets == "auto" else spec.targets

    def read_target(self, y: Any, spec: NeighborSpec) -> Any:
        """Check one target."""
        return self.targets.read(y, self._kind_for(spec))

    def read_targets(self, y: Sequence[Any], spec: NeighborSpec, gaps: bool = False) -> list[Any]:
        """Check the targets of a mini-batch. With `gaps`, a missing one becomes None."""

        def read(kind: str, value: Any) -> Any:
            if gaps and is_gap(value):
                return None
            return self.targets.read(value, kind)

        kind = self._kind_for(spec)
        labels = arguments.each(functools.partial(read, kind), y, "y")
        if kind == "auto" and any(map(_is_fraction, labels)):
            # These may prove continuous halfway, and then every one must be a number.
            arguments.each(functools.partial(read, "continuous"), labels, "y")
        return labels

    def knows(self, labels: Sequence[Any]) -> bool:
        """Tell whether some checked targets can be encoded."""
        return self.targets.continuous or self.targets.codes.keys() >= set(labels)

    def add_labels(self, labels: Sequence[Any]) -> None:
        """Make that so."""
        self.targets.add(labels)
        self.context.is_bound = False

    def encode_targets(self, labels: Sequence[Any]) -> list[float]:
        """Return what the window stores for some targets."""
        return [self.targets.encode(label) for label in labels]

    def decode_predictions(self, predictions: Floats) -> list[Any]:
        """Return the targets that the vote predicted; None where it had no voter."""
        decode = self.targets.decode
        return [None if math.isnan(stored) else decode(stored) for stored in predictions.tolist()]

    def stored_targets(self) -> set[Any]:
        """Return the targets that are in the window."""
        stored = self.window.samples.take(slice(self.count))
        return set(map(self.targets.decode, stored.targets[stored.weights > UNLABELLED]))

    def coded_targets(self) -> Floats:
        """Return what the window stores for each slot's target."""
        return self.window.targets[: self.count]

    def targets_look_continuous(self) -> bool:
        """Tell whether targets that were taken for classes have proved to be numbers."""
        return self.targets.look_continuous(self.window)

    def needs_other_targets(self, spec: NeighborSpec) -> bool:
        """Tell whether a spec asks for another kind of target than the present one."""
        return spec.targets not in (self.targets.kind, "auto")

    def set_target_kind(self, kind: str, waiting: Floats) -> list[float]:
        """Change the kind of the targets. Return the new codes of some that are not stored yet."""
        labels = [self.targets.decode(code) for code in waiting]
        self.targets.become(kind, self.window)
        self.add_labels(labels)
        codes = self.encode_targets(labels)
        if self.targets.continuous != isinstance(self.vote, NumberVote):
            self.start_vote()
            self.concepts.trim(0)
        return codes

    def prune_spare_classes(self, waiting: int) -> None:
        """Forget the classes without a sample, once they far outnumber all samples."""
        samples = self.count + len(self.concepts) + waiting
        if len(self.targets.labels) > samples + SPARE_CLASSES:
            self.prune_classes(np.zeros(0))

    def prune_classes(self, waiting: Floats) -> list[float]:
        """Forget the classes without a sample. Return the new codes of some that are not stored."""
        stored = self.coded_targets()
        aside = self.concepts.targets
        codes = np.unique(np.concatenate([stored, aside, waiting]))
        self.targets.keep(codes)
        self.additive.keep_classes(codes.astype(int))
        stored[:] = codes.searchsorted(stored)
        aside[:] = codes.searchsorted(aside)
        self.context.is_bound = False
        return list(codes.searchsorted(waiting).tolist())

    # Upkeep.

    def grow(self) -> None:
        """Make room for more samples, which changes no result."""
        is_first = not self.slots
        wanted = min(max(2 * self.count, 1), self.window.size)
        self.window.move(whole_blocks(wanted))
        if is_first:
            self.embed()
        self.context.is_bound = False

    def follow_concept(self) -> ConceptChange | None:
        """Change the concept after an alarm, or recall an earlier one. `embed` must follow that."""
        if not self.options.adaptive or not self.encoder.has_features:
            return None
        return recall.follow(self)

    def weigh_times(self) -> Floats | None:
        """Return the factor in which times have the weights that they have earned, if it is due."""
        return time_weights.review(self)

    def share_room(self) -> None:
        """Let the window grow at the cost of the concepts that are set aside."""
        recall.share_room(self)

    def note_tick(self) -> None:
        """Keep the metric as it is now, and add the present sizes to their history."""
        recall.keep_calm_metric(self)
        self.monitor.note_span(self.samples_seen, self.span, self.count, len(self.concepts))

    def has_labels_of(self, digests: Sequence[int]) -> bool:
        """Tell whether any of some rows is stored with its target."""
        is_labelled = self.window.weights[: self.count] > UNLABELLED
        return bool(np.isin(self.window.digests[: self.count][is_labelled], digests).any())

    def set_spec(self, spec: NeighborSpec) -> None:
        """Fit the window to what a model asks of it, and drop the samples that are too many."""
        window = self.window
        is_other = spec != self.spec
        self.spec = spec
        self.context.is_bound = False
        if spec.window_size != window.size:
            window.size = spec.window_size
            window.hold(window.stored().take(slice(-spec.window_size, None)))
            self.embed()
        if is_other:
            self.share_room()

    # Following the other parts.

    def stored_rows(self) -> StoredRows:
        """Return the vectors that this part holds, for the encoder to take into account."""
        return StoredRows(self.window.rows[: self.count], self.concepts.rows, self.stamps())

    def follow(self, change: ColumnChange) -> None:
        """Follow a change of columns, after the metric has."""
        concepts = self.concepts
        concepts.factors = self.metric.reshaped(concepts.factors, change.layout)
        concepts.calm_factor = self.metric.reshaped(concepts.calm_factor, change.layout)
        for holder in self.window, concepts, self.additive:
            holder.reshape(change.layout)
        self.embed()
        self.context.is_bound = False

    def follow_scales(self, change: ScaleChange) -> None:
        """Follow new scales. `embed` must come next, if the metric's version has changed."""
        if len(change.sample):
            self.additive.place_knots(change.sample)

    def succeed(self, provisional: "Memory") -> None:
        """Take the spec and the classes of a memory whose samples this new one is about to get."""
        self.spec = provisional.spec
        self.targets = provisional.targets.copy()
        self.window.size = provisional.window.size
        self.pending = provisional.pending
        self.start_vote()

    # What the latest search has left. `row` is the vector that it was for.

    def voters(self, row: Floats, count: int | None = None) -> list[Neighbor]:
        """Return the samples that the prediction rests on, or the `count` nearest."""
        slots, shares = reading.votes(self)
        if count is not None:
            by_slot: Any = np.bincount(slots, shares, self.count)
            slots = reading.nearest(self, count)
            shares = by_slot[slots]
        return reading.described(self, row, slots, shares)

    def nearest(self, row: Floats, count: int) -> list[Neighbor]:
        """Return so many of the nearest samples, with equal shares."""
        slots = reading.nearest(self, count)
        return reading.described(self, row, slots, 1 / max(len(slots), 1))

    def probabilities(self) -> dict[Hashable, float]:
        """Return the probability of each of the `labels`."""
        # The vote has room for one more class.
        return dict(zip(self.targets.labels, self.vote.probabilities.tolist()))  # noqa: B905

    def interval(self, confidence: float) -> tuple[float, float]:
        """Return the bounds within which the target should lie."""
        if not isinstance(self.vote, NumberVote):
            return -math.inf, math.inf
        return self.vote.interval(confidence)

    def additive_effect(self) -> AdditiveEffect | None:
        """Return what the additive model did for the prediction, if there is such a model."""
        return reading.additive_effect(self)

    # Other questions.

    def importances(self) -> dict[Hashable, float]:
        """Return each feature's share in which rows are near."""
        return importances.importances(self)

    def summary(self) -> Summary:
        """Return the counts of samples, and how well they have lately been predicted."""
        score = self.vote.score if self.vote.graded else None
        return Summary(
            samples_seen=self.samples_seen,
            samples_stored=self.count,
            samples_aside=len(self.concepts),
            span=self.span,
            accuracy=None if self.targets.continuous else score,
            error=score if self.targets.continuous else None,
            changes=tuple(self.monitor.changes.tolist()),
        )

    def span_history(self) -> Ints:
        """Return rows of the samples seen, the span, the samples stored, and those set aside."""
        return self.monitor.spans

    def reliability(self) -> Floats:
        """Return rows of a count, the probabilities given, and the hits; none without classes."""
        if not isinstance(self.vote, ClassVote):
            return np.zeros((0, 3))
        return self.vote.bins.copy()

    # Erasing and merging.

    @property
    def has_dropped_samples(self) -> bool:
        """Whether any sample was stored that is held no more."""
        return self.samples_seen > self.count + len(self.concepts)

    def erase(self, rows: Sequence[Identity]) -> tuple[Floats, list[Document]]:
        """Drop the samples that are some rows, and return what they held. `embed` must follow."""
        return erasing.erase(self, rows)

    def rederive_vectors(self) -> None:
        """Follow an encoder whose derived columns have changed. `embed` must follow."""
        for holder in self.window, self.concepts:
            holder.rows = self.encoder.rederived(holder.rows)
        self.context.is_bound = False

    def drop_rows(self) -> None:
        """Forget every sample, and keep what the vote has learned from them."""
        self.window.hold(self.window.samples.take(slice(0)))
        self.concepts.trim(0)
        self.concepts.forget_calm_factor()
        self.pending = Pending()
        self.embed()
        self.context.is_bound = False

    def merge(self, sources: Sequence["Memory"], shares: Floats) -> dict[int, Document]:
        """Hold the latest samples of some memories. Return their documents; `embed` must follow."""
        return merging.interleave(self, sources, shares)


def _is_fraction(label: Any) -> bool:
    return isinstance(label, (float, np.floating)) and bool(label % 1)
