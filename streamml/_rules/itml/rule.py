"""Online ITML: one LogDet step for each constraint, entered in a ledger."""

import dataclasses
from collections.abc import Callable

from ..._base import checks
from ..._base.component import part
from ..._base.options import Options
from ..._input.columns import Layout
from ..._kernels import state
from ..._metric.mahalanobis import MahalanobisMetric
from ..base import Context, UpdateRule
from . import rounds
from .ledger import RegretLedger, restart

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

    OPTIONS, MERGES_INVERSES = ITMLOptions, True
    ledger: RegretLedger = part()
    given_round = staticmethod(rounds.given_round)

    def __init__(self, options: ITMLOptions) -> None:
        super().__init__(options)
        self.ledger = RegretLedger(options)

    def mined_round(self, options: Options) -> Callable[..., int]:
        return rounds.reweighing_round if options.adaptive else rounds.triplet_round

    def compiled_state(self, options: Options) -> RegretLedger:
        return self.ledger

    def reshape(self, layout: Layout, metric: MahalanobisMetric) -> None:
        self.ledger.reshape(layout, metric.factor)

    def rebuild(self, context: Context) -> None:
        self.restart()

    def restart(self) -> None:
        restart(self.ledger, self.ledger.rounds)

    def erase(self) -> None:
        self.ledger.erase_log()

    def follow_pull(self, share: float, log_volume: float) -> None:
        self.ledger.enter_pull(share, log_volume)

    @property
    def n_constraints(self) -> int:
        return self.ledger.rounds

    def upkeep(self, due: int, context: Context) -> None:
        if due & state.FOLD:
            self.ledger.fold()
