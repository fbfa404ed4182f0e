"""Where constraints come from, given labelled samples."""

import abc
import math
from collections.abc import Callable

from ... import _tuning as tuning
from ..._base.component import Component, scalar
from ..._base.options import Options
from ..._kernels.state import LOW_RANK
from ..base import UpdateRule
from . import miners, pulls


class Miner(Component, abc.ABC):
    """The base of the miners."""

    replays = scalar(0.0, low=0, high=1)  # that are owed
    mined_rate = scalar(0.0, saved=False)
    diagonal_rate = scalar(0.0, saved=False)
    mined_ratio = scalar(0.0, saved=False)

    def set_rates(self, options: Options, factor: float, width: int) -> None:
        """Take the step sizes from the options."""
        geometry = options.geometry
        rate, self.diagonal_rate = tuning.MINED_RATE[geometry] * factor, options.diagonal_rate
        if geometry == LOW_RANK:  # a step moves one direction, which counts for less among many
            boost = math.sqrt(width / tuning.LOW_RANK_WIDTH)
            rate *= min(max(boost, tuning.LOW_RANK_LEAST), tuning.LOW_RANK_MOST)
            self.diagonal_rate = 0.0
        self.mined_rate = options.rate * (rate if options.adaptive else 1.0)
        self.diagonal_rate *= options.learning_rate
        self.mined_ratio = tuning.MINED_RATIO[geometry] if options.adaptive else 1.0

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
