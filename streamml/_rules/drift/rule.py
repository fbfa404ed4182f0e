"""Online DRIFT: a buffer of constraints, and the periodic work on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Sizes, part, require, scalar
from ..._base.options import Options
from ..._input.columns import Layout
from ..._kernels import state
from ..._kernels.random import integers
from ..._kernels.state import DIAGONAL, MINED, TRIPLET, Floats, Ints
from ..._metric import geometry as _geometry
from ..._metric.mahalanobis import MahalanobisMetric
from ..base import Context, UpdateRule
from . import rounds
from .buffer import Buffer
from .gaussians import Gaussians, collapse_threshold, project, stochastic_step
from .options import DRIFTOptions, noise_by_column


def _median_distance(buffer: Buffer, near: Floats) -> float:
    """Return the median distance from an anchor to its positive, or 0 if there is none."""
    ordered = np.sort(near[(buffer.instances[: len(near)] >= 0) & (near > 1e-200)])
    return float(ordered[len(ordered) // 2]) if len(ordered) else 0.0


def _disturbance(options: DRIFTOptions, kinds: Ints) -> float:
    """Return the option, or else the default for the kind of constraints in the buffer."""
    if options.disturbance is not None:
        return float(options.disturbance)
    if not options.adaptive:
        return tuning.PLAIN_DISTURBANCE
    is_mining = 2 * np.count_nonzero(kinds == MINED) > len(kinds)
    return tuning.MINED_DISTURBANCE if is_mining else tuning.GIVEN_DISTURBANCE


class DRIFTRule(UpdateRule):
    """Steps on buffered constraints, and renews their Gaussians."""

    OPTIONS, MERGES_INVERSES, MINED_FACTOR = DRIFTOptions, False, tuning.DRIFT_MINED_FACTOR
    SUITS_ADDITIVE = False  # which learns from undisturbed rows, and so is brittle under noise
    buffer: Buffer = part()
    gradient_mass = scalar(0.0, low=0)  # the plain solver's
    has_warned = scalar(False)
    given_round = staticmethod(rounds.given_round)

    def __init__(self, options: DRIFTOptions) -> None:
        super().__init__(options)
        self.buffer = Buffer(buffered=options.buffer_size)
        self._is_diagonal = options.geometry == DIAGONAL

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        size, rank = len(self.buffer.kinds), min(sizes["r"], sizes["d"])
        sizes.update(buffered=size, eigenvalues=rank, eigenvectors=0 if self._is_diagonal else rank)
        super().restore(saved, sizes)
        head = self.buffer.next_slot
        is_next = head < size if len(self) == size else head == len(self) < size
        require(is_next, "the buffer's next slot and its count disagree")

    def mined_round(self, options: Options) -> Callable[..., int]:
        return rounds.mined_round

    def compiled_state(self, options: DRIFTOptions) -> Buffer:
        self.buffer.refresh_every = options.refresh_every
        self.buffer.loss_weight = options.loss_weight
        return self.buffer

    def rebuild(self, context: Context) -> None:
        if context.metric.width:
            self._rebase(context)

    def upkeep(self, due: int, context: Context) -> None:
        if not context.metric.width:  # there are only terms, which have their own steps
            self.buffer.since_refresh = 0
            return
        is_early = context.scaler.rows_seen < context.options.refresh_every
        if due & state.RESCALE and is_early:
            self._rebase(context)  # so that there is noise before the first refresh
        if due & state.PROJECT and len(self):
            self._projected_step(context)
        if due & state.REFRESH:
            self._refresh(context)

    @property
    def n_constraints(self) -> int:
        return self.buffer.constraints_seen

    def instances(self, context: Context) -> list[tuple[Floats, float, Floats]]:
        """Return each buffered positive in order of arrival, its dual sum, and its covariance."""
        rule = self
        if (
            self.buffer.since_refresh and not context.options.adaptive
        ):  # some have had no alpha-step
            rule = self.copy()
            rule._refresh(context._replace(warn=lambda _: None))  # noqa: SLF001
        ids, slots = np.unique(rule.buffer.instances[: len(rule)], return_index=True)
        slots, scale = slots[ids >= 0], rule.buffer.deviations / context.scaler.inverse_scale
        return [
            (
                rule.buffer.positives[slot],
                dual_sum,
                rule.gaussians.covariance(dual_sum) * scale * scale[:, None],
            )
            for slot, dual_sum in zip(slots, rule.buffer.dual_sums[slots].tolist(), strict=True)
        ]

    def __len__(self) -> int:
        return self.buffer.count

    @property
    def gaussians(self) -> Gaussians:
        """The Gaussians as of the last refresh."""
        buffer = self.buffer
        return Gaussians(buffer.eigenvalues, buffer.eigenvectors, buffer.variance, buffer.kl_weight)

    def reshape(self, layout: Layout, metric: MahalanobisMetric) -> None:
        buffer = self.buffer
        buffer.differences = layout.values(buffer.differences, 0)
        buffer.positives = layout.rows(buffer.positives)
        size = min(metric.size, metric.width)
        buffer.eigenvalues, buffer.deviations = np.zeros(size), np.ones(metric.width)
        buffer.eigenvectors = np.zeros((0 if self._is_diagonal else size, metric.width))

    def drop_constraints(self) -> None:
        buffer = self.buffer
        if not buffer.count:
            return
        buffer.differences = np.zeros_like(buffer.differences)
        buffer.positives = np.zeros_like(buffer.positives)
        buffer.count = buffer.next_slot = 0

    def _rebase(self, context: Context) -> Floats:
        """Freeze the matrix's eigenvectors and set the prior Gaussian; return each slack.

        The adaptive solver measures distances in units of the median distance to a positive, so
        that its options mean the same whatever the scale of the data and of the matrix.
        """
        buffer = self.buffer
        options, scale, metric = context.options, context.scaler.inverse_scale, context.metric
        kinds, z = buffer.kinds[: len(self)], buffer.differences[: len(self)] * scale
        if options.noise is None:
            spectrum, buffer.eigenvectors[:] = _geometry.spectrum(metric.geometry, metric.factor)
            if not self._is_diagonal:
                flat = z.reshape(2 * len(z), z.shape[2])
                z = (flat @ buffer.eigenvectors.T).reshape(len(z), 2, len(spectrum))
            near, far = (z * z @ spectrum).T
        else:
            buffer.deviations[:] = noise_by_column(options.noise, context.columns) * scale
            disturbed = metric.factor * buffer.deviations
            spectrum, buffer.eigenvectors[:] = _geometry.spectrum(metric.geometry, disturbed)
            near, far = metric.lengths(z).T ** 2
        median = _median_distance(buffer, near) if options.adaptive else 1.0
        unit, variance, triplets = median or 1.0, 1.0, kinds >= TRIPLET
        if options.noise is None:
            variance = _disturbance(options, kinds)
            if options.adaptive:
                variance *= median / spectrum.sum() if median else 0.0
            if triplets.any() and variance > 0:
                ratios = np.sqrt(buffer.ratios[: len(self)][triplets, None])
                variance = self._guard(z[triplets, 0], z[triplets, 1] * ratios, variance, context)
        buffer.eigenvalues[:], buffer.distance_unit = spectrum / unit, unit
        buffer.variance, buffer.kl_weight = variance, options.kl_price
        return np.asarray((far - near - buffer.margins[: len(self)]) / unit)

    def _guard(self, p: Floats, q: Floats, variance: float, context: Context) -> float:
        """Keep the variance under half of that at which the matrix would collapse to zero."""
        gaps = np.einsum("ij,ij->j", q, q) - np.einsum("ij,ij->j", p, p)
        threshold = float(gaps.max()) / len(p)
        if not self._is_diagonal and variance > threshold / 2:  # no diagonal entry is more than it
            threshold = collapse_threshold((q.T @ q - p.T @ p) / len(p))
        if (
            variance >= threshold
            and len(p) >= 50
            and not (context.options.adaptive or self.has_warned)
        ):
            self.has_warned = True
            context.warn(
                f"disturbance={variance:g} would collapse the matrix to zero, as any value from "
                f"{threshold:.3g} up does on these triplets; half of that limit is used instead"
            )
        return max(min(variance, threshold / 2), 0.0)

    def _refresh(self, context: Context) -> None:
        """Run the exact alpha-step over the buffer."""
        buffer = self.buffer
        slack = self._rebase(context)
        has_positive = np.flatnonzero(buffer.instances[: len(self)] >= 0)
        instances = buffer.instances[has_positive]
        limits = context.options.loss_weight * buffer.weights[has_positive]
        alpha = self.gaussians.alphas(instances, slack[has_positive], limits)
        groups = np.sort(instances).searchsorted(instances)
        buffer.alphas[has_positive] = alpha
        buffer.dual_sums[has_positive] = np.bincount(groups, alpha)[groups]
        buffer.since_refresh = 0

    def _projected_step(self, context: Context) -> None:
        """Take the paper's stochastic step, on the newest constraint and some drawn ones."""
        buffer = self.buffer
        options, scaler, metric, random = context[:4]
        newest = (buffer.next_slot - 1) % options.buffer_size
        picks = np.r_[newest, integers(random, len(self), tuning.PLAIN_DRAWS - 1)]
        z = buffer.differences[picks] * scaler.inverse_scale
        noise = self.gaussians.sample(buffer.dual_sums[picks], random)
        noise *= buffer.deviations
        p, q = z[:, 0] - noise * (buffer.instances[picks] >= 0)[:, None], z[:, 1]
        # One wild row would otherwise freeze the step size for thousands of steps.
        lengths = np.maximum((p * p).sum(axis=1), (q * q).sum(axis=1))
        cap = tuning.LONGEST_DRAW * metric.typical
        weights = buffer.weights[picks] * cap / np.maximum(lengths, cap)
        matrix = metric.factor.T @ metric.factor
        strength = options.loss_weight * options.buffer_size
        mass = tuning.GRADIENT_MEMORY * self.gradient_mass
        stepped, self.gradient_mass = stochastic_step(
            matrix, p, q, buffer.margins[picks], weights, strength, strength / 2, mass
        )
        values, vectors = project(matrix + options.learning_rate * (stepped - matrix))
        if values.sum() > 0:  # else the step would collapse the matrix, and is not taken
            metric.set_factor(_geometry.compose(np.sqrt(values), vectors))
