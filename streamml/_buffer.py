"""Online DRIFT's buffer of constraints, and the periodic work on it."""

import warnings

import numpy as np

from . import _disturbances, _geometry
from ._disturbances import Gaussians
from ._kernels import state
from ._kernels.random import Random, integers
from ._kernels.state import DIAGONAL, TRIPLET, Floats
from ._metric import Metric
from ._options import Options
from ._schema import Layout

_DRAWS = 16  # constraints in one step of the plain solver
_GRADIENT_MEMORY = 0.999


class Buffer:
    """Holds the arrays of `state.Buffer`."""

    def __init__(self, size: int) -> None:
        self.meta = state.scalars(state.BUFFER, kl_weight=1.0)
        self.entries = np.zeros(size, state.ENTRY)
        self.differences, self.points = np.zeros((size, 2, 0)), np.zeros((size, 0))
        self.basis, self.spectrum = np.zeros((0, 0)), np.zeros(0)
        self.gradient_mass = 0.0
        self.warned = False

    def arrays(self) -> state.Buffer:
        """Return the kernels' view."""
        return state.Buffer(*(getattr(self, name) for name in state.Buffer._fields))

    def __len__(self) -> int:
        return int(self.meta["count"][0])

    @property
    def gaussians(self) -> Gaussians:
        """The Gaussians as of the last refresh."""
        meta = self.meta[0]
        return Gaussians(
            self.spectrum, self.basis, float(meta["variance"]), float(meta["kl_weight"])
        )

    def reshape(self, layout: Layout, metric: Metric) -> None:
        """Follow a change of columns. `rebase` must follow."""
        self.differences, self.points = layout.values(self.differences, 0), layout.rows(self.points)
        width = len(metric.gain)
        size = min(metric.size, width)
        self.spectrum = np.zeros(size)
        self.basis = np.zeros((0 if metric.geometry == DIAGONAL else size, width))

    def clear(self) -> None:
        """Drop all constraints."""
        self.differences[:] = self.points[:] = 0
        self.meta["count"] = self.meta["head"] = 0

    def rebase(self, metric: Metric, options: Options) -> Floats:
        """Freeze the matrix's eigenvectors and set the prior Gaussian; return each slack.

        The adaptive solver measures distances in units of the median target distance, so that its
        options mean the same whatever the scale of the data and of the matrix.
        """
        entries, z = self.entries[: len(self)], self.differences[: len(self)] * metric.gain
        spectrum, self.basis[:] = _geometry.spectrum(metric.geometry, metric.factor)
        if metric.geometry != DIAGONAL:
            z = (z.reshape(2 * len(z), z.shape[2]) @ self.basis.T).reshape(len(z), 2, len(spectrum))
        near, far = (z * z @ spectrum).T
        unit, variance = 1.0, float(options.disturbance)
        if options.adaptive:
            ordered = np.sort(near[(entries["instance"] >= 0) & (near > 1e-200)])
            unit = ordered[len(ordered) // 2] if len(ordered) else 1.0
            variance *= unit / spectrum.sum() if len(ordered) else 0.0
        triplets = entries["kind"] >= TRIPLET
        if triplets.any() and variance > 0:
            ratios = np.sqrt(entries["ratio"][triplets, None])
            variance = self._guard(z[triplets, 0], z[triplets, 1] * ratios, variance, options)
        self.spectrum[:] = spectrum / unit
        self.meta["variance"], self.meta["kl_weight"] = variance, options.kl_weight
        return np.asarray((far - near - entries["margin"]) / unit)

    def _guard(self, p: Floats, q: Floats, variance: float, options: Options) -> float:
        """Keep the variance under half of that at which the matrix would collapse to zero."""
        if options.geometry == DIAGONAL:
            threshold = float(np.mean(q * q - p * p, axis=0).max())
        else:
            threshold = _disturbances.collapse_threshold((q.T @ q - p.T @ p) / len(p))
        if variance >= threshold and len(p) >= 50 and not (options.adaptive or self.warned):
            self.warned = True
            warnings.warn(
                f"disturbance={variance:g} would collapse the matrix to zero, as any value from "
                f"{threshold:.3g} up does on these triplets; half of that limit is used instead",
                stacklevel=2,
            )
        return max(min(variance, threshold / 2), 0.0)

    def refresh(self, metric: Metric, options: Options) -> None:
        """Run the exact alpha-step over the buffer."""
        slack = self.rebase(metric, options)
        entries = self.entries[: len(self)]
        has_target = np.flatnonzero(entries["instance"] >= 0)
        instances = entries["instance"][has_target]
        limits = options.loss_weight * entries["weight"][has_target]
        alpha = self.gaussians.alphas(instances, slack[has_target], limits)
        groups = np.unique(instances, return_inverse=True)[1]
        entries["alpha"][has_target] = alpha
        entries["dual_sum"][has_target] = np.bincount(groups, alpha)[groups]
        self.meta["pending"] = 0

    def projected_step(self, metric: Metric, options: Options, random: Random) -> None:
        """Take the paper's stochastic step, on the newest constraint and some drawn ones."""
        newest = (int(self.meta["head"][0]) - 1) % len(self.entries)
        picks = np.r_[newest, integers(random, len(self), _DRAWS - 1)]
        entries, z = self.entries[picks], self.differences[picks] * metric.gain
        noise = self.gaussians.sample(entries["dual_sum"].copy(), random)
        p, q = z[:, 0] - noise * (entries["instance"] >= 0)[:, None], z[:, 1]
        # One wild row would otherwise freeze the step size for thousands of steps.
        lengths = np.maximum((p * p).sum(axis=1), (q * q).sum(axis=1))
        cap = 100 * metric.meta["typical"][0]
        weights = entries["weight"] * cap / np.maximum(lengths, cap)
        matrix, strength = metric.factor.T @ metric.factor, options.loss_weight * len(self.entries)
        mass = _GRADIENT_MEMORY * self.gradient_mass
        stepped, self.gradient_mass = _disturbances.stochastic_step(
            matrix, p, q, entries["margin"], weights, strength, strength / 2, mass
        )
        values, vectors = _disturbances.project(matrix + options.learning_rate * (stepped - matrix))
        if values.sum() > 0:  # else the step would collapse the matrix, and is not taken
            metric.set_factor(_geometry.compose(np.sqrt(values), vectors))
