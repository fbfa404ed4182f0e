"""The metric together with what learns it. All that other parts ask of the rules goes by here."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._base.component import array, part, scalar
from .._base.tuned import Tuned
from .._encoder.encoder import Encoder, Erasure
from .._encoder.events import ColumnChange, Document, Pooling, ScaleChange
from .._kernels import random as random_numbers
from .._kernels.numba_ext.blas import gemm_address
from .._kernels.numba_ext.handle import Handle
from .._kernels.numba_ext.jit import address
from .._kernels.state import (
    DIAGONAL,
    DISSIMILAR,
    FULL,
    GROW,
    RESTART,
    REVIEW,
    SIMILAR,
    SLOW_DOWN,
    TICK,
    TICK_EVERY,
    WATCH,
    Floats,
    Ints,
)
from . import averaging, geometry
from .blocks import BLOCK_TRIPLETS, WIDE
from .feedback.candidates import Answer
from .given import Feedback
from .metric import Metric, Snapshot
from .neighborhood import Neighborhood, most_neighbors
from .rules.base import Solver as Solver
from .rules.base import Surroundings
from .rules.mining import Miner
from .steps import Steps
from .terms import learning

# A prior that follows the data does so for a while. All three are bounds on the work.
WHITENING_ROWS: Tuned[int] = 1000  # rows, for the inverse covariance
COMPONENT_ROWS: Tuned[int] = 4096  # rows, for a low rank's principal components
COMPONENT_ROUNDS: Tuned[int] = 500  # constraints, after which those stay in any case
# Mined samples for each direction of a low rank, after which the components stay too. A later turn
# would bring back directions that the steps have taken out.
MINED_PER_COMPONENT: Tuned[int] = 4
# Rows that it takes to overrule the typical differences; a guard.
FEWEST_DIFFERENCE_ROWS: Tuned[int] = 32
# Ticks between two steps of forgetting; a bound on the work.
FORGET_EVERY: Tuned[int] = 4
# Toward the prior at a new concept: 90% of the way. Halved: -0.8 points of accuracy after a change.
NEW_CONCEPT_PULL: Tuned[float] = 2.3

_ENTRIES_AT_ONCE = 1 << 21  # of the factor, that the steps of one compiled call update in all

# Arguments of which only the types matter.
_ANY_VECTOR = np.zeros(1)
_ANY_ANSWER = Answer(0, 0.0, 0.0, False)


class Progress(NamedTuple):
    """The metric's fields of `Status`."""

    constraints: int
    agreement: float | None
    prior_agreement: float | None
    changes: tuple[int, ...]


