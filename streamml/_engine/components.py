"""The three parts of a learner, tied together and bound to the compiled loops."""

import weakref
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from .._base.checks import require
from .._base.component import Component, Sizes, array, part, scalar
from .._base.context import Context
from .._base.options import Options
from .._encoder.columns import Cells
from .._encoder.encoder import Encoder
from .._encoder.events import ColumnChange, ScaleChange
from .._kernels.numba_ext.jit import address, entry
from .._kernels.state import RESCALE, RESTART, Floats
from .._memory.memory import Memory, scan
from .._metric.learned import LearnedMetric, Solver
from . import loops


class Components(Component):
    """An encoder, a metric on its rows, and a memory under that metric.

    Kernels see the parts' components side by side, as `state.scaler`, `state.metric`,
    `state.memory` and so on, beside this class's own scalars.
    """

    owed = scalar(0, high=2 * RESTART - 1)  # the flags of the work that Python has yet to do
    # Each may check its shapes against those before it.
    encoder: Encoder = part()
    metric: LearnedMetric = part()
    memory: Memory = part()
    random = array(np.uint64, "1", saved=False)  # the metric's, where all kernels look for it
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
    measure_margin: Callable[..., float]
    samples_loop: loops.SamplesLoop
    constraints_loop: loops.Loop

    def __init__(self, solver: type[Solver], options: Options) -> None:
        super().__init__()
        self.context = Context(options)
        self.encoder = Encoder(self.context)
        self.metric = LearnedMetric(self.encoder, solver)
        self.memory = Memory(self.metric)
        self.is_ready = False  # whether it is bound, and no change is under way
        self._take_shortcuts()

    @property
    def options(self) -> Options:
        """The options that are in effect."""
        return self.context.options

    def set_options(self, options: Options) -> None:
        """Put other options into effect."""
        self.context.options = options
        self.context.is_bound = False

    def fresh(self) -> "Components":
        """Return new components with the same solver and options."""
        return Components(type(self.metric.solver), self.options)

    def copy(self) -> Self:
        twin = super().copy()
        twin.is_ready = False
        twin.context = Context(self.options)
        twin.encoder.connect(twin.context)
        twin.metric.connect(twin.encoder)
        twin.memory.connect(twin.metric)
        return twin

    def caught_up(self) -> Self:
        """Return a bound copy, whose window is its own and has followed every step."""
        twin = self.copy()
        twin.memory.detach()
        twin.bind()
        if twin.memory.is_behind:
            scan(*twin.scanned)
        return twin

    def saved(self) -> dict[str, Any]:
        """Do first what a question would, so that none ever shows in what is saved."""
        if self.memory.is_current and self.context.is_bound:
            saved = super().saved()
            categories = self.encoder.stored_categories(self.memory.stored_rows())
            saved["encoder"]["schema"]["codebook"] = categories
            return saved
        return self.caught_up().saved()  # on a copy: a signal's handler may save during any call

    def _restored(self, sizes: Sizes) -> None:
        require(not self.owed & RESCALE, "the work that is owed is unknown")

    # Handing on the encoder's events.

    def admit(self, members: Sequence[Cells], are_samples: bool = False) -> None:
        """Fit the columns to rows that are about to be learned."""
        self.follow(self.encoder.admit(members, self.memory.stored_rows(), are_samples))

    def follow(self, change: ColumnChange | None) -> None:
        """Have the other parts follow a change of columns, if there was one."""
        if change is not None:
            self.metric.follow(change)
            self.memory.follow(change)

    def follow_scales(self, change: ScaleChange | None) -> None:
        """Have the other parts follow any new scales. The window is left to be embedded afresh."""
        if change is not None:
            self.metric.follow_scales(change)
            self.memory.follow_scales(change)

    # Searching.

    def read_query(self, x: Any) -> Floats:
        """Read the row that the next search is for, and return its vector."""
        row = self.encoder.encode(x)
        self.metric.put_query(row.document)
        return row.vector

    def search(self, vector: Floats, delay: int = 0) -> None:
        """Search as if the latest `delay` samples were absent. The memory keeps the result."""
        self.predict(self.state, vector, delay)

    # Binding.

    def make_ready(self) -> None:
        """Make the parts fit for use."""
        if not self.context.is_bound:
            self.bind()
        self._take_shortcuts()
        self.is_ready = True

    def _take_shortcuts(self) -> None:
        """Keep at hand what a call on one plain row reads. It holds while `is_ready` does."""
        self.quick = self.encoder.quick
        self.is_provisional = self.encoder.is_provisional
        self.targets = self.memory.targets
        self.spec = self.memory.spec
        self.samples_seen = self.memory.window.counter("samples_seen")
        self.pending = self.memory.pending

    def bind(self) -> None:
        """Make the kernels' views, and choose the compiled code, which is loaded on first use."""
        metric = self.metric
        memory = self.memory
        metric.prepare(memory.slots, memory.window_stamps())
        memory.prepare(may_have_additive=metric.suits_additive)
        self.random = metric.random

        # Each loop gets no more than it needs, so that models of many kinds share its code.
        handles = self.encoder.handles() | metric.handles() | memory.handles()
        self.state = self.handle(handles | memory.voting_handles())
        self.feedback_state = self.handle(handles)
        self.solver_state = metric.solver_handle()
        self.scanned: list[Any] = [
            handles[name] for name in ("metric", "scaler", "memory", "query")
        ]

        solver = type(metric.solver)
        mine = loops.miner_for(solver, self.options.mining, memory.has_continuous_targets)
        self._on_demand("predict", memory.predictor())
        self._on_demand("predict_many", loops.predictions_loop)
        self._on_demand("measure_margin", loops.measure_margin)
        self._on_demand("samples_loop", loops.samples_loop(memory.grader(), mine))
        self._on_demand("constraints_loop", loops.constraints_loop(solver))
        self.context.is_bound = True

    def _link(self, name: str) -> None:
        """Load the kernels that a loop calls by address."""
        if name == "measure_margin":
            return
        if name == "constraints_loop":
            if self.memory.slots:  # a window must follow the steps
                self.scan_at = address(scan, *self.scanned)
            addresses = self.metric.link_feedback(self.feedback_state)
            self.measure_candidates_at, self.learn_candidates_at = addresses
            return
        any_vector = np.zeros(1)  # only its type matters
        self.scan_at = address(scan, *self.scanned)
        self.predict_at = address(self.memory.predictor(), self.state, any_vector, 0)
        self.measure_terms_at = self.metric.link_search()
        if name == "samples_loop":
            self.keep_terms_at = self.metric.link_storing(self.state)

    def _on_demand(self, name: str, kernel: Callable[..., Any]) -> None:
        """Set an attribute to a function that loads a kernel, and then gives way to it."""
        owner = weakref.proxy(self)  # no cycle, so that a dropped model is freed at once

        def load(*arguments: Any) -> Any:
            owner._link(name)  # noqa: SLF001
            compiled = entry(kernel, *arguments)
            # River counts a model's memory through machine code, but it stops at a plain function.
            setattr(owner, name, lambda *arguments: compiled(*arguments))
            return compiled(*arguments)

        setattr(self, name, load)
