"""What DRIFT's two online solvers share: recent constraints, and the periodic α-step on them.

The paper has all the triplets at hand. A stream has only the latest, so those define the objective.
The matrix's eigenvectors are frozen between two α-steps, which makes a draw quadratic in the
features and not cubic.
"""

import abc
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._base.checks import require
from ..._base.component import Sizes, array, rows_field, scalar
from ..._base.tuned import Tuned
from ..._kernels.linalg import copy, same_row
from ..._kernels.numba_ext.jit import inline
from ..._kernels.state import (
    DIAGONAL,
    DISSIMILAR,
    EXACT,
    FULL,
    LOW_RANK,
    MINED,
    REFRESH,
    RESCALE,
    TRIPLET,
    Floats,
)
from .. import geometry
from ..blocks import WIDE
from ..mahalanobis import MahalanobisMetric
from ..state import Learning
from ..steps import Constraint
from .base import Solver, Surroundings
from .drift_options import DRIFTOptions, noise_by_column
from .gaussians import Gaussians, collapse_threshold

# A wide matrix's eigenvectors last for this many rounds for each feature; a bound on the work.
ROUNDS_PER_EIGENVECTOR: Tuned[int] = 4


class Sides(NamedTuple):
    """Which of the differences at hand are a constraint's p and q."""

    p: int
    q: int


class Target(NamedTuple):
    """A buffered target neighbour and its Gaussian, in the user's units."""

    row: Floats
    dual_sum: float
    covariance: Floats


