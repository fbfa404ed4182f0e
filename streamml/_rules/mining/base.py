"""Where constraints come from, given labelled samples."""

import abc
import math
from collections.abc import Callable

from ... import _tuning as tuning
from ..._base.component import Component, scalar, scratch
from ..._base.options import Options
from ..._kernels.state import LOW_RANK
from ..base import UpdateRule
from . import miners, pulls


class Miner(Component, abc.ABC):
    """The base of the miners."""

    rate = scalar(0.0, saved=False)
    diagonal_rate = scalar(0.0, saved=False)
    count = scalar(0, saved=False)  # of the neighbours that the last pass pulled on
    mined = scratch(int, "mined")
    pulls = scratch(float, "mined")
    masked = scratch(float, "slots")
    offset = scratch(float, "r")

    def set_rates(self, options: Options, factor: float, width: int) -> None:
        """Take the step sizes from the options, and a rule's `factor` on them."""
        rate = tuning.MINED_RATE
        self.diagonal_rate = options.learning_rate * options.diagonal_rate
        if options.geometry == LOW_RANK:  # a step moves one direction of many
            rate, self.diagonal_rate = rate * math.sqrt(width), 0.0
        self.rate = options.rate * (rate * factor if options.adaptive else 1.0)

    @abc.abstractmethod
    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Mine:
        """Return the compiled half."""


class NeighborMiner(Miner):
    """Triplets of near neighbours."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Mine:
        choose = pulls.mine_continuous if continuous else pulls.mine_classes
        return miners.neighbor_miner(rule.mined_round(options), choose)


class RandomPairMiner(Miner):
    """Pairs of the new sample and any stored one."""

    def compiled(self, rule: UpdateRule, options: Options, continuous: bool) -> miners.Mine:
        return miners.random_pair_miner(rule.given_round)


MINERS: dict[str, Callable[[], Miner]] = {"neighbors": NeighborMiner, "random": RandomPairMiner}
