"""The one step for triplets, pages and pairs. docs/algorithms.md has its formulas.

An anchor has some candidates, of which some are good. The metric would choose among them by a
softmax of their log distances, and each distance moves to make the good ones likelier.
"""

import math

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Component, part, scalar, scratch
from ..._change.cusum import ChangeTest
from ..._input.columns import Layout
from ..._kernels.linalg import TINY
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import CHOICE, DISSIMILAR, SIMILAR, State
from ..steps import Constraint
from .agreement import Agreement
from .goals import Goals
from .queries import Queries
from .reservoir import Reservoir


class Feedback(Component):
    """What given feedback has left behind, and the candidates at hand."""

    rounds = scalar(0)  # since the start, or since preferences changed
    log_volume = scalar(0.0)  # the metric's log determinant, relative to the prior's
    pull_owed = scalar(0.0, low=0)
    agreement: Agreement = part()
    change_test: ChangeTest = part()
    reservoir: Reservoir = part()
    queries: Queries = part()
    goals: Goals = part()
    count = scalar(0, saved=False)  # of the candidates
    is_good = scratch(bool, "candidates")
    distances = scratch(float, "candidates")
    prior_distances = scratch(float, "candidates")
    term_distances = scratch(float, "2 candidates")  # their part of each of those two
    term_slope = scalar(0.0, saved=False)  # of the likelihood, in the logarithm of their weight
    shrinkage = scratch(float, "candidates")  # of the logarithm of each distance
    anchor = scratch(float, "d")

    def __init__(self) -> None:
        super().__init__()
        self.agreement, self.change_test = Agreement(), ChangeTest()
        self.reservoir, self.queries, self.goals = Reservoir(), Queries(), Goals()

    def reshape(self, layout: Layout) -> None:
        """Follow a change of columns."""
        self.reservoir.rows = layout.rows(self.reservoir.rows)
        self.queries.mean = layout.values(self.queries.mean, np.nan)

    def take_pull(self) -> float:
        """Return the share of the way to the prior that is owed, and count it as paid."""
        share, self.pull_owed = -math.expm1(-self.pull_owed), 0.0
        return share


@inline
def step_size(state: State) -> float:
    """Return the step size, which the adaptive solver lowers with time, down to a floor."""
    slowing = 1 / math.sqrt(1 + min(state.feedback.rounds, tuning.SETTLED_STEP) / tuning.STEP_DECAY)
    return state.steps.rate * (tuning.STEP_SIZE * slowing if state.steps.adaptive else 1.0)


@inline
def pose_choice(state: State, weight: float) -> Constraint:
    """Work out by how much each candidate's distance should shrink."""
    feedback, count, rate = state.feedback, state.feedback.count, step_size(state)
    distances, shrinkage = feedback.distances, feedback.shrinkage
    softening = mass = good = 0.0
    for k in range(count):
        softening += tuning.SOFTENING * distances[k] / count
        good += feedback.is_good[k]
    softening, feedback.term_slope = softening + TINY, 0.0
    for k in range(count):
        shrinkage[k] = (softening / (distances[k] + softening)) ** tuning.SHARPNESS
        mass += shrinkage[k]
    for k in range(count):
        wanted, soft = feedback.is_good[k] / math.sqrt(good), distances[k] + softening
        surprise = wanted - shrinkage[k] / mass * math.sqrt(good)
        feedback.term_slope -= surprise * feedback.term_distances[0, k] / soft
        in_columns = max(distances[k] - feedback.term_distances[0, k], 0.0) / soft
        step = weight * rate * (surprise + tuning.COHESION * wanted) * in_columns
        shrinkage[k] = max(-1.0, min(step, 1.0))
        feedback.pull_owed += tuning.PULL * abs(shrinkage[k]) / max(len(state.steps.growth), 1)
    return Constraint(CHOICE, 0.0, weight, rate, 1.0, 0.0)


@inline
def as_pair(shrinkage: float, distance: float, rate: float) -> Constraint:
    """Return the pair whose LogDet step multiplies a distance by exp(-shrinkage).

    Its goal lies a factor of 2 beyond that. This is what puts the step under the regret bound.
    """
    rho, beyond = math.exp(-shrinkage), 0.5 if shrinkage > 0 else 2.0
    goal, reach = beyond * rho * distance, (1 - beyond) * (rho * distance) ** 2
    weight = (1 - rho) / (rate * reach) if abs(reach) > TINY else 0.0
    kind = SIMILAR if shrinkage > 0 else DISSIMILAR
    return Constraint(kind, goal, weight, rate, 1.0, max(goal, distance))
