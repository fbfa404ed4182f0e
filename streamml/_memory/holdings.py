"""What the memory holds, and the few things that all work on it needs."""

from typing import Any, cast

import numpy as np

from .._base.checks import require
from .._base.component import Sizes, part, plain, scalar
from .._base.context import Part
from .._encoder.encoder import Encoder
from .._kernels.state import Floats, Ints
from .._metric.metric import Metric
from .change import ChangeMonitor
from .concepts import Concepts
from .pending import Pending
from .samples import SampleMemory
from .scan import Query
from .targets import Targets
from .votes.additive import RAMPS, Additive
from .votes.class_vote import ClassVote
from .votes.number_vote import NumberVote
from .votes.voters import NeighborSpec, Vote, useful_span


class Holdings(Part):
    """The state of `Memory`. The other modules of this folder work on it."""

    # Each may check its shapes against those before it.
    spec: NeighborSpec = plain(NeighborSpec("auto", 1), NeighborSpec.is_sound)
    window: SampleMemory = part()
    concepts: Concepts = part()
    targets: Targets = part()
    vote: Vote = part()
    additive: Additive = part()
    monitor: ChangeMonitor = part()
    pending: Pending = part(Pending)
    times_weighed_at = scalar(0)  # the metric's age at the latest search for the weights of times
    query: Query = part(Query, saved=False)

    def __init__(self, metric: Metric) -> None:
        super().__init__()
        self.connect(metric)
        options = self.options
        self.spec = NeighborSpec(options.targets, int(options.window_size))
        self.window = SampleMemory(options.window_size, metric.size)
        self.concepts = Concepts(factor_rows=options.factor_rows)
        self.targets = Targets(options.targets)
        self.start_vote()
        self.start_monitor()

    def connect(self, metric: Metric) -> None:
        """Search under this metric, as a copy must under the metric's copy."""
        self.metric = metric
        self.context = metric.context

    @property
    def encoder(self) -> Encoder:
        """The encoder of the stored rows."""
        return self.metric.encoder

    def start_vote(self) -> None:
        """Take a new vote, of the kind that suits the targets."""
        self.vote = NumberVote() if self.targets.continuous else ClassVote()
        self.additive = Additive(knots=RAMPS + 1, d=self.encoder.width)

    def start_monitor(self) -> None:
        """Take a new test for changes of concept."""
        self.monitor = ChangeMonitor(self.options.drift_detector is not None)

    @property
    def count(self) -> int:
        """The number of samples that a search looks at."""
        return self.window.count

    @property
    def samples_seen(self) -> int:
        """The number of samples that were ever stored, which is the next one's stamp."""
        return self.window.samples_seen

    @property
    def span(self) -> int:
        """The number of latest samples that have lately predicted best."""
        return useful_span(self.vote, self.count)

    @property
    def delay(self) -> int:
        """The samples by which labels come late: as given, or else as the latest one did."""
        if self.spec.delay is not None:
            return self.spec.delay
        return min(max(self.samples_seen - 1 - self.window.horizon, 0), self.count // 2)

    def window_stamps(self) -> Ints:
        """Return the stamps of the samples that a search looks at, by slot."""
        return self.window.stamps[: self.count]

    def stamps(self) -> Ints:
        """Return those, and then the stamps of the samples that are set aside."""
        return np.concatenate([self.window_stamps(), self.concepts.stamps])

    def newest_vector(self) -> Floats:
        """Return the vector of the latest sample. There must be one."""
        return self.window.rows[self.window_stamps().argmax()]

    def embed(self) -> None:
        """Embed the window afresh, as any change of the metric but a step calls for."""
        self.window.embed(self.encoder.scaler, self.metric.dense)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"spec": self.spec._asdict()}

    def _restore_part(self, name: str, saved: dict[str, Any], sizes: Sizes) -> None:
        # What these two are depends on the fields that were restored before them.
        if name == "window":
            self.spec = NeighborSpec(**cast(Any, self.spec))
            self.window = SampleMemory(self.spec.window_size, self.metric.size)
        elif name == "vote":
            self.start_vote()
        super()._restore_part(name, saved, sizes)

    def _restored(self, sizes: Sizes) -> None:
        targets = self.targets
        require(self.spec.targets in (targets.kind, "auto"), "the kinds of target disagree")
        if not targets.continuous:
            codes = np.concatenate([self.window.targets[: self.count], self.concepts.targets])
            is_known = np.isin(codes, np.arange(len(targets.labels)))
            require(is_known.all(), "a sample has an unknown label")

        stamps = self.stamps()
        self.metric.check_documents(stamps, self.samples_seen)
        are_distinct = len(np.unique(stamps)) == len(stamps)
        are_past = (stamps < self.samples_seen).all()
        require(are_distinct and are_past, "the samples' stamps repeat, or lie in the future")
        require(len(stamps) <= self.window.size, "there are more samples than the window's size")
        require(self.monitor.start <= self.samples_seen, "errors lie in the future")
