"""All the parts of a learner, and their binding to the compiled loops."""

import functools
import warnings
import weakref
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from .. import _tuning as tuning
from .._base.component import Component, Field, Sizes, require
from .._base.options import Options
from .._input.schema import Schema
from .._kernels import loops, random, state, terms, votes
from .._kernels.numba_ext.handle import Handle
from .._kernels.numba_ext.jit import entry
from .._kernels.numba_ext.simd import LANES
from .._memory.concepts import Concepts
from .._memory.samples import SampleMemory
from .._memory.targets import Targets
from .._memory.terms import TermStore
from .._metric.mahalanobis import MahalanobisMetric
from .._metric.scaler import Scaler
from .._prediction.change_monitor import ChangeMonitor
from .._prediction.votes import NeighborSpec, vote_class
from .._rules.base import Context, UpdateRule
from .._rules.mining import MINERS
from .._rules.pace import Pace

_SHORTLIST = 6 * LANES
# In the order of restoring: each may check its shapes against those before it.
_PARTS = (
    "schema",
    "scaler",
    "metric",
    "memory",
    "concepts",
    "terms",
    "targets",
    "vote",
    "monitor",
    "miner",
    "pace",
    "rule",
)


# River counts a model's memory through machine code, into all of Numba and beyond, but it stops at
# a plain function. One with named arguments is the quickest to call.
_HIDDEN: dict[int, Callable[[Any], Callable[..., Any]]] = {
    2: lambda code: lambda a, b: code(a, b),
    4: lambda code: lambda a, b, c, d: code(a, b, c, d),
    5: lambda code: lambda a, b, c, d, e: code(a, b, c, d, e),
}


