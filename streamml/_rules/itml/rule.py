"""Online ITML: one LogDet step for each constraint, entered in a ledger."""

import dataclasses
from collections.abc import Callable
from typing import Any

from ... import _tuning as tuning
from ..._base import checks
from ..._base.component import Sizes
from ..._base.options import Options
from ..._input.columns import Layout
from ..._kernels import itml as kernels
from ..._kernels import state
from ..._metric.mahalanobis import MahalanobisMetric
from ..base import Context, UpdateRule
from .ledger import RegretLedger

_MOST_HINDSIGHT = 100


@dataclasses.dataclass(frozen=True, eq=False)
class ITMLOptions(Options):
    """The options of `OnlineITML`."""

    hindsight: bool

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.flag("hindsight", self.hindsight)

    @property
    def limit(self) -> tuple[int, str]:
        if self.hindsight:
            return _MOST_HINDSIGHT, " for hindsight=True, whose moments grow as d^4; turn it off"
        return super().limit

    @property
    def category_room(self) -> int:
        return 28 if self.hindsight else super().category_room


class ITMLRule(UpdateRule):
    """Keeps the regret ledger."""

    OPTIONS, GOAL_RATES, MERGES_INVERSES = ITMLOptions, tuning.ITML_GOAL_RATES, True
    OTHER_KEYS = EDITED = ("ledger",)
    given_round = staticmethod(kernels.given_round)

    def __init__(self, options: ITMLOptions) -> None:
        self.ledger = RegretLedger(options.hindsight)

    def saved(self) -> dict[str, Any]:
        return super().saved() | {"ledger": self.ledger.saved()}

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        super().restore(saved, sizes)
        self.ledger.restore(saved["ledger"], sizes)

    def mined_round(self, options: Options) -> Callable[..., int]:
        return kernels.reweighing_round if options.adaptive else kernels.triplet_round

    def view(self, options: Options) -> state.Ledger:
        return self.ledger.view()

    def reshape(self, layout: Layout, metric: MahalanobisMetric) -> None:
        self.ledger.reshape(layout, metric.factor)

    def rebuild(self, context: Context) -> None:
        self.restart()

    def restart(self) -> None:
        self.ledger.restart()

    def follow_pull(self, share: float, log_volume: float) -> None:
        self.ledger.enter_pull(share, log_volume)

    @property
    def n_constraints(self) -> int:
        return int(self.ledger.meta["rounds"][0])

    def upkeep(self, due: int, context: Context) -> None:
        if due & state.FOLD:
            self.ledger.fold()
