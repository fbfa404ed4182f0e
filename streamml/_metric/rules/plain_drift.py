"""DRIFT's stochastic solver, as Ye et al. (2017) give it. It minimises

    |M|²/(2·λ₂·T) + mean over triplets of E[1 + d(p - ε) - d(q)]₊,    ε ~ N(0, Σ_j),

by projected gradient steps on drawn triplets and disturbances, with an α-step now and then.
A projection is cubic in the features, so each step is left to NumPy.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._base.component import scalar
from ..._base.tuned import Tuned
from ..._kernels.numba_ext.jit import inline
from ..._kernels.random import integers
from ..._kernels.state import PROJECT, TRIPLET, Floats
from .. import geometry
from ..feedback.candidates import Answer
from ..state import Learning
from ..steps import Constraint
from .base import Surroundings
from .buffer import DRIFT, Sides, Target, as_triplet, count_round, gaussians_of, remember
from .goal import plain_goal
from .mining import Triplet, plain_triplet, plain_weight

PLAIN_DISTURBANCE: Tuned[float] = 0.1  # λ, in standardised units
PLAIN_KL_WEIGHT: Tuned[float] = 0.01  # λ₁
PLAIN_DRAWS: Tuned[int] = 16  # triplets in a step
GRADIENT_MEMORY: Tuned[float] = 0.999  # so that the step size does not fall for ever
LONGEST_DRAW: Tuned[int] = 100  # in typical distances; a guard against a wild row


class Draws(NamedTuple):
    """Some triplets, whose targets are disturbed."""

    p: Floats
    q: Floats
    margins: Floats | float
    weights: Floats | float


def project(matrix: Floats) -> tuple[Floats, Floats]:
    """Return the eigenvalues and eigenvectors of the nearest positive semidefinite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.maximum(values, 0), vectors


def stochastic_step(
    matrix: Floats, draws: Draws, strength: float, most: float, gradient_mass: float
) -> tuple[Floats, float]:
    """Take a gradient step on |M|²/(2·strength) + the mean hinge.

    The paper gives no step size. This one is AdaGrad's, from the squared gradient norms so far, and
    at most `most`. Return the matrix before its projection, and the new sum of those norms.
    """
    p, q, margins, weights = draws
    near = np.einsum("ij,ij->i", p @ matrix, p)
    far = np.einsum("ij,ij->i", q @ matrix, q)
    is_violated = near - far + margins > 0
    shares = (weights * is_violated / len(p))[:, None]
    gradient = matrix / strength + (shares * p).T @ p - (shares * q).T @ q
    gradient_mass += float(np.sum(gradient**2))
    size = min(most, 0.5 * np.sqrt(len(matrix) / max(gradient_mass, 1e-300)))
    return matrix - size * gradient, gradient_mass


@inline
def _given_round(
    state: Learning, drift: DRIFT, answer: Answer, anchor: Floats, shown: Floats
) -> int:
    if answer.kind != TRIPLET:
        triplet, sides = as_triplet(state, plain_goal(state, answer), answer.weight)
        remember(state, drift, triplet, shown[0], sides)
    elif not answer.is_inert:
        triplet = Constraint(TRIPLET, 1.0, answer.weight, state.steps.rate, 1.0, 0.0)
        remember(state, drift, triplet, shown[0], Sides(0, 1))
    return count_round(drift) | PROJECT


@inline
def _mined_round(state: Learning, drift: DRIFT, chosen: Triplet, rows: Floats) -> int:
    target = rows[state.neighborhood.slots[chosen.positive]]
    remember(state, drift, plain_triplet(state, chosen, rows), target, Sides(0, 1))
    return count_round(drift) | PROJECT


class PlainDRIFT(DRIFT):
    """The paper's solver. A round only buffers its constraint, and asks Python for a step."""

    TAKES_PAGES = False
    given_round = staticmethod(_given_round)
    mining_weight = staticmethod(plain_weight)
    mined_round = staticmethod(_mined_round)

    gradient_mass = scalar(0.0, low=0)
    has_warned = scalar(False)

    def _unit(self, to_targets: Floats) -> float:
        return 1.0

    def _prior_variance(self, unit: float, trace: float) -> float:
        given = self.options.disturbance
        return PLAIN_DISTURBANCE if given is None else float(given)

    def _usual_kl_weight(self) -> float:
        return PLAIN_KL_WEIGHT

    def _note_collapse(self, variance: float, threshold: float, around: Surroundings) -> None:
        if not self.has_warned:
            self.has_warned = True
            around.warn(
                f"disturbance={variance:g} would collapse the matrix to zero, as any value from "
                f"{threshold:.3g} up does on these triplets; half of that limit is used instead"
            )

    def targets(self, around: Surroundings) -> Iterator[Target]:
        """The latest constraints have had no α-step, so a copy takes one first."""
        if not self.since_refresh:
            return super().targets(around)
        twin = self.copy()
        twin.has_warned = True
        twin.alpha_step(around)
        return twin.targets(around)

    def _draw(self, around: Surroundings) -> Draws:
        """Draw the newest constraint and some others, and a disturbance for each target."""
        newest = (self.next_slot - 1) % len(self.kinds)
        slots = np.r_[newest, integers(around.random, self.count, PLAIN_DRAWS - 1)]
        z = self.differences[slots] * around.scaler.inverse_scale
        noise = gaussians_of(self).sample(self.dual_sums[slots], around.random) * self.deviations
        has_target = self.instances[slots] >= 0
        p = z[:, 0] - noise * has_target[:, None]
        q = z[:, 1]

        # One wild row would otherwise freeze the step size for thousands of steps.
        lengths = np.maximum((p * p).sum(axis=1), (q * q).sum(axis=1))
        cap = LONGEST_DRAW * around.metric.typical
        weights = self.weights[slots] * cap / np.maximum(lengths, cap)
        return Draws(p, q, self.margins[slots], weights)

    def _step(self, due: int, around: Surroundings) -> None:
        if not (due & PROJECT and self.count):
            return
        metric = around.metric
        matrix = metric.factor.T @ metric.factor
        strength = self.loss_weight * len(self.kinds)
        mass = GRADIENT_MEMORY * self.gradient_mass
        stepped, self.gradient_mass = stochastic_step(
            matrix, self._draw(around), strength, strength / 2, mass
        )
        values, vectors = project(matrix + self.options.learning_rate * (stepped - matrix))
        if values.sum() > 0:  # else the step would collapse the matrix, and is not taken
            metric.set_factor(geometry.compose(np.sqrt(values), vectors))