class DRIFT(Solver):
    """A ring of constraints. Those whose target neighbours are equal have one *instance*."""

    MERGES_INVERSES = False
    SUITS_ADDITIVE = False  # which learns from undisturbed rows, and so is brittle under noise

    count = scalar(0)
    next_slot = scalar(0)
    instances_seen = scalar(0)
    since_refresh = scalar(0)
    kinds = array(int, "buffered", high=MINED)
    instances = array(int, "buffered", low=-1)  # -1 if there is no target neighbour
    margins = array(float, "buffered")
    weights = array(float, "buffered", low=0)
    ratios = array(float, "buffered", low=0)
    rates = array(float, "buffered", low=0)
    alphas = array(float, "buffered", low=0, edited=True)
    dual_sums = array(float, "buffered", low=0, edited=True)
    differences = array(float, "buffered 2 d", fill=0)  # in the user's units
    positives = rows_field("buffered d")  # the target neighbours

    # The prior Gaussian, and the matrix at the last refresh, in units of the deviations.
    variance = scalar(0.0, low=0)
    kl_weight = scalar(1.0, low=1e-12)
    distance_unit = scalar(1.0, low=1e-300)
    deviations = array(float, "d", low=0, edited=True)
    eigenvalues = array(float, "eigenvalues", low=0, edited=True)
    eigenvectors = array(float, "eigenvectors d", edited=True)  # none, if it is diagonal

    refresh_every = scalar(0, saved=False)
    loss_weight = scalar(0.0, saved=False)

    def __init__(self, options: DRIFTOptions) -> None:
        super().__init__(options, buffered=options.buffer_size)
        self.configure(options)

    @abc.abstractmethod
    def _unit(self, to_targets: Floats) -> float:
        """Return the unit of distance, given those to the buffered targets; 0 if there is none."""

    @abc.abstractmethod
    def _prior_variance(self, unit: float, trace: float) -> float:
        """Return λ, as the options ask for it, given that unit and the matrix's trace."""

    @abc.abstractmethod
    def _usual_kl_weight(self) -> float:
        """Return λ₁, if the options do not give it."""

    def _note_collapse(self, variance: float, threshold: float, around: Surroundings) -> None:
        """Hear that λ had to be lowered."""

    def configure(self, options: DRIFTOptions) -> None:
        self.options = options
        self.refresh_every = options.refresh_every
        self.loss_weight = options.loss_weight

    @property
    def _is_diagonal(self) -> bool:
        return self.options.geometry == DIAGONAL

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        size = len(self.kinds)
        rank = min(sizes["r"], sizes["d"])
        sizes.update(buffered=size, eigenvalues=rank, eigenvectors=0 if self._is_diagonal else rank)
        super().restore(saved, sizes)
        head = self.next_slot
        is_next = head < size if self.count == size else head == self.count < size
        require(is_next, "the buffer's next slot and its count disagree")

    def rebuild(self, around: Surroundings) -> None:
        width = around.metric.width
        rank = min(around.metric.size, width)
        self.deviations = np.ones(width)
        self.eigenvalues = np.zeros(rank)
        self.eigenvectors = np.zeros((0 if self._is_diagonal else rank, width))
        if width:
            self._freeze_matrix(around)

    def upkeep(self, due: int, around: Surroundings) -> None:
        if not around.metric.width:  # there are only terms, which have their own steps
            self.since_refresh = 0
            return
        if due & RESCALE and around.scaler.rows_seen < self.refresh_every:
            # So that there is noise before the first α-step.
            self._freeze_matrix(around, self._keeps_eigenvectors(around.metric))
        self._step(due, around)
        if due & REFRESH:
            self.alpha_step(around)

    def _step(self, due: int, around: Surroundings) -> None:
        """Take any step that is left to Python."""

    def drop_constraints(self, logged_too: bool = False) -> None:
        if self.count:
            self.convert("buffered", np.zeros_like)
            self.count = self.next_slot = 0

    def alpha_step(self, around: Surroundings) -> None:
        """Solve every buffered constraint's α for the matrix as it is now."""
        slack = self._freeze_matrix(around, self._keeps_eigenvectors(around.metric))
        with_target = np.flatnonzero(self.instances[: self.count] >= 0)
        instances = self.instances[with_target]
        limits = self.loss_weight * self.weights[with_target]
        alphas = gaussians_of(self).alphas(instances, slack[with_target], limits)
        groups = np.sort(instances).searchsorted(instances)
        self.alphas[with_target] = alphas
        self.dual_sums[with_target] = np.bincount(groups, alphas)[groups]
        self.since_refresh = 0

    def targets(self, around: Surroundings) -> Iterator[Target]:
        """Yield each buffered target neighbour, in order of arrival."""
        instances, slots = np.unique(self.instances[: self.count], return_index=True)
        scale = self.deviations / around.scaler.inverse_scale
        for slot in slots[instances >= 0]:
            dual_sum = float(self.dual_sums[slot])
            covariance = gaussians_of(self).covariance(dual_sum) * scale * scale[:, None]
            yield Target(self.positives[slot], dual_sum, covariance)

    def _keeps_eigenvectors(self, metric: MahalanobisMetric) -> bool:
        """Tell whether an α-step goes by the eigenvectors that it has, to save their cubic cost."""
        if metric.geometry != FULL or metric.width < WIDE:
            return False
        period = ROUNDS_PER_EIGENVECTOR * metric.width
        return self.rounds % period >= self.since_refresh

    def _freeze_matrix(self, around: Surroundings, keeps_eigenvectors: bool = False) -> Floats:
        """Take the matrix's eigenvectors, and set the prior Gaussian. Return each slack."""
        metric = around.metric
        noise = self.options.noise
        if noise is None:
            # Noise in a column that no difference reaches would mix it into the matrix.
            self.deviations[:] = 0
            self.deviations[around.measured] = 1
        else:
            deviations = noise_by_column(noise, around.columns)
            self.deviations[:] = deviations * around.scaler.inverse_scale
        factor = metric.factor * self.deviations
        if keeps_eigenvectors and self.eigenvalues.any():
            spectrum = self.eigenvalues * (np.vdot(factor, factor) / self.eigenvalues.sum())
        else:
            spectrum, self.eigenvectors[:] = geometry.spectrum(metric.geometry, factor)

        z = self.differences[: self.count] * around.scaler.inverse_scale
        flat = z.reshape(2 * len(z), metric.width)
        near, far = geometry.squared_lengths(metric.geometry, metric.factor, flat).reshape(-1, 2).T
        unit = self._unit(near[(self.instances[: self.count] >= 0) & (near > 1e-200)])
        self.variance = 1.0
        if noise is None:
            self.variance = self._guarded(self._prior_variance(unit, spectrum.sum()), z, around)
        self.distance_unit = unit or 1.0
        self.eigenvalues[:] = spectrum / self.distance_unit
        given = self.options.kl_weight
        self.kl_weight = self._usual_kl_weight() if given is None else given
        return np.asarray((far - near - self.margins[: self.count]) / self.distance_unit)

    def _guarded(self, variance: float, z: Floats, around: Surroundings) -> float:
        """Keep λ under half of that at which the best matrix would be zero."""
        are_triplets = self.kinds[: self.count] >= TRIPLET
        if not (are_triplets.any() and variance > 0):
            return variance
        p = z[are_triplets, 0]
        q = z[are_triplets, 1] * np.sqrt(self.ratios[: self.count][are_triplets, None])
        if self.options.geometry == LOW_RANK:  # which sees only its own subspace
            p = p @ self.eigenvectors.T
            q = q @ self.eigenvectors.T

        # The threshold is the top eigenvalue of a matrix, so at least its top diagonal entry.
        gaps = np.einsum("ij,ij->j", q, q) - np.einsum("ij,ij->j", p, p)
        threshold = float(gaps.max()) / len(p)
        if not self._is_diagonal and variance > threshold / 2:
            threshold = collapse_threshold((q.T @ q - p.T @ p) / len(p))
        if variance >= threshold and len(p) >= 50:
            self._note_collapse(variance, threshold, around)
        return max(min(variance, threshold / 2), 0.0)


