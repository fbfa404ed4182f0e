"""All the parts of a learner, and their binding to the compiled loops."""

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self, cast

import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array, part, plain, scalar
from .._base.options import Options
from .._encoder.landmarks import Backlog
from .._encoder.scaler import Scaler
from .._encoder.schema import Schema
from .._kernels import random
from .._kernels.numba_ext.jit import address, entry
from .._kernels.state import RESCALE, RESTART, Ints
from .._memory.change import ChangeMonitor
from .._memory.concepts import Concepts
from .._memory.samples import SampleMemory
from .._memory.scan import Query, scan
from .._memory.targets import Targets
from .._memory.votes.additive import RAMPS, Additive
from .._memory.votes.class_vote import ClassVote
from .._memory.votes.number_vote import NumberVote
from .._memory.votes.voters import ADAPTIVE, NeighborSpec, Vote, predictor, useful_span
from .._metric.feedback.candidates import Answer
from .._metric.feedback.given import Feedback
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.neighborhood import Neighborhood, most_neighbors
from .._metric.rules.base import Solver
from .._metric.rules.mining import Miner
from .._metric.steps import Steps
from .._metric.terms import learning
from .._metric.terms.store import TermStore
from . import loops


class Components(Component):
    """The parts, and their handles for kernels: `state`, `feedback_state` and `rule_state`."""

    has_items = scalar(False)  # an index's items need every column for good, and set the scales
    items_in_scales = scalar(0)
    has_text_outputs = scalar(False)
    owed = scalar(0, high=2 * RESTART - 1)  # the flags of the work that Python has yet to do
    random = array(np.uint64, "1", high=2**64 - 1, edited=True)
    # Each may check its shapes against those before it.
    schema: Schema = part()
    scaler: Scaler = part(Scaler)
    metric: MahalanobisMetric = part()
    spec: NeighborSpec = plain(NeighborSpec("auto", 1), NeighborSpec.is_sound)
    memory: SampleMemory = part()
    backlog: Backlog = part(Backlog)
    concepts: Concepts = part()
    terms: TermStore = part(TermStore)
    targets: Targets = part()
    vote: Vote = part()
    additive: Additive = part()
    monitor: ChangeMonitor = part()
    miner: Miner = part(Miner, saved=False)
    neighborhood: Neighborhood = part(Neighborhood, saved=False)
    steps: Steps = part(Steps)
    feedback: Feedback = part(Feedback)
    rule: Solver = part()
    query: Query = part(Query, saved=False)
    # The addresses of the kernels that loops call. Those for terms are zero without terms.
    scan_at = scalar(0, saved=False)
    predict_at = scalar(0, saved=False)
    measure_terms_at = scalar(0, saved=False)
    keep_terms_at = scalar(0, saved=False)
    measure_candidates_at = scalar(0, saved=False)
    learn_candidates_at = scalar(0, saved=False)
    # The compiled code, which `bind` chooses.
    predict: Callable[..., float]
    predict_many: Callable[..., None]
    samples_loop: loops.Loop
    constraints_loop: loops.Loop

    def __init__(self, rule: Callable[..., Solver], options: Options) -> None:
        super().__init__()
        self.options = options
        self.spec = NeighborSpec(options.targets, int(options.window_size))
        self.random = random.seeded(options.seed or 0)
        self.schema = Schema(options.declared, options.absent)
        self.metric = MahalanobisMetric(options)
        self.memory = SampleMemory(options.window_size, self.metric.size)
        self.concepts = Concepts(factor_rows=options.factor_rows)
        self.targets = Targets(options.targets)
        self.start_vote()
        self.monitor = ChangeMonitor(options.drift_detector is not None)
        self.rule, self.terms.rate = rule(options), options.learning_rate
        self.candidates = 2  # the most that a constraint has had, rounded up to an even number
        self.notices: list[Callable[[], None]] = []  # warnings and logs, once a change is complete
        self.is_bound = self.is_ready = False
        self.has_served = False  # whether a model has taught it since it was made or loaded

    def copy(self) -> Self:
        twin = super().copy()
        twin.is_bound, twin.is_ready, twin.notices = False, False, []
        return twin

    def warn(self, message: str) -> None:
        """Warn once the change is complete, since a filter may turn the warning into an error."""
        self.notices.append(functools.partial(warnings.warn, message, stacklevel=2))

    def start_vote(self) -> None:
        """Take a new vote, of the kind that suits the targets."""
        self.vote = NumberVote() if self.targets.continuous else ClassVote()
        self.additive = Additive(knots=RAMPS + 1, d=self.metric.width)

    @property
    def span(self) -> int:
        """The number of latest samples that have lately predicted best."""
        return useful_span(self.vote, len(self.memory))

    def stamps(self) -> Ints:
        """Return the stamps of the samples that are stored, and then of those set aside."""
        return np.r_[self.memory.stamps[: len(self.memory)], self.concepts.stamps]

    @property
    def has_features(self) -> bool:
        """Whether there are any columns or terms."""
        return bool(self.schema.columns) or self.schema.has_terms

    def caught_up(self) -> Self:
        """Return a bound copy, whose window is its own and has followed every step."""
        twin = self.copy()
        twin.memory.move(len(twin.memory.rows))
        twin.bind()
        if twin.memory.behind:
            scan(*twin.scanned)
        return twin

    def saved(self) -> dict[str, Any]:
        """Do first what a question would, so that none ever shows in what is saved."""
        if self.memory.behind or self.memory.is_stale or not self.is_bound:
            return self.caught_up().saved()  # a signal's handler may save while these are in use
        return super().saved() | {"spec": self.spec._asdict()}

    def _restore_part(self, name: str, saved: dict[str, Any], sizes: Sizes) -> None:
        if name == "memory":
            self.spec = NeighborSpec(**cast(Any, self.spec))
            self.memory = SampleMemory(self.spec.window_size, self.metric.size)
        elif name == "vote":
            self.start_vote()
        super()._restore_part(name, saved, sizes)

    def _restored(self, sizes: Sizes) -> None:
        require(not self.owed & RESCALE, "the work that is owed is unknown")
        require(self.spec.targets in (self.targets.kind, "auto"), "the kinds of target disagree")
        memory, codes = self.memory, np.arange(len(self.targets.labels))
        is_known = np.isin(np.r_[memory.targets[: len(memory)], self.concepts.targets], codes)
        require(self.targets.continuous or is_known.all(), "a sample has an unknown label")
        stamps, documents = self.stamps(), self.terms.stamps[: len(self.terms)]
        require(self.schema.has_terms == bool(self.terms.vocabulary), "terms have no vocabulary")
        has_documents = np.isin(stamps, documents).all() and (documents < memory.samples_seen).all()
        require(has_documents or not self.schema.has_terms, "a sample has no document")
        is_dated = len(np.unique(stamps)) == len(stamps) and (stamps < memory.samples_seen).all()
        require(is_dated, "the samples' stamps repeat, or lie in the future")
        require(len(stamps) <= memory.size, "there are more samples than the window's size")
        require(self.monitor.start <= memory.samples_seen, "errors lie in the future")

    def bind(self) -> None:
        """Make the kernels' views, and choose the compiled code, which is loaded on first use."""
        options, memory, vote = self.options, self.memory, self.vote
        if memory.is_stale:
            memory.embed(self.scaler, self.metric)
        memory.room = max(memory.size - len(self.concepts), 1)
        memory.managed, self.terms.rate = self.spec.managed, options.learning_rate
        self.steps.rate = options.rate
        self.feedback.goals.set_bounds(options.similar_within, options.dissimilar_beyond)
        self.feedback.preference.is_watched = (
            options.adaptive and type(options.drift_detector).__name__ != "NoDrift"
        )
        self.miner.set_rates(options, self.rule.MINED_FACTOR, self.metric.width)
        self.metric.inspect_prior(options)
        self.rule.configure(options)
        classes = len(self.targets.labels)
        sizes = vote.serve(self.spec, len(memory.rows), classes + (not self.targets.continuous))
        self.additive.make_room(classes * (self.rule.SUITS_ADDITIVE and vote.weighting == ADAPTIVE))
        self.allocate(self._sizes() | sizes)
        if self.schema.has_terms:
            documents = self.terms.stamps[: len(self.terms)]
            self.terms.by_slot[: len(memory)] = documents.searchsorted(memory.stamps[: len(memory)])
        # Each loop gets no more than it needs, so that models of many kinds share its code.
        shared = [
            "scaler",
            "metric",
            "memory",
            "terms",
            "targets",
            "miner",
            "neighborhood",
            "steps",
            "feedback",
            "query",
        ]  # noqa: SIM905
        handles = {name: getattr(self, name).handle() for name in shared}
        voting = {name: getattr(self, name).handle() for name in ("vote", "additive", "monitor")}
        self.state, self.feedback_state = self.handle(handles | voting), self.handle(handles)
        self.rule_state = self.rule.handle()
        self.scanned = [handles[name] for name in ("metric", "scaler", "memory", "query")]
        mine = loops.miner_for(type(self.rule), options.mining, self.targets.continuous)
        self._on_demand("predict", predictor(vote.decide))
        self._on_demand("predict_many", loops.predictions_loop)
        self._on_demand("samples_loop", loops.samples_loop(vote.grade, mine))
        self._on_demand("constraints_loop", loops.constraints_loop(type(self.rule)))
        self.is_bound = True

    def _sizes(self) -> Sizes:
        """Return the extents of the working memory, but for those that the vote sets."""
        slots = len(self.memory.rows)
        return {
            "d": self.metric.width,
            "r": self.metric.size,
            "slots": slots,
            "term_slots": slots * self.schema.has_terms,
            "candidates": self.candidates,
            "knots": len(self.additive.knots),
            "mined": most_neighbors(),
        }

    def _link(self, name: str) -> None:
        """Load the kernels that a loop calls by address."""
        state, has_terms = self.state, self.schema.has_terms
        if name != "constraints_loop" or len(self.memory.rows):
            self.scan_at = address(scan, *self.scanned)
        if name != "constraints_loop":
            self.predict_at = address(predictor(self.vote.decide), state, self.scaler.centre, 0)
            self.measure_terms_at = has_terms and address(
                learning.measure_terms, self.terms.handle(), 0, self.query.term_distances
            )
        if name == "samples_loop":
            self.keep_terms_at = has_terms and address(
                learning.keep_terms, state, 0, 0, self.query.term_distances
            )
        if name == "constraints_loop" and has_terms:
            state, c = self.feedback_state, Answer(0, 0.0, 0.0, False)
            self.measure_candidates_at = address(learning.measure_candidates, state, 0)
            self.learn_candidates_at = address(learning.learn_candidates, state, 0, c)

    def _on_demand(self, name: str, kernel: Callable[..., Any]) -> None:
        owner = weakref.ref(self)  # no cycle, so that a dropped model is freed at once

        def load(*arguments: Any) -> Any:
            cast(Components, owner())._link(name)  # noqa: SLF001
            compiled = entry(kernel, *arguments)
            # River counts a model's memory through machine code, but it stops at a plain function.
            setattr(owner(), name, lambda *arguments: compiled(*arguments))
            return compiled(*arguments)

        setattr(self, name, load)
