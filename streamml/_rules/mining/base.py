"""Where constraints come from, given labelled samples."""

import abc
from collections.abc import Callable

from ..._base.component import Component, scalar
from ..._base.options import Options
from ..base import UpdateRule
from . import miners, pulls


class Miner(Component, abc.ABC):
    """The base of the miners."""

    replays = scalar(0.0, low=0, high=1)  # that are owed

    @abc.abstractmethod
    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        """Return the compiled half."""


class NeighborMiner(Miner):
    """Triplets of near neighbours."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        choose = pulls.mine_continuous if continuous else pulls.mine_classes
        return miners.neighbor_miner(rule.mined_round(options), choose)


class RandomPairMiner(Miner):
    """Pairs of the new sample and any stored one."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Miner:
        return miners.random_pair_miner(rule.given_round)


MINERS: dict[str, Callable[[], Miner]] = {"neighbors": NeighborMiner, "random": RandomPairMiner}
