"""Online DRIFT's options, and the periodic work on its buffer."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from .... import _tuning as tuning
from ...._base import checks
from ...._base.checks import require, shown
from ...._base.component import Sizes, scalar
from ...._base.options import Options
from ...._encoder import arguments
from ...._encoder.columns import Column
from ...._kernels import state as codes
from ...._kernels.random import integers
from ...._kernels.state import DIAGONAL, FULL, MINED, TRIPLET, Floats, Ints, State
from ... import geometry as _geometry
from .buffer import Buffer, gaussians_of, given_round, mined_round
from .gaussians import collapse_threshold, project, stochastic_step


@dataclasses.dataclass(frozen=True, eq=False)
class DRIFTOptions(Options):
    """The options of `OnlineDRIFT`."""

    disturbance: float | None
    kl_weight: float | None
    loss_weight: float
    refresh_every: int
    buffer_size: int
    noise: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer("refresh_every", self.refresh_every)
        checks.integer("buffer_size", self.buffer_size)
        checks.real("buffer_size", self.buffer_size, 1, 100_000)
        if self.kl_weight is not None:
            checks.real("kl_weight", self.kl_weight)
        checks.real("loss_weight", self.loss_weight)
        if self.disturbance is not None:
            checks.real("disturbance", self.disturbance, 0)
        if self.geometry != FULL and not self.adaptive:
            raise ValueError("solver='plain' projects a full matrix, so it needs rank=None")

    def idle(self) -> list[str]:
        is_replaced = self.noise is not None and self.disturbance is not None
        return super().idle() + ["disturbance does nothing beside noise"] * is_replaced

    @property
    def kl_price(self) -> float:
        """`kl_weight`, or the solver's default."""
        adaptive = tuning.ADAPTIVE_KL_WEIGHT if self.noise is None else tuning.NOISE_KL_WEIGHT
        default = adaptive if self.adaptive else tuning.PLAIN_KL_WEIGHT
        return default if self.kl_weight is None else float(self.kl_weight)

    @property
    def rate(self) -> float:
        return self.learning_rate * self.loss_weight

    @property
    def follows_first_row(self) -> bool:
        return isinstance(self.noise, list)

    def check_features(self, numeric: Sequence[Hashable]) -> None:
        if isinstance(self.noise, list) and len(numeric) != len(self.noise):
            raise ValueError(
                f"noise has {len(self.noise)} values, but the first row has {len(numeric)} numeric "
                "features; begin with a complete row, or give noise as a dict by name"
            )
        if isinstance(self.noise, dict) and self.noise and not self.noise.keys() & set(numeric):
            raise ValueError(
                f"noise is for the features {shown(list(self.noise))}, and the first row has none "
                f"of them as a number: {shown(list(numeric))}"
            )


def frozen_noise(noise: Any) -> dict[Hashable, float] | list[float] | None:
    """Check a `noise=`, and return a plain copy."""
    if noise is None:
        return None
    if hasattr(noise, "items"):
        return {
            name: arguments.non_negative(v, f"noise[{shown(name)}]") for name, v in noise.items()
        }
    if np.ndim(noise) != 1:
        raise TypeError(f"noise must be a dict by feature, or a flat array, not {shown(noise)}")
    return [arguments.non_negative(value, "each value of noise") for value in noise]


def noise_by_column(noise: Any, columns: Sequence[Column]) -> Floats:
    """Return each column's deviation. It is 0 for a category, and for an unnamed feature."""
    numeric = [column[0] for column in columns if len(column) == 1]
    by_name = noise if isinstance(noise, dict) else dict(zip(numeric, noise, strict=False))
    return np.array([by_name.get(c[0], 0.0) if len(c) == 1 else 0.0 for c in columns], float)


def _disturbance(options: DRIFTOptions, kinds: Ints) -> float:
    """Return the option, or else the default for the kind of constraints in the buffer."""
    if options.disturbance is not None:
        return float(options.disturbance)
    if not options.adaptive:
        return tuning.PLAIN_DISTURBANCE
    is_mining = 2 * np.count_nonzero(kinds == MINED) > len(kinds)
    return tuning.MINED_DISTURBANCE if is_mining else tuning.GIVEN_DISTURBANCE