class LearnedMetric(Metric):
    """A metric, its solver, and the state of mining and of given feedback.

    The steps themselves are compiled into the loops. This is the work between them.
    """

    random = array(np.uint64, "1", high=2**64 - 1, edited=True)
    erasures = scalar(0)  # so far, for those who keep rows of their own
    miner: Miner = part(Miner, saved=False)
    neighborhood: Neighborhood = part(Neighborhood, saved=False)
    steps: Steps = part(Steps)
    feedback: Feedback = part(Feedback)
    solver: Solver = part()

    def __init__(self, encoder: Encoder, solver: type[Solver]) -> None:
        super().__init__(encoder)
        self.solver = solver(self.options)
        self.random = random_numbers.seeded(self.options.seed or 0)
        self.candidates = 2  # the most that a constraint has had, rounded up to an even number

    def succeed(self, provisional: "LearnedMetric") -> None:
        """Take the settings of a metric whose lessons this new one is about to be taught."""
        self.has_text_outputs = provisional.has_text_outputs

    def surroundings(self) -> Surroundings:
        """Return what the solver's work in Python may use."""
        encoder = self.encoder
        return Surroundings(
            metric=self.dense,
            scaler=encoder.scaler,
            columns=encoder.columns,
            measured=encoder.measured,
            random=self.random,
            warn=self.context.warn,
        )

    # What the loops are made of.

    def prepare(self, slots: int, stamps: Ints) -> None:
        """Put the options into effect, and make working memory for a window with these samples."""
        options = self.options
        self.terms.rate = options.learning_rate
        self.steps.rate = options.rate
        self.feedback.goals.set_bounds(options.similar_within, options.dissimilar_beyond)
        self.feedback.preference.is_watched = options.detects_changes
        self.miner.set_rates(options, self.solver.MINED_FACTOR, self.dense.width)
        self.dense.inspect_prior(options)
        self.solver.configure(options)
        sizes = {
            "d": self.dense.width,
            "r": self.size,
            "slots": slots,
            "term_slots": 0 if self.is_dense else slots,
            "candidates": self.candidates,
            "block": max(2 * BLOCK_TRIPLETS, self.candidates) if self._takes_blocks else 0,
            "mined": most_neighbors(),
        }
        self.allocate(sizes)
        self.steps.block.gemm_at = gemm_address() if self._takes_blocks else 0
        if not self.is_dense:
            held = self.terms.stamps[: len(self.terms)]
            self.terms.by_slot[: len(stamps)] = held.searchsorted(stamps)

    def handles(self) -> dict[str, Handle]:
        """Return what kernels see of this part, by their names for it."""
        return {
            "metric": self.dense.handle(),
            "terms": self.terms.handle(),
            "miner": self.miner.handle(),
            "neighborhood": self.neighborhood.handle(),
            "steps": self.steps.handle(),
            "feedback": self.feedback.handle(),
        }

    def solver_handle(self) -> Handle:
        """Return the solver's own state, which loops take apart so that others can share code."""
        return self.solver.handle()

    def link_search(self) -> int:
        """Return the address of the kernel that measures a query's terms, or 0 for none."""
        if self.is_dense:
            return 0
        return address(learning.measure_terms, self.terms.handle(), 0, _ANY_VECTOR)

    def link_storing(self, state: Handle) -> int:
        """Return the address of the kernel that keeps a sample's document, or 0 for none."""
        return 0 if self.is_dense else address(learning.keep_terms, state, 0, 0, _ANY_VECTOR)

    def link_feedback(self, state: Handle) -> tuple[int, int]:
        """Return those of the kernels that measure candidates' terms, and learn from them."""
        if self.is_dense:
            return 0, 0
        measure = address(learning.measure_candidates, state, 0)
        learn = address(learning.learn_candidates, state, 0, _ANY_ANSWER)
        return measure, learn

    @property
    def suits_additive(self) -> bool:
        """Whether a vote under this metric may have an additive model."""
        return self.solver.SUITS_ADDITIVE

    @property
    def _takes_blocks(self) -> bool:
        """Whether the steps on a page, or on several triplets, go through BLAS together."""
        is_wide = self.dense.geometry == FULL and self.dense.width >= WIDE
        return is_wide and self.is_dense and self.takes_pages

    @property
    def constraints_at_once(self) -> int:
        """The most that one compiled call should take, since it handles no signal."""
        if self._takes_blocks:
            return BLOCK_TRIPLETS
        return 8 + _ENTRIES_AT_ONCE // (self.dense.factor.size + 256)

    @property
    def takes_pages(self) -> bool:
        """Whether the solver has a step for a whole page of results. Else it takes triplets."""
        return self.solver.TAKES_PAGES

    def has_room_for_page(self, size: int) -> bool:
        """Tell whether the working memory holds a page with so many results."""
        return size <= self.candidates

    def make_room_for_page(self, size: int) -> None:
        """Make that so. Steps take two candidates at a time."""
        self.candidates = size + size % 2
        self.context.is_bound = False

    # The documents of the rows that are about to be learned.

    @property
    def must_renew_documents(self) -> bool:
        """Whether `renew_documents` must come before more is learned."""
        return self.terms.is_due

    def renew_documents(self, live: Ints, stored: Ints, targets: Floats, continuous: bool) -> None:
        """Keep the documents with the `live` stamps, and weigh terms by the `stored` samples."""
        self.terms.renew(live, stored, targets, continuous)
        self.context.is_bound = False

    def has_room_for(self, documents: Sequence[Document]) -> bool:
        """Tell whether these documents can be `put`."""
        return self.terms.has_room(len(documents), _entries(documents))

    def make_room_for(self, documents: Sequence[Document]) -> None:
        """Make that so, which changes no result."""
        self.terms.make_room(_entries(documents))
        self.context.is_bound = False

    def put(self, documents: Sequence[Document]) -> None:
        """Hand the documents of a sample or a constraint to the kernels."""
        self.terms.put(documents, is_learned=True)

    # Upkeep.

    def upkeep(self, due: int) -> None:
        """Do the work among the flags `due` that the rules have asked for."""
        if due & SLOW_DOWN:
            self._slow_down()
        if due & RESTART:
            self._restart()
        if due & REVIEW:
            self._review()
        if due & GROW:
            self._warn_of_idle_bounds()
        if due & ~(TICK | WATCH):
            self.solver.upkeep(due, self.surroundings())

    def _slow_down(self) -> None:
        """Adopt a lower step size, for the steps that were taken too. Lift a flat metric."""
        schedule = self.feedback.schedule
        share = schedule.slow_down()
        if share < 1 and self.dense.width:
            self.solver.shrink(self.dense, share)
        if schedule.take_collapse() and self.dense.width:
            self.dense.shrink(0.5)
            self.solver.restart()

    def _restart(self) -> None:
        """Go back to the prior, after a change of preference."""
        self.dense.set_factor(self.dense.start)
        self.feedback.restart(self.solver.rounds)
        self._drop_constraints()
        self.solver.restart()

    def _review(self) -> None:
        """Make room for more feedback, and warn if it does harm."""
        if self.feedback.make_room():
            self.context.is_bound = False
        if warning := self.feedback.agreement.take_warning():
            self.context.warn(warning)

    def _warn_of_idle_bounds(self) -> None:
        """Warn if labelled samples are the first that a learner with bounds for pairs gets."""
        options = self.options
        has_bounds = options.similar_within is not None or options.dissimilar_beyond is not None
        if has_bounds and options.mining == "neighbors" and not self.encoder.rows_seen:
            self.context.warn(
                "similar_within and dissimilar_beyond bound pairs, and do nothing for the triplets "
                "that are mined from labelled samples; mining='random' makes pairs of those"
            )

    def forget(self, samples_seen: int) -> None:
        """At some of the ticks, forget a little and restore the metric's scale."""
        options = self.options
        if not options.adaptive or not self.dense.width:
            return
        if options.mining != "neighbors" and not options.forgetting:
            return
        period = FORGET_EVERY
        if self.dense.geometry != DIAGONAL:
            # The work is cubic in the embedding's size, so it waits until it is cheap per sample.
            period = max(period, self.size // 32)
        if (samples_seen // TICK_EVERY) % period == 0:
            share = 1 - (1 - options.forgetting) ** (period * TICK_EVERY)
            self.dense.forget(share, self.encoder.scaler.is_present())
            self.solver.restart()

    # Following the other parts.

    def follow(self, change: ColumnChange) -> None:
        super().follow(change)
        self.feedback.reshape(change.layout)
        self.solver.reshape(change.layout)
        self._rebuild_solver()

    def _rebuild_solver(self) -> None:
        self.solver.rebuild(self.surroundings())
        self.context.is_bound = False

    def follow_scales(self, change: ScaleChange) -> None:
        """Renew what depends on the scales.

        The factor stays as it is in standardised terms, so what was learned survives a rescaling.
        """
        dense = self.dense
        mined = min(self.solver.rounds, dense.age)  # neither given rounds, nor samples of one class
        if self.solver.rounds > COMPONENT_ROUNDS or mined > MINED_PER_COMPONENT * dense.size:
            dense.is_prior_settled = True
        factor = self._renewed_factor(change)
        if factor is not None:
            dense.set_factor(factor)
        elif change.has_moved:
            dense.set_factor(dense.factor)  # a new version, since every embedding has moved
        if factor is not None:
            self.solver.restart()
        elif change.is_rescaled:
            self.solver.follow_rescaling()
        enough_rows = min(self.encoder.rows_seen, FEWEST_DIFFERENCE_ROWS)
        if change.is_from_items or len(change.sample) >= enough_rows:
            dense.measure_differences(change.sample)

    def _renewed_factor(self, change: ScaleChange) -> Floats | None:
        """Let a prior follow the data, or repair the factor. Return the new one, if it is new."""
        dense = self.dense
        rows_seen = self.encoder.rows_seen
        is_young = change.is_from_items or rows_seen < WHITENING_ROWS
        if change.is_free and self.seeks_components:
            factor = dense.turn_prior(change.sample)
            dense.is_prior_settled = not change.is_from_items and rows_seen >= COMPONENT_ROWS
            return factor
        if change.is_free and is_young and self.options.whitens:
            return dense.whiten(change.sample)
        if change.is_from_items or (is_young and self.options.adaptive):
            return None
        return geometry.repaired(dense.geometry, dense.factor, dense.start)

    def follow_concept(self, recalled: Snapshot | None) -> None:
        """Go back to the metric of a concept that has returned, or else toward the prior."""
        dense = self.dense
        if recalled is not None:
            dense.set_factor(recalled.factor)
            dense.age = recalled.age
        else:
            dense.age = 0
            if dense.width:
                dense.forget(-math.expm1(-NEW_CONCEPT_PULL), self.encoder.scaler.is_present())
        self._drop_constraints()
        self.solver.restart()

    def _drop_constraints(self) -> None:
        self.solver.drop_constraints()
        self.feedback.drop_rows()
        self.context.is_bound = False

    # Questions.

    def progress(self) -> Progress:
        """Return how many constraints there have been, and how well the metric foresaw them."""
        agreement = self.feedback.agreement
        changes = tuple(self.feedback.preference.changes.tolist())
        if not agreement.is_known:
            return Progress(self.solver.rounds, None, None, changes)
        return Progress(self.solver.rounds, agreement.learned, agreement.prior, changes)

    @property
    def last_restart(self) -> int:
        """The number of constraints when preferences last changed, or zero."""
        changes = self.feedback.preference.changes
        return int(changes[-1]) if len(changes) else 0

    def relative_weight(self, weight: float) -> float:
        """Return an answer's weight as a multiple of the usual one."""
        return weight / self.steps.usual_weight

    def query_offset(self, role: int) -> Floats:
        """Return what an index takes off the vector of a row that has some role."""
        return self.feedback.queries.offset(self.encoder.scaler, role)

    def pair_distances(self, verdict: int) -> Floats:
        """Return the distances that the latest pairs of a verdict have now, newest first."""
        pairs, by_terms = self.feedback.reservoir.latest(verdict)
        return np.sqrt(self._lengths(pairs[:, 0], pairs[:, 1]) ** 2 + by_terms)

    def unrelated_distances(self) -> Floats:
        """Return the distances between some of the recent rows, as if they shared no term."""
        rows = self.encoder.scaler.sample
        by_terms = 0.0 if self.is_dense else 2 * self.terms.gain
        if not rows.size:
            return np.sqrt([by_terms])
        return np.sqrt(self._lengths(rows, np.roll(rows, len(rows) // 2, axis=0)) ** 2 + by_terms)

    # Erasing.

    @property
    def has_had_feedback(self) -> bool:
        """Whether any pair, triplet or page was given, whose rows may have left a trace."""
        return self.feedback.rounds > 0 or len(self.feedback.preference.changes) > 0

    def kept_vectors(self) -> list[Floats]:
        """Return the rows that this part holds."""
        return [self.feedback.reservoir.latest(verdict)[0] for verdict in (SIMILAR, DISSIMILAR)]

    def erase(self, row: Erasure) -> None:
        """Drop the pairs that have a row, and all differences, which do not tell whose they are."""
        self.feedback.reservoir.erase(row.matches)
        self.feedback.repeats.clear()
        queries = self.feedback.queries
        if row.matches(queries.mean):  # it was the only query
            queries.clear()
        # It may also have been the only one with some feature.
        queries.mean = np.where(row.has_values(queries.mean), np.nan, queries.mean)
        self.erasures += 1
        self.dense.differences = self.dense.differences[:0]
        self.solver.drop_constraints(logged_too=True)
        self.context.is_bound = False

    def rederive_vectors(self) -> None:
        """Follow an encoder whose derived columns have changed."""
        reservoir = self.feedback.reservoir
        reservoir.rows = self.encoder.rederived(reservoir.rows)
        self.restart_solver()

    def take_factor(self, factor: Floats | None) -> None:
        """Go on from a factor that was found in another way than by steps, if there is one."""
        if factor is not None:
            self.dense.set_factor(factor)
            self.solver.restart()

    def restart_solver(self) -> None:
        """Note that the distances have changed other than by a step."""
        self.solver.restart()

    def drop_rows(self) -> None:
        """Forget every kept row and document, and keep what was learned from them."""
        self.dense.differences = self.dense.differences[:0]
        if self.encoder.rows_seen:
            self.dense.is_prior_settled = True
        if not self.is_dense:
            self.terms.hold({}, self.terms.lessons())
        self._drop_constraints()
        self._rebuild_solver()

    # Merging.

    def known_terms(self) -> set[Any]:
        """Return the names of the terms."""
        return set(self.terms.by_name())

    def merge(
        self,
        sources: Sequence["LearnedMetric"],
        shares: Floats,
        pooling: Pooling | None,
        documents: Mapping[int, Document],
    ) -> None:
        """Become the weighted mean of some metrics, and hold the merged samples' documents.

        The solver starts afresh, since what it has kept describes another matrix.
        """
        if pooling is not None:
            is_harmonic = self.solver.MERGES_INVERSES
            factor = averaging.mean_factor(self, sources, shares, pooling, is_harmonic)
            self.dense.set_factor(factor)
        self.dense.is_prior_settled = True
        self.dense.age = sum(source.dense.age for source in sources)
        if not self.is_dense:
            self.terms.gain = averaging.mean_gain(sources, shares)
            self.terms.hold(documents, averaging.mean_lessons(sources, shares))
        self.solver = type(self.solver)(self.options)
        self.solver.reshape(self.encoder.layout_from(None))
        self._rebuild_solver()

    def recount(self, rows: int) -> None:
        """Be no older than the number of rows that were really seen."""
        self.dense.age = min(self.dense.age, rows)


def _entries(documents: Sequence[Document]) -> int:
    """Return the most entries that documents take. An empty one takes one too."""
    return sum(map(len, documents)) + len(documents)
