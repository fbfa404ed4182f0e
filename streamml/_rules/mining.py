"""Where constraints come from, given labelled samples. `_kernels/miners.py` has the rest."""

import abc
from collections.abc import Callable

from .._base.component import Component, Field
from .._base.options import Options
from .._kernels import miners, mining, state
from .base import UpdateRule


class Miner(Component, abc.ABC):
    """The base of the miners."""

    SAVED = {"replays_owed": Field("meta.replays", float, low=0, high=1)}

    def __init__(self) -> None:
        self.meta = state.scalars(state.MINER)

    @abc.abstractmethod
    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        """Return the compiled half."""


class NeighborMiner(Miner):
    """Triplets of near neighbours."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        choose = mining.mine_continuous if continuous else mining.mine_classes
        return miners.neighbor_miner(rule.mined_round(options), choose)


class RandomPairMiner(Miner):
    """Pairs of the new sample and any stored one."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        return miners.random_pair_miner(rule.given_round)


MINERS: dict[str, Callable[[], Miner]] = {"neighbors": NeighborMiner, "random": RandomPairMiner}