@inline
def gaussians_of(buffer: DRIFT) -> Gaussians:
    """Return the Gaussians as of the last α-step."""
    return Gaussians(buffer.eigenvalues, buffer.eigenvectors, buffer.variance, buffer.kl_weight)


@inline
def remember(state: Learning, buffer: DRIFT, c: Constraint, target: Floats, sides: Sides) -> int:
    """Buffer d(p) - d(q) + margin <= 0 in place of the oldest constraint, and return its slot.

    A target equal to a buffered one is the same instance, and has its dual sum. Dissimilar pairs
    and exact distances have no target neighbour.
    """
    instance = -1
    dual_sum = 0.0
    if c.kind != DISSIMILAR and c.kind != EXACT:
        for slot in range(buffer.count):
            if buffer.instances[slot] >= 0 and same_row(buffer.positives[slot], target):
                instance = buffer.instances[slot]
                dual_sum = buffer.dual_sums[slot]
                break
        if instance < 0:
            instance = buffer.instances_seen
            buffer.instances_seen += 1

    slot = buffer.next_slot
    buffer.next_slot = (slot + 1) % len(buffer.kinds)
    buffer.count = min(buffer.count + 1, len(buffer.kinds))
    buffer.since_refresh += 1

    buffer.kinds[slot] = c.kind
    buffer.margins[slot] = c.margin
    buffer.weights[slot] = c.weight
    buffer.rates[slot] = c.rate
    buffer.ratios[slot] = c.ratio
    buffer.instances[slot] = instance
    buffer.dual_sums[slot] = dual_sum
    buffer.alphas[slot] = 0.0
    copy(target, buffer.positives[slot])
    z = state.steps.differences
    inverse_scale = state.scaler.inverse_scale
    for k in range(len(inverse_scale)):
        buffer.differences[slot, 0, k] = z[sides.p, k] / inverse_scale[k]
        buffer.differences[slot, 1, k] = z[sides.q, k] / inverse_scale[k]
    return slot


@inline
def as_triplet(state: Learning, pair: Constraint, weight: float) -> tuple[Constraint, Sides]:
    """Return a pair with a goal as a triplet of which one side, the second difference, is zero."""
    goal = pair.margin
    is_too_near = pair.kind == EXACT and state.feedback.candidates.distances[0] < goal
    if pair.kind == DISSIMILAR or is_too_near:
        return Constraint(pair.kind, goal, weight, pair.rate, 1.0, 0.0), Sides(1, 0)
    return Constraint(pair.kind, -goal, weight, pair.rate, 1.0, 0.0), Sides(0, 1)


@inline
def count_round(buffer: DRIFT) -> int:
    """Count a round, and return the α-step if that is now owed."""
    buffer.rounds += 1
    return REFRESH if buffer.since_refresh >= buffer.refresh_every else 0