class Components(Component):
    """The parts, and `state` and `rule_state`, the views of them that kernels take."""

    SAVED = {
        "has_items": Field("has_items", bool),
        "has_text_outputs": Field("has_text_outputs", bool),
        "items_in_scales": Field("items_in_scales", int),
        "work_owed": Field("owed", int, "1", high=2 * state.WATCH - 1),
        "random_state": Field("random", np.uint64, "1", high=2**64 - 1),
    }
    OTHER_KEYS = ("window_settings", *_PARTS)
    EDITED = ("random", "owed", *(name for name in _PARTS if name != "miner"))

    def __init__(self, rule: type[UpdateRule], options: Options) -> None:
        self.options = options
        self.spec = NeighborSpec(options.targets, int(options.window_size))
        # An Index's items need every column for good, and set the scales.
        self.has_items, self.items_in_scales = False, 0
        self.has_text_outputs = False
        self.random = random.seeded(options.seed or 0)
        self.owed = np.zeros(1, np.int64)
        self.schema = Schema(options.nominal or (), options.absent)
        self.scaler = Scaler()
        self.metric = MahalanobisMetric(options)
        self.memory = SampleMemory(options.window_size)
        self.concepts = Concepts()
        self.terms = TermStore()
        self.targets = Targets(options.targets)
        self.vote = vote_class(options.targets)()
        self.monitor = ChangeMonitor()
        self.miner = MINERS[options.mining]()
        self.pace = Pace(self.metric.size)
        self.rule = rule(options)
        self.notices: list[Callable[[], None]] = []  # warnings and logs, once a change is complete
        self.is_bound = self.is_ready = False

    def copy(self) -> Self:
        twin = super().copy()
        twin.is_bound, twin.is_ready, twin.notices = False, False, []
        return twin

    def warn(self, message: str) -> None:
        """Warn once the change is complete, since a filter may turn the warning into an error."""
        self.notices.append(functools.partial(warnings.warn, message, stacklevel=2))

    @property
    def span(self) -> int:
        """The number of latest samples that have lately predicted best."""
        return min(self.vote.span or len(self.memory), len(self.memory))

    def stamps(self) -> state.Ints:
        """Return the stamps of the samples that are stored, and then of those set aside."""
        stored = self.memory.stamps[: len(self.memory)]
        return np.concatenate([stored, *(concept.stamps for concept in self.concepts.aside)])

    @property
    def has_features(self) -> bool:
        """Whether there are any columns or terms."""
        return bool(self.schema.columns) or self.schema.has_terms

    @property
    def context(self) -> Context:
        """What the update rule may read."""
        return Context(
            self.options,
            self.scaler,
            self.metric,
            self.random,
            self.schema.columns,
            self.warn,
        )

    def saved(self) -> dict[str, Any]:
        """Bring the window up to date first, so that a prediction never shows in what is saved."""
        if self.memory.is_behind or self.memory.is_stale:
            twin = self.copy()  # a signal's handler may save while these are in use
            twin.memory.detach()
            twin.bind()
            twin._predict_columns(twin.state, twin.scaler.centre)  # noqa: SLF001
            return twin.saved()
        parts = {name: getattr(self, name).saved() for name in _PARTS}
        return super().saved() | {"window_settings": self.spec.saved()} | parts

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        require(not self.owed[0] & state.RESCALE, "the work that is owed is unknown")
        self.spec = NeighborSpec.restored(saved["window_settings"])
        self.memory = SampleMemory(self.spec.window_size)
        for name in _PARTS:
            if name == "vote":
                self.vote = vote_class(self.targets.kind)()
            getattr(self, name).restore(saved[name], sizes)
        require(self.spec.targets in (self.targets.kind, "auto"), "the kinds of target disagree")
        memory, aside = self.memory, self.concepts.aside
        self.targets.check_codes(
            np.concatenate([memory.targets[: len(memory)], *(c.targets for c in aside)])
        )
        stamps, documents = self.stamps(), self.terms.stamps[: len(self.terms)]
        require(self.schema.has_terms == bool(self.terms.vocabulary), "terms have no vocabulary")
        has_documents = np.isin(stamps, documents).all() and (documents < memory.samples).all()
        require(has_documents or not self.schema.has_terms, "a sample has no document")
        is_dated = len(np.unique(stamps)) == len(stamps) and (stamps < memory.samples).all()
        require(is_dated, "the samples' stamps repeat, or lie in the future")
        require(len(stamps) <= memory.size, "there are more samples than the window's size")
        require(self.monitor.samples_fed <= memory.samples, "errors lie in the future")

    def bind(self) -> None:
        """Make the kernels' views, and choose the compiled code, which is loaded on first use."""
        options, memory, vote = self.options, self.memory, self.vote
        if memory.is_stale:
            memory.embed(self.scaler, self.metric)
        self.class_room = vote.make_room(len(self.targets.labels))
        memory.leave_room(len(self.concepts))
        stamps = memory.stamps[: len(memory)]
        views = state.State(
            settings=self.rule.settings(options, self.metric.prior),
            random=self.random,
            owed=self.owed,
            pace=self.pace.view(),
            metric=self.metric.view(self.scaler),
            memory=memory.view(self.spec.managed, self.class_room),
            targets=self.targets.meta,
            vote=vote.view(self.spec, len(memory.rows)),
            monitor=self.monitor.view(),
            miner=self.miner.meta,
            terms=self.terms.view(stamps, len(memory.rows), options.learning_rate),
            scratch=self._scratch(),
        )
        self.state, self.rule_state = Handle(views), Handle(self.rule.view(options))
        predict = votes.predictor(vote.decide)
        mine = self.miner.compiled(self.rule, options, self.targets.kind == "continuous")
        samples = loops.samples_loop(predict, vote.grade, memory.policy.place, mine)
        constraints = loops.constraints_loop(self.rule.given_round)
        self._predict_columns = self._on_demand("_predict_columns", predict)
        if self.schema.has_terms:
            predict, samples = terms.predictor(predict), terms.samples_loop(samples)
            constraints = terms.constraints_loop(constraints)
        self.predict = self._on_demand("predict", predict)
        self.predict_many = self._on_demand("predict_many", loops.predictions_loop(predict))
        self.samples_loop = self._on_demand("samples_loop", samples)
        self.constraints_loop = self._on_demand("constraints_loop", constraints)
        # These are far quicker to read than their arrays.
        self.owed_flags, self.chances = self.owed.data, views.scratch.chances.data
        self.has_room = len(memory.rows) > 0 and not memory.is_cramped()
        self.is_bound = True

    def _scratch(self) -> state.Scratch:
        width, size, capacity = self.metric.width, self.metric.size, len(self.memory.rows)
        voters, scores = self.vote.voters, len(self.vote.weights)
        fitted = 0 if self.class_room else tuning.MOST_FITTED
        unknowns = max(fitted, scores)
        return state.Scratch(
            meta=state.scalars(state.ASKED, version=-1),
            asked=np.zeros(width),
            point=np.zeros(size),
            distances=np.zeros(capacity),
            term_distances=np.zeros(capacity * self.schema.has_terms),
            masked=np.zeros((2, capacity)),
            nearest=np.zeros(voters, np.int64),
            shortlist=np.zeros(_SHORTLIST),
            shortlist_slots=np.zeros(_SHORTLIST, np.int64),
            latest=np.zeros(tuning.LONG_SPAN),
            newest_first=-np.arange(tuning.LONG_SPAN),
            closeness=np.zeros(voters),
            ballots=np.zeros((state.BALLOTS, voters)),
            shares=np.zeros(voters),
            scores=np.zeros((self.class_room or 1, scores)),
            chances=np.zeros(self.class_room),
            offsets=np.zeros((fitted, size)),
            square=np.zeros((2, unknowns, unknowns)),
            column=np.zeros(unknowns),
            mined=np.zeros(tuning.MOST_MINED, np.int64),
            pulls=np.zeros(tuning.MOST_MINED),
            growth=np.zeros(size),
            differences=np.zeros((2, width)),
            images=np.zeros((2, size)),
            wide=np.zeros(max(width, size)),
            lanes=np.zeros((2, LANES)),
        )

    def _on_demand(self, name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
        owner = weakref.ref(self)  # no cycle, so that a dropped model is freed at once

        def load(*arguments: Any) -> Any:
            compiled = entry(kernel, *arguments)
            setattr(owner(), name, _HIDDEN[len(arguments)](compiled))
            return compiled(*arguments)

        return load
