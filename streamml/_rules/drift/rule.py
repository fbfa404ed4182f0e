"""Online DRIFT: a buffer of constraints, and the periodic work on it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ... import _tuning as tuning
from ..._base.component import Field, Sizes, require
from ..._base.options import Options
from ..._input.columns import Layout
from ..._kernels import drift as kernels
from ..._kernels import state
from ..._kernels.random import integers
from ..._kernels.state import DIAGONAL, MINED, TRIPLET, Floats
from ..._metric import geometry as _geometry
from ..._metric.mahalanobis import MahalanobisMetric
from ..._metric.scaler import rows_field
from ..base import Context, UpdateRule
from .gaussians import Gaussians, collapse_threshold, project, stochastic_step
from .options import DRIFTOptions, noise_by_column


def _median_distance(entries: Any, near: Floats) -> float:
    """Return the median distance from an anchor to its positive, or 0 if there is none."""
    ordered = np.sort(near[(entries["instance"] >= 0) & (near > 1e-200)])
    return float(ordered[len(ordered) // 2]) if len(ordered) else 0.0


def _disturbance(options: DRIFTOptions, entries: Any) -> float:
    """Return the option, or else the default for the kind of constraints in the buffer."""
    if options.disturbance is not None:
        return float(options.disturbance)
    if not options.adaptive:
        return tuning.PLAIN_DISTURBANCE
    is_mining = 2 * np.count_nonzero(entries["kind"] == MINED) > len(entries)
    return tuning.MINED_DISTURBANCE if is_mining else tuning.GIVEN_DISTURBANCE


class DRIFTRule(UpdateRule):
    """Holds the arrays of `state.Buffer`."""

    OPTIONS, GOAL_RATES, MERGES_INVERSES = DRIFTOptions, tuning.DRIFT_GOAL_RATES, False
    GIVEN_FACTOR, MINED_FACTOR = tuning.DRIFT_GIVEN_FACTOR, tuning.DRIFT_MINED_FACTOR
    SAVED = {
        "count": Field("meta.count", int),
        "next_slot": Field("meta.head", int),
        "constraints_seen": Field("meta.seen", int),
        "inert_seen": Field("meta.inert", int),
        "instances_seen": Field("meta.instances", int),
        "since_refresh": Field("meta.pending", int),
        "variance": Field("meta.variance", float, low=0),
        "kl_weight": Field("meta.kl_weight", float, low=1e-12),
        "distance_unit": Field("meta.unit", float, low=1e-300),
        "deviations": Field("deviations", float, "d", low=0),
        "are_relative": Field("entries.relative", int, "buffered", high=1),
        "kinds": Field("entries.kind", int, "buffered", high=state.MINED),
        "instances": Field("entries.instance", int, "buffered", low=-1),
        "margins": Field("entries.margin", float, "buffered"),
        "weights": Field("entries.weight", float, "buffered", low=0),
        "ratios": Field("entries.ratio", float, "buffered", low=0),
        "rates": Field("entries.rate", float, "buffered", low=0),
        "distance_units": Field("entries.unit", float, "buffered", low=0),
        "alphas": Field("entries.alpha", float, "buffered", low=0),
        "dual_sums": Field("entries.dual_sum", float, "buffered", low=0),
        "differences": Field("differences", float, "buffered 2 d"),
        "positives": rows_field("points", "buffered d"),
        "eigenvalues": Field("spectrum", float, "eigenvalues", low=0),
        "eigenvectors": Field("basis", float, "eigenvectors d"),
        "gradient_mass": Field("gradient_mass", float, low=0),
        "has_warned": Field("warned", bool),
    }
    EDITED = ("meta", "entries", "basis", "spectrum", "deviations")
    given_round = staticmethod(kernels.given_round)

    def __init__(self, options: DRIFTOptions) -> None:
        size = options.buffer_size
        self.meta = state.scalars(state.BUFFER, kl_weight=1.0, unit=1.0)
        self.entries = np.zeros(size, state.ENTRY)
        self.differences, self.points = np.zeros((size, 2, 0)), np.zeros((size, 0))
        self.basis, self.spectrum = np.zeros((0, 0)), np.zeros(0)
        self.deviations = np.zeros(0)
        self.gradient_mass = 0.0
        self.warned = False
        self._is_diagonal = options.geometry == DIAGONAL

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        size, rank = len(self.entries), min(sizes["r"], sizes["d"])
        sizes.update(buffered=size, eigenvalues=rank, eigenvectors=0 if self._is_diagonal else rank)
        super().restore(saved, sizes)
        head = self.meta["head"][0]
        is_next = head < size if len(self) == size else head == len(self) < size
        require(is_next, "the buffer's next slot and its count disagree")

    def mined_round(self, options: Options) -> Callable[..., int]:
        return kernels.mined_round

    def view(self, options: DRIFTOptions) -> state.Buffer:
        self.meta["refresh_every"], self.meta["loss_weight"] = (
            options.refresh_every,
            options.loss_weight,
        )
        return state.Buffer(*(getattr(self, name) for name in state.Buffer._fields))

    def rebuild(self, context: Context) -> None:
        if context.metric.width:
            self._rebase(context)

    def upkeep(self, due: int, context: Context) -> None:
        if not context.metric.width:  # there are only terms, which have their own steps
            self.meta["pending"] = 0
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
        return int(self.meta["seen"][0] + self.meta["inert"][0])

    def instances(self, context: Context) -> list[tuple[Floats, float, Floats]]:
        """Return each buffered positive in order of arrival, its dual sum, and its covariance."""
        rule = self
        if self.meta["pending"][0] and not context.options.adaptive:  # some have had no alpha-step
            rule = self.copy()
            rule._refresh(context._replace(warn=lambda _: None))  # noqa: SLF001
        ids, slots = np.unique(rule.entries["instance"][: len(rule)], return_index=True)
        slots, scale = slots[ids >= 0], rule.deviations / context.scaler.inverse_scale
        return [
            (
                rule.points[slot],
                dual_sum,
                rule.gaussians.covariance(dual_sum) * scale * scale[:, None],
            )
            for slot, dual_sum in zip(slots, rule.entries["dual_sum"][slots].tolist(), strict=True)
        ]

    def __len__(self) -> int:
        return int(self.meta["count"][0])

    @property
    def gaussians(self) -> Gaussians:
        """The Gaussians as of the last refresh."""
        meta = self.meta[0]
        return Gaussians(
            self.spectrum, self.basis, float(meta["variance"]), float(meta["kl_weight"])
        )

    def reshape(self, layout: Layout, metric: MahalanobisMetric) -> None:
        self.differences, self.points = layout.values(self.differences, 0), layout.rows(self.points)
        size = min(metric.size, metric.width)
        self.spectrum, self.deviations = np.zeros(size), np.ones(metric.width)
        self.basis = np.zeros((0 if self._is_diagonal else size, metric.width))

    def drop_constraints(self) -> None:
        self.differences, self.points = np.zeros_like(self.differences), np.zeros_like(self.points)
        self.meta["count"] = self.meta["head"] = 0

    def _rebase(self, context: Context) -> Floats:
        """Freeze the matrix's eigenvectors and set the prior Gaussian; return each slack.

        The adaptive solver measures distances in units of the median distance to a positive, so
        that its options mean the same whatever the scale of the data and of the matrix.
        """
        options, scale, metric = context.options, context.scaler.inverse_scale, context.metric
        entries, z = self.entries[: len(self)], self.differences[: len(self)] * scale
        if options.noise is None:
            spectrum, self.basis[:] = _geometry.spectrum(metric.geometry, metric.factor)
            if not self._is_diagonal:
                flat = z.reshape(2 * len(z), z.shape[2])
                z = (flat @ self.basis.T).reshape(len(z), 2, len(spectrum))
            near, far = (z * z @ spectrum).T
        else:
            self.deviations[:] = noise_by_column(options.noise, context.columns) * scale
            disturbed = metric.factor * self.deviations
            spectrum, self.basis[:] = _geometry.spectrum(metric.geometry, disturbed)
            near, far = metric.lengths(z).T ** 2
        median = _median_distance(entries, near) if options.adaptive else 1.0
        unit, variance, triplets = median or 1.0, 1.0, entries["kind"] >= TRIPLET
        if options.noise is None:
            variance = _disturbance(options, entries)
            if options.adaptive:
                variance *= median / spectrum.sum() if median else 0.0
            if triplets.any() and variance > 0:
                ratios = np.sqrt(entries["ratio"][triplets, None])
                variance = self._guard(z[triplets, 0], z[triplets, 1] * ratios, variance, context)
        self.spectrum[:], self.meta["unit"] = spectrum / unit, unit
        self.meta["variance"], self.meta["kl_weight"] = variance, options.kl_price
        return np.asarray((far - near - entries["margin"]) / unit)

    def _guard(self, p: Floats, q: Floats, variance: float, context: Context) -> float:
        """Keep the variance under half of that at which the matrix would collapse to zero."""
        gaps = np.einsum("ij,ij->j", q, q) - np.einsum("ij,ij->j", p, p)
        threshold = float(gaps.max()) / len(p)
        if not self._is_diagonal and variance > threshold / 2:  # no diagonal entry is more than it
            threshold = collapse_threshold((q.T @ q - p.T @ p) / len(p))
        if variance >= threshold and len(p) >= 50 and not (context.options.adaptive or self.warned):
            self.warned = True
            context.warn(
                f"disturbance={variance:g} would collapse the matrix to zero, as any value from "
                f"{threshold:.3g} up does on these triplets; half of that limit is used instead"
            )
        return max(min(variance, threshold / 2), 0.0)

    def _refresh(self, context: Context) -> None:
        """Run the exact alpha-step over the buffer."""
        slack = self._rebase(context)
        entries = self.entries[: len(self)]
        has_positive = np.flatnonzero(entries["instance"] >= 0)
        instances = entries["instance"][has_positive]
        limits = context.options.loss_weight * entries["weight"][has_positive]
        alpha = self.gaussians.alphas(instances, slack[has_positive], limits)
        groups = np.sort(instances).searchsorted(instances)
        entries["alpha"][has_positive] = alpha
        entries["dual_sum"][has_positive] = np.bincount(groups, alpha)[groups]
        self.meta["pending"] = 0

    def _projected_step(self, context: Context) -> None:
        """Take the paper's stochastic step, on the newest constraint and some drawn ones."""
        options, scaler, metric, random = context[:4]
        newest = (int(self.meta["head"][0]) - 1) % len(self.entries)
        picks = np.r_[newest, integers(random, len(self), tuning.PLAIN_DRAWS - 1)]
        entries, z = self.entries[picks], self.differences[picks] * scaler.inverse_scale
        noise = self.gaussians.sample(entries["dual_sum"].copy(), random)
        noise *= self.deviations
        p, q = z[:, 0] - noise * (entries["instance"] >= 0)[:, None], z[:, 1]
        # One wild row would otherwise freeze the step size for thousands of steps.
        lengths = np.maximum((p * p).sum(axis=1), (q * q).sum(axis=1))
        cap = tuning.LONGEST_DRAW * metric.meta["typical"][0]
        weights = entries["weight"] * cap / np.maximum(lengths, cap)
        matrix, strength = metric.factor.T @ metric.factor, options.loss_weight * len(self.entries)
        mass = tuning.GRADIENT_MEMORY * self.gradient_mass
        stepped, self.gradient_mass = stochastic_step(
            matrix, p, q, entries["margin"], weights, strength, strength / 2, mass
        )
        values, vectors = project(matrix + options.learning_rate * (stepped - matrix))
        if values.sum() > 0:  # else the step would collapse the matrix, and is not taken
            metric.set_factor(_geometry.compose(np.sqrt(values), vectors))