class DRIFTRule(Buffer):
    """Steps on buffered constraints, and renews their Gaussians."""

    OPTIONS, MERGES_INVERSES, MINED_FACTOR = DRIFTOptions, False, tuning.DRIFT_MINED_FACTOR
    SUITS_ADDITIVE = False  # which learns from undisturbed rows, and so is brittle under noise
    gradient_mass = scalar(0.0, low=0)  # the plain solver's
    has_warned = scalar(False)
    given_round, mined_round = staticmethod(given_round), staticmethod(mined_round)

    def __init__(self, options: DRIFTOptions) -> None:
        super().__init__(buffered=options.buffer_size)
        self._is_diagonal = options.geometry == DIAGONAL

    def restore(self, saved: dict[str, Any], sizes: Sizes) -> None:
        size, rank = len(self.kinds), min(sizes["r"], sizes["d"])
        sizes.update(buffered=size, eigenvalues=rank, eigenvectors=0 if self._is_diagonal else rank)
        super().restore(saved, sizes)
        head = self.next_slot
        is_next = head < size if self.count == size else head == self.count < size
        require(is_next, "the buffer's next slot and its count disagree")

    def configure(self, options: DRIFTOptions) -> None:
        self.refresh_every, self.loss_weight = options.refresh_every, options.loss_weight

    def rebuild(self, parts: State) -> None:
        width, size = parts.metric.width, min(parts.metric.size, parts.metric.width)
        self.eigenvalues, self.deviations = np.zeros(size), np.ones(width)
        self.eigenvectors = np.zeros((0 if self._is_diagonal else size, width))
        if width:
            self._rebase(parts)

    def upkeep(self, due: int, parts: State) -> None:
        if not parts.metric.width:  # there are only terms, which have their own steps
            self.since_refresh = 0
            return
        is_early = parts.scaler.rows_seen < parts.options.refresh_every
        if due & codes.RESCALE and is_early:
            self._rebase(parts)  # so that there is noise before the first refresh
        if due & codes.PROJECT and self.count:
            self._projected_step(parts)
        if due & codes.REFRESH:
            self._refresh(parts)

    def disturbances(self, parts: State) -> Iterator[tuple[Floats, float, Floats]]:
        """Yield each buffered positive in order of arrival, its dual sum, and its covariance."""
        rule = self.copy()
        if self.since_refresh and not parts.options.adaptive:  # some have had no alpha-step
            rule.has_warned = True
            rule._refresh(parts)  # noqa: SLF001
        ids, slots = np.unique(rule.instances[: rule.count], return_index=True)
        slots, scale = slots[ids >= 0], rule.deviations / parts.scaler.inverse_scale
        for row, dual_sum in zip(rule.positives[slots], rule.dual_sums[slots], strict=True):
            covariance = gaussians_of(rule).covariance(dual_sum)
            yield row, float(dual_sum), covariance * scale * scale[:, None]

    def drop_constraints(self, logged_too: bool = False) -> None:
        if self.count:
            self.convert("buffered", np.zeros_like)
            self.count = self.next_slot = 0

    def _rebase(self, parts: State) -> Floats:
        """Freeze the matrix's eigenvectors and set the prior Gaussian; return each slack.

        The adaptive solver measures distances in units of the median distance to a positive, so
        that its options mean the same whatever the scale of the data and of the matrix.
        """
        options, scale, metric = parts.options, parts.scaler.inverse_scale, parts.metric
        kinds, z = self.kinds[: self.count], self.differences[: self.count] * scale
        if options.noise is None:
            spectrum, self.eigenvectors[:] = _geometry.spectrum(metric.geometry, metric.factor)
            if not self._is_diagonal:
                flat = z.reshape(2 * len(z), z.shape[2])
                z = (flat @ self.eigenvectors.T).reshape(len(z), 2, len(spectrum))
            near, far = (z * z @ spectrum).T
        else:
            self.deviations[:] = noise_by_column(options.noise, parts.schema.columns) * scale
            disturbed = metric.factor * self.deviations
            spectrum, self.eigenvectors[:] = _geometry.spectrum(metric.geometry, disturbed)
            near, far = metric.lengths(z).T ** 2
        ordered = np.sort(near[(self.instances[: self.count] >= 0) & (near > 1e-200)])
        median = float(ordered[len(ordered) // 2]) if len(ordered) and options.adaptive else 0.0
        unit, variance, triplets = median or 1.0, 1.0, kinds >= TRIPLET
        if options.noise is None:
            variance = _disturbance(options, kinds)
            if options.adaptive:
                variance *= median / spectrum.sum() if median else 0.0
            if triplets.any() and variance > 0:
                ratios = np.sqrt(self.ratios[: self.count][triplets, None])
                variance = self._guard(z[triplets, 0], z[triplets, 1] * ratios, variance, parts)
        self.eigenvalues[:], self.distance_unit = spectrum / unit, unit
        self.variance, self.kl_weight = variance, options.kl_price
        return np.asarray((far - near - self.margins[: self.count]) / unit)

    def _guard(self, p: Floats, q: Floats, variance: float, parts: State) -> float:
        """Keep the variance under half of that at which the matrix would collapse to zero."""
        gaps = np.einsum("ij,ij->j", q, q) - np.einsum("ij,ij->j", p, p)
        threshold = float(gaps.max()) / len(p)
        if not self._is_diagonal and variance > threshold / 2:  # no diagonal entry is more than it
            threshold = collapse_threshold((q.T @ q - p.T @ p) / len(p))
        is_news = len(p) >= 50 and not (parts.options.adaptive or self.has_warned)
        if variance >= threshold and is_news:
            self.has_warned = True
            parts.warn(
                f"disturbance={variance:g} would collapse the matrix to zero, as any value from "
                f"{threshold:.3g} up does on these triplets; half of that limit is used instead"
            )
        return max(min(variance, threshold / 2), 0.0)

    def _refresh(self, parts: State) -> None:
        """Run the exact alpha-step over the buffer."""
        slack = self._rebase(parts)
        has_positive = np.flatnonzero(self.instances[: self.count] >= 0)
        instances = self.instances[has_positive]
        limits = parts.options.loss_weight * self.weights[has_positive]
        alpha = gaussians_of(self).alphas(instances, slack[has_positive], limits)
        groups = np.sort(instances).searchsorted(instances)
        self.alphas[has_positive] = alpha
        self.dual_sums[has_positive] = np.bincount(groups, alpha)[groups]
        self.since_refresh = 0

    def _projected_step(self, parts: State) -> None:
        """Take the paper's stochastic step, on the newest constraint and some drawn ones."""
        options, scaler, metric, random = parts.options, parts.scaler, parts.metric, parts.random
        newest = (self.next_slot - 1) % options.buffer_size
        picks = np.r_[newest, integers(random, self.count, tuning.PLAIN_DRAWS - 1)]
        z = self.differences[picks] * scaler.inverse_scale
        noise = gaussians_of(self).sample(self.dual_sums[picks], random)
        noise *= self.deviations
        p, q = z[:, 0] - noise * (self.instances[picks] >= 0)[:, None], z[:, 1]
        # One wild row would otherwise freeze the step size for thousands of steps.
        lengths = np.maximum((p * p).sum(axis=1), (q * q).sum(axis=1))
        cap = tuning.LONGEST_DRAW * metric.typical
        weights = self.weights[picks] * cap / np.maximum(lengths, cap)
        matrix = metric.factor.T @ metric.factor
        strength = options.loss_weight * options.buffer_size
        mass = tuning.GRADIENT_MEMORY * self.gradient_mass
        drawn = p, q, self.margins[picks], weights
        stepped, self.gradient_mass = stochastic_step(matrix, drawn, strength, strength / 2, mass)
        values, vectors = project(matrix + options.learning_rate * (stepped - matrix))
        if values.sum() > 0:  # else the step would collapse the matrix, and is not taken
            metric.set_factor(_geometry.compose(np.sqrt(values), vectors))
